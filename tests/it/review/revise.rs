//! Handing a review or a conflict back to the sandbox.

use crate::support::{RUN, Way, World, both_ways, contents, locally, rows};

const RESOLVE: &str = "grep -q '^<<<<<<<' a; grep -q HOST a; grep -v '^[<=>]' a >a.new; mv a.new a";

/// Stages a repository in which plain Git commands can commit.
fn stage(world: &World, flags: &[&str]) {
    world.on_host("git config --global user.name Host; git config --global user.email host@example.com");
    world.stage_repo(flags);
}

/// Holds a run on a conflict in `a`. Each side then goes on with its snippet.
fn conflict(world: &World, flags: &[&str], host: &str, sandbox: &str) {
    stage(world, flags);
    world.in_sandbox(&format!("edit a 5 BOX; edit b 1 BOX; {sandbox}"));
    world.on_host(&format!("edit a 5 HOST; edit b 9 HOST; echo new >new; {host}"));
    world.restore(14, &[]);
}

fn revise(world: &World) -> Vec<String> {
    let seen = |world: &World| world.on_host("git status --porcelain && git rev-parse HEAD || :; cat a b");
    let before = seen(world);
    let report = world.json(0, &["revise", RUN]);
    assert_eq!(seen(world), before);
    rows(&report["conflicts"], "kind")
}

fn assert_resolved(world: &World) {
    assert!(["a", "b"].iter().all(|file| world.has(file, "HOST") && world.has(file, "BOX") && !world.has(file, "<<<")));
    assert!(world.has("new", "new"));
    world.json(0, &["discard", RUN]);
}

const COMMIT_HOST: &str = "git add -A; git commit -qm host";
const COMMIT_BOX: &str = "git commit -qam box";

#[test]
fn a_conflict_is_resolved_whoever_committed() {
    for (host, sandbox, finish) in [
        (COMMIT_HOST, COMMIT_BOX, "git commit -qa --no-edit"),
        (COMMIT_HOST, COMMIT_BOX, "true"),
        (COMMIT_HOST, "true", COMMIT_BOX),
        ("git add a", COMMIT_BOX, "git commit -qam resolved"),
        ("true", "true", "true"),
    ] {
        both_ways(|world| {
            conflict(world, &[], host, sandbox);
            assert_eq!(revise(world), ["a content"]);
            assert_eq!(rows(&world.restore(14, &[])["conflicts"], "kind"), ["a unresolved"]);
            assert_eq!(revise(world), ["a unresolved"]);
            world.exec(0, &format!("set -e; git fsck; test -f new; {RESOLVE}; {finish}"));
            world.on_host("echo later >later");
            world.restore(0, &[]);
            let log = world.on_host("git fsck; git log --format=%s");
            assert_eq!(log.contains("host"), host == COMMIT_HOST);
            assert_eq!(log.contains("box"), [sandbox, finish].contains(&COMMIT_BOX));
            if host == COMMIT_HOST {
                assert_eq!(world.on_host("git status --porcelain").trim(), "?? later");
            }
            assert_resolved(world);
        });
    }
}

#[test]
fn the_host_may_go_on_committing() {
    locally(|world| {
        conflict(world, &[], COMMIT_HOST, COMMIT_BOX);
        revise(world);
        assert!(world.in_sandbox("git status --porcelain").contains("UU a"));
        world.on_host("edit a 1 LATER; git commit -qam later");
        world.exec(0, &format!("{RESOLVE}; git commit -qam resolved"));
        world.restore(0, &[]);
        assert!(world.has("a", "LATER") && world.on_host("git status --porcelain").is_empty());
        assert_resolved(world);
    });
}

#[test]
fn an_aborted_merge_and_committed_markers_never_land() {
    locally(|world| {
        conflict(world, &[], COMMIT_HOST, COMMIT_BOX);
        revise(world);
        world.exec(0, "git reset -q --hard");
        assert_eq!(rows(&world.restore(14, &[])["conflicts"], "kind"), ["a content"]);
        revise(world);
        world.exec(0, &format!("git commit -qam markers; {RESOLVE}"));
        world.restore(14, &["--on-conflict", "sandbox"]);
        revise(world);
        world.exec(0, "git commit -qam resolved");
        world.restore(0, &[]);
        assert_resolved(world);
    });
}

