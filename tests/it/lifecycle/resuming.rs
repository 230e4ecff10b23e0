//! Taking up a run by its id, and going on with a staging that was cut short.

use crate::support::{RUN, Way, World, contents};

/// A transport that cuts its input while `$TOP/cut` exists.
const CUTTING: &str = r#"sh -c '[ -e "$TOP/cut" ] || exec "$@"
    case $3 in *": unpack;"* | *": replace;"*) head -c 30000 | "$@" ;; *) "$@" ;; esac' link"#;

fn refusal(world: &World, flags: &[&str]) -> String {
    world.json(2, &[&["stage", "--id", RUN], flags].concat())["message"].as_str().unwrap().into()
}

#[test]
fn a_resumed_staging_keeps_its_options() {
    let world = World::new(Way::Local);
    world.on_host("seq 20000 >big; fill key.pem debug.log ../box/mine; touch ../cut");
    let first = ["--via", CUTTING, "--sandbox", "../box", "--existing", "keep", "--exclude", "*.pem"];
    world.json(1, &[&["stage", "--id", RUN, "--retry-delays", "none"], &first[..]].concat());
    world.on_host("rm ../cut");
    assert!(refusal(&world, &["--existing", "refuse"]).contains("--existing"));
    assert!(refusal(&world, &["--exclude", "*.log"]).contains("--exclude"));

    let advice = world.exec(125, "true")["message"].as_str().unwrap().split('`').nth(1).unwrap().to_owned();
    world.on_host(&format!("cd /; {advice} --sandbox \"$TOP/box\""));
    assert_eq!(world.in_sandbox("ls"), "big\ndebug.log\nmine");
    world.json(0, &["discard", RUN]);
    assert_eq!(world.in_sandbox("ls -A"), "mine");
}

#[test]
fn a_filled_run_honours_each_flag_or_refuses_it_by_name() {
    let world = World::new(Way::Local);
    world.on_host("fill a ../elsewhere/a; repo");
    let first = ["stage", "--id", RUN, "--sandbox", "../box", "--exclude", "*.log", "--depth", "5"];
    world.json(0, &first);
    world.json(0, &first);
    for flags in [
        &["--exclude", "*.pem"][..],
        &["--include", "dist"],
        &["--depth", "6"],
        &["--no-git"],
        &["--existing", "keep"],
        &["--sandbox", "../elsewhere"],
    ] {
        assert!(refusal(&world, flags).contains(flags[0]), "{flags:?}");
    }
    let show = ["--", "sh", "-c", "echo $INSIDE $OWN"];
    let run = |flags: &[&str]| world.cli(&[&["run", "--id", RUN, "--keep"], flags, &show].concat()).stdout;
    assert_eq!(run(&["--via", "env INSIDE=yes", "--sandbox", "../box"]), "yes\n");
    assert_eq!(run(&[]), "yes\n");
    assert_eq!(run(&["--exec-via", "env OWN=way"]), "way\n");
    assert_eq!(world.status()["sandbox"], world.sandbox.to_str().unwrap());
}

#[test]
fn a_half_filled_sandbox_stays_staging_until_it_is_filled() {
    for finish in [&["refresh", RUN][..], &["stage", "--id", RUN]] {
        let world = World::new(Way::Local);
        world.stage_repo(&["--via", CUTTING]);
        world.exec(0, "echo BOX >>a");
        world.restore(0, &[]);
        world.on_host("seq 20000 >b; touch ../cut");
        world.json(1, &["refresh", RUN, "--retry-delays", "none"]);
        world.on_host("rm ../cut");

        assert_eq!(world.json(0, &["undo", RUN])["state"], "staging");
        assert_eq!(world.restore(1, &[])["reason"], "wrong_state");
        assert_eq!(world.json(0, finish)["state"], "staged");
        assert_eq!(contents(&world.sandbox), contents(&world.host));
        world.json(1, &["discard", RUN]);
        world.json(0, &["repair", RUN, "--from", "saved"]);
        assert!(world.has("a", "BOX"));
    }
}

#[test]
fn a_claim_whose_reply_was_lost_is_cleaned_up() {
    let world = World::new(Way::Local);
    let deaf = r#"sh -c '[ -e "$TOP/heard" ] && exec "$@"; "$@" >/dev/null' link"#;
    world.json(
        1,
        &["stage", "--id", RUN, "--sandbox", world.sandbox.to_str().unwrap(), "--via", deaf, "--retry-delays=none"],
    );
    world.touch("heard");
    world.json(0, &["discard", RUN]);
    assert_eq!(world.in_sandbox("ls -A"), "");
}

#[test]
fn leave_to_empty_one_folder_does_not_move_to_another() {
    let world = World::new(Way::Local);
    world.on_host("fill ../other/mine; copyback run --id r1 --sandbox ../box --existing replace -- true");
    world.json(125, &["run", "--id", RUN, "--sandbox", "../other", "--", "true"]);
    assert_eq!(world.json(1, &["refresh", RUN, "--fresh"])["reason"], "sandbox_not_empty");
    assert!(world.path("other/mine").exists());
}
