//! `run`: a command, the restore of its work, and the clean-up of its sandbox.

use super::{ExecOptions, exec};
use crate::choices::{Unrestored, WorkSource};
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::report::{Report, State, Warning, WarningKind};
use crate::restore::{self, Request, RestoreKind};
use crate::stage::{self, CleanUp};
use crate::store::{Clearance, Owner, own_refs};

/// The report also has the warnings of the staging that this turn starts from, and those of its command.
pub(super) async fn settle(job: Job, command: ExecOptions, request: Request) -> Result<Report> {
    let record = job.blocking(|job| job.dir.read()).await?;
    let is_just_staged = record.state() == State::Staged;
    let mut earlier = if is_just_staged { record.outcome.summary.warnings } else { Vec::new() };
    let settled = run_and_restore(job.clone(), command, request, &mut earlier).await;
    let with_those = |mut report: Report| {
        report.warnings.retain(|warning| !earlier.contains(warning));
        report.warnings.splice(..0, earlier.iter().cloned());
        report
    };
    settled.map(with_those).map_err(|error| job.explain(error).map_report(with_those))
}

async fn run_and_restore(
    job: Job,
    command: ExecOptions,
    request: Request,
    warnings: &mut Vec<Warning>,
) -> Result<Report> {
    let request = Request { is_part_of_run: true, ..request };
    let keeps_sandbox = command.keep || request.dry_run;
    let source = request.source;
    let mut stored = request.settings.clone();
    if request.dry_run {
        // Work that was only to be previewed must not land through `recover`.
        stored.review = Some(true);
    }
    let (owner, turn) = exec::start(&job, &command, Some(stored)).await?;
    warnings.extend_from_slice(turn.warnings());
    // A command without a receipt is left to the restore, which meets the fence too and records the hold.
    if let Err(error) = exec::run(&job, turn, command).await
        && error.reason() != Reason::NoReceipt
    {
        return Err(error);
    }
    let report = restore::restore(job.clone(), Some(owner.clone()), RestoreKind::Restore, request).await?;
    if keeps_sandbox {
        return Ok(report);
    }
    let released = job.uncancellable().blocking(move |job| release(job, &owner, source)).await;
    job.blocking(move |job| Ok(tell_of_clean_up(job, report, released))).await
}

/// Cleans up the sandbox of a run that was just restored, unless some work could not come back.
fn release(job: &Job, _: &Owner, source: Option<WorkSource>) -> Result<()> {
    let record = job.dir.read()?;
    let clearance = match Clearance::by_restore(&record) {
        Some(verdict) if source != Some(WorkSource::Saved) => stage::clear_after_restore(job, &record, verdict?)?,
        // What landed was not a look at the sandbox as it is.
        _ => stage::clear_sandbox(job, &record, Unrestored::Protect)?,
    };
    if stage::clean_or_recycle(job, &record, &clearance)? == CleanUp::Unproved {
        return Err(Error::new(Reason::UnprovedSandbox, "it cannot show that it is the one staged"));
    }
    let record = job.dir.change(|record| record.sandbox.remains = None)?;
    match Clearance::after_sandbox(&record, &clearance) {
        Some(pins) => own_refs::unpin(&record, &pins),
        None => Ok(()),
    }
}

/// The work has landed, so a clean-up that failed is only a warning.
fn tell_of_clean_up(job: &Job, mut report: Report, released: Result<()>) -> Report {
    let Err(error) = released else {
        report.sandbox = None;
        return report;
    };
    let message = match error.reason() {
        Reason::UnrestoredWork => format!("The sandbox is kept: {error} (`copyback discard {} --force`).", report.run),
        _ => format!("The sandbox is kept ({error}). `copyback discard {}` removes it.", report.run),
    };
    let warning = Warning { kind: WarningKind::SandboxKept, message };
    report.warnings.push(warning.clone());
    let _ = job.dir.change(|record| record.outcome.summary.warnings.push(warning));
    report
}
