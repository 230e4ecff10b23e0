//! `--history`, and the conflicts that are left to a person under `markers` and `git`.

use serde_json::Value;

use crate::support::git::{PROJECT, git_supports, ref_rows, warnings};
use crate::support::{RUN, World, both_ways, locally};

const IDENTITY: &str = "git config user.name Host; git config user.email host@example.com";

fn subjects(w: &World) -> String {
    w.on_host("git log --format=%s | tr '\\n' ,")
}

fn finish_command(report: &Value) -> &str {
    let mut messages = report["warnings"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap());
    messages.find_map(|message| message.split_once("finish the merge with: ")).unwrap().1
}

/// Commits of which some are empty, some become empty, and some lie on a side branch that is merged.
fn random_work(random: &mut fastrand::Rng) -> String {
    let mut script = String::new();
    for n in 0..random.usize(3..7) {
        let line = random.usize(1..12);
        let commit = format!(
            "git add -A; git commit -q --allow-empty --author 'A{n} <a@b>' --date '1{n}00000000 +0130' -m 's{n}' -m 'body {n}'"
        );
        script += &match random.u8(..7) {
            0 => format!("{commit};"),
            1 => format!("edit a 20 both; {commit};"),
            2 => format!(
                "git checkout -qb s{n}; fill side{n}; {commit}; git checkout -q main; fill main{n}; commit m{n}; git merge -q --no-edit s{n}; git branch -qD s{n};"
            ),
            3 => format!("git mv d/* d/c{n}; {commit};"),
            4 => format!("chmod +x b; edit b {line} box{n}; {commit};"),
            _ => format!("edit a {line} box{n}; {commit};"),
        };
    }
    script
}

#[test]
fn rebase_equals_git_rebase() {
    for seed in 0..6 {
        locally(|w| {
            let work = random_work(&mut fastrand::Rng::with_seed(seed));
            w.diverge(
                PROJECT,
                "edit a 20 both; edit b 18 host; edit d/c 1 host; commit host",
                &format!("{IDENTITY}; {work}"),
            );
            let log = "git log --format='%T %an %ae %ad %B'";
            let by_git = w.on_host(&format!(
                "git clone -q . ../twin; cd ../twin; {IDENTITY}; git fetch -q ../box main; git checkout -q FETCH_HEAD; git rebase -q main >&2; {log}"
            ));
            let report = w.restore(0, &["--history", "rebase"]);
            assert_eq!(w.on_host(&format!("clean; {log}")), by_git, "seed {seed}: {work}");
            assert_eq!(warnings(&report), [""; 0]);
        });
    }
}

#[test]
fn later_turns_bring_only_their_own_commits() {
    for (style, first, action) in [("rebase", "y,x,", "rebased"), ("squash", "all,", "squashed")] {
        both_ways(|w| {
            w.diverge(PROJECT, "edit b 1 host; commit host", "edit a 1 x; commit x; edit a 1 y; commit y");
            let flags = ["--history", style, "--message", "all"];
            assert!(ref_rows(&w.restore(0, &flags))[0].contains(action));
            w.json(0, &["undo", RUN]);
            assert_eq!(w.on_host("clean; git log -1 --format=%s"), "host");
            w.restore(0, &flags);
            w.in_sandbox("edit a 1 z; commit z");
            assert_eq!(warnings(&w.restore(0, &["--history", "merge"])), [""; 0]);
            w.json(0, &["refresh", RUN]);
            w.in_sandbox("edit a 1 last; commit last");
            w.restore(0, &["--history", "rebase"]);
            assert_eq!(subjects(w), format!("last,z,{first}host,second,first,"));
            assert_eq!(w.on_host("clean; head -1 a; git for-each-ref refs/copyback/runs"), "last");
            w.json(0, &["discard", RUN]);
        });
    }
}

#[test]
fn squash_needs_no_moved_branch_and_follows_a_new_one() {
    for start in ["", "git checkout -qb topic;"] {
        locally(|w| {
            w.diverge(PROJECT, "", &format!("{start} edit a 1 x; commit x; edit a 1 y; commit y; echo wip >>b"));
            w.restore(0, &["--history", "squash"]);
            let body = "* x\n\n* y\n\n M b";
            assert_eq!(
                w.on_host("git rev-list --count HEAD; git log -1 --format=%b; git status -s"),
                format!("3\n{body}")
            );
            w.in_sandbox("commit z");
            w.restore(0, &["--history", "squash", "--message", "next"]);
            assert_eq!(w.on_host("clean; git log -1 --format=%s; git rev-list --count HEAD"), "next\n4");
            w.json(0, &["discard", RUN]);
        });
    }
}

#[test]
fn a_signed_rebase_keeps_the_authors_and_what_a_policy_drops_needs_force() {
    locally(|w| {
        let signer = r#"printf '#!/bin/sh\ncat >/dev/null; printf "\\n[GNUPG:] SIG_CREATED \\n" >&2; echo signed\n' >../sign; chmod +x ../sign"#;
        let signing = "git config gpg.program \"$TOP/sign\"; git config commit.gpgSign true";
        let work = "edit a 1 box; edit b 1 box; git commit -qam box --author 'Ada <a@b>' --date '1100000000 +0130'";
        w.diverge(PROJECT, &format!("edit a 1 host; commit host; {signer}; {signing}"), work);
        assert!(w.cli(&["restore", RUN, "--message", " "]).stderr.contains("--message needs"));
        assert_eq!(warnings(&w.restore(0, &["--history", "rebase", "--on-conflict", "host"])), [""; 0]);
        let headers = w.on_host("git cat-file commit HEAD | grep -e ^author -e ^gpgsig");
        assert_eq!(headers, "author Ada <a@b> 1100000000 +0130\ngpgsig signed");
        assert_ne!(w.cli(&["discard", RUN]).status, 0);
    });
}

