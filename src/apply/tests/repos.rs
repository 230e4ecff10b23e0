//! Refs, reflogs and the index, as Git itself sees them afterwards.

use super::fixture::*;
use crate::apply::*;
use crate::disk::sim::Verb;
use crate::tree::Digest;

fn commit(scene: &Scene, name: &str) -> RefTarget {
    RefTarget::Commit(Digest::from_hex(scene.shell(&format!("git rev-parse {name}")).trim().as_bytes()).unwrap())
}

/// A scene that changes nothing but the given refs of the top repository.
fn refs_only(edits: impl FnOnce(&Scene) -> Vec<RefEdit>) -> Scene {
    let mut scene = Scene::full();
    let refs = edits(&scene);
    scene.txn.changes.clear();
    scene.txn.repos = vec![RepoEdit { refs, index: Vec::new(), ..scene.txn.repos[0].clone() }];
    scene
}

#[test]
fn git_agrees_with_the_result() {
    let scene = Scene::full();
    scene.apply().unwrap();
    let refs = scene.shell("git fsck --no-dangling 2>&1; git for-each-ref --format='%(refname) %(subject)'");
    assert_eq!(refs, "refs/copyback/runs/r/side second\nrefs/heads/main second\nrefs/tags/v1 note\n");
    assert_eq!(scene.shell("git diff --cached --name-status"), "");
    assert_eq!(scene.shell("cd nested; git branch --show-current; git log -1 --format=%s"), "topic\nsecond\n");
    assert_eq!(scene.shell("find . -name '*.lock' -o -name '*.tmp' -o -name doomed"), "");
}

#[test]
fn moves_are_in_the_reflogs() {
    let scene = Scene::full();
    scene.apply().unwrap();
    let (moved, switched) = ("copyback: restore", "checkout: moving from main to topic");
    for (repo, name, why) in [(".", "HEAD", moved), (".", "main", moved), ("nested", "HEAD", switched)] {
        let log = scene.shell(&format!("git -C {repo} log -g --format='%s: %gn %gs' {name}"));
        assert_eq!(log, format!("second: Ada {why}\nfirst: Host commit (initial): first\n"), "{repo} {name}");
    }
}

#[test]
fn index_entries_carry_the_stat_of_a_file_that_matches() {
    let mut scene = Scene::full();
    scene.shell("echo added | tee held > differs");
    scene.txn.repos[0].index.extend([change("held", None, file("added\n")), change("differs", None, file("other\n"))]);
    scene.apply().unwrap();
    // Unlike `git status`, this lists a file whose stat alone is out of date.
    assert_eq!(scene.shell("git diff-files --name-only -- added differs held src tool"), "differs\n");
}

#[test]
fn git_work_between_plan_and_write_survives() {
    let cases = [
        ("git commit -q --allow-empty -m mine", "refs/heads/main"),
        ("git update-ref refs/copyback/runs/r/side HEAD", "refs/copyback/runs/r/side"),
        ("git update-ref refs/copyback/runs HEAD", "refs/copyback/runs/r/side"),
        ("git update-ref refs/copyback/runs/r/side/below HEAD", "refs/copyback/runs/r/side"),
        ("git update-ref refs/copyback/runs HEAD; git pack-refs --all", "refs/copyback/runs/r/side"),
        ("git -C nested commit -q --allow-empty -m mine", "refs/heads/main"),
        ("git checkout -q --detach", "HEAD"),
        ("git rm -q --cached gone", "gone"),
    ];
    let look = "git for-each-ref; git -C nested for-each-ref; cat .git/HEAD; git status --porcelain; git ls-files -s";
    for (work, name) in cases {
        let scene = Scene::full();
        scene.interfere(|op| renames_journal(op, "journal"), format!("{work}; ({look}) > ../wanted"));
        assert_rolled_back(scene.apply(), Reason::HostChanged, name);
        assert_eq!(scene.shell(look), scene.shell("cat ../wanted; find . -name '*.lock'"), "{work}");
    }
}

