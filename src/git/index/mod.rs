//! Git's index file, versions 2 to 4, as bytes.
//!
//! A restore touches a few entries of what may be a very large index, so the file is searched in place and rewritten
//! by copying.

mod bitmap;
mod cache_tree;
mod in_merge;
mod listing;
mod load;
mod parse;
mod record;
mod sparse;
mod split;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use self::cache_tree::CacheTree;
use self::record::{Fixed, Version};
pub(crate) use self::sparse::{SparseCheckout, SparseSetup};
use self::split::Shared;
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, Stat};

/// Why an index cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum IndexError {
    #[error("the Git index is damaged")]
    Damaged,
    #[error("the Git index is split (core.splitIndex)")]
    Split,
    #[error("the Git index is sparse (index.sparse)")]
    Sparse,
    #[error("the Git index has an unknown version or needs an unknown extension")]
    Unsupported,
}

/// How Git treats a path of the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Normal,
    /// Announced by `git add -N`. The entry holds the empty blob.
    IntentToAdd,
    /// Git does not look at the working file, which may be absent.
    SkipWorktree,
    /// Git takes the working file to hold the entry, without a look.
    AssumeUnchanged,
    /// In conflict. The entry is "ours" if there is one, else the lowest stage.
    Unmerged,
}

/// One path of the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexEntry<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) entry: Entry,
    pub(crate) state: State,
}

/// All that the index holds at one path: a merged entry, or the sides of a conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages {
    pub(crate) merged: Option<Entry>,
    pub(crate) base: Option<Entry>,
    pub(crate) host: Option<Entry>,
    pub(crate) sandbox: Option<Entry>,
}

impl Stages {
    /// Each entry, with Git's number of its stage.
    pub(crate) fn entries(self) -> impl Iterator<Item = (u16, Entry)> {
        (0..).zip([self.merged, self.base, self.host, self.sandbox]).filter_map(|(stage, entry)| Some((stage, entry?)))
    }

    pub(crate) fn is_unmerged(&self) -> bool {
        self.entries().any(|(stage, _)| stage != 0)
    }
}

/// A path's new place in the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IndexEdit {
    pub(crate) path: RelPath,
    /// Replaces every stage of the path. `None` or a folder only removes them.
    pub(crate) entry: Option<Entry>,
    /// The working file's stat, if that file is known to hold `entry`. Without it Git compares the content.
    pub(crate) stat: Option<Stat>,
    /// Whether a sparse checkout is why there is no working file.
    pub(crate) is_left_out: bool,
    /// The sides of a conflict, which take the place of `entry`.
    pub(crate) conflict: Option<Stages>,
}

/// One stage of one path.
#[derive(Debug)]
struct Slot {
    /// Where the record starts in the file.
    at: usize,
    /// The path's place in [`Index::paths`].
    path: Range<usize>,
}

/// A parsed index.
#[derive(Debug)]
pub(crate) struct Index {
    bytes: Vec<u8>,
    version: Version,
    format: ObjectFormat,
    /// Sorted by path, then by stage.
    slots: Vec<Slot>,
    /// Each path's first slot, by the path's hash. It is empty unless [`Self::for_many_lookups`] has filled it.
    by_hash: HashMap<u64, usize>,
    /// The whole paths of a version 4 file, which stores only how each differs from the one before.
    expanded: Vec<u8>,
    cache_tree: Option<CacheTree>,
    resolve_undo: Option<Range<usize>>,
    /// The extension of a split index that is yet to be joined with its shared one.
    link: Option<Range<usize>>,
    /// The shared index that it was joined with, and that it is split from again when it is written.
    shared: Option<Box<Shared>>,
}

impl Index {
    /// The index of a repository that has no index file yet.
    pub(crate) fn empty(format: ObjectFormat) -> Self {
        Self {
            bytes: Vec::new(),
            version: Version::Plain,
            format,
            slots: Vec::new(),
            by_hash: HashMap::new(),
            expanded: Vec::new(),
            cache_tree: None,
            resolve_undo: None,
            link: None,
            shared: None,
        }
    }

