//! What the next holder of the lock makes of an interrupted apply.

use super::fixture::*;
use crate::apply::*;
use crate::disk::sim::Quirk;

#[test]
fn recovery_names_the_apply_and_happens_once() {
    let scene = Scene::full();
    let before = scene.state();
    scene.die_before_commit();
    assert!(needs_recovery(&scene.root()) && !scene.is_committed());
    assert!(!scene.shell("git status --porcelain --untracked-files=all").contains("copyback"));

    let rolled_back =
        Recovered { run: "run".into(), id: "apply-1".into(), outcome: Recovery::RolledBack, kept: Vec::new() };
    assert_eq!(scene.recover().unwrap(), Some(rolled_back));
    assert_eq!(scene.recover().unwrap(), None);
    assert_state(&scene, &before);
    assert_eq!(scene.shell("git fsck --no-dangling 2>&1; git status --porcelain --untracked-files=no"), "");
}

#[test]
fn edits_since_the_crash_stay_and_the_earlier_versions_land_beside_them() {
    let cases = [
        ("echo mine > src/edit", "cat src/edit src/edit.copyback-kept", "mine\nsrc/edit\n"),
        ("echo mine | tee src/edit > src/edit.copyback-kept", "cat src/edit.*", "mine\nsrc/edit\n"),
        ("echo mine > gone", "cat gone gone.copyback-kept", "mine\ngone\n"),
        ("echo mine > added", "cat added*", "mine\n"),
        ("rm -r src", "cat src/edit", "src/edit\n"),
        ("echo mine > to-dir/mine", "cat to-dir/* to-dir.copyback-kept", "mine\nto-dir\n"),
        ("echo mine > to-file", "cat to-file to-file.copyback-kept/inner", "mine\nto-file/inner\n"),
        ("mkdir ../out; ln -s ../out old", "ls ../out; cat old.copyback-kept/deep/file", "old/deep/file\n"),
    ];
    for (edit, look, wanted) in cases {
        let scene = Scene::lean();
        scene.die_before_commit();
        scene.shell(edit);
        scene.recover().unwrap();
        assert_eq!(scene.shell(look), wanted, "{edit}");
        assert!(!needs_recovery(&scene.root()));
    }
}

#[test]
fn git_work_since_the_crash_stays() {
    let scene = Scene::full();
    scene.die_before_commit();
    scene.shell(
        "find .git -name '*.lock' -delete; echo mine | tee mine > added; git add mine added; git commit -qm mine",
    );
    scene.recover().unwrap();
    assert_eq!(scene.shell("git log -1 --format=%s; git show :mine :added :src/edit"), "mine\nmine\nmine\nsrc/edit\n");
    assert_eq!(scene.shell("git reflog main | wc -l").trim(), "3");
    let refs = scene.shell("git for-each-ref --format='%(refname)'");
    assert_eq!(refs, "refs/heads/doomed\nrefs/heads/main\nrefs/tags/v1\n");
}

#[test]
fn a_lock_of_a_running_git_is_never_removed() {
    let scene = Scene::lean();
    let before = scene.state();
    scene.die_before_commit();
    scene.shell("rm .git/index.lock; touch .git/index.lock");
    assert_eq!(scene.recover().unwrap_err().reason(), Reason::RollbackFailed);
    scene.shell("rm .git/index.lock");
    scene.recover().unwrap();
    assert_state(&scene, &before);
}

#[test]
fn locks_are_recognised_on_a_file_system_without_links() {
    let mut scene = Scene::lean();
    scene.txn.changes.retain(|change| change.new != link("added"));
    scene.sim = scene.sim.with(Quirk::NoLinks).with(Quirk::PlainCallsOnly);
    let before = scene.state();
    scene.die_before_commit();
    assert!(scene.workspace.join(".git/index.lock").is_file());
    scene.recover().unwrap();
    assert_state(&scene, &before);
}

#[test]
fn a_workspace_that_was_moved_recovers() {
    let mut scene = Scene::lean();
    let before = scene.state();
    scene.die_before_commit();
    scene.shell("mv ../workspace ../moved");
    scene.workspace.set_file_name("moved");
    scene.recover().unwrap();
    assert_state(&scene, &before);
}

#[test]
fn a_journal_counts_only_where_it_was_written() {
    let plantings = [
        "cp -RP . ../other",
        "mkdir ../other; mv .copyback-txn ../other",
        "mkdir ../other; ln -s ../workspace/.copyback-txn ../other",
        "mkdir -p ../other/.copyback-txn; echo mine > ../other/.copyback-txn/notes",
        "mkdir -p ../other/.copyback-txn; echo damaged > ../other/.copyback-txn/journal",
    ];
    for planting in plantings {
        let mut scene = Scene::lean();
        scene.die_before_commit();
        scene.shell(planting);
        scene.workspace.set_file_name("other");
        let planted = scene.state();
        let error = scene.recover().unwrap_err();
        assert_eq!(error.reason(), Reason::ForeignJournal, "{planting}");
        assert!(error.to_string().contains("move it out of the workspace"), "{error}");
        scene.apply().unwrap_err();
        assert_state(&scene, &planted);
    }
}

#[test]
fn a_commit_stands_while_the_state_folder_is_unusable() {
    let mut scene = Scene::scripted("echo old > f", vec![change("f", file("old\n"), file("edited\n"))]);
    scene.sim = scene.sim.with(Quirk::Mount(scene.top.path().join("state")));
    scene.shell("rmdir ../state; touch ../state");
    scene.apply().unwrap();
    assert!(scene.is_committed() && !committed(None, &scene.txn.id, &scene.keep_in));
    assert_eq!(scene.recover().unwrap_err().reason(), Reason::RollbackFailed);

    scene.shell("rm ../state");
    assert_eq!(scene.recover().unwrap().unwrap().outcome, Recovery::Finished);
    assert!(committed(None, &scene.txn.id, &scene.keep_in));
    assert_eq!(scene.shell("ls -A; cat f ../state/undo/0"), "f\nedited\nold\n");
}

#[test]
fn a_journal_away_from_its_git_folder_stops_the_work_and_a_vouched_for_copy_recovers() {
    let mut scene = Scene::sheltered();
    let before = scene.state();
    scene.die_before_commit();
    scene.shell("cp -RPp . ../copy; mv .git ../git");
    assert_eq!(scene.recover().unwrap_err().reason(), Reason::ForeignJournal);

    scene.workspace.set_file_name("copy");
    assert_eq!(scene.recover().unwrap_err().reason(), Reason::ForeignJournal);
    recover(&scene.lock(), &scene.root(), &|claim| claim.id == "apply-1").unwrap();
    assert_state(&scene, &before);
}

#[test]
fn a_running_apply_is_seen_and_left_alone_by_one_who_does_not_share_the_folders_lock() {
    let scene = Scene::sheltered();
    let (workspace, elsewhere) = (scene.workspace.clone(), scene.top.path().join("state"));
    scene.sim.before_each(move |op| {
        if renames_journal(op, "receipt") {
            let root = crate::disk::Disk::default().root(&workspace)?;
            let lock = WorkspaceLock::try_acquire(&elsewhere, &elsewhere, Access::Exclusive).unwrap().unwrap();
            assert!(is_running(&root));
            assert_eq!(recover(&lock, &root, &|_| true).unwrap_err().reason(), Reason::WorkspaceLocked);
        }
        Ok(())
    });
    scene.apply().unwrap();
    assert!(scene.sim.ops().iter().any(|op| renames_journal(op, "receipt")) && !needs_recovery(&scene.root()));
}
