//! Recording how a restore ended, and telling of it.

use std::collections::BTreeMap;

use super::{Restoration, hooks, update_result_ref};
use crate::control::millis;
use crate::error::{Code, Error, Result};
use crate::job::Job;
use crate::lifecycle;
use crate::report::{Effect, Event, HookKind, Notice, Report};
use crate::store::{Owner, RunDir, RunRecord, Superseded, now};

/// Records the end of the restore in one step. `failures` is empty if it succeeded.
pub(super) fn finish(job: &Job, _: &Owner, restoration: &Restoration, failures: &[Error]) -> Result<Report> {
    let (mut record, notice) = record_end(job, restoration, failures.last());
    update_result_ref(job, &record);
    if failures.is_empty() {
        run_after_apply(job, restoration, &mut record);
    }
    let report = record.report();
    emit_diagnostics(job, failures);
    if let Some(notice) = notice {
        job.control.emit(Event::Notice(notice));
    }
    job.control.emit(Event::Finished { state: report.state, code: report.code });
    match failures.last() {
        Some(error) => Err(error.clone().about(report)),
        None => Ok(report),
    }
}

/// Gives the record as it ends, and the notice that is to be delivered.
fn record_end(job: &Job, restoration: &Restoration, failure: Option<&Error>) -> (RunRecord, Option<Notice>) {
    let dir = &job.dir;
    let mut notice = None;
    let changed = dir.change(|record| {
        job.note_channel(&mut record.sandbox);
        notice = conclude(dir, record, restoration, failure);
    });
    match changed {
        Ok(record) => {
            dir.tidy(&record);
            (record, notice)
        }
        // The stored record still says `restoring`, and the next owner finds out the rest from its mark.
        Err(error) => {
            tracing::warn!(%error, "the end of the restore could not be recorded");
            let mut record = restoration.record.clone();
            let notice = conclude(dir, &mut record, restoration, failure);
            (record, notice)
        }
    }
}

fn conclude(
    dir: &RunDir,
    record: &mut RunRecord,
    restoration: &Restoration,
    failure: Option<&Error>,
) -> Option<Notice> {
    record.outcome = restoration.outcome.clone();
    record.result = restoration.result.clone();
    if restoration.has_seen_sandbox {
        record.sandbox.is_unconfirmed = false;
    }
    let Some(error) = failure else {
        lifecycle::commit(record);
        return None;
    };
    // The mark of an apply whose fate is open stays, for the next owner to settle.
    if record.outcome.effect != Effect::Interrupted {
        record.mark = None;
    }
    if let Some(newest) = &restoration.result {
        record.forget_results(&Superseded::as_repeats(dir, record, newest));
    }
    lifecycle::hold(record, error);
    undelivered_notice(record)
}

/// The run's notice, unless the same one was just delivered. The record notes the delivery.
fn undelivered_notice(record: &mut RunRecord) -> Option<Notice> {
    let notice = record.report().notice?;
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{} {} {}", notice.tone, notice.title, notice.body).as_bytes());
    record.recent_notices.admit(hash, millis(now())).then_some(notice)
}

fn run_after_apply(job: &Job, restoration: &Restoration, record: &mut RunRecord) {
    let Some(hook) = hooks::run(job, record, &restoration.request, HookKind::AfterApply) else { return };
    record.outcome.hooks.push(hook.clone());
    // The restore has committed, so a record that cannot be written must not turn it into a failure.
    let _ = job.dir.change(|stored| stored.outcome.hooks.push(hook));
}

/// Tells of each step that failed once, with its last failure.
fn emit_diagnostics(job: &Job, failures: &[Error]) {
    let failed = failures.iter().filter(|error| error.code() != Code::ReviewRequired);
    let by_step: BTreeMap<_, _> = failed.map(|error| (error.step(), error)).collect();
    for (step, error) in by_step {
        let code = error.code();
        let reason = error.reason();
        let step_name = step.map(tracing::field::display);
        tracing::warn!(target: "copyback::diagnostic", step = step_name, %code, %reason, "a step of the restore failed");
        job.control.emit(Event::Diagnostic { step, code, reason });
    }
}
