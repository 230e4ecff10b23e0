//! The two ways in which an apply ends, whether its own process takes them or the next holder of the lock.

use super::WorkspaceLock;
use super::folder::{JournalState, TxnFolder};
use super::journal::{FileStep, Journal};
use super::keep::keep;
use super::place;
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
    /// The files that came back under another name, because theirs was taken since.
    pub(crate) kept: Vec<RelPath>,
}

/// What a journal says of itself, when its folder cannot show that it was written there.
pub(crate) struct Claim<'a> {
    pub(crate) run: &'a str,
    pub(crate) id: &'a str,
    /// What obeying it would mean.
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
    !matches!(root.stat(&RelPath::ROOT.join(TXN_FOLDER)), Ok(None)) || place::sheltered(root).next().is_some()
}

/// Whether an apply or a recovery is under way, even one that took the workspace's lock through another mount.
pub(crate) fn is_running(root: &Root) -> bool {
    needs_recovery(root) && TxnFolder::open_all(root).is_ok_and(|folders| folders.iter().any(TxnFolder::is_in_use))
}

/// Rolls back or finishes each interrupted apply. One that had changed nothing is not listed.
///
/// A file edited since stays, and the version from before the apply lands beside it as `NAME.copyback-kept`.
///
/// A journal names paths outside the workspace, and a copy or an archive can bring one along. So it is obeyed only in
/// the very folder that it was written in, or if `is_vouched_for` knows of that apply in this workspace.
pub(crate) fn recover(
    lock: &WorkspaceLock,
    root: &Root,
    is_vouched_for: &dyn Fn(&Claim) -> bool,
) -> Result<Vec<Recovered>> {
    lock.require_exclusive()?;
    let mut recovered = Vec::new();
    for folder in TxnFolder::open_all(root).map_err(|error| unfinished(error, TXN_FOLDER))? {
        let path = folder.dir.path().to_owned();
        recovered.extend(settle(folder, is_vouched_for).map_err(|error| unfinished(error, path.display()))?);
    }
    Ok(recovered)
}

fn unfinished(error: Error, folder: impl std::fmt::Display) -> Error {
    if matches!(error.reason(), Reason::ForeignJournal | Reason::WorkspaceLocked) {
        return error;
    }
    let next = format!("{folder} holds the files that it displaced: keep it, fix the cause and try again");
    Error::new(Reason::RollbackFailed, format!("an interrupted restore is unfinished: {error}. {next}"))
}

fn settle(mut folder: TxnFolder, is_vouched_for: &dyn Fn(&Claim) -> bool) -> Result<Option<Recovered>> {
    if !folder.take_over()? {
        return Ok(None);
    }
    let progress = folder.progress()?;
    // What the dead process left may not be durable yet, and must be before it is acted on.
    folder.dir.sync().doing("sync", folder.dir.path())?;
    let (journal, outcome) = match progress {
        JournalState::Unstarted => return folder.remove().map(|()| None),
        JournalState::Started(journal) => (journal, Recovery::RolledBack),
        JournalState::Committed(journal) => (journal, Recovery::Finished),
    };
    if !folder.is_home_of(&journal)? && !is_vouched_for(&Claim { run: &journal.run, id: &journal.id, outcome }) {
        return Err(folder.not_home(&journal));
    }
    let mut kept = Vec::new();
    if outcome == Recovery::Finished {
        finish(folder, &journal)?;
    } else {
        kept = roll_back(&folder, &journal, &journal.steps)?;
        folder.remove()?;
    }
    Ok(Some(Recovered { run: journal.run, id: journal.id, outcome, kept }))
}

/// Undoes the repositories' changes and `steps`, which are those that may have run. Gives [`Recovered::kept`].
pub(super) fn roll_back(folder: &TxnFolder, journal: &Journal, steps: &[FileStep]) -> Result<Vec<RelPath>> {
    let repos = RepoUpdate::all(folder.root, journal);
    // On a full disk, the temporary files hold the space that the rollback needs.
    repos.iter().try_for_each(RepoUpdate::sweep)?;
    let kept = roll_back_files(folder, steps)?;
    for path in &kept {
        tracing::warn!("a path was edited during an unfinished restore and stays; its version from before is {path}");
    }
    if folder.was_moving_refs()? {
        repos.iter().try_for_each(RepoUpdate::roll_back)?;
    }
    release(folder.root, &repos).map(|()| kept)
}

/// Everything that follows the commit point.
pub(super) fn finish(folder: TxnFolder, journal: &Journal) -> Result<()> {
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
