//! Making a sandbox equal to the workspace. A first staging and a refresh are this one job, from different baselines.

mod clean;
mod difference;
mod history;
mod inspect;
mod repos;
mod send_files;
mod ship;
mod upload;

use std::path::PathBuf;

use crate::choices::Existing;
use crate::error::{Code, Error, Result};
use crate::job::Job;
use crate::lifecycle::{self, Permit};
use crate::report::{HistoryKind, Skipped, WorkspacePath};
use crate::store::{Baseline, Claim, Route, RunRecord, StoredPath};
pub(crate) use clean::{CleanUp, clean};
pub(crate) use inspect::{Inspected, has_unrestored_work, inspect};
use ship::SandboxContents;

/// Claims the sandbox's folder and sends it everything.
pub(crate) fn fill(job: &Job, permit: &Permit) -> Result<RunRecord> {
    let scratch_folder = job.dir.store.folder("sandboxes")?.join(job.dir.id.as_str());
    let record = job.dir.change(|record| {
        lifecycle::begin_filling(record, permit);
        record.baseline = None;
        expect_claim(record, scratch_folder);
    })?;
    let record = claim_folder(job, &record)?;
    let is_shared = record.sandbox.claim == Some(Claim::StagedPaths);
    let holds = if is_shared { SandboxContents::Shared } else { SandboxContents::Empty };
    let how = if record.history.is_empty() { HistoryKind::Staged } else { HistoryKind::Reset };
    send(job, &record, Baseline::default(), holds, how)
}

/// Sends a sandbox that holds `contents` what it lacks.
pub(crate) fn update(job: &Job, permit: &Permit, contents: Inspected) -> Result<RunRecord> {
    let record = job.dir.change(|record| lifecycle::begin_filling(record, permit))?;
    send(job, &record, contents.baseline, SandboxContents::Used, HistoryKind::Refreshed)
}

/// Gives a failure of the sandbox or the disk the code that it has while staging.
pub(crate) fn as_stage_failure(error: Error) -> Error {
    match error.code() {
        Code::RestoreFailed | Code::RestorePermissionDenied | Code::RestoreUnsafeArchive => {
            error.with_code(Code::StageFailed)
        }
        _ => error,
    }
}

/// Notes the folder that is about to be claimed, so that it is cleaned up even if the reply never arrives.
fn expect_claim(record: &mut RunRecord, scratch_folder: PathBuf) {
    let sandbox = &mut record.sandbox;
    let is_scratch = sandbox.path.as_os_str().is_empty();
    if is_scratch && sandbox.route == Route::Local {
        sandbox.path = StoredPath(scratch_folder);
    }
    // Until the reply says more, the folder counts as ours no further than the options allow.
    let least = match record.scope.existing {
        _ if is_scratch => Claim::Folder,
        Existing::Keep => Claim::StagedPaths,
        Existing::Refuse | Existing::Replace => Claim::Contents,
    };
    if sandbox.claim.is_none() {
        sandbox.remains.get_or_insert(least);
    }
}

fn claim_folder(job: &Job, record: &RunRecord) -> Result<RunRecord> {
    let store = &job.dir.store;
    let existing = record.scope.existing;
    let default_name = format!("copyback-{}-{}", record.id, &record.sandbox.token[..6]);
    let claimed = job.shell(record, 0)?.prepare(&record.workspace, store.home(), existing, &default_name)?;
    job.dir.change(|stored| {
        let sandbox = &mut stored.sandbox;
        sandbox.claim = claimed.claim.or(sandbox.claim).or(sandbox.remains);
        sandbox.remains = None;
        sandbox.path = StoredPath(claimed.path);
        sandbox.identity = claimed.identity;
        sandbox.has_lfs = claimed.has_lfs;
    })
}

/// Brings a sandbox that holds `baseline` up to date with the host, and records the new baseline.
fn send(
    job: &Job,
    record: &RunRecord,
    baseline: Baseline,
    holds: SandboxContents,
    how: HistoryKind,
) -> Result<RunRecord> {
    let (baseline, left_out) = ship::ship(job, record, baseline, holds)?;
    let number = job.dir.add_baseline(baseline)?;
    let skipped = left_out.iter().map(|(path, reason)| Skipped { path: WorkspacePath::of(path), reason: *reason });
    let record = job.dir.change(|record| lifecycle::finish_filling(record, number, how, skipped.collect()))?;
    job.dir.tidy(&record);
    Ok(record)
}
