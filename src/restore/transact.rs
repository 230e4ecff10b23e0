//! The two steps that a restore and an undo share: `before_apply`, and the apply that it permits.

use crate::apply::{self, Aftermath, Transaction, WorkspaceLock, WritePermit};
use crate::disk::Root;
use crate::error::{AtStep, Error, Result, Step};
use crate::job::{Job, workspace};
use crate::report::Effect;
use crate::tree::Blobs;

/// An apply that did not commit, and what it left in the workspace.
pub(crate) struct NotApplied {
    pub(crate) error: Error,
    pub(crate) effect: Effect,
}

/// Runs `mark`, which records the coming write.
pub(crate) fn before_apply(lock: &WorkspaceLock, mark: impl FnOnce() -> Result<()>) -> Result<WritePermit> {
    let _span = tracing::debug_span!("before_apply").entered();
    apply::before_apply(lock, mark).at(Step::BeforeApply)
}

/// Applies `transaction`. If its rollback fails too, that is tried once more.
pub(crate) fn apply_permitted(
    job: &Job,
    permit: WritePermit,
    lock: &WorkspaceLock,
    root: &Root,
    transaction: &Transaction,
    blobs: &dyn Blobs,
) -> Result<(), NotApplied> {
    let _span = tracing::debug_span!("apply").entered();
    let _timing = job.control.timing(Step::Apply);
    let keep_in = job.dir.displaced_path(&transaction.id);
    let Err(failed) = apply::apply(permit, root, transaction, blobs, &keep_in) else { return Ok(()) };
    workspace::note_kept(&job.dir, &failed.kept);
    let error = failed.error.at(Step::Apply);
    if failed.effect == Aftermath::RolledBack {
        return Err(NotApplied { error, effect: Effect::RolledBack });
    }
    if workspace::roll_back(job, lock, root).is_err() {
        return Err(NotApplied { error, effect: Effect::Interrupted });
    }
    if apply::committed(Some(root), &transaction.id, &keep_in) {
        return Ok(());
    }
    Err(NotApplied { error, effect: Effect::RolledBack })
}
