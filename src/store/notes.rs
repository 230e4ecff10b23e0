//! What one refresh or revision notes for the next. The notes lie apart from the baselines, so neither an undo nor an
//! interruption loses them.

use std::collections::{BTreeMap, BTreeSet};

use super::codec::Framed;
use super::{ReviseNotes, RunDir, RunRecord};
use crate::error::{IoContext, Result};
use crate::git::RepoBaseline;
use crate::scan::RuleTexts;
use crate::tree::{Entry, RelPath};

const SENT: &str = "sent-notes";
const REVISE: &str = "revise-notes";
const SCOPE: &str = "scope-notes";
/// The files of notes that a run's folder may hold.
pub(super) const FILES: [&str; 3] = [SENT, REVISE, SCOPE];

/// What the refreshes that did not finish may have put into the sandbox.
#[derive(Clone, Debug, Default)]
pub(crate) struct SentNotes {
    /// The baseline that they started from. The notes say nothing about any other.
    pub(crate) baseline: Option<u64>,
    /// Each path that was to be replaced or removed, with every entry that was sent for it.
    pub(crate) paths: BTreeMap<RelPath, Vec<Entry>>,
    /// Each repository that was to be replaced or removed, with every state that was sent for it.
    pub(crate) repos: BTreeMap<RelPath, Vec<RepoBaseline>>,
}

/// What the sandbox has done that could make an ignored file of the host's pass for an ordinary one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ScopeNotes {
    /// The rules as they were before each time that the sandbox loosened them.
    pub(crate) former_rules: Vec<RuleTexts>,
    /// The paths that may be tracked only because the sandbox added them.
    pub(crate) introduced: BTreeSet<RelPath>,
    /// The ignored files that the sandbox held when it was last given up for a clean one.
    pub(crate) held: BTreeMap<RelPath, Entry>,
    /// The rules at that sandbox's last staging.
    pub(crate) last_rules: RuleTexts,
}

impl RunDir {
    /// What unfinished refreshes from this baseline sent.
    pub(crate) fn sent_notes(&self, baseline: Option<u64>) -> Result<SentNotes> {
        let notes: SentNotes = self.notes(SENT)?;
        Ok(if notes.baseline == baseline { notes } else { SentNotes { baseline, ..Default::default() } })
    }

    pub(crate) fn write_sent_notes(&self, notes: &SentNotes) -> Result<()> {
        self.put(&self.path().join(SENT), &notes.encode()?)
    }

    /// Notes that stay behind do no harm, since they name a baseline that no longer counts.
    pub(crate) fn drop_sent_notes(&self) {
        let _ = self.store.disk.remove_tree(&self.path().join(SENT));
    }

    /// What unfinished revisions may have written. Notes that stay behind after a finished one do not count.
    pub(crate) fn revise_notes(&self, record: &RunRecord) -> Result<ReviseNotes> {
        if record.is_half_revised { self.notes(REVISE) } else { Ok(Default::default()) }
    }

    pub(crate) fn write_revise_notes(&self, notes: &ReviseNotes) -> Result<()> {
        self.put(&self.path().join(REVISE), &notes.encode()?)
    }

    pub(crate) fn scope_notes(&self) -> Result<ScopeNotes> {
        self.notes(SCOPE)
    }

    pub(crate) fn write_scope_notes(&self, notes: &ScopeNotes) -> Result<()> {
        self.put(&self.path().join(SCOPE), &notes.encode()?)
    }

    fn notes<T: Framed + Default>(&self, name: &str) -> Result<T> {
        let path = self.path().join(name);
        if path.try_exists().doing("read", &path)? { T::load(&path) } else { Ok(T::default()) }
    }
}
