//! Opening and locking a run's workspace.

use std::path::Path;
use std::time::{Duration, Instant};

use super::Job;
use crate::apply::{self, Access, RepoEdit, WorkspaceLock};
use crate::disk::{Root, is_absent};
use crate::error::{AtStep, Error, IoContext, Reason, Result, Step};
use crate::store::Store;

pub(crate) fn open(store: &Store, path: &Path) -> Result<Root> {
    match store.disk.root(path) {
        Err(error) if is_absent(&error) => Err(missing(path)),
        root => root.doing("open the workspace", path),
    }
}

pub(crate) fn missing(path: &Path) -> Error {
    Error::new(
        Reason::WorkspaceMissing,
        format!("the workspace {} is not a folder; check the path, or put it back", path.display()),
    )
}

pub(crate) fn try_lock(store: &Store, root: &Root, access: Access) -> Result<Option<WorkspaceLock>> {
    WorkspaceLock::try_acquire(root.path(), &store.home().join("locks"), access)
}

/// Takes the lock, and first rolls back any apply that a dead holder left.
pub(crate) fn lock(job: &Job, root: &Root, access: Access, timeout: Duration) -> Result<WorkspaceLock> {
    let mut lock = wait_for_lock(job, root, access, timeout)?;
    if apply::needs_recovery(root) {
        if access == Access::Shared {
            drop(lock);
            lock = wait_for_lock(job, root, Access::Exclusive, timeout)?;
        }
        roll_back(&lock, root)?;
    }
    Ok(lock)
}

fn wait_for_lock(job: &Job, root: &Root, access: Access, timeout: Duration) -> Result<WorkspaceLock> {
    let _span = tracing::debug_span!("lock").entered();
    let taken = job.control.wait_for(timeout, || try_lock(&job.dir.store, root, access)).at(Step::Lock)?;
    taken.ok_or_else(|| {
        let cause = format!("another process held the lock on {} for {timeout:?}", root.path().display());
        Error::new(Reason::WorkspaceLocked, format!("{cause}; try again, or raise --lock-timeout")).at(Step::Lock)
    })
}

/// Waits, until `timeout` after `start`, for Git to finish writing what `edits` rest on. `false` if it was not writing.
pub(crate) fn wait_for_git(job: &Job, edits: &[RepoEdit], timeout: Duration, start: Instant) -> Result<bool> {
    let files: Vec<_> = edits.iter().flat_map(RepoEdit::git_lock_files).collect();
    let taken = || files.iter().find(|file| file.symlink_metadata().is_ok());
    let Some(file) = taken() else { return Ok(false) };
    let left = timeout.saturating_sub(start.elapsed());
    let freed = job.control.wait_for(left, || Ok(taken().is_none().then_some(()))).at(Step::Lock)?;
    if freed.is_none() {
        let cause = format!("Git's lock file {} stayed for {timeout:?}", file.display());
        return Err(Error::new(Reason::GitLocked, format!("{cause}; if no Git is running, delete it")).at(Step::Lock));
    }
    Ok(true)
}

pub(crate) fn roll_back(lock: &WorkspaceLock, root: &Root) -> Result<()> {
    if let Some(recovered) = apply::recover(lock, root).at(Step::Recovery)? {
        tracing::info!(run = recovered.run, apply = recovered.id, outcome = ?recovered.outcome, "settled an interrupted apply");
    }
    Ok(())
}
