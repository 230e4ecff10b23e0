//! Plain files never bring settings for Git, and a bare repository never travels as plain files.

use crate::support::{RUN, both_ways, contents, locally, rows};

const SHELL: &str =
    "shell() { mkdir -p $1/objects $1/refs; touch $1/objects/k $1/refs/k; echo ref: refs/heads/x >$1/HEAD; }";

#[test]
fn no_turn_commit_or_spelling_brings_settings_or_hooks() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox(&format!(
            "{SHELL}; shell d; fill d/config d/hooks/run early/config app/config app/hooks/use; commit
             shell up; mv up/HEAD up/head; fill up/CONFIG linked/HEAD linked/commondir; shell late"
        ));
        let skipped = rows(&world.restore(0, &[])["skipped"], "reason");
        assert_eq!(
            skipped,
            ["d/config", "d/hooks", "linked/commondir", "up/CONFIG"].map(|p| format!("{p} git_folder"))
        );
        world.in_sandbox(&format!("{SHELL}; shell early; shell .; fill late/config config"));
        world.restore(0, &[]);
        let found = world.on_host("find * -iname 'config' -o -name hooks -o -name commondir | sort | xargs; ls early");
        assert_eq!(found, "app/config app/hooks early/config\nconfig");
        assert!(!world.host.join("HEAD").exists());
        assert_eq!(world.json(1, &["discard", RUN])["reason"], "unrestored_work");
    });
}

#[test]
fn a_tracked_bare_repository_travels_and_an_untracked_one_stays_home() {
    both_ways(|world| {
        world.on_host(&format!("{SHELL}; shell fixture; fill a fixture/config; repo; git init -q --bare own.git"));
        assert_eq!(rows(&world.stage(&[])["skipped"], "reason"), ["own.git git_folder"]);
        world.in_sandbox("test ! -e own.git; clean; fill fixture/refs/new");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["fixture/refs/new added"]);
        let before = contents(&world.host);
        world.in_sandbox("edit fixture/config 1 BOX; fill own.git/hooks/post-update; tar -cf ../download .");
        world.restore(0, &["--archive", "../download"]);
        assert_eq!(contents(&world.host), before);
    });
}

#[test]
fn a_git_folder_is_refused_as_a_workspace_but_its_worktree_is_not() {
    locally(|world| {
        world.on_host("fill a; repo; git clone -q --bare . ../bare; git -C ../bare worktree add -q tree");
        for (folder, flags) in [("bare", &[][..]), ("bare/hooks", &["--no-git"]), ("host/.git", &["--no-git"])] {
            let output =
                world.copyback(&[&["stage"], flags].concat()).current_dir(world.path(folder)).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stderr).contains("a bare repository"), "{folder}");
        }
        world.sh(&world.path("bare/tree"), &format!("copyback stage --id {RUN}"));
    });
}