    /// The same index, for a caller that will look up most of its paths.
    pub(crate) fn for_many_lookups(mut self) -> Self {
        let places = self.slots.iter().enumerate().rev();
        self.by_hash = places.map(|(place, slot)| (xxh3_64(self.path(slot)), place)).collect();
        self
    }

    /// What `path` holds, unless it is absent or in conflict.
    pub(crate) fn get(&self, path: &RelPath) -> Option<Entry> {
        self.find(path).filter(|found| found.state != State::Unmerged).map(|found| found.entry)
    }

    pub(crate) fn find(&self, path: &RelPath) -> Option<IndexEntry<'_>> {
        self.describe(&self.slots[self.stages(path.as_bytes())])
    }

    pub(crate) fn stages_of(&self, path: &RelPath) -> Stages {
        let records = || self.slots[self.stages(path.as_bytes())].iter().map(|slot| self.fixed(slot));
        let at = |stage| records().find(|fixed| fixed.stage() == stage)?.entry();
        Stages { merged: at(0), base: at(1), host: at(2), sandbox: at(3) }
    }

    /// What `path` holds, if Git last saw its working file with this `stat`.
    pub(crate) fn entry_with_stat(&self, path: &RelPath, stat: &Stat) -> Option<Entry> {
        let [slot] = &self.slots[self.stages(path.as_bytes())] else { return None };
        self.get(path).filter(|_| self.fixed(slot).has_stat(stat))
    }

    /// Every path once, in byte order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = IndexEntry<'_>> {
        self.slots.chunk_by(|a, b| self.path(a) == self.path(b)).filter_map(|stages| self.describe(stages))
    }

    /// Whether any path lies strictly below `folder`.
    pub(crate) fn has_below(&self, folder: &RelPath) -> bool {
        let prefix = if folder.is_root() { Vec::new() } else { [folder.as_bytes(), b"/"].concat() };
        self.slots.get(self.first_from(&prefix)).is_some_and(|slot| self.path(slot).starts_with(&prefix))
    }

    /// The id of the tree that `folder` would be committed as, if Git has it cached.
    pub(crate) fn tree(&self, folder: &RelPath) -> Option<Digest> {
        self.cache_tree.as_ref()?.id(folder)
    }

    /// The tree of every folder, if Git has them all cached and they make up `root`.
    pub(crate) fn trees_of(&self, root: Digest) -> Option<BTreeMap<RelPath, Digest>> {
        Some(self.cache_tree.as_ref().filter(|cached| cached.id(&RelPath::ROOT) == Some(root))?.ids())
    }

    fn paths(&self) -> &[u8] {
        if self.version == Version::Compressed { &self.expanded } else { &self.bytes }
    }

    fn path(&self, slot: &Slot) -> &[u8] {
        &self.paths()[slot.path.clone()]
    }

    fn fixed(&self, slot: &Slot) -> Fixed {
        Fixed::read(&self.bytes[slot.at..], self.format).unwrap_or_else(|| Fixed::zeroed(self.format))
    }

    /// The first slot that does not sort before `path`.
    fn first_from(&self, path: &[u8]) -> usize {
        self.slots.partition_point(|slot| self.path(slot) < path)
    }

    /// The slots of `path`, or the empty range where they would go.
    fn stages(&self, path: &[u8]) -> Range<usize> {
        let hashed = self.by_hash.get(&xxh3_64(path)).copied().filter(|place| self.path(&self.slots[*place]) == path);
        let first = hashed.unwrap_or_else(|| self.first_from(path));
        first..first + self.slots[first..].iter().take_while(|slot| self.path(slot) == path).count()
    }

    fn describe(&self, stages: &[Slot]) -> Option<IndexEntry<'_>> {
        let slot = match stages {
            [only] => only,
            _ => stages.iter().find(|slot| self.fixed(slot).stage() == record::OURS).or(stages.first())?,
        };
        let fixed = self.fixed(slot);
        Some(IndexEntry { path: self.path(slot), entry: fixed.entry()?, state: fixed.state() })
    }
}