#[test]
fn a_conflict_in_one_step_holds_a_rebase_until_a_side_is_chosen() {
    locally(|w| {
        w.diverge(PROJECT, "edit a 1 host; commit host", "edit a 1 x; commit x; fill a new; commit back");
        for policy in ["hold", "markers", "git"] {
            let report = w.restore(14, &["--history", "rebase", "--on-conflict", policy]);
            assert!(report["notice"].to_string().contains("--on-conflict markers --history merge"), "{report}");
        }
        w.json(0, &["repair", RUN, "--history", "rebase", "--on-conflict", "sandbox"]);
        assert_eq!(subjects(w), "back,x,host,second,first,");
        assert_eq!(w.on_host("clean; head -1 a"), "line 1 of a");
    });
}

#[test]
fn the_finish_command_commits_the_merge_alone() {
    for (style, parents) in [("merge", "2"), ("squash", "1")] {
        locally(|w| {
            let odd = r#"odd=$(printf '%s\n\351\\n*' "-it's");"#;
            w.diverge(
                &format!("{odd} fill \"./$odd\" other gone; {PROJECT}; {IDENTITY}"),
                &format!("{odd} edit a 1 host; edit \"./$odd\" 1 host; rm gone; commit host; edit b 20 wip; fill notes; edit other 1 staged; git add other"),
                &format!("{odd} edit a 1 box; edit \"./$odd\" 1 box; edit gone 1 box; edit b 1 box; commit box; edit b 10 loose"),
            );
            let report = w.restore(0, &["--on-conflict", "markers", "--history", style]);
            w.on_host(&format!(
                "{odd} echo both >a; git add a; echo both >\"./$odd\"; rm gone.*; cd /; {}",
                finish_command(&report)
            ));
            assert_eq!(w.on_host("git status -s"), " M b\nM  other\n?? notes");
            assert_eq!(
                w.on_host("git log -1 --format=%p | wc -w; git show HEAD:b | grep -v line"),
                format!("{parents}\nbox")
            );
            w.in_sandbox("git checkout b; fill later; commit later");
            w.restore(0, &[]);
            assert_eq!(w.on_host("git show HEAD:a; git ls-tree --name-only HEAD later"), "both\nlater");
        });
    }
}

#[test]
fn git_sees_the_conflict_in_every_format() {
    let formats = ["", "--object-format=sha256", "--ref-format=reftable"];
    for format in formats.into_iter().filter(|flag| flag.is_empty() || git_supports(flag)) {
        locally(|w| {
            w.diverge(
                &format!("git init -q -b main {format}; {PROJECT}; {IDENTITY}"),
                "edit a 1 host; commit host; edit a 20 wip; edit b 20 wip; edit d/c 1 staged; git add d",
                "edit a 1 box; edit b 1 box; fill new; commit box; edit new 1 loose",
            );
            let state = "git status; git ls-files -s; cat a b d/c; ls .git | grep MERGE_ || :";
            let before = w.on_host(state);
            for abort in ["", "git merge --abort; test ! -e new"] {
                w.restore(0, &["--on-conflict", "git", "--message", "joined"]);
                assert_eq!(w.on_host("git status -s"), "UU a\nM  b\n M d/c\nA  new");
                assert_eq!(w.on_host("git rev-parse ORIG_HEAD"), w.on_host("git rev-parse HEAD"));
                w.on_host(abort);
                w.json(0, &["undo", RUN]);
                assert_eq!(w.on_host(state), before);
            }
            let report = w.restore(0, &["--on-conflict", "git", "--message", "joined"]);
            assert_eq!(w.on_host("for n in 1 2 3; do git show :$n:a | head -1; done"), "line 1 of a\nhost\nbox");
            w.on_host(&format!("git checkout --theirs a; git add a; {}; git fsck", finish_command(&report)));
            assert_eq!(w.on_host("git log -1 --format=%s; git status -s"), "joined\n M d/c");
            assert_eq!(w.on_host("git rev-parse HEAD^2"), w.in_sandbox("git rev-parse HEAD"));
            assert_ne!(w.cli(&["discard", RUN]).status, 0);
        });
    }
}

#[test]
fn git_marks_uncommitted_conflicts_too_and_needs_no_repository() {
    both_ways(|w| {
        w.diverge(PROJECT, "edit a 1 host", "edit a 1 box");
        w.restore(0, &["--on-conflict", "git"]);
        assert_eq!(
            w.on_host("test ! -e .git/MERGE_HEAD; git status -s; git checkout -q --ours a; head -1 a"),
            "UU a\nhost"
        );
    });
    locally(|w| {
        w.diverge("fill a", "edit a 1 host", "edit a 1 box");
        w.restore(0, &["--on-conflict", "git"]);
        assert_eq!(w.on_host("head -1 a"), "<<<<<<< host");
    });
}
