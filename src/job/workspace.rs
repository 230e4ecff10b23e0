//! Opening and locking a run's workspace.

use std::path::Path;
use std::time::Duration;

use crate::apply::{self, Access, WorkspaceLock};
use crate::disk::{Root, is_absent};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::job::Job;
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
    let take = |access| {
        let _span = tracing::debug_span!("lock").entered();
        let taken = job.control.wait_for(timeout, || try_lock(&job.dir.store, root, access));
        taken
            .and_then(|lock| {
                lock.ok_or_else(|| {
                    let message = format!(
                        "another process held the lock on {} for {timeout:?}; try again, or raise --lock-timeout",
                        root.path().display()
                    );
                    Error::new(Reason::WorkspaceLocked, message)
                })
            })
            .map_err(|error| error.at(Step::Lock))
    };
    let mut lock = take(access)?;
    if apply::needs_recovery(root) {
        if access == Access::Shared {
            drop(lock);
            lock = take(Access::Exclusive)?;
        }
        roll_back(&lock, root)?;
    }
    Ok(lock)
}

pub(crate) fn roll_back(lock: &WorkspaceLock, root: &Root) -> Result<()> {
    if let Some(recovered) = apply::recover(lock, root).map_err(|error| error.at(Step::Recovery))? {
        tracing::info!(run = recovered.run, apply = recovered.id, outcome = ?recovered.outcome, "settled an interrupted apply");
    }
    Ok(())
}
