//! How to restore.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Reason, Result};
use crate::limits::Limit;
use crate::merge::{Choices, Policy};
use crate::report::HookKind;
use crate::settle::hooks::{Function, HookContext, HookError};
use crate::store::{OutsideLinks, RunId, Settings, StoredHook, StoredPath};
use crate::tree::RelPath;

const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

open_names! {
    /// One side of a conflict.
    pub enum Side {
        /// The workspace.
        Host,
        /// The sandbox.
        Sandbox,
    }
}

open_names! {
    /// Where a repair takes the work from.
    pub enum WorkSource {
        /// The newest saved result.
        Saved,
        /// A new export.
        Sandbox,
    }
}

/// How to restore. A restore stores its options; `repair`, `accept` and `recover` inherit those that they do not set.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RestoreOptions {
    pub(crate) settings: Settings,
    pub(crate) functions: BTreeMap<HookKind, Function>,
    pub(crate) assume_stopped: bool,
    pub(crate) dry_run: bool,
    pub(crate) source: Option<WorkSource>,
}

/// Stored paths must mean the same in another process.
fn absolute(path: impl AsRef<Path>) -> Option<StoredPath> {
    Some(StoredPath(std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into())))
}

impl RestoreOptions {
    /// Sets nothing: conflicts hold the run, and there are three attempts.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to do where both sides changed the same thing.
    pub fn on_conflict(mut self, policy: Policy) -> Self {
        self.settings.on_conflict = Some(policy);
        self
    }

    /// The waits between attempts: at most two, 2 s and 5 s by default. None means one attempt.
    pub fn retry_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.settings.retry_delays = Some(delays.into_iter().collect());
        self
    }

    /// How long each attempt waits for the workspace's lock, and for Git's: 30 s by default.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.settings.lock_timeout = Some(timeout);
        self
    }

    /// How long a transfer may move nothing: 60 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// Saves the result and waits for [`Run::accept`](crate::Run::accept).
    pub fn review(mut self) -> Self {
        self.settings.review = Some(true);
        self
    }

    /// Stops after the plan. No hook runs and no hold is recorded.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Vouches that the last command has stopped, though it has no receipt. This is never inherited.
    pub fn assume_stopped(mut self) -> Self {
        self.assume_stopped = true;
        self
    }

    /// What to do with new links that resolve outside the workspace.
    pub fn outside_links(mut self, choice: OutsideLinks) -> Self {
        self.settings.outside_links = Some(choice);
        self
    }

    /// Takes the files from a tar of the whole sandbox folder, plain or gzipped, in place of the transport.
    pub fn archive(mut self, file: impl AsRef<Path>) -> Self {
        self.settings.download.archive = absolute(file);
        self
    }

    /// Vouches that the archive lacks nothing, so that staged paths missing from it are deleted.
    pub fn archive_complete(mut self) -> Self {
        self.settings.download.complete = true;
        self
    }

    /// Names the archive's folder that is the sandbox's root, where that cannot be told; `.` is the top level.
    pub fn archive_root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.download.root = Some(StoredPath(folder.into()));
        self
    }

    /// Takes the workspace repository's commits from a Git bundle.
    pub fn bundle(mut self, file: impl AsRef<Path>) -> Self {
        self.settings.download.bundle = absolute(file);
        self
    }

    /// Changes a limit.
    pub fn limit(mut self, limit: Limit, value: u64) -> Self {
        self.settings.limits.set(limit, value);
        self
    }

    /// Appends the restore's events to a file, as JSON Lines.
    pub fn events_file(mut self, file: impl AsRef<Path>) -> Self {
        self.settings.events = absolute(file);
        self
    }

    /// Lets one side win the conflicts at or below `path`, which is relative to the workspace.
    pub fn take(mut self, side: Side, path: impl Into<PathBuf>) -> Self {
        self.settings
            .take
            .push((StoredPath(path.into()), if side == Side::Host { Policy::Host } else { Policy::Sandbox }));
        self
    }

    /// Leaves `path` out. Its change stays unrestored, and a later restore offers it again.
    pub fn skip(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.skip.push(StoredPath(path.into()));
        self
    }

    /// Where a repair takes the work from. By default, the result that the failed restore saved, or else the sandbox.
    pub fn from(mut self, source: WorkSource) -> Self {
        self.source = Some(source);
        self
    }

    /// Runs `function` at `kind`. A function cannot be stored, so a later process must supply it again.
    pub fn hook<F>(mut self, kind: HookKind, function: impl Fn(HookContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.settings.hooks.insert(kind, StoredHook::Function);
        self.functions.insert(kind, Function::new(function));
        self
    }

    /// Runs `command` with `sh -c` at `kind`: on the host, in the workspace, with `COPYBACK_RUN` set.
    pub fn shell_hook(mut self, kind: HookKind, command: impl Into<String>) -> Self {
        self.settings.hooks.insert(kind, StoredHook::Shell(command.into()));
        self
    }

    /// Fails if the options make no sense. Every call that takes them checks this before it does anything.
    pub fn check(&self) -> Result<()> {
        if self.settings.delays().len() > RETRY_DELAYS.len() {
            return Err(Error::new(
                Reason::BadOption,
                "there are at most three attempts, so give at most two retry delays",
            ));
        }
        self.settings.choices(&RunId::new("run")?).map(drop)
    }
}

