//! File metadata, and the fingerprint that decides whether to read a file again.

/// A file time on the clock of the machine that holds the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time {
    pub(crate) secs: i64,
    pub(crate) nanos: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileType {
    Dir,
    File,
    Link,
    /// A pipe, socket or device.
    Special,
}

/// What `lstat` says about a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stat {
    /// Type and permission bits, as in `st_mode`.
    pub(crate) mode: u32,
    pub(crate) size: u64,
    pub(crate) inode: u64,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) mtime: Time,
    pub(crate) ctime: Time,
}

impl Stat {
    pub(crate) fn file_type(&self) -> FileType {
        match self.mode & 0o170_000 {
            0o040_000 => FileType::Dir,
            0o100_000 => FileType::File,
            0o120_000 => FileType::Link,
            _ => FileType::Special,
        }
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.file_type() == FileType::Dir
    }

    pub(crate) fn stamp(&self) -> Stamp {
        if self.is_dir() {
            return Stamp::DIR;
        }
        self.full_stamp()
    }

    /// As [`Self::stamp`], but a folder has one of its own too. Any change of its names or attributes alters that.
    pub(crate) fn full_stamp(&self) -> Stamp {
        let time = |t: Time| [t.secs as u64, t.nanos.into()];
        let fields = [[self.mode.into(), self.size], [self.inode, 0], time(self.mtime), time(self.ctime)];
        let mut bytes = [0; 64];
        for (slot, field) in bytes.chunks_exact_mut(8).zip(fields.as_flattened()) {
            slot.copy_from_slice(&field.to_le_bytes());
        }
        Stamp(xxhash_rust::xxh3::xxh3_64(&bytes).max(2))
    }

    /// The stamp to remember from a scan that began at `start`.
    ///
    /// A file as new as the scan can change again within the same clock tick, so its stamp is not trusted.
    pub(crate) fn stamp_before(&self, start: Time) -> Stamp {
        if self.is_dir() || self.ctime < start { self.stamp() } else { Stamp::UNKNOWN }
    }
}

impl From<&rustix::fs::Stat> for Stat {
    // The field types differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    fn from(raw: &rustix::fs::Stat) -> Self {
        Self {
            mode: raw.st_mode as u32,
            size: raw.st_size as u64,
            inode: raw.st_ino as u64,
            uid: raw.st_uid,
            gid: raw.st_gid,
            mtime: Time { secs: raw.st_mtime as i64, nanos: raw.st_mtime_nsec as u32 },
            ctime: Time { secs: raw.st_ctime as i64, nanos: raw.st_ctime_nsec as u32 },
        }
    }
}

/// A hash of mode, size, inode, mtime and ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub(super) u64);

impl Stamp {
    /// Equals the stamp of no file, so the path is read again.
    pub(crate) const UNKNOWN: Self = Self(0);
    /// Every folder's stamp: only its entries matter.
    pub(crate) const DIR: Self = Self(1);
}
