//! Which run a name, or no name, stands for.

use copyback::Reason;

use crate::support::{Way, World};

#[test]
fn a_dropped_id_is_never_a_prefix() {
    let world = World::new(Way::Local);
    world.on_host("copyback stage --id job-1; copyback stage --id job-12; copyback discard job-1");
    assert_eq!(world.json(1, &["discard", "job-1"])["reason"], "unknown_run");
    assert_eq!(world.json(0, &["status", "job"])["run"], "job-12");
    world.json(0, &["stage", "--id", "job-1"]);
    assert_eq!(world.json(0, &["status", "job-1"])["run"], "job-1");
}

#[test]
fn force_takes_no_prefix_of_a_chosen_id() {
    let world = World::new(Way::Local);
    // This id has the shape of a generated one.
    world.on_host("copyback stage --id task12; copyback exec task12 -- touch work");
    for command in [&["discard"][..], &["refresh"], &["refresh", "--fresh"]] {
        let refusal = world.json(1, &[command, &["task1", "--force"]].concat());
        assert!(refusal["message"].as_str().unwrap().contains("task12"));
    }
    world.json(0, &["restore", "task1"]);
    assert!(world.host.join("work").exists());
    world.json(0, &["discard", "task1"]);

    let generated = world.on_host("copyback stage");
    world.json(0, &["discard", &generated[..4], "--force"]);
}

#[test]
fn a_program_can_ask_for_exactly_one_id() {
    let world = World::new(Way::Local);
    world.json(0, &["stage", "--id", "job-12"]);
    assert_eq!(world.engine().run_by_id("job-12").unwrap().id(), "job-12");
    for name in ["job-1", "", "../job-12"] {
        assert_eq!(world.engine().run_by_id(name).unwrap_err().reason(), Reason::UnknownRun);
    }
}

#[test]
fn a_bare_undo_considers_only_runs_that_changed_something() {
    let world = World::new(Way::Local);
    world.on_host("copyback run --id idle -- true; copyback run --id same -- sh -c 'touch both \"$TOP/host/both\"'");
    world.on_host("copyback run --id busy --keep -- touch new; copyback run --id busy -- true");
    assert_eq!(world.json(0, &["undo"])["run"], "busy");
    assert!(!world.host.join("new").exists());
}

#[test]
fn gc_obeys_an_explicit_workspace() {
    let world = World::new(Way::Local);
    world.on_host("mkdir ../other; copyback run --id here -- touch a; copyback run -C ../other --id there -- touch a");
    let swept = world.json(0, &["gc", "-C", "../other", "--older-than", "0s"]);
    assert_eq!((swept["runs"].as_array().unwrap().len(), &swept["runs"][0]["run"]), (1, &"there".into()));
    assert_eq!(world.json(0, &["status", "here"])["can_undo"], true);
    assert_eq!(world.on_host("cd ../other; copyback gc --older-than 0s"), "Dropped run here.");
}
