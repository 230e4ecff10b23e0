//! Recording how a restore ended.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;

use super::attempt::Progress;
use crate::control::millis;
use crate::error::{Code, Error, Reason, Result};
use crate::git::Repo;
use crate::intake::RESULT_BLOBS;
use crate::job::Job;
use crate::report::{Effect, Event, HistoryKind, HookKind, Report, State};
use crate::restore::hooks;
use crate::store::{Baseline, Failure, Intent, Outcome, Packs, ResultRef, RunDir, RunRecord, now, own_refs};

/// After this many failed restores in a row with one code, `recover` stops.
const STREAK: usize = 3;
/// It also stops after this many with any codes.
const MOST_FAILURES: usize = 10;

/// Takes on what the marked apply meant, now that its journal has committed.
pub(crate) fn commit(record: &mut RunRecord) {
    let Some(mark) = record.mark.take() else { return };
    (record.outcome.effect, record.outcome.failure, record.accepted) = (Effect::Applied, None, false);
    record.failures.clear();
    match mark.intent {
        Intent::Restore { baseline, apply } => {
            // Earlier exports against the same baseline are older states of the work that has now landed.
            let landed = record.result.take().map(|result| result.baseline);
            record.earlier_results.retain(|earlier| Some(earlier.baseline) != landed);
            (record.state, record.baseline) = (State::Restored, Some(baseline));
            record.applies.extend(apply);
            record.log(HistoryKind::Restored);
        }
        Intent::Undo => {
            let Some(apply) = record.applies.pop() else { return };
            if !apply.refreshed_since {
                record.baseline = Some(apply.result.baseline);
            }
            record.earlier_results.extend(record.result.replace(apply.result));
            record.state = State::Undone;
            record.log(HistoryKind::Undone);
        }
    }
}

/// Parks or holds the run.
pub(crate) fn hold(record: &mut RunRecord, error: &Error) {
    let code = error.code();
    record.outcome.failure = Some(Failure::from(error));
    if code == Code::ReviewRequired {
        record.state = State::Review;
        record.log(HistoryKind::Review).code = Some(code);
        return;
    }
    record.failures.push(code);
    let streak = record.failures.iter().rev().take_while(|earlier| **earlier == code).count();
    record.state = match () {
        () if !code.is_retryable() || record.outcome.host_written => State::Held,
        () if record.failures.len() >= MOST_FAILURES => State::Escalated,
        () if streak < STREAK => State::Held,
        // An `flock` dies with its process, so one that is held has a live holder.
        () if error.reason() == Reason::WorkspaceLocked => State::Waiting,
        () => State::Escalated,
    };
    record.log(HistoryKind::Held).code = Some(code);
}

/// Notes that the run's notice is being delivered. `false` if the same one just was.
fn note_delivery(record: &mut RunRecord) -> bool {
    let Some(notice) = record.report().notice else { return false };
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{} {} {}", notice.tone, notice.title, notice.body).as_bytes());
    record.recent_notices.admit(hash, millis(now()))
}

/// Stores `next` with all that it needs: the result's `blobs` as base bytes, and pins on its commits.
pub(super) fn adopt(dir: &RunDir, record: &RunRecord, next: Baseline, before: &Baseline, blobs: &Path) -> Result<u64> {
    Packs::open([blobs.into()])?.0.iter().try_for_each(|pack| dir.add_base_pack(pack))?;
    for (path, shipped) in &next.details.repos {
        let old = before.details.repos.get(path).and_then(|shipped| shipped.state.head.commit);
        let Some(tip) = shipped.state.head.commit.filter(|tip| Some(*tip) != old) else { continue };
        if let Some(repo) = Repo::open(&record.workspace.join(path.as_path()))?.filter(|repo| repo.has(tip)) {
            own_refs::pin(&repo, &record.id, tip).and_then(|()| own_refs::unpin_ancestors(&repo, &record.id, tip))?;
        }
    }
    dir.add_baseline(next)
}

