//! How to restore.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::choices::{HistoryStyle, OnFailure, OutsideLinks, Policy, Side, WorkSource};
use crate::error::Result;
use crate::limits::Limit;
use crate::report::HookKind;
use crate::restore::Request;
use crate::restore::hooks::{Function, HookContext, HookError};
use crate::store::{StoredHook, StoredPath};

/// How to restore. What is not set comes from [`StageOptions::restoring`](crate::StageOptions::restoring).
///
/// A restore stores its options; `repair`, `accept` and `recover` inherit those that they do not set.
///
/// What is given to those three decides that one result, and is forgotten when the next turn begins.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RestoreOptions(pub(crate) Request);

/// Stored paths must mean the same in another process.
pub(in crate::engine) fn absolute(path: impl AsRef<Path>) -> Option<StoredPath> {
    Some(StoredPath(std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into())))
}

impl RestoreOptions {
    /// Sets nothing: conflicts hold the run, and there are three attempts.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to do where both sides changed the same thing.
    pub fn on_conflict(mut self, policy: Policy) -> Self {
        self.0.settings.on_conflict = Some(policy);
        self
    }

    /// Lands the work on this branch, and leaves the checkout alone.
    pub fn branch(mut self, name: impl Into<String>) -> Self {
        self.0.settings.branch = Some(name.into());
        self
    }

    /// The message of a commit that Copyback makes.
    pub fn message(mut self, text: impl Into<String>) -> Self {
        self.0.settings.message = Some(text.into());
        self
    }

    /// How the sandbox's commits join a branch.
    pub fn history(mut self, style: HistoryStyle) -> Self {
        self.0.settings.history = Some(style);
        self
    }

    /// What becomes of the work of a command that failed or was stopped.
    pub fn on_failure(mut self, choice: OnFailure) -> Self {
        self.0.settings.on_failure = Some(choice);
        self
    }

    /// The waits between attempts: at most two, 2 s and 5 s by default. None means one attempt.
    pub fn retry_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.0.settings.retry_delays = Some(delays.into_iter().collect());
        self
    }

    /// How long each attempt waits for the workspace's lock, and for Git's: 30 s by default.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.0.settings.lock_timeout = Some(timeout);
        self
    }

    /// How long a transfer may move nothing: 60 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.0.settings.idle_timeout = Some(timeout);
        self
    }

    /// How long the whole restore may take up to its first write, retries and waits included. This is never inherited.
    pub fn deadline(mut self, allowed: Duration) -> Self {
        self.0.deadline = Some(allowed);
        self
    }

    /// Saves the result and waits for [`Run::accept`](crate::Run::accept).
    pub fn review(mut self) -> Self {
        self.0.settings.review = Some(true);
        self
    }

    /// Stops after the plan. No hook runs and no hold is recorded.
    pub fn dry_run(mut self) -> Self {
        self.0.dry_run = true;
        self
    }

    /// Vouches that the last command has stopped, though it has no receipt. This is never inherited.
    pub fn assume_stopped(mut self) -> Self {
        self.0.assume_stopped = true;
        self
    }

    /// What to do with new links that resolve outside the workspace.
    pub fn outside_links(mut self, choice: OutsideLinks) -> Self {
        self.0.settings.outside_links = Some(choice);
        self
    }

    /// Takes the files from a tar of the whole sandbox folder, plain or gzipped, in place of the transport.
    pub fn archive(mut self, file: impl AsRef<Path>) -> Self {
        self.0.settings.download.archive = absolute(file);
        self
    }

    /// Vouches that the archive lacks nothing, so that staged paths missing from it are deleted.
    pub fn archive_complete(mut self) -> Self {
        self.0.settings.download.complete = true;
        self
    }

    /// Names the archive's folder that is the sandbox's root, where that cannot be told; `.` is the top level.
    pub fn archive_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.settings.download.root = Some(StoredPath(folder.into()));
        self
    }

    /// Takes the workspace repository's commits from a Git bundle.
    pub fn bundle(mut self, file: impl AsRef<Path>) -> Self {
        self.0.settings.download.bundle = absolute(file);
        self
    }

    /// Changes a limit.
    pub fn limit(mut self, limit: Limit, value: u64) -> Self {
        self.0.settings.limits.set(limit, value);
        self
    }

    /// Appends the restore's events to a file, as JSON Lines.
    pub fn events_file(mut self, file: impl AsRef<Path>) -> Self {
        self.0.settings.events = absolute(file);
        self
    }

    /// Lets one side win the conflicts at or below `path`, which is relative to the workspace.
    pub fn take(mut self, side: Side, path: impl Into<PathBuf>) -> Self {
        let policy = match side {
            Side::Host => Policy::Host,
            Side::Sandbox => Policy::Sandbox,
        };
        self.0.settings.take.push((StoredPath(path.into()), policy));
        self
    }

    /// Leaves `path` out. Its change stays unrestored, and a later restore offers it again.
    pub fn skip(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.settings.skip.push(StoredPath(path.into()));
        self
    }

    /// Takes only the changes at or below the paths that are named so. The rest stays unrestored.
    pub fn only(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.settings.only.push(StoredPath(path.into()));
        self
    }

    /// Where a repair takes the work from. By default, the result that the failed restore saved, or else the sandbox.
    pub fn from(mut self, source: WorkSource) -> Self {
        self.0.source = Some(source);
        self
    }

    /// Takes what is not set here from the workspace's `copyback.toml`, with its table `[profile.NAME]`.
    ///
    /// The file must be as it was when [`Engine::trust`](crate::Engine::trust) was called.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.0.profile = Some(name.into());
        self
    }

    /// Runs `function` at `kind`. A function cannot be stored, so a later process must supply it again.
    pub fn hook<F>(mut self, kind: HookKind, function: impl Fn(HookContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.0.settings.hooks.insert(kind, StoredHook::Function);
        self.0.functions.insert(kind, Function::new(function));
        self
    }

    /// Runs `command` with `sh -c` at `kind`: on the host, in the workspace, with `COPYBACK_RUN` set.
    pub fn shell_hook(mut self, kind: HookKind, command: impl Into<String>) -> Self {
        self.0.settings.hooks.insert(kind, StoredHook::Shell(command.into()));
        self
    }

    /// Fails if the options make no sense. Every call that takes them checks this before it does anything.
    pub fn check(&self) -> Result<()> {
        self.0.settings.check()
    }
}
