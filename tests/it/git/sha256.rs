//! Repositories whose objects have SHA-256 names.

use crate::support::git::{PROJECT, warnings};
use crate::support::{RUN, Way, World, both_ways, contents, locally};

/// Makes a snippet's new repositories SHA-256 ones.
fn sha256(snippet: &str) -> String {
    format!("export GIT_DEFAULT_HASH=sha256; {snippet}")
}

#[track_caller]
fn assert_quiet_restore(w: &World) {
    let report = w.restore(0, &[]);
    assert!(warnings(&report).is_empty(), "{report}");
}

#[test]
fn commits_merge_over_two_turns_and_are_undone() {
    both_ways(|w| {
        w.on_host(&sha256(&format!(
            "{PROJECT}; ln -s a link; printf '\\0one' >bin; commit; edit b 9 staged; git add b"
        )));
        w.stage(&[]);
        // An entry has a size only if its file was found to hold it.
        w.in_sandbox(
            "test $(git rev-parse --show-object-format) = sha256; git fsck; git ls-files --debug a | grep 'size: 2'",
        );
        w.in_sandbox("edit a 1 box; ln -sf b link; printf '\\0two' >bin; commit; git branch side; git tag -am note v1");
        w.in_sandbox("git worktree add -q tree; edit d/c 1 loose");
        w.on_host("edit a 20 host; git -c user.name=T -c user.email=t@example.com commit -qm host a");
        assert_quiet_restore(w);
        assert_eq!(w.on_host("git fsck >&2; git status -s; git show HEAD:a | grep -c 'box\\|host'"), " M d/c\n2");
        w.on_host("git for-each-ref | grep ' tag.*/v1$'; grep '^0\\{64\\} ' .git/logs/refs/heads/side; git ls-files --debug a | grep 'size: 2'");

        let before = w.on_host("commit; git rev-parse HEAD");
        w.json(0, &["refresh", RUN]);
        w.in_sandbox(
            "git worktree remove tree; clean; grep host a; git rm -q b bin; git checkout -q HEAD~ -- d/c; commit",
        );
        assert_quiet_restore(w);
        assert_eq!(w.on_host("clean; test ! -e b; git rev-parse HEAD~"), before);
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host("clean; git rev-parse HEAD"), before);
    });
}

#[test]
fn the_formats_nest_and_are_made_in_the_sandbox() {
    both_ways(|w| {
        let (outer, inner) = if w.way == Way::Local { ("sha1", "sha256") } else { ("sha256", "sha1") };
        let make = |format, folder| format!("(mkdir -p {folder}; cd {folder}; fill a; GIT_DEFAULT_HASH={format} repo)");
        let setup = format!("{}; {}", make(outer, "."), make(inner, "inner"));
        let work = format!(
            "edit a 1 box; git commit -qam box; (cd inner; edit a 1 box; commit); {}; {}; \
             git init -q --object-format=sha256 empty",
            make("sha256", "new"),
            make("sha1", "old"),
        );
        w.diverge(&setup, "cd inner; edit a 20 host; commit", &work);
        assert_quiet_restore(w);
        w.on_host("git show HEAD:a | grep box; git diff --exit-code; cd inner; clean; grep box a; grep host a");
        let formats = "for r in new old empty; do (cd $r; clean; git rev-parse --show-object-format); done";
        assert_eq!(w.on_host(formats), "sha256\nsha1\nsha256");
    });
}

/// This takes Git 2.45.
#[cfg(feature = "system-tests")]
#[test]
fn with_a_reftable_commits_merge_and_are_undone_and_a_refresh_follows() {
    both_ways(|w| {
        let init = "git init -qb main --object-format=sha256 --ref-format=reftable";
        let work = format!("edit a 1 box; commit; git branch side; mkdir new; cd new; {init}; fill n; repo");
        w.diverge(&format!("{init}; {PROJECT}"), "edit a 20 host; commit", &work);
        let state = "git fsck >&2; git status -s; git rev-parse HEAD --branches";
        let before = w.on_host(state);
        assert_quiet_restore(w);
        assert_eq!(w.on_host("git show HEAD:a | grep -c 'box\\|host'"), "2");
        assert_eq!(
            w.on_host("git rev-parse HEAD^2; git -C new rev-parse HEAD"),
            w.in_sandbox("git rev-parse side; git -C new rev-parse HEAD")
        );
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host(state), before);
        w.json(0, &["refresh", RUN, "--force"]);
        w.in_sandbox("clean; grep host a; git switch -qc next; edit b 1 box; commit");
        assert_quiet_restore(w);
        w.assert_followed();
        assert_eq!(w.on_host("git rev-parse --show-object-format --show-ref-format"), "sha256\nreftable");
    });
}