/// Records a repair made by hand: the saved result counts as restored.
pub(crate) fn resolve(job: &Job, note: String) -> Result<RunRecord> {
    let (_owner, record) = job.take_over(std::time::Duration::ZERO)?;
    if !record.state.is_held() && !matches!(record.state, State::Review | State::Undone | State::Restoring) {
        return Err(Error::new(
            Reason::WrongState,
            format!("run {} is {}, so there is nothing to resolve", record.id, record.state),
        ));
    }
    let mut baseline = record.baseline;
    if let Some(result) = record.result.as_ref().filter(|result| Some(result.baseline) == baseline) {
        let before = job.dir.baseline(result.baseline)?;
        let mut next = before.clone();
        next.advance(&job.dir.result(&result.name)?, |_| false);
        baseline =
            Some(adopt(&job.dir, &record, next, &before, &job.dir.result_path(&result.name).join(RESULT_BLOBS))?);
    }
    job.dir.change(|record| {
        (record.state, record.baseline, record.outcome, record.accepted) =
            (State::Resolved, baseline, Outcome::default(), false);
        record.failures.clear();
        record.earlier_results.clear();
        record.log(HistoryKind::Resolved).note = Some(note);
    })
}

impl Progress {
    /// The earlier results that the newest one makes needless. Kept, they would fill a disk one failure at a time.
    fn repeated(&self) -> Vec<&ResultRef> {
        let Some(new) = &self.result else { return Vec::new() };
        let load = |result: &ResultRef| self.job.dir.result(&result.name).ok();
        let saved = LazyCell::new(|| load(new));
        let alike =
            self.record.earlier_results.iter().filter(|old| (old.baseline, old.files) == (new.baseline, new.files));
        alike.filter(|old| saved.as_ref().zip(load(old)).is_some_and(|(new, old)| new.repeats(&old))).collect()
    }

    /// Records the end of the restore in one step. `failures` is empty if it succeeded.
    pub(super) fn finish(self, failures: &[Error]) -> Result<Report> {
        let (job, mut is_news) = (&self.job, false);
        let mut conclude = |record: &mut RunRecord| {
            (record.outcome, record.result) = (self.outcome.clone(), self.result.clone());
            let Some(error) = failures.last() else { return commit(record) };
            // The mark of an apply whose fate is open stays, for the next owner to settle.
            record.mark.take_if(|_| self.outcome.effect != Effect::Interrupted);
            let repeated = self.repeated();
            record.earlier_results.retain(|earlier| !repeated.contains(&earlier));
            hold(record, error);
            is_news = note_delivery(record);
        };
        let mut record = match job.dir.change(|record| conclude(record)) {
            Ok(record) => {
                job.dir.tidy(&record);
                record
            }
            // The record still says `restoring`, and the next owner finds out the rest from its mark.
            Err(error) => {
                tracing::warn!(%error, "the end of the restore could not be recorded");
                let mut record = self.record.clone();
                conclude(&mut record);
                record
            }
        };
        if failures.is_empty()
            && let Some(hook) = hooks::run(job, &record, &self.options, HookKind::AfterApply)
        {
            record.outcome.hooks.push(hook.clone());
            let _ = job.dir.change(|record| record.outcome.hooks.push(hook));
        }

        let report = record.report();
        let failed = failures.iter().filter(|error| error.code() != Code::ReviewRequired);
        for (step, error) in failed.map(|error| (error.step(), error)).collect::<BTreeMap<_, _>>() {
            let (code, reason) = (error.code(), error.reason());
            tracing::warn!(target: "copyback::diagnostic", step = step.map(tracing::field::display), %code, %reason, "a step of the restore failed");
            job.control.emit(Event::Diagnostic { step, code, reason });
        }
        report
            .notice
            .clone()
            .filter(|_| is_news)
            .into_iter()
            .for_each(|notice| job.control.emit(Event::Notice(notice)));
        job.control.emit(Event::Finished { state: report.state, code: report.code });
        failures.last().map_or_else(|| Ok(report.clone()), |error| Err(error.clone().about(report.clone())))
    }
}
