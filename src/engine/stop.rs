//! `stop` and `stopped`. Neither needs to own the run: the command's own `exec` may still be waiting for it.

use crate::error::{Error, Reason, Result, Step};
use crate::job::{Job, fence};
use crate::lifecycle::{Operation, no_receipt};
use crate::report::{CommandEnding, CommandOutcome};
use crate::store::RunRecord;

/// Ends the last command, and any earlier one that lives on.
pub(super) fn stop(job: &Job) -> Result<RunRecord> {
    let record = job.remember_contact()?;
    let _permit = job.permit(&record, Operation::Stop)?;
    if !record.is_fenced_off() {
        return Ok(record);
    }
    let command = fence::command(job, &record)?.ok_or_else(|| no_receipt(&record))?;
    match job.prove_place(&record).and_then(|()| command.stop()) {
        Ok(Some(receipt)) => fence::receive(job, &command.token, receipt),
        Ok(None) => Err(death_unverified("its processes are out of reach")),
        Err(error) => Err(death_unverified(&error.to_string())),
    }
}

/// Takes a runtime's word for the end of its own process.
pub(super) fn stopped(job: &Job, token: &str, exit: i32) -> Result<RunRecord> {
    let _permit = job.permit(&job.dir.read()?, Operation::Stop)?;
    fence::receive(job, token, CommandOutcome { ending: CommandEnding::Exited, exit: Some(exit) })
}

fn death_unverified(why: &str) -> Error {
    let next = "if you know that it is dead, restore with --assume-stopped";
    let message = format!("the command's death could not be verified ({why}); {next}");
    Error::new(Reason::NoReceipt, message).at(Step::StopFence)
}
