//! What a restore would do. Nothing here takes the lock, calls a hook or changes the run.

use std::path::PathBuf;

use super::begin::accepts_workspace;
use super::review::review_reason;
use super::{Exporter, Request, RestoreKind};
use crate::error::Result;
use crate::job::{Job, as_it_stands, fence, workspace};
use crate::lifecycle::no_receipt;
use crate::plan::{Contents, Planning};
use crate::report::Report;
use crate::store::{Outcome, ResultRef, RunRecord, Saved, Scratch, Summary, WorkspaceIdentity};

/// A result that was looked at, with the temp folder that it needs.
pub(super) struct Previewed {
    pub(super) scratch: Scratch,
    pub(super) saved: Saved,
    pub(super) folder: PathBuf,
    pub(super) received: u64,
}

/// Exports, or opens `replay`, and lends the result to `look`. Gives the bytes received too.
pub(crate) fn preview<T>(
    job: &Job,
    record: &RunRecord,
    replay: Option<&ResultRef>,
    look: impl FnOnce(&Planning, &Contents) -> Result<T>,
) -> Result<(T, u64)> {
    preview_and_keep(job, record, replay, look).map(|(seen, previewed)| (seen, previewed.received))
}

pub(super) fn preview_and_keep<T>(
    job: &Job,
    record: &RunRecord,
    replay: Option<&ResultRef>,
    look: impl FnOnce(&Planning, &Contents) -> Result<T>,
) -> Result<(T, Previewed)> {
    let dir = &job.dir;
    let root = workspace::open(&dir.store, &record.workspace)?;
    let scratch = dir.store.scratch()?;
    let baseline = dir.baseline(record.baseline_of(replay))?;
    let mut exporter = Exporter::new(job, record, &root, &baseline, &scratch);
    let (saved, folder) = match replay {
        Some(result) => (dir.result(&result.name)?.less_landed(&baseline), dir.result_path(&result.name)),
        None if record.has_nothing_to_export() => (Saved::default(), scratch.path().to_owned()),
        None => exporter.export()?,
    };
    let planning = Planning {
        dir,
        record,
        root: &root,
        baseline: &baseline,
        saved: &saved,
        folder: &folder,
        scratch: scratch.path(),
    };
    let seen = look(&planning, &planning.contents()?)?;
    let received = exporter.received;
    Ok((seen, Previewed { scratch, saved, folder, received }))
}

/// The report of a plan that was not applied.
pub(crate) fn preview_report(record: &RunRecord, summary: Summary, bytes_received: u64) -> Report {
    let outcome = Outcome { summary, bytes_received, ..Outcome::default() };
    Report { dry_run: true, ..record.report_with(outcome) }
}

/// Fails as the restore would, but holds nothing.
pub(super) fn dry_run(job: &Job, kind: RestoreKind, request: &Request) -> Result<Report> {
    let mut record = as_it_stands(&job.dir, job.record()?);
    let _permit = request.permit(job, &record, kind)?;
    let replay = request.apply_to(&mut record, kind)?;
    super::destination::check(&job.dir, &record, request)?;
    if !request.assume_stopped && record.is_fenced_off() && fence::look_for_receipt(job, &record)?.is_none() {
        return Err(no_receipt(&record));
    }
    if accepts_workspace(&record, kind) {
        record.workspace_identity = Some(WorkspaceIdentity::of(&record.workspace));
    }
    let is_accepted = kind == RestoreKind::Accept || (record.accepted && replay.is_some());
    let ((summary, failure), received) = preview(job, &record, replay.as_ref(), |planning, contents| {
        planning.check_named_paths(&request.named_paths(kind)?, contents)?;
        let planned = planning.plan(contents)?;
        let review = review_reason(planning, contents, is_accepted)?;
        let failure = review.or(planned.check().err());
        Ok((planned.summary, failure))
    })?;
    let report = preview_report(&record, summary, received);
    match failure {
        Some(error) => Err(error.about(report)),
        None => Ok(report),
    }
}
