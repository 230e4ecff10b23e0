//! A result that waits for a person.

use copyback::testing::LockHolder;
use serde_json::json;

use crate::support::{RUN, Way, World, both_ways};

fn park(world: &World, flags: &[&str]) {
    world.stage_repo(&[]);
    world.in_sandbox("edit a 5 REVIEWED; commit");
    let parked = world.restore(16, &[&["--review"], flags].concat());
    assert_eq!((&parked["state"], &parked["host_written"]), (&json!("review"), &json!(false)));
}

#[test]
fn accept_applies_exactly_what_waited_with_the_stored_hooks() {
    both_ways(|world| {
        park(world, &["--before-apply", "echo hook >>../log"]);
        world.in_sandbox("edit b 5 UNSEEN; commit");
        world.json(16, &["repair", RUN]);
        world.exec(125, "true");
        assert_eq!(world.json(0, &["recover"])["runs"], json!([]));
        assert!(!world.has("a", "REVIEWED") && world.lines("log").is_empty());

        world.follow_notice("apply it");
        assert!(world.has("a", "REVIEWED") && !world.has("b", "UNSEEN"));
        assert_eq!((world.on_host("clean; git rev-list --count HEAD"), world.lines("log").len()), ("2".into(), 1));
        assert_eq!(world.json(1, &["accept", RUN])["reason"], "wrong_state");
        world.restore(0, &[]);
        assert!(world.has("b", "UNSEEN"));
    });
}

#[test]
fn a_review_is_inherited_by_repair_and_recover() {
    for (call, status) in [(&["repair", RUN][..], 16), (&["recover"], 0)] {
        let world = World::new(Way::Local);
        world.stage_behind_link();
        world.in_sandbox("edit a 5 BOX");
        world.cut_link();
        world.restore(10, &["--review"]);
        world.mend_link();
        world.json(status, call);
        assert!(world.status()["state"] == "review" && !world.has("a", "BOX"));
    }
}

#[test]
fn an_accepted_result_is_never_parked_again() {
    for call in [&["recover"][..], &["repair", RUN], &["accept", RUN]] {
        let world = World::new(Way::Local);
        park(&world, &["--lock-timeout", "1ms"]);
        let holder = LockHolder::hold(&world.host).unwrap();
        assert_eq!(world.json(11, &["accept", RUN])["state"], "held");
        drop(holder);
        world.in_sandbox("edit b 5 UNSEEN");
        world.json(0, call);
        assert!(world.status()["state"] == "restored" && world.has("a", "REVIEWED") && !world.has("b", "UNSEEN"));
    }
}

#[test]
fn an_acceptance_does_not_cover_a_new_export() {
    let world = World::new(Way::Local);
    park(&world, &[]);
    world.on_host("edit a 5 HOST");
    world.json(14, &["accept", RUN]);
    world.json(16, &["repair", RUN, "--from", "sandbox", "--on-conflict", "sandbox"]);
}

#[test]
fn an_acceptance_starts_the_count_of_failures_anew() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let _holder = LockHolder::hold(&world.host).unwrap();
    world.restore(11, &["--lock-timeout", "1ms"]);
    world.json(11, &["repair", RUN]);
    world.json(16, &["repair", RUN, "--review"]);
    let states =
        [&["accept", RUN], &["repair", RUN], &["repair", RUN]].map(|call| world.json(11, call)["state"].clone());
    assert_eq!(states, ["held", "held", "waiting"]);
}
