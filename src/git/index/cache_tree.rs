//! The `TREE` extension: the tree id of each folder that has not changed since Git last computed it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::record::take_until;
use super::{IndexEntry, State};
use crate::tree::{Digest, ObjectFormat, RelPath};

/// What Git has cached for a folder.
#[derive(Clone, Copy, Debug)]
struct Cached {
    /// Index records at any depth below the folder.
    records: usize,
    id: Digest,
}

#[derive(Debug)]
struct Folder {
    parent: Option<usize>,
    /// Its place in [`CacheTree::names`].
    name: Range<usize>,
    subfolders: usize,
    cached: Option<Cached>,
}

#[derive(Debug, Default)]
pub(super) struct CacheTree {
    /// Depth first, from the root.
    folders: Vec<Folder>,
    names: Vec<u8>,
    /// Positions in `folders`, sorted by parent and name.
    sorted: Vec<usize>,
}

impl CacheTree {
    pub(super) fn parse(mut rest: &[u8], format: ObjectFormat) -> Option<Self> {
        let mut tree = Self::default();
        // Each open folder, with how many of its subfolders are still to come.
        let mut open = vec![(None, 1)];
        while let Some((parent, awaited)) = open.pop() {
            if awaited == 0 {
                continue;
            }
            let name = take_until(&mut rest, 0)?;
            let records = take_until(&mut rest, b' ')?;
            let subfolders = number(take_until(&mut rest, b'\n')?)?;
            let cached = match records {
                [b'-', ..] => None,
                _ => Some(Cached { records: number(records)?, id: format.take_id(&mut rest)? }),
            };
            open.extend([(parent, awaited - 1), (Some(tree.push(parent, name, cached)), subfolders)]);
        }
        let mut sorted: Vec<_> = (0..tree.folders.len()).collect();
        sorted.sort_unstable_by_key(|&at| tree.key(at));
        rest.is_empty().then_some(Self { sorted, ..tree })
    }

    /// The extension for `entries`, which are sorted by path.
    pub(super) fn build(entries: &[IndexEntry<'_>], ids: &BTreeMap<RelPath, Digest>) -> Vec<u8> {
        let mut tree = Self::default();
        // Each folder to visit: its parent, its name, its path with a closing slash, and its entries.
        let mut pending: Vec<(_, &[u8], &[u8], _)> = vec![(None, b"", b"", entries)];
        while let Some((parent, name, prefix, entries)) = pending.pop() {
            // A tree leaves out what is only announced, so its id would not stand for these records.
            let complete = || entries.iter().all(|entry| entry.state != State::IntentToAdd);
            let id = ids.get(prefix.strip_suffix(b"/").unwrap_or(prefix)).filter(|_| complete());
            let folder = tree.push(parent, name, id.map(|&id| Cached { records: entries.len(), id }));
            for run in entries.chunk_by(|a, b| subfolder(a.path, prefix) == subfolder(b.path, prefix)).rev() {
                if let Some(name) = subfolder(run[0].path, prefix) {
                    pending.push((Some(folder), name, &run[0].path[..=prefix.len() + name.len()], run));
                }
            }
        }
        tree.encode_without([])
    }

    pub(super) fn id(&self, folder: &RelPath) -> Option<Digest> {
        let at = folder.names().try_fold(0, |parent, name| self.child(parent, name))?;
        Some(self.folders.get(at)?.cached?.id)
    }

    /// Each folder whose id is cached.
    pub(super) fn ids(&self) -> BTreeMap<RelPath, Digest> {
        let mut paths: Vec<RelPath> = Vec::new();
        for folder in &self.folders {
            let name = &self.names[folder.name.clone()];
            paths.push(folder.parent.map_or(RelPath::ROOT, |parent| paths[parent].join(name)));
        }
        paths.into_iter().zip(&self.folders).filter_map(|(path, folder)| Some((path, folder.cached?.id))).collect()
    }

    /// The extension's bytes, with nothing cached for the folders that lead to `changed` paths.
    pub(super) fn encode_without<'a>(&self, changed: impl IntoIterator<Item = &'a RelPath>) -> Vec<u8> {
        let mut cached: Vec<_> = self.folders.iter().map(|folder| folder.cached).collect();
        for path in changed {
            let mut names = path.names();
            for at in std::iter::successors(Some(0), |&parent| self.child(parent, names.next()?)) {
                cached[at] = None;
            }
        }
        let mut out = Vec::new();
        for (folder, cached) in self.folders.iter().zip(cached) {
            out.extend_from_slice(&self.names[folder.name.clone()]);
            let records = cached.map_or(-1, |cached| cached.records as i64);
            out.extend_from_slice(format!("\0{records} {}\n", folder.subfolders).as_bytes());
            out.extend(cached.iter().flat_map(|cached| cached.id.as_bytes()));
        }
        out
    }

    fn push(&mut self, parent: Option<usize>, name: &[u8], cached: Option<Cached>) -> usize {
        if let Some(parent) = parent {
            self.folders[parent].subfolders += 1;
        }
        let start = self.names.len();
        self.names.extend_from_slice(name);
        self.folders.push(Folder { parent, name: start..self.names.len(), subfolders: 0, cached });
        self.folders.len() - 1
    }

    fn key(&self, at: usize) -> (Option<usize>, &[u8]) {
        (self.folders[at].parent, &self.names[self.folders[at].name.clone()])
    }

    fn child(&self, parent: usize, name: &[u8]) -> Option<usize> {
        let found = self.sorted.binary_search_by_key(&(Some(parent), name), |&at| self.key(at));
        found.ok().map(|found| self.sorted[found])
    }
}

/// The folder directly below `prefix` in which `path` lies.
fn subfolder<'a>(path: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    take_until(&mut path.get(prefix.len()..)?, b'/')
}

fn number(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok()?.parse().ok()
}
