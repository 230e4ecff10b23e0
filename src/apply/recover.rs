//! The two ways in which an apply ends, whether its own process takes them or the next holder of the lock.

use super::WorkspaceLock;
use super::folder::{JournalState, TxnFolder};
use super::journal::{FileStep, Journal};
use super::keep::keep;
use super::repo::RepoUpdate;
use super::rollback::roll_back_files;
use crate::disk::{Root, SyncRound};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{RelPath, TXN_FOLDER};

/// An interrupted apply that has been dealt with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Recovered {
    pub(crate) run: String,
    pub(crate) id: String,
    pub(crate) outcome: Recovery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    RolledBack,
    /// It had committed, and only its clean-up was left.
    Finished,
}

/// Whether the workspace may hold an interrupted apply. Without the lock, it may as well be one that is running.
pub(crate) fn needs_recovery(root: &Root) -> bool {
    !matches!(root.stat(&RelPath::ROOT.join(TXN_FOLDER)), Ok(None))
}

/// Rolls back or finishes an interrupted apply. `None` means that there was none, or that it had changed nothing.
///
/// A file edited since stays, and the version from before the apply lands beside it as `NAME.copyback-kept`.
pub(crate) fn recover(lock: &WorkspaceLock, root: &Root) -> Result<Option<Recovered>> {
    lock.require_exclusive()?;
    settle(root).map_err(|error| match error.reason() {
        Reason::ForeignJournal => error,
        _ => {
            let next = format!("{TXN_FOLDER} holds the files that it displaced: keep it, fix the cause and try again");
            Error::new(Reason::RollbackFailed, format!("an interrupted restore is unfinished: {error}. {next}"))
        }
    })
}

fn settle(root: &Root) -> Result<Option<Recovered>> {
    let Some(folder) = TxnFolder::open(root)? else { return Ok(None) };
    let progress = folder.progress()?;
    // What the dead process left may not be durable yet, and must be before it is acted on.
    folder.dir.sync().doing("sync", TXN_FOLDER)?;
    let (journal, outcome) = match progress {
        JournalState::Unstarted => return folder.remove().map(|()| None),
        JournalState::Started(journal) => {
            roll_back(&folder, &journal, &journal.steps)?;
            folder.remove()?;
            (journal, Recovery::RolledBack)
        }
        JournalState::Committed(journal) => {
            finish(&folder, &journal)?;
            (journal, Recovery::Finished)
        }
    };
    Ok(Some(Recovered { run: journal.run, id: journal.id, outcome }))
}

/// Undoes the repositories' changes and `steps`, which are those that may have run.
pub(super) fn roll_back(folder: &TxnFolder, journal: &Journal, steps: &[FileStep]) -> Result<()> {
    let repos = RepoUpdate::all(folder.root, journal);
    // On a full disk, the temporary files hold the space that the rollback needs.
    repos.iter().try_for_each(RepoUpdate::sweep)?;
    for path in roll_back_files(folder, steps)? {
        tracing::warn!("a path was edited during an unfinished restore and stays; its version from before is {path}");
    }
    if folder.was_moving_refs()? {
        repos.iter().try_for_each(RepoUpdate::roll_back)?;
    }
    release(folder.root, &repos)
}

/// Everything that follows the commit point.
pub(super) fn finish(folder: &TxnFolder, journal: &Journal) -> Result<()> {
    let repos = RepoUpdate::all(folder.root, journal);
    let dropped = repos.iter().try_for_each(RepoUpdate::drop_logs_of_deleted_refs);
    release(folder.root, &repos).and(dropped)?;
    keep(folder, journal)
}

/// Only the journal tells our locks from Git's, so their removal must be durable before it goes.
fn release(root: &Root, repos: &[RepoUpdate]) -> Result<()> {
    repos.iter().map(RepoUpdate::release).fold(Ok(()), Result::and)?;
    SyncRound::new(root.disk()).paths(repos.iter().flat_map(RepoUpdate::folders)).run().doing("sync", root.path())
}
