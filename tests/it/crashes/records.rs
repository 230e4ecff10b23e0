//! A state folder that was damaged, or written by a newer version.

use crate::support::*;

/// Two runs with work in them.
fn two_runs() -> World {
    let world = World::new(Way::Local);
    world.on_host("fill a b; copyback stage --id other --sandbox \"$TOP/other\"; edit \"$TOP/other/b\" 1 other");
    world.stage(&[]);
    world.in_sandbox("edit a 1 sandbox");
    world
}

#[test]
fn a_damaged_or_newer_record_gets_a_clear_error_and_harms_no_other_run() {
    let cases = [
        (": >run.json", "damaged_record"),
        ("echo '{\"format\": 1}' >run.json", "damaged_record"),
        ("cp ../other/run.json .", "damaged_record"),
        ("echo '{\"format\": 99}' >run.json", "newer_record"),
        ("for file in baseline-*; do echo >>$file; done", "damaged_record"),
        ("for file in baseline-*; do printf 'CBBASE\\377\\377' >$file; done", "newer_record"),
        ("for file in baseline-*; do printf 'CBBASE\\0\\0' | dd of=$file conv=notrunc; done", "damaged_record"),
        ("rm manifest-*", "damaged_record"),
    ];
    for (damage, reason) in cases {
        let world = two_runs();
        world.sh(&world.state.join("runs/r1"), damage);
        assert_eq!(world.restore(1, &[])["reason"], reason, "{damage}");
        let listing = world.cli(&["status"]);
        assert!(listing.stdout.contains("other") && (listing.stdout + &listing.stderr).contains(RUN), "{damage}");
        for sweep in ["recover", "gc"] {
            assert!(matches!(world.cli(&[sweep]).status, 0 | 1), "{damage}");
        }
        world.json(0, &["restore", "other"]);
        assert_eq!(world.on_host("head -n 1 a; head -n 1 b"), "line 1 of a\nother");
        world.json(1, &["discard", RUN]);
        assert_eq!(world.in_sandbox("head -n 1 a"), "sandbox");
        world.json(0, &["discard", RUN, "--force"]);
        assert!(!world.state.join("runs/r1").exists(), "{damage}");
    }
}

#[test]
fn a_damaged_saved_result_is_never_applied_and_the_sandbox_stands_in() {
    for damage in ["printf X | dd of=$(echo result-*/blobs) conv=notrunc", "rm result-*/blobs", "rm -r result-*"] {
        let world = two_runs();
        world.restore(10, &["--before-apply", "false"]);
        world.sh(&world.state.join("runs/r1"), damage);
        let before = contents(&world.host);
        assert_eq!(world.json(1, &["repair", RUN, "--before-apply", "true"])["reason"], "damaged_record", "{damage}");
        assert_eq!(contents(&world.host), before);
        world.json(0, &["repair", RUN, "--from", "sandbox"]);
        assert_eq!(world.on_host("head -n 1 a"), "sandbox");
    }
}
