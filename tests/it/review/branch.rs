//! Landing on a branch.

use std::process::Stdio;

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, both_ways, locally, rows};

const ON_X: &[&str] = &["--branch", "x"];

impl World {
    /// The files in which `branch` differs from `main`.
    fn changed_on(&self, branch: &str) -> String {
        self.on_host(&format!("git fsck --no-dangling >&2; git diff --name-only --no-renames main {branch} | xargs"))
    }

    fn subjects_on(&self, branch: &str) -> String {
        self.on_host(&format!("git log --reverse --format=%s main..{branch} | paste -sd, -"))
    }

    /// Commits what `work` does on `branch`, which is made if need be.
    fn commit_on(&self, branch: &str, work: &str) {
        self.on_host(&format!(
            "git branch {branch} 2>/dev/null || true; git worktree add -q ../aside {branch}
             (cd ../aside; {work}; commit theirs); git worktree remove ../aside"
        ));
    }

    fn make_bare(&self) {
        self.on_host("fill a b; repo; rm a b; mv .git/* .; rmdir .git; rm index; git config core.bare true");
    }
}

#[test]
fn a_plain_run_moves_one_ref_and_leaves_nothing_behind() {
    locally(|w| {
        w.on_host("fill a b; repo; echo WIP >>a; fill notes");
        let checkout = "git rev-parse HEAD; git status -sb; cat a";
        let before = w.on_host(checkout);
        let work = "echo fix >>b; git commit -qam fix; mkdir empty; echo plan >plan";
        let report = w.json(0, &["run", "--id", RUN, "--branch", "x", "--message", "Plan", "--", "sh", "-c", work]);
        assert_eq!(rows(&report["changes"], "action"), ["b modified", "plan added"]);
        assert_eq!((warnings(&report), w.subjects_on("x")), (vec![], "fix,Plan".into()));
        assert_eq!(w.on_host(checkout), before);
        w.json(0, &["discard", RUN]);
        w.json(0, &["run", "--branch", "idle", "--", "true"]);
        assert_eq!(w.on_host("git for-each-ref --format='%(refname)' | xargs"), "refs/heads/main refs/heads/x");
    });
}

#[test]
fn the_hosts_uncommitted_work_is_in_no_commit_that_lands() {
    both_ways(|w| {
        w.on_host("fill a b gone moved staged; repo; edit a 2 WIP; edit moved 2 WIP; rm gone; echo WIP >notes");
        w.on_host("echo WIP >>staged; git add staged");
        w.stage(&[]);
        w.in_sandbox("commit only-theirs; edit a 3 own; echo own >>staged; mv moved there; commit own; edit b 1 later");
        let report = w.restore(0, ON_X);
        assert_eq!(warnings(&report), [""; 0]);
        assert_eq!(w.changed_on("x"), "a b moved staged there");
        assert_eq!(w.subjects_on("x"), "own,Add the work of run r1");
        w.on_host("git log -p x >../log; grep -q '^+own' ../log; ! grep WIP ../log");

        w.in_sandbox("edit a 2 WIP-and-more");
        assert_eq!(w.restore(14, ON_X)["conflicts"][0]["kind"], "uncommitted");
        w.follow_notice("take your lines too");
        w.on_host("git show x:a | grep -q WIP-and-more");
    });
}

#[test]
fn a_branch_that_moved_is_merged_and_never_gets_markers() {
    locally(|w| {
        w.stage_repo(ON_X);
        w.commit_on("x", "edit a 2 THEIRS; edit b 2 THEIRS");
        w.in_sandbox("edit a 2 BOX; edit b 12 BOX; git tag v1; git branch side");
        let patch = w.cli(&["diff", RUN]).stdout;
        assert!(patch.contains("+BOX") && !patch.contains("-THEIRS"), "{patch}");
        let tip = w.on_host("git rev-parse x");
        let held = w.restore(14, &["--on-conflict", "markers"]);
        assert!(!held["notice"]["next"].to_string().contains("markers"));
        assert_eq!(w.on_host("git rev-parse x"), tip);

        w.follow_notice("prefer the branch's");
        assert_eq!(w.on_host("git grep -h -e THEIRS -e BOX x | xargs"), "THEIRS THEIRS BOX");
        w.on_host("git rev-parse x^2 refs/copyback/runs/r1/tags/v1 refs/copyback/runs/r1/heads/side; clean");
        assert_eq!(w.on_host("git tag; git branch --list side"), "");
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host("git rev-parse x"), tip);
    });
}

