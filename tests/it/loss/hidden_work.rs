//! Work that no ref and no returning file holds: in an ignored clone, in the index, or in the reflog of `HEAD`.

use crate::support::git::{PROJECT, warnings};
use crate::support::{RUN, World, both_ways};

/// Gives the message with which `command` is refused.
#[track_caller]
fn refusal(w: &World, command: &[&str]) -> String {
    let report = w.json(1, command);
    assert_eq!(report["reason"], "unrestored_work");
    report.to_string()
}

#[test]
fn a_clone_with_work_under_an_ignored_folder_keeps_the_sandbox() {
    both_ways(|w| {
        w.diverge(
            &format!("echo build >.gitignore; {PROJECT}; mkdir ../lib; cd ../lib; fill l; echo 'l eol=crlf' >.gitattributes; repo; git tag v1"),
            "",
            "",
        );
        for work in [
            "edit a 1 box; git commit -qam box",
            "edit a 1 box",
            "fill new",
            "edit a 1 box; git stash -q",
            "git remote remove origin; edit a 1 box; git commit -qam box",
            "git checkout -q --detach; edit a 1 box; git commit -qam box; git checkout -q main",
            "git worktree add -q ../tree; fill ../tree/new",
        ] {
            let identity = "git config user.name A; git config user.email a@example.com";
            w.in_sandbox(&format!("rm -rf build; git clone -q . build/deep/x; cd build/deep/x; {identity}; {work}"));
            assert!(refusal(w, &["discard", RUN]).contains("build/deep/x"), "{work}");
        }
        refusal(w, &["refresh", RUN, "--fresh"]);
        // A plain refresh leaves ignored folders alone.
        w.json(0, &["refresh", RUN]);
        w.in_sandbox(
            r#"rm -r build; git clone -q . build/same; git clone -q --depth 1 -b v1 "file://$TOP/lib" build/tagged 2>&1
            touch -t 200001010000 build/tagged/.git/index
            git clone -q "$TOP/lib" build/parent; cd build/parent
            git -c protocol.file.allow=always submodule -q add "$TOP/lib" inner; commit; git push -q origin HEAD:other
            mkdir ../fixture; cd ../fixture; fill f; repo; fill dirty; mkdir -p ../broken/.git"#,
        );
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn run_keeps_the_sandbox_only_for_a_clone_with_work() {
    both_ways(|w| {
        w.on_host(&format!("echo build >.gitignore; {PROJECT}"));
        let run = |script: &str| {
            let via: &[&str] = if w.way == crate::support::Way::Local { &[] } else { &["--via", "env"] };
            let place = w.sandbox.to_str().unwrap();
            let args = [&["run", "--json", "--sandbox", place], via, &["--", "sh", "-c", script]].concat();
            let ran = w.cli(&args);
            assert_eq!(ran.status, 0, "{}", ran.stderr);
            ran.stdout + &ran.stderr
        };
        assert!(!run("git clone -q . build/x; echo x >>a; git add a; echo y >>a").contains("sandbox_kept"));
        assert!(run("git clone -q . build/x; echo x >>build/x/a").contains("repository at build/x"));
        w.in_sandbox("test -f build/x/a");
    });
}

#[test]
fn content_that_only_the_index_holds_keeps_the_sandbox() {
    both_ways(|w| {
        let setup = format!("echo build >.gitignore; {PROJECT}; edit b 1 staged; git add b; edit d/c 1 unstaged");
        w.diverge(&setup, "", "");
        for work in [
            "edit a 1 box; git add a; git show HEAD:a >a",
            "cp d/c ../c; edit d/c 9 box; git add d/c; cp ../c d/c",
            "fill new; git add new; rm new",
            "fill build/out; git add -f build/out",
            "git update-index --split-index; fill new; git add new; rm new",
        ] {
            w.in_sandbox(&format!("cp .git/index ../index; {work}"));
            assert!(refusal(w, &["discard", RUN]).contains(".git/index"), "{work}");
            w.in_sandbox("cp ../index .git/index");
        }
        w.in_sandbox("fill new; git add new; rm new");
        assert_eq!(warnings(&w.restore(0, &[])), ["commits_not_restored"]);
        refusal(w, &["refresh", RUN]);
        w.json(0, &["refresh", RUN, "--force"]);

        w.in_sandbox(
            "edit a 1 box; fill new moved; git add -A; edit a 9 further; mv moved there; fill n; git add -N n",
        );
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.json(0, &["discard", RUN]);
    });
}

#[test]
fn a_commit_abandoned_on_a_detached_head_is_kept_and_a_rewritten_one_is_not() {
    both_ways(|w| {
        let ordinary =
            "edit a 1 one; commit; git checkout -q --detach; git checkout -q main; git commit -q --amend -m two
            git checkout -q --detach; edit a 5 side; commit; git checkout -qb side; git commit -q --amend -m side
            git checkout -q main; edit b 1 gone; commit; git reset -q --hard HEAD~; edit b 1 main; commit
            git rebase -q main side; git bisect start side main~2; git bisect reset; git checkout -q main";
        w.diverge(PROJECT, "", ordinary);
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        assert_eq!(w.on_host("git for-each-ref refs/copyback/runs/r1/detached"), "");

        w.in_sandbox("git checkout -q --detach; edit a 9 abandoned; commit; git checkout -q main");
        refusal(w, &["refresh", RUN]);
        w.restore(0, &[]);
        w.on_host("git log -p --glob=refs/copyback/runs/r1/detached | grep +abandoned");
        refusal(w, &["discard", RUN]);
    });
}
