//! One call's private folder in the sandbox, and the commands that run on it.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::client::ProviderClient;
use super::{Provider, bad_option};
use crate::control::random_name;
use crate::sandbox::script::quote;
use crate::sandbox::transport::Pulse;
use crate::tree::printable;

const MAKE: &str = r#"mkdir -p "${1%/*}/";mkdir -m 700 "$1"||exit;"#;
const REMOVE: &str = r#"sh "$1/job" end;rm -rf "$1";"#;
/// How long the provider gets to remove a folder. After that it is left to the sandbox's janitor.
const REMOVAL: Duration = Duration::from_secs(10);
/// How much of a command's output goes into a message.
const QUOTED: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq)]
enum FolderState {
    Unmade,
    Made,
    Removed,
}

/// It is made by the first command or upload, and removed when it is dropped, if not before.
pub(super) struct Folder<P: Provider> {
    pub(super) client: ProviderClient<P>,
    path: String,
    state: FolderState,
    /// The end of what the last command printed, which may explain why a file is missing.
    remark: String,
}

impl<P: Provider> Folder<P> {
    pub(super) fn new(client: ProviderClient<P>) -> Self {
        let path = format!("{}/copyback-{}", client.transport.scratch.trim_end_matches('/'), random_name(16));
        Self { client, path, state: FolderState::Unmade, remark: String::new() }
    }

    /// A command that cannot fail, and leaves nothing behind in a shell that lives on. `steps` know the folder as `$1`.
    fn command(&self, steps: &str) -> String {
        let start = if self.path.starts_with('/') { "" } else { "./" };
        let make = if self.state == FolderState::Unmade { MAKE } else { "" };
        format!("(set -- {start}{};{make}{steps}) </dev/null 2>&1||true", quote(self.path.as_bytes()))
    }

    /// How many bytes of steps fit one command.
    pub(super) fn room(&self) -> usize {
        self.client.transport.commands.most().saturating_sub(self.command("").len())
    }

    pub(super) async fn exec(&mut self, steps: &str) -> io::Result<String> {
        let command = self.command(steps);
        if steps.len() > self.room() {
            let advice = "raise the provider's `max_command`, or shorten its `scratch`";
            return Err(bad_option(format!("a command needs {} bytes; {advice}", command.len())));
        }
        self.state = FolderState::Made;
        let output = self.client.exec(command).await?;
        let end = output[output.floor_char_boundary(output.len().saturating_sub(QUOTED))..].trim();
        self.remark = if end.is_empty() { String::new() } else { format!("; it said: {}", printable(end.as_bytes())) };
        Ok(output)
    }

    /// Forgets the last command's output, which was no complaint.
    pub(super) fn forget_remark(&mut self) {
        self.remark.clear();
    }

    pub(super) async fn upload(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        if self.state == FolderState::Unmade {
            self.exec("").await?;
        }
        self.client.upload(bytes, format!("{}/{name}", self.path), &self.remark()).await
    }

    pub(super) async fn download(&self, name: &str, most: usize) -> io::Result<Vec<u8>> {
        self.client.download(format!("{}/{name}", self.path), most, &self.remark()).await
    }

    /// What to add to the message of a transfer that failed.
    pub(super) fn remark(&self) -> String {
        let transport = &self.client.transport;
        if transport.has_moved_a_file.load(Relaxed) {
            return self.remark.clone();
        }
        format!(
            "{}; if the provider cannot use {}, set its `scratch`",
            self.remark,
            printable(transport.scratch.as_bytes())
        )
    }

    /// Notes that the sandbox has removed the folder by itself.
    pub(super) fn mark_removed(&mut self) {
        self.state = FolderState::Removed;
    }

    /// Ends the script, unless it is the caller's command, and removes the folder. A failure here fails no call.
    pub(super) async fn remove(&mut self) {
        if let Some(removal) = self.removal(self.client.pulse.clone()) {
            removal.await;
        }
        self.mark_removed();
    }

    fn removal(&self, pulse: Pulse) -> Option<impl Future<Output = ()> + use<P>> {
        let client = ProviderClient { transport: self.client.transport.clone(), pulse, patience: REMOVAL };
        let command = (self.state == FolderState::Made).then(|| self.command(REMOVE))?;
        Some(async move {
            if let Err(error) = client.exec(command).await {
                tracing::debug!(%error, "a temp folder stays in the sandbox");
            }
        })
    }
}

impl<P: Provider> Drop for Folder<P> {
    fn drop(&mut self) {
        if let (Some(removal), Ok(runtime)) = (self.removal(Pulse::default()), tokio::runtime::Handle::try_current()) {
            runtime.spawn(removal);
        }
    }
}
