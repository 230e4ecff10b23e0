//! Filters that stay on the host.

use crate::support::git::warnings;
use crate::support::{both_ways, locally};

/// A repository whose `*.key` files are committed in ROT13. Each run of the filter leaves a line in `$TOP/filtered`.
const CRYPT: &str = r#"git init -qb main; echo '[attr]secret filter=rot' >.gitattributes; mkdir d
    echo '*.key secret' >>.gitattributes; echo 'open.key -filter' >d/.gitattributes
    for step in clean smudge; do git config filter.rot.$step 'echo ran >>"$TOP/filtered"; tr a-z n-za-m'; done
    fill a one.key d/two.key d/open.key; commit first; rm "$TOP/filtered""#;

#[test]
fn filtered_files_are_hidden_and_their_edits_come_back_uncommitted() {
    both_ways(|w| {
        w.on_host(CRYPT);
        assert!(warnings(&w.stage(&[])).is_empty());
        w.on_host("edit d/two.key 1 host");
        w.json(0, &["refresh", "r1"]);
        w.in_sandbox(
            "touch one.key; clean; edit a 1 box; git stash -q; git stash pop -q; grep 'line 2' one.key
            edit d/two.key 9 box; edit d/open.key 1 box; rm one.key; commit",
        );
        assert!(warnings(&w.restore(0, &[])).is_empty());
        assert!(w.lines("filtered").is_empty());
        assert_eq!(w.on_host("git diff --name-only HEAD~ HEAD"), "a\nd/open.key");
        assert_eq!(w.on_host("grep -q box d/two.key; git status --porcelain"), " M d/two.key\n D one.key");
    });
}

#[test]
fn a_commit_of_a_filtered_path_waits_until_it_is_undone_or_accepted() {
    both_ways(|w| {
        w.diverge(CRYPT, "", "git tag start");
        for (path, work) in [
            ("one.key", "git update-index --no-skip-worktree one.key; edit one.key 1 box; commit"),
            ("new.key", ": >.gitattributes; fill new.key; commit; git rm -q new.key; commit"),
            ("side.key", "git checkout -qb side; fill side.key; commit; git checkout -q main"),
            ("more", "echo 'more filter=rot' >>d/.gitattributes; fill d/more; commit"),
        ] {
            w.in_sandbox(&format!("git reset -q --hard start; git update-ref -d refs/heads/side; {work}"));
            let report = w.restore(16, &[]);
            assert_eq!(report["reason"], "filter_not_applied");
            assert!(report["warnings"][0]["message"].as_str().unwrap().contains(path), "{report}");
        }
        w.in_sandbox("git reset -q start");
        w.follow_notice("once they are undone");
        assert_eq!(w.on_host("test -f d/more; git rev-list --count --branches"), "1");

        w.in_sandbox("commit plain");
        w.restore(16, &[]);
        w.follow_notice("take them as they are");
        w.in_sandbox("edit a 1 box; commit later");
        assert!(warnings(&w.restore(0, &[])).is_empty());
        assert_eq!(w.on_host("git log --format=%s"), "later\nplain\nfirst");
    });
}

#[test]
fn a_version_that_the_host_filtered_may_be_committed() {
    locally(|w| {
        w.diverge(&format!("{CRYPT}; edit one.key 1 staged; git add one.key"), "", "edit a 1 box; commit");
        assert!(warnings(&w.restore(0, &[])).is_empty());
        assert_eq!(w.on_host("clean; git cat-file blob HEAD:one.key | head -1"), "fgntrq");
    });
}

#[test]
fn a_filter_without_a_program_hides_nothing() {
    locally(|w| {
        w.diverge("echo '* filter=none' >.gitattributes; fill a; repo", "", "edit a 1 box; commit");
        w.restore(0, &[]);
        w.assert_followed();
    });
}
