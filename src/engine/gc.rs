//! `gc`: dropping the runs and the undo data that are past their retention.

use std::time::Duration;

use super::discard::discard;
use crate::choices::Unrestored;
use crate::error::Result;
use crate::job::Job;
use crate::lifecycle::Operation;
use crate::report::Report;
use crate::store::{RunRecord, now};

/// Drops the run if it finished more than `retention` ago, and else the undo data that is that old.
pub(super) fn expire(job: &Job, retention: Duration, work: Unrestored) -> Result<Option<Report>> {
    let record = job.dir.read()?;
    if job.dir.is_live() {
        return Ok(None);
    }
    let operation = match work {
        Unrestored::Protect => Operation::Expire,
        Unrestored::Drop => Operation::ForcedExpire,
    };
    let is_idle = record.history.last().is_none_or(|row| is_past(row.at, retention));
    if is_idle && !job.permit(&record, operation)?.keeps_state() {
        return discard(job, work);
    }
    expire_undo_data(job, &record, retention)?;
    Ok(None)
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
