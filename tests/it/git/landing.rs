//! The host's uncommitted work, when the sandbox commits or resets it.

use crate::support::git::{PROJECT, warnings};
use crate::support::{RUN, both_ways, locally};

/// Leaves `a` modified, `b` deleted, `n` new, and `d/c` changed in the index alone.
const UNCOMMITTED: &str = "edit a 1 wip; rm b; fill n; edit d/c 1 wip; git add d/c; git show HEAD:d/c >d/c";
const COMMIT_IT_ALL: &str = "git commit -qm staged; fill own; git add a b n own; git commit -qm all";
const LATER: &str = "edit a 1 later; fill b; edit b 1 later; edit n 1 later; edit d/c 1 later";

#[test]
fn inherited_changes_give_way_to_what_the_host_commits_or_takes_back() {
    let taken_back = "git reset -q --hard; rm n; commit";
    for host in [&format!("{LATER}; commit"), taken_back, "git rm -qf a d/c; rm n; commit"] {
        locally(|w| {
            w.diverge(&format!("{PROJECT}; {UNCOMMITTED}"), host, COMMIT_IT_ALL);
            w.restore(0, &[]);
            assert_eq!(w.on_host("clean; git diff --name-only HEAD^ HEAD"), "own", "{host}");
        });
    }
}

#[test]
fn inherited_changes_give_way_to_what_the_host_stages() {
    locally(|w| {
        w.diverge(&format!("{PROJECT}; {UNCOMMITTED}"), &format!("{LATER}; git add -A"), COMMIT_IT_ALL);
        w.restore(0, &[]);
        assert_eq!(w.on_host("git status -s; git grep --cached -l later | wc -l"), "M  a\nA  b\nM  d/c\nM  n\n4");
    });
}

#[test]
fn the_sandboxs_own_lines_land_beside_inherited_ones_turn_after_turn() {
    locally(|w| {
        let setup = format!("{PROJECT}; edit a 1 wip; fill n");
        w.diverge(&setup, "edit a 1 later; edit n 1 later; commit", "edit a 9 box; edit n 9 box; commit; edit b 1 box");
        w.restore(0, &[]);
        assert_eq!(w.on_host("git grep -hv ^line HEAD a n; git status -s"), "later\nbox\nlater\nbox\n M b");

        w.on_host("edit b 1 later; commit");
        w.in_sandbox("edit a 9 again; commit");
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; grep -hv ^line a b"), "later\nagain\nlater");

        w.on_host("edit a 1 host; commit");
        w.in_sandbox("edit a 1 box; commit");
        w.assert_held(&["a content"]);
    });
}

#[test]
fn lines_that_the_sandbox_did_not_commit_stay_in_the_hosts_commit() {
    locally(|w| {
        let in_part = "cp a ../a; git checkout -q a; edit a 1 wip; edit a 15 box; commit; cp ../a a; edit a 15 box";
        w.diverge(&format!("{PROJECT}; edit a 1 wip; edit a 7 more"), "edit a 1 later; commit", in_part);
        w.restore(0, &[]);
        assert_eq!(w.on_host("clean; grep -v ^line a"), "later\nmore\nbox");
    });
}

#[test]
fn a_reset_in_the_sandbox_unstages_what_the_host_has_not_touched() {
    both_ways(|w| {
        let staged = "edit a 1 staged; git rm -q b; git rm -q --cached d/c; fill n touched; git add a n touched";
        w.diverge(
            &format!("{PROJECT}; {staged}"),
            "edit touched 1 later; git add touched",
            "git reset -q; git checkout -q .; rm n",
        );
        let before = w.on_host("git status -s");
        assert_eq!(warnings(&w.restore(0, &[])), ["host_work_rescued"]);
        assert_eq!(w.on_host("git status -s"), "A  touched");
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host("git status -s"), before);
    });
}

#[test]
fn what_stays_staged_in_the_sandbox_stays_staged_on_the_host() {
    locally(|w| {
        w.diverge(&format!("{PROJECT}; edit a 1 staged; fill n; git add -A"), "", "git show HEAD:a >a; rm n");
        w.restore(0, &[]);
        w.assert_followed();
    });
}