#[test]
fn a_branch_that_is_checked_out_is_never_moved() {
    locally(|w| {
        w.stage_repo(ON_X);
        w.in_sandbox("fill new");
        for name in ["main", "a..b", "main/below"] {
            w.restore(2, &["--branch", name]);
        }
        w.on_host("git worktree add -q ../aside -b x");
        assert_eq!(w.restore(14, &["--on-conflict", "sandbox"])["conflicts"][0]["kind"], "destination");
        w.on_host("git worktree remove ../aside; rm -rf ../box");
        assert_ne!(w.cli(&["repair", RUN, "--before-apply", "git checkout -q x"]).status, 0);
        assert_eq!(w.changed_on("x"), "");

        w.on_host("git checkout -q main");
        w.json(0, &["repair", RUN, "--before-apply", "true"]);
        w.on_host("git checkout -q x");
        assert_ne!(w.cli(&["undo", RUN]).status, 0);
        w.on_host("clean; test -f new; git checkout -q main");
        w.json(0, &["undo", RUN]);
        assert_eq!(w.changed_on("x"), "");
    });
}

#[test]
fn a_run_that_was_staged_without_git_has_no_branch_to_land_on() {
    locally(|w| {
        w.stage(&[]);
        w.in_sandbox("fill new");
        for setup in ["true", "fill a; repo"] {
            w.on_host(setup);
            w.restore(2, ON_X);
            assert_eq!(w.status()["state"], "staged");
        }
    });
}

#[test]
fn later_turns_add_only_newer_work_in_every_style() {
    for style in ["merge", "rebase", "squash"] {
        locally(|w| {
            w.stage_repo(&["--branch", "x", "--history", style]);
            w.in_sandbox("edit a 1 one; commit one; fill draft scrap");
            w.restore(0, &[]);
            w.commit_on("x", "edit a 1 corrected");
            w.in_sandbox("edit a 10 two; git commit -qam two; rm scrap; edit draft 1 two");
            w.restore(0, &[]);
            let tip = w.on_host("git rev-parse x");
            w.restore(0, &[]);
            assert_eq!(w.on_host("git rev-parse x"), tip);
            assert_eq!(w.changed_on("x"), "a draft");

            w.json(0, &["refresh", RUN]);
            w.in_sandbox("edit a 20 three");
            w.restore(0, &[]);
            w.json(0, &["undo", RUN]);
            assert_eq!(w.on_host("git rev-parse x"), tip);
            w.restore(0, &[]);
            assert_eq!(w.on_host("git show x:a | grep -v line | xargs"), "corrected two three");
            assert_eq!(w.on_host("git log --format=%s x | sort | uniq -d | grep -v ' run r1' || true"), "");
        });
    }
}