#[test]
fn other_staged_work_survives() {
    let scene = Scene::full();
    scene.interfere(|op| renames_journal(op, "journal"), "echo mine > mine; git add mine");
    scene.apply().unwrap();
    assert_eq!(scene.shell("git show :mine :added"), "mine\nadded\n");
}

#[test]
fn git_is_kept_out_until_the_commit() {
    let scene = Scene::full();
    let attempts = "for try in 'add tool' 'update-ref refs/heads/main v1^{}' 'symbolic-ref HEAD refs/heads/x'; do
        git $try 2>&1 | grep -c 'File exists' >> ../refused; done";
    scene.interfere(|op| renames_journal(op, "receipt"), attempts);
    scene.apply().unwrap();
    assert_eq!(scene.shell("cat ../refused"), "1\n1\n1\n");
}

#[test]
fn a_lock_of_gits_is_waited_for() {
    let scene = Scene::lean();
    scene.shell("touch .git/index.lock");
    scene.interfere(|op| op.verb == Verb::Read && op.path.ends_with("index.lock"), "rm .git/index.lock");
    scene.apply().unwrap();
    assert!(scene.is_committed());
}

#[test]
fn a_lock_of_gits_that_stays_fails_the_apply_and_is_left() {
    let scene = Scene::lean();
    scene.shell("touch nested/.git/HEAD.lock");
    let before = scene.state();
    assert_rolled_back(scene.apply(), Reason::GitLocked, "nested/.git/HEAD.lock");
    assert_state(&scene, &before);
}

#[test]
fn a_packed_tag_is_deleted_with_its_peeled_line() {
    let scene = refs_only(|scene| vec![ref_edit("refs/tags/v1", Some(&commit(scene, "v1")), None)]);
    scene.apply().unwrap();
    assert_eq!(scene.shell("git tag; sed 1d .git/packed-refs | cut -c42-"), "refs/heads/doomed\nrefs/heads/main\n");
}

#[test]
fn a_ref_that_is_only_compared_must_match() {
    let scene =
        refs_only(|scene| vec![ref_edit("refs/tags/v1", Some(&commit(scene, "v1")), Some(&commit(scene, "v1")))]);
    scene.shell("git tag -f v1 HEAD");
    assert_rolled_back(scene.apply(), Reason::HostChanged, "refs/tags/v1");
}

#[test]
fn a_ref_name_cannot_reach_other_files() {
    for name in ["config", "refs/../hooks/pre-commit", "/etc/passwd", "refs/heads/main.lock"] {
        let scene = refs_only(|_| vec![ref_edit(name, None, Some(&branch("main")))]);
        assert_rolled_back(scene.apply(), Reason::UnsafeCommit, name);
    }
}

#[test]
fn a_linked_worktree_has_its_own_head_and_index() {
    let mut scene = refs_only(|scene| {
        vec![ref_edit("refs/heads/linked", Some(&commit(scene, "main")), Some(&commit(scene, "doomed")))]
    });
    scene.shell("git worktree add -q ../linked");
    scene.workspace.set_file_name("linked");
    scene.txn.changes = vec![change("added", None, file("added\n"))];
    scene.txn.repos[0].index = scene.txn.changes.clone();
    scene.txn.repos[0].git_dir.push("worktrees/linked");
    scene.apply().unwrap();
    let look = "git log -g -1 --format=%s HEAD; git status --porcelain --untracked-files=no";
    assert_eq!(scene.shell(look), "loose\nA  added\n");
    assert_eq!(scene.shell(&format!("cd ../workspace; {look}")), "first\n");
}

#[test]
fn a_shared_repository_stays_shared() {
    let scene = Scene::full();
    scene.shell("chmod -R g+w .git; find .git -type d -exec chmod g+s {} +");
    scene.apply().unwrap();
    assert_eq!(scene.shell("find .git ! -perm -020 -o -type d ! -perm -2000"), "");
}
