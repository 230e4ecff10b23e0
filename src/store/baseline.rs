//! What the sandbox held when host and sandbox last agreed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Handback, Proof, Saved, Turns, Volume};
use crate::git::RepoBaseline;
use crate::scan::{RuleTexts, Rules, Standing, is_rule_file};
use crate::tree::{Digest, Entry, Mode, Record, RelPath, SkipReason, Snapshot, Stamp, Stat};

/// A listing that is kept in the sandbox, so that only what differs from it has to travel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    pub(crate) name: String,
    /// The name of the list of folders that is kept beside it; empty if there is none.
    pub(crate) folders: String,
    /// Where the listing differs from the baseline: ignored, skipped and too-new paths. `None` is absence.
    pub(crate) differences: BTreeMap<RelPath, Option<Stat>>,
}

/// A path in the sandbox that was not staged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Foreign {
    File(Stamp),
    /// A folder whose entries are listed on their own.
    Folder,
    /// A folder that was not opened. It stands for all that is in it.
    Unopened,
}

/// All of a baseline but its paths.
#[derive(Clone, Debug, Default)]
pub(crate) struct BaselineDetails {
    /// The rules at staging.
    pub(crate) rules: RuleTexts,
    /// The rule files that restores have changed since.
    pub(crate) newer_rules: BTreeMap<RelPath, Vec<u8>>,
    pub(crate) repos: BTreeMap<RelPath, RepoBaseline>,
    /// What the sandbox's folder held before staging, and never comes back.
    pub(crate) foreign: BTreeMap<RelPath, Foreign>,
    /// The state folder and Git folders that lie in the workspace under another name than `.git`. They never travel.
    pub(crate) private: BTreeSet<RelPath>,
    /// Paths that the sandbox added though they are ignored, or in conflict with a file of the host's.
    pub(crate) contested: BTreeSet<RelPath>,
    pub(crate) listing: Option<Listing>,
    /// A sandbox whose marker has a lower number is an older copy.
    pub(crate) epoch: u64,
    /// The sandbox's file system when it was last seen undamaged.
    pub(crate) volume: Volume,
    pub(crate) handback: Handback,
    pub(crate) turns: Turns,
    /// The files and folders that `--copy-in` sent. They are not in the tree, and nothing at or below them comes back.
    pub(crate) copied_in: BTreeSet<RelPath>,
}

impl BaselineDetails {
    /// Whether `path` is, or lies in, one of [`Self::copied_in`].
    pub(crate) fn is_copied_in(&self, path: &RelPath) -> bool {
        let tops = &self.copied_in;
        !tops.is_empty() && (tops.contains(path) || path.ancestors().any(|folder| tops.contains(&folder)))
    }

