//! Line-ending conversion, Git LFS, and repositories in formats that libgit2 does not read.

use crate::support::git::{PROJECT, warnings};
use crate::support::{RUN, Way, World, both_ways};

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
fn a_repository_that_no_back_end_reads_is_refused_at_stage_and_works_without_git() {
    let w = World::new(Way::Local);
    w.on_host(&format!("{PROJECT}; echo '*.log' >.gitignore; echo secret >>.git/info/exclude; fill secret x.log"));
    w.on_host("git config core.repositoryFormatVersion 1; git config extensions.madeUp yes");
    let refused = w.cli(&["stage"]);
    assert_eq!(refused.status, 1);
    assert!(refused.stderr.contains("madeup") && refused.stderr.contains("--no-git"), "{}", refused.stderr);
    w.stage(&["--no-git"]);
    w.in_sandbox("test ! -e .git; test ! -e secret; test ! -e x.log; edit a 1 box; fill y.log");
    w.restore(0, &[]);
    w.on_host("grep box a; test ! -e y.log");
}

#[test]
fn a_format_that_takes_a_git_is_refused_where_there_is_none() {
    let w = World::new(Way::Local);
    w.on_host("git init -q --object-format=sha256; fill a; commit");
    let refused = w.copyback(&["stage"]).env("PATH", w.path("empty")).output().unwrap();
    let message = String::from_utf8_lossy(&refused.stderr);
    assert!(message.contains("SHA-256") && message.contains("no `git`"), "{message}");
}

/// Makes a repository in the sandbox that has a stash, a detached worktree and a stopped cherry-pick.
fn everything_in_a_new_repository_comes_back(options: &str, format: &str) {
    both_ways(|w| {
        let work = format!(
            "git init -qb main {options} new; cd new; git config user.name A; git config user.email a@example.com
            fill a; commit; for n in 1 2; do edit a $n stashed; git stash -q; done
            git worktree add -q --detach ../tree; (cd ../tree; edit a 3 detached; commit)
            git checkout -q --detach; edit a 5 picked; commit; picked=$(git rev-parse HEAD)
            git checkout -q main; edit a 5 main; commit; git cherry-pick $picked || true"
        );
        w.diverge(PROJECT, "", &work);
        w.restore(16, &[]);
        w.json(0, &["accept", RUN]);
        let count = |folder| format!("git for-each-ref refs/copyback/{folder} | grep -c .");
        let facts = format!("cd new; git rev-parse --show-object-format; {}; {}", count("stashes"), count("detached"));
        assert_eq!(w.on_host(&facts), format!("{format}\n2\n2"));
        w.on_host("cd new; git fsck; git show main:a | grep main");
    });
}

#[test]
fn a_sha256_repository_made_in_the_sandbox_comes_back() {
    everything_in_a_new_repository_comes_back("--object-format=sha256", "sha256");
}

/// This takes Git 2.45.
#[cfg(feature = "system-tests")]
#[test]
fn a_reftable_repository_made_in_the_sandbox_comes_back() {
    everything_in_a_new_repository_comes_back("--ref-format=reftable", "sha1");
}

#[cfg(feature = "system-tests")]
#[test]
fn a_reftable_tells_of_a_cherry_pick_and_of_other_worktrees() {
    let setup = "git init -qb main --ref-format=reftable; fill a b; commit; git worktree add -q ../other -b side
        (cd ../other; edit a 1 side; commit); edit a 1 main; commit
        printf '#!/bin/sh\\ntouch \"$TOP/hooked\"' >.git/hooks/reference-transaction";
    let w = World::new(Way::Local);
    let sandbox = "git checkout -q side; edit b 9 box; commit; git checkout -q main; edit b 1 box; commit";
    w.diverge(setup, "git cherry-pick side || true", sandbox);
    w.assert_held(&[". host_busy"]);
    w.on_host("git cherry-pick --abort; chmod +x .git/hooks/reference-transaction");
    w.restore(0, &[]);
    w.json(0, &["discard", RUN, "--force"]);
    w.on_host(
        "grep box b; test ! -e \"$TOP/hooked\"; cd ../other; clean; test -z \"$(git for-each-ref refs/copyback/pins)\"",
    );
}

#[cfg(feature = "system-tests")]
#[test]
fn a_refresh_reaches_a_sandbox_that_moved_its_refs_to_a_reftable() {
    both_ways(|w| {
        w.diverge(PROJECT, "edit a 1 host; commit", "git refs migrate --ref-format=reftable");
        w.json(0, &["refresh", RUN]);
        assert_eq!(w.in_sandbox("clean; git rev-parse HEAD"), w.on_host("git rev-parse HEAD"));
    });
}

