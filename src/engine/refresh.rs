//! `refresh`: another turn in the same sandbox, or in a clean one.

use std::time::Duration;

use super::discard::WORK_IN_SANDBOX;
use crate::choices::Unrestored;
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::lifecycle::{self, Operation, Permit, unrestored};
use crate::report::State;
use crate::stage;
use crate::store::{Owner, Proof, RunRecord};

pub(super) fn refresh(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, permit, record) = take_over(job)?;
    if record.state() == State::Staging {
        return resume(job, &permit, &record);
    }
    if record.sandbox.claim.is_none() {
        return Err(needs_new_sandbox(&record, "was cleaned up"));
    }
    let contents = stage::inspect(job, &record)?;
    if contents.proof == Proof::Unproved {
        return Err(needs_new_sandbox(&record, "cannot show that it is the one staged"));
    }
    if contents.has_work && work == Unrestored::Protect {
        return Err(unrestored(&record, WORK_IN_SANDBOX));
    }
    stage::update(job, &permit, contents)
}

/// Starts a new generation in a clean sandbox.
pub(super) fn reset(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, permit, record) = take_over(job)?;
    if work == Unrestored::Protect && stage::has_unrestored_work(job, &record)? {
        return Err(unrestored(&record, WORK_IN_SANDBOX));
    }
    start_anew(job, &permit)
}

/// Goes on with a refresh that was cut short. What differs in the sandbox is that refresh's doing, and no one's work.
pub(super) fn resume(job: &Job, permit: &Permit, record: &RunRecord) -> Result<RunRecord> {
    if record.baseline.is_none() {
        return stage::fill(job, permit);
    }
    if record.sandbox.claim.is_none() {
        return start_anew(job, permit);
    }
    // A `--fresh` may have been cut short after it removed the folder, or its marker.
    match stage::inspect(job, record) {
        Ok(contents) if contents.proof == Proof::Proved => stage::update(job, permit, contents),
        Ok(_) => start_anew(job, permit),
        Err(error) if error.reason() == Reason::SandboxVanished => start_anew(job, permit),
        Err(error) => Err(error),
    }
}

fn take_over(job: &Job) -> Result<(Owner, Permit, RunRecord)> {
    let (owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Refresh)?;
    // Asking for the permit may have found the last command's receipt.
    Ok((owner, permit, job.dir.read()?))
}

fn start_anew(job: &Job, permit: &Permit) -> Result<RunRecord> {
    let record = job.dir.change(|record| lifecycle::begin_filling(record, permit))?;
    // A folder that cannot be shown to be ours is left, and staging then treats it as `--existing` says.
    stage::clean(job, &record)?;
    stage::fill(job, permit)
}

pub(super) fn needs_new_sandbox(record: &RunRecord, why: &str) -> Error {
    let id = &record.id;
    let message = format!("the sandbox of run {id} {why}; `copyback refresh {id} --fresh` makes a new one");
    Error::new(Reason::WrongState, message)
}
