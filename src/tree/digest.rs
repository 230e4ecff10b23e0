//! Content ids and Git object ids.

use std::{fmt, io};

use sha1::{Digest as _, Sha1};
use sha2::Sha256;

/// The hash by which a repository names its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ObjectFormat {
    #[default]
    Sha1,
    Sha256,
}

impl ObjectFormat {
    pub(crate) const ALL: [Self; 2] = [Self::Sha1, Self::Sha256];

    /// Reads Git's name for a format, as in `extensions.objectFormat`.
    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.name().as_bytes() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }

    /// The bytes in an id.
    pub(crate) fn id_length(self) -> usize {
        self.zero().as_bytes().len()
    }

    /// The id that stands for no object.
    pub(crate) fn zero(self) -> Digest {
        match self {
            Self::Sha1 => Digest::Sha1([0; 20]),
            Self::Sha256 => Digest::Sha256([0; 32]),
        }
    }

    /// Takes one id off the front of `rest`.
    pub(crate) fn take_id(self, rest: &mut &[u8]) -> Option<Digest> {
        Digest::from_bytes(rest.split_off(..self.id_length())?)
    }

    /// Hashes plain bytes, as for the checksum of a pack or an index.
    pub(crate) fn hasher(self) -> Hasher {
        match self {
            Self::Sha1 => Hasher::Sha1(Sha1::new()),
            Self::Sha256 => Hasher::Sha256(Sha256::new()),
        }
    }

    /// Hashes an object of `kind`, such as `blob`, whose size is known beforehand.
    pub(crate) fn object_hasher(self, kind: &str, size: u64) -> Hasher {
        let mut hasher = self.hasher();
        hasher.update(format!("{kind} {size}\0").as_bytes());
        hasher
    }

    pub(crate) fn object_id(self, kind: &str, bytes: &[u8]) -> Digest {
        let mut hasher = self.object_hasher(kind, bytes.len() as u64);
        hasher.update(bytes);
        hasher.finish()
    }

    pub(crate) fn blob_id(self, bytes: &[u8]) -> Digest {
        self.object_id("blob", bytes)
    }
}

/// A Git object id.
///
/// Working files are named by their SHA-1 blob id, their content id, in a repository of any format. In a SHA-1
/// repository Git's objects can therefore serve as base bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Digest {
    Sha1([u8; 20]),
    Sha256([u8; 32]),
}

impl Digest {
    /// The content id of `bytes`.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        ObjectFormat::Sha1.blob_id(bytes)
    }

    /// The length of `bytes` tells the format.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().map(Self::Sha1).or_else(|_| bytes.try_into().map(Self::Sha256)).ok()
    }

    pub(crate) fn from_hex(text: &[u8]) -> Option<Self> {
        let mut buffer = [0; 32];
        let raw = buffer.get_mut(..text.len() / 2)?;
        hex::decode_to_slice(text, raw).ok()?;
        Self::from_bytes(raw)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Sha1(bytes) => bytes,
            Self::Sha256(bytes) => bytes,
        }
    }

    pub(crate) fn format(self) -> ObjectFormat {
        match self {
            Self::Sha1(_) => ObjectFormat::Sha1,
            Self::Sha256(_) => ObjectFormat::Sha256,
        }
    }

    /// The bytes of a content id, for a table whose rows have room for no more.
    pub(crate) fn content_bytes(self) -> [u8; 20] {
        self.as_bytes().first_chunk().copied().unwrap_or_default()
    }
}

impl Default for Digest {
    fn default() -> Self {
        ObjectFormat::Sha1.zero()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Computes an id or a checksum from a stream.
#[derive(Clone)]
pub(crate) enum Hasher {
    Sha1(Sha1),
    Sha256(Sha256),
}

impl Hasher {
    /// Computes the content id of `size` bytes.
    pub(crate) fn content(size: u64) -> Self {
        ObjectFormat::Sha1.object_hasher("blob", size)
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub(crate) fn finish(self) -> Digest {
        match self {
            Self::Sha1(hasher) => Digest::Sha1(hasher.finalize().into()),
            Self::Sha256(hasher) => Digest::Sha256(hasher.finalize().into()),
        }
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
