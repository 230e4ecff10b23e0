//! What one refresh notes for the next. The notes outlast every baseline, so neither an undo nor a cut loses them.

use std::collections::{BTreeMap, BTreeSet};

use crate::git::RepoBaseline;
use crate::scan::RuleTexts;
use crate::tree::{Entry, RelPath};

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
