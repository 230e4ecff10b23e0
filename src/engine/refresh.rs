//! `refresh`: another turn in the same sandbox, or in a clean one.

use std::time::Duration;

use super::config;
use crate::choices::{Existing, Unrestored};
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::lifecycle::{self, Operation, Permit};
use crate::report::State;
use crate::restore::check_same_project;
use crate::sandbox::is_late_write;
use crate::stage::{self, CleanUp};
use crate::store::{Claim, Owner, Proof, RunRecord};

/// The pauses before each new look at a sandbox that changed under a refresh. A coarse clock needs the longer ones.
const PAUSES: [Duration; 3] = [Duration::from_millis(20), Duration::from_secs(1), Duration::from_secs(1)];

pub(super) fn refresh(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, permit) = take_over(job, work)?;
    persist(job, |job, record| update(job, &permit, record, work))
}

/// Makes attempts at changing a sandbox that is in use, each from the record as the last one left it.
pub(super) fn persist(job: &Job, attempt: impl Fn(&Job, &RunRecord) -> Result<RunRecord>) -> Result<RunRecord> {
    job.retrying(|job| until_settled(job, || attempt(job, &job.dir.read()?)))
}

/// Repeats a refresh that met a write. The next look tells whether that was work, and then refuses for good.
fn until_settled(job: &Job, attempt: impl Fn() -> Result<RunRecord>) -> Result<RunRecord> {
    let mut outcome = attempt();
    for pause in PAUSES {
        if !outcome.as_ref().is_err_and(is_late_write) {
            break;
        }
        std::thread::sleep(pause);
        job.control.check()?;
        outcome = attempt();
    }
    outcome
}

fn update(job: &Job, permit: &Permit, record: &RunRecord, work: Unrestored) -> Result<RunRecord> {
    if record.state() == State::Staging {
        return resume(job, permit, record, work);
    }
    if record.sandbox.claim.is_none() {
        return Err(needs_new_sandbox(record, "was cleaned up"));
    }
    let contents = stage::inspect(job, record)?;
    if contents.proof == Proof::Unproved {
        return Err(needs_new_sandbox(record, "cannot show that it is the one staged"));
    }
    stage::update(job, permit, contents, work)
}

/// Starts a new generation in a clean sandbox.
pub(super) fn reset(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, permit) = take_over(job, work)?;
    let record = job.dir.read()?;
    let job = &if record.scope.setup.is_some() { config::with_variables(job, &record)? } else { job.clone() };
    persist(job, |job, record| start_anew(job, &permit, record, work))
}

/// Goes on with a refresh that was cut short.
pub(super) fn resume(job: &Job, permit: &Permit, record: &RunRecord, work: Unrestored) -> Result<RunRecord> {
    if record.baseline.is_none() {
        return stage::fill(job, permit, &stage::clear_sandbox(job, record, work)?);
    }
    // A `--fresh` may have been cut short while it removed the folder.
    if record.sandbox.claim.is_none() {
        return start_anew(job, permit, record, work);
    }
    match stage::inspect(job, record) {
        Ok(contents) if contents.proof == Proof::Proved => stage::update(job, permit, contents, work),
        Ok(_) => start_anew(job, permit, record, work),
        Err(error) if error.reason() == Reason::SandboxVanished => start_anew(job, permit, record, work),
        Err(error) => Err(error),
    }
}

fn take_over(job: &Job, work: Unrestored) -> Result<(Owner, Permit)> {
    let (owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Refresh)?;
    // Another project's files are not this sandbox's to see.
    if work == Unrestored::Protect {
        check_same_project(&job.dir, &record, "put the project back, or send this folder with --force")?;
    }
    // A source that is gone must be found out while the sandbox is still whole.
    stage::head_to_stage(&record)?;
    Ok((owner, permit))
}

fn start_anew(job: &Job, permit: &Permit, record: &RunRecord, work: Unrestored) -> Result<RunRecord> {
    job.prove_place_to_fill(record)?;
    let (clearance, looked_at) = stage::clear_sandbox_as_of(job, record, work)?;
    let record = job.dir.change(|record| lifecycle::begin_filling(record, permit))?;
    // A folder that cannot be shown to be ours is left, and staging then treats it as `--existing` says.
    let cleaned = stage::clean_unless_written(job, &record, looked_at, &clearance)?;
    // A move or an import turns `--existing reuse` off. This folder has just shown its marker, so it is on again.
    if cleaned == CleanUp::Done && record.sandbox.claim == Some(Claim::Marker) {
        job.dir.change(|record| record.scope.existing = Existing::Reuse)?;
    }
    stage::fill(job, permit, &clearance)
}

pub(super) fn needs_new_sandbox(record: &RunRecord, why: &str) -> Error {
    let id = &record.id;
    let message = format!("the sandbox of run {id} {why}; `copyback refresh {id} --fresh` makes a new one");
    Error::new(Reason::WrongState, message)
}
