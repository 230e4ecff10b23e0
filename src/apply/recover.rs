//! The two ways in which an apply ends, whether its own process takes them or the next holder of the lock.

use super::WorkspaceLock;
use super::folder::{Progress, TxnFolder};
use super::journal::{Journal, Step};
use super::keep::keep;
use super::repo::Repo;
use super::rollback::roll_back_files;
use crate::disk::{Root, SyncRound};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{RelPath, TXN_FOLDER};

/// An interrupted apply that has been dealt with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Recovered {
    pub(crate) run: String,
    pub(crate) id: String,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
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
        Progress::Unstarted => return folder.remove().map(|()| None),
        Progress::Started(journal) => {
            roll_back(&folder, &journal, &journal.steps)?;
            folder.remove()?;
            (journal, Outcome::RolledBack)
        }
        Progress::Committed(journal) => {
            finish(&folder, &journal)?;
            (journal, Outcome::Finished)
        }
    };
    Ok(Some(Recovered { run: journal.run, id: journal.id, outcome }))
}

/// Undoes the repositories' changes and `steps`, which are those that may have run.
pub(super) fn roll_back(folder: &TxnFolder, journal: &Journal, steps: &[Step]) -> Result<()> {
    let repos = Repo::all(folder.root, journal);
    // On a full disk, the temporary files hold the space that the rollback needs.
    repos.iter().try_for_each(Repo::sweep)?;
    for path in roll_back_files(folder, steps)? {
        tracing::warn!("a path was edited during an unfinished restore and stays; its version from before is {path}");
    }
    if folder.was_moving_refs()? {
        repos.iter().try_for_each(Repo::roll_back)?;
    }
    release(folder.root, &repos)
}

/// Everything that follows the commit point.
pub(super) fn finish(folder: &TxnFolder, journal: &Journal) -> Result<()> {
    let repos = Repo::all(folder.root, journal);
    let dropped = repos.iter().try_for_each(Repo::drop_logs_of_deleted_refs);
    release(folder.root, &repos).and(dropped)?;
    keep(folder, journal)
}

/// Only the journal tells our locks from Git's, so their removal must be durable before it goes.
fn release(root: &Root, repos: &[Repo]) -> Result<()> {
    repos.iter().map(Repo::release).fold(Ok(()), Result::and)?;
    SyncRound::new(root.disk()).paths(repos.iter().flat_map(Repo::folders)).run().doing("sync", root.path())
}
