//! Holds, their notices, and the ways out: `repair`, `accept`, `undo`, `discard` and `gc`.

mod diff;
mod discard;
mod review;
mod undo;

use copyback::testing::LockHolder;
use serde_json::{Value, json};

use crate::support::{RUN, Way, World, both_ways, contents, rows};

fn events(world: &World, kind: &str) -> Vec<Value> {
    let all = world.lines("events").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    all.filter(|event| event["event"] == kind).collect()
}

#[test]
fn a_hold_blocks_new_turns_of_its_own_run_alone() {
    both_ways(|world| {
        let held = world.hold_on_conflict(&[]);
        assert_eq!((&held["state"], &held["workspace_effect"]), (&json!("held"), &json!("untouched")));
        let held = world.status();
        let sandbox = contents(&world.sandbox);
        assert_eq!(world.exec(125, "touch more")["reason"], "run_held");
        for call in [&["begin", RUN][..], &["refresh", RUN], &["refresh", RUN, "--fresh", "--force"], &["undo", RUN]] {
            assert_eq!(world.json(1, call)["reason"], "run_held");
        }
        world.json(0, &["gc", "--older-than", "0"]);
        world.json(0, &["run", "--", "touch", "other"]);
        assert_eq!((world.status(), contents(&world.sandbox)), (held, sandbox));

        world.follow_notice("prefer yours");
        world.exec(0, "true");
    });
}

#[test]
fn a_notice_says_what_happened_where_the_work_is_and_what_to_type() {
    let world = World::new(Way::Local);
    world.hold_on_conflict(&[]);
    let notice = "\
Nothing was changed: you and the sandbox both edited the same lines of a.
The sandbox's work is saved (2 files, 0 commits). You choose how to combine the two. Run r1 is held until then.
  see it                  copyback diff r1
  merge it                copyback repair r1 --on-conflict markers
  prefer yours            copyback repair r1 --on-conflict host
  prefer the sandbox's    copyback repair r1 --on-conflict sandbox
  hand it back            copyback revise r1
Technical details: restore_conflict (conflict), step directory_merge, 1 attempt
";
    for shown in [world.cli(&["status", RUN]).stdout, world.cli(&["repair", RUN]).stderr] {
        assert!(shown.contains(notice), "{shown}");
    }
}

#[test]
fn events_and_notices_are_safe_for_a_shared_log() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    let log = ["--events", "../events"];
    world.cut_link();
    assert!(world.restore(10, &log)["message"].as_str().unwrap().contains("secret noise"));
    world.mend_link();
    let holder = LockHolder::hold(&world.host).unwrap();
    world.json(11, &["repair", RUN, "--lock-timeout", "1ms", "--retry-delays", "1ms"]);
    drop(holder);
    world.json(10, &["repair", RUN, "--before-apply", "echo secret $PWD >&2; false"]);
    world.on_host("mv ../box ../moved");
    world.restore(10, &log);

    assert_eq!(events(&world, "notice").len(), 4);
    let text = world.lines("events").concat();
    assert!(!text.contains("secret") && !text.contains('/'), "{text}");
}

#[test]
fn a_repeated_notice_is_delivered_once() {
    let world = World::new(Way::Local);
    world.hold_on_conflict(&["--events", "../events"]);
    world.json(14, &["repair", RUN]);
    let ends: Vec<_> = events(&world, "finished").iter().map(|event| event["at_ms"].as_u64().unwrap()).collect();
    let start = events(&world, "attempt_started")[0]["at_ms"].as_u64().unwrap();
    // A busy machine may take so long that a second notice is due.
    let most = if ends[1] - start < 3500 { 1 } else { 2 };
    assert!((1..=most).contains(&events(&world, "notice").len()));
}

#[test]
fn a_log_that_is_gone_does_not_strand_the_run_and_a_bad_one_shows_early() {
    let world = World::new(Way::Local);
    world.on_host("mkdir ../logs");
    world.hold_on_conflict(&["--events", "../logs/events"]);
    world.on_host("rm -r ../logs");
    world.follow_notice("merge it");
    world.json(2, &["run", "--events", "../logs/events", "--", "sh", "-c", "touch \"$TOP/too-late\""]);
    assert!(!world.path("too-late").exists());
}

#[test]
fn repair_replays_the_saved_result_without_the_sandbox_or_the_command() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, "echo ran >>\"$TOP/ran\"");
        let tip = world.in_sandbox("edit a 5 BOX; commit; edit b 1 UNCOMMITTED; git rev-parse HEAD");
        world.on_host("edit a 5 HOST");
        world.restore(14, &[]);
        world.on_host("rm -rf ../box; git checkout -q a; git gc -q --prune=now");
        assert_eq!(world.json(0, &["repair", RUN])["state"], "restored");
        assert_eq!((world.on_host("git fsck --no-dangling; git rev-parse HEAD"), world.lines("ran").len()), (tip, 1));
        assert!(world.has("a", "BOX") && world.has("b", "UNCOMMITTED"));
        assert_eq!(world.json(1, &["repair", RUN])["reason"], "wrong_state");
    });
}

