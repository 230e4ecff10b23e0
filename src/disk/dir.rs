//! An open folder, and the files made in it. Every call takes one name and follows no link.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno;

use super::system::{Admit, At, FOLDER, Flush, Handle, Owner, Rename, if_present, is_any, is_unsupported};
use super::{Disk, identity_of};
use crate::tree::{Entry, FileType, Mode, ObjectFormat, Stat};

/// Opening a pipe or a terminal this way neither waits nor has an effect.
pub(super) const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// A folder, held by descriptor.
#[derive(Debug)]
pub(crate) struct Dir {
    pub(super) disk: Disk,
    pub(super) handle: Handle,
}

impl Dir {
    pub(super) fn at<'a>(&'a self, name: &'a [u8]) -> At<'a> {
        At(&self.handle, name)
    }

    /// Where the folder was when it was opened.
    pub(crate) fn path(&self) -> &Path {
        &self.handle.path
    }

    /// As [`super::identity`].
    pub(crate) fn identity(&self) -> io::Result<String> {
        self.handle.file.metadata().map(|metadata| identity_of(&metadata))
    }

    pub(crate) fn own_stat(&self) -> io::Result<Stat> {
        stat_of(&self.handle)
    }

    /// Fails unless this process may add and remove names here.
    pub(crate) fn check_writable(&self) -> io::Result<()> {
        use rustix::fs::Access;
        Ok(rustix::fs::accessat(&self.handle.file, ".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?)
    }

    /// Whether this file system allows a name of this length.
    pub(crate) fn allows_name(&self, name: &[u8]) -> bool {
        // The limit may count bytes or characters, so the file system is asked. None is below this one.
        const ALWAYS_ALLOWED: usize = 128;
        name.len() <= ALWAYS_ALLOWED
            || !self.disk.system().stat(self.at(name)).is_err_and(|error| is_any(&error, &[Errno::NAMETOOLONG]))
    }

    /// Whether a mount point or the edge of a subvolume lies between the two folders, so that nothing can be renamed
    /// from one to the other.
    pub(crate) fn is_apart_from(&self, other: &Self) -> bool {
        let device = |dir: &Self| rustix::fs::fstat(&dir.handle.file).ok().map(|stat| stat.st_dev);
        // The mounts are compared before the names are, and `.` can never be renamed.
        rustix::fs::renameat(&self.handle.file, ".", &other.handle.file, ".") == Err(Errno::XDEV)
            || device(self).zip(device(other)).is_some_and(|(one, other)| one != other)
    }

    pub(crate) fn dir(&self, name: &[u8]) -> io::Result<Self> {
        Ok(Self { disk: self.disk.clone(), handle: self.disk.system().open(self.at(name), FOLDER, 0)? })
    }

    /// On a folding file system, this finds the name in any spelling.
    pub(crate) fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        match self.disk.system().stat(self.at(name)) {
            Err(error) if is_any(&error, &[Errno::NAMETOOLONG]) => Ok(None),
            other => if_present(other),
        }
    }

    /// The names in the folder, sorted.
    pub(crate) fn names(&self) -> io::Result<Vec<Vec<u8>>> {
        self.admitted_names(&|_| Ok(()))
    }

    pub(super) fn admitted_names(&self, admit: Admit) -> io::Result<Vec<Vec<u8>>> {
        let mut names = self.disk.system().names(&self.handle, admit)?;
        names.sort_unstable();
        Ok(names)
    }

    /// Opens a regular file for reading, and refuses anything else.
    pub(crate) fn open(&self, name: &[u8]) -> io::Result<(File, Stat)> {
        let handle = self.disk.system().open(self.at(name), READING, 0)?;
        match stat_of(&handle)? {
            stat if stat.file_type() == FileType::File => Ok((handle.file, stat)),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
        }
    }

    /// Opens a file in order to lock it. NFS grants an exclusive lock only on a file that is open for writing.
    pub(crate) fn open_to_lock(&self, name: &[u8]) -> io::Result<File> {
        let open = |flags| self.disk.system().open(self.at(name), flags, 0).map(|handle| handle.file);
        match open(READING | OFlags::RDWR) {
            Err(error) if is_any(&error, &[Errno::ACCESS, Errno::ROFS]) => open(READING),
            other => other,
        }
    }

    pub(crate) fn read(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(name)?.0.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn read_link(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        self.disk.system().read_link(self.at(name))
    }

    /// What the name holds, or `None` for a special file. A file that changes size meanwhile gets an id of no content.
    pub(crate) fn entry(&self, name: &[u8], stat: &Stat) -> io::Result<Option<Entry>> {
        self.entry_as(name, stat, ObjectFormat::Sha1)
    }

    /// As [`Self::entry`], with the id that a repository of `format` gives the bytes.
    pub(super) fn entry_as(&self, name: &[u8], stat: &Stat, format: ObjectFormat) -> io::Result<Option<Entry>> {
        Ok(match stat.file_type() {
            FileType::Dir => Some(Entry::Dir),
            FileType::Link => Some(Entry::Link(format.blob_id(&self.read_link(name)?))),
            FileType::Special => None,
            FileType::File => {
                let (file, stat) = self.open(name)?;
                let mut hasher = format.object_hasher("blob", stat.size);
                let most = stat.size.saturating_add(1);
                let mut reader = io::BufReader::with_capacity(most.min(256 << 10) as usize, file.take(most));
                io::copy(&mut reader, &mut hasher)?;
                Some(Entry::File(hasher.finish(), Mode::from_bits(stat.mode)))
            }
        })
    }

    /// Makes a file that must not exist yet. The umask applies to `mode`.
    pub(crate) fn create(&self, name: &[u8], mode: u32) -> io::Result<DiskFile> {
        let handle = self.disk.system().open(self.at(name), OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?;
        Ok(DiskFile { disk: self.disk.clone(), handle })
    }

    pub(crate) fn make_dir(&self, name: &[u8], mode: u32) -> io::Result<()> {
        self.disk.system().make_dir(self.at(name), mode)
    }

    pub(crate) fn symlink(&self, name: &[u8], target: &[u8], owner: Owner) -> io::Result<()> {
        self.disk.system().symlink(target, self.at(name))?;
        give(owner, |owner| self.disk.system().set_link_owner(self.at(name), owner))
    }

    /// Sets the folder's own owner and mode, as far as this process and this file system allow.
    pub(crate) fn set_access(&self, owner: Owner, mode: Option<u32>) -> io::Result<()> {
        set_access(&self.disk, &self.handle, owner, mode)
    }

    /// Renames over whatever is at the destination.
    pub(crate) fn rename(&self, name: &[u8], to: &Self, to_name: &[u8]) -> io::Result<()> {
        self.disk.system().rename(self.at(name), to.at(to_name), Rename::Replace)
    }

    /// Renames a file or link, or fails with `AlreadyExists`.
    ///
    /// Where the file system has no such rename, an interruption can leave the file under both names.
    pub(crate) fn rename_new(&self, name: &[u8], to: &Self, to_name: &[u8]) -> io::Result<()> {
        let system = self.disk.system();
        match system.rename(self.at(name), to.at(to_name), Rename::NoReplace) {
            Err(error) if is_unsupported(&error) => {}
            other => return other,
        }
        match system.hard_link(self.at(name), to.at(to_name)) {
            Ok(()) => to.sync().and_then(|()| self.remove_file(name)),
            Err(error) if !is_refused(&error) => Err(error),
            Err(_) if to.stat(to_name)?.is_some() => Err(Errno::EXIST.into()),
            Err(_) => self.rename(name, to, to_name),
        }
    }

    /// Swaps two entries in one step, or fails with `Unsupported`.
    pub(crate) fn exchange(&self, name: &[u8], with: &Self, with_name: &[u8]) -> io::Result<()> {
        let swapped = self.disk.system().rename(self.at(name), with.at(with_name), Rename::Exchange);
        swapped.map_err(|error| if is_unsupported(&error) { ErrorKind::Unsupported.into() } else { error })
    }

    pub(crate) fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        self.disk.system().remove(self.at(name), AtFlags::empty())
    }

    /// Removes an empty folder, or fails with `DirectoryNotEmpty`.
    pub(crate) fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        let removed = self.disk.system().remove(self.at(name), AtFlags::REMOVEDIR);
        removed.map_err(|error| if is_any(&error, &[Errno::EXIST]) { Errno::NOTEMPTY.into() } else { error })
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.disk.system().sync(&self.handle, Flush::ToMedium)
    }
}

/// A new file, open for writing.
#[derive(Debug)]
pub(crate) struct DiskFile {
    disk: Disk,
    handle: Handle,
}

impl DiskFile {
    pub(crate) fn into_file(self) -> File {
        self.handle.file
    }

