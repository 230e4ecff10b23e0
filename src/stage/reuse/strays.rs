//! Deciding which of a reused folder's own paths stay, and which go.

use std::collections::{BTreeMap, BTreeSet};

use super::SourcePaths;
use crate::scan::{CACHE_TAG, Rules, Standing};
use crate::store::Foreign;
use crate::tree::{RelPath, SANDBOX_MARKER, Snapshot, Stat, is_reserved};

/// The source's paths and rules. The folder's own rule files have no say.
pub(super) struct Scope<'a> {
    pub(super) source: &'a SourcePaths<'a>,
    pub(super) rules: &'a Rules,
}

#[derive(Default)]
pub(super) struct Sorted {
    /// The ignored paths, and the folders that the source lacks on the way to them.
    pub(super) staying: BTreeMap<RelPath, Foreign>,
    /// None lies in another.
    pub(super) going: Vec<RelPath>,
    /// The folders that lose an entry, and may be read-only.
    pub(super) written: BTreeSet<RelPath>,
}

impl Scope<'_> {
    /// Whether what becomes of `folder` depends on what is in it.
    pub(super) fn needs_entries(&self, folder: &RelPath) -> bool {
        // A folder that goes may have read-only ones inside, which a plain `rm` fails on.
        let stays = !self.source.contains_key(folder) && self.may_stay(folder) && self.stays_whole(folder);
        !stays && !is_reserved(folder.name())
    }

    fn stays_whole(&self, folder: &RelPath) -> bool {
        // A volume's own `lost+found` is not ours to remove.
        folder.as_bytes() == b"lost+found" || (self.ignores(folder, true) && !self.rules.includes_below(folder))
    }

    fn ignores(&self, path: &RelPath, is_dir: bool) -> bool {
        self.rules.standing_within_repository(path, is_dir) == Standing::Ignored
    }

    /// Sorts the `entries` that are not among the `equal` ones.
    pub(super) fn sort(&self, entries: &BTreeMap<RelPath, Stat>, equal: &Snapshot) -> Sorted {
        let mut sorted = Sorted { staying: self.staying(entries), ..Sorted::default() };
        let mut going = BTreeSet::new();
        for (path, stat) in entries {
            let is_source_folder = stat.is_dir() && self.source.get(path).is_some_and(|source| source.is_dir());
            let is_kept = is_source_folder || equal.get(path).is_some() || sorted.staying.contains_key(path);
            if is_kept || path.as_bytes() == SANDBOX_MARKER.as_bytes() || is_in_unopened(&sorted.staying, path) {
                continue;
            }
            if stat.is_dir() && stat.mode & 0o700 != 0o700 {
                sorted.written.insert(path.clone());
            }
            if !path.ancestors().any(|folder| going.contains(&folder)) {
                sorted.written.extend(path.ancestors());
                going.insert(path.clone());
            }
        }
        sorted.going = going.into_iter().collect();
        sorted
    }

    fn staying(&self, entries: &BTreeMap<RelPath, Stat>) -> BTreeMap<RelPath, Foreign> {
        let mut staying = BTreeMap::new();
        for (path, stat) in entries.iter().filter(|(path, _)| !self.source.contains_key(path)) {
            if is_in_unopened(&staying, path) || !self.may_stay(path) {
                continue;
            }
            let foreign = match stat.is_dir() {
                true if self.is_ignored_git_folder(path) => Foreign::Unopened,
                true if self.stays_whole(path) || self.is_cache(path, entries) => Foreign::Unopened,
                true if self.ignores(path, true) => Foreign::Folder,
                false if self.ignores(path, false) => Foreign::File(stat.stamp()),
                _ => continue,
            };
            staying.insert(path.clone(), foreign);
            let on_the_way = path.ancestors().filter(|folder| !self.source.contains_key(folder));
            staying.extend(on_the_way.map(|folder| (folder, Foreign::Folder)));
        }
        staying
    }

    /// Nothing stays under a name of Git's or ours, nor in a folder whose place a file of the source takes.
    fn may_stay(&self, path: &RelPath) -> bool {
        let is_source_file = |folder: RelPath| self.source.get(&folder).is_some_and(|source| !source.is_dir());
        let has_free_name = !path.names().any(is_reserved) || self.is_ignored_git_folder(path);
        has_free_name && !path.ancestors().any(is_source_file)
    }

    /// Whether this is the `.git` of a clone in an ignored folder, which was opened only for an `--include`.
    fn is_ignored_git_folder(&self, path: &RelPath) -> bool {
        let folder = path.parent();
        let is_foreign = !folder.is_root() && !self.source.contains_key(&folder) && !folder.names().any(is_reserved);
        path.name() == b".git" && is_foreign && self.ignores(&folder, true)
    }

    fn is_cache(&self, folder: &RelPath, entries: &BTreeMap<RelPath, Stat>) -> bool {
        entries.contains_key(&folder.join(CACHE_TAG))
            && self.rules.standing_within_repository(folder, true) == Standing::InScope
            && !self.rules.unignores(folder)
    }
}

fn is_in_unopened(staying: &BTreeMap<RelPath, Foreign>, path: &RelPath) -> bool {
    path.ancestors().any(|folder| staying.get(&folder) == Some(&Foreign::Unopened))
}
