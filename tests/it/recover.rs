//! `recover`: one bounded sweep over stranded runs.

use copyback::testing::LockHolder;
use copyback::{CommandTransport, Reach, RestoreOptions, StageOptions, State};
use serde_json::json;

use crate::support::{RUN, Way, World, both_ways, wait_until};

/// Sweeps, and gives the states of the runs that were taken up.
#[track_caller]
fn sweep(world: &World) -> Vec<String> {
    let sweep = world.json(0, &["recover"]);
    assert_eq!(sweep["errors"], json!([]));
    sweep["runs"].as_array().unwrap().iter().map(|run| run["state"].as_str().unwrap().into()).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn a_run_whose_owner_died_is_restored_with_its_options_once_it_has_stopped() {
    both_ways(|world| {
        world.stage_repo(&[]);
        let flags = ["--on-conflict", "sandbox", "--after-apply", "echo hook >>../log"];
        let snippet = format!("echo BOX >a; {}", world.gate());
        let run = world.start(&[&["run", "--id", RUN], &flags[..], &["--", "sh", "-c", &snippet]].concat());
        world.at_gate();
        world.on_host("echo HOST >a");
        assert_eq!(sweep(world), NONE, "it is live");
        run.kill();
        assert_eq!(sweep(world), NONE, "it has no receipt");
        world.touch("go");
        wait_until("a sweep finds the receipt", || sweep(world) == ["restored"]);
        assert_eq!((world.on_host("cat a"), world.lines("log").len()), ("BOX".into(), 1));
        assert_eq!(sweep(world), NONE, "it is restored");
    });
}

#[test]
fn a_restore_killed_before_its_first_write_goes_on_from_what_it_saved() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    world.in_sandbox("edit a 5 BOX; commit");
    let holder = LockHolder::hold(&world.host).unwrap();
    let restore = world.start(&["restore", RUN, "--lock-timeout", "10m", "--events", "../events"]);
    wait_until("it waits for the lock", || world.lines("events").concat().contains("waiting_for_lock"));
    assert_eq!(sweep(&world), NONE, "it is live");
    restore.kill();
    drop(holder);
    world.on_host("rm -rf ../box");
    assert_eq!(sweep(&world), ["restored"]);
    assert!(world.has("a", "BOX"));
    assert_eq!(world.on_host("clean; git for-each-ref refs/copyback/imported; find ../state -name 'attempt-*'"), "");
}

#[test]
fn a_run_with_a_recorded_host_write_is_left_for_repair() {
    for hook in ["kill -9 $PPID", "false"] {
        let world = World::new(Way::Local);
        world.stage_repo(&[]);
        world.exec(0, "echo BOX >a");
        let hook = format!("echo hook >>../log; [ -e ../go ] || {hook}");
        world.cli(&["restore", RUN, "--before-apply", &hook, "--events", "../events"]);
        world.touch("go");
        for _ in 0..2 {
            let status = world.status();
            assert_eq!((&status["state"], &status["host_written"]), (&json!("held"), &json!(true)));
            sweep(&world);
        }
        assert!(!world.has("a", "BOX") && world.lines("log").len() == 1);
        assert_eq!(world.lines("events").iter().filter(|event| event.contains("\"notice\"")).count(), 1);
        world.follow_notice("try again");
        assert!(world.has("a", "BOX") && world.lines("log").len() == 2);
    }
}

#[test]
fn a_run_that_dies_after_its_commit_is_restored() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.exec(0, "echo BOX >a");
    assert_eq!(world.cli(&["restore", RUN, "--after-apply", "kill -9 $PPID"]).status, -1);
    assert_eq!((sweep(&world).len(), &world.status()["state"]), (0, &json!("restored")));
}

#[test]
fn runs_that_nobody_asked_to_restore_and_conflicts_are_skipped() {
    let world = World::new(Way::Local);
    world.hold_on_conflict(&[]);
    world.on_host(
        "git checkout -q a
        for id in staged begun; do copyback stage --id $id --sandbox ../$id; echo BOX >../$id/new; done
        copyback begin begun",
    );
    let before = world.json(0, &["status"]);
    assert_eq!(sweep(&world), NONE);
    assert_eq!(world.json(0, &["status"]), before);
}

#[test]
fn a_hold_at_the_fence_goes_on_once_the_stop_is_reported() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let token = world.on_host("copyback begin r1");
    world.restore(15, &[]);
    assert_eq!(sweep(&world), NONE);
    world.json(0, &["stopped", RUN, &token, "--exit", "0"]);
    assert_eq!(sweep(&world), ["restored"]);
}

