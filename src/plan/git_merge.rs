//! Merging the sandbox's commits into the host's commit and index, by the planner that merges the working files.

use std::collections::BTreeMap;

use super::integrate::{CheckoutChanges, InnerPlans, Integration, RepoPlan};
use super::join::Ends;
use super::trees::{GitSides, HostSide, TreeReader};
use crate::error::Result;
use crate::git::Repo;
use crate::git::index::{Index, State};
use crate::merge::{self, Choices, ConflictKind, PathConflict, Policy, Versions, file};
use crate::tree::{Change, Digest, RelPath};

/// The three trees of a merge.
#[derive(Clone, Copy)]
pub(super) struct Trees {
    pub(super) base: Option<Digest>,
    pub(super) host: Option<Digest>,
    pub(super) sandbox: Option<Digest>,
}

impl Trees {
    pub(super) fn of_commits(repo: &Repo, base: Option<Digest>, host: Option<Digest>, sandbox: Digest) -> Result<Self> {
        Ok(Self { base: repo.tree_of(base)?, host: repo.tree_of(host)?, sandbox: repo.tree_of(Some(sandbox))? })
    }

    /// Whether a rebase drops the commit whose replay gave the tree `merged`: it changed something, and no longer does.
    pub(super) fn has_become_empty(&self, merged: Digest) -> bool {
        Some(merged) == self.host && self.base != self.sandbox
    }
}

pub(super) struct MergedTree {
    pub(super) tree: Digest,
    /// By paths within the repository.
    pub(super) versions: BTreeMap<RelPath, Versions>,
    pub(super) conflicts: Vec<PathConflict>,
}

#[derive(Default)]
pub(super) struct IndexChanges {
    pub(super) changes: Vec<Change>,
    pub(super) conflicts: Vec<PathConflict>,
}

