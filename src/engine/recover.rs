//! `recover`: rolling back interrupted applies, and taking up stranded runs.

use std::sync::Arc;

use crate::apply::{self, Access};
use crate::error::{Error, Reason, Result};
use crate::job::{Job, fence, owner_died, workspace};
use crate::lifecycle::{self, Operation};
use crate::report::{Event, Report, State};
use crate::restore::{self, Request, RestoreKind, hooks};
use crate::store::{Owner, RunRecord};

/// How many runs are taken up at a time. Most of that time is spent waiting for sandboxes.
pub(super) const AT_ONCE: usize = 16;

enum Finding {
    Nothing,
    /// What a dead process left has been recorded, and the run is not to be restored now.
    Settled(Box<Report>),
    Stranded(Owner),
}

pub(super) fn check_options(request: &Request) -> Result<()> {
    if request.assume_stopped || request.settings.download.is_given() {
        let message = "--assume-stopped, --archive and --bundle are about one run; use `copyback repair`";
        return Err(Error::new(Reason::BadOption, message));
    }
    let settings = &request.settings;
    if settings.branch.is_some() || settings.message.is_some() || !settings.only.is_empty() || request.profile.is_some()
    {
        let message = "a branch, a message, a profile and a choice of paths are about one run; use `copyback repair`";
        return Err(Error::new(Reason::BadOption, message));
    }
    settings.check()
}

/// Takes up one run if it is stranded. `None` if it was left alone.
pub(super) async fn recover(job: Job, request: Request) -> Result<Option<Report>> {
    let job = job.with_deadline(request.deadline)?;
    let request = Request { deadline: None, ..request };
    let examined = request.clone();
    let owner = match job.blocking(move |job| examine(job, &examined)).await? {
        Finding::Nothing => return Ok(None),
        Finding::Settled(report) => return Ok(Some(*report)),
        Finding::Stranded(owner) => Arc::new(owner),
    };
    match restore::restore(job, Some(owner), RestoreKind::Recover, request).await {
        Ok(report) => Ok(Some(report)),
        // A run that fails again is no failure of the sweep.
        Err(error) => error.report().cloned().map(Some).ok_or(error),
    }
}

fn examine(job: &Job, request: &Request) -> Result<Finding> {
    if job.dir.awaits_naming() {
        return Ok(Finding::Nothing);
    }
    let seen = job.dir.read()?;
    let mut has_kept_files = false;
    if !request.dry_run {
        job.drop_empty_refs(&seen);
        has_kept_files = roll_back_workspace(job, &seen)?;
    }
    match examine_run(job, request, &seen)? {
        Finding::Nothing if has_kept_files => Ok(Finding::Settled(Box::new(job.dir.read()?.report()))),
        finding => Ok(finding),
    }
}

fn examine_run(job: &Job, request: &Request, seen: &RunRecord) -> Result<Finding> {
    if seen.mark.is_none() && lifecycle::refuses(seen.state(), Operation::Recover) {
        return Ok(Finding::Nothing);
    }
    let Some(owner) = job.dir.try_own()? else { return Ok(Finding::Nothing) };
    // Another sweep may have come and gone since the first look.
    let before = job.dir.read()?;
    let mut record = if request.dry_run { before.clone() } else { record_death(job)? };
    let is_changed = record.state() != before.state() || record.mark.is_some() != before.mark.is_some();
    record.settings = request.settings.over(&record.settings);
    if job.permit(&record, Operation::Recover).is_ok() && can_restore(job, &record, request) {
        return Ok(Finding::Stranded(owner));
    }
    if !is_changed {
        return Ok(Finding::Nothing);
    }
    Ok(Finding::Settled(Box::new(announce(job, &record))))
}

/// Rolls back an interrupted apply, whichever run it belongs to, unless a live process has the workspace's lock.
/// Says whether files came back under another name.
fn roll_back_workspace(job: &Job, record: &RunRecord) -> Result<bool> {
    let store = &job.dir.store;
    let Ok(root) = workspace::open(store, &record.workspace) else { return Ok(false) };
    if !apply::needs_recovery(&root) {
        return Ok(false);
    }
    let _turn = job.take_turn(&record.workspace)?;
    if apply::needs_recovery(&root)
        && let Some(lock) = workspace::try_lock(store, &root, Access::Exclusive)?
    {
        return workspace::roll_back(job, &lock, &root);
    }
    Ok(false)
}

/// Counts a restore whose process died as a failure, so that one which kills its process is not tried for ever.
fn record_death(job: &Job) -> Result<RunRecord> {
    let record = job.catch_up()?;
    if record.state() != State::Restoring {
        return Ok(record);
    }
    job.dir.change(|record| lifecycle::hold(record, &owner_died()))
}

/// Without its workspace, or its runtime's transport or functions, a run is not ours to spend attempts on.
fn can_restore(job: &Job, record: &RunRecord, request: &Request) -> bool {
    let has_workspace = workspace::open(&job.dir.store, &record.workspace).is_ok();
    let has_work_source = record.result.is_some() || job.shell(record, 0).is_ok();
    has_workspace && has_work_source && hooks::check_supplied(record, request).is_ok() && has_stopped(job, record)
}

fn has_stopped(job: &Job, record: &RunRecord) -> bool {
    !record.is_fenced_off() || matches!(fence::look_for_receipt(job, record), Ok(Some(_)))
}

/// Tells of the end that the dead process never told of.
fn announce(job: &Job, record: &RunRecord) -> Report {
    let job = job.logging(&record.settings).unwrap_or_else(|_| job.clone());
    let report = record.report();
    if let Some(notice) = &report.notice {
        job.control.emit(Event::Notice(notice.clone()));
    }
    job.control.emit(Event::Finished { state: report.state, code: report.code });
    report
}
