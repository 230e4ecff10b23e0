//! What comes before the first attempt: the run's state, its options, the stop fence and `collect`.

use std::sync::Arc;

use super::preview::{Previewed, preview_and_keep};
use super::{Request, Restoration, RestoreKind, hooks};
use crate::error::{Reason, Result};
use crate::job::{Job, fence};
use crate::lifecycle;
use crate::report::{HookKind, HookOutcome, Report};
use crate::store::{Outcome, Owner, PathChoice, ResultRef, RunRecord, WorkspaceIdentity};
use crate::tree::SkipReason;

pub(super) enum Begun {
    Ready(Box<Ready>),
    /// The sandbox was cleaned up after its last restore.
    NothingLeft(Box<Report>),
}

pub(super) struct Ready {
    /// The caller's job, with the events going to their file too.
    pub(super) job: Job,
    pub(super) owner: Arc<Owner>,
    pub(super) restoration: Restoration,
    /// A failure here takes the place of any attempt.
    pub(super) fence: Result<()>,
    /// An export that the first attempt need not repeat.
    pub(super) exported: Option<Previewed>,
}

pub(super) fn begin(job: &Job, owner: Option<Arc<Owner>>, kind: RestoreKind, request: Request) -> Result<Begun> {
    let (owner, mut record) = take_over(job, owner, &request)?;
    let permit = request.permit(job, &record, kind)?;
    let replay = request.apply_to(&mut record, kind)?;
    if replay.is_none() && record.has_nothing_to_export() {
        return Ok(Begun::NothingLeft(Box::new(record.report_with(Outcome::default()))));
    }
    // If the caller ran the command itself, each new restore may follow new work, so `collect` runs again.
    if kind == RestoreKind::Restore && record.invocation.is_none() && record.state().is_finished() {
        record.collected = None;
    }
    super::destination::check(&job.dir, &record, &request)?;
    hooks::check_supplied(&record, &request)?;
    if replay.is_none() && record.settings.download.archive.is_none() {
        // This fails if the call lacks the run's transport. Failing now leaves the run as it is, and does not hold it.
        job.shell(&record, 0)?;
    }
    let job = with_event_log(job, &record, &request)?;
    let fence = if request.assume_stopped { Ok(()) } else { fence::check(&job, &record) };
    if kind != RestoreKind::Restore {
        // A replay that may not start leaves its hold or review as it is.
        fence.clone()?;
    }

    let is_collect_due =
        fence.is_ok() && record.collected.is_none() && record.settings.hooks.contains_key(&HookKind::Collect);
    let mut unchecked_paths = request.named_paths(kind)?;
    let mut exported = None;
    if fence.is_ok()
        && !is_collect_due
        && let Some(previewed) = check_paths(&job, &record, replay.as_ref(), &unchecked_paths)?
    {
        unchecked_paths = PathChoice::default();
        exported = Some(previewed).filter(|previewed| replay.is_none() && is_at_rest(previewed));
    }
    let mut record = job.dir.change(|stored| {
        if accepts_workspace(stored, kind) {
            stored.workspace_identity = Some(WorkspaceIdentity::of(&stored.workspace));
        }
        lifecycle::begin_restore(stored, &permit, record.settings, replay.clone());
        if request.is_part_of_run {
            lifecycle::limit_choices_to_turn(stored);
        }
        stored.collected = if is_collect_due { Some(interrupted_collect()) } else { record.collected };
    })?;
    if is_collect_due {
        let collected = hooks::run(&job, &record, &request, HookKind::Collect);
        record = job.dir.change(|stored| stored.collected = collected)?;
    }
    let restoration = Restoration {
        record,
        request,
        outcome: Outcome::default(),
        result: replay.clone(),
        replay,
        has_seen_sandbox: false,
        unchecked_paths,
    };
    Ok(Begun::Ready(Box::new(Ready { job, owner, restoration, fence, exported })))
}

/// Refuses a mistyped path while the run is still as it was. Gives `None` if only an attempt can look at the result.
fn check_paths(
    job: &Job,
    record: &RunRecord,
    replay: Option<&ResultRef>,
    named: &PathChoice,
) -> Result<Option<Previewed>> {
    if named.is_everything() || (replay.is_none() && record.settings.download.is_read_once()) {
        return Ok(None);
    }
    match preview_and_keep(job, record, replay, |planning, contents| planning.check_named_paths(named, contents)) {
        Err(error) if error.reason() == Reason::BadOption => Err(error),
        looked => Ok(looked.ok().map(|((), previewed)| previewed)),
    }
}

/// A preview passes over a file that is still changing, which an attempt would wait for.
fn is_at_rest(previewed: &Previewed) -> bool {
    !previewed.saved.left_out.values().any(|reason| *reason == SkipReason::StillChanging)
}

fn take_over(job: &Job, owner: Option<Arc<Owner>>, request: &Request) -> Result<(Arc<Owner>, RunRecord)> {
    if let Some(owner) = owner {
        return Ok((owner, job.catch_up()?));
    }
    let (owner, record) = job.take_over(request.settings.lock_wait())?;
    Ok((Arc::new(owner), record))
}

/// Whether a person who was told that the workspace may be another project now says that it is the right one.
pub(super) fn accepts_workspace(record: &RunRecord, kind: RestoreKind) -> bool {
    let reason = record.outcome.failure.as_ref().map(|failure| failure.reason);
    kind == RestoreKind::Accept && reason == Some(Reason::UnprovedWorkspace)
}

fn with_event_log(job: &Job, record: &RunRecord, request: &Request) -> Result<Job> {
    match job.logging(&record.settings) {
        // An inherited log that is gone must not strand the run.
        Err(_) if request.settings.events.is_none() => Ok(job.clone()),
        logging => logging,
    }
}

/// What the record says while `collect` runs, so that not even a crash makes it run twice.
fn interrupted_collect() -> HookOutcome {
    HookOutcome { hook: HookKind::Collect, ok: false, error: Some("it was interrupted".into()) }
}
