//! A sandbox's utilities may be wrong and still exit 0.

use crate::support::{RUN, Way, World, contents};
use crate::transports::via_with_tool;

const WORK: &str = "edit a 1 BOX; rm gone; fill dir/odd fresh/odd; echo BOX >\"$(printf 'caf\\351')\"";

fn worked_in() -> World {
    let world = World::new(Way::Shell);
    world.on_host("fill a gone dir/same ..dots .dot '[*]'");
    world.stage(&[]);
    world.in_sandbox(WORK);
    world
}

#[test]
fn a_wrong_difference_of_listings_gives_way_to_the_full_listing() {
    for fault in [":", r#"$real "$@" | tr '\351' '?'"#, r#"$real "$@" | grep -av odd"#, r#"$real "$@" | tr -d '\t'"#] {
        let world = worked_in();
        world.restore(0, &["--via", &via_with_tool(&world, "comm", fault)]);
        assert_eq!(contents(&world.host), contents(&world.sandbox), "{fault}");
    }
}

#[test]
fn a_utility_that_drops_or_garbles_a_line_never_reads_as_a_deletion_or_as_nothing_new() {
    let without = |name| format!(r#"$real "$@" | grep -av {name}; exit 0"#);
    let cases = [
        ("find", without("dir/same")),
        ("find", without("dir/odd")),
        ("find", without("fresh/odd")),
        ("sort", r#"$real "$@" | tr '\351' '?'"#.into()),
        ("sort", "exit 0".into()),
        ("xargs", r#"tr '\000' '\n' | grep -avx ./dir | tr '\n' '\000' | $real "$@""#.into()),
    ];
    for (tool, fault) in cases {
        let world = worked_in();
        let before = contents(&world.host);
        let held = world.restore(10, &["--via", &via_with_tool(&world, tool, &fault)]);
        assert_eq!((held["reason"].as_str(), contents(&world.host)), (Some("sandbox_failed"), before), "{fault}");
        world.json(0, &["repair", RUN, "--via", "env"]);
        assert_eq!(contents(&world.host), contents(&world.sandbox), "{fault}");
    }
}

#[test]
fn the_checks_cost_sound_utilities_no_call() {
    let world = worked_in();
    world.restore(0, &["--via", &crate::transports::via(&world, "echo call >>\"$TOP/calls\"; exec \"$@\"")]);
    assert_eq!(world.lines("calls").len(), 3);
}

#[test]
fn a_filter_that_drops_a_branch_is_noticed() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    world.in_sandbox("git branch side");
    let via = via_with_tool(&world, "sort", r#"$real "$@" | grep -av heads/side; exit 0"#);
    assert_eq!(world.restore(10, &["--via", &via])["reason"], "sandbox_failed");
}
