//! Merging the sandbox's commits into the host's commit and index, by the planner that merges the working files.

use super::integrate::{InnerPlans, Integration};
use super::trees::{GitSides, HostSide, TreeReader};
use crate::error::Result;
use crate::git::index::{Index, State};
use crate::merge::{self, Choices, ConflictKind, PathConflict, Policy, file};
use crate::tree::{Change, Digest};

pub(super) struct MergedTree {
    pub(super) tree: Digest,
    pub(super) conflicts: Vec<PathConflict>,
}

#[derive(Default)]
pub(super) struct IndexChanges {
    pub(super) changes: Vec<Change>,
    pub(super) conflicts: Vec<PathConflict>,
}

impl Integration<'_> {
    /// Merges what changed between the commits `base` and `tip` into the tree of the host's commit.
    pub(super) fn merge_trees(&self, base: Option<Digest>, tip: Digest, inner: &InnerPlans) -> Result<MergedTree> {
        let repo = self.repo;
        let base_tree = repo.tree_of(base)?;
        let host_tree = repo.tree_of(self.host.commit)?;
        let sandbox_tree = repo.tree_of(Some(tip))?;
        let changes = repo.diff(base_tree, sandbox_tree, self.limits())?;

        let host = HostSide::Commit(TreeReader::new(repo, host_tree));
        let sides = GitSides { integration: self, inner, base: TreeReader::new(repo, base_tree), host };
        let plan = merge::plan(&changes, &sides, &self.choices.inside(&self.result.path))?;

        let conflicts = plan.conflicts.iter().map(|conflict| self.conflict(&conflict.path, conflict.kind)).collect();
        Ok(MergedTree { tree: repo.edit_tree(host_tree, &plan.changes)?, conflicts })
    }

    /// Takes the index from the host's commit to `new_head`, keeping what the host has staged since the run began.
    pub(super) fn merge_index(&self, new_head: Option<Digest>, inner: &InnerPlans) -> Result<IndexChanges> {
        let repo = self.repo;
        let index = repo.index()?;
        let old_tree = repo.tree_of(self.host.commit)?;
        let new_tree = repo.tree_of(new_head)?;
        let wanted = self.wanted_index_changes(&index, repo.diff(old_tree, new_tree, self.limits())?);

        let host = HostSide::Index(&index);
        let sides = GitSides { integration: self, inner, base: TreeReader::new(repo, old_tree), host };
        let plan = merge::plan(&wanted.changes, &sides, &self.index_choices())?;

        let mut conflicts = wanted.conflicts;
        conflicts.extend(plan.conflicts.iter().map(|conflict| self.conflict(&conflict.path, ConflictKind::Index)));
        let changes = plan.changes.into_iter().map(without_folders).filter(|change| change.old != change.new);
        Ok(IndexChanges { changes: changes.collect(), conflicts })
    }

    /// What the `committed` changes ask of the index. A path that is unmerged there is a conflict.
    fn wanted_index_changes(&self, index: &Index, committed: Vec<Change>) -> IndexChanges {
        let mut wanted = IndexChanges::default();
        for mut change in committed.into_iter().map(without_folders) {
            if index.find(&change.path).is_some_and(|item| item.state == State::Unmerged) {
                wanted.conflicts.push(self.conflict(&change.path, ConflictKind::Index));
            } else if change.old != change.new {
                // The sandbox started with what the host had staged then, so that entry is the base of this path.
                if let Some(staged_then) = self.baseline.staged.get(&change.path)
                    && index.get(&change.path) != change.old
                {
                    change.old = *staged_then;
                }
                wanted.changes.push(change);
            }
        }
        wanted
    }

    /// The user's choices, except that the host's side stays in place of markers, which an index cannot hold.
    fn index_choices(&self) -> Choices {
        let mut choices = self.choices.inside(&self.result.path);
        for policy in choices.by_path.values_mut().chain([&mut choices.policy]) {
            if *policy == Policy::Markers {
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
