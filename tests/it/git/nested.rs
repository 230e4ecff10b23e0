//! Submodules and repositories inside the workspace.

use crate::support::git::{PROJECT, warnings};
use crate::support::{both_ways, contents};

const ADD_SUBMODULE: &str = "(mkdir \"$TOP/lib\"; cd \"$TOP/lib\"; fill l; repo)
    git -c protocol.file.allow=always submodule -q add \"$TOP/lib\" sub; commit";
/// Leaves a hook and a setting that must not reach the host.
const CUSTOMIZE: &str = "mkdir -p .git/hooks; echo planted >.git/hooks/post-commit; git config alias.planted status";

#[test]
fn a_submodules_commits_arrive_with_the_outer_ones() {
    both_ways(|w| {
        let sandbox = format!("clean; (cd sub; {CUSTOMIZE}; edit l 1 box; commit); commit");
        w.diverge(&format!("{PROJECT}; {ADD_SUBMODULE}"), "", &sandbox);
        w.restore(0, &[]);
        w.assert_followed();
        w.on_host("test -f sub/.git; test -z \"$(grep -rl planted .git)\"");

        w.on_host("(cd sub; edit l 9 host; commit); commit");
        w.in_sandbox("(cd sub; edit l 1 again; commit); commit");
        w.restore(0, &[]);
        w.on_host("clean; cd sub; clean; grep host l; grep again l");
    });
}

#[test]
fn a_submodule_that_is_not_checked_out_stays_and_can_be_repointed() {
    both_ways(|w| {
        let repoint = "clean; git update-index --cacheinfo \"160000,$(git rev-parse HEAD),sub\"; git commit -qm moved";
        w.diverge(&format!("{PROJECT}; {ADD_SUBMODULE}; git submodule -q deinit sub"), "commit", repoint);
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; git rev-parse HEAD:sub"), w.in_sandbox("git rev-parse HEAD:sub"));
    });
}

#[test]
fn a_submodule_added_in_the_sandbox_arrives() {
    both_ways(|w| {
        w.diverge(PROJECT, "", ADD_SUBMODULE);
        w.restore(0, &[]);
        w.assert_followed();
        w.on_host("cd sub; clean; git cat-file -e HEAD:l");
    });
}

#[test]
fn a_submodule_can_be_removed_or_moved() {
    for change in ["git rm -q sub", "git mv sub moved"] {
        both_ways(|w| {
            w.diverge(&format!("{PROJECT}; {ADD_SUBMODULE}"), "", &format!("git submodule update; {change}; commit"));
            w.restore(0, &[]);
            w.assert_followed();
            w.json(0, &["undo", "r1"]);
            w.on_host("clean; git -C sub cat-file -e HEAD:l");
        });
    }
}

#[test]
fn a_conflict_in_a_nested_repository_holds_everything() {
    both_ways(|w| {
        let setup = format!("{PROJECT}; mkdir inner; cd inner; fill i; repo");
        let sandbox = "edit a 1 box; git commit -qam box; cd inner; edit i 1 box; commit";
        w.diverge(&setup, "cd inner; edit i 1 host; commit", sandbox);
        w.assert_held(&["inner/i content"]);
        w.repair_with("sandbox");
        w.on_host("git diff --exit-code HEAD; grep box a; cd inner; clean; git rev-parse HEAD^2");
    });
}

#[test]
fn a_new_repository_arrives_without_hooks_or_settings_and_keeps_up() {
    for (setup, folder) in [(PROJECT, "app"), ("fill a", ".")] {
        both_ways(|w| {
            let create =
                format!("mkdir -p {folder}; cd {folder}; fill n; repo; git branch side; git tag v1; {CUSTOMIZE}");
            w.diverge(setup, "", &create);
            let state = format!("cd {folder}; clean; git for-each-ref refs/heads refs/tags; git symbolic-ref HEAD");
            for _ in 0..2 {
                w.restore(0, &[]);
                assert_eq!(w.on_host(&state), w.in_sandbox(&state));
                w.on_host("test -z \"$(grep -rl planted .)\"");
                w.in_sandbox(&format!("cd {folder}; echo more >>n; commit"));
            }
        });
    }
}

#[test]
fn a_shallow_clone_and_an_empty_repository_arrive() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "git clone -q --depth 1 \"file://$TOP/host\" clone; git init -qb trunk empty");
        w.restore(0, &[]);
        assert_eq!(
            w.on_host("cd clone; clean; git log --format=%s; git -C ../empty branch --show-current"),
            "second\ntrunk"
        );
    });
}

#[test]
fn a_new_repository_that_cannot_be_read_gives_its_files_and_a_warning() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "mkdir app; cd app; fill n; repo; git config core.repositoryFormatVersion 1; git config extensions.objectFormat sha512");
        assert_eq!(warnings(&w.restore(0, &[])), ["commits_not_restored"]);
        assert_eq!(contents(&w.host), contents(&w.sandbox));
    });
}

#[test]
fn deleting_a_nested_repository_spares_the_hosts_history() {
    both_ways(|w| {
        w.diverge("fill a inner/i; cd inner; repo", "", "rm -rf inner");
        w.restore(0, &[]);
        assert_eq!(w.on_host("ls -A inner; git -C inner log --format=%s"), ".git\nfirst");
    });
}
