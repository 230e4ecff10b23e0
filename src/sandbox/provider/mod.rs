//! A [`Transport`] over the three calls that most hosted sandboxes offer.
//!
//! A call's script starts detached, in a private folder, under `job.sh`. Short commands then hand it its input and
//! collect its output, a piece at a time.

mod abilities;
mod client;
mod coding;
mod folder;
mod frame;
mod input;
mod job;
mod size;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use super::{Call, Ending, Transport};
use crate::error::{Error, Reason};
use abilities::ProviderAbilities;
use size::SizeLimit;

const LEAST_FILE: u64 = 1024;
const LEAST_COMMAND: usize = 512;
/// The longest that one command waits for a script. Any other call may have to wait as long for its turn.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A hosted sandbox that can run a command, and take or give a file. [`ProviderTransport`] does the rest.
///
/// Calls come one at a time. Every command is short and quick, reads no input and exits with status 0. A file may pass
/// as text, and whole through memory. An error fails the step, and its cause reaches the report.
pub trait Provider: Send + Sync + 'static {
    /// Runs a command with `sh -c`, or a shell like it, and gives its output. That may be cut short or `None`, at the
    /// cost of more downloads.
    fn exec(&self, command: &str) -> impl Future<Output = io::Result<Option<String>>> + Send;

    /// Copies a file from the host into the sandbox. The folder of `remote` exists, and the file does not.
    fn upload(&self, local: &Path, remote: &str) -> impl Future<Output = io::Result<()>> + Send;

    /// Copies a file from the sandbox to the host. The folder of `local` exists, and the file does not.
    fn download(&self, remote: &str, local: &Path) -> impl Future<Output = io::Result<()>> + Send;
}

/// The [`Transport`] of a [`Provider`]. It finds out for itself what the provider can carry.
///
/// Make one for each sandbox. Its clones take turns at the provider, and share what they have found out.
pub struct ProviderTransport<P> {
    provider: Arc<P>,
    /// Held for the length of each call to the provider.
    turn: Arc<tokio::sync::Mutex<()>>,
    abilities: Arc<OnceLock<ProviderAbilities>>,
    /// Whether a file keeps its bytes, even those that are not text.
    passes_binary: Arc<OnceLock<bool>>,
    /// Once a file has gone either way, a failed transfer is no longer blamed on `scratch`.
    has_moved_a_file: Arc<AtomicBool>,
    uploads: SizeLimit,
    downloads: SizeLimit,
    commands: SizeLimit,
    wait: Duration,
    scratch: String,
}

impl<P: Provider> ProviderTransport<P> {
    /// Reaches a sandbox through `provider`.
    pub fn new(provider: P) -> Self {
        Self {
            provider: Arc::new(provider),
            turn: Arc::default(),
            abilities: Arc::default(),
            passes_binary: Arc::default(),
            has_moved_a_file: Arc::default(),
            uploads: SizeLimit::between(256 << 10, 8 << 20),
            downloads: SizeLimit::between(256 << 10, 8 << 20),
            commands: SizeLimit::between(2 << 10, 16 << 10),
            wait: LONGEST_WAIT,
            scratch: "/tmp".into(),
        }
    }

    /// The largest file to upload or download, in bytes; at least 1,024.
    ///
    /// The default is 8 MiB, and falls as far as 256 KiB if larger files fail.
    #[must_use]
    pub fn max_file(mut self, bytes: u64) -> Self {
        let bytes = bytes.min(u32::MAX.into()) as usize;
        self.uploads = SizeLimit::between(bytes, bytes);
        self.downloads = SizeLimit::between(bytes, bytes);
        self
    }

    /// The longest command, in bytes; at least 512.
    ///
    /// The default is 16 KiB, and falls as far as 2 KiB if longer commands fail.
    #[must_use]
    pub fn max_command(mut self, bytes: usize) -> Self {
        self.commands = SizeLimit::between(bytes, bytes);
        self
    }

    /// How long the provider lets a command run. A command waits for a quarter of that, and for a second at most.
    #[must_use]
    pub fn command_timeout(mut self, timeout: Duration) -> Self {
        self.wait = LONGEST_WAIT.min(timeout / 4);
        self
    }

    /// The folder in the sandbox for temp files; `/tmp` by default.
    ///
    /// All three calls must know it by this path, and it must lie outside the folder that is staged.
    #[must_use]
    pub fn scratch(mut self, folder: impl Into<String>) -> Self {
        self.scratch = folder.into();
        self
    }

    fn check_options(&self) -> io::Result<()> {
        if (self.uploads.most() as u64) < LEAST_FILE {
            return Err(bad_option(format!("the provider's `max_file` must be at least {LEAST_FILE}")));
        }
        if self.commands.most() < LEAST_COMMAND {
            return Err(bad_option(format!("the provider's `max_command` must be at least {LEAST_COMMAND}")));
        }
        if self.scratch.is_empty() || self.scratch.contains('\0') {
            return Err(bad_option("the provider's `scratch` is empty, or holds a NUL byte".into()));
        }
        Ok(())
    }
}

fn bad_option(message: String) -> io::Error {
    Error::new(Reason::BadOption, message).into()
}

impl<P> Clone for ProviderTransport<P> {
    fn clone(&self) -> Self {
        Self {
            provider: self.provider.clone(),
            turn: self.turn.clone(),
            abilities: self.abilities.clone(),
            passes_binary: self.passes_binary.clone(),
            has_moved_a_file: self.has_moved_a_file.clone(),
            uploads: self.uploads.clone(),
            downloads: self.downloads.clone(),
            commands: self.commands.clone(),
            wait: self.wait,
            scratch: self.scratch.clone(),
        }
    }
}

impl<P> fmt::Debug for ProviderTransport<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderTransport").field("scratch", &self.scratch).finish_non_exhaustive()
    }
}

impl<P: Provider> Transport for ProviderTransport<P> {
    async fn run(&self, call: Call) -> io::Result<Ending> {
        self.check_options()?;
        job::run(self, call).await
    }
}
