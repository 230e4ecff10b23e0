//! Line-ending conversion, Git LFS, and repositories in formats that libgit2 does not read.

use crate::support::git::{PROJECT, warnings};
use crate::support::{Way, World, both_ways};

const LOST_POINTER: &str = r"printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 5000\n' 7 >big";
const PARTIAL: &str =
    "(mkdir ../up; cd ../up; fill a b d/c; repo; edit a 1 newer; commit; git config uploadpack.allowFilter true)
    git clone -q --filter=blob:none \"file://$TOP/up\" .";

#[test]
fn converted_files_keep_their_real_bytes() {
    for convert in ["echo 'a text eol=crlf' >.gitattributes", "git config core.autocrlf true"] {
        both_ways(|w| {
            let setup = format!("{PROJECT}; {convert}; commit; rm a; git checkout -q a");
            let [host, sandbox] = ["1 host", "9 box"].map(|line| format!("clean; edit a {line}'\\r'; commit"));
            w.diverge(&setup, &host, &sandbox);
            w.restore(0, &[]);
            let count = "grep -c \"$(printf '\\r')\" || true";
            assert_eq!(w.on_host(&format!("clean; <a {count}; git show HEAD:a | {count}")), "20\n0");
            w.on_host("grep host a; grep box a");
        });
    }
}

#[test]
fn a_commit_whose_lfs_content_is_nowhere_is_not_reported_as_whole() {
    both_ways(|w| {
        w.diverge(PROJECT, "", &format!("{LOST_POINTER}; commit"));
        assert_eq!(warnings(&w.restore(0, &[])), ["lfs_incomplete"]);
    });
}

#[test]
fn commits_that_a_failed_restore_imported_are_still_counted_and_checked() {
    both_ways(|w| {
        w.diverge(PROJECT, "edit a 1 host", &format!("{LOST_POINTER}; commit; edit b 1 box; commit; edit a 1 box"));
        w.restore(14, &[]);
        let report = w.restore(0, &["--on-conflict", "host"]);
        assert_eq!((warnings(&report), &report["commits"]), (vec!["lfs_incomplete"], &2.into()));
    });
}

#[cfg(feature = "system-tests")]
#[test]
fn lfs_files_keep_their_bytes_and_every_version_arrives() {
    both_ways(|w| {
        let setup = "git init -qb main; git lfs install --local; git lfs track '*.bin'; fill old.bin; commit";
        w.diverge(
            setup,
            "fill h; commit",
            "clean; fill new.bin; commit; edit new.bin 1 box; edit old.bin 1 box; commit",
        );
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.on_host("clean; git lfs fsck; grep box old.bin; git checkout -q HEAD^2~; grep 'line 1 of' new.bin");
    });
}

#[test]
fn unreadable_repositories_are_refused_at_stage_and_work_without_git() {
    // Written by hand, since only a recent Git can make one.
    let reftable = "git config core.repositoryFormatVersion 1; git config extensions.refStorage reftable";
    for (cause, setup) in [
        ("reftable", format!("{PROJECT}; {reftable}")),
        ("SHA-256", "git init -q --object-format=sha256; fill a; commit".into()),
        ("partial clone", format!("{PARTIAL} --sparse")),
    ] {
        let w = World::new(Way::Local);
        w.on_host(&format!("{setup}; echo '*.log' >.gitignore; echo secret >>.git/info/exclude; fill secret x.log"));
        let refused = w.cli(&["stage"]);
        assert_eq!(refused.status, 1, "{cause}");
        assert!(refused.stderr.contains(cause) && refused.stderr.contains("--no-git"), "{}", refused.stderr);
        w.stage(&["--no-git"]);
        w.in_sandbox("test ! -e .git; test ! -e secret; test ! -e x.log; edit a 1 box; fill y.log");
        w.restore(0, &[]);
        w.on_host("grep box a; test ! -e y.log");
    }
}

#[test]
fn a_sparse_checkout_and_a_partial_clone_take_commits() {
    for setup in [&format!("{PROJECT}; git sparse-checkout set --cone --no-sparse-index e"), PARTIAL] {
        both_ways(|w| {
            w.diverge(setup, "edit b 1 host; commit", "clean; edit a 9 box; commit");
            w.restore(0, &[]);
            w.on_host("clean; grep box a; git cat-file -e HEAD:d/c");
        });
    }
}
