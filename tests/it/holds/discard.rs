//! Dropping runs, which never drops unrestored work without `--force`.

use serde_json::json;

use crate::support::runs::is_alive;
use crate::support::{RUN, Way, World, both_ways};

#[track_caller]
fn assert_needs_force(world: &World) {
    assert_eq!(world.json(1, &["discard", RUN])["reason"], "unrestored_work");
    assert_eq!(world.json(0, &["gc", "--older-than", "0"])["runs"], json!([]));
    world.json(0, &["discard", RUN, "--force"]);
    assert_is_gone(world);
}

#[track_caller]
fn assert_is_gone(world: &World) {
    assert_eq!(world.json(1, &["status", RUN])["code"], "unknown_run");
    assert_eq!(world.on_host("git for-each-ref refs/copyback; find ../state -type f ! -name retired-ids-1"), "");
    assert!(!world.sandbox.exists());
}

#[test]
fn a_run_without_unrestored_work_goes_whole() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; commit; touch cache");
        world.restore(0, &[]);
        world.json(0, &["discard", RUN]);
        assert_is_gone(world);
    });
}

#[test]
fn each_kind_of_unrestored_work_needs_force() {
    let restore = "cd ../host; copyback restore r1";
    let plights = [
        "edit a 5 BOX".to_string(),
        "commit".into(),
        "git branch topic".into(),
        format!("({restore}); edit a 5 NEWER"),
        format!("edit a 5 BOX; {restore} --review || rm -rf ../box"),
        format!("edit a 5 BOX; edit ../host/a 5 HOST; {restore} || rm -rf ../box"),
        format!("edit a 5 BOX; edit ../host/a 5 HOST; {restore} --on-conflict sandbox"),
        format!("edit a 5 BOX; edit ../host/a 5 HOST; {restore} --on-conflict host"),
        format!("edit a 5 BOX; {restore}; copyback undo r1; rm -rf ../box"),
        format!("edit a 5 BOX; git -c user.name=T -c user.email=t@example.com stash -q; {restore}"),
    ];
    for plight in plights {
        eprintln!("--- {plight}");
        let world = World::new(Way::Local);
        world.stage_repo(&[]);
        world.in_sandbox(&plight);
        assert_needs_force(&world);
    }
}

#[test]
fn a_sandbox_that_cannot_be_checked_needs_force() {
    let world = World::new(Way::Local);
    world.stage_behind_link();
    world.cut_link();
    assert_eq!(world.json(1, &["discard", RUN])["reason"], "unrestored_work");
    assert_eq!(world.json(0, &["discard", RUN, "--force"])["warnings"][0]["kind"], "sandbox_kept");
}

#[test]
fn force_stops_a_running_command_first() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    let exec = world.start(&["exec", RUN, "--", "sh", "-c", &world.gate()]);
    let command = world.at_gate();
    world.json(0, &["discard", RUN, "--force"]);
    assert!(!is_alive(&command));
    exec.finish(143);
    assert_is_gone(&world);
}

#[test]
fn gc_drops_finished_runs_past_their_retention() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo");
    world.json(0, &["run", "--id", RUN, "--", "touch", "new"]);
    assert_eq!(world.json(0, &["gc"])["runs"], json!([]));
    assert_eq!(world.json(0, &["gc", "--older-than", "0"])["runs"][0]["run"], RUN);
    assert_is_gone(&world);
}

#[test]
fn gc_drops_old_undo_data_of_a_run_that_goes_on() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.exec(0, "echo BOX >a");
    world.restore(0, &[]);
    world.json(0, &["refresh", RUN]);
    world.json(0, &["gc", "--older-than", "0"]);
    assert_eq!(world.json(1, &["undo", RUN])["reason"], "wrong_state");
    world.json(0, &["gc", "--older-than", "0", "--force"]);
    assert_is_gone(&world);
}
