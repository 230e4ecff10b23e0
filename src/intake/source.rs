//! The three questions that an export puts to a sandbox.

use std::collections::{BTreeMap, BTreeSet};

use super::Health;
use crate::error::Result;
use crate::git::{Export, Wanted};
use crate::limits::{Limit, Limits};
use crate::store::{Age, Baseline, Listing, PackWriter};
use crate::tree::{Digest, Entry, RelPath, SkipReason, Stat, Time};

pub(crate) trait Source {
    /// Lists the baseline's folders, and gives what differs from the baseline.
    fn survey(&mut self, baseline: &Baseline, ask: &Ask) -> Result<Survey>;
    /// Lists further folders in full.
    fn explore(&mut self, ask: &Ask) -> Result<Findings>;
    /// Copies content into `pack`. Gives one outcome for each wanted file, in order.
    fn fetch(&mut self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Fetched>>;
    /// Whether content costs enough to be worth [`Want::guesses`].
    fn takes_guesses(&self) -> bool {
        false
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ask {
    pub(crate) folders: Vec<RelPath>,
    pub(crate) rule_files: Vec<RelPath>,
    pub(crate) repos: Vec<(RelPath, Wanted)>,
    /// A source that saves calls by descending on its own stops at folders with these names.
    pub(crate) stop_names: BTreeSet<Vec<u8>>,
}

impl Ask {
    pub(crate) fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.rule_files.is_empty() && self.repos.is_empty()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// `None` is a staged path that a complete listing of its folder lacks.
    pub(crate) entries: BTreeMap<RelPath, Option<Stat>>,
    /// New folders whose entries are all here.
    pub(crate) opened: BTreeSet<RelPath>,
    /// Paths at and below which nothing is known.
    pub(crate) withheld: BTreeMap<RelPath, SkipReason>,
    pub(crate) rule_files: BTreeMap<RelPath, Vec<u8>>,
    pub(crate) repos: BTreeMap<RelPath, Export>,
}

/// What shows that the sandbox is the one staged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IdentityEvidence {
    Marker,
    /// Our marker, from before the last restore or refresh.
    OlderMarker,
    /// The folder's inode and birth time.
    Identity,
    /// Its inode alone.
    Inode,
    None,
}

impl From<Age> for IdentityEvidence {
    fn from(age: Age) -> Self {
        match age {
            Age::Current => Self::Marker,
            Age::Older => Self::OlderMarker,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) findings: Findings,
    /// The sandbox's own time before the listing.
    pub(crate) start: Time,
    pub(crate) evidence: IdentityEvidence,
    pub(crate) health: Health,
    pub(crate) listing: Option<Listing>,
    /// The number in the marker from now on.
    pub(crate) epoch: u64,
}

pub(crate) struct Want {
    pub(crate) path: RelPath,
    /// The file must still have this.
    pub(crate) stat: Option<Stat>,
    /// Content that the host has. If the file holds one of these, the source need not copy it.
    pub(crate) guesses: Vec<Digest>,
}

impl Want {
    pub(crate) fn new(path: RelPath, stat: Option<Stat>) -> Self {
        Self { path, stat, guesses: Vec::new() }
    }
}

pub(crate) type Fetched = Result<Entry, SkipReason>;

/// Bounds the memory that one export's listings take.
pub(crate) struct ListingBudget {
    limits: Limits,
    /// Staged paths come back free of charge.
    free: u64,
    entries: u64,
    rule_bytes: u64,
}

impl ListingBudget {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { limits: limits.clone(), free: 0, entries: 0, rule_bytes: 0 }
    }

    pub(crate) fn allow_for(&mut self, baseline: &Baseline) {
        self.free = 2 * baseline.tree.size_hint() as u64;
    }

    pub(crate) fn allow(&mut self, entries: usize) {
        self.free = entries as u64;
    }

    /// Counts a path, and a long one as several.
    pub(crate) fn count(&mut self, path: &RelPath) -> Result<()> {
        self.limits.check_path(path)?;
        self.count_item(path.as_bytes())
    }

    pub(crate) fn count_item(&mut self, item: &[u8]) -> Result<()> {
        self.entries += 1 + item.len() as u64 / 128;
        self.limits.check(Limit::Entries, self.entries.saturating_sub(self.free))
    }

    pub(crate) fn count_rules(&mut self, text: &[u8]) -> Result<()> {
        self.rule_bytes += text.len() as u64;
        self.limits.check(Limit::HeaderSize, self.rule_bytes.saturating_mul(2))
    }
}
