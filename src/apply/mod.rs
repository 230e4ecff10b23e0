//! Changes a workspace's files, refs and index in one transaction. Nothing else writes there.
//!
//! 1. New contents are written into the transaction folder and synced, and then the journal is.
//! 2. Git's locks are taken, and refs and index are compared with the plan.
//! 3. Each path changes by rename. What it displaces stays in the folder, and is compared with the plan by hash.
//! 4. Refs, reflogs and index are replaced by rename, and every touched folder is synced.
//! 5. One rename turns the journal into a receipt. An error or a crash before it rolls back.
//! 6. Git's locks are released, and the folder moves to the state folder.

mod files;
mod folder;
pub(crate) mod format;
mod journal;
mod keep;
mod lock;
mod place;
mod prepare;
mod recover;
mod repo;
mod rollback;
#[cfg(test)]
mod tests;
mod transaction;
mod writable;

use std::fmt::Display;
use std::path::Path;

pub(crate) use journal::{Journal, is_ref_name};
pub(crate) use keep::{Displaced, committed, is_needed_for_undo};
pub(crate) use lock::{Access, WorkspaceLock, WritePermit, before_apply};
#[cfg(test)]
pub(crate) use recover::Recovered;
pub(crate) use recover::{Claim, Recovery, is_running, needs_recovery, recover};
pub(crate) use transaction::{
    MergeFile, MergeFileEdit, ORIG_HEAD, RefEdit, RefTarget, RepoEdit, StagesEdit, Transaction,
};
pub(crate) use writable::check_writable;

use crate::disk::Root;
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Blobs, RelPath};
use folder::TxnFolder;
use prepare::Prepared;
use repo::RepoUpdate;

/// An apply that did not commit, as far as its process can tell.
#[derive(Debug)]
pub(crate) struct Failed {
    pub(crate) error: Error,
    pub(crate) effect: Aftermath,
    /// As [`recover::Recovered::kept`].
    pub(crate) kept: Vec<RelPath>,
}

impl Failed {
    fn new(error: Error, effect: Aftermath) -> Self {
        Self { error, effect, kept: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aftermath {
    /// The workspace is as it was.
    RolledBack,
    /// The rollback failed too. As after a crash, [`recover()`] settles the workspace and [`committed`] says which way.
    Interrupted,
}

/// Applies `txn` wholly or not at all, and leaves a receipt and the displaced files in the new folder `keep_in`.
///
/// Past the commit point the result is `Ok`. If the clean-up fails there, [`recover()`] finishes it.
pub(crate) fn apply(
    _permit: WritePermit,
    root: &Root,
    txn: &Transaction,
    blobs: &dyn Blobs,
    keep_in: &Path,
) -> Result<(), Failed> {
    let untouched = |error| Failed::new(error, Aftermath::RolledBack);
    let mut journal = describe(root, txn, keep_in).map_err(untouched)?;
    if txn.writes_nothing() {
        return leave_receipt(root, &journal);
    }
    let mut folder = TxnFolder::create(root).map_err(untouched)?;
    match folder.claim() {
        Err(error) if error.reason() == Reason::WorkspaceLocked => return Err(untouched(error)),
        Err(error) => return Err(discard(folder, error)),
        Ok(()) => {}
    }
    let prepared = match start(&mut folder, &mut journal, txn, blobs) {
        Ok(prepared) => prepared,
        Err(error) => return Err(discard(folder, error)),
    };
    let mut reached = 0;
    if let Err(error) = commit(&folder, &journal, &prepared, &mut reached) {
        let steps = &journal.steps[..reached];
        return Err(match folder.revoke_commit().and_then(|()| recover::roll_back(&folder, &journal, steps)) {
            Ok(kept) => Failed { kept, ..discard(folder, error) },
            Err(cause) => {
                tracing::error!(%cause, "cannot roll back");
                Failed::new(error, Aftermath::Interrupted)
            }
        });
    }
    if let Err(error) = recover::finish(folder, &journal) {
        tracing::warn!(%error, "the restore is committed, and its clean-up is left to the next command");
    }
    Ok(())
}

/// The journal, but for its steps and its home.
fn describe(root: &Root, txn: &Transaction, keep_in: &Path) -> Result<Journal> {
    Ok(Journal {
        run: txn.run.clone(),
        id: txn.id.clone(),
        keep_in: std::path::absolute(keep_in).doing("find", keep_in)?,
        repos: txn.repos.iter().map(|edit| repo::record(root, edit)).collect::<Result<_>>()?,
        ..Journal::default()
    })
}

fn leave_receipt(root: &Root, journal: &Journal) -> Result<(), Failed> {
    let compared = RepoUpdate::all(root, journal).iter().try_for_each(RepoUpdate::compare_refs);
    compared.map_err(|error| Failed::new(error, Aftermath::RolledBack))?;
    keep::write_receipt(root.disk(), journal).map_err(|error| match root.disk().remove_tree(&journal.keep_in) {
        Err(_) if committed(None, &journal.id, &journal.keep_in) => Failed::new(error, Aftermath::Interrupted),
        _ => Failed::new(error, Aftermath::RolledBack),
    })
}

fn start(folder: &mut TxnFolder, journal: &mut Journal, txn: &Transaction, blobs: &dyn Blobs) -> Result<Vec<Prepared>> {
    folder.furnish(place::shelter(folder.root, &txn.changes))?;
    let prepared = prepare::prepare(folder, &txn.changes, blobs)?;
    journal.home = folder.identity()?;
    journal.steps = prepared.iter().map(|it| it.step.clone()).collect();
    folder.start(journal).map(|()| prepared)
}

/// Counts in `reached` the steps that may have had an effect.
fn commit(folder: &TxnFolder, journal: &Journal, prepared: &[Prepared], reached: &mut usize) -> Result<()> {
    let repos = RepoUpdate::all(folder.root, journal);
    let locked = repos.iter().map(RepoUpdate::lock_and_compare).collect::<Result<Vec<_>>>()?;
    for it in prepared {
        let done = files::perform(folder, it);
        // A folder that came or went by the host's hand looks to a rollback like our work.
        let is_hosts = it.step.action.is_on_folder() && done.as_ref().is_err_and(|e| e.reason() == Reason::HostChanged);
        *reached += usize::from(!is_hosts);
        done?;
    }
    files::check_displaced(folder, &journal.steps)?;
    if !repos.is_empty() {
        folder.mark_moving_refs()?;
    }
    for repo in locked {
        repo.update(folder.round(), prepared)?;
    }
    let touched = folder.round().folders(folder.root, files::touched_folders(&journal.steps));
    touched.paths(repos.iter().flat_map(RepoUpdate::folders)).run().doing("sync", folder.root.path())?;
    folder.commit()
}

/// Ends an apply whose workspace is as it was.
fn discard(folder: TxnFolder, error: Error) -> Failed {
    if let Err(error) = folder.remove() {
        tracing::warn!(%error, "the clean-up is left to the next command");
    }
    Failed::new(error, Aftermath::RolledBack)
}

fn host_changed(what: impl Display) -> Error {
    Error::new(Reason::HostChanged, format!("{what} changed on the host while the result was being applied"))
}
