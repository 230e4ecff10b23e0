//! What a path holds, and how it changes.

use std::io::{self, Read};

use super::{Digest, ObjectFormat, RelPath};

/// The one permission bit that crosses between host and sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Plain,
    Executable,
}

impl Mode {
    pub(crate) fn from_bits(bits: u32) -> Self {
        if bits & 0o100 == 0 { Self::Plain } else { Self::Executable }
    }
}

/// What one path holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Dir,
    File(Digest, Mode),
    /// A symbolic link; the content is its target.
    Link(Digest),
    /// A submodule's commit. It occurs in Git trees and indexes, never on disk.
    Submodule(Digest),
}

impl Entry {
    /// The id of the bytes of a file or link.
    pub(crate) fn content(self) -> Option<Digest> {
        match self {
            Self::File(digest, _) | Self::Link(digest) => Some(digest),
            Self::Dir | Self::Submodule(_) => None,
        }
    }

    /// The same file or link, with another id for its bytes.
    pub(crate) fn with_content(self, id: Digest) -> Self {
        match self {
            Self::File(_, mode) => Self::File(id, mode),
            Self::Link(_) => Self::Link(id),
            Self::Dir | Self::Submodule(_) => self,
        }
    }

    /// The format of the id, which a folder lacks.
    pub(crate) fn format(self) -> Option<ObjectFormat> {
        (self != Self::Dir).then(|| self.to_git().1.format())
    }

    /// Reads a mode and id from a Git tree or index.
    pub(crate) fn from_git(mode: u32, id: Digest) -> Option<Self> {
        match mode & 0o170_000 {
            0o040_000 => Some(Self::Dir),
            0o100_000 => Some(Self::File(id, Mode::from_bits(mode))),
            0o120_000 => Some(Self::Link(id)),
            0o160_000 => Some(Self::Submodule(id)),
            _ => None,
        }
    }

    /// The mode and id that Git stores. A folder has no id here.
    pub(crate) fn to_git(self) -> (u32, Digest) {
        match self {
            Self::Dir => (0o040_000, Digest::default()),
            Self::File(id, Mode::Plain) => (0o100_644, id),
            Self::File(id, Mode::Executable) => (0o100_755, id),
            Self::Link(id) => (0o120_000, id),
            Self::Submodule(id) => (0o160_000, id),
        }
    }
}

/// One path going from `old` to `new`. `old` is the change's precondition; `None` is absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) path: RelPath,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

impl Change {
    pub(crate) fn reversed(&self) -> Self {
        Self { path: self.path.clone(), old: self.new, new: self.old }
    }
}

/// Content, ready to stream.
pub(crate) struct Blob<'a> {
    pub(crate) size: u64,
    pub(crate) bytes: Box<dyn Read + 'a>,
}

impl Blob<'_> {
    /// The whole content, or `None` if it is larger than `cap`.
    pub(crate) fn read_up_to(self, cap: u64) -> io::Result<Option<Vec<u8>>> {
        if self.size > cap {
            return Ok(None);
        }
        let mut all = Vec::with_capacity(self.size as usize);
        self.bytes.take(self.size).read_to_end(&mut all)?;
        Ok(Some(all))
    }
}

/// Content by id.
pub(crate) trait Blobs: Sync {
    /// Opens the content, or gives `None` if it is not here.
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>>;
}
