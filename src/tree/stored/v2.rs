//! The shared types of version 2.

use super::{Bytes, current_types};
use crate::tree;

current_types! {
    enum Digest for tree::Digest {
        Sha1(bytes: [u8; 20]),
        Sha256(bytes: [u8; 32]),
    }
    enum ObjectFormat for tree::ObjectFormat {
        Sha1,
        Sha256,
    }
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