#[test]
fn three_failures_with_one_code_escalate() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    world.cut_link();
    world.restore(10, &[]);
    assert_eq!([sweep(&world), sweep(&world)], [["held"], ["escalated"]]);
    world.mend_link();
    let calls = world.lines("calls");
    assert_eq!((sweep(&world).len(), world.lines("calls")), (0, calls));
    world.follow_notice("try again");
}

#[test]
fn a_live_lock_holder_makes_the_run_wait_until_it_is_gone() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let holder = LockHolder::hold(&world.host).unwrap();
    world.restore(11, &["--lock-timeout", "1ms"]);
    assert_eq!([sweep(&world), sweep(&world)], [["held"], ["waiting"]]);
    let history = world.history();
    assert_eq!((sweep(&world).len(), world.history()), (0, history));
    drop(holder);
    assert_eq!(sweep(&world), ["restored"]);
}

#[test]
fn a_stale_git_lock_has_no_live_holder() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.in_sandbox("edit a 5 BOX; commit; touch ../host/.git/index.lock");
    world.restore(11, &["--lock-timeout", "1ms"]);
    assert_eq!([sweep(&world), sweep(&world)], [["held"], ["escalated"]]);
}

#[test]
fn a_restore_that_keeps_killing_its_process_is_given_up() {
    let world = World::new(Way::Local);
    world.stage_repo(&["--via", "sh -c '[ ! -e ../down ] || { kill -9 $PPID; exit; }; exec \"$@\"' link"]);
    world.cut_link();
    assert_eq!(world.cli(&["restore", RUN]).status, -1);
    assert_eq!([(); 4].map(|()| world.cli(&["recover"]).status), [-1, -1, 0, 0]);
    assert_eq!(world.status()["state"], "escalated");
}

#[test]
fn failures_that_alternate_are_bounded_too() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    let _holder = LockHolder::hold(&world.host).unwrap();
    for _ in 0..5 {
        assert_ne!(world.status()["state"], "escalated");
        world.restore(11, &["--lock-timeout", "1ms"]);
        world.cut_link();
        world.restore(10, &[]);
        world.mend_link();
    }
    assert_eq!(world.status()["state"], "escalated");
}

#[test]
fn sweeps_at_once_restore_each_run_once() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo; for id in x y z; do copyback stage --id $id; copyback exec $id -- touch $id; done");
    let sweeps = [(); 3].map(|()| world.start(&["recover", "--before-apply", "echo $COPYBACK_RUN >>../log"]));
    for sweep in sweeps {
        sweep.finish(0);
    }
    assert_eq!(world.on_host("sort ../log | xargs; ls | xargs"), "x y z\na x y z");
}

#[test]
fn a_dry_sweep_changes_nothing_and_flags_about_one_run_are_refused() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.exec(0, "echo BOX >a");
    let before = world.status();
    assert_eq!(world.json(0, &["recover", "--dry-run"])["runs"][0]["changes"][0]["path"], "a");
    for flag in ["--assume-stopped", "--archive=x", "--bundle=x"] {
        world.json(2, &["recover", flag]);
    }
    assert!(world.status() == before && !world.has("a", "BOX"));
}

#[test]
fn the_work_of_a_dry_run_is_parked_and_not_applied() {
    let world = World::new(Way::Local);
    world.json(0, &["run", "--dry-run", "--", "touch", "new"]);
    assert_eq!(sweep(&world), ["review"]);
    assert!(!world.host.join("new").exists());
}

#[tokio::test]
async fn a_runtime_supplies_its_transport_again() {
    let (world, transport) = (World::new(Way::Local), || CommandTransport::new(["env"]));
    let options = StageOptions::new(&world.host).reach(Reach::new().path(&world.sandbox).transport(transport()));
    let run = world.engine().stage(options).await.unwrap();
    run.exec(copyback::ExecOptions::new(["sh", "-c", "echo BOX >a"])).await.unwrap();
    assert!(world.engine().recover(RestoreOptions::new()).await.unwrap().runs.is_empty());
    let engine = world.engine().with_transports(move |_| Some(transport()));
    assert_eq!(engine.recover(RestoreOptions::new()).await.unwrap().runs[0].state, State::Restored);
    assert!(world.has("a", "BOX"));
}
