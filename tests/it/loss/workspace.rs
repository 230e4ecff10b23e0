//! The workspace proves its identity, as the sandbox does.

use crate::support::{RUN, Way, World, contents};

fn with_work(setup: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host(setup);
    world.stage(&[]);
    world.exec(0, "echo private >new; ! test -d .git || { git add new; git commit -qm new; }");
    world
}

#[test]
fn another_project_at_the_workspaces_path_waits_for_review() {
    for (setup, swap) in [
        ("fill a b; repo", "cd ..; mv host moved; mkdir host; cd host; fill other; repo"),
        ("fill a b; repo", "cp -R . ../moved; rm -rf .git a b; echo other >a; repo"),
        ("fill a b c", "cd ..; mv host moved; mkdir host; cd host; fill a other"),
        ("fill a b", "cd ..; mv host moved; mkdir host"),
    ] {
        let world = with_work(setup);
        world.on_host(swap);
        let state = || (contents(&world.host), world.on_host("find . -type f | sort"));
        let before = state();
        assert_eq!(world.json(0, &["recover"])["runs"][0]["reason"], "unproved_workspace", "{swap}");
        assert_eq!(state(), before);

        world.on_host("cd ..; rm -rf host; mv moved host");
        world.json(0, &["accept", RUN]);
        assert!(world.has("new", "private"));
    }
}

#[test]
fn a_clone_or_a_copy_of_the_project_passes() {
    for (setup, swap) in [
        ("fill a b; repo", "cd ..; mv host moved; git clone -q moved host; echo all new | tee host/a >host/b"),
        ("fill a b c", "cd ..; mv host moved; cp -R moved host; echo new >host/a"),
        ("fill a b; repo", "rm -rf .git a b; fill other"),
    ] {
        let world = with_work(setup);
        world.on_host(swap);
        world.restore(0, &[]);
        assert!(world.has("new", "private"), "{swap}");
    }
}

#[test]
fn no_operation_takes_another_project_for_the_workspace_unasked() {
    let world = with_work("fill a b; repo");
    let swap = "cd ..; mv host moved; mkdir host; cd host; fill secret; repo";
    world.restore(0, &[]);
    world.on_host(swap);
    for command in ["refresh", "undo"] {
        assert_eq!(world.json(1, &[command, RUN])["reason"], "unproved_workspace");
    }
    assert!(!world.sandbox.join("secret").exists());

    // An acceptance that was given for another reason does not cover it.
    world.on_host("cd ..; rm -rf host; mv moved host; fill box/later");
    world.restore(16, &["--review"]);
    world.on_host(swap);
    assert_eq!(world.json(16, &["accept", RUN])["reason"], "unproved_workspace");
    world.json(0, &["accept", RUN]);
    assert!(world.has("later", "line 1"));
}
