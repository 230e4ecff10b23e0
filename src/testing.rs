//! Faults for test suites: the ones that Copyback's own tests use.
//!
//! ```
//! use copyback::testing::{Fault, Faulty};
//! use copyback::{CommandTransport, Reach};
//!
//! let flaky = Faulty::new(CommandTransport::new(["env"])).on_attempt(1, Fault::Drop);
//! let reach = Reach::new().transport(flaky);
//! ```

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::job::Wrapper;
use crate::sandbox::SharedTransport;
use crate::{Call, Ending, Purpose, Reach, Transport};

/// What goes wrong with a reply from the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// Half of it arrives, and the transport still reports success.
    Drop,
    /// Only this many bytes of it arrive, and the transport still reports success.
    DropAfter(usize),
    /// One bit in its middle flips.
    Corrupt,
    /// Half of it arrives, and then nothing, for good.
    Stall,
}

/// A transport that spoils the export calls of chosen attempts. Staging and commands pass untouched.
#[derive(Clone, Debug)]
pub struct Faulty<T> {
    inner: T,
    faults: BTreeMap<u32, Fault>,
}

impl<T: Transport> Faulty<T> {
    /// Wraps `inner`, with no fault yet.
    pub fn new(inner: T) -> Self {
        Self { inner, faults: BTreeMap::new() }
    }

    /// Spoils this attempt, counted from 1, of every restore.
    #[must_use]
    pub fn on_attempt(mut self, attempt: u32, fault: Fault) -> Self {
        self.faults.insert(attempt, fault);
        self
    }
}

impl<T: Transport> Transport for Faulty<T> {
    async fn run(&self, mut call: Call) -> io::Result<Ending> {
        let Some(&fault) = self.faults.get(&call.attempt).filter(|_| call.purpose == Purpose::Export) else {
            return self.inner.run(call).await;
        };
        let (mut tap, far_end) = tokio::io::duplex(1 << 16);
        let mut output = std::mem::replace(&mut call.output, Box::new(far_end));
        let mut reply = Vec::new();
        let (ending, read) = tokio::join!(self.inner.run(call), tap.read_to_end(&mut reply));
        let middle = read? / 2;
        match fault {
            Fault::Drop | Fault::Stall => reply.truncate(middle),
            Fault::DropAfter(bytes) => reply.truncate(bytes),
            Fault::Corrupt => reply.iter_mut().skip(middle).take(1).for_each(|byte| *byte ^= 1),
        }
        output.write_all(&reply).await?;
        if fault == Fault::Stall { std::future::pending().await } else { ending }
    }
}

impl Reach {
    /// Spoils this attempt of every restore, as [`Faulty`] does, whichever way leads to the sandbox.
    ///
    /// It needs the feature `testing`. A local sandbox is then read through a shell, so that there is a reply to spoil.
    pub fn fault(mut self, attempt: u32, fault: Fault) -> Self {
        let spoil = move |inner| SharedTransport::new(Faulty::new(inner).on_attempt(attempt, fault));
        self.0.wrappers.push(Wrapper(Arc::new(spoil)));
        self
    }
}

/// Holds a workspace's lock, as another restore would, until it is dropped.
#[derive(Debug)]
pub struct LockHolder(File);

impl LockHolder {
    /// Waits for the lock and takes it.
    pub fn hold(workspace: impl AsRef<Path>) -> io::Result<Self> {
        let folder = File::open(workspace)?;
        fs2::FileExt::lock_exclusive(&folder)?;
        Ok(Self(folder))
    }
}

impl Drop for LockHolder {
    fn drop(&mut self) {
        let _ = fs2::FileExt::unlock(&self.0);
    }
}
