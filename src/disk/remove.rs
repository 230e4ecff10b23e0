//! Removing a tree of any depth, with one open folder at a time.

use std::io::{self, ErrorKind};

use rustix::fs::AtFlags;

use super::system::permissions;
use super::{Dir, Owner, if_present};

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
                if_present(current.remove_dir(&level.name))?;
            }
        }
        Ok(())
    }

    fn remove_or_enter(&self, name: Vec<u8>) -> io::Result<Option<(Self, Level)>> {
        let Some(stat) = self.stat(&name)? else { return Ok(None) };
        if !stat.is_dir() {
            return if_present(self.remove_file(&name)).map(|_| None);
        }
        let opened = match self.dir(&name) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                rustix::fs::chmodat(&self.handle.file, &name[..], permissions(0o700), AtFlags::empty())?;
                self.dir(&name)
            }
            other => other,
        };
        let Some(inner) = if_present(opened)? else { return Ok(None) };
        if stat.mode & 0o700 != 0o700 {
            inner.set_access(Owner::default(), Some(0o700))?;
        }
        let remaining = if_present(inner.names())?.unwrap_or_default();
        Ok(Some((inner, Level { name, parent_inode: self.own_stat()?.inode, remaining })))
    }
}
