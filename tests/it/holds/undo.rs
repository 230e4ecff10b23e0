//! Reversing a restore.

use crate::support::{RUN, Way, World, both_ways, contents};

const GIT_STATE: &str = "git symbolic-ref HEAD; git for-each-ref refs/heads; git ls-files -s; git status --porcelain";

#[test]
fn undo_brings_back_files_branch_index_and_baseline() {
    for work in ["commit", "git checkout -qb topic; commit", "commit; edit b 1 MORE", "true"] {
        eprintln!("--- {work}");
        let world = World::new(Way::Local);
        world.on_host("fill old/deep/x folder/y; ln -s a link");
        world.stage_repo(&[]);
        world.in_sandbox(&format!("edit a 5 BOX; chmod +x b; rm -r old folder link; fill new/deep/z folder; {work}"));
        let look = || (contents(&world.host), world.on_host(GIT_STATE));
        let before = look();
        world.restore(0, &[]);
        let after = look();
        assert_eq!(world.json(0, &["undo", RUN])["state"], "undone");
        assert_eq!(look(), before);
        assert_eq!(world.json(1, &["undo", RUN])["reason"], "wrong_state");
        world.restore(0, &[]);
        assert_eq!(look(), after);
    }
}

#[test]
fn later_edits_stay_and_a_conflict_refuses() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox("edit a 5 BOX; edit b 5 BOX");
        world.restore(0, &[]);
        world.on_host("edit a 15 LATER; edit b 5 CLASH");
        let before = contents(&world.host);
        assert_eq!(world.json(14, &["undo", RUN])["conflicts"][0]["path"], "b");
        assert_eq!((contents(&world.host), &world.status()["state"]), (before, &"restored".into()));

        world.on_host("edit b 5 BOX");
        world.json(0, &["undo", RUN]);
        assert_eq!(world.on_host("cat a b | grep -v line"), "LATER");
    });
}

#[test]
fn undo_gives_back_what_a_policy_overrode() {
    for policy in ["sandbox", "markers"] {
        let world = World::new(Way::Local);
        world.hold_on_conflict(&[]);
        let before = contents(&world.host);
        world.json(0, &["repair", RUN, "--on-conflict", policy]);
        world.on_host("rm -rf ../box");
        world.json(0, &["undo", RUN]);
        assert_eq!(contents(&world.host), before);
    }
}

#[test]
fn what_the_host_policy_overrode_can_still_be_had() {
    let world = World::new(Way::Local);
    world.on_host("echo base >a");
    world.json(
        0,
        &["run", "--id", RUN, "--on-conflict", "host", "--", "sh", "-c", "echo BOX >a; echo HOST >\"$TOP/host/a\""],
    );
    world.json(0, &["gc", "--older-than", "0"]);
    world.json(0, &["undo", RUN]);
    world.json(0, &["repair", RUN, "--on-conflict", "sandbox"]);
    assert!(world.has("a", "BOX"));
}

#[test]
fn a_branch_that_moved_on_stays() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    world.in_sandbox("edit a 5 BOX; commit");
    world.restore(0, &[]);
    let tip = world.on_host("edit b 5 LATER; commit; git rev-parse HEAD");
    assert_eq!(world.json(0, &["undo", RUN])["warnings"][0]["kind"], "branch_moved_on");
    assert_eq!(world.on_host("git rev-parse HEAD"), tip);
    assert!(!world.has("a", "BOX") && world.has("b", "LATER"));
}

#[test]
fn an_undone_run_can_be_replayed_after_its_sandbox_and_loose_commits_are_gone() {
    let world = World::new(Way::Local);
    world.on_host("fill a b; repo; edit b 1 DIRTY");
    let commit = "echo BOX >>a; echo BOX >>b; git -c user.name=T -c user.email=t@example.com commit -qm work a";
    world.json(0, &["run", "--id", RUN, "--", "sh", "-c", commit]);
    let after = (contents(&world.host), world.on_host(GIT_STATE));
    world.json(0, &["undo", RUN]);
    world.on_host("git reflog expire --expire=now --all; git gc -q --prune=now");
    world.json(0, &["repair", RUN]);
    assert_eq!((contents(&world.host), world.on_host(&format!("git fsck --no-dangling; {GIT_STATE}"))), after);
}

#[test]
fn undo_goes_back_one_restore_at_a_time() {
    both_ways(|world| {
        world.stage_repo(&[]);
        for word in ["ONE", "TWO"] {
            world.in_sandbox(&format!("edit a 5 {word}; commit"));
            world.restore(0, &[]);
        }
        world.restore(0, &[]);
        world.json(0, &["undo", RUN]);
        assert!(world.has("a", "ONE"));
        world.json(0, &["undo", RUN]);
        assert_eq!(world.on_host("clean; git rev-list --count HEAD"), "1");
        world.restore(0, &[]);
        assert!(world.has("a", "TWO"));
    });
}
