//! `run`: a command, the restore of its work, and the clean-up of its sandbox.

use super::{ExecOptions, exec};
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::report::{Report, Warning, WarningKind};
use crate::restore::{self, Request, RestoreKind};
use crate::stage::{self, CleanUp};
use crate::store::{Owner, own_refs};

pub(super) async fn settle(job: Job, command: ExecOptions, request: Request) -> Result<Report> {
    let keeps_sandbox = command.keep || request.dry_run;
    let mut stored = request.settings.clone();
    if request.dry_run {
        // Work that was only to be previewed must not land through `recover`.
        stored.review = Some(true);
    }
    let (owner, record) = exec::start(&job, &command, Some(stored)).await?;
    // A command without a receipt is left to the restore, which meets the fence too and records the hold.
    if let Err(error) = exec::run(&job, record, command).await
        && error.reason() != Reason::NoReceipt
    {
        return Err(error);
    }
    let report = restore::restore(job.clone(), Some(owner.clone()), RestoreKind::Restore, request).await?;
    if keeps_sandbox {
        return Ok(report);
    }
    let restored = report.clone();
    let released = job.uncancellable().blocking(move |job| release(job, &owner, &restored)).await;
    job.blocking(move |job| Ok(tell_of_clean_up(job, report, released))).await
}

/// Cleans up the sandbox of a run that was just restored, unless some work could not come back.
fn release(job: &Job, _: &Owner, report: &Report) -> Result<()> {
    if report.skipped.iter().any(|skipped| skipped.reason.strands_work()) {
        return Err(Error::new(Reason::UnrestoredWork, "it holds work that did not come back"));
    }
    if stage::clean(job, &job.dir.read()?)? == CleanUp::Unproved {
        return Err(Error::new(Reason::UnprovedSandbox, "it cannot show that it is the one staged"));
    }
    let record = job.dir.change(|record| record.sandbox.remains = None)?;
    own_refs::unpin(&record)
}

/// The work has landed, so a clean-up that failed is only a warning.
fn tell_of_clean_up(job: &Job, mut report: Report, released: Result<()>) -> Report {
    let Err(error) = released else {
        report.sandbox = None;
        return report;
    };
    let message = format!("The sandbox is kept ({error}). `copyback discard {}` removes it.", report.run);
    let warning = Warning { kind: WarningKind::SandboxKept, message };
    report.warnings.push(warning.clone());
    let _ = job.dir.change(|record| record.outcome.summary.warnings.push(warning));
    report
}
