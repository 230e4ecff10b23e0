//! Git LFS pointers, and the content behind them.

use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};

use super::Repo;
use crate::error::{IoContext, Result};
use crate::tree::{Digest, RelPath};

/// What a commit holds in place of a large file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pointer {
    pub(crate) hash: [u8; 32],
    pub(crate) size: u64,
}

impl Pointer {
    /// A blob of another size is no pointer.
    pub(super) const SIZES: Range<u64> = 120..1024;

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes.strip_prefix(b"version https://git-lfs")?).ok()?;
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let mut hash = [0; 32];
        hex::decode_to_slice(value("oid sha256:")?, &mut hash).ok()?;
        Some(Self { hash, size: value("size ")?.parse().ok()? })
    }

    /// Where the content lives below a Git folder.
    pub(crate) fn path(&self) -> RelPath {
        let name = hex::encode(self.hash);
        RelPath::ROOT.join(format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4]))
    }

    pub(crate) fn names(&self, mut content: impl Read) -> bool {
        let mut hasher = Sha256::new();
        io::copy(&mut content, &mut hasher).is_ok_and(|size| size == self.size) && hasher.finalize()[..] == self.hash
    }
}

impl Repo {
    /// The pointer that a blob is, if it is one.
    pub(crate) fn lfs_pointer(&self, blob: Digest) -> Option<Pointer> {
        Pointer::parse(&self.blob(blob, Pointer::SIZES.end).ok()??)
    }

    pub(crate) fn lfs_file(&self, pointer: &Pointer) -> PathBuf {
        self.common_dir().join(pointer.path().as_path())
    }

    /// Stores content that [`Pointer::names`].
    pub(crate) fn add_lfs_file(&self, pointer: &Pointer, content: &mut dyn Read) -> Result<()> {
        let path = self.lfs_file(pointer);
        let name = hex::encode(pointer.hash);
        self.add_object_files(path.parent().unwrap_or(&path), vec![(name.as_bytes(), content)]).doing("write", &path)
    }
}
