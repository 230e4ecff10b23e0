//! The retry wrapper. `restore`, `repair`, `accept` and `recover` all go through it.

mod attempt;
mod begin;
mod export;
pub(crate) mod hooks;
mod outcome;

use std::sync::Arc;

use tracing::Instrument;

use crate::control::millis;
use crate::engine::RestoreOptions;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::report::{Event, Report};
use crate::store::Owner;
use attempt::Progress;
pub(crate) use attempt::{review_reason, transact};
pub(crate) use begin::Kind;
pub(crate) use export::Exporter;
pub use hooks::{HookContext, HookError};
pub(crate) use outcome::{commit, hold, resolve};

/// Restores a run, or records why not.
pub(crate) async fn restore(
    job: Job,
    owner: Option<Arc<Owner>>,
    kind: Kind,
    options: RestoreOptions,
) -> Result<Report> {
    options.check()?;
    if options.dry_run {
        return job.blocking(move |job| crate::engine::preview::dry_run(job, kind, &options)).await;
    }
    let span = tracing::info_span!("restore", run = %job.dir.id);
    retry(job, owner, kind, options).instrument(span).await
}

async fn retry(job: Job, owner: Option<Arc<Owner>>, kind: Kind, options: RestoreOptions) -> Result<Report> {
    let mut progress = match job.blocking(move |job| begin::begin(job, owner, kind, options)).await? {
        begin::Begun::Ready(progress) => *progress,
        begin::Begun::NothingLeft(report) => return Ok(*report),
    };
    let job = progress.job.clone();
    let mut delays = progress.record.settings.delays().to_vec().into_iter();
    let mut failures: Vec<Error> = progress.fence.take().into_iter().collect();
    let is_over = !failures.is_empty();
    for number in (1..).take_while(move |_| !is_over) {
        job.control.emit(Event::AttemptStarted { attempt: number });
        let delay = delays.next();
        let attempt = job.blocking(move |_| Ok((progress.attempt(number, delay.is_some()), progress)));
        let result;
        (result, progress) = attempt.instrument(tracing::info_span!("attempt", number)).await?;
        let Err(error) = result else {
            failures.clear();
            break;
        };
        tracing::debug!(code = %error.code(), %error, "the attempt failed");
        let may_retry =
            error.code().is_retryable() && !progress.outcome.host_written && !job.control.cancel.is_cancelled();
        let (code, reason, step) = (error.code(), error.reason(), error.step());
        failures.push(error);
        let Some(delay) = delay.filter(|_| may_retry) else { break };
        job.control.emit(Event::RetryScheduled { attempt: number, code, reason, step, delay_ms: millis(delay) });
        if job.control.cancel.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
            break;
        }
    }
    job.blocking(move |_| Progress::finish(progress, &failures)).await
}
