//! The host's work that a restore removes is kept, and ordinary work stays quiet.

use serde_json::json;

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, contents};

const IDENTITY: &str = "git config --global user.name T; git config --global user.email t@example.com";
const WIPE: &str = "git reset -q --hard; git clean -fdq";
const RESCUED: [&str; 1] = ["host_work_rescued"];

fn staged(setup: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host(&format!("{IDENTITY}; {setup}"));
    world.stage(&[]);
    world
}

#[test]
fn wiped_files_of_every_kind_outlast_discard_and_gc_but_not_force() {
    let w = staged(
        r"fill a b c d e f g h i j k l m n; printf '\0old' >bin; repo
        edit a 5 WIP; edit b 1 WIP; printf '\0new' >bin; fill added; git add added
        edit c 5 STAGED; git add c; edit c 5 WORKING
        fill notes/todo; chmod 700 notes/todo; ln -s a link; head -c 3000000 /dev/zero >big
        fill inner/x; (cd inner; repo; edit x 5 WIP; fill y); cp -a . ../before",
    );
    w.in_sandbox(&format!("{WIPE}; edit b 20 fix; edit c 20 fix; git commit -qam fix; cd inner; {WIPE}"));
    assert_eq!(warnings(&w.restore(0, &["--dry-run"])), RESCUED);
    assert!(w.cli(&["diff", RUN]).stderr.contains("copyback rescued r1 --to"));
    assert_eq!(w.json(0, &["rescued"])["rescued"], json!([]));

    assert_eq!(warnings(&w.restore(0, &[])), RESCUED);
    w.on_host("copyback undo r1; copyback repair r1; copyback discard r1; copyback gc --older-than 0");
    w.on_host(
        "mkdir ../back; echo mine >../back/b; copyback rescued r1 --to ../back; copyback rescued r1 --to ../back",
    );
    let back = contents(&w.path("back"));
    let names = "a added b b.rescued-1 big bin c c.rescued-1 inner inner/x inner/y link notes notes/todo";
    assert_eq!(Vec::from_iter(back.keys().map(|path| path.to_str().unwrap())).join(" "), names);
    let before = contents(&w.path("before"));
    for (path, content) in back.iter().filter(|(path, _)| before.contains_key(*path) && !path.ends_with("b")) {
        assert!(*content == before[path], "{path:?} differs");
    }
    w.sh(&w.path("back"), "grep mine b; grep WIP b.rescued-1; grep STAGED c.rescued-1");

    w.json(0, &["gc", "--older-than", "0", "--force"]);
    assert_eq!(w.json(1, &["rescued", RUN, "--to", "../none"])["reason"], "unknown_run");
}

#[test]
fn ordinary_work_on_a_dirty_checkout_is_quiet() {
    let w = staged(
        r"fill a b c d e f g h i crlf; echo 'crlf eol=crlf' >.gitattributes; repo; rm crlf; git checkout crlf
        for file in a b c d; do edit $file 5 WIP; done; fill moved reworked swept",
    );
    let turns = [
        "git stash -q -- d; edit a 5 BOX; edit b 15 BOX; rm e crlf; mv moved there; mv reworked new; edit new 1 BOX
        git add swept c; git commit -qm swept; git rm -q swept; git commit -qm gone; fill own; edit f 1 BOX",
        "rm own; git checkout -q f; edit b 15 'line 15 of b'; edit c 5 BOX; git commit -q --amend -m other c",
    ];
    for turn in turns {
        w.in_sandbox(turn);
        assert_eq!(w.restore(0, &[])["warnings"], json!([]), "{turn}");
    }
    assert!(!w.state.join("rescued").exists());

    // The run wrote these files last, but the host's work is still in them.
    w.in_sandbox("git checkout -q b; rm there");
    assert_eq!(warnings(&w.restore(0, &[])), RESCUED);
    assert_eq!(w.json(0, &["rescued"])["rescued"][0]["files"], json!([{ "path": "b" }, { "path": "there" }]));
}

#[test]
fn an_emptied_file_and_a_revert_beside_an_edit_are_rescued() {
    let w = staged("fill a b c; repo; edit a 5 WIP; sed -i '5a WIP' b c; fill notes");
    w.in_sandbox(": >notes; git checkout -q a b; edit a 6 BOX; edit b 6 BOX; edit c 6 BOX; edit c 7 BOX");
    assert_eq!(warnings(&w.restore(0, &[])), RESCUED);
    let files = json!([{ "path": "a" }, { "path": "b" }, { "path": "notes" }]);
    assert_eq!(w.json(0, &["rescued"])["rescued"][0]["files"], files);
}

#[test]
fn a_reused_id_loses_no_version_and_force_drops_only_its_own() {
    let w = World::new(Way::Local);
    w.on_host("fill a b c; repo");
    for (word, force) in [("ONE", ""), ("TWO", ""), ("THREE", "--force")] {
        w.on_host(&format!("echo {word} >notes; copyback run --id r1 -- rm notes; copyback discard r1 {force}"));
    }
    assert_eq!(w.on_host("copyback rescued r1 --to ../back >&2; cat ../back/*"), "TWO\nONE");
}

#[test]
fn dropped_commits_are_kept_and_rewritten_ones_are_not() {
    // One fixed time for all commits, so that no rewrite is known by its author's time alone.
    let clock = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'";
    let cases = [
        ("amend", "echo more >>a; git commit -qa --amend -m amended", false),
        ("reword", "git commit -q --amend -m reworded", false),
        ("squash", "git reset -q --soft HEAD~2; git commit -qm both", false),
        ("rebase", "git checkout -qb up HEAD~2; fill up; commit up; git checkout -q main; git rebase -q up", false),
        ("branched", "git branch saved; git reset -q --hard HEAD~", false),
        ("reset", "git reset -q --hard HEAD~", true),
        ("redone", "git reset -q --hard HEAD~; echo other >>a; commit other", true),
        ("emptied", "git checkout -q HEAD~ a; fill z; git add z; GIT_COMMITTER_DATE= git commit -q --amend -m z", true),
        ("replaced", "sed -i s/MINE/BOX/ a; GIT_COMMITTER_DATE= git commit -qa --amend -m better", false),
        ("skipped", "git rebase -q --onto HEAD~2 HEAD~", true),
    ];
    let history = "fill a b; repo; edit b 5 MINE; commit one; echo MINE >>a; commit two";
    let w = staged(&format!(
        "{clock}; {}",
        cases.map(|(name, ..)| format!("(mkdir {name}; cd {name}; {history})")).join(";")
    ));
    let tip = w.on_host("git -C reset rev-parse HEAD");
    w.in_sandbox(&format!("{clock}; {}", cases.map(|(name, work, _)| format!("(cd {name}; {work})")).join(";")));
    assert_eq!(warnings(&w.restore(0, &[])), RESCUED);
    w.json(0, &["discard", RUN]);

    let listed = w.json(0, &["rescued", RUN]);
    let repositories = listed["rescued"][0]["refs"].as_array().unwrap().iter().map(|kept| &kept["repository"]);
    assert_eq!(Vec::from_iter(repositories), ["emptied", "redone", "reset", "skipped"]);
    for (name, ..) in cases.iter().filter(|(.., is_lost)| *is_lost) {
        w.on_host(&format!("cd {name}; git reflog expire --expire=now --all; git gc -q --prune=now; git show {tip}"));
    }
    w.json(0, &["gc", "--older-than", "0", "--force"]);
    assert_eq!(w.on_host("git -C reset for-each-ref refs/copyback"), "");
}