    /// Whether `path` is, or lies in, a foreign folder whose content is not known.
    pub(crate) fn is_opaque(&self, path: &RelPath) -> bool {
        let is_marked = |path: &RelPath| self.foreign.get(path) == Some(&Foreign::Unopened);
        !self.foreign.is_empty() && (is_marked(path) || path.ancestors().any(|folder| is_marked(&folder)))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Baseline {
    pub(crate) tree: Snapshot,
    pub(crate) details: BaselineDetails,
}

/// A baseline that names its manifest by checksum, as its file does.
#[derive(Debug)]
pub(super) struct BaselineFile {
    pub(super) manifest: u64,
    pub(super) overlay: BTreeMap<RelPath, Option<Record>>,
    pub(super) details: BaselineDetails,
}

impl Baseline {
    /// Sets one path, keeping the listing's differences true.
    pub(crate) fn set(&mut self, path: RelPath, record: Option<Record>) {
        if let Some(listing) = &mut self.details.listing {
            // `listed` is what the sandbox's listing says of the path: the difference that was noted, or else
            // absence if the baseline lacks the path. It is noted again unless it agrees with the new record.
            // A path with an old record and no noted difference needs no note: the listing has its old line,
            // so the next survey reports the path as soon as the sandbox differs from that line.
            let listed = listing.differences.remove(&path).or(self.tree.get(&path).is_none().then_some(None));
            if let Some(listed) =
                listed.filter(|listed| listed.map(|stat| stat.stamp()) != record.map(|record| record.sandbox))
            {
                listing.differences.insert(path.clone(), listed);
            }
        }
        if self.details.foreign.get(&path) != Some(&Foreign::Unopened) {
            self.details.foreign.remove(&path);
        }
        self.tree.set(path, record);
    }

    /// Forgets what a damaged sandbox's files and repositories hold, so that each is sent again or removed.
    ///
    /// A file that was filled with NUL bytes keeps its stamp, so not even those that look untouched are spared.
    pub(crate) fn distrust(&mut self, saved: &Saved) {
        let staged = self.tree.descendants(&RelPath::ROOT).into_iter();
        let files: Vec<_> = staged.filter(|(_, record)| record.entry != Entry::Dir).map(|(path, _)| path).collect();
        let entry = Entry::File(Digest::default(), Mode::Plain);
        let unknown = Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN };
        for (path, _) in saved.left_out.iter().filter(|(_, reason)| **reason == SkipReason::Damaged) {
            if self.tree.get(path).is_none() && self.tree.entry(&path.parent()) == Some(Entry::Dir) {
                // The host's file at this path may be ignored, and must not travel for being in the baseline.
                self.details.contested.insert(path.clone());
                self.set(path.clone(), Some(unknown));
            }
        }
        for path in files {
            self.set(path, Some(unknown));
        }
        for repo in self.details.repos.values_mut() {
            repo.is_seeded = false;
        }
    }

    fn note_ignored_additions(&mut self, entries: &BTreeMap<&RelPath, Option<Entry>>) {
        let is_file = |entry: Option<Entry>| entry.is_some_and(|entry| entry != Entry::Dir);
        let mut rules = None;
        for (path, _) in entries.iter().filter(|(path, new)| is_file(**new) && !is_file(self.tree.entry(path))) {
            let rules = rules.get_or_insert_with(|| Rules::new(self.details.rules.clone()));
            if rules.standing_within_repository(path, false) == Standing::Ignored {
                self.details.contested.insert((*path).clone());
            }
        }
    }

    /// Takes on the sandbox's bytes and tips as exported. Paths that are `skipped` keep their old entry.
    pub(crate) fn advance(&mut self, saved: &Saved, skipped: impl Fn(&RelPath) -> bool) {
        self.remember_filling(saved);
        self.details.listing = saved.listing.clone();
        self.details.epoch = saved.epoch;
        self.details.handback.keep_only(&skipped);
        if saved.proof != Proof::Damaged {
            self.details.volume.update(&saved.volume);
        }
        let mut entries: BTreeMap<_, _> = saved.changes.iter().map(|change| (&change.path, change.new)).collect();
        entries.retain(|path, _| !skipped(path));
        // A folder stays for as long as it holds a skipped path.
        for change in saved.changes.iter().filter(|change| change.old.is_some() && skipped(&change.path)) {
            for folder in change.path.ancestors() {
                entries.remove(&folder);
            }
        }
        self.note_ignored_additions(&entries);
        for (path, entry) in entries {
            let stamp = |entry| {
                if entry == Entry::Dir { Stamp::DIR } else { saved.stamps.get(path).copied().unwrap_or(Stamp::UNKNOWN) }
            };
            self.set(path.clone(), entry.map(|entry| Record { entry, sandbox: stamp(entry), host: Stamp::UNKNOWN }));
            if let Some(text) = saved.rule_files.get(path) {
                self.details.newer_rules.insert(path.clone(), text.clone());
            } else if is_rule_file(path.name()) {
                // It is gone, or is no longer a file.
                self.details.newer_rules.insert(path.clone(), Vec::new());
            }
        }
        for (path, stamp) in &saved.stamps {
            let is_change = saved.change_at(path).is_some();
            if let Some(record) = self.tree.get(path).filter(|_| !is_change) {
                self.set(path.clone(), Some(Record { sandbox: *stamp, ..record }));
            }
        }
        for repo in saved.repos.iter().filter(|repo| !skipped(&repo.path)) {
            let known = self.details.repos.entry(repo.path.clone()).or_default();
            known.state = repo.state.clone();
            known.followed_blobs = repo.followed_blobs.clone();
        }
    }
}