#[test]
fn each_destination_gets_the_turns_that_it_has_not_had() {
    both_ways(|w| {
        w.stage_repo(&[]);
        w.on_host("git branch y; git branch start");
        let turn = |number: u32, flags: &[&str]| {
            w.in_sandbox(&format!("fill c{number}; git add c{number}; git commit -qm {number}; fill u/{number}"));
            assert_eq!(warnings(&w.restore(0, flags)), [""; 0]);
        };
        let added_to = |branch| w.on_host(&format!("git diff --name-only start {branch} | xargs"));
        turn(1, ON_X);
        turn(2, &["--branch", "y"]);
        assert_eq!(added_to("y"), "c1 c2 u/1 u/2");
        turn(3, &[]);
        assert_eq!(added_to("main"), "c1 c2 c3");
        assert_eq!(w.on_host("git status -suall | xargs"), "?? u/1 ?? u/2 ?? u/3");
        turn(4, ON_X);
        assert_eq!(added_to("x"), "c1 c2 c3 c4 u/1 u/2 u/3 u/4");
        w.restore(0, &[]);
        assert_eq!(w.on_host("ls c* u | xargs"), "c1 c2 c3 c4 u: 1 2 3 4");
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_base_that_the_branch_never_had_is_merged_in_and_one_that_it_dropped_stays_out() {
    locally(|w| {
        w.on_host("fill a; repo");
        w.commit_on("x", "fill theirs");
        w.on_host("fill newer; commit newer");
        w.stage(&["--base", "main", "--branch", "x"]);
        w.in_sandbox("fill own");
        w.restore(0, &[]);
        assert_eq!(w.changed_on("x"), "own theirs");

        w.in_sandbox("fill regretted");
        w.restore(0, &[]);
        w.json(0, &["refresh", RUN]);
        w.json(0, &["undo", RUN]);
        w.in_sandbox("fill last");
        w.restore(0, &[]);
        assert_eq!(w.changed_on("x"), "last own theirs");
    });
}

#[test]
fn undone_work_does_not_come_back_with_the_branch_and_an_amend_rescues_nothing() {
    locally(|w| {
        w.stage_repo(ON_X);
        w.in_sandbox("fill regretted");
        w.restore(0, &[]);
        w.json(0, &["refresh", RUN]);
        w.json(0, &["undo", RUN]);
        w.in_sandbox("fill kept; commit kept; fill draft");
        w.restore(0, &[]);
        assert_eq!(w.changed_on("x"), "draft kept");

        w.in_sandbox("git commit -q --amend -m reworded; edit draft 1 more");
        assert_eq!(warnings(&w.restore(0, &["--branch", "y"])), [""; 0]);
        // In another second, the two commits of uncommitted work no longer pass for an amend of each other.
        w.in_sandbox("sleep 1.1; git commit -q --amend -m again; edit draft 2 more");
        assert_eq!(warnings(&w.restore(0, &["--branch", "y"])), [""; 0]);
    });
}

#[test]
fn what_is_left_out_is_in_no_commit_and_keeps_the_sandbox() {
    both_ways(|w| {
        w.on_host("fill a; echo dist >.gitignore; echo '*.enc filter=rot' >.gitattributes; repo");
        w.on_host("git config filter.rot.clean 'tr a-z n-za-m'");
        w.stage(&["--branch", "x", "--include", "dist"]);
        w.in_sandbox(
            "fill secret; commit one; edit a 1 BOX; commit two; fill dist/out new.enc inner/f; cd inner; repo",
        );
        let report = w.restore(0, &["--skip", "secret"]);
        assert_eq!(
            rows(&report["skipped"], "reason"),
            ["dist/out ignored_by_git", "inner nested_repository", "new.enc filter_not_applied", "secret requested"]
        );
        assert_eq!((w.changed_on("x"), w.subjects_on("x")), ("a".into(), "Add the work of run r1".into()));
        assert_ne!(w.cli(&["discard", RUN]).status, 0);

        w.in_sandbox("rm -rf dist inner new.enc");
        w.restore(0, &[]);
        assert_eq!(w.changed_on("x"), "a secret");
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn runs_land_on_one_branch_of_a_bare_repository_at_once() {
    locally(|w| {
        w.make_bare();
        let start = |id: &str| w.start(&["run", "--id", id, "--branch", "main", "--", "touch", id, "config"]);
        for run in ["r1", "r2", "r3", "r4"].map(start) {
            run.finish(0);
        }
        assert_eq!(w.on_host("git fsck --no-dangling; git ls-tree --name-only main | xargs"), "a b config r1 r2 r3 r4");

        let tip = w.on_host("git rev-parse main");
        start("r5").finish(0);
        w.json(0, &["undo", "r5"]);
        assert_eq!(w.on_host("git rev-parse main"), tip);
    });
}

#[test]
fn a_kill_during_the_apply_leaves_a_bare_repository_whole() {
    let attempt = |_| {
        let w = World::new(Way::Local);
        w.make_bare();
        w.stage(ON_X);
        w.in_sandbox("fill new; commit; for n in $(seq 40); do git tag v$n; done");
        let journal = w.host.join("copyback-txn/journal");
        let mut child = w.copyback(&["restore", RUN]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !w.host.join("refs/heads/x").exists() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
        journal.exists().then_some(w)
    };
    let w = (0..50).find_map(attempt).expect("no kill came in time");
    w.cli(&["recover"]);
    assert_eq!(w.status()["state"], "held");
    assert_eq!(
        w.on_host("git for-each-ref refs/heads/x refs/copyback/runs/r1/tags; find . -name '*.lock' -o -name '*-txn'"),
        ""
    );
    w.json(0, &["repair", RUN]);
    assert_eq!(w.changed_on("x"), "new");
}

#[test]
fn undo_refuses_while_the_branch_has_later_commits() {
    locally(|w| {
        w.stage_repo(ON_X);
        w.in_sandbox("fill regretted");
        w.restore(0, &[]);
        w.on_host("git switch -q x; fill later; commit later; git switch -q -");
        assert!(w.json(1, &["undo", RUN]).to_string().contains("the branch x has moved on"));
        assert_eq!(w.json(0, &["status", RUN])["state"], "restored");
        w.on_host("git branch -f x x~");
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host("git branch --list x"), "");
    });
}

#[test]
fn a_rebase_onto_a_branch_keeps_what_only_a_merge_holds() {
    locally(|w| {
        w.stage_repo(ON_X);
        w.in_sandbox("git switch -qc side; fill side; commit side; git switch -q -; fill own; commit own");
        w.in_sandbox(
            "git -c user.name=A -c user.email=a@example.com merge -q --no-commit side; fill mend; commit merge",
        );
        w.on_host("git switch -qc x; fill host; commit host; git switch -q -");
        w.restore(0, &["--history", "rebase"]);
        assert_eq!(w.changed_on("x"), "host mend own side");
        assert_eq!(w.on_host("git log --merges x"), "");
    });
}

#[test]
fn discard_does_not_ask_for_a_merge_that_is_finished() {
    locally(|w| {
        w.stage_repo(&[]);
        w.in_sandbox("edit a 5 BOX; commit box");
        w.on_host("edit a 5 HOST; commit host");
        assert_eq!(warnings(&w.restore(0, &["--on-conflict", "git"])), ["merge_unfinished"]);
        w.on_host("fill a; commit merged");
        assert!(!w.json(0, &["discard", RUN]).to_string().contains("merge_unfinished"));
    });
}
