//! What `revise` hands to a sandbox.

use std::collections::{BTreeMap, BTreeSet};

use crate::git::RepoState;
use crate::tree::{Digest, Entry, RelPath};

/// What a baseline counts as merged, though the sandbox has yet to settle it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Handback {
    /// The files that were given markers.
    pub(crate) marked: BTreeSet<RelPath>,
    /// The conflicts that markers cannot show.
    pub(crate) unmarked: BTreeMap<RelPath, UnmarkedConflict>,
    /// The merges that the sandbox's repositories were left in.
    pub(crate) merges: BTreeMap<RelPath, OpenMerge>,
}

/// It is open for as long as the sandbox keeps its own version, and has not committed the merge.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnmarkedConflict {
    pub(crate) base: Option<Entry>,
    pub(crate) sandbox: Entry,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenMerge {
    /// The commit that the sandbox's work was measured from before.
    pub(crate) base: Option<Digest>,
    /// The commit that is being merged.
    pub(crate) host: Digest,
    /// The earlier baseline's entries where the two commits differ. They count again if the merge is aborted.
    pub(crate) earlier: BTreeMap<RelPath, Option<Entry>>,
}

impl Handback {
    /// Forgets what a restore has dealt with, which is all but the paths that it `skipped`.
    pub(super) fn keep_only(&mut self, skipped: impl Fn(&RelPath) -> bool) {
        self.marked.retain(&skipped);
        self.unmarked.retain(|path, _| skipped(path));
        self.merges.retain(|folder, _| skipped(folder));
    }
}

/// What a `revise` that did not finish may have written, so that an export can read through it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReviseNotes {
    pub(crate) paths: BTreeMap<RelPath, ReplacedPath>,
    pub(crate) repos: BTreeMap<RelPath, ReplacedRepo>,
}

/// The run's base bytes hold the content that was sent, and the earlier content if that was the sandbox's work.
#[derive(Clone, Debug)]
pub(crate) struct ReplacedPath {
    pub(crate) before: Option<Entry>,
    pub(crate) sent: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub(crate) struct ReplacedRepo {
    pub(crate) before: RepoState,
    /// The host's tips that were sent.
    pub(crate) sent: Vec<Digest>,
}