#[test]
fn conflicts_without_markers_lose_neither_side() {
    both_ways(|world| {
        world.diverge(
            r"fill a b mine theirs; printf '\0' >bin; echo secret >.gitignore",
            r"printf '\0HOST' >bin; rm theirs; edit mine 1 HOST; echo KEY >secret; mkdir d; ln -s ../a d/link",
            r"printf '\0BOX' >bin; rm mine; edit theirs 1 BOX",
        );
        world.restore(14, &[]);
        world.in_sandbox("edit a 1 LATE");
        assert_eq!(revise(world), ["bin binary", "mine deleted_in_sandbox", "theirs deleted_on_host"]);
        world.in_sandbox(
            "set -e; grep -q HOST .copyback-sandbox/host/bin; grep -q BOX bin; test -L d/link; test ! -e secret",
        );
        assert_eq!(rows(&world.restore(14, &[])["conflicts"], "kind"), ["bin binary"]);
        revise(world);
        world.exec(0, r"printf '\0BOTH' >bin");
        world.restore(0, &[]);
        assert!(
            world.has("bin", "BOTH")
                && world.has("mine", "HOST")
                && world.has("theirs", "BOX")
                && world.has("a", "LATE")
        );
        world.json(0, &["discard", RUN]);
    });
}

#[test]
fn an_ignored_file_of_the_host_stays_home() {
    locally(|world| {
        conflict(world, &[], "echo KEY >cache", "echo mine >cache; git add -f cache; git commit -qm cache");
        revise(world);
        assert!(!contents(&world.sandbox).values().any(|text| text.contains("KEY")));
    });
}

#[test]
fn a_policy_chooses_between_lines_that_are_still_marked() {
    locally(|world| {
        conflict(world, &[], "true", "true");
        revise(world);
        world.restore(0, &["--on-conflict", "sandbox"]);
        assert!(world.has("a", "BOX") && !world.has("a", "HOST") && !world.has("a", "==="));
    });
}

