//! Making the baseline describe what was sent, and checking that all of it arrived.

use std::collections::{BTreeMap, HashSet};

use super::difference::Difference;
use super::send_files::FileOutcome;
use crate::error::{Error, Reason, Result};
use crate::intake::Survey;
use crate::merge::file;
use crate::plan::unstamped;
use crate::report::{Action, FileChange, WorkspacePath};
use crate::scan::Walk;
use crate::store::{Baseline, Foreign, Listing, Modes};
use crate::tree::{Digest, Entry, Mode, Omission, Record, RelPath, SkipReason, Stamp, Time};

/// What was sent to a sandbox, and what was removed from it.
pub(super) struct Upload<'a> {
    folders: Vec<&'a RelPath>,
    /// Files and links, each with its size.
    files: Vec<(&'a RelPath, u64)>,
    removed: &'a [RelPath],
    /// The host's paths that could not be sent.
    pub(super) left_out: Vec<Omission>,
    /// The ignored files that turned out to hold secrets.
    pub(super) kept_home: Vec<RelPath>,
}

impl<'a> Upload<'a> {
    /// Makes `baseline` describe the bytes that were sent. `outcomes` has one item for each of `difference.files`.
    pub(super) fn record(
        difference: &'a Difference,
        outcomes: Vec<FileOutcome>,
        walk: &Walk,
        baseline: &mut Baseline,
    ) -> Self {
        let mut upload = Self {
            folders: Vec::new(),
            files: Vec::new(),
            removed: &difference.gone,
            left_out: walk.left_out.clone(),
            kept_home: Vec::new(),
        };
        for path in &difference.gone {
            baseline.set(path.clone(), None);
        }
        // The run's notes have these paths by now.
        baseline.details.contested.clear();
        for (path, _) in &difference.folders {
            baseline.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::DIR, host: Stamp::DIR }));
            upload.folders.push(path);
        }
        for ((path, _), outcome) in difference.files.iter().zip(outcomes) {
            upload.record_file(path, outcome, walk, baseline);
        }
        if baseline.tree.manifest.is_empty() {
            baseline.tree = baseline.tree.compacted();
        }
        upload
    }

    fn record_file(&mut self, path: &'a RelPath, outcome: FileOutcome, walk: &Walk, baseline: &mut Baseline) {
        match outcome {
            FileOutcome::Sent(entry, stat) => {
                baseline.set(path.clone(), Some(Record { entry, sandbox: Stamp::UNKNOWN, host: walk.stamp(&stat) }));
                self.files.push((path, stat.size));
            }
            FileOutcome::Unchanged(stat) => {
                let record = baseline.tree.get(path).map(|record| Record { host: walk.stamp(&stat), ..record });
                baseline.tree.set(path.clone(), record);
            }
            FileOutcome::Unreadable => self.left_out.push((path.clone(), SkipReason::Unreadable)),
            FileOutcome::Secret => self.kept_home.push(path.clone()),
            FileOutcome::Vanished => {}
        }
    }

    /// Every path that was sent or removed.
    pub(super) fn touched_paths(&self) -> Vec<RelPath> {
        let folders = self.folders.iter().copied();
        let files = self.files.iter().map(|(path, _)| *path);
        folders.chain(files).chain(self.removed).cloned().collect()
    }

    /// The files that were sent or removed, for a sandbox that held `old`.
    pub(super) fn changes(&self, old: &Baseline) -> Vec<FileChange> {
        let was_file = |path: &RelPath| file(old.tree.entry(path)).is_some();
        let sent =
            self.files.iter().map(|(path, _)| (*path, if was_file(path) { Action::Modified } else { Action::Added }));
        let replaced = self.folders.iter().copied();
        let removed =
            self.removed.iter().chain(replaced).filter(|path| was_file(path)).map(|path| (path, Action::Deleted));
        let sorted: BTreeMap<_, _> = removed.chain(sent).collect();
        sorted.into_iter().map(|(path, action)| FileChange { path: WorkspacePath::of(path), action }).collect()
    }

    /// Gives up the files that are `unwritten` or did not arrive, so that another delivery from `baseline` sends them.
    ///
    /// Gives whether there were any.
    pub(super) fn give_up_missing(&mut self, unwritten: &[RelPath], survey: &Survey, baseline: &mut Baseline) -> bool {
        let unwritten: HashSet<_> = unwritten.iter().collect();
        let count = self.files.len();
        self.files.retain(|(path, size)| {
            let stat = survey.findings.entries.get(*path).copied().flatten();
            let has_arrived = stat.is_some_and(|stat| stat.size == *size) && !unwritten.contains(path);
            if !has_arrived {
                baseline.tree.set((*path).clone(), Some(unstamped(Entry::File(Digest::default(), Mode::Plain))));
            }
            has_arrived
        });
        self.files.len() < count
    }

    /// The listing that the sandbox kept before this delivery, for a `survey` of the touched paths alone.
    pub(super) fn earlier_listing(&self, survey: &Survey, baseline: &Baseline) -> Option<Listing> {
        let mut listing = baseline.details.listing.clone()?;
        // Every other touched path has a new line by now, which the next survey reports.
        for path in self.removed.iter().filter(|path| is_folder_in(survey, path)) {
            listing.differences.entry(path.clone()).or_insert(survey.findings.entries.get(path).copied().flatten());
        }
        Some(listing)
    }

    /// Checks that everything arrived, and notes the stamps that it has in the sandbox.
    ///
    /// A delivery that was `sealed` has shown that its files arrived. One that has changed since is the sandbox's work,
    /// and keeps a stamp that makes the next export read it.
    pub(super) fn confirm(&self, survey: &Survey, sealed: Option<Time>, baseline: &mut Baseline) -> Result<()> {
        baseline.details.listing = survey.listing.clone();
        baseline.details.epoch = survey.epoch;
        baseline.details.volume.update(&survey.health.volume);
        for path in &self.folders {
            // A survey need not mention a folder that is as the baseline says.
            if survey.findings.entries.contains_key(*path) && !is_folder_in(survey, path) {
                return Err(did_not_arrive(path));
            }
        }
        for (path, size) in &self.files {
            let stat = survey.findings.entries.get(*path).copied().flatten();
            let is_written_since = |sealed| stat.is_none_or(|stat| stat.ctime > sealed);
            if !sealed.is_some_and(is_written_since) {
                confirm_file(path, *size, survey, baseline)?;
            }
        }
        for path in self.removed {
            // A removed folder survives if it holds ignored files. It must not come back to the host as a new one.
            if is_folder_in(survey, path) {
                baseline.details.foreign.insert(path.clone(), Foreign::Folder);
            }
        }
        Ok(())
    }
}

fn confirm_file(path: &RelPath, size: u64, survey: &Survey, baseline: &mut Baseline) -> Result<()> {
    if let Some(Some(stat)) = survey.findings.entries.get(path)
        && stat.size == size
        && let Some(record) = baseline.tree.get(path)
    {
        if matches!(record.entry, Entry::File(_, sent) if sent != Mode::from_bits(stat.mode)) {
            baseline.details.volume.modes = Modes::Fixed;
        }
        baseline.set(path.clone(), Some(Record { sandbox: stat.stamp_before(survey.start), ..record }));
        return Ok(());
    }
    Err(did_not_arrive(path))
}

fn is_folder_in(survey: &Survey, path: &RelPath) -> bool {
    matches!(survey.findings.entries.get(path), Some(Some(stat)) if stat.is_dir())
}

fn did_not_arrive(path: &RelPath) -> Error {
    Error::new(Reason::TransferDropped, format!("{path} did not arrive whole in the sandbox"))
}
