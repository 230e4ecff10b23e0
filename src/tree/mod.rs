//! Byte paths, entries, manifests and changes. Nothing here touches the world.

mod digest;
mod entry;
mod manifest;
mod omission;
mod path;
mod stat;
pub(crate) mod stored;

pub(crate) use digest::{Digest, Hasher, ObjectFormat};
pub(crate) use entry::{Blob, Blobs, Change, Entry, Mode};
pub(crate) use manifest::{Manifest, Record, Snapshot};
pub(crate) use omission::Omission;
pub use omission::SkipReason;
pub(crate) use path::{PathFault, RelPath, SANDBOX_MARKER, TXN_FOLDER, beneath, is_git_alias, is_reserved, printable};
pub(crate) use stat::{FileType, Stamp, Stat, Time};
