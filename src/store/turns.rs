//! What a baseline remembers of the restores since its sandbox was last filled.
//!
//! Each restore may have had another destination, and a destination is merged against what it has, not the baseline.

use std::collections::BTreeMap;

use super::{Baseline, Saved};
use crate::git::{RefName, RepoState};
use crate::tree::{Digest, Entry, RelPath};

#[derive(Clone, Debug, Default)]
pub(crate) struct Turns {
    /// The sandbox as it was filled. `None` until the baseline has moved on from that.
    pub(crate) filled: Option<Earlier>,
    /// The sandbox as the working files know it, while they lack work that branches, or the clone before an import, have.
    pub(crate) in_working_files: Option<Earlier>,
    /// The branch that the sandbox was put on, if the host's branch of that name was not at the staged commit.
    pub(crate) borrowed_name: Option<RefName>,
    /// Oldest first.
    pub(crate) on_branches: Vec<OnBranch>,
}

/// An earlier state of the sandbox.
#[derive(Clone, Debug, Default)]
pub(crate) struct Earlier {
    /// The entries of then, at the paths that may have changed since.
    pub(crate) files: BTreeMap<RelPath, Option<Entry>>,
    /// The workspace's own repository.
    pub(crate) state: RepoState,
}

/// One landing on a branch.
#[derive(Clone, Debug)]
pub(crate) struct OnBranch {
    pub(crate) branch: RefName,
    /// The branch's tip afterwards.
    pub(crate) landed: Digest,
    /// The commit that the sandbox had checked out.
    pub(crate) sandbox_tip: Option<Digest>,
    /// The commit that holds the sandbox's work as it landed. It stands in for `sandbox_tip` from then on.
    pub(crate) work: Digest,
}

impl Turns {
    /// Notes that `saved`, an export against `before`, went to a branch and not to the working files.
    pub(crate) fn note_on_branch(&mut self, before: &Baseline, saved: &Saved, landing: Option<OnBranch>) {
        self.in_working_files.get_or_insert_with(|| Earlier::of(before)).keep_old_entries(saved);
        self.on_branches.extend(landing);
    }
}

impl Earlier {
    /// The state that `baseline` itself describes.
    fn of(baseline: &Baseline) -> Self {
        let state = baseline.details.repos.get(&RelPath::ROOT).map(|repo| repo.state.clone());
        Self { files: BTreeMap::new(), state: state.unwrap_or_default() }
    }

    /// Keeps what `saved` is about to replace in the baseline.
    fn keep_old_entries(&mut self, saved: &Saved) {
        for change in &saved.changes {
            self.files.entry(change.path.clone()).or_insert(change.old);
        }
    }

    pub(crate) fn entry(&self, baseline: &Baseline, path: &RelPath) -> Option<Entry> {
        self.files.get(path).copied().unwrap_or_else(|| baseline.tree.entry(path))
    }
}

impl Baseline {
    /// The sandbox as it was filled.
    pub(crate) fn as_filled(&self) -> Earlier {
        self.details.turns.filled.clone().unwrap_or_else(|| Earlier::of(self))
    }

    /// The sandbox as the working files know it.
    pub(crate) fn as_in_working_files(&self) -> Earlier {
        self.details.turns.in_working_files.clone().unwrap_or_else(|| Earlier::of(self))
    }

    /// Notes that the working files have what branches had, but for the `skipped` paths and perhaps the commits.
    pub(crate) fn catch_up_working_files(&mut self, has_commits: bool, skipped: impl Fn(&RelPath) -> bool) {
        let Some(mut earlier) = self.details.turns.in_working_files.take() else { return };
        let now = Earlier::of(self).state;
        earlier.files.retain(|path, _| skipped(path));
        if has_commits {
            earlier.state = now.clone();
        }
        if !earlier.files.is_empty() || earlier.state != now {
            self.details.turns.in_working_files = Some(earlier);
        }
    }

    /// Remembers the sandbox as it was filled, before the baseline takes on `saved`. Only commits need that, so a
    /// workspace without a repository does not.
    pub(super) fn remember_filling(&mut self, saved: &Saved) {
        if !self.details.repos.is_empty() {
            let mut filled = self.as_filled();
            filled.keep_old_entries(saved);
            self.details.turns.filled = Some(filled);
        }
    }
}
