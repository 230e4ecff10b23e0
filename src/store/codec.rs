//! The frame of the binary files: a name, a version and a checksum around a postcard value.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Reason, Result};

/// A value with a file format of its own. Any change to its fields needs a new version and a reader for the old one.
pub(super) trait Stored: Serialize + DeserializeOwned {
    const NAME: &'static [u8; 6];
    const VERSION: u16;

    fn encode(&self) -> Result<Vec<u8>> {
        let body = postcard::to_stdvec(self).map_err(|error| Error::new(Reason::Io, error))?;
        Ok([&Self::NAME[..], &Self::VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat())
    }

    fn load(path: &Path) -> Result<Self> {
        let bytes = read(path)?;
        let (version, rest) =
            bytes.strip_prefix(Self::NAME).and_then(<[u8]>::split_first_chunk).ok_or_else(|| damaged(path))?;
        if u16::from_le_bytes(*version) > Self::VERSION {
            return Err(newer(path));
        }
        let body = rest.split_first_chunk().filter(|(sum, body)| u64::from_le_bytes(**sum) == xxh3_64(body));
        body.and_then(|(_, body)| postcard::from_bytes(body).ok()).ok_or_else(|| damaged(path))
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

/// A path in JSON: text where it is UTF-8, else its bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub(crate) struct StoredPath(pub(crate) PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<Spelling> for StoredPath {
    fn from(spelling: Spelling) -> Self {
        Self(match spelling {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

impl From<StoredPath> for Spelling {
    fn from(path: StoredPath) -> Self {
        path.0.into_os_string().into_string().map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }
}

impl std::ops::Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
