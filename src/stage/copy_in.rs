//! `--copy-in`: sending ignored paths one way.
//!
//! They are not in the baseline's tree, so no export opens them. They are never merged either, and so are not hashed:
//! their stamps on the host alone say whether to send them again.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;

use rayon::prelude::*;

use super::difference::Difference;
use super::reflink::Reflinker;
use super::send_files::{FileOutcome, with_copiers};
use super::source::StagedFiles;
use crate::control::Meter;
use crate::error::Result;
use crate::report::{Action, FileChange, WorkspacePath};
use crate::sandbox::{Removal, Sink};
use crate::scan::Copies;
use crate::store::{Baseline, Foreign, RunDir};
use crate::tree::{Digest, Entry, FileType, Mode, Omission, Record, RelPath, SkipReason, Snapshot, Stamp, Stat};

/// A file up to this size is read whole, so that it cannot shrink while it is being sent.
const LARGEST_BUFFERED: u64 = 8 << 20;

/// What one delivery does about the copies.
pub(super) struct CopyPlan<'a> {
    pub(super) found: &'a Copies,
    pub(super) difference: Difference<'a>,
    /// Those that the sandbox was sent before.
    pub(super) held: Snapshot,
    /// The same, with those that are gone from the host.
    earlier: Snapshot,
}

impl<'a> CopyPlan<'a> {
    pub(super) fn new(found: &'a Copies, dir: &RunDir, old: &Baseline, source: &StagedFiles) -> Self {
        let mut held = if old.details.copied_in.is_empty() { Snapshot::default() } else { dir.copies() };
        for top in found.tops.difference(&old.details.copied_in) {
            for (path, _) in held.descendants(top) {
                held.set(path, None);
            }
            held.set(top.clone(), None);
        }
        let mut difference = Difference::between(&found.walk, &held);
        let earlier = held.clone();
        for path in &difference.gone {
            held.set(path.clone(), None);
        }
        // What the host still has is only no longer ignored, and is the source's business now.
        difference.gone.retain(|path| matches!(source.root().stat(path), Ok(None)) && !source.is_committed(path));
        let mut plan = Self { found, difference, held, earlier };
        plan.add_folders_above();
        plan
    }

    /// No export looks at copies, so a program may have removed any of their folders unseen, or made a link of it.
    fn add_folders_above(&mut self) {
        if self.held.size_hint() == 0 {
            return;
        }
        let Difference { folders, files, .. } = &mut self.difference;
        let mut needed: HashSet<_> = folders.iter().chain(&*files).flat_map(|(path, _)| path.ancestors()).collect();
        needed.extend(folders.iter().map(|(path, _)| path.clone()));
        *folders =
            self.found.walk.entries.iter().filter(|(path, stat)| stat.is_dir() && needed.contains(path)).collect();
    }

    /// Adds to `removal` what must go before the copies arrive.
    pub(super) fn amend(&self, mut removal: Removal) -> Removal {
        let own = self.difference.removal(&self.earlier, Vec::new());
        let not_folders: BTreeSet<_> = removal.not_folders.into_iter().chain(own.not_folders).collect();
        removal.not_folders = not_folders.into_iter().collect();
        removal.not_files.extend(own.not_files);
        removal.trees.extend(own.trees);
        // A staged folder that goes may hold copies, and never the other way round.
        removal.empty_folders.splice(..0, own.empty_folders);
        removal
    }

    /// Gives one outcome for each of `difference.files`.
    pub(super) fn send(&self, source: &StagedFiles, sink: &dyn Sink, meter: &Meter) -> Result<Vec<FileOutcome>> {
        let files = &self.difference.files;
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let sender = CopySender { source, sink, meter, reflinker: Reflinker::default() };
        let outcomes = files.par_iter().map_init(Vec::new, |buffer, (path, stat)| sender.send(path, stat, buffer));
        with_copiers(files.len(), || outcomes.collect())
    }