#[test]
fn a_repository_made_anew_in_the_other_format_gives_its_files() {
    both_ways(|w| {
        w.diverge(PROJECT, "", &sha256("rm -rf .git; edit a 1 box; repo"));
        assert_eq!(warnings(&w.restore(0, &[])), ["commits_not_restored"]);
        assert_eq!(contents(&w.host), contents(&w.sandbox));
        w.on_host("git fsck");
    });
}

#[test]
fn a_bundle_must_be_of_the_repositorys_format() {
    locally(|w| {
        let other = "mkdir ../other; cd ../other; fill x; repo; git bundle create -q ../sha1 HEAD";
        let work = "edit a 1 box; commit; git bundle create -q ../sha256 HEAD~..main; tar cf ../files.tar .";
        w.diverge(&sha256(PROJECT), other, work);
        let refused =
            w.cli(&["restore", RUN, "--retry-delays", "none", "--archive", "../files.tar", "--bundle", "../sha1"]);
        assert!(refused.status != 0 && format!("{}{}", refused.stdout, refused.stderr).contains("sha1 ids"));
        w.json(0, &["repair", RUN, "--archive", "../files.tar", "--bundle", "../sha256"]);
        assert_eq!(w.on_host("clean; git rev-parse HEAD"), w.in_sandbox("git rev-parse HEAD"));
    });
}

#[test]
fn only_uncommitted_work_is_rescued_or_crosses_branches() {
    locally(|w| {
        let setup = sha256(&format!("{PROJECT}; edit b 1 staged; git add b; edit b 1 working"));
        w.diverge(&setup, "", "git rm -qf a b; commit");
        w.restore(0, &[]);
        w.json(0, &["rescued", RUN, "--to", "../rescued"]);
        assert_eq!(
            w.on_host("clean; cd ../rescued; cat $(find . -type f) | grep -v '^line' | sort"),
            "staged\nworking"
        );
    });
    locally(|w| {
        let work = "git switch -qc side; edit a 1 side; edit b 1 side; commit; edit a 10 loose";
        w.diverge(&sha256(PROJECT), "edit a 20 host; commit", work);
        w.assert_held(&["a other_branch"]);
        w.repair_with("markers");
        assert_eq!(
            w.on_host("git status -s; grep -hv '^line' a b; git show side:b | head -1"),
            " M a\nloose\nhost\nside"
        );
    });
}

#[test]
fn git_applies_the_patch_of_a_binary_file() {
    locally(|w| {
        w.diverge(&sha256("printf '\\0one' >bin; repo"), "", "printf '\\0two' >bin; printf '\\0new' >new");
        w.on_host("copyback diff r1 >../patch; git apply ../patch");
        assert_eq!(contents(&w.host), contents(&w.sandbox));
    });
}

#[test]
fn a_sandbox_whose_git_is_too_old_is_refused_at_staging() {
    let w = World::new(Way::Shell);
    w.on_host("mkdir ../old; printf '#!/bin/sh\\necho git version 2.25.1\\n' >../old/git; chmod +x ../old/git");
    w.on_host(&format!("{PROJECT}; mkdir inner; cd inner; fill i; {}", sha256("repo")));
    let stage = r#"copyback stage --via "env 'PATH=$TOP/old:$PATH'" --sandbox "$TOP/box""#;
    let refusal = w.on_host(&format!("! {stage} 2>&1"));
    assert!(refusal.contains("Git 2.25.1 is too old") && refusal.contains("inner"), "{refusal}");
    w.on_host(&format!("{stage} --no-git; test -f ../box/inner/i"));
}
