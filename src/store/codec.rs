//! The frame of the binary files: a name, a version and a checksum around a postcard value.

use std::path::{Path, PathBuf};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Reason, Result};
use crate::tree::stored::{self, Save};

/// A live value with a file format of its own.
pub(super) trait Framed: Sized {
    const NAME: &'static [u8; 6];
    /// The version that is written.
    const VERSION: u16;
    /// That version's stored type.
    type Current: Save<Self> + Serialize;

    /// Reads a body with the reader for its version. `None` means that it is damaged.
    fn decode(version: u16, body: &[u8]) -> Option<Self>;

    fn encode(&self) -> Result<Vec<u8>> {
        let body = stored::encode::<Self::Current, _>(self).map_err(|error| Error::new(Reason::Io, error))?;
        Ok([&Self::NAME[..], &Self::VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat())
    }

    fn load(path: &Path) -> Result<Self> {
        let bytes = read(path)?;
        let (version, rest) =
            bytes.strip_prefix(Self::NAME).and_then(<[u8]>::split_first_chunk).ok_or_else(|| damaged(path))?;
        let version = u16::from_le_bytes(*version);
        if version > Self::VERSION {
            return Err(newer(path));
        }
        let body = rest.split_first_chunk().filter(|(sum, body)| u64::from_le_bytes(**sum) == xxh3_64(body));
        body.and_then(|(_, body)| Self::decode(version, body)).ok_or_else(|| damaged(path))
    }
}

/// Reads a file that a record names, and that therefore must exist.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => damaged(path),
        _ => Error::io(format_args!("read {}", path.display()), error),
    })
}

pub(super) fn damaged(path: &Path) -> Error {
    let message = format!(
        "{} is damaged or missing; copy what you need out of the run's sandbox, then drop the run with `copyback discard --force`",
        path.display()
    );
    Error::new(Reason::DamagedRecord, message)
}

pub(super) fn newer(path: &Path) -> Error {
    Error::new(
        Reason::NewerRecord,
        format!("{} was written by a newer version; upgrade Copyback to open it", path.display()),
    )
}

/// A path in a run's record. It need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoredPath(pub(crate) PathBuf);

impl std::ops::Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