#[test]
fn partial_clones_keep_their_history_and_take_commits_without_a_fetch() {
    for filter in ["blob:none", "tree:0"] {
        both_ways(|w| {
            w.on_host(&format!(
                "(mkdir ../up; cd ../up; fill a b d/c e/f; repo; edit a 1 newer; edit d/c 1 newer; commit
                git config uploadpack.allowFilter true)
                git clone -q --sparse --filter={filter} \"file://$TOP/up\" .; git sparse-checkout set e; mv ../up ../gone"
            ));
            assert_eq!(warnings(&w.stage(&["--depth", "0"])), ["history_incomplete"]);
            assert_eq!(w.in_sandbox("clean; git fsck; git rev-list --count HEAD"), "2");
            // The moved entry names a blob that neither side has.
            w.in_sandbox(
                "edit a 9 box; git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:d/c),d/copy
                git update-index --skip-worktree d/copy; git commit -qam box; git gc -q",
            );
            let before = w.on_host("edit a 3 host; commit; git rev-parse HEAD");
            w.restore(0, &[]);
            w.on_host("git fsck; git show HEAD:a | grep box; grep host a; git rev-parse HEAD:d/copy");
            w.json(0, &["undo", RUN]);
            assert_eq!(w.on_host("clean; git rev-parse HEAD"), before);
        });
    }
}

/// Makes `../up` with a branch `far`, whose files and trees no clone of `main` needs.
const UPSTREAM: &str = "(mkdir ../up; cd ../up; fill a d/c; repo; edit d/c 1 newer; commit; git switch -qc far
    fill d/far; commit; git switch -q main; edit d/c 1 newest; commit; git config uploadpack.allowFilter true)";

#[test]
fn a_treeless_clone_follows_the_sandbox_to_trees_that_only_it_fetched() {
    both_ways(|w| {
        let setup =
            format!("{UPSTREAM}; git clone -q --filter=tree:0 \"file://$TOP/up\" .; git branch -q far origin/far");
        // The log fetches trees without their files.
        let work = "git config remote.origin.url \"file://$TOP/up\"; git switch -q far; git log --raw --no-renames
            mv ../up ../gone";
        w.diverge(&setup, "", work);
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.assert_followed();
        w.on_host("git gc -q");
    });
}

#[test]
fn a_partial_clone_made_in_the_sandbox_arrives_as_one() {
    for (filter, way, hash) in [("blob:none", Way::Local, "sha256"), ("tree:0", Way::Shell, "sha1")] {
        let w = World::new(way);
        let commit = "git -c user.name=A -c user.email=a@example.com commit -qam box";
        let work = format!("git clone -q --filter={filter} \"file://$TOP/up\" new; cd new; edit a 1 box; {commit}");
        w.diverge(&format!("{PROJECT}; export GIT_DEFAULT_HASH={hash}; {UPSTREAM}"), "", &work);
        assert_eq!(warnings(&w.restore(0, &[])), ["history_incomplete"]);
        w.in_sandbox(&format!("cd new; edit a 2 again; {commit}"));
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        let tip = "cd new; clean; git fsck >&2; git gc -q; git rev-parse HEAD";
        assert_eq!(w.on_host(tip), w.in_sandbox(tip));
        w.on_host("cd new; git remote add origin \"file://$TOP/up\"; git show HEAD~3:d/c | grep newer");
    }
}

#[test]
fn a_sparse_checkout_made_in_the_sandbox_arrives_as_one() {
    both_ways(|w| {
        let work = "for name in cone plain off; do (mkdir $name; cd $name; fill a d/c e/f e/g; repo); done
            git -C cone sparse-checkout set --cone --sparse-index d; rm cone/d/c
            git -C plain sparse-checkout set --no-cone /a; fill plain/e/g; edit plain/e/g 1 box
            git -C off sparse-checkout set --cone d; git -C off sparse-checkout disable; rm off/e/f";
        w.diverge(PROJECT, "", work);
        w.restore(0, &[]);
        let status = w.on_host("for name in cone plain off; do git -C $name status --porcelain; done");
        assert_eq!(status, " D d/c\n M e/g\n D e/f");
        assert_eq!(w.on_host("cd cone; git sparse-checkout add e; test -f e/f; git sparse-checkout list"), "d\ne");
    });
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
