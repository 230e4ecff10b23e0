//! What came out of a sandbox, and what an apply made of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Baseline, Listing, Volume};
use crate::apply::Transaction;
use crate::git::index::SparseSetup;
use crate::git::lfs::Pointer;
use crate::git::{Inspection, RepoState};
use crate::merge::file;
use crate::tree::{Change, Digest, Entry, ObjectFormat, RelPath, SkipReason, Stamp};

/// Whether the sandbox showed that it is the one staged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Proof {
    #[default]
    Proved,
    Unproved,
    /// It is the one staged, but has lost writes, as after a power cut.
    Damaged,
}

/// One repository of the sandbox.
#[derive(Clone, Debug, Default)]
pub(crate) struct RepoResult {
    pub(crate) path: RelPath,
    pub(crate) state: RepoState,
    /// As its bundle says, and so known only if it has one.
    pub(crate) format: ObjectFormat,
    /// Whether the sandbox keeps its refs in a reftable, which a refresh cannot add to.
    pub(crate) has_reftable: bool,
    /// Known only of a repository that the sandbox made.
    pub(crate) sparse: Option<SparseSetup>,
    /// The result's folder that holds the new objects, if there are any.
    pub(crate) objects: Option<String>,
    pub(crate) inspection: Inspection,
    /// LFS content that the host lacked, by its id among the result's blobs.
    pub(crate) lfs: BTreeMap<Pointer, Digest>,
    /// What its index holds now, at the paths where that is no longer what the host had staged.
    pub(crate) restaged: BTreeMap<RelPath, Option<Entry>>,
    /// The staged blobs whose working files hold them, or a further edit.
    pub(crate) followed_blobs: BTreeSet<Digest>,
}

/// A checked export. Once it is in the state folder it never changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    pub(crate) proof: Proof,
    /// From the baseline to the sandbox, sorted by path.
    pub(crate) changes: Vec<Change>,
    /// The new stamp of every file that was read, changed or not.
    pub(crate) stamps: BTreeMap<RelPath, Stamp>,
    pub(crate) left_out: BTreeMap<RelPath, SkipReason>,
    pub(crate) repos: Vec<RepoResult>,
    pub(crate) rule_files: BTreeMap<RelPath, Vec<u8>>,
    pub(crate) listing: Option<Listing>,
    pub(crate) epoch: u64,
    pub(crate) volume: Volume,
    /// The sandbox's own time before it was listed.
    pub(crate) listed_at: crate::tree::Time,
    /// The baseline's copied-in paths that the sandbox no longer has.
    pub(crate) missing_copies: BTreeSet<RelPath>,
}

impl Saved {
    pub(crate) fn change_at(&self, path: &RelPath) -> Option<&Change> {
        let at = self.changes.binary_search_by(|change| change.path.cmp(path)).ok()?;
        Some(&self.changes[at])
    }

    pub(crate) fn file_count(&self) -> u64 {
        self.changes.iter().filter(|change| file(change.old) != file(change.new)).count() as u64
    }

    /// Whether this holds all the work that `earlier`, an export against the same baseline, does.
    pub(crate) fn repeats(&self, earlier: &Self) -> bool {
        let has = |old: &RepoResult| {
            let same = self.repos.iter().find(|new| (&new.path, &new.state) == (&old.path, &old.state));
            same.is_some_and(|new| old.lfs.keys().all(|pointer| new.lfs.contains_key(pointer)))
        };
        (self.proof, &self.changes) == (earlier.proof, &earlier.changes) && earlier.repos.iter().all(has)
    }

    /// Takes out what `baseline` has taken on, because an earlier restore landed that part of this result.
    pub(crate) fn less_landed(mut self, baseline: &Baseline) -> Self {
        let before = self.changes.len();
        self.changes.retain(|change| baseline.tree.entry(&change.path) != change.new || change.old == change.new);
        if self.changes.len() < before {
            // A listing's differences are from one baseline, and this result's are from the older one.
            self.listing = baseline.details.listing.clone();
        }
        for repo in &mut self.repos {
            if baseline.details.repos.get(&repo.path).is_some_and(|known| known.state == repo.state) {
                repo.inspection.commits.clear();
            }
        }
        self
    }

    pub(crate) fn commit_count(&self) -> u64 {
        self.repos.iter().map(|repo| repo.inspection.commits.len() as u64).sum()
    }
}

/// What `undo` needs to know of an apply.
#[derive(Clone, Debug, Default)]
pub(crate) struct Applied {
    pub(crate) transaction: Transaction,
}
