//! The shared types of version 2.

use super::{Bytes, current_types, stored_as};
use crate::tree;

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum Digest {
    Sha1([u8; 20]),
}

stored_as! {
    tree::Digest as Digest {
        save: |digest| Digest::Sha1(digest.0),
        load: |digest| match digest {
            Digest::Sha1(bytes) => Some(tree::Digest(bytes)),
        },
    }
}

current_types! {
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
    }
}
