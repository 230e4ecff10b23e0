//! The one trait that a provider implements.

use std::fmt;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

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
    /// The restore attempt that makes it, from 1.
    pub attempt: u32,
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

impl fmt::Debug for SharedTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
