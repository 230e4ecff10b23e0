//! The system calls that everything else is built on, behind a trait that tests replace.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use crate::tree::{RelPath, Stat};

pub(super) const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// An open file or folder, and the path by which it was reached.
#[derive(Debug)]
pub(super) struct Handle {
    pub(super) file: File,
    pub(super) path: PathBuf,
}

/// A name in an open folder.
#[derive(Clone, Copy)]
pub(super) struct At<'a>(pub(super) &'a Handle, pub(super) &'a [u8]);

impl At<'_> {
    pub(super) fn path(self) -> PathBuf {
        match self.1 {
            b"." => self.0.path.clone(),
            b".." => self.0.path.parent().unwrap_or(&self.0.path).to_owned(),
            name => self.0.path.join(OsStr::from_bytes(name)),
        }
    }
}

/// What a rename does when its destination exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rename {
    Replace,
    NoReplace,
    Exchange,
}

/// How far a sync pushes. The two differ on macOS alone, where emptying the drive's cache is a separate, slow step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flush {
    ToDrive,
    ToMedium,
}

/// A user and a group. `None` leaves that one as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) user: Option<u32>,
    pub(crate) group: Option<u32>,
}

impl Owner {
    fn ids(self) -> (Option<Uid>, Option<Gid>) {
        let real = |id: &u32| *id != u32::MAX;
        (self.user.filter(real).map(Uid::from_raw), self.group.filter(real).map(Gid::from_raw))
    }
}

pub(super) trait System: Debug + Send + Sync {
    /// The most threads that may work on the disk at once.
    fn max_threads(&self) -> usize;
    /// Opens a path of the host's own choosing, following links.
    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<Handle>;
    /// Opens a folder in one call that follows no link. Any error but absence means "walk instead".
    fn open_beneath(&self, root: &Handle, path: &RelPath) -> io::Result<Handle>;
    /// Never follows a link.
    fn open(&self, at: At, flags: OFlags, mode: u32) -> io::Result<Handle>;
    fn stat(&self, at: At) -> io::Result<Stat>;
    fn read_link(&self, at: At) -> io::Result<Vec<u8>>;
    fn names(&self, folder: &Handle, admit: Admit) -> io::Result<Vec<Vec<u8>>>;
    fn make_dir(&self, at: At, mode: u32) -> io::Result<()>;
    fn symlink(&self, target: &[u8], at: At) -> io::Result<()>;
    fn hard_link(&self, from: At, to: At) -> io::Result<()>;
    fn rename(&self, from: At, to: At, how: Rename) -> io::Result<()>;
    fn remove(&self, at: At, flags: AtFlags) -> io::Result<()>;
    fn write(&self, file: &Handle, bytes: &[u8]) -> io::Result<usize>;
    fn truncate(&self, file: &Handle, len: u64) -> io::Result<()>;
    fn set_mode(&self, file: &Handle, mode: u32) -> io::Result<()>;
    fn set_owner(&self, file: &Handle, owner: Owner) -> io::Result<()>;
    fn set_link_owner(&self, at: At, owner: Owner) -> io::Result<()>;
    fn sync(&self, file: &Handle, flush: Flush) -> io::Result<()>;
}

/// Sees each name as a folder is read. Its error ends the reading, before a huge folder has filled the memory.
pub(super) type Admit<'a> = &'a dyn Fn(&[u8]) -> io::Result<()>;

/// The operating system itself.
#[derive(Debug)]
pub(super) struct Real;

impl System for Real {
    fn max_threads(&self) -> usize {
        usize::MAX
    }

    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<Handle> {
        Ok(Handle { file: fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?.into(), path: path.to_owned() })
    }

    #[cfg(target_os = "linux")]
    fn open_beneath(&self, root: &Handle, path: &RelPath) -> io::Result<Handle> {
        let (flags, resolve) = (FOLDER | OFlags::CLOEXEC, fs::ResolveFlags::NO_SYMLINKS);
        let file = fs::openat2(&root.file, path.as_path(), flags, Mode::empty(), resolve)?.into();
        Ok(Handle { file, path: root.path.join(path.as_path()) })
    }

    #[cfg(not(target_os = "linux"))]
    fn open_beneath(&self, _: &Handle, _: &RelPath) -> io::Result<Handle> {
        Err(Errno::NOSYS.into())
    }

