//! `repair --resolved`: recording a repair that a person made by hand.

use std::time::Duration;

use crate::error::Result;
use crate::job::Job;
use crate::lifecycle::{self, Operation};
use crate::restore::{store_baseline, update_result_ref};
use crate::store::{RunDir, RunRecord};

pub(super) fn resolve(job: &Job, note: String) -> Result<RunRecord> {
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Resolve)?;
    let baseline = baseline_with_result(&job.dir, &record)?;
    let record = job.dir.change(|record| lifecycle::resolve(record, &permit, baseline, note))?;
    update_result_ref(job, &record);
    Ok(record)
}

/// The baseline in which the saved result counts as restored.
fn baseline_with_result(dir: &RunDir, record: &RunRecord) -> Result<Option<u64>> {
    // A result from before a refresh says nothing about the sandbox as it is now.
    let Some(result) = record.result.as_ref().filter(|result| Some(result.baseline) == record.baseline) else {
        return Ok(record.baseline);
    };
    let before = dir.baseline(result.baseline)?;
    let mut next = before.clone();
    next.advance(&dir.result(&result.name)?, |_| false);
    store_baseline(dir, record, next, &before, result).map(Some)
}
