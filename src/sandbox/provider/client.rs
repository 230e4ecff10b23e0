//! Calling a provider: one call at a time, through private files on the host, and never for ever.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::{Provider, ProviderTransport};
use crate::control::TICK;
use crate::sandbox::transport::Pulse;

/// How long a call that nobody waits for keeps its turn. The provider is still busy with it, unless it hangs.
const ABANDONED: Duration = Duration::from_secs(5);

/// A failure of the provider's own.
#[derive(Debug, thiserror::Error)]
#[error("the provider's {call} failed: {cause}{remark}")]
struct ProviderFailure {
    call: &'static str,
    #[source]
    cause: io::Error,
    remark: String,
}

/// One transport call's way to the provider.
pub(super) struct ProviderClient<P> {
    pub(super) transport: ProviderTransport<P>,
    pub(super) pulse: Pulse,
    /// How long the provider gets for a call.
    pub(super) patience: Duration,
}

impl<P: Provider> ProviderClient<P> {
    pub(super) async fn exec(&self, command: String) -> io::Result<String> {
        let provider = self.transport.provider.clone();
        let size = command.len();
        let outcome = self.in_turn("exec", async move { provider.exec(&command).await }).await?;
        match &outcome {
            Ok(_) => self.transport.commands.passed(size),
            Err(_) => {
                self.transport.commands.blame(size);
            }
        }
        outcome.map(Option::unwrap_or_default).map_err(|cause| {
            // The kind tells a provider that cannot be reached from a connection that broke.
            io::Error::new(cause.kind(), ProviderFailure { call: "exec", cause, remark: String::new() })
        })
    }

    pub(super) async fn upload(&self, bytes: Vec<u8>, remote: String, remark: &str) -> io::Result<()> {
        let provider = self.transport.provider.clone();
        let size = bytes.len();
        let folder = private_folder()?;
        let local = folder.path().join("piece");
        tokio::fs::write(&local, bytes).await?;
        // Some providers keep the mode and change the owner. The folders on both sides keep the file private.
        tokio::fs::set_permissions(&local, Permissions::from_mode(0o644)).await?;
        let upload = async move {
            let _folder = folder;
            provider.upload(&local, &remote).await
        };
        self.in_turn("upload", upload).await?.map_err(|cause| failed("upload", cause, remark))?;
        self.transport.uploads.passed(size);
        self.transport.has_moved_a_file.store(true, Relaxed);
        Ok(())
    }

    /// Gives no more of the file than `most` bytes.
    pub(super) async fn download(&self, remote: String, most: usize, remark: &str) -> io::Result<Vec<u8>> {
        let provider = self.transport.provider.clone();
        let folder = private_folder()?;
        let download = async move {
            let local = folder.path().join("piece");
            provider.download(&remote, &local).await?;
            let file = tokio::fs::File::open(&local).await;
            file.map_err(|error| io::Error::other(format!("it left no file that can be read: {error}")))
        };
        let file = self.in_turn("download", download).await?.map_err(|cause| failed("download", cause, remark))?;
        self.transport.has_moved_a_file.store(true, Relaxed);
        let mut bytes = Vec::new();
        tokio::io::copy_buf(&mut tokio::io::BufReader::with_capacity(1 << 20, file.take(most as u64)), &mut bytes)
            .await?;
        Ok(bytes)
    }

    /// Makes a call once no other is under way. It runs in a task of its own, which outlasts a drop of this future.
    async fn in_turn<T: Send + 'static>(
        &self,
        name: &'static str,
        call: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let turn = self.expect_silence(Duration::MAX, self.transport.turn.clone().lock_owned()).await;
        let (_wanted, unwanted) = tokio::sync::oneshot::channel::<()>();
        let patience = self.patience;
        let task = tokio::spawn(async move {
            let _turn = turn;
            let abandoned = async {
                let _ = unwanted.await;
                sleep(ABANDONED).await;
            };
            tokio::select! {
                outcome = timeout(patience, call) => outcome.ok(),
                () = abandoned => None,
            }
        });
        let outcome = self.expect_silence(self.transport.wait, task).await;
        let outcome = outcome.map_err(|panic| failed(name, io::Error::other(panic.to_string()), ""))?;
        self.pulse.beat();
        outcome.ok_or_else(|| {
            io::Error::new(ErrorKind::TimedOut, format!("the provider's {name} gave no answer for {patience:?}"))
        })
    }

    /// Waits for `future`, and keeps the first part of that wait from counting as a stall.
    async fn expect_silence<T>(&self, expected: Duration, future: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let mut future = pin!(future);
        while start.elapsed() < expected {
            if let Ok(value) = timeout(TICK, &mut future).await {
                return value;
            }
            self.pulse.beat();
        }
        future.await
    }
}

fn failed(call: &'static str, cause: io::Error, remark: &str) -> io::Error {
    io::Error::other(ProviderFailure { call, cause, remark: remark.into() })
}

/// Whether the provider hung, so that another try would only wait again.
pub(super) fn is_stall(error: &io::Error) -> bool {
    error.kind() == ErrorKind::TimedOut && !error.get_ref().is_some_and(|inner| inner.is::<ProviderFailure>())
}

fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("copyback-").permissions(Permissions::from_mode(0o700)).tempdir()
}
