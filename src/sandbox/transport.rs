//! The one trait that a provider implements.

use std::fmt;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite};

open_names! {
    /// What a call is for.
    pub enum Purpose {
        /// Filling the sandbox.
        Stage,
        /// Listing it, or taking its files and commits.
        Export,
        /// Running the caller's command. Only this kind may be silent for long.
        Command,
        /// Checking on a command, stopping it, or cleaning up.
        Control,
    }
}

/// One script to run in the sandbox.
#[non_exhaustive]
pub struct Call {
    /// Run it with `sh -c`.
    pub script: String,
    /// Its standard input. It never depends on the output, so it can be uploaded whole beforehand.
    pub input: Box<dyn AsyncRead + Send + Unpin>,
    /// Its standard output goes here, byte for byte. Noise before and after it does no harm.
    pub output: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its standard error goes here.
    pub errors: Box<dyn AsyncWrite + Send + Unpin>,
    /// What it is for.
    pub purpose: Purpose,
    /// The attempt of a restore, a staging or a refresh that makes it, from 1.
    pub attempt: u32,
    pub(super) pulse: Pulse,
}

/// Shows that a call's far end is alive although it prints nothing, which holds off the idle timeout.
#[derive(Clone, Default)]
pub(super) struct Pulse(Arc<AtomicBool>);

impl Pulse {
    pub(super) fn beat(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether there was a beat since the last time that this was asked.
    pub(super) fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

impl Call {
    /// A call such as Copyback makes, for testing a transport. It has no input and drops its output; set the fields to
    /// change that.
    ///
    /// ```
    /// use copyback::{Call, CommandTransport, Ending, Purpose, Transport};
    ///
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let mut call = Call::new("cat", Purpose::Stage);
    /// call.input = Box::new(&b"hello"[..]);
    /// let output = call.capture_output();
    /// assert_eq!(CommandTransport::new(["env"]).run(call).await.unwrap(), Ending::Exited(0));
    /// assert_eq!(output(), b"hello");
    /// # });
    /// ```
    pub fn new(script: impl Into<String>, purpose: Purpose) -> Self {
        Self {
            script: script.into(),
            input: Box::new(tokio::io::empty()),
            output: Box::new(tokio::io::sink()),
            errors: Box::new(tokio::io::sink()),
            purpose,
            attempt: 1,
            pulse: Pulse::default(),
        }
    }

    /// Sends standard output to memory. The function gives what has been written so far.
    pub fn capture_output(&mut self) -> impl Fn() -> Vec<u8> + Send + Sync + use<> {
        let tail = Tail::new(usize::MAX);
        self.output = Box::new(tail.clone());
        move || tail.bytes()
    }

    /// Sends standard error to memory. The function gives what has been written so far.
    pub fn capture_errors(&mut self) -> impl Fn() -> Vec<u8> + Send + Sync + use<> {
        let tail = Tail::new(usize::MAX);
        self.errors = Box::new(tail.clone());
        move || tail.bytes()
    }
}

/// The end of a stream, up to a cap.
#[derive(Clone)]
pub(super) struct Tail {
    kept: Arc<Mutex<Vec<u8>>>,
    cap: usize,
}

impl Tail {
    pub(super) fn new(cap: usize) -> Self {
        Self { kept: Arc::default(), cap }
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl AsyncWrite for Tail {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(self.cap);
        kept.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("purpose", &self.purpose).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}

/// How a call ended, as far as the transport knows. Copyback checks every reply for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// With this exit status.
    Exited(i32),
    /// With none: a signal, or a lost connection.
    Lost,
}

/// A way to run a shell script in a sandbox.
///
/// The future is dropped when a call stalls or is cancelled. It should then let go of the connection.
pub trait Transport: Send + Sync + 'static {
    /// Runs the script to its end. An error means that it could not be run, or that the connection failed.
    ///
    /// An error fails the call even after a whole reply. It leads the report's message, and is the failure's `source`.
    fn run(&self, call: Call) -> impl Future<Output = io::Result<Ending>> + Send;
}

impl<T: Transport> Transport for Arc<T> {
    fn run(&self, call: Call) -> impl Future<Output = io::Result<Ending>> + Send {
        T::run(self, call)
    }
}

type Running = Pin<Box<dyn Future<Output = io::Result<Ending>> + Send>>;

/// Any transport, behind one type.
#[derive(Clone)]
pub(crate) struct SharedTransport(Arc<dyn Fn(Call) -> Running + Send + Sync>);

impl SharedTransport {
    pub(crate) fn new(transport: impl Transport) -> Self {
        let transport = Arc::new(transport);
        Self(Arc::new(move |call| {
            let transport = transport.clone();
            Box::pin(async move { transport.run(call).await })
        }))
    }

    pub(super) fn start(&self, call: Call) -> Running {
        self.0(call)
    }
}

impl Transport for SharedTransport {
    fn run(&self, call: Call) -> impl Future<Output = io::Result<Ending>> + Send {
        self.start(call)
    }
}

impl fmt::Debug for SharedTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
