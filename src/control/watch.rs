//! Giving up on work that is stuck in a system call, where it cannot look at a clock or a cancellation.
//!
//! Work marks the sections in which it waits on something outside, and gives a heartbeat as it advances. It is given up
//! on only inside a section, and then fails as it leaves, so it never goes on to a later step. Past a deadline it is
//! given up on wherever it is silent, and fails at its next check.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Control, TICK, cancelled};
use crate::error::{Error, Reason, Result};

/// How long cancelled work gets to stop by itself.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// What a piece of work shares with its supervisor.
#[derive(Default)]
pub(crate) struct Watch {
    has_advanced: AtomicBool,
    sections: Mutex<Sections>,
    /// Why the work was given up on. It is set only while `sections` is locked.
    verdict: OnceLock<Error>,
}

#[derive(Default)]
struct Sections {
    next: u64,
    open: BTreeMap<u64, Section>,
    /// How many steps are under way that no deadline may cut short.
    uninterrupted: usize,
}

struct Section {
    awaited: &'static str,
    idle: Duration,
    cancel: CancellationToken,
}

/// Closes a section, also after a panic.
struct Entered<'a> {
    watch: &'a Watch,
    key: u64,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.watch.sections().open.remove(&self.key);
        self.watch.beat();
    }
}

/// Ends a step that no deadline may cut short, also after a panic.
pub(crate) struct Uninterrupted<'a>(&'a Watch);

impl Drop for Uninterrupted<'_> {
    fn drop(&mut self) {
        self.0.sections().uninterrupted -= 1;
        self.0.beat();
    }
}

impl Section {
    fn judge(&self, silence: Duration) -> Option<Error> {
        if self.cancel.is_cancelled() && silence >= CANCEL_GRACE.min(self.idle) {
            return Some(cancelled());
        }
        (silence >= self.idle).then(|| stalled(self.awaited, self.idle))
    }
}

/// The failure of a wait in which nothing moved for `idle`.
pub(crate) fn stalled(awaited: &str, idle: Duration) -> Error {
    let message = format!("nothing came from {awaited} for {idle:?}; check it, or raise --idle-timeout");
    Error::new(Reason::TransferStalled, message)
}

impl Watch {
    pub(super) fn beat(&self) {
        self.has_advanced.store(true, Relaxed);
    }

    /// Fails once the work has been given up on.
    pub(super) fn check(&self) -> Result<()> {
        self.verdict.get().cloned().map_or(Ok(()), Err)
    }

    fn sections(&self) -> MutexGuard<'_, Sections> {
        self.sections.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, section: Section) -> Entered<'_> {
        let mut sections = self.sections();
        let key = sections.next;
        sections.next += 1;
        sections.open.insert(key, section);
        self.beat();
        Entered { watch: self, key }
    }

    /// Gives up on the work if a section has been silent for too long.
    fn judge(&self, last_beat: &mut Instant) -> Result<()> {
        let sections = self.sections();
        if self.has_advanced.swap(false, Relaxed) {
            *last_beat = Instant::now();
            return Ok(());
        }
        let silence = last_beat.elapsed();
        match sections.open.values().find_map(|section| section.judge(silence)) {
            Some(error) => Err(self.verdict.get_or_init(|| error).clone()),
            None => Ok(()),
        }
    }

    /// Gives up on work that is silent past its deadline.
    fn judge_overdue(&self, last_beat: Instant, passed: Error) -> Result<()> {
        let sections = self.sections();
        if sections.uninterrupted > 0 || self.has_advanced.load(Relaxed) || last_beat.elapsed() < CANCEL_GRACE {
            return Ok(());
        }
        Err(self.verdict.get_or_init(|| passed).clone())
    }
}

impl Control {
    /// Keeps a deadline from giving up on the work, until the result is dropped. Fails if that has happened already.
    pub(crate) fn uninterrupted(&self) -> Result<Uninterrupted<'_>> {
        self.watch.sections().uninterrupted += 1;
        let step = Uninterrupted(&self.watch);
        self.watch.check().map(|()| step)
    }

    /// Runs `work`, which may block on `awaited`. The supervisor gives up once it has had no heartbeat for `idle`.
    ///
    /// If the call was cancelled or given up on meanwhile, this fails whatever `work` made of that.
    pub(crate) fn waiting_on<T>(
        &self,
        awaited: &'static str,
        idle: Duration,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let entered = self.watch.enter(Section { awaited, idle, cancel: self.cancel.clone() });
        let outcome = self.check().and_then(|()| work());
        drop(entered);
        self.check()?;
        outcome
    }

    /// Runs `work` on a thread of its own, with a fresh watch, and blocks until it ends or is given up on.
    ///
    /// A thread that was given up on keeps what it holds, locks included, until its system call returns.
    pub(crate) fn supervise<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let control = Self { watch: Default::default(), ..self.clone() };
        let watch = control.watch.clone();
        // Work that begins past the deadline records that failure, and must get to do so.
        let is_bounded = self.check_deadline().is_ok();
        let span = tracing::Span::current();
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let (alive, ended) = mpsc::channel::<()>();
        let worker = thread::Builder::new().spawn(move || {
            let _alive = alive;
            let runtime = control.runtime.clone();
            let _in_runtime = runtime.enter();
            tracing::dispatcher::with_default(&subscriber, || span.in_scope(|| work(control)))
        });
        let worker = worker.map_err(|error| Error::io("start a thread", error))?;
        let mut last_beat = Instant::now();
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            watch.judge(&mut last_beat)?;
            if is_bounded && let Err(passed) = self.check_wound_up() {
                watch.judge_overdue(last_beat, passed)?;
            }
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn control() -> Control {
        Control::new("r".into(), Default::default(), None)
    }

    #[tokio::test]
    async fn work_that_was_given_up_on_fails_when_it_wakes_and_later_work_starts_afresh() {
        let control = control();
        let (wake, asleep) = mpsc::channel();
        let (tell, told) = mpsc::channel();
        let outcome = control.supervise(move |control| {
            let left = control.waiting_on("a test", TICK, || Ok(asleep.recv().is_ok()));
            tell.send([left.is_err(), control.check().is_err()]).unwrap();
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().reason(), Reason::TransferStalled);
        wake.send(()).unwrap();
        assert_eq!(told.recv().unwrap(), [true, true]);
        control.supervise(|control| control.check()).unwrap();
    }

    #[tokio::test]
    async fn only_silence_within_a_section_is_a_stall() {
        let control = control();
        let is_given_up = || control.watch.judge(&mut (Instant::now() - Duration::from_secs(2))).is_err();
        assert!(!is_given_up());
        let outcome = control.waiting_on("a test", Duration::from_secs(1), || {
            for _ in 0..3 {
                control.check()?;
                assert!(!is_given_up());
            }
            assert!(is_given_up());
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().reason(), Reason::TransferStalled);
    }

    #[tokio::test]
    async fn a_cancellation_ends_a_wait_that_has_no_limit() {
        let (_wake, asleep) = mpsc::channel::<()>();
        let outcome = control().supervise(move |control| {
            control.waiting_on("a test", Duration::MAX, || {
                control.cancel.cancel();
                Ok(asleep.recv().is_ok())
            })
        });
        assert_eq!(outcome.unwrap_err().reason(), Reason::Cancelled);
    }
}
