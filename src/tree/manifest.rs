//! The list of staged paths: a flat table that is searched in place, and the changes laid over it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::path::split;
use super::{Digest, Entry, RelPath, Stamp, beneath};

const MAGIC: &[u8; 8] = b"CBMANI01";
const HEADER: usize = 24;
/// Path end (4), Git mode (4), digest (20), sandbox stamp (8), host stamp (8).
const ROW: usize = 44;

/// What the baseline knows about one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) entry: Entry,
    /// The sandbox's file holds `entry` while it has this stamp.
    pub(crate) sandbox: Stamp,
    /// The same for the host's file.
    pub(crate) host: Stamp,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the manifest is damaged or has an unknown version")]
pub(crate) struct BadManifest;

/// Records sorted by folder and then by name, so that a folder's entries are adjacent.
#[derive(Debug)]
pub(crate) struct Manifest {
    bytes: Vec<u8>,
    rows: usize,
}

impl Manifest {
    fn build(mut records: Vec<(&[u8], Record)>) -> Self {
        // This sort is quick on rows that are nearly in order, as those of an earlier manifest are.
        records.sort_by_key(|(path, _)| split(path));
        let names: usize = records.iter().map(|(path, _)| path.len()).sum();
        let mut bytes = Vec::with_capacity(HEADER + records.len() * ROW + names);
        bytes.extend(MAGIC);
        bytes.extend([0; 8]);
        bytes.extend((records.len() as u64).to_le_bytes());
        let mut end = 0u32;
        for (path, record) in &records {
            end = end.saturating_add(path.len() as u32);
            let (mode, digest) = record.entry.to_git();
            bytes.extend(end.to_le_bytes());
            bytes.extend(mode.to_le_bytes());
            bytes.extend(digest.content_bytes());
            bytes.extend(record.sandbox.0.to_le_bytes());
            bytes.extend(record.host.0.to_le_bytes());
        }
        for (path, _) in &records {
            bytes.extend(*path);
        }
        let sum = xxh3_64(&bytes[16..]);
        bytes[8..16].copy_from_slice(&sum.to_le_bytes());
        Self { bytes, rows: records.len() }
    }

