//! What comes before the first attempt: the run's state, its options, the stop fence and `collect`.

use std::sync::Arc;

use super::attempt::Progress;
use crate::choices::WorkSource;
use crate::engine::RestoreOptions;
use crate::error::{Error, Reason, Result};
use crate::job::fence;
use crate::job::{Job, check_staged};
use crate::report::{HistoryKind, HookKind, HookOutcome, Report, State};
use crate::restore::hooks;
use crate::store::{Download, Outcome, Owner, ResultRef, RunRecord};

/// Who asks for a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Restore,
    Repair,
    Accept,
    Recover,
}

pub(super) enum Begun {
    Ready(Box<Progress>),
    /// The sandbox was cleaned up after its last restore.
    NothingLeft(Box<Report>),
}

impl Kind {
    /// Checks the run's state and puts this call's options into `record`. Gives the saved result to replay, if any.
    pub(crate) fn prepare(self, record: &mut RunRecord, options: &RestoreOptions) -> Result<Option<ResultRef>> {
        check_staged(record)?;
        let (id, state) = (&record.id, record.state);
        let wrong = |message: String| Err(Error::new(Reason::WrongState, message));
        match self {
            // An acceptance whose restore failed can be repeated.
            Self::Accept if state != State::Review && !record.accepted => {
                return wrong(format!("run {id} is {state}, and does not wait for review"));
            }
            Self::Repair if state == State::Review => {
                let reason = record.outcome.failure.as_ref().map_or(Reason::ReviewRequested, |failure| failure.reason);
                return Err(Error::new(reason, format!("run {id} waits for review; use `copyback accept {id}`")));
            }
            Self::Repair
                if !state.is_held()
                    && !matches!(state, State::Undone | State::Restoring)
                    && options.source != Some(WorkSource::Saved) =>
            {
                return wrong(format!(
                    "run {id} is {state}, so there is nothing to repair; `copyback restore {id}` takes newer work"
                ));
            }
            _ => {}
        }
        let given = &options.settings.download;
        let has_download = given.archive.is_some() || given.bundle.is_some();
        let is_unrestored = !matches!(state, State::Restored | State::Resolved | State::Staged | State::Running);
        let own = record.result.clone().filter(|_| is_unrestored);
        let replay = match (self, options.source) {
            (Self::Accept, _) => own,
            (_, Some(WorkSource::Saved)) => match own.or(record.earlier_results.last().cloned()) {
                None => {
                    return wrong(format!("run {id} has no saved result; leave out --from to take the sandbox's work"));
                }
                saved => saved,
            },
            (Self::Restore, None) if state == State::Undone && record.sandbox.claim.is_none() && !has_download => own,
            (Self::Restore, _) | (_, Some(WorkSource::Sandbox)) => None,
            _ => own.filter(|_| !has_download),
        };
        if options.source == Some(WorkSource::Sandbox) {
            record.settings.download = Download::default();
        }
        record.settings =
            if self == Self::Restore { options.settings.clone() } else { options.settings.over(&record.settings) };
        let download = &record.settings.download;
        if download.archive.is_none() && (download.complete || download.root.is_some()) {
            return Err(Error::new(Reason::BadOption, "--archive-complete and --archive-root need --archive"));
        }
        Ok(replay)
    }
}

pub(super) fn begin(job: &Job, owner: Option<Arc<Owner>>, kind: Kind, options: RestoreOptions) -> Result<Begun> {
    let (owner, mut record) = match owner {
        Some(owner) => (owner, job.catch_up()?),
        None => job.take_over(options.settings.lock_wait()).map(|(owner, record)| (Arc::new(owner), record))?,
    };
    let replay = kind.prepare(&mut record, &options)?;
    if record.sandbox.claim.is_none() && replay.is_none() && record.settings.download.archive.is_none() {
        return Ok(Begun::NothingLeft(Box::new(RunRecord { outcome: Outcome::default(), ..record }.report())));
    }
    // Without the fence, each new restore is the caller's word for a new stop.
    if kind == Kind::Restore && record.invocation.is_none() && record.state.is_finished() {
        record.collected = None;
    }
    hooks::check_supplied(&record, &options)?;
    let job = match job.clone().logging(&record.settings) {
        // An inherited log that is gone must not strand the run.
        Err(_) if options.settings.events.is_none() => job.clone(),
        logging => logging?,
    };
    let fence = fence::check(&job, &record, options.assume_stopped).err();
    // A replay that may not start leaves its hold or review as it is.
    if let Some(error) = fence.clone().filter(|_| kind != Kind::Restore) {
        return Err(error);
    }
    let is_collecting =
        fence.is_none() && record.collected.is_none() && record.settings.hooks.contains_key(&HookKind::Collect);
    let mut record = job.dir.change(|stored| {
        if !stored.has_turn() {
            stored.turn += 1;
            stored.log(HistoryKind::Turn);
        }
        let is_same_result = replay.is_some() && stored.result == replay;
        if kind == Kind::Accept {
            stored.failures.clear();
            stored.log(HistoryKind::Accepted);
        }
        stored.accepted = kind == Kind::Accept || (stored.accepted && is_same_result);
        let is_unrestored = !matches!(stored.state, State::Restored | State::Resolved);
        stored.earlier_results.extend(std::mem::replace(&mut stored.result, replay.clone()).filter(|_| is_unrestored));
        stored.earlier_results.retain(|earlier| Some(earlier) != replay.as_ref());
        (stored.state, stored.settings, stored.outcome) = (State::Restoring, record.settings, Outcome::default());
        // Noted before it runs, so that not even a crash makes it run twice.
        let begun = || HookOutcome { hook: HookKind::Collect, ok: false, error: Some("it was interrupted".into()) };
        stored.collected = is_collecting.then(begun).or(record.collected);
    })?;
    if is_collecting {
        let collected = hooks::run(&job, &record, &options, HookKind::Collect);
        record = job.dir.change(|stored| stored.collected = collected)?;
    }
    Ok(Begun::Ready(Box::new(Progress::new(job, owner, record, options, fence))))
}
