//! Checking a listing against what the sandbox's shell sees by itself.
//!
//! A listing passes through `xargs`, `find`, `stat`, `sort` and more, and any of them can drop or mangle a line and
//! still exit 0. The shell's own patterns name a folder's entries with the help of none of them.

use std::collections::{BTreeMap, BTreeSet};

use super::request::dotted;
use crate::intake::Findings;
use crate::sandbox::checksum::is_checksum_of;
use crate::store::Baseline;
use crate::tree::{RelPath, Snapshot, Stat};

/// What the shell saw.
#[derive(Default)]
pub(super) struct ShellView {
    /// The folders that it looked into, in order.
    pub(super) folders: Vec<RelPath>,
    /// Their entries, which come with a full listing.
    pub(super) names: Vec<RelPath>,
    /// Staged paths that the kept listing lacks, and that exist.
    pub(super) present: Vec<RelPath>,
}

impl ShellView {
    /// Whether a difference of listings is borne out. With it, only the `checksum` of the shell's names travels.
    pub(super) fn confirms_delta(&self, findings: &Findings, baseline: &Baseline, checksum: &[u8]) -> bool {
        if self.present.iter().any(|path| findings.entries.get(path) == Some(&None)) {
            return false;
        }
        // The shell was asked about each of these by name.
        let noted = baseline.details.listing.as_ref().map(|listing| &listing.differences);
        let was_absent = |path: &RelPath| noted.is_some_and(|noted| noted.get(path) == Some(&None));
        self.unconfirmed_deletions(findings).all(was_absent)
            && is_checksum_of(checksum, &self.expected_names(findings, &baseline.tree))
    }

    /// The paths on which a full listing and the shell disagree.
    pub(super) fn disputed(&self, findings: &Findings, staged: Option<&Snapshot>) -> BTreeSet<RelPath> {
        let is_listed = |path: &RelPath| match findings.entries.get(path) {
            Some(stat) => stat.is_some(),
            None => staged.is_some_and(|staged| staged.get(path).is_some()),
        };
        let unlisted = self.names.iter().filter(|path| !is_listed(path));
        unlisted.chain(self.unconfirmed_deletions(findings)).cloned().collect()
    }

    /// The paths that read as deleted, though the shell did not look into their folder, and nothing else explains it.
    fn unconfirmed_deletions<'a>(&'a self, findings: &'a Findings) -> impl Iterator<Item = &'a RelPath> {
        let seen: BTreeSet<_> = self.folders.iter().collect();
        let is_closed = |folder: RelPath| {
            let is_no_folder = |stat: &Option<Stat>| !stat.is_some_and(|stat| stat.is_dir());
            findings.withheld.contains_key(&folder) || findings.entries.get(&folder).is_some_and(is_no_folder)
        };
        let deleted = findings.entries.iter().filter(|(_, stat)| stat.is_none()).map(|(path, _)| path);
        deleted.filter(move |path| {
            !seen.contains(&path.parent()) && !is_closed(RelPath::ROOT) && !path.ancestors().any(is_closed)
        })
    }

    /// What the shell must have printed for its folders, if `findings` are true.
    fn expected_names(&self, findings: &Findings, staged: &Snapshot) -> Vec<u8> {
        let mut changes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, stat) in &findings.entries {
            changes.entry(path.parent()).or_default().push((path.name(), stat.is_some()));
        }
        let mut text = Vec::new();
        for folder in &self.folders {
            let unchanged = staged.children(folder).into_iter().map(|(name, _)| (name, true));
            let all = unchanged.chain(changes.remove(folder).unwrap_or_default());
            let mut exists = BTreeMap::new();
            exists.extend(all.map(|(name, exists)| ((pattern_of(name), name), exists)));
            for ((_, name), _) in exists.into_iter().filter(|(_, exists)| *exists) {
                text.extend(dotted(&folder.join(name)));
                text.push(0);
            }
        }
        text
    }
}

/// Which of the script's three patterns matches `name`.
fn pattern_of(name: &[u8]) -> u8 {
    match name {
        [b'.', b'.', ..] => 2,
        [b'.', ..] => 1,
        _ => 0,
    }
}
