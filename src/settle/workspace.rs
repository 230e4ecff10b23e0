//! Opening and locking a run's workspace, and the refs that a run keeps in its repositories.

use std::path::Path;
use std::time::Duration;

use super::job::Job;
use crate::apply::{self, Access, WorkspaceLock};
use crate::disk::{Root, is_absent};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::git::Repo;
use crate::store::{RunId, RunRecord, Store, StoredPath};
use crate::tree::Digest;

pub(super) fn open(store: &Store, path: &Path) -> Result<Root> {
    match store.disk.root(path) {
        Err(error) if is_absent(&error) => Err(missing(path)),
        root => root.doing("open the workspace", path),
    }
}

pub(super) fn missing(path: &Path) -> Error {
    Error::new(
        Reason::WorkspaceMissing,
        format!("the workspace {} is not a folder; check the path, or put it back", path.display()),
    )
}

pub(super) fn try_lock(store: &Store, root: &Root, access: Access) -> Result<Option<WorkspaceLock>> {
    WorkspaceLock::try_acquire(root.path(), &store.home().join("locks"), access)
}

/// Takes the lock, and first rolls back any apply that a dead holder left.
pub(super) fn lock(job: &Job, root: &Root, access: Access, timeout: Duration) -> Result<WorkspaceLock> {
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

pub(super) fn roll_back(lock: &WorkspaceLock, root: &Root) -> Result<()> {
    if let Some(recovered) = apply::recover(lock, root).map_err(|error| error.at(Step::Recovery))? {
        tracing::info!(run = recovered.run, apply = recovered.id, outcome = ?recovered.outcome, "settled an interrupted apply");
    }
    Ok(())
}

/// Where the sandbox's refs that cannot land are kept.
pub(super) fn kept_prefix(run: &RunId) -> String {
    format!("refs/copyback/runs/{run}/")
}

fn pin_prefix(run: &RunId) -> String {
    format!("refs/copyback/pins/{run}/")
}

/// Keeps a commit, and the base bytes in it, from being pruned. The record must name the repository first.
pub(super) fn pin(repo: &Repo, run: &RunId, commit: Digest) -> Result<()> {
    repo.set_own_ref(&format!("{}{commit}", pin_prefix(run)), commit)
}

/// Drops the run's pins on commits that `newer` contains, and so pins too.
pub(super) fn unpin_ancestors(repo: &Repo, run: &RunId, newer: Digest) -> Result<()> {
    let mut pins = repo.refs(&pin_prefix(run))?.into_iter().filter(|(_, id)| *id != newer && repo.contains(newer, *id));
    pins.try_for_each(|(name, _)| repo.delete_own_refs(name.as_str()))
}

pub(super) fn note_pinned(record: &mut RunRecord, work_dir: &Path) {
    let path = StoredPath(work_dir.components().collect());
    if !record.pinned.contains(&path) {
        record.pinned.push(path);
    }
}

/// The repositories that the run has refs in, as far as they still exist.
pub(super) fn pinned(record: &RunRecord) -> impl Iterator<Item = Repo> {
    record.pinned.iter().filter_map(|work_dir| Repo::open(work_dir).ok().flatten())
}

pub(super) fn unpin(record: &RunRecord) -> Result<()> {
    pinned(record).try_for_each(|repo| repo.delete_own_refs(&pin_prefix(&record.id)))
}
