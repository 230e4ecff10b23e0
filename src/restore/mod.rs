//! The retry loop around one attempt. `restore`, `repair`, `accept` and `recover` all go through it.

mod attempt;
mod begin;
mod destination;
mod export;
mod finish;
pub(crate) mod hooks;
mod import;
mod intent;
mod preview;
mod request;
mod result_ref;
mod review;
mod transact;
mod workspace_proof;

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use crate::control::millis;
use crate::error::{Error, Reason, Result};
use crate::intake::OnChangingFile;
use crate::job::Job;
use crate::report::{Attempt, Event, Report};
use crate::store::{Outcome, Owner, PathChoice, ResultRef, RunRecord};
use begin::Begun;
pub(crate) use export::Exporter;
pub use hooks::{HookContext, HookError};
pub(crate) use intent::store_baseline;
use preview::Previewed;
pub(crate) use preview::{preview, preview_report};
pub(crate) use request::{Request, RestoreKind};
pub(crate) use result_ref::update_result_ref;
pub(crate) use transact::{apply_permitted, before_apply};
pub(crate) use workspace_proof::{Likeness, check_same_project, likeness};

/// What a restore carries from one attempt to the next.
#[derive(Clone)]
struct Restoration {
    record: RunRecord,
    request: Request,
    outcome: Outcome,
    /// The saved result that the next attempt takes in place of an export.
    replay: Option<ResultRef>,
    /// The newest result that this restore saved or replays.
    result: Option<ResultRef>,
    /// Whether an export found the run's own sandbox where the record says that it is.
    has_seen_sandbox: bool,
    /// The paths that the caller named, if they could not be compared with the result beforehand.
    unchecked_paths: PathChoice,
}

impl Restoration {
    /// A second attempt on a pipe would take the rest of a download for all of it.
    fn can_read_again(&self) -> bool {
        self.replay.is_some() || !self.record.settings.download.is_read_once()
    }
}

/// Restores a run, or records why not. A caller that owns the run already passes its `owner`.
pub(crate) async fn restore(
    job: Job,
    owner: Option<Arc<Owner>>,
    kind: RestoreKind,
    request: Request,
) -> Result<Report> {
    request.settings.check()?;
    let job = job.with_deadline(request.deadline)?;
    let _timing = job.control.timing("restore");
    if request.dry_run {
        return job.blocking(move |job| preview::dry_run(job, kind, &request)).await;
    }
    let span = tracing::info_span!("restore", run = %job.dir.id);
    restore_for_real(job, owner, kind, request).instrument(span).await
}

async fn restore_for_real(job: Job, owner: Option<Arc<Owner>>, kind: RestoreKind, request: Request) -> Result<Report> {
    let begun = job.blocking(move |job| begin::begin(job, owner, kind, request)).await?;
    let begin::Ready { job, owner, mut restoration, fence, exported } = match begun {
        Begun::Ready(ready) => *ready,
        Begun::NothingLeft(report) => return Ok(*report),
    };
    let failures = match fence {
        Ok(()) => retry(&job, &owner, &mut restoration, exported).await?,
        Err(error) => vec![error],
    };
    // Nothing is left to bound, and a deadline that passed now would only leave the record of the end incomplete.
    let _ = job.control.check_and_lift_deadline();
    job.blocking(move |job| finish::finish(job, &owner, &restoration, &failures)).await
}

/// Makes attempts until one succeeds or no more are allowed. Gives their failures, and none after a success.
async fn retry(
    job: &Job,
    owner: &Arc<Owner>,
    restoration: &mut Restoration,
    mut exported: Option<Previewed>,
) -> Result<Vec<Error>> {
    let mut delays = restoration.record.settings.delays().to_vec().into_iter();
    let mut failures = Vec::new();
    for number in 1.. {
        let delay = delays.next();
        let on_changing_file = if delay.is_some() { OnChangingFile::Fail } else { OnChangingFile::Skip };
        let terms =
            attempt::Terms { number, on_changing_file, owner: Arc::downgrade(owner), exported: exported.take() };
        let Some(error) = attempt_once(job, restoration, terms).await? else {
            return Ok(Vec::new());
        };
        tracing::debug!(code = %error.code(), %error, "the attempt failed");
        failures.push(error.clone());
        let may_retry =
            error.code().is_retryable() && !restoration.outcome.host_written && restoration.can_read_again();
        let Some(delay) = delay.filter(|_| may_retry) else { break };
        if !back_off(job, number, &error, delay).await {
            failures.pop();
            failures.push(job.control.blame_deadline(error));
            break;
        }
    }
    Ok(failures)
}

/// Makes one attempt, and gives its failure. `Err` means that it is not known how far it got.
async fn attempt_once(job: &Job, restoration: &mut Restoration, terms: attempt::Terms) -> Result<Option<Error>> {
    let number = terms.number;
    job.control.emit(Event::AttemptStarted { attempt: number });
    let mut copy = restoration.clone();
    let work = job.blocking(move |job| {
        let failure = attempt::attempt(job, &mut copy, terms).err().map(|error| job.control.blame_deadline(error));
        if let Some(failure) = &failure {
            job.dir.store.spares().give_way(failure);
        }
        Ok((copy, failure))
    });
    match work.instrument(tracing::info_span!("attempt", number)).await {
        Ok((after, failure)) => {
            *restoration = after;
            Ok(failure)
        }
        // Work is given up on only while it waits for the sandbox or is past its deadline, which is before any write.
        Err(error)
            if matches!(error.reason(), Reason::TransferStalled | Reason::Cancelled | Reason::DeadlinePassed) =>
        {
            let row = Attempt { code: Some(error.code()), step: error.step(), temp: String::new(), imported_ref: None };
            restoration.outcome.attempts.push(row);
            Ok(Some(error))
        }
        Err(error) => Err(error),
    }
}

/// Waits before the next attempt. `false` if the call is cancelled.
async fn back_off(job: &Job, attempt: u32, error: &Error, delay: Duration) -> bool {
    let cancel = &job.control.cancel;
    if cancel.is_cancelled() {
        return false;
    }
    job.control.emit(Event::RetryScheduled {
        attempt,
        code: error.code(),
        reason: error.reason(),
        step: error.step(),
        delay_ms: millis(delay),
    });
    let _timing = job.control.timing("retry_wait");
    cancel.run_until_cancelled(tokio::time::sleep(delay)).await.is_some()
}
