//! `revise`: another turn for a result that waits for review, or that conflicts with the host.

use std::time::Duration;

use super::refresh::persist;
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::lifecycle::{self, Operation, Permit};
use crate::plan::{Contents, Planning};
use crate::report::State;
use crate::restore::{check_same_project, preview};
use crate::stage::merge_host_side;
use crate::store::{Proof, RunRecord, Summary};

pub(super) fn revise(job: &Job) -> Result<RunRecord> {
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Revise)?;
    check_same_project(&job.dir, &record, "put the project back, and revise again")?;
    persist(job, |job, record| reopen(job, &permit, record))
}

/// The sandbox is exported anew, so that work which is newer than the saved result is merged too.
fn reopen(job: &Job, permit: &Permit, record: &RunRecord) -> Result<RunRecord> {
    let mut record = record.clone();
    // What the last restore left out, or took from a download, says nothing about the sandbox.
    record.settings.start_turn();
    let look = |planning: &Planning, contents: &Contents| {
        check_proof(planning)?;
        if record.state() == State::Review && !record.is_half_revised {
            return Ok((record.baseline_of(None), Summary::default()));
        }
        job.prove_place(&record)?;
        merge_host_side(job, planning, contents)
    };
    let ((baseline, summary), _) = preview(job, &record, None, look)?;
    let record = job.dir.change(|record| lifecycle::revise(record, permit, baseline, summary))?;
    job.dir.tidy(&record);
    Ok(record)
}

fn check_proof(planning: &Planning) -> Result<()> {
    let why = match planning.saved.proof {
        Proof::Proved => return Ok(()),
        Proof::Unproved => "cannot show that it is the one staged",
        Proof::Damaged => "has lost writes, as after a power cut",
    };
    let id = &planning.record.id;
    let next = format!("its saved result stays, and `copyback status {id}` shows how to land that");
    Err(Error::new(Reason::WrongState, format!("the sandbox of run {id} {why}, so it cannot be revised; {next}")))
}
