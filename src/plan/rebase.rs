//! Replaying the sandbox's commits on the host's tip, and keeping the working files in step with the outcome.

use std::collections::BTreeSet;

use super::git_merge::Trees;
use super::integrate::{InnerPlans, Integration};
use super::join::{Ends, JoinOutcome, Method, is_left_to_user};
use super::linear::{Pick, RebaseList};
use super::unstamped;
use crate::error::Result;
use crate::merge::{PathConflict, Policy, file};
use crate::tree::{Change, Digest, Entry, RelPath, Snapshot};

impl Integration<'_> {
    /// As `git rebase`, it drops merges and the commits that become empty, and keeps those that were empty before.
    pub(super) fn rebase(&self, ends: &Ends, inner: &InnerPlans) -> Result<JoinOutcome> {
        let repo = self.repo;
        let RebaseList { mut picks, merges } = self.line_up(ends, inner)?;
        // If the sandbox amended or dropped commits that the host has, its first commit also takes those back.
        if ends.base.is_some_and(|base| !repo.contains(ends.tip, base)) {
            let Some(first) = picks.first_mut() else { return self.join_by(Method::Squash, ends, inner) };
            first.parent = ends.base;
        }

        let mut joined = JoinOutcome::at(Method::Rebase, ends.onto);
        for Pick { parent, commit } in picks {
            let trees = Trees::of_commits(repo, parent, joined.tip, commit)?;
            let merged = self.merge_trees(trees, ends, inner)?;
            if merged.conflicts.iter().any(is_left_to_user) {
                let conflicts = merged.conflicts.into_iter().map(held).collect();
                return Ok(JoinOutcome { conflicts, ..JoinOutcome::at(Method::Rebase, ends.onto) });
            }
            joined.conflicts.extend(merged.conflicts);
            if !trees.has_become_empty(merged.tree) {
                joined.tip = Some(self.signed(repo.rewrite_commit(commit, merged.tree, joined.tip)?)?);
            }
        }
        if ends.is_checked_out {
            joined.departures = self.departures(ends, joined.tip, &merges, inner)?;
        } else if let Some(last_merge) = merges.last() {
            // Without working files, what only a dropped merge holds needs a commit of its own.
            let merged = self.merge_commits(&self.measured(ends), inner)?;
            if !merged.conflicts.iter().any(is_left_to_user) && Some(merged.tree) != repo.tree_of(joined.tip)? {
                joined.tip = Some(self.signed(repo.rewrite_commit(*last_merge, merged.tree, joined.tip)?)?);
            }
        }
        Ok(joined)
    }

    /// The paths at which the `rebased` commit differs from a merge, each as a change from the host's old commit.
    ///
    /// What only one of the dropped `merges` holds is left out, so that it arrives uncommitted and is not lost.
    fn departures(
        &self,
        ends: &Ends,
        rebased: Option<Digest>,
        merges: &[Digest],
        inner: &InnerPlans,
    ) -> Result<Vec<Change>> {
        let merged = self.merge_commits(&self.measured(ends), inner)?;
        let differences = self.repo.diff(Some(merged.tree), self.repo.tree_of(rebased)?, self.limits())?;
        let mut paths: BTreeSet<_> = differences.into_iter().map(|change| change.path).collect();
        let open = merged.conflicts.iter().filter(|conflict| is_left_to_user(conflict));
        paths.extend(open.filter_map(|conflict| conflict.path.strip_prefix(&self.result.path)));
        for merge in merges {
            for change in self.repo.changed_by(*merge, self.limits())? {
                paths.remove(&change.path);
            }
        }
        let before = self.tree(ends.onto)?;
        let after = self.tree(rebased)?;
        paths.into_iter().map(|path| Ok(Change { old: before.entry(&path)?, new: after.entry(&path)?, path })).collect()
    }

    /// Puts `departures` in place of the sandbox's own `changes`, at each path where it has no uncommitted work.
    ///
    /// `tree` is the baseline's, and is changed to match.
    pub(super) fn follow_departures(
        &self,
        departures: &[Change],
        tree: &mut Snapshot,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let in_tip = self.tree(self.sandbox_head().commit)?;
        for departure in departures {
            let path = self.result.path.join(&departure.path);
            let in_sandbox = match changes.iter().find(|change| change.path == path) {
                Some(change) => change.new,
                None => self.sides.base(&path)?,
            };
            let are_files =
                [departure.old, departure.new, in_sandbox].iter().flatten().all(|it| it.content().is_some());
            if !are_files || !self.conversion.is_checkout(&path, in_tip.entry(&departure.path)?, in_sandbox) {
                continue;
            }
            let old = self.working_form(&path, departure.old)?;
            let new = self.working_form(&path, departure.new)?;
            tree.set(path.clone(), old.map(unstamped));
            changes.retain(|change| change.path != path);
            if old != new {
                changes.push(Change { path, old, new });
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    /// A working file that holds the `committed` entry, with its bytes at hand for the apply.
    fn working_form(&self, path: &RelPath, committed: Option<Entry>) -> Result<Option<Entry>> {
        let on_host = file(self.sides.host(path)?);
        if self.conversion.is_checkout(path, committed, on_host) {
            return Ok(on_host);
        }
        let Some(entry) = committed else { return Ok(None) };
        if let Some(bytes) = self.repo.blob(entry.to_git().1, u64::MAX)? {
            self.contents.keep(bytes);
        }
        Ok(Some(self.contents.as_working(entry)))
    }
}

/// Markers in one step would leave the later steps undone, so such a conflict holds the run.
fn held(conflict: PathConflict) -> PathConflict {
    if is_left_to_user(&conflict) { PathConflict { policy: Policy::Hold, ..conflict } } else { conflict }
}
