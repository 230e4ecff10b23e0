//! Hosts in unusual states, and what Git in the sandbox sees of them.

use crate::support::both_ways;
use crate::support::git::{PROJECT, warnings};

#[test]
fn git_in_the_sandbox_feels_normal_and_knows_no_secret() {
    both_ways(|w| {
        w.on_host(&format!(
            "{PROJECT}; for n in 1 2 3 4; do edit a $n edit$n; commit edit$n; done; git tag v1
            git remote add origin https://me:s3cret@example.com/a.git; git config http.extraHeader s3cret
            mkdir -p .git/hooks; echo s3cret >.git/hooks/pre-commit; edit b 1 staged; git add b; edit d/c 1 loose"
        ));
        w.stage(&["--depth", "3"]);
        assert_eq!(w.in_sandbox("git status --porcelain"), w.on_host("git status --porcelain"));
        assert_eq!(w.in_sandbox("git log --format=%s; git describe --tags"), "edit4\nedit3\nedit2\nv1");
        assert_eq!(w.in_sandbox("git remote get-url origin"), "https://example.com/a.git");
        w.in_sandbox("git blame a; git commit -qm mine; git fsck; test -z \"$(grep -rlF -e s3cret -e \"$TOP\" .git)\"");
    });
}

#[test]
fn a_detached_host_follows_and_merges() {
    both_ways(|w| {
        w.diverge(&format!("{PROJECT}; git checkout -q --detach"), "", "edit a 1 box; commit");
        w.restore(0, &[]);
        w.assert_followed();
        w.on_host("edit b 1 host; commit");
        w.in_sandbox("edit a 1 again; commit");
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; git rev-parse -q HEAD^2"), w.in_sandbox("git rev-parse HEAD"));
    });
}

#[test]
fn a_repository_without_commits_takes_its_first_ones() {
    for sandbox in ["commit", "git checkout -qb other; commit"] {
        both_ways(|w| {
            w.diverge("git init -qb main; fill a b; git add a", "", "edit a 1 box");
            w.restore(0, &[]);
            w.in_sandbox(sandbox);
            w.restore(0, &[]);
            w.assert_followed();
        });
    }
}

#[test]
fn first_commits_on_both_sides_are_combined() {
    both_ways(|w| {
        w.diverge("git init -qb main; fill a", "fill h; commit host", "fill s; commit box");
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; git ls-files; git rev-list --count HEAD"), "a\nh\ns\n2");
    });
}

#[test]
fn a_shallow_host_follows_and_merges() {
    both_ways(|w| {
        let clone = format!("(mkdir ../up; cd ../up; {PROJECT}); git clone -q --depth 1 \"file://$TOP/up\" .");
        w.diverge(&clone, "", "edit a 1 box; commit");
        w.restore(0, &[]);
        w.assert_followed();
        w.on_host("edit b 1 host; commit");
        w.in_sandbox("edit a 1 again; commit");
        w.restore(0, &[]);
        w.on_host("clean; git rev-parse HEAD^2; grep again a");
    });
}

#[test]
fn a_linked_worktree_moves_alone() {
    both_ways(|w| {
        let linked = format!("mkdir ../main; cd ../main; {PROJECT}; git worktree add -qb linked ../host");
        w.diverge(&linked, "", "test -d .git; edit a 1 box; commit; git branch -f main");
        w.restore(0, &[]);
        w.assert_followed();
        assert_eq!(w.on_host("cd ../main; clean; git log -1 --format=%s"), "second");
    });
}

#[test]
fn a_subfolder_takes_files_only() {
    both_ways(|w| {
        let setup =
            "cd ..; fill host/a secret; printf '/*\\n!/host\\n!/secret\\n*.log\\n' >.gitignore; repo; fill host/x.log";
        w.diverge(setup, "edit a 1 host", "test \"$(ls -A | grep -v copyback)\" = a; edit a 9 box; fill y.log; repo");
        assert_eq!(warnings(&w.restore(0, &[])), ["commits_not_restored"]);
        assert_eq!(w.on_host("test ! -e .git; git status --porcelain; git rev-list --count HEAD"), " M host/a\n1");
        w.on_host("grep host a; grep box a");
    });
}

#[test]
fn a_host_that_was_reset_and_pruned_still_merges() {
    let drop_ours = "git for-each-ref --format='delete %(refname)' refs/copyback | git update-ref --stdin";
    for unpin in ["", drop_ours] {
        both_ways(|w| {
            let host = format!(
                "git reset -q --hard HEAD~; edit a 5 host; commit; rm -f .git/ORIG_HEAD\n{unpin}
                git reflog expire --expire=now --all; git gc -q --prune=now"
            );
            w.diverge(&format!("{PROJECT}; edit a 1 dropped; commit"), &host, "edit a 9 box; commit");
            w.restore(0, &[]);
            assert_eq!(w.on_host("clean; sed -n '1p;5p;9p' a"), "line 1 of a\nhost\nbox");
        });
    }
}

#[test]
fn files_come_back_with_a_warning_from_a_damaged_repository() {
    let garble = "blob=.git/objects/$(git rev-parse HEAD:a | sed 's#..#&/#'); rm -f $blob; echo junk >$blob";
    for damage in [
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "echo junk >.git/HEAD",
        "rm .git/objects/pack/*",
        "commit; echo junk >.git/refs/heads/main",
        &format!("commit; {garble}"),
    ] {
        both_ways(|w| {
            w.diverge(PROJECT, "", &format!("edit a 1 box; {damage}"));
            assert_eq!(warnings(&w.restore(0, &[])), ["commits_not_restored"], "{damage}");
            assert_eq!(w.on_host("git fsck >&2; git status --porcelain; git log -1 --format=%s"), " M a\nsecond");
            w.in_sandbox("edit b 1 box");
            w.restore(0, &[]);
            w.on_host("grep box b");
        });
    }
}

#[test]
fn damaged_settings_stop_the_sandboxs_git_but_not_the_reading_of_a_local_sandbox() {
    both_ways(|w| {
        w.diverge(PROJECT, "", "edit a 1 box; commit; echo '[junk' >.git/config");
        let report = w.restore(0, &[]);
        match w.way {
            crate::support::Way::Local => assert_eq!(report["commits"], 1),
            crate::support::Way::Shell => assert_eq!(warnings(&report), ["commits_not_restored"]),
        }
        w.on_host("grep box a");
    });
}
