//! A folder that `--existing` lets us overwrite, and that is another run's sandbox.

use std::time::Duration;

use super::clear_sandbox;
use crate::choices::Unrestored;
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::store::{Marker, RunRecord};

/// Fails if the run whose `marker` the folder bears has work there that is nowhere else.
///
/// A run of another state folder cannot be asked. For its files, `--existing` is the caller's word.
pub(super) fn check_may_evict(job: &Job, record: &RunRecord, marker: &[u8]) -> Result<()> {
    let Some(id) = Marker::run_in(marker) else { return Ok(()) };
    let other = job.for_occupant(&id, &record.sandbox);
    let Ok(theirs) = other.record() else { return Ok(()) };
    // The id may have been used again since.
    if Marker::new(&theirs, 0).age_of(marker).is_err() {
        return Ok(());
    }
    let cleared = other.own(Duration::ZERO).and_then(|_owner| {
        if theirs.is_fenced_off() && !theirs.state().is_finished() {
            crate::job::fence::check(&other, &theirs)?;
        }
        clear_sandbox(&other, &theirs, Unrestored::Protect)
    });
    cleared.map(drop).map_err(|error| {
        let next = format!("restore it, drop it with `copyback discard {id} --force`, or choose another --sandbox");
        let message = format!("the folder is the sandbox of run {id}, and may hold its only copy of some work; {next}");
        Error::new(Reason::SandboxNotEmpty, message).caused_by(error)
    })
}
