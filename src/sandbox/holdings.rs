//! The one look at a folder that is to be reused: what it holds, judged by content.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::tree::{Digest, Hasher, ObjectFormat, RelPath, Stat, Time};

/// What the host wants to know of a folder.
pub(crate) struct Look<'a> {
    /// The source's paths.
    pub(crate) source: &'a HashMap<&'a RelPath, &'a Stat>,
    /// Whether the entries of a folder are needed.
    pub(crate) needs_entries: &'a (dyn Fn(&RelPath) -> bool + Sync),
    /// A sandbox that cannot ask [`Self::needs_entries`] guesses that it is false for folders with these names.
    pub(crate) stop_names: BTreeSet<Vec<u8>>,
    /// The objects that each repository is to have.
    pub(crate) objects: BTreeMap<&'a RelPath, &'a [Digest]>,
}

/// What a folder holds.
#[derive(Default)]
pub(crate) struct Holdings {
    /// The sandbox's own time before the listing.
    pub(crate) start: Time,
    /// The entries of the top folder and of each needed one, and maybe more. None was reached through a link.
    pub(crate) entries: BTreeMap<RelPath, Stat>,
    pub(crate) method: HashMethod,
    /// The hashes of regular files that have no other name.
    pub(crate) hashes: HashMap<RelPath, Digest>,
    /// The repositories whose `.git` now holds these verified objects and nothing else.
    pub(crate) objects: BTreeMap<RelPath, HashSet<Digest>>,
}

/// How a sandbox hashed its files.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum HashMethod {
    #[default]
    ContentId,
    /// Of the bytes alone, as `sha256sum` does.
    Plain(ObjectFormat),
}

impl HashMethod {
    /// `None` if the content id serves.
    pub(crate) fn hasher(self) -> Option<Hasher> {
        match self {
            Self::ContentId => None,
            Self::Plain(format) => Some(format.hasher()),
        }
    }
}

/// Whether an entry has the permissions that staging would give it for the source's `mode`, with or without a umask.
pub(crate) fn has_staged_mode(held: &Stat, mode: u32) -> bool {
    // A folder may inherit the setgid bit, and its owner always gets full access.
    let (held, wanted) = if held.is_dir() { (held.mode & 0o777, mode | 0o700) } else { (held.mode & 0o7777, mode) };
    held == wanted & 0o777 || held == wanted & 0o755
}