    /// Notes in `new` what the sandbox has now. Gives the list of its copies, and those that could not be sent.
    pub(super) fn record(&self, outcomes: &[FileOutcome], new: &mut Baseline) -> (Snapshot, Vec<Omission>) {
        let (mut held, mut left_out) = (self.held.clone(), self.found.walk.left_out.clone());
        for (path, _) in &self.difference.folders {
            held.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::DIR, host: Stamp::DIR }));
        }
        for ((path, _), outcome) in self.difference.files.iter().zip(outcomes) {
            let FileOutcome::Sent(entry, stat) = outcome else {
                left_out
                    .extend(matches!(outcome, FileOutcome::Unreadable).then(|| (path.clone(), SkipReason::Unreadable)));
                continue;
            };
            held.set(
                path.clone(),
                Some(Record { entry: *entry, sandbox: Stamp::UNKNOWN, host: self.found.walk.stamp(stat) }),
            );
        }
        let Baseline { tree, details } = new;
        // A path that is no longer named may still hold the host's bytes, so it stays one way until it is staged or removed.
        details.copied_in.extend(self.found.tops.iter().cloned());
        details.copied_in.retain(|top| tree.get(top).is_none() && self.difference.gone.binary_search(top).is_err());
        for folder in &self.found.way {
            details.foreign.entry(folder.clone()).or_insert(Foreign::Folder);
        }
        (if held.overlay.is_empty() { held } else { held.compacted() }, left_out)
    }

    /// One row for each named path at or below which something is sent or removed.
    pub(super) fn changes(&self, old: &Baseline) -> Vec<FileChange> {
        let Difference { folders, files, gone } = &self.difference;
        let (before, now) = (&old.details.copied_in, &self.found.tops);
        let touched = folders.iter().chain(files).map(|(path, _)| path).chain(gone);
        let top_of = |path: &RelPath| {
            path.ancestors().chain([path.clone()]).find(|top| now.contains(top) || before.contains(top))
        };
        let row = |top: RelPath| {
            let action = match (before.contains(&top), now.contains(&top)) {
                (false, _) => Action::Added,
                (true, true) => Action::Modified,
                (true, false) => Action::Deleted,
            };
            FileChange { path: WorkspacePath::of(&top), action }
        };
        touched.filter_map(top_of).collect::<BTreeSet<_>>().into_iter().map(row).collect()
    }
}

struct CopySender<'a> {
    source: &'a StagedFiles<'a>,
    sink: &'a dyn Sink,
    meter: &'a Meter<'a>,
    reflinker: Reflinker,
}

impl CopySender<'_> {
    fn send(&self, path: &RelPath, stat: &Stat, buffer: &mut Vec<u8>) -> Result<FileOutcome> {
        if stat.file_type() == FileType::Link {
            return match self.source.read_link(path) {
                Ok(target) => {
                    self.sink.link(path, &target).map(|()| FileOutcome::Sent(Entry::Link(Digest::default()), *stat))
                }
                Err(error) => FileOutcome::of_read_error(self.source, path, error),
            };
        }
        let (file, stat) = match self.source.open(path) {
            Ok(opened) => opened,
            Err(error) => return FileOutcome::of_read_error(self.source, path, error),
        };
        let (mode, mut content) = (stat.mode & 0o777, self.meter.reading(file).take(stat.size));
        if self.reflinker.make(self.source, self.sink, path, &stat)?.is_some() {
            self.meter.add(stat.size.try_into().unwrap_or(usize::MAX))?;
        } else if stat.size > LARGEST_BUFFERED {
            self.sink.file(path, mode, stat.size, &mut content)?;
        } else {
            buffer.clear();
            buffer.reserve(stat.size as usize);
            if let Err(error) = content.read_to_end(buffer) {
                return FileOutcome::of_read_error(self.source, path, error);
            }
            self.sink.file(path, mode, buffer.len() as u64, &mut &buffer[..])?;
        }
        Ok(FileOutcome::Sent(Entry::File(Digest::default(), Mode::from_bits(stat.mode)), stat))
    }
}
