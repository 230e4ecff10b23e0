//! What a run remembers of each repository in its sandbox.

use std::collections::{BTreeMap, BTreeSet};

use super::RepoState;
use crate::scan::FilterTexts;
use crate::tree::{Digest, Entry, RelPath};

/// What the baseline remembers of one repository in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RepoBaseline {
    /// As staged, or as last exported.
    pub(crate) state: RepoState,
    /// The host's staged changes at that time.
    pub(crate) staged: BTreeMap<RelPath, Option<Entry>>,
    /// The base for the next merge, while the last restore's commits are not on the host's branch.
    pub(crate) unmerged_base: Option<Digest>,
    pub(crate) arrival: Arrival,
    /// Whether we laid out its `.git`, and so can add to it.
    pub(crate) is_seeded: bool,
    /// The merge or rebase that the host was in when the sandbox was filled.
    pub(crate) operation: Option<Digest>,
    /// The filters that stayed on the host when the sandbox was filled.
    pub(crate) filters: FilterTexts,
    /// The digest of each settings file and symbolic ref that the host had then, by its path below `.git`.
    pub(crate) settings: BTreeMap<String, Digest>,
    /// The branches whose upstream the first staging wrote into its `config`.
    pub(crate) tracking: BTreeSet<String>,
    /// The staged blobs whose working files held them, or a further edit, when they came back.
    pub(crate) followed_blobs: BTreeSet<Digest>,
}

/// How the commits that the sandbox has checked out last reached the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Arrival {
    #[default]
    Whole,
    /// As one commit, since the histories have nothing in common.
    Squashed,
    /// Under the run's refs only: neither their branch nor the host's files have them.
    KeptAside,
    /// Rebased or squashed: the host has their changes in other commits.
    Rewritten,
}
