//! The shared types of version 1. They are released, and so never changed.

use super::{Bytes, Load, older_types};
use crate::tree;

#[derive(serde::Deserialize)]
pub(crate) struct Digest([u8; 20]);

impl Load<tree::Digest> for Digest {
    fn load(self) -> Option<tree::Digest> {
        Some(tree::Digest::Sha1(self.0))
    }
}

older_types! {
    enum Mode for tree::Mode {
        Plain,
        Executable,
    }
    enum Entry for tree::Entry {
        Dir,
        File(id: Digest, mode: Mode),
        Link(id: Digest),
        Submodule(id: Digest),
    }
    struct Change for tree::Change {
        path: Bytes,
        old: Option<Entry>,
        new: Option<Entry>,
    }
    struct Time for tree::Time {
        secs: i64,
        nanos: u32,
    }
    struct Stat for tree::Stat {
        mode: u32,
        size: u64,
        inode: u64,
        uid: u32,
        gid: u32,
        mtime: Time,
        ctime: Time,
        ..Default::default()
    }
}
