//! How the host differs from what a sandbox was last sent, judged by stamps alone.

use std::collections::{BTreeSet, HashMap};

use super::send_files::FileOutcome;
use crate::sandbox::Removal;
use crate::scan::Walk;
use crate::store::SentNotes;
use crate::tree::{Entry, Record, RelPath, Snapshot, Stamp, Stat};

pub(super) struct Difference<'a> {
    /// The folders that the baseline lacks.
    pub(super) folders: Vec<&'a (RelPath, Stat)>,
    /// Files and links whose stamp is not the baseline's. Their content may still be the same.
    pub(super) files: Vec<&'a (RelPath, Stat)>,
    /// The baseline's paths that the host no longer has in scope, sorted.
    pub(super) gone: Vec<RelPath>,
}

impl<'a> Difference<'a> {
    pub(super) fn between(walk: &'a Walk, staged: &Snapshot) -> Self {
        let _span = tracing::debug_span!("compare").entered();
        let mut unseen = HashMap::with_capacity(staged.size_hint());
        unseen.extend(staged.iter().map(|(path, record)| (path, host_stamp(record))));

        let mut folders = Vec::new();
        let mut files = Vec::new();
        for entry @ (path, stat) in &walk.entries {
            let staged_stamp = unseen.remove(path.as_bytes());
            if staged_stamp == Some(stat.stamp()) {
                continue;
            }
            if stat.is_dir() {
                folders.push(entry);
            } else {
                files.push(entry);
            }
        }

        let mut gone: Vec<_> = unseen.into_keys().filter_map(|path| RelPath::new(path).ok()).collect();
        // A path that the walk had to leave out may still exist.
        gone.retain(|path| !walk.left_out.iter().any(|(unknown, _)| path.starts_with(unknown)));
        gone.sort();
        Self { folders, files, gone }
    }

    /// Notes the paths that are about to be replaced or removed. `outcomes` has one item for each of `files`.
    pub(super) fn note_in(&self, notes: &mut SentNotes, outcomes: &[FileOutcome]) {
        let mut note = |path: &RelPath, entry| notes.paths.entry(path.clone()).or_default().extend(entry);
        for path in &self.gone {
            note(path, None);
        }
        for (path, _) in &self.folders {
            note(path, Some(Entry::Dir));
        }
        for ((path, _), outcome) in self.files.iter().zip(outcomes) {
            if let FileOutcome::Sent(entry, _) = outcome {
                note(path, Some(*entry));
            }
        }
    }

    /// What must go from the sandbox before the new paths can arrive, including `stale_git_paths`.
    pub(super) fn removal(&self, staged: &Snapshot, stale_git_paths: Vec<RelPath>) -> Removal {
        let mut trees = stale_git_paths;
        let mut empty_folders = Vec::new();
        for path in self.gone.iter().rev() {
            if staged.entry(path) == Some(Entry::Dir) {
                empty_folders.push(path.clone());
            } else {
                trees.push(path.clone());
            }
        }
        let folders = paths_of(&self.folders);
        let files = paths_of(&self.files);
        // Each folder on the way to a touched path must be a real one, so that nothing is reached through a link.
        let touched = [&folders, &files, &trees, &empty_folders].into_iter().flatten();
        let mut real_folders: BTreeSet<_> = touched.flat_map(RelPath::ancestors).collect();
        real_folders.extend(folders);
        Removal { not_folders: real_folders.into_iter().collect(), not_files: files, trees, empty_folders }
    }
}

fn host_stamp(record: Record) -> Stamp {
    if record.entry == Entry::Dir { Stamp::DIR } else { record.host }
}

fn paths_of(entries: &[&(RelPath, Stat)]) -> Vec<RelPath> {
    entries.iter().map(|(path, _)| path.clone()).collect()
}
