//! Putting what a call cost into its answer.

use super::{Diff, Log};
use crate::error::Result;
use crate::job::Job;
use crate::report::Report;

/// The answer to a call.
pub(super) trait Answer: Send + 'static {
    fn report(&mut self) -> Option<&mut Report>;
}

impl Answer for Report {
    fn report(&mut self) -> Option<&mut Report> {
        Some(self)
    }
}

impl Answer for Option<Report> {
    fn report(&mut self) -> Option<&mut Report> {
        self.as_mut()
    }
}

impl Answer for Diff {
    fn report(&mut self) -> Option<&mut Report> {
        Some(&mut self.report)
    }
}

impl Answer for Log {
    fn report(&mut self) -> Option<&mut Report> {
        Some(&mut self.report)
    }
}

impl Answer for String {
    fn report(&mut self) -> Option<&mut Report> {
        None
    }
}

pub(super) fn measured<T: Answer>(job: &Job, outcome: Result<T>) -> Result<T> {
    let stats = job.control.tally.stats();
    let mut answer = outcome.map_err(|error| error.costing(stats.clone()))?;
    if let Some(report) = answer.report() {
        report.stats = stats;
    }
    Ok(answer)
}
