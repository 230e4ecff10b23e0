//! Finding out what a dead process left, and taking up stranded runs.

use std::sync::Arc;

use crate::apply::{self, Access};
use crate::engine::RestoreOptions;
use crate::error::{Code, Error, Reason, Result, Step};
use crate::job::Job;
use crate::job::fence;
use crate::job::workspace;
use crate::report::{Effect, Event, Report, State};
use crate::restore::hooks;
use crate::restore::{self, Kind, commit, hold};
use crate::store::{Intent, Owner, Route, RunDir, RunRecord};

fn died() -> Error {
    Error::new(Reason::OwnerDied, "the process that was restoring died")
}

/// Gives a marked record the outcome of its apply, as the workspace shows it.
fn conclude(dir: &RunDir, record: &mut RunRecord) {
    let Some(mark) = record.mark.clone() else { return };
    let root = workspace::open(&dir.store, &record.workspace).ok();
    if apply::committed(root.as_ref(), &mark.apply, &dir.displaced_path(&mark.apply)) {
        return commit(record);
    }
    record.mark = None;
    record.outcome.effect =
        if root.as_ref().is_some_and(apply::needs_recovery) { Effect::Interrupted } else { Effect::RolledBack };
    if matches!(mark.intent, Intent::Restore { .. }) && record.state == State::Restoring {
        hold(record, &died().at(Step::Apply));
    }
}

/// The record as its next owner will find it. Changes nothing.
pub(crate) fn as_it_stands(dir: &RunDir, mut record: RunRecord) -> RunRecord {
    if record.mark.is_some() && !dir.is_live() {
        // The history holds only what was recorded.
        let history = record.history.clone();
        conclude(dir, &mut record);
        record.history = history;
    }
    record
}

/// Settles the apply that a dead owner left marked: rolls it back, or finishes it if it committed.
pub(crate) fn settle_mark(job: &Job, record: RunRecord) -> Result<RunRecord> {
    if record.mark.is_none() {
        return Ok(record);
    }
    let root = workspace::open(&job.dir.store, &record.workspace)?;
    let _lock = apply::needs_recovery(&root)
        .then(|| workspace::lock(job, &root, Access::Exclusive, record.settings.lock_wait()))
        .transpose()?;
    job.dir.change(|record| conclude(&job.dir, record))
}

/// Takes up one run if it is stranded. `None` if it was left alone.
pub(crate) async fn recover(job: Job, options: RestoreOptions) -> Result<Option<Report>> {
    let given = options.clone();
    match job.blocking(move |job| examine(job, &given)).await? {
        Finding::Nothing => Ok(None),
        Finding::Settled(report) => Ok(Some(*report)),
        Finding::Stranded(owner) => match restore::restore(job, Some(Arc::new(owner)), Kind::Recover, options).await {
            Err(error) => error.report().cloned().map(Some).ok_or(error),
            Ok(report) => Ok(Some(report)),
        },
    }
}

enum Finding {
    Nothing,
    /// Its record changed, and it is not to be requeued.
    Settled(Box<Report>),
    Stranded(Owner),
}

fn examine(job: &Job, options: &RestoreOptions) -> Result<Finding> {
    let store = &job.dir.store;
    let before = job.dir.read()?;
    let root = workspace::open(store, &before.workspace).ok();
    if let Some(root) = root.as_ref().filter(|root| apply::needs_recovery(root) && !options.dry_run)
        && let Some(lock) = workspace::try_lock(store, root, Access::Exclusive)?
    {
        workspace::roll_back(&lock, root)?;
    }
    if before.mark.is_none()
        && (before.state.is_finished() || matches!(before.state, State::Staging | State::Review | State::Escalated))
    {
        return Ok(Finding::Nothing);
    }
    let Some(owner) = job.dir.try_own()? else { return Ok(Finding::Nothing) };
    // Another sweep may have come and gone since the first look.
    let before = job.dir.read()?;
    let mut record = if options.dry_run { before.clone() } else { job.catch_up()? };
    if record.state == State::Restoring && !options.dry_run {
        // A restore that kills its process must not be tried for ever.
        record = job.dir.change(|record| hold(record, &died()))?;
    }
    let is_changed = record.state != before.state || before.mark.is_some();

    let code = record.outcome.failure.as_ref().map(|failure| failure.code);
    let is_lock_free = || {
        root.as_ref()
            .is_some_and(|root| workspace::try_lock(store, root, Access::Exclusive).is_ok_and(|lock| lock.is_some()))
    };
    let is_due = match record.state {
        State::Staged | State::Running => record.invocation.is_some(),
        State::Restoring => record.mark.is_none(),
        State::Held => {
            !record.outcome.host_written && code.is_some_and(|code| code.is_retryable() || code == Code::StopUnverified)
        }
        State::Waiting => is_lock_free(),
        _ => false,
    };
    // Without its runtime's transport or functions, a run is not ours to spend attempts on.
    let merged = RunRecord { settings: options.settings.over(&record.settings), ..record.clone() };
    let is_reachable =
        || record.result.is_some() || record.sandbox.route != Route::Custom || job.shell(&record, 0).is_ok();
    let has_stopped =
        || !record.is_fenced_off() || fence::look_for_receipt(job, &record).is_ok_and(|receipt| receipt.is_some());
    if is_due && root.is_some() && hooks::check_supplied(&merged, options).is_ok() && is_reachable() && has_stopped() {
        Ok(Finding::Stranded(owner))
    } else if is_changed && !options.dry_run {
        // The dead process never told of its end.
        let (job, report) = (job.clone().logging(&merged.settings).unwrap_or_else(|_| job.clone()), record.report());
        report.notice.iter().for_each(|notice| job.control.emit(Event::Notice(notice.clone())));
        job.control.emit(Event::Finished { state: report.state, code: report.code });
        Ok(Finding::Settled(Box::new(report)))
    } else {
        Ok(Finding::Nothing)
    }
}