#[test]
fn a_review_comes_back_for_review() {
    both_ways(|world| {
        stage(world, &[]);
        assert!(world.cli(&["revise", RUN]).stderr.contains("copyback exec"));
        world.exec(0, "echo first >a; git commit -qam first");
        world.restore(16, &["--review"]);
        assert!(world.cli(&["refresh", RUN]).stderr.contains("copyback revise"));
        world.follow_notice("ask for changes");
        world.json(1, &["discard", RUN]);
        world.json(125, &["run", "--id", RUN, "--", "sh", "-c", "echo second >a; git commit -qam second"]);
        world.json(0, &["accept", RUN]);
        assert!(world.on_host("git log --format=%s").starts_with("second\nfirst"));
        world.exec(0, "echo third >a");
        world.restore(0, &[]);
        world.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_sandbox_without_proof_is_not_revised() {
    locally(|world| {
        world.hold_on_conflict(&[]);
        world.on_host("mv ../box ../old; cp -r ../old ../box; rm -r ../box/.copyback-sandbox");
        assert!(world.cli(&["revise", RUN]).stderr.contains("cannot show"));
        assert!(!world.in_sandbox("cat a").contains("HOST"));
    });
}

#[test]
fn a_delivery_that_was_cut_is_never_work() {
    for lands_otherwise in [false, true] {
        let world = &World::new(Way::Local);
        // Once armed, this transport leaves one file cut short and one missing, and loses the reply.
        let link = r#"case $3 in *": replace;"*) [ ! -e "$TOP/armed" ] || {
            "$@" >/dev/null; cd "$TOP/box"; head -c 60 a >a.cut; mv a.cut a; rm b "$TOP/armed"; exit 255; } ;; esac; exec "$@""#;
        conflict(world, &["--via", &format!("sh -c '{link}' link")], COMMIT_HOST, COMMIT_BOX);
        let patch = world.cli(&["diff", RUN]).stdout;
        world.touch("armed");
        assert_ne!(world.cli(&["revise", RUN, "--retry-delays", "none"]).status, 0);
        assert!(!world.sandbox.join("b").exists());
        world.restore(14, &[]);
        assert_eq!(world.cli(&["diff", RUN]).stdout, patch);
        if lands_otherwise {
            world.json(0, &["repair", RUN, "--on-conflict", "host"]);
            world.exec(125, "true");
            world.json(0, &["refresh", RUN]);
            assert_eq!(world.in_sandbox("cat a b; git status"), world.on_host("cat a b; git status"));
        } else {
            assert_eq!(revise(world), ["a content"]);
            world.exec(0, &format!("{RESOLVE}; git commit -qam resolved"));
            world.restore(0, &[]);
            assert_resolved(world);
        }
    }
}

#[test]
fn a_branch_hands_back_its_tip() {
    let cases = [(COMMIT_BOX, "git commit -qam resolved"), (COMMIT_BOX, "true"), ("true", "true")];
    for (at_staging, (sandbox, finish)) in [true, false].into_iter().flat_map(|flag| cases.map(|case| (flag, case))) {
        let world = &World::new(if at_staging { Way::Local } else { Way::Shell });
        let flags = ["--branch", "topic"];
        stage(world, if at_staging { &flags } else { &[] });
        world.in_sandbox(&format!("edit a 5 BOX; {sandbox}"));
        world.on_host("git checkout -qB topic; edit a 5 HOST; mkdir d; fill d/new; git add -A; git commit -qm host");
        world.on_host("git checkout -q -; edit b 1 UNFINISHED");
        world.restore(14, &flags);
        assert_eq!(revise(world), ["a content"]);
        assert_eq!(rows(&world.restore(14, &[])["conflicts"], "kind"), ["a unresolved"]);
        revise(world);
        world.exec(0, &format!("set -e; test -f d/new; {RESOLVE}; {finish}"));
        world.restore(0, &[]);
        let landed = world.on_host("git show topic:a topic:b topic:d/new; git log --format=%s topic");
        assert!(landed.contains("HOST\nBOX") && landed.contains("host") && !landed.contains("UNFINISHED"), "{landed}");
        assert_eq!(landed.contains("box"), sandbox == COMMIT_BOX);
        world.json(0, &["discard", RUN]);
    }
}

#[test]
fn a_rebase_keeps_the_resolution_in_a_linear_history() {
    for (flags, later) in [
        (&["--history", "rebase"][..], "true"),
        (&["--history", "rebase"], "edit a 1 LATER; git commit -qam later"),
        (&["--history", "rebase", "--branch", "x"], "git switch -q --detach"),
    ] {
        locally(|world| {
            stage(world, flags);
            world.in_sandbox(&format!("edit a 5 BOX; edit b 1 BOX; {COMMIT_BOX}"));
            world.on_host(&format!("edit a 5 HOST; edit b 9 HOST; echo new >new; {COMMIT_HOST}; git branch x"));
            world.restore(14, &[]);
            revise(world);
            world.exec(0, &format!("{RESOLVE}; git commit -qam resolved"));
            world.on_host(later);
            world.restore(0, &[]);
            if flags.contains(&"x") {
                world.on_host("git switch -q x");
            }
            assert!(world.on_host("git log --format=%s").starts_with("resolved\nbox\n"));
            assert_eq!(world.on_host("git fsck --no-dangling; git log --merges; git status --porcelain"), "");
            assert_eq!(world.has("a", "LATER"), later.contains("LATER"));
            assert_resolved(world);
        });
    }
}

#[test]
fn a_skipped_path_stays_out_of_the_revised_work() {
    locally(|world| {
        stage(world, &[]);
        world.in_sandbox("edit a 5 BOX; fill secret");
        world.restore(16, &["--review", "--skip", "secret"]);
        revise(world);
        world.exec(0, "echo MORE >>a");
        world.restore(16, &[]);
        world.json(0, &["accept", RUN]);
        assert!(world.has("a", "MORE"));
        assert_eq!(world.on_host("git status --porcelain").trim(), "M a");
        world.restore(0, &[]);
        assert!(world.on_host("git status --porcelain").contains("secret"));
    });
}
