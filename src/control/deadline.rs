//! A bound on a whole call. It cancels the call when it passes, so every wait that can be cancelled keeps to it.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Control;
use crate::error::{Error, Reason, Result};

/// How long a call may take to wind up after its deadline.
const WIND_UP: Duration = Duration::from_secs(2);

pub(crate) struct Deadline {
    allowed: Duration,
    start: Instant,
    cancel: CancellationToken,
    is_lifted: Mutex<bool>,
    /// The timer's thread ends when this is dropped.
    _timer: Sender<()>,
}

impl Deadline {
    fn is_lifted(&self) -> MutexGuard<'_, bool> {
        self.is_lifted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cancels the call if its time is up, and says whether it is.
    fn enforce(&self) -> bool {
        let is_lifted = self.is_lifted();
        let has_passed = !*is_lifted && self.start.elapsed() >= self.allowed;
        if has_passed {
            self.cancel.cancel();
        }
        has_passed
    }

    fn error(&self) -> Error {
        let cause = format!("the deadline of {:?} passed before the work was done", self.allowed);
        Error::new(Reason::DeadlinePassed, format!("{cause}; try again with a longer --deadline, or with none"))
    }
}

impl Control {
    /// The same link, for work that may take `allowed` from now on.
    pub(crate) fn with_deadline(&self, allowed: Duration) -> Result<Self> {
        let (timer, ended) = mpsc::channel();
        let cancel = self.cancel.child_token();
        let deadline = Arc::new(Deadline {
            allowed,
            start: Instant::now(),
            cancel: cancel.clone(),
            is_lifted: Mutex::new(false),
            _timer: timer,
        });
        let watched = Arc::downgrade(&deadline);
        // A thread keeps real time, also while the runtime is busy or a test has paused its clock.
        let started = thread::Builder::new().spawn(move || {
            if ended.recv_timeout(allowed) == Err(RecvTimeoutError::Timeout)
                && let Some(deadline) = watched.upgrade()
            {
                deadline.enforce();
            }
        });
        started.map_err(|error| Error::io("start a thread", error))?;
        Ok(Self { cancel, deadline: Some(deadline), ..self.clone() })
    }

    /// The same link, for clean-up after a failure. Nothing cancels it, but it outlasts a deadline only briefly.
    pub(crate) fn for_clean_up(&self) -> Self {
        let free = Self { cancel: CancellationToken::new(), deadline: None, ..self.clone() };
        let Some(deadline) = &self.deadline else { return free };
        let left = deadline.allowed.saturating_sub(deadline.start.elapsed());
        free.with_deadline(left.saturating_add(WIND_UP)).unwrap_or(free)
    }

    /// Fails once the deadline has passed, and the work has had its time to notice that.
    pub(super) fn check_wound_up(&self) -> Result<()> {
        let is_overdue =
            |deadline: &Arc<Deadline>| deadline.start.elapsed() >= deadline.allowed.saturating_add(WIND_UP);
        if self.deadline.as_ref().is_some_and(is_overdue) { self.check_deadline() } else { Ok(()) }
    }

    /// Fails once the deadline has passed.
    pub(crate) fn check_deadline(&self) -> Result<()> {
        match &self.deadline {
            Some(deadline) if deadline.enforce() => Err(deadline.error()),
            _ => Ok(()),
        }
    }

    /// The last check before a write that must not be torn. If it passes, the deadline never cancels the call.
    pub(crate) fn check_and_lift_deadline(&self) -> Result<()> {
        self.check()?;
        let Some(deadline) = &self.deadline else { return Ok(()) };
        let mut is_lifted = deadline.is_lifted();
        if deadline.cancel.is_cancelled() {
            drop(is_lifted);
            return self.check();
        }
        *is_lifted = true;
        Ok(())
    }

    /// Names the deadline as the cause of a failure, if the work was cut short or ran out of time to try again.
    pub(crate) fn blame_deadline(&self, error: Error) -> Error {
        let Err(mut passed) = self.check_deadline() else { return error };
        if error.reason() == Reason::DeadlinePassed || !error.reason().code().is_retryable() || error.report().is_some()
        {
            return error;
        }
        if let Some(step) = error.step() {
            passed = passed.at(step);
        }
        if error.reason() == Reason::Cancelled {
            return passed;
        }
        passed.reworded(|message| format!("{message} (the last failure: {error})")).caused_by(error)
    }
}
