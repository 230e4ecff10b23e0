//! What surrounds each filling of a sandbox: its deadline, its events and its timing.

use std::time::Duration;

use super::Job;
use crate::error::{Code, Error, Reason, Result};
use crate::report::Event;
use crate::store::{Settings, StoredPath};

/// What a caller asks of one staging or refresh. None of it is stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct StagingTerms {
    pub(crate) deadline: Option<Duration>,
    pub(crate) events: Option<StoredPath>,
    pub(crate) retry_delays: Option<Vec<Duration>>,
}

impl Job {
    /// The same job, for work that may take `allowed` from now on.
    pub(crate) fn with_deadline(&self, allowed: Option<Duration>) -> Result<Self> {
        let Some(allowed) = allowed else { return Ok(self.clone()) };
        Ok(Self { control: self.control.with_deadline(allowed)?, ..self.clone() })
    }

    /// Runs `fill` on the caller's terms, between the two events that tell of a staging.
    pub(crate) async fn staging<T, F>(&self, terms: &StagingTerms, fill: impl FnOnce(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _timing = self.control.timing("staging");
        let events = terms.events.clone();
        Settings { retry_delays: terms.retry_delays.clone(), ..Settings::default() }.check()?;
        let job = Self { retry_delays: terms.retry_delays.clone(), ..self.with_deadline(terms.deadline)? };
        let logging = job.blocking(move |job| job.logging_staging(events)).await;
        let job = logging.map_err(|error| job.as_staging_failure(error))?;
        job.control.emit(Event::StagingStarted {});
        let filled = fill(job.clone()).await;
        let filled = filled.map_err(|error| job.as_staging_failure(error));
        let failure = filled.as_ref().err();
        let code = failure.map(|error| error.code());
        job.control.emit(Event::StagingFinished { code, reason: failure.map(|error| error.reason()) });
        filled
    }

    fn as_staging_failure(&self, error: Error) -> Error {
        let error = self.control.blame_deadline(error);
        if error.reason() == Reason::DeadlinePassed { error.with_code(Code::StageFailed) } else { error }
    }

    /// Logs to the file that the call names, or else to that of the run's defaults.
    fn logging_staging(&self, events: Option<StoredPath>) -> Result<Self> {
        if events.is_some() {
            return self.logging(&Settings { events, ..Settings::default() });
        }
        // An inherited log that is gone must not strand the run.
        Ok(self.dir.read().and_then(|record| self.logging(&record.defaults)).unwrap_or_else(|_| self.clone()))
    }
}