    fn open(&self, at: At, flags: OFlags, mode: u32) -> io::Result<Handle> {
        let file = fs::openat(&at.0.file, at.1, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, permissions(mode))?;
        Ok(Handle { file: file.into(), path: at.path() })
    }

    fn stat(&self, at: At) -> io::Result<Stat> {
        Ok(Stat::from(&fs::statat(&at.0.file, at.1, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    fn read_link(&self, at: At) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&at.0.file, at.1, Vec::new())?.into_bytes())
    }

    fn names(&self, folder: &Handle, admit: Admit) -> io::Result<Vec<Vec<u8>>> {
        #[cfg(target_os = "linux")]
        let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
        #[cfg(target_os = "linux")]
        let mut entries = {
            (&folder.file).rewind()?;
            fs::RawDir::new(&folder.file, &mut buffer)
        };
        #[cfg(not(target_os = "linux"))]
        let mut entries = fs::Dir::read_from(&folder.file)?;

        let mut names = Vec::new();
        loop {
            let Some(entry) = entries.next() else { return Ok(names) };
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => admit(name).map(|()| names.push(name.to_vec()))?,
            }
        }
    }

    fn make_dir(&self, at: At, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&at.0.file, at.1, permissions(mode))?)
    }

    fn symlink(&self, target: &[u8], at: At) -> io::Result<()> {
        Ok(fs::symlinkat(target, &at.0.file, at.1)?)
    }

    fn hard_link(&self, from: At, to: At) -> io::Result<()> {
        Ok(fs::linkat(&from.0.file, from.1, &to.0.file, to.1, AtFlags::empty())?)
    }

    fn rename(&self, from: At, to: At, how: Rename) -> io::Result<()> {
        let flags = match how {
            Rename::Replace => return Ok(fs::renameat(&from.0.file, from.1, &to.0.file, to.1)?),
            Rename::NoReplace => RenameFlags::NOREPLACE,
            Rename::Exchange => RenameFlags::EXCHANGE,
        };
        Ok(fs::renameat_with(&from.0.file, from.1, &to.0.file, to.1, flags)?)
    }

    fn remove(&self, at: At, flags: AtFlags) -> io::Result<()> {
        Ok(fs::unlinkat(&at.0.file, at.1, flags)?)
    }

    fn write(&self, file: &Handle, bytes: &[u8]) -> io::Result<usize> {
        (&file.file).write(bytes)
    }

    fn truncate(&self, file: &Handle, len: u64) -> io::Result<()> {
        file.file.set_len(len)?;
        (&file.file).seek(SeekFrom::Start(len)).map(drop)
    }

    fn set_mode(&self, file: &Handle, mode: u32) -> io::Result<()> {
        Ok(fs::fchmod(&file.file, permissions(mode))?)
    }

    fn set_owner(&self, file: &Handle, owner: Owner) -> io::Result<()> {
        let (user, group) = owner.ids();
        Ok(fs::fchown(&file.file, user, group)?)
    }

    fn set_link_owner(&self, at: At, owner: Owner) -> io::Result<()> {
        let (user, group) = owner.ids();
        Ok(fs::chownat(&at.0.file, at.1, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn sync(&self, file: &Handle, flush: Flush) -> io::Result<()> {
        let to_drive = || Ok(rustix::io::retry_on_intr(|| fs::fsync(&file.file))?);
        let synced = match flush {
            Flush::ToDrive => to_drive(),
            Flush::ToMedium => file.file.sync_all().or_else(|e| if lacks_full_sync(&e) { to_drive() } else { Err(e) }),
        };
        // Some network file systems cannot sync a folder, and have no need to.
        synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
    }
}

pub(super) fn permissions(mode: u32) -> Mode {
    Mode::from_bits_truncate((mode & 0o7777) as _)
}

pub(super) fn is_any(error: &io::Error, of: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|errno| of.contains(&errno))
}

/// Whether the kernel or the file system lacks the call.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    is_any(error, &[Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP])
}

/// On macOS `sync_all` is `F_FULLFSYNC`, which a volume that does not know it refuses as it does an unknown `ioctl`.
pub(super) fn lacks_full_sync(error: &io::Error) -> bool {
    is_unsupported(error) || is_any(error, &[Errno::NOTTY])
}

/// Whether the path leads nowhere: it is missing, or goes through something that is not a real folder.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    is_any(error, &[Errno::NOENT, Errno::NOTDIR, Errno::LOOP])
}

/// Turns absence into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some),
    }
}
