//! The workspace's lock, and the permit to write that only its holder can get.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::disk::{self, Disk};
use crate::error::{Error, IoContext, Reason, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Shared,
    Exclusive,
}

/// An `flock` on the workspace folder itself, so that every alias of the folder shares it and a crash releases it.
///
/// Two mounts of one share do not see each other's lock on a folder, so a running apply locks a file as well.
#[derive(Debug)]
pub(crate) struct WorkspaceLock {
    file: File,
    access: Access,
}

impl WorkspaceLock {
    /// Takes the lock, or gives `None` if it is held. Where folders cannot be locked, a permanent file in
    /// `fallback_dir` stands in.
    pub(crate) fn try_acquire(workspace: &Path, fallback_dir: &Path, access: Access) -> Result<Option<Self>> {
        // The `.` makes this fail on anything but a folder.
        let folder = File::open(workspace.join(".")).doing("open", workspace)?;
        Self::try_lock(folder, access)
            .or_else(|_| Self::try_lock(stand_in(workspace, fallback_dir)?, access))
            .doing("lock", workspace)
    }

    pub(super) fn try_lock(file: File, access: Access) -> io::Result<Option<Self>> {
        let locked = match access {
            Access::Shared => fs2::FileExt::try_lock_shared(&file),
            Access::Exclusive => fs2::FileExt::try_lock_exclusive(&file),
        };
        match locked {
            Ok(()) => Ok(Some(Self { file, access })),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn require_exclusive(&self) -> Result<()> {
        match self.access {
            Access::Exclusive => Ok(()),
            Access::Shared => Err(Error::new(Reason::WrongState, "the workspace is locked for reading only")),
        }
    }
}

impl Drop for WorkspaceLock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec holds a copy of the descriptor.
        if let Err(error) = fs2::FileExt::unlock(&self.file) {
            tracing::warn!(%error, "cannot unlock the workspace");
        }
    }
}

fn stand_in(workspace: &Path, fallback_dir: &Path) -> io::Result<File> {
    Disk::default().create_dir_all(fallback_dir)?;
    let path = fallback_dir.join(format!("{}.lock", disk::identity(workspace)?));
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Proof that the coming host write has been recorded. It is good for one apply.
#[derive(Debug)]
pub(crate) struct WritePermit(());

/// Runs `mark_and_hook` under the exclusive lock. Nothing else makes a [`WritePermit`].
pub(crate) fn before_apply(lock: &WorkspaceLock, mark_and_hook: impl FnOnce() -> Result<()>) -> Result<WritePermit> {
    lock.require_exclusive()?;
    mark_and_hook().map(|()| WritePermit(()))
}
