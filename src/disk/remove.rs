//! Removing a tree of any depth, with one open folder at a time.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rustix::fs::AtFlags;

use super::system::permissions;
use super::{Dir, Owner, if_present};

/// How long FUSE or NFS may take to notice that a removed file has been closed.
const CLOSE_WAIT: Duration = Duration::from_millis(250);

/// A folder that is being emptied.
struct Level {
    name: Vec<u8>,
    parent_inode: u64,
    remaining: Vec<Vec<u8>>,
}

impl Dir {
    /// Removes `name` and all that is in it, read-only folders included. It follows no link and syncs nothing.
    pub(crate) fn remove_tree(&self, name: &[u8]) -> io::Result<()> {
        let Some((mut current, level)) = self.remove_or_enter(name.to_vec())? else { return Ok(()) };
        let mut levels = vec![level];
        while let Some(mut level) = levels.pop() {
            if let Some(name) = level.remaining.pop() {
                levels.push(level);
                if let Some((inner, level)) = current.remove_or_enter(name)? {
                    current = inner;
                    levels.push(level);
                }
            } else {
                current = current.dir(b"..")?;
                if current.own_stat()?.inode != level.parent_inode {
                    return Err(io::Error::other("a folder was moved while it was being removed"));
                }
                if_present(current.remove_emptied_dir(&level.name, self))?;
            }
        }
        Ok(())
    }

    /// Removes a folder whose files have been removed.
    ///
    /// FUSE and NFS keep a removed file under a hidden name until it is closed. One that stays open moves to `refuge`.
    pub(crate) fn remove_emptied_dir(&self, name: &[u8], refuge: &Self) -> io::Result<()> {
        let is_placeholder = |name: &Vec<u8>| name.starts_with(b".fuse_hidden") || name.starts_with(b".nfs");
        let start = Instant::now();
        loop {
            let error = match self.remove_dir(name) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => error,
                other => return other,
            };
            let dir = self.dir(name)?;
            let left = dir.names()?;
            if !left.iter().all(is_placeholder) {
                return Err(error);
            }
            if start.elapsed() > CLOSE_WAIT {
                left.iter().try_for_each(|file| if_present(dir.rename(file, refuge, file)).map(drop))?;
                return self.remove_dir(name);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Opens a folder, and first changes its mode if that keeps us out.
    pub(crate) fn force_open(&self, name: &[u8]) -> io::Result<Self> {
        match self.dir(name) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                rustix::fs::chmodat(&self.handle.file, name, permissions(0o700), AtFlags::empty())?;
                self.dir(name)
            }
            other => other,
        }
    }

    fn remove_or_enter(&self, name: Vec<u8>) -> io::Result<Option<(Self, Level)>> {
        let Some(stat) = self.stat(&name)? else { return Ok(None) };
        if !stat.is_dir() {
            return if_present(self.remove_file(&name)).map(|_| None);
        }
        let Some(inner) = if_present(self.force_open(&name))? else { return Ok(None) };
        if stat.mode & 0o700 != 0o700 {
            inner.set_access(Owner::default(), Some(0o700))?;
        }
        let remaining = if_present(inner.names())?.unwrap_or_default();
        Ok(Some((inner, Level { name, parent_inode: self.own_stat()?.inode, remaining })))
    }
}