fn relative(path: &StoredPath) -> Result<RelPath> {
    RelPath::normalize(path.as_os_str().as_encoded_bytes()).map_err(|fault| {
        Error::new(Reason::BadOption, format!("{} {fault}; give it relative to the workspace", path.display()))
    })
}

impl Settings {
    /// These, with `stored` for what is not set.
    pub(crate) fn over(&self, stored: &Self) -> Self {
        let (mut all, new) = (stored.clone(), self.clone());
        all.on_conflict = new.on_conflict.or(all.on_conflict);
        all.retry_delays = new.retry_delays.or(all.retry_delays);
        all.lock_timeout = new.lock_timeout.or(all.lock_timeout);
        all.idle_timeout = new.idle_timeout.or(all.idle_timeout);
        all.review = new.review.or(all.review);
        all.outside_links = new.outside_links.or(all.outside_links);
        all.events = new.events.or(all.events);
        // What the caller said of one archive does not hold for another.
        all.download.complete = new.download.complete || (new.download.archive.is_none() && all.download.complete);
        all.download.archive = new.download.archive.or(all.download.archive);
        all.download.root = new.download.root.or(all.download.root);
        all.download.bundle = new.download.bundle.or(all.download.bundle);
        all.limits.extend(&new.limits);
        all.hooks.extend(new.hooks);
        all.take.extend(new.take);
        all.skip.extend(new.skip);
        all
    }

    /// Forgets what was said about one turn's result.
    pub(crate) fn start_turn(&mut self) {
        (self.download, self.take, self.skip) = Default::default();
    }

    pub(crate) fn delays(&self) -> &[Duration] {
        self.retry_delays.as_deref().unwrap_or(&RETRY_DELAYS)
    }

    pub(crate) fn lock_wait(&self) -> Duration {
        self.lock_timeout.unwrap_or(LOCK_TIMEOUT)
    }

    pub(crate) fn idle_wait(&self) -> Duration {
        self.idle_timeout.unwrap_or(IDLE_TIMEOUT)
    }

    pub(crate) fn skipped(&self) -> Result<Vec<RelPath>> {
        self.skip.iter().map(relative).collect()
    }

    pub(crate) fn choices(&self, run: &RunId) -> Result<Choices> {
        // A skipped path is still in the sandbox's commits, where it must not block the merge.
        let skipped = self.skip.iter().map(|path| (path, Policy::Host));
        let named = self.take.iter().map(|(path, policy)| (path, *policy)).chain(skipped);
        let by_path = named.map(|(path, policy)| Ok((relative(path)?, policy))).collect::<Result<_>>()?;
        Ok(Choices { policy: self.on_conflict.unwrap_or_default(), by_path, beside: format!(".sandbox-{run}") })
    }
}
