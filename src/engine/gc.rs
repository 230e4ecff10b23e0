//! `gc`: dropping the runs and the undo data that are past their retention.

use std::time::Duration;

use super::discard::{self, Unreachable, discard_as};
use crate::choices::Unrestored;
use crate::error::Result;
use crate::job::Job;
use crate::lifecycle::Operation;
use crate::report::Report;
use crate::store::{Route, RunRecord, now};

/// Drops the run if it finished more than `retention` ago, and else the undo data that is that old.
pub(super) fn expire(job: &Job, retention: Duration, work: Unrestored) -> Result<Option<Report>> {
    let record = job.dir.read()?;
    // An earlier release changes records and not the index. A failure here is as harmless as that.
    let _ = job.dir.store.index().shelve(&record);
    if job.dir.is_live() {
        return Ok(None);
    }
    if is_due(job, &record, retention, work)? {
        job.drop_empty_refs(&record);
        return discard_as(job, work, Unreachable::MayBeLeft);
    }
    expire_undo_data(job, &record, retention)?;
    Ok(None)
}

/// The run's report if [`expire`] would drop it, and its refusal if it would refuse.
pub(super) fn foresee(job: &Job, retention: Duration, work: Unrestored) -> Result<Option<Report>> {
    let record = job.dir.read()?;
    if job.dir.is_live() || !is_due(job, &record, retention, work)? {
        return Ok(None);
    }
    if work == Unrestored::Protect {
        discard::clear(job, &record, Unreachable::MayBeLeft)?;
    }
    Ok(Some(Report { dry_run: true, ..record.report() }))
}

fn is_due(job: &Job, record: &RunRecord, retention: Duration, work: Unrestored) -> Result<bool> {
    // Cleaning up its sandbox would run a command that nobody may have read.
    if record.sandbox.route != Route::Local
        && record.sandbox.claim.or(record.sandbox.remains).is_some()
        && job.dir.awaits_naming()
    {
        return Ok(false);
    }
    let operation = match work {
        Unrestored::Protect => Operation::Expire,
        Unrestored::Drop => Operation::ForcedExpire,
    };
    let is_idle = record.history.last().is_none_or(|row| is_past(row.at, retention));
    Ok(is_idle && !job.permit(record, operation)?.keeps_state())
}

fn expire_undo_data(job: &Job, record: &RunRecord, retention: Duration) -> Result<()> {
    let is_old = |at| is_past(at, retention);
    if record.expired_applies(is_old) == 0 || record.mark.is_some() {
        return Ok(());
    }
    let Some(_owner) = job.dir.try_own()? else { return Ok(()) };
    let record = job.dir.change(|record| record.drop_expired_applies(is_old))?;
    job.dir.tidy(&record);
    Ok(())
}

fn is_past(at: u64, retention: Duration) -> bool {
    now().as_secs().saturating_sub(at) >= retention.as_secs()
}
