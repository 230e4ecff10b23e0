//! Folder renames: a file added to a folder that the other side moved away is a conflict, as in Git.
//!
//! Git knows a folder only by its files. So a folder counts as gone once they are, whatever empty folders or ignored
//! files keep it on disk.

use std::collections::{BTreeMap, BTreeSet};

use super::renames::Renames;
use super::{ConflictKind, Planner, file};
use crate::error::Result;
use crate::tree::{Change, Entry, RelPath, beneath};

/// Folders that one side emptied and the other put a file directly into.
#[derive(Default)]
pub(super) struct Vacated {
    folders: BTreeSet<RelPath>,
    /// The other side's new files, at any depth below them.
    newcomers: BTreeSet<RelPath>,
}

impl Vacated {
    pub(super) fn is_empty(&self) -> bool {
        self.folders.is_empty()
    }

    /// Whether `path` lies below one of the folders.
    pub(super) fn holds(&self, path: &RelPath) -> bool {
        path.ancestors().any(|folder| self.folders.contains(&folder))
    }

    /// Forgets the folders that are still in use, because the side that emptied them also added to them.
    pub(super) fn forget_refilled(&mut self, changes: &[Change]) {
        for folder in added(changes).flat_map(RelPath::ancestors) {
            self.folders.remove(&folder);
        }
    }

    /// For each folder, how many of its files went to which other folder.
    fn votes(&self, renames: &Renames) -> BTreeMap<RelPath, BTreeMap<RelPath, usize>> {
        let mut votes: BTreeMap<_, BTreeMap<_, usize>> = BTreeMap::new();
        for (path, (to, _)) in renames {
            let mut from = path.parent();
            let mut to = to.parent();
            while self.folders.contains(&from) || self.holds(&from) {
                if from == path.parent() || self.folders.contains(&from) {
                    *votes.entry(from.clone()).or_default().entry(to.clone()).or_default() += 1;
                }
                // A move speaks for the folders above it for as long as the names agree.
                if from.name() != to.name() {
                    break;
                }
                from = from.parent();
                to = to.parent();
            }
        }
        votes
    }
}

fn added(changes: &[Change]) -> impl Iterator<Item = &RelPath> {
    changes.iter().filter(|change| file(change.old).is_none() && file(change.new).is_some()).map(|change| &change.path)
}

/// Whether no destination has more votes than every other.
fn is_split(votes: &BTreeMap<RelPath, usize>) -> bool {
    let most = votes.values().max();
    votes.values().filter(|count| Some(*count) == most).count() > 1
}

impl Planner<'_> {
    /// The sandbox's new files are in these folders, and none of the staged ones is there on the host.
    pub(super) fn vacated_by_host(&self, changes: &[Change]) -> Result<Vacated> {
        let mut vacated = Vacated::default();
        for folder in added(changes).map(RelPath::parent).collect::<BTreeSet<_>>() {
            if self.is_emptied(&folder, |path| Ok(!self.sides.host_has(path)?))? {
                vacated.folders.insert(folder);
            }
        }
        vacated.newcomers = added(changes).filter(|path| vacated.holds(path)).cloned().collect();
        Ok(vacated)
    }

    /// The sandbox left no file in these folders, and the host has new ones there.
    pub(super) fn vacated_by_sandbox(&self) -> Result<Vacated> {
        let mut vacated = Vacated::default();
        let deleted = self.open.iter().filter(|(_, versions)| versions.sandbox.is_none());
        for folder in deleted.flat_map(|(path, _)| path.ancestors()).collect::<BTreeSet<_>>() {
            let is_gone = beneath(&self.open, &folder).all(|(_, versions)| versions.sandbox.is_none())
                && self.is_emptied(&folder, |path| Ok(self.open.contains_key(path)))?;
            if !is_gone || self.sides.host(&folder)? != Some(Entry::Dir) {
                continue;
            }
            let is_new = |child: &RelPath| self.sides.base(child).is_ok_and(|entry| file(entry).is_none());
            let is_file = |child: &RelPath| self.sides.host_has(child).unwrap_or(false);
            if self.sides.host_children(&folder)?.iter().any(|child| is_new(child) && is_file(child)) {
                let changes = self.sides.host_changes(&folder)?;
                if added(&changes).any(|path| path.parent() == folder) {
                    vacated.newcomers.extend(added(&changes).cloned());
                    vacated.folders.insert(folder);
                }
            }
        }
        Ok(vacated)
    }

    /// Whether files were staged below `folder`, and every one `is_gone`.
    fn is_emptied(&self, folder: &RelPath, is_gone: impl Fn(&RelPath) -> Result<bool>) -> Result<bool> {
        if folder.is_root() || self.sides.base(folder)? != Some(Entry::Dir) {
            return Ok(false);
        }
        let mut folders = vec![folder.clone()];
        let mut had_files = false;
        while let Some(folder) = folders.pop() {
            for (path, entry) in self.sides.base_children(&folder)? {
                match entry {
                    Entry::Dir => folders.push(path),
                    _ if is_gone(&path)? => had_files = true,
                    _ => return Ok(false),
                }
            }
        }
        Ok(had_files)
    }

    /// Flags the newcomers in folders that `renames` moved. Every policy leaves such a file where it was put.
    pub(super) fn flag_newcomers(&mut self, vacated: &Vacated, renames: &Renames) {
        let votes = vacated.votes(renames);
        // Git also gives up on a folder when one inside it went to several places in equal parts.
        let split = votes.iter().filter(|(_, votes)| is_split(votes)).flat_map(|(folder, _)| folder.ancestors());
        let moved: BTreeSet<_> =
            split.filter(|folder| vacated.folders.contains(folder)).chain(votes.keys().cloned()).collect();
        for path in &vacated.newcomers {
            if path.ancestors().any(|folder| moved.contains(&folder)) {
                self.conflict(path, ConflictKind::FolderRenamed);
            }
        }
    }
}