    /// Checks the checksum and the frame. Rows are decoded when they are read.
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Result<Self, BadManifest> {
        if bytes.len() < HEADER || !bytes.starts_with(MAGIC) {
            return Err(BadManifest);
        }
        let rows = usize::try_from(u64::from_le_bytes(field(&bytes, 16))).map_err(|_| BadManifest)?;
        // A fuzzer cannot guess the checksum, and must reach the code behind it.
        let intact = cfg!(fuzzing) || u64::from_le_bytes(field(&bytes, 8)) == xxh3_64(&bytes[16..]);
        if intact && rows <= (bytes.len() - HEADER) / ROW { Ok(Self { bytes, rows }) } else { Err(BadManifest) }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn checksum(&self) -> u64 {
        u64::from_le_bytes(field(&self.bytes, 8))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    fn path(&self, row: usize) -> &[u8] {
        let end = |row: usize| u32::from_le_bytes(field(&self.bytes, HEADER + row * ROW)) as usize;
        let names = &self.bytes[HEADER + self.rows * ROW..];
        names.get(row.checked_sub(1).map_or(0, end)..end(row)).unwrap_or_default()
    }

    fn record(&self, row: usize) -> Record {
        let row = &self.bytes[HEADER + row * ROW..];
        let stamp = |at| Stamp(u64::from_le_bytes(field(row, at)));
        let entry = Entry::from_git(u32::from_le_bytes(field(row, 4)), Digest::Sha1(field(row, 8)));
        Record { entry: entry.unwrap_or(Entry::Dir), sandbox: stamp(28), host: stamp(36) }
    }

    /// The first row for which `before` is false.
    fn partition(&self, before: impl Fn((&[u8], &[u8])) -> bool) -> usize {
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            if before(split(self.path(middle))) { low = middle + 1 } else { high = middle }
        }
        low
    }

    fn get(&self, path: &[u8]) -> Option<Record> {
        let key = split(path);
        let row = self.partition(|row| row < key);
        (row < self.rows && self.path(row) == path).then(|| self.record(row))
    }

    fn children(&self, folder: &[u8]) -> Range<usize> {
        self.partition(|(parent, _)| parent < folder)..self.partition(|(parent, _)| parent <= folder)
    }
}

fn is_path(bytes: &[u8]) -> bool {
    !bytes.is_empty() && RelPath::check(bytes).is_ok()
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

/// A manifest and the changes since it was built, read as one tree.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub(crate) manifest: Arc<Manifest>,
    /// `None` hides a path of the manifest.
    pub(crate) overlay: BTreeMap<RelPath, Option<Record>>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl Snapshot {
    /// The tree with just these paths, each of which occurs once.
    pub(crate) fn of(records: Vec<(&[u8], Record)>) -> Self {
        Self { manifest: Arc::new(Manifest::build(records)), overlay: BTreeMap::new() }
    }

    pub(crate) fn get(&self, path: &RelPath) -> Option<Record> {
        self.overlay.get(path).copied().unwrap_or_else(|| self.manifest.get(path.as_bytes()))
    }

    /// The same tree, with nothing laid over its manifest.
    pub(crate) fn compacted(&self) -> Self {
        Self::of(self.iter().collect())
    }

    /// The same tree, in which every file of the host's is read again.
    pub(crate) fn without_host_stamps(&self) -> Self {
        let forget = |record: Record| Record {
            host: if record.entry == Entry::Dir { Stamp::DIR } else { Stamp::UNKNOWN },
            ..record
        };
        Self::of(self.iter().map(|(path, record)| (path, forget(record))).collect())
    }

    /// No fewer than the paths in the tree.
    pub(crate) fn size_hint(&self) -> usize {
        self.manifest.rows + self.overlay.len()
    }

    pub(crate) fn entry(&self, path: &RelPath) -> Option<Entry> {
        if path.is_root() { Some(Entry::Dir) } else { self.get(path).map(|record| record.entry) }
    }

    pub(crate) fn set(&mut self, path: RelPath, record: Option<Record>) {
        if self.manifest.get(path.as_bytes()) == record {
            self.overlay.remove(&path);
        } else {
            self.overlay.insert(path, record);
        }
    }

    /// The names in `folder`, sorted.
    pub(crate) fn children(&self, folder: &RelPath) -> Vec<(&[u8], Record)> {
        let rows = self.manifest.children(folder.as_bytes());
        let listed = rows.map(|row| (split(self.manifest.path(row)).1, self.manifest.record(row)));
        let mut changed =
            beneath(&self.overlay, folder).filter(|(path, _)| split(path.as_bytes()).0 == folder.as_bytes()).peekable();
        if changed.peek().is_none() {
            return listed.collect();
        }
        let mut all: BTreeMap<_, _> = listed.map(|(name, record)| (name, Some(record))).collect();
        all.extend(changed.map(|(path, record)| (path.name(), *record)));
        all.into_iter().filter_map(|(name, record)| Some((name, record?))).collect()
    }

    /// Everything strictly below `folder`, in no set order.
    pub(crate) fn descendants(&self, folder: &RelPath) -> Vec<(RelPath, Record)> {
        let mut found = Vec::new();
        let mut folders = vec![folder.clone()];
        while let Some(folder) = folders.pop() {
            for (name, record) in self.children(&folder).into_iter().filter(|(name, _)| is_path(name)) {
                let path = folder.join(name);
                if record.entry == Entry::Dir {
                    folders.push(path.clone());
                }
                found.push((path, record));
            }
        }
        found
    }

    /// Every path's bytes and record, in no set order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], Record)> {
        let listed = (0..self.manifest.rows).map(|row| (self.manifest.path(row), self.manifest.record(row)));
        let changed = self.overlay.iter().filter_map(|(path, record)| Some((path.as_bytes(), (*record)?)));
        listed.filter(|(path, _)| !self.overlay.contains_key(*path)).chain(changed)
    }

    /// Every folder, the root included.
    pub(crate) fn folders(&self) -> Vec<RelPath> {
        let rows = (0..self.manifest.rows).filter(|&row| self.manifest.record(row).entry == Entry::Dir);
        let listed =
            rows.filter_map(|row| RelPath::new(self.manifest.path(row)).ok()).filter(|p| !self.overlay.contains_key(p));
        let changed = self.overlay.iter().filter(|(_, record)| record.is_some_and(|r| r.entry == Entry::Dir));
        [RelPath::ROOT].into_iter().chain(listed).chain(changed.map(|(path, _)| path.clone())).collect()
    }
}

#[cfg(test)]
mod tests;
