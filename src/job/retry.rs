//! Trying again to fill a sandbox, after a transfer that was dropped.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::Job;
use crate::control::{TICK, millis};
use crate::error::{Code, Error, Reason, Result};
use crate::report::Event;

impl Job {
    /// Repeats `attempt` while its transfer is dropped and a delay is left. The caller stays the run's owner throughout.
    ///
    /// Each attempt must start from the stored record, as a new call would, so that it looks for work before it overwrites.
    pub(crate) fn retrying<T>(&self, attempt: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let mut job = self.clone();
        let mut outcome = attempt(&job);
        if outcome.as_ref().is_err_and(|error| self.dir.store.spares().give_way(error)) {
            outcome = attempt(&job);
        }
        if outcome.is_ok() {
            return outcome;
        }
        for delay in self.staging_delays() {
            let Some(failure) = outcome.as_ref().err().filter(|error| may_clear_by_itself(error)) else { break };
            match job.back_off(failure, delay) {
                Ok(()) => {}
                Err(stop) if stop.reason() == Reason::Cancelled => return Err(stop),
                Err(_) => break,
            }
            job.attempt += 1;
            // The first attempt has no such event, because listeners count these to follow a restore.
            job.control.emit(Event::AttemptStarted { attempt: job.attempt });
            outcome = attempt(&job);
        }
        outcome
    }

    /// This call's delays, or else those of the run's defaults.
    fn staging_delays(&self) -> Vec<Duration> {
        let stored = || self.dir.read().map(|record| record.defaults).unwrap_or_default().delays().to_vec();
        self.retry_delays.clone().unwrap_or_else(stored)
    }

    /// Waits before the next attempt. Fails as soon as the call is cancelled or out of time.
    fn back_off(&self, failure: &Error, delay: Duration) -> Result<()> {
        self.control.check()?;
        tracing::debug!(%failure, "the attempt failed");
        self.control.emit(Event::RetryScheduled {
            attempt: self.attempt,
            code: Code::StageFailed,
            reason: failure.reason(),
            step: failure.step(),
            delay_ms: millis(delay),
        });
        let start = Instant::now();
        while start.elapsed() < delay {
            std::thread::sleep(TICK.min(delay));
            self.control.check()?;
        }
        Ok(())
    }
}

/// A missing program, a refused login or a full disk needs a person. A link may come back.
fn may_clear_by_itself(error: &Error) -> bool {
    let kind = error.source().and_then(|source| source.downcast_ref::<io::Error>()).map(io::Error::kind);
    match error.reason() {
        Reason::TransferDropped | Reason::TransferCorrupt | Reason::TransferStalled => true,
        Reason::TransportUnavailable => {
            matches!(
                kind,
                Some(ErrorKind::ConnectionRefused | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable)
            )
        }
        _ => false,
    }
}