    /// Makes the content durable. The file's name needs a sync of its folder.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.disk.system().sync(&self.handle, Flush::ToMedium)
    }

    /// Cuts the file to `len`, and goes on writing from there.
    pub(crate) fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.disk.system().truncate(&self.handle, len)
    }

    pub(crate) fn stat(&self) -> io::Result<Stat> {
        stat_of(&self.handle)
    }

    /// Sets the owner and mode, as far as this process and this file system allow.
    pub(crate) fn set_access(&self, owner: Owner, mode: Option<u32>) -> io::Result<()> {
        set_access(&self.disk, &self.handle, owner, mode)
    }
}

impl Write for DiskFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.system().write(&self.handle, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn stat_of(handle: &Handle) -> io::Result<Stat> {
    Ok(Stat::from(&rustix::fs::fstat(&handle.file)?))
}

/// Whether the call is not for this process, or not for this file system.
pub(crate) fn is_refused(error: &io::Error) -> bool {
    is_unsupported(error) || is_any(error, &[Errno::PERM])
}

fn unless_refused(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if is_refused(&error) { Ok(()) } else { Err(error) })
}

fn set_access(disk: &Disk, handle: &Handle, owner: Owner, mode: Option<u32>) -> io::Result<()> {
    let now = stat_of(handle)?;
    let owner = Owner { user: owner.user.filter(|&id| id != now.uid), group: owner.group.filter(|&id| id != now.gid) };
    give(owner, |owner| disk.system().set_owner(handle, owner))?;
    match mode {
        Some(mode) if mode != now.mode & 0o7777 => unless_refused(disk.system().set_mode(handle, mode)),
        _ => Ok(()),
    }
}

/// Only root can give a file away, but anyone can pass it to a group of theirs.
fn give(owner: Owner, set: impl Fn(Owner) -> io::Result<()>) -> io::Result<()> {
    if owner == Owner::default() {
        return Ok(());
    }
    match set(owner) {
        Err(error) if is_refused(&error) => unless_refused(set(Owner { user: None, ..owner })),
        other => other,
    }
}
