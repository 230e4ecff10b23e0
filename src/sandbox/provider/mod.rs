//! A [`Transport`] over the three calls that most hosted sandboxes offer.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, path::Path};

use tokio::io::AsyncWriteExt;

use super::script::quote;
use super::{Call, Ending, Transport};
use crate::control::random_name;

/// A hosted sandbox that can run a command, and take or give a file.
pub trait Provider: Send + Sync + 'static {
    /// Runs a shell command to its end, and gives its output if there is any.
    fn exec(&self, command: &str) -> impl Future<Output = io::Result<Option<String>>> + Send;
    /// Copies a file from the host into the sandbox.
    fn upload(&self, local: &Path, remote: &str) -> impl Future<Output = io::Result<()>> + Send;
    /// Copies a file from the sandbox to the host.
    fn download(&self, remote: &str, local: &Path) -> impl Future<Output = io::Result<()>> + Send;
}

/// The [`Transport`] of a [`Provider`].
pub struct ProviderTransport<P> {
    provider: Arc<P>,
    terms: Terms,
}

#[derive(Clone, Debug)]
struct Terms {
    max_file: u64,
    max_command: usize,
    command_timeout: Duration,
    scratch: String,
}

impl<P: Provider> ProviderTransport<P> {
    /// Reaches a sandbox through `provider`.
    pub fn new(provider: P) -> Self {
        let terms = Terms {
            max_file: 8 << 20,
            max_command: 4096,
            command_timeout: Duration::from_secs(10),
            scratch: "/tmp".into(),
        };
        Self { provider: Arc::new(provider), terms }
    }

    /// The largest file to upload or download, in bytes.
    pub fn max_file(mut self, bytes: u64) -> Self {
        self.terms.max_file = bytes;
        self
    }

    /// The longest command, in bytes.
    pub fn max_command(mut self, bytes: usize) -> Self {
        self.terms.max_command = bytes;
        self
    }

    /// How long the provider lets a command run.
    pub fn command_timeout(mut self, timeout: Duration) -> Self {
        self.terms.command_timeout = timeout;
        self
    }

    /// The folder in the sandbox for temp files.
    pub fn scratch(mut self, folder: impl Into<String>) -> Self {
        self.terms.scratch = folder.into();
        self
    }
}

impl<P> Clone for ProviderTransport<P> {
    fn clone(&self) -> Self {
        Self { provider: self.provider.clone(), terms: self.terms.clone() }
    }
}

impl<P> fmt::Debug for ProviderTransport<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderTransport").field("terms", &self.terms).finish_non_exhaustive()
    }
}

impl<P: Provider> Transport for ProviderTransport<P> {
    async fn run(&self, mut call: Call) -> io::Result<Ending> {
        let host = tempfile::tempdir()?;
        let local = host.path().join("file");
        let folder = format!("{}/copyback-{}", self.terms.scratch, random_name(16));
        let word = quote(folder.as_bytes());
        self.provider.exec(&format!("mkdir -m 700 {word}; true")).await?;
        tokio::fs::write(&local, &call.script).await?;
        self.provider.upload(&local, &format!("{folder}/script")).await?;
        let mut file = tokio::fs::File::create(&local).await?;
        tokio::io::copy(&mut call.input, &mut file).await?;
        file.flush().await?;
        self.provider.upload(&local, &format!("{folder}/in")).await?;
        self.provider.exec(&format!("d={word}; sh $d/script <$d/in >$d/out 2>$d/err; echo $? >$d/status")).await?;
        for (name, stream) in [("err", &mut call.errors), ("out", &mut call.output)] {
            self.provider.download(&format!("{folder}/{name}"), &local).await?;
            tokio::io::copy(&mut tokio::fs::File::open(&local).await?, stream).await?;
        }
        self.provider.download(&format!("{folder}/status"), &local).await?;
        self.provider.exec(&format!("rm -rf {word}; true")).await?;
        Ok(tokio::fs::read_to_string(&local).await?.trim().parse().map_or(Ending::Lost, Ending::Exited))
    }
}