impl Integration<'_> {
    /// Merges all that the sandbox's commits changed into the tree of the host's tip.
    pub(super) fn merge_commits(&self, ends: &Ends, inner: &InnerPlans) -> Result<MergedTree> {
        let trees = Trees::of_commits(self.repo, ends.base, ends.onto, ends.tip)?;
        self.merge_trees(trees, ends, inner)
    }

    /// Merges `trees`, as all or as one step of the join of `ends`.
    pub(super) fn merge_trees(&self, trees: Trees, ends: &Ends, inner: &InnerPlans) -> Result<MergedTree> {
        self.merge_trees_by(&self.choices.inside(&self.result.path), trees, ends, inner)
    }

    /// `choices` decide the tree. The conflicts are still listed with the run's own policies.
    pub(super) fn merge_trees_by(
        &self,
        choices: &Choices,
        trees: Trees,
        ends: &Ends,
        inner: &InnerPlans,
    ) -> Result<MergedTree> {
        let repo = self.repo;
        let Trees { base: base_tree, host: host_tree, sandbox: sandbox_tree } = trees;
        let on_host = TreeReader::new(repo, host_tree);
        let mut changes = repo.diff(base_tree, sandbox_tree, self.limits())?;
        if ends.is_checked_out && self.is_measured_from_baseline() {
            changes = self.discount_inherited(changes, |path| on_host.entry(path))?;
        }

        let host = HostSide::Commit(on_host);
        let sides = GitSides { integration: self, inner, base: TreeReader::new(repo, base_tree), host };
        let mut plan = merge::plan(&changes, &sides, choices)?;
        // A version that lands beside the host's is there for a person to look at, and belongs in no commit.
        plan.changes.retain(|change| !plan.beside.iter().any(|beside| change.path.starts_with(beside)));

        let conflicts = plan.conflicts.iter().map(|conflict| self.conflict(&conflict.path, conflict.kind)).collect();
        Ok(MergedTree { tree: repo.edit_tree(host_tree, &plan.changes)?, versions: plan.versions, conflicts })
    }

    /// Takes the index from the host's commit to `new_head`, keeping what the host has staged since the run began.
    pub(super) fn merge_index(
        &self,
        new_head: Option<Digest>,
        resets: Vec<Change>,
        inner: &InnerPlans,
    ) -> Result<IndexChanges> {
        let repo = self.repo;
        let index = self.index()?;
        let old_tree = repo.tree_of(self.host.commit)?;
        let new_tree = repo.tree_of(new_head)?;
        let mut wanted = self.wanted_index_changes(index, repo.diff(old_tree, new_tree, self.limits())?)?;
        // The sort is stable, so a reset takes the place of a committed change at its path.
        wanted.changes.splice(0..0, resets);
        wanted.changes.sort_by(|a, b| a.path.cmp(&b.path));
        wanted.changes.dedup_by(|a, b| a.path == b.path);

        let host = HostSide::Index(index);
        let sides = GitSides { integration: self, inner, base: TreeReader::new(repo, old_tree), host };
        let plan = merge::plan(&wanted.changes, &sides, &self.index_choices())?;

        let mut conflicts = wanted.conflicts;
        conflicts.extend(plan.conflicts.iter().map(|conflict| self.conflict(&conflict.path, ConflictKind::Index)));
        let changes = plan.changes.into_iter().map(without_folders).filter(|change| change.old != change.new);
        Ok(IndexChanges { changes: changes.collect(), conflicts })
    }

    /// What the `committed` changes ask of the index. A path that is unmerged there is a conflict.
    fn wanted_index_changes(&self, index: &Index, committed: Vec<Change>) -> Result<IndexChanges> {
        let mut wanted = IndexChanges::default();
        let staged_tree = self.tree(self.baseline.state.head.commit)?;
        let is_measured_from_baseline = self.is_measured_from_baseline();
        for mut change in committed.into_iter().map(without_folders) {
            let on_host = index.get(&change.path);
            if index.find(&change.path).is_some_and(|item| item.state == State::Unmerged) {
                wanted.conflicts.push(self.conflict(&change.path, ConflictKind::Index));
                continue;
            }
            if change.old != change.new && on_host != change.old {
                // The sandbox started with what the host had staged then, so that entry is the base of this path.
                let staged_then = self.baseline.staged.get(&change.path).copied();
                let is_as_staged = change.old == file(staged_tree.entry(&change.path)?);
                change.old = match staged_then {
                    Some(entry) if entry == on_host => entry,
                    _ if !is_as_staged => change.old,
                    _ if is_measured_from_baseline => {
                        self.base_for(&change, staged_then.unwrap_or(change.old), on_host)?
                    }
                    _ => staged_then.unwrap_or(change.old),
                };
            }
            if change.old != change.new {
                wanted.changes.push(change);
            }
        }
        Ok(wanted)
    }

    /// Whether the sandbox's commits start where the baseline's files do, so that the two differ by uncommitted work.
    fn is_measured_from_baseline(&self) -> bool {
        self.base_commit() == self.baseline.state.head.commit
    }

    /// Unstages what the host had staged, the sandbox took back to its commit, and the host has not touched since.
    pub(super) fn index_resets(&self, plan: &RepoPlan) -> Result<Vec<Change>> {
        let mut resets = Vec::new();
        let follows_sandbox = plan.checkout == CheckoutChanges::All && plan.unfinished.is_none();
        if self.result.restaged.is_empty() || !follows_sandbox || self.repo.is_busy() {
            return Ok(resets);
        }
        let in_sandbox = self.tree(self.sandbox_head().commit)?;
        let in_new_head = self.tree(plan.head)?;
        let choice = self.planning.record.settings.path_choice()?;
        for (path, entry) in &self.result.restaged {
            let working = self.result.path.join(path);
            let old = self.index()?.find(path).map(|item| item.entry);
            let new = file(in_new_head.entry(path)?);
            if old != new
                && *entry == file(in_sandbox.entry(path)?)
                && self.baseline.staged.get(path) == Some(&old)
                && self.index()?.get(path) == old
                && self.sides.host(&working)? == self.sides.base(&working)?
                && !choice.leaves_out(&working)
            {
                resets.push(Change { path: path.clone(), old, new });
            }
        }
        Ok(resets)
    }

    /// The user's choices, except that the host's side stays in place of markers, which an index cannot hold.
    fn index_choices(&self) -> Choices {
        let mut choices = self.choices.inside(&self.result.path);
        for policy in choices.by_path.values_mut().chain([&mut choices.policy]) {
            if matches!(policy, Policy::Markers | Policy::Git) {
                *policy = Policy::Host;
            }
        }
        choices
    }
}

/// An index has no entries for folders, so there a folder counts as absent.
fn without_folders(change: Change) -> Change {
    Change { old: file(change.old), new: file(change.new), ..change }
}