#[test]
fn repair_takes_the_saved_result_unless_told_otherwise() {
    for (from, takes_later_work) in [(&[][..], false), (&["--from", "sandbox"], true)] {
        let world = World::new(Way::Shell);
        world.hold_on_conflict(&[]);
        world.in_sandbox("echo LATER >c");
        world.json(0, &[&["repair", RUN, "--on-conflict", "sandbox"], from].concat());
        assert_eq!(world.has("c", "LATER"), takes_later_work);
        world.restore(0, &[]);
        assert!(world.has("c", "LATER"));
    }
}

#[test]
fn a_hold_never_names_an_older_result() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    world.on_host("edit a 5 HOST; edit ../box/a 5 OLDER");
    world.restore(14, &[]);
    world.on_host("git checkout -q a; edit ../box/a 5 NEWER");
    world.cut_link();
    world.restore(10, &[]);
    world.json(10, &["repair", RUN]);
    world.json(0, &["repair", RUN, "--from", "saved"]);
    assert!(world.has("a", "OLDER"));
    world.mend_link();
    world.restore(0, &[]);
    assert!(world.has("a", "NEWER"));
}

#[test]
fn failing_again_keeps_no_second_copy_of_the_same_work() {
    both_ways(|world| {
        world.diverge("fill a b; repo", "edit a 5 HOST", "edit b 1 BOX; commit; edit a 5 BOX");
        let saved_after_a_failure = || {
            world.restore(14, &[]);
            world.sh(&world.state, "ls -d runs/r1/result-*").lines().count()
        };
        assert_eq!([(); 3].map(|()| saved_after_a_failure()), [1; 3]);
        world.in_sandbox("edit a 5 OTHER");
        assert_eq!(saved_after_a_failure(), 2, "other work is kept");
    });
}

#[test]
fn repair_finds_a_sandbox_that_has_moved() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.on_host("edit ../box/a 5 BOX; mv ../box ../moved");
        assert_eq!(world.restore(10, &[])["reason"], "sandbox_vanished");
        world.json(1, &["repair", RUN, "--from", "saved"]);
        world.json(0, &["repair", RUN, "--sandbox", world.path("moved").to_str().unwrap()]);
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn take_and_skip_decide_single_paths() {
    both_ways(|world| {
        world.on_host("fill a b dir/c d");
        world.stage(&[]);
        world.on_host("for f in a b dir/c d; do edit $f 5 HOST; edit ../box/$f 5 BOX; edit ../box/$f 20 END; done");
        world.restore(14, &[]);
        let partly = world.json(14, &["repair", RUN, "--take", "host:a", "--take", "sandbox:./dir/"]);
        assert_eq!(partly["workspace_effect"], "untouched");
        let report = world.json(0, &["repair", RUN, "--take", "sandbox:b", "--skip", "d"]);
        assert_eq!(rows(&report["skipped"], "reason"), ["d requested"]);
        assert_eq!(
            world.on_host("for f in a b dir/c d; do grep -v line $f; done | xargs"),
            "HOST END BOX END BOX END HOST"
        );

        assert_eq!(world.json(1, &["discard", RUN])["reason"], "unrestored_work");
        assert_eq!(rows(&world.restore(14, &[])["conflicts"], "kind"), ["d content"]);
    });
}

#[test]
fn a_repair_by_hand_advances_the_baseline() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; commit");
        world.on_host("edit a 5 HOST; commit");
        world.restore(14, &[]);
        world.on_host("edit a 5 BOTH; commit");
        let report = world.json(0, &["repair", RUN, "--resolved", "merged by hand"]);
        assert_eq!(report["state"], "resolved");
        assert_eq!(report["history"].as_array().unwrap().last().unwrap()["note"], "merged by hand");
        assert_eq!(world.restore(0, &[])["changes"], json!([]));

        world.in_sandbox("edit a 15 LATER; commit");
        world.restore(0, &[]);
        assert_eq!(world.on_host("clean; grep -v line a | xargs"), "BOTH LATER");
    });
}

#[test]
fn status_changes_nothing_and_starts_nothing() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    world.cut_link();
    world.exec(125, "true");
    let before = (contents(&world.state), world.lines("calls"));
    assert_eq!(world.status()["state"], "running");
    assert_eq!(world.json(0, &["status"])["runs"][0]["run"], RUN);
    assert_eq!((contents(&world.state), world.lines("calls")), before);
}
