//! Opening and locking a run's workspace.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Job;
use crate::apply::{self, Access, Claim, Recovery, RepoEdit, WorkspaceLock};
use crate::disk::{Root, is_absent};
use crate::error::{AtStep, Error, IoContext, Reason, Result, Step};
use crate::git::{Repo, Settings};
use crate::store::{RunDir, RunId, RunRecord, Store, StoredPath};
use crate::tree::RelPath;

pub(crate) fn open(store: &Store, path: &Path) -> Result<Root> {
    let root = match store.disk.root(path) {
        Err(error) if is_absent(&error) => return Err(missing(path)),
        root => root.doing("open the workspace", path)?,
    };
    // Elsewhere Git pays the setting no heed, and the two forms of a name are two files.
    Ok(if cfg!(target_os = "macos") && precomposes(path) { root.precomposing() } else { root })
}

/// Whether the index of the repository around `workspace` has names in another form than a folder's listing may.
fn precomposes(workspace: &Path) -> bool {
    let repo = workspace.ancestors().find_map(|top| Some((Repo::locate(top)?, top)));
    repo.is_some_and(|(git_dir, top)| {
        Settings::of_repository(&git_dir, top).flag("core.precomposeUnicode") == Some(true)
    })
}

/// The path of the folder `workspace`, with no link in it.
pub(crate) fn resolve(workspace: &Path) -> Result<PathBuf> {
    workspace.canonicalize().ok().filter(|path| path.is_dir()).ok_or_else(|| missing(workspace))
}

pub(crate) fn missing(path: &Path) -> Error {
    Error::new(
        Reason::WorkspaceMissing,
        format!("the workspace {} is not a folder; check the path, or put it back", path.display()),
    )
}

/// `None` if another process has the lock, or is applying through another mount of the same share.
pub(crate) fn try_lock(store: &Store, root: &Root, access: Access) -> Result<Option<WorkspaceLock>> {
    let lock = WorkspaceLock::try_acquire(root.path(), &store.home().join("locks"), access)?;
    Ok(lock.filter(|_| !apply::is_running(root)))
}

/// Takes the lock, and first rolls back any apply that a dead holder left.
pub(crate) fn lock(job: &Job, root: &Root, access: Access, timeout: Duration) -> Result<WorkspaceLock> {
    let mut lock = wait_for_lock(job, root, access, timeout)?;
    if apply::needs_recovery(root) {
        if access == Access::Shared {
            drop(lock);
            lock = wait_for_lock(job, root, Access::Exclusive, timeout)?;
        }
        roll_back(job, &lock, root)?;
    }
    Ok(lock)
}

fn wait_for_lock(job: &Job, root: &Root, access: Access, timeout: Duration) -> Result<WorkspaceLock> {
    let _span = tracing::debug_span!("lock").entered();
    let _timing = job.control.timing(Step::Lock);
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
    let _timing = job.control.timing(Step::Lock);
    let left = timeout.saturating_sub(start.elapsed());
    let freed = job.control.wait_for(left, || Ok(taken().is_none().then_some(()))).at(Step::Lock)?;
    if freed.is_none() {
        let cause = format!("Git's lock file {} stayed for {timeout:?}", file.display());
        return Err(Error::new(Reason::GitLocked, format!("{cause}; if no Git is running, delete it")).at(Step::Lock));
    }
    Ok(true)
}

/// Settles an interrupted apply. Says whether files came back under another name, which the job's report then tells.
pub(crate) fn roll_back(job: &Job, lock: &WorkspaceLock, root: &Root) -> Result<bool> {
    let store = &job.dir.store;
    let is_vouched_for =
        |claim: &Claim| run_in(store, claim.run, root).is_some_and(|(_, record)| vouches_for(&record, claim));
    let _timing = job.control.timing(Step::Recovery);
    let _whole = job.control.uninterrupted()?;
    let mut has_kept = false;
    for recovered in apply::recover(lock, root, &is_vouched_for).at(Step::Recovery)? {
        tracing::info!(run = recovered.run, apply = recovered.id, outcome = ?recovered.outcome, "settled an interrupted apply");
        note_kept(&job.dir, &recovered.kept);
        if let Some((interrupted, _)) = run_in(store, &recovered.run, root) {
            note_kept(&interrupted, &recovered.kept);
        }
        has_kept |= !recovered.kept.is_empty();
    }
    Ok(has_kept)
}

/// The run of this name, if its workspace is `root`.
fn run_in(store: &Store, run: &str, root: &Root) -> Option<(RunDir, RunRecord)> {
    let dir = store.run(&RunId::new(run).ok()?);
    let record = dir.read().ok().filter(|record| *record.workspace == *root.path())?;
    Some((dir, record))
}

/// Whether the record knows of the apply that a journal names. An apply's id is random, so it cannot be made up.
fn vouches_for(record: &RunRecord, claim: &Claim) -> bool {
    let mut open = record.mark.iter().map(|mark| &mark.apply).chain(&record.abandoned_apply);
    let has_committed = record.applies.iter().any(|apply| apply.name == claim.id);
    open.any(|id| id == claim.id) || (claim.outcome == Recovery::Finished && has_committed)
}

/// Records the files that a rollback put back under another name.
pub(crate) fn note_kept(dir: &RunDir, kept: &[RelPath]) {
    if kept.is_empty() {
        return;
    }
    let noted = dir.change(|record| {
        record.kept_files.extend(kept.iter().map(|path| StoredPath(path.as_path().to_owned())));
        record.kept_files.sort_by(|one, other| one.0.cmp(&other.0));
        record.kept_files.dedup();
    });
    // The rollback is done, and has logged each file.
    if let Err(error) = noted {
        tracing::debug!(%error, "the report will not list the files that were kept");
    }
}
