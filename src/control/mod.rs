//! What the caller keeps hold of while blocking work runs: cancellation, a deadline, events and counts.

mod deadline;
mod tally;
mod watch;

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Reason, Result};
use crate::report::{Event, Phase};
use deadline::Deadline;
use tally::Tally;
use watch::Watch;
pub(crate) use watch::stalled;

/// How often blocked work looks up.
pub(crate) const TICK: Duration = Duration::from_millis(20);
const PROGRESS_GAP: Duration = Duration::from_millis(100);

/// Asks calls to stop early. A restore stops before its first write or, past that, finishes.
///
/// Dropping a call's future does the same, but does not wait for the outcome.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub(crate) CancellationToken);

impl Cancel {
    /// A handle that is not cancelled yet. Its clones share its fate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every call that was given this handle.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether this handle, or a clone of it, has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until this handle, or a clone of it, is cancelled.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(Reason::Cancelled, "the call was cancelled")
}

pub(crate) type Listener = Arc<dyn Fn(&str, &Event) + Send + Sync>;

/// One call's link to its caller.
#[derive(Clone)]
pub(crate) struct Control {
    pub(crate) run: String,
    pub(crate) cancel: CancellationToken,
    pub(crate) listener: Option<Listener>,
    pub(crate) runtime: Handle,
    pub(crate) watch: Arc<Watch>,
    pub(crate) tally: Arc<Tally>,
    pub(crate) deadline: Option<Arc<Deadline>>,
}

impl std::fmt::Debug for Control {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Control").field("run", &self.run).finish_non_exhaustive()
    }
}

impl Control {
    /// Must be called within a tokio runtime.
    pub(crate) fn new(run: String, cancel: CancellationToken, listener: Option<Listener>) -> Self {
        let runtime = Handle::current();
        Self { run, cancel, listener, runtime, watch: Arc::default(), tally: Arc::default(), deadline: None }
    }

    pub(crate) fn emit(&self, event: Event) {
        if let Some(listener) = &self.listener {
            listener(&self.run, &event);
        }
    }

    /// Shows that the work is advancing.
    pub(crate) fn beat(&self) {
        self.watch.beat();
    }

    /// Shows that the work is advancing. Fails once the call is cancelled, or this work has been given up on.
    pub(crate) fn check(&self) -> Result<()> {
        self.beat();
        self.check_deadline()?;
        self.watch.check()?;
        if self.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Makes every read from `inner` a [`Self::check`].
    pub(crate) fn reading<R>(&self, inner: R) -> Checked<'_, R> {
        Checked { inner, control: self }
    }

    pub(crate) fn meter(&self, phase: Phase, total: u64) -> Meter<'_> {
        Meter { control: self, phase, total, bytes: AtomicU64::new(0), shown: Mutex::new(Instant::now()) }
    }

    /// Calls `attempt` until it gives something or `timeout` passes, telling the caller if there is a wait.
    pub(crate) fn wait_for<T>(
        &self,
        timeout: Duration,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let start = Instant::now();
        let mut is_announced = false;
        loop {
            if let Some(found) = attempt()? {
                return Ok(Some(found));
            }
            if !is_announced {
                is_announced = true;
                self.emit(Event::WaitingForLock { timeout_ms: millis(timeout) });
            }
            if start.elapsed() >= timeout {
                return Ok(None);
            }
            self.check()?;
            // Uneven pauses keep many waiters from moving in step.
            thread::sleep(TICK.mul_f32(0.25 + fastrand::f32()));
        }
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Counts the bytes of one transfer, from any thread.
pub(crate) struct Meter<'a> {
    control: &'a Control,
    phase: Phase,
    total: u64,
    bytes: AtomicU64,
    shown: Mutex<Instant>,
}

impl Meter<'_> {
    /// Fails once the call is cancelled.
    pub(crate) fn add(&self, more: usize) -> Result<()> {
        self.control.check()?;
        let bytes = self.bytes.fetch_add(more as u64, Ordering::Relaxed) + more as u64;
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if shown.elapsed() >= PROGRESS_GAP {
            *shown = Instant::now();
            self.control.emit(Event::Progress { phase: self.phase, bytes, total: self.total.max(bytes) });
        }
        self.control.check()
    }

    /// Counts what is read from `inner`.
    pub(crate) fn reading<R>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, meter: self }
    }
}

pub(crate) struct Metered<'a, R> {
    inner: R,
    meter: &'a Meter<'a>,
}

impl<R: std::io::Read> std::io::Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.meter.add(count)?;
        Ok(count)
    }
}

pub(crate) struct Checked<'a, R> {
    inner: R,
    control: &'a Control,
}

impl<R: std::io::Read> std::io::Read for Checked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.control.check()?;
        Ok(count)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks this thread on `future`, asking `go_on` at every tick.
///
/// Unlike tokio's own, it needs no timer, so it keeps real time when a test pauses the runtime's clock.
pub(crate) fn block_on<T>(future: impl Future<Output = T>, mut go_on: impl FnMut() -> Result<()>) -> Result<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(value);
        }
        go_on()?;
        thread::park_timeout(TICK);
    }
}

/// Random lower-case letters and digits, easy to read out and type.
pub(crate) fn random_name(length: usize) -> String {
    use std::hash::{BuildHasher, RandomState};
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    // The standard library keys its hashers from the operating system's randomness.
    let keys = RandomState::new();
    (0..length).map(|at| char::from(ALPHABET[keys.hash_one(at) as usize % ALPHABET.len()])).collect()
}
