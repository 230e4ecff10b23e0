//! Making a sandbox equal to the run's source. A first staging and a refresh are this one job, from different baselines.

mod advice;
mod barrier;
mod base;
mod clean;
mod clones;
mod committed;
mod copy_in;
mod delegation;
mod difference;
mod foreign;
mod history;
mod host_scan;
mod inspect;
mod occupant;
mod recycle;
mod reflink;
mod repos;
mod reuse;
mod revise;
mod secrets;
mod send_files;
mod setup;
mod ship;
mod source;
mod unfinished;
mod upload;

use std::path::PathBuf;

use crate::choices::{Existing, Unrestored};
use crate::error::{Code, Error, Reason, Result};
use crate::job::Job;
use crate::lifecycle::{self, Permit};
use crate::report::{HistoryKind, Skipped, Staging, Warning, WorkspacePath};
use crate::sandbox::Claiming;
use crate::store::{Claim, Clearance, OfSandbox, Route, RunRecord, StoredPath, WorkspaceIdentity};
pub(crate) use advice::warn_of_idle_patterns;
pub(crate) use base::{head_to_stage, settle_source};
pub(crate) use clean::{CleanUp, clean, clean_or_recycle, clean_unless_written};
pub(crate) use clones::clear_after_restore;
pub(crate) use inspect::{Inspected, clear_sandbox, clear_sandbox_as_of, inspect};
use occupant::Occupant;
pub(crate) use repos::enclosing_repository;
use reuse::Leftovers;
pub(crate) use revise::merge_host_side;
use ship::{SandboxContents, Shipped};

/// Claims the sandbox's folder and sends it everything.
pub(crate) fn fill(job: &Job, permit: &Permit, clearance: &Clearance<OfSandbox>) -> Result<RunRecord> {
    job.prove_place_to_fill(&job.dir.read()?)?;
    let sandboxes = job.dir.store.sandboxes()?;
    let scratch_folder = sandboxes.join(job.dir.id.as_str());
    // A baseline that cannot be read must not keep a run from starting anew.
    if let Some(Ok(last)) = job.dir.read()?.baseline.map(|number| job.dir.baseline(number)) {
        secrets::take_last_notes(job, &last)?;
    }
    let record = job.dir.change(|record| {
        lifecycle::begin_filling(record, permit);
        record.baseline = None;
        record.sandbox.abilities = None;
        record.forget_unproved_place();
        expect_claim(record, scratch_folder);
    })?;
    setup::stop_earlier(job, &record);
    if record.sandbox.route == Route::Local {
        barrier::raise(&job.dir.store.disk, &sandboxes)?;
    }
    let (record, holds) = claim_folder(job, &record, clearance)?;
    let (baseline, leftovers) =
        if holds == SandboxContents::Adopted { reuse::adopt(job, &record)? } else { Default::default() };
    let how = if record.history.is_empty() { HistoryKind::Staged } else { HistoryKind::Reset };
    let mut filling = Filling::store(job, &record, ship::ship(job, &record, baseline, holds, &leftovers)?)?;
    filling.warnings.extend(setup::run(job, &record, clearance)?);
    filling.finish(job, how)
}

/// Sends a sandbox that holds `contents` what it lacks. It needs `work` to be `Drop` if that overwrites any.
pub(crate) fn update(job: &Job, permit: &Permit, contents: Inspected, work: Unrestored) -> Result<RunRecord> {
    let _clearance = Clearance::by_force(work).map_or(contents.clearance, Ok)?;
    job.prove_place(&job.dir.read()?)?;
    let since = (work == Unrestored::Protect).then_some(contents.listed_at);
    let record = job.dir.change(|record| lifecycle::begin_filling(record, permit))?;
    let shipped = ship::ship(job, &record, contents.baseline, SandboxContents::Used { since }, &Leftovers::default())?;
    Filling::store(job, &record, shipped)?.finish(job, HistoryKind::Refreshed)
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
    let existing = record.existing();
    let sandbox = &mut record.sandbox;
    let is_scratch = sandbox.path.as_os_str().is_empty();
    if is_scratch && sandbox.route == Route::Local {
        sandbox.path = StoredPath(scratch_folder);
    }
    // Until the reply says more, the folder counts as ours no further than the options allow.
    let least = match existing {
        _ if is_scratch => Claim::Folder,
        Existing::Keep => Claim::StagedPaths,
        Existing::Reuse => Claim::Marker,
        Existing::Refuse | Existing::Replace => Claim::Contents,
    };
    if sandbox.claim.is_none() {
        sandbox.remains.get_or_insert(least);
    }
}

fn claim_folder(
    job: &Job,
    record: &RunRecord,
    clearance: &Clearance<OfSandbox>,
) -> Result<(RunRecord, SandboxContents)> {
    let shell = job.shell(record, 0)?;
    let claim = |evicted: &[u8]| shell.prepare(record, job.dir.store.home(), evicted, clearance);
    let mut occupant = Occupant::by_record(job, record)?;
    let mut claiming = claim(b"")?;
    if let Claiming::Occupied(marker) = &claiming {
        occupant = Occupant::by_marker(job, record, marker)?;
        claiming = claim(marker)?;
    }
    let Claiming::Done(claimed) = claiming else {
        return Err(Error::new(Reason::SandboxNotEmpty, "another run is using the sandbox's folder; choose another"));
    };
    let record = job.dir.change(|stored| {
        let sandbox = &mut stored.sandbox;
        sandbox.claim = claimed.claim.or(sandbox.claim).or(sandbox.remains);
        sandbox.remains = None;
        sandbox.is_taken = false;
        sandbox.path = StoredPath(claimed.path);
        sandbox.identity = claimed.identity;
        sandbox.has_lfs = claimed.has_lfs;
        sandbox.has_gzip = claimed.has_gzip;
        sandbox.git_version = claimed.git_version;
        job.note_channel(sandbox);
    })?;
    if let Some(occupant) = occupant {
        occupant.evict(&record.sandbox)?;
    }
    let holds = match record.sandbox.claim {
        Some(Claim::Marker) if claimed.is_adopted => SandboxContents::Adopted,
        Some(Claim::StagedPaths) => SandboxContents::Shared,
        _ => SandboxContents::Empty,
    };
    Ok((record, holds))
}

/// A delivery whose baseline is stored, and does not count yet.
struct Filling {
    baseline: u64,
    skipped: Vec<Skipped>,
    staging: Staging,
    warnings: Vec<Warning>,
}

impl Filling {
    fn store(job: &Job, record: &RunRecord, shipped: Shipped) -> Result<Self> {
        let Shipped { baseline, left_out, copies, staging, warnings, .. } = shipped;
        let baseline =
            recycle::with_inventory(job, record, baseline, &copies, |baseline| job.dir.add_baseline(baseline))?;
        let skipped = left_out.iter().map(|(path, reason)| Skipped { path: WorkspacePath::of(path), reason: *reason });
        Ok(Self { baseline, skipped: skipped.collect(), staging, warnings })
    }

    fn finish(self, job: &Job, how: HistoryKind) -> Result<RunRecord> {
        let record = job.dir.change(|record| {
            record.workspace_identity = Some(WorkspaceIdentity::of(&record.workspace));
            lifecycle::finish_filling(record, self.baseline, how, self.skipped);
            record.outcome.summary.warnings = self.warnings;
            record.outcome.summary.staging = Some(self.staging);
            job.note_channel(&mut record.sandbox);
        })?;
        job.dir.drop_sent_notes();
        job.dir.tidy(&record);
        Ok(record)
    }
}
