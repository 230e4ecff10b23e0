//! Becoming the one process that works on a run, and finding out what a dead one left.

use std::time::{Duration, Instant};

use super::{Job, workspace};
use crate::apply::{self, Access};
use crate::control::TICK;
use crate::error::{Error, Reason, Result, Step};
use crate::lifecycle;
use crate::report::{Effect, State};
use crate::store::{Intent, Owner, RunDir, RunRecord, own_refs};

/// How long a call waits for another one that is winding up on the same run.
const OWNER_WAIT: Duration = Duration::from_secs(2);

impl Job {
    /// Becomes the run's owner. A restore that is under way is waited for, up to `patience`; a command is not.
    pub(crate) fn own(&self, patience: Duration) -> Result<Owner> {
        let id = &self.dir.id;
        let start = Instant::now();
        loop {
            if let Some(owner) = self.dir.try_own()? {
                self.dir.store.reap();
                return Ok(owner);
            }
            let has_command = self.dir.read().is_ok_and(|record| record.state() == State::Running);
            if has_command && start.elapsed() >= OWNER_WAIT.min(patience) {
                let message =
                    format!("a command is still running in run {id}; wait for it, or end it with `copyback stop {id}`");
                return Err(Error::new(Reason::NoReceipt, message));
            }
            if start.elapsed() >= OWNER_WAIT.max(patience) {
                let message = format!("another process is working on run {id}; try again when it is done");
                return Err(Error::new(Reason::RunBusy, message));
            }
            self.control.check()?;
            std::thread::sleep(TICK);
        }
    }

    /// Becomes the owner, and then does as [`Self::catch_up`].
    pub(crate) fn take_over(&self, patience: Duration) -> Result<(Owner, RunRecord)> {
        // A run that cannot be read is not worth waiting for.
        self.dir.read()?;
        let owner = self.own(patience)?;
        Ok((owner, self.catch_up()?))
    }

    /// Brings the record up to date with this call's way to the sandbox, and with a dead owner's apply.
    pub(crate) fn catch_up(&self) -> Result<RunRecord> {
        let record = self.remember_contact()?;
        if record.mark.is_none() {
            return Ok(record);
        }
        let root = workspace::open(&self.dir.store, &record.workspace)?;
        let _turn = self.take_turn(&record.workspace)?;
        let mut _lock = None;
        if apply::needs_recovery(&root) {
            // Taking the lock rolls the apply back, or finishes it if it committed.
            _lock = Some(workspace::lock(self, &root, Access::Exclusive, record.settings.lock_wait())?);
        }
        let record = self.dir.change(|record| conclude_apply(&self.dir, record))?;
        if record.state().is_finished() {
            own_refs::drop_result(&record);
        }
        Ok(record)
    }
}

/// The record as its next owner will find it. Changes nothing.
pub(crate) fn as_it_stands(dir: &RunDir, mut record: RunRecord) -> RunRecord {
    if record.mark.is_some() && !dir.is_live() {
        // The history holds only what was recorded.
        let history = record.history.clone();
        conclude_apply(dir, &mut record);
        record.history = history;
    }
    record
}

pub(crate) fn owner_died() -> Error {
    Error::new(Reason::OwnerDied, "the process that was restoring died")
}

/// Gives a marked record the outcome of its apply, as the workspace shows it.
fn conclude_apply(dir: &RunDir, record: &mut RunRecord) {
    let Some(mark) = record.mark.clone() else { return };
    let root = workspace::open(&dir.store, &record.workspace).ok();
    if apply::committed(root.as_ref(), &mark.apply, &dir.displaced_path(&mark.apply)) {
        lifecycle::commit(record);
        return;
    }
    let is_half_done = root.as_ref().is_some_and(apply::needs_recovery);
    record.mark = None;
    record.abandoned_apply = Some(mark.apply);
    record.outcome.effect = if is_half_done { Effect::Interrupted } else { Effect::RolledBack };
    if matches!(mark.intent, Intent::Restore { .. }) && record.state() == State::Restoring {
        lifecycle::hold(record, &owner_died().at(Step::Apply));
    }
}
