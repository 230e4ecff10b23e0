//! Writes an index file, from an old one or from nothing.

use std::collections::{BTreeMap, HashSet};

use super::cache_tree::CacheTree;
use super::record::{CACHE_TREE, Fixed, RESOLVE_UNDO, SIGNATURE, Version, push_varint};
use super::{Index, IndexEdit, IndexEntry, Slot, State};
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, Stat, Time};

/// Room for a record with a path of ordinary length.
const USUAL_RECORD: usize = 128;

impl Index {
    /// The entries that Git distrusts only because they are as new as this index, which was `written` then.
    pub(crate) fn suspects(&self, written: Time) -> Vec<IndexEntry<'_>> {
        let suspects = self.slots.iter().filter(|slot| self.fixed(slot).is_suspect(written));
        suspects.filter_map(|slot| self.describe(std::slice::from_ref(slot))).collect()
    }

    /// Whether `stat` is the one recorded for `path`, to the nanosecond.
    pub(crate) fn has_stat(&self, path: &RelPath, stat: &Stat) -> bool {
        self.slots[self.stages(path.as_bytes())].iter().any(|slot| self.fixed(slot).has_stat(stat))
    }

    /// This index with `edits` made, in the same version. Git will compare the content of the paths in `distrusted`.
    ///
    /// The last edit of a path wins. An edit changes its own path only: where a file and a folder trade places, the
    /// caller removes the old paths. Extensions that hold offsets or describe the working tree are dropped, and Git
    /// makes them again.
    pub(crate) fn splice(&self, edits: &[IndexEdit], distrusted: &HashSet<&[u8]>) -> Vec<u8> {
        let edits: BTreeMap<_, _> =
            edits.iter().filter(|edit| !edit.path.is_root()).map(|edit| (&edit.path, edit)).collect();
        let mut out = Writer::new(self.version, self.format, self.bytes.len() + edits.len() * USUAL_RECORD);
        let mut done = 0;
        for (path, edit) in &edits {
            let path = path.as_bytes();
            let stages = self.stages(path);
            self.copy(&self.slots[done..stages.start], distrusted, &mut out);
            done = stages.end;
            if let Some(conflict) = edit.conflict {
                for (stage, entry) in conflict.entries() {
                    out.record(&Fixed::new(path, entry, State::Unmerged, None, self.format).at_stage(stage), path);
                }
            } else if let Some(entry) = edit.entry.filter(|&entry| entry != Entry::Dir) {
                let old = self.describe(&self.slots[stages]).map(|old| old.state);
                let is_skipped = edit.is_left_out || old == Some(State::SkipWorktree);
                let state = if is_skipped { State::SkipWorktree } else { State::Normal };
                out.record(&Fixed::new(path, entry, state, edit.stat, self.format), path);
            }
        }
        self.copy(&self.slots[done..], distrusted, &mut out);
        let whole = self.close(out, edits.into_keys());
        // Git reads the whole index just as well, should it not be possible to split it.
        let split = |shared| Some(Self::scan(whole.clone(), self.format).ok()?.split_from(shared));
        self.shared.as_deref().and_then(split).unwrap_or(whole)
    }

    /// Ends `out` with the extensions that outlast a change of the `changed` paths.
    pub(super) fn close<'a>(&self, mut out: Writer, changed: impl IntoIterator<Item = &'a RelPath>) -> Vec<u8> {
        if let Some(tree) = &self.cache_tree {
            out.extension(CACHE_TREE, &tree.encode_without(changed));
        }
        if let Some(place) = self.resolve_undo.clone() {
            out.extension(RESOLVE_UNDO, &self.bytes[place]);
        }
        out.finish()
    }

    /// A new index of `entries`, which come in any order and are all written at stage 0.
    ///
    /// The caller vouches that each id in `trees` is the tree of the entries below that folder, and that a file with
    /// a stat holds its entry. An announced path needs the empty blob in the repository, or `git fsck` fails.
    pub(crate) fn build(
        mut entries: Vec<(IndexEntry<'_>, Option<Stat>)>,
        trees: &BTreeMap<RelPath, Digest>,
        format: ObjectFormat,
    ) -> Vec<u8> {
        entries.retain(|(item, _)| item.entry != Entry::Dir && !item.path.is_empty());
        entries.sort_by_key(|(item, _)| item.path);
        entries.dedup_by_key(|(item, _)| item.path);
        let mut out = Writer::new(Version::Plain, format, entries.len() * USUAL_RECORD);
        for (item, stat) in &entries {
            out.record(&Fixed::new(item.path, item.entry, item.state, *stat, format), item.path);
        }
        if !trees.is_empty() {
            let entries: Vec<_> = entries.into_iter().map(|(item, _)| item).collect();
            out.extension(CACHE_TREE, &CacheTree::build(&entries, trees));
        }
        out.finish()
    }

    fn copy<'a>(&'a self, slots: &[Slot], distrusted: &HashSet<&[u8]>, out: &mut Writer<'a>) {
        for slot in slots {
            let mut fixed = self.fixed(slot);
            if distrusted.contains(self.path(slot)) {
                fixed.distrust();
            }
            out.record(&fixed, self.path(slot));
        }
    }
}

pub(super) struct Writer<'a> {
    bytes: Vec<u8>,
    version: Version,
    format: ObjectFormat,
    records: u32,
    previous: &'a [u8],
}

impl<'a> Writer<'a> {
    pub(super) fn new(version: Version, format: ObjectFormat, capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend([*SIGNATURE, (version as u32).to_be_bytes(), [0; 4]].as_flattened());
        Self { bytes, version, format, records: 0, previous: b"" }
    }

    pub(super) fn record(&mut self, fixed: &Fixed, path: &'a [u8]) {
        if fixed.is_extended() && self.version == Version::Plain {
            self.version = Version::Extended;
            self.bytes[4..8].copy_from_slice(&(self.version as u32).to_be_bytes());
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(fixed.as_bytes());
        if self.version == Version::Compressed {
            let shared = self.previous.iter().zip(path).take_while(|(a, b)| a == b).count();
            push_varint(&mut self.bytes, self.previous.len() - shared);
            self.bytes.extend_from_slice(&path[shared..]);
            self.bytes.push(0);
        } else {
            self.bytes.extend_from_slice(path);
            self.bytes.resize(start + fixed.padded_length(path.len()), 0);
        }
        self.previous = path;
        self.records += 1;
    }

    pub(super) fn extension(&mut self, name: &[u8; 4], data: &[u8]) {
        self.bytes.extend(name);
        self.bytes.extend((data.len() as u32).to_be_bytes());
        self.bytes.extend_from_slice(data);
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes[8..12].copy_from_slice(&self.records.to_be_bytes());
        let mut checksum = self.format.hasher();
        checksum.update(&self.bytes);
        self.bytes.extend(checksum.finish().as_bytes());
        self.bytes
    }
}
