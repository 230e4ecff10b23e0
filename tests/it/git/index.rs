//! The host's index across a restore.

use crate::support::git::PROJECT;
use crate::support::{RUN, Way, World, locally};

#[test]
fn the_hosts_staged_changes_survive_and_the_sandboxs_arrive_unstaged() {
    locally(|w| {
        let sandbox = "edit a 1 box; commit; edit d/c 1 staged; fill n; git add -A";
        w.diverge(PROJECT, "edit b 1 host; fill h; git add -A", sandbox);
        w.restore(0, &[]);
        assert_eq!(w.on_host("git status --porcelain"), "M  b\n M d/c\nA  h\n?? n");
    });
}

#[test]
fn what_was_staged_before_the_run_is_the_sandboxs_to_commit() {
    locally(|w| {
        let setup = format!("{PROJECT}; edit a 1 staged; git mv b moved; git add a; fill n; git add -N n");
        w.diverge(&setup, "", "edit a 1 rewritten; commit");
        w.restore(0, &[]);
        w.assert_followed();
    });
}

#[test]
fn lines_staged_during_the_run_merge_with_the_commits() {
    locally(|w| {
        w.diverge(PROJECT, "edit a 1 staged; git add a; edit a 5 loose", "edit a 9 box; commit");
        for _ in 0..2 {
            w.restore(0, &[]);
            assert_eq!(w.on_host("git diff --cached | grep '^+[a-z]'; git diff | grep '^+[a-z]'"), "+staged\n+loose");
            w.in_sandbox("edit a 9 again; commit");
        }
    });
}

#[test]
fn an_overlap_in_the_index_alone_is_a_conflict() {
    locally(|w| {
        w.diverge(PROJECT, "edit a 1 staged; git add a; git show HEAD:a >a", "edit a 1 box; commit");
        w.assert_held(&["a index"]);
        w.repair_with("host");
        assert_eq!(w.on_host("git show :a | head -1; head -1 a"), "staged\nbox");
    });
}

#[test]
fn staged_edits_and_renames_follow_each_other() {
    locally(|w| {
        w.diverge(PROJECT, "git mv a a2; edit b 1 host; git add b", "edit a 9 box; git mv b b2; commit");
        w.restore(0, &[]);
        assert_eq!(w.on_host("git status --porcelain; grep box a2; grep host b2"), "R  a -> a2\nM  b2\nbox\nhost");
    });
}

#[test]
fn the_index_knows_the_restored_files_without_reading_them() {
    let w = World::new(Way::Local);
    w.diverge(PROJECT, "", "edit a 1 box; fill e/new; chmod +x b; ln -s a link; commit");
    w.restore(0, &[]);
    // This command trusts the index's stats and never refreshes them.
    assert_eq!(w.on_host("git diff-files --name-only"), "");
}

#[test]
fn an_edit_within_the_indexs_own_second_still_shows() {
    let w = World::new(Way::Local);
    let racy = "git config core.trustctime false; touch -t 200001010000 b; git add b
        edit b 1 'LINE 1 OF B'; touch -t 200001010000 b .git/index";
    w.diverge(PROJECT, racy, "edit a 1 box; commit");
    w.restore(0, &[]);
    assert_eq!(w.on_host("git status --porcelain"), " M b");
}

#[test]
fn a_split_index_stays_split_and_its_shared_one_stays_as_it_is() {
    for (way, version) in [(Way::Local, 2), (Way::Shell, 4)] {
        let w = World::new(way);
        // Enough records for runs in the bitmaps, and each kind of difference from the shared index.
        let setup = format!(
            "mkdir m; for n in $(seq 200); do echo $n >m/$n; done; fill z gone; {PROJECT}
             git config splitIndex.maxPercentChange 100; git update-index --index-version {version}
             git update-index --split-index
             git rm -q gone; fill n; edit z 1 staged; chmod +x m/*; git add -A"
        );
        w.diverge(&setup, "edit b 1 host; git add b", "");
        let staged = "git status --porcelain | grep -v ' b$'";
        assert_eq!(w.in_sandbox(staged), w.on_host(staged));
        w.in_sandbox("edit a 1 box; git rm -q d/c; fill new; commit");
        let shared = "git rev-parse --shared-index-path; cksum .git/sharedindex.*; git fsck --no-dangling";
        let (shared_before, entries) = (w.on_host(shared), w.on_host("git ls-files -s"));
        w.restore(0, &[]);
        assert_eq!(w.on_host(shared), shared_before);
        assert_eq!(w.on_host("git --no-optional-locks status --porcelain"), "M  b");
        w.json(0, &["undo", RUN]);
        assert_eq!((w.on_host(shared), w.on_host("git ls-files -s")), (shared_before, entries));
    }
}

#[test]
fn what_commits_do_outside_a_sparse_checkout_does_not_show_as_deleted() {
    let kinds = ["--cone --sparse-index d", "--cone --no-sparse-index d", "--no-cone '/*' '!/e/' '!/f/'"];
    for (kind, way) in kinds.into_iter().zip([Way::Local, Way::Shell, Way::Local]) {
        let w = World::new(way);
        let setup = format!("fill e/changed e/gone e/s/kept; {PROJECT}; git sparse-checkout set {kind}");
        let work = "clean; fill e/changed e/new f/new d/new; edit e/changed 1 box; git add --sparse e/changed e/new f d
            git rm -q --sparse e/gone; git commit -qm work; git sparse-checkout reapply; rm d/new";
        w.diverge(&setup, "edit b 1 host; commit", work);
        let state = "git status --porcelain; git ls-files -t --sparse; git fsck --no-dangling";
        let before = w.on_host(state);
        w.restore(0, &[]);
        assert_eq!(
            w.on_host("git status --porcelain; git diff-index --cached HEAD; git fsck --no-dangling"),
            " D d/new"
        );
        assert_eq!(w.on_host("git ls-files -t e f"), "S e/changed\nS e/new\nS e/s/kept\nS f/new", "{kind}");
        w.json(0, &["refresh", RUN]);
        assert_eq!(w.in_sandbox("git status --porcelain"), " D d/new");
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host(state), before, "{kind}");
    }
}
