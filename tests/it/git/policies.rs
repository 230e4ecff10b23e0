//! Conflict policies applied to commits.

use crate::support::git::{PROJECT, warnings};
use crate::support::{World, locally};

fn conflicting(w: &World, start: &str) {
    let sandbox = format!("{start}edit a 1 box; edit a 15 box; commit box");
    w.diverge(PROJECT, "edit a 1 host; edit a 9 host; commit host", &sandbox);
    w.assert_held(&["a content"]);
}

#[test]
fn host_and_sandbox_decide_the_merge_commit_too() {
    for (policy, winner) in [("host", "host"), ("sandbox", "box")] {
        locally(|w| {
            conflicting(w, "");
            w.repair_with(policy);
            assert_eq!(w.on_host("clean; sed -n '1p;9p;15p' a"), format!("{winner}\nhost\nbox"));
            assert_eq!(w.on_host("git rev-parse HEAD^2"), w.in_sandbox("git rev-parse HEAD"));
        });
    }
}

#[test]
fn markers_leave_the_branch_and_give_the_command_that_finishes() {
    for start in ["", "rm -rf .git; git init -qb main; "] {
        locally(|w| {
            conflicting(w, start);
            let report = w.repair_with("markers");
            assert_eq!(warnings(&report), ["merge_unfinished"]);
            let subjects = "git log -1 --format=%s; git log -1 --format=%s refs/copyback/runs/r1/heads/main";
            assert_eq!(w.on_host(&format!("{subjects}; head -1 a")), "host\nbox\n<<<<<<< host");

            let (_, finish) = report["warnings"][0]["message"].as_str().unwrap().split_once(": ").unwrap();
            w.on_host("sed -e 1d -e 3,5d a >../a; cat ../a >a; git config user.name T; git config user.email t@t");
            w.on_host(&format!("export GIT_EDITOR=true; {finish}"));
            assert_eq!(w.on_host("clean; git rev-parse HEAD^2"), w.in_sandbox("git rev-parse HEAD"));

            w.in_sandbox("edit a 20 later; commit");
            w.restore(0, &[]);
            assert_eq!(w.on_host("clean; sed -n '1p;15p;20p' a"), "host\nbox\nlater");
        });
    }
}

#[test]
fn commits_that_conflict_are_held_even_if_the_files_agree() {
    locally(|w| {
        w.diverge(PROJECT, "edit a 1 host; commit; edit a 1 box", "edit a 1 box; commit");
        w.assert_held(&["a content"]);
    });
}

#[test]
fn a_policy_decides_deletions_and_renames_in_commits() {
    for (policy, files) in [("host", "a\nb1\nd/c"), ("sandbox", "b2\nd/c")] {
        locally(|w| {
            w.diverge(PROJECT, "edit a 1 host; git mv b b1; commit", "git rm -q a; git mv b b2; commit");
            w.restore(0, &["--on-conflict", policy]);
            assert_eq!(w.on_host("clean; git ls-files"), files);
        });
    }
}
