//! What to stage, and where.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::scope::ScopeOptions;
use super::{Reach, RestoreOptions, absolute};
use crate::choices::Existing;
use crate::error::{Error, Reason, Result};
use crate::job::StagingTerms;
use crate::restore::Request;
use crate::sandbox::Variables;
use crate::store::History;

/// What [`Engine::stage`](crate::Engine::stage) copies, and where to.
#[derive(Clone, Debug)]
#[must_use]
pub struct StageOptions {
    pub(crate) workspace: PathBuf,
    pub(crate) reach: Reach,
    pub(crate) id: Option<String>,
    pub(crate) scope: ScopeOptions,
    pub(crate) is_whole_repo: bool,
    pub(crate) defaults: Request,
    pub(crate) terms: StagingTerms,
    pub(crate) copy_in_files: Vec<PathBuf>,
    pub(crate) variables: Variables,
    pub(crate) config: ConfigUse,
}

/// How much of `copyback.toml` a call takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ConfigUse {
    None,
    Top,
    Profile(String),
}

impl StageOptions {
    /// Stages `workspace` into a local scratch folder.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        let scope = ScopeOptions::default();
        Self {
            workspace: workspace.into(),
            reach: Reach::new(),
            id: None,
            scope,
            is_whole_repo: false,
            defaults: Request::default(),
            terms: StagingTerms::default(),
            copy_in_files: Vec::new(),
            variables: Variables::default(),
            config: ConfigUse::None,
        }
    }

    /// Where the sandbox is.
    pub fn reach(mut self, reach: Reach) -> Self {
        self.reach = reach;
        self
    }

    /// The caller's own name for the run. Staging with it again resumes or returns that run.
    ///
    /// The run then keeps each option that the later call does not set. One that cannot change any more is refused.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Stages the commit that `revision` names, in place of the working files.
    pub fn base(mut self, revision: impl Into<String>) -> Self {
        self.scope.base = Some(revision.into());
        self
    }

    /// Lands the run's work on this branch, and leaves the checkout alone.
    ///
    /// Without [`Self::base`], it stages the branch's tip, or `HEAD` if there is no such branch yet.
    pub fn branch(self, name: impl Into<String>) -> Self {
        self.restoring(RestoreOptions::new().branch(name))
    }

    /// Sets the run's defaults for every later restore, those of [`Engine::recover`](crate::Engine::recover) included.
    ///
    /// What is about one result, such as an archive, is refused. A hook that is a function must be supplied to each restore.
    /// An events file gets the staging's events too. A deadline is never inherited, so it bounds only the staging.
    pub fn restoring(mut self, options: RestoreOptions) -> Self {
        self.terms.deadline = options.0.deadline.or(self.terms.deadline);
        self.terms.events = self.terms.events.or(options.0.settings.events.clone());
        self.terms.retry_delays = self.terms.retry_delays.or(options.0.settings.retry_delays.clone());
        self.config = options.0.profile.clone().map_or(self.config, ConfigUse::Profile);
        let settings = options.0.settings.over(&self.defaults.settings);
        self.defaults = Request { settings, ..options.0 };
        self
    }

    /// What to do if the sandbox's folder holds files.
    pub fn existing(mut self, existing: Existing) -> Self {
        self.scope.existing = Some(existing);
        self
    }

    /// Leaves out untracked paths that match this `.gitignore` pattern.
    pub fn exclude(mut self, pattern: impl Into<String>) -> Self {
        self.scope.exclude.push(pattern.into());
        self
    }

    /// Takes paths that match this pattern, whatever ignores them.
    pub fn include(mut self, pattern: impl Into<String>) -> Self {
        self.scope.include.push(pattern.into());
        self
    }

    /// Lifts the ignore rule on the folders that match this pattern. The rules inside them and [`Self::exclude`] hold.
    pub fn unignore(mut self, pattern: impl Into<String>) -> Self {
        self.scope.unignore.push(pattern.into());
        self
    }

    /// From a subfolder of a repository, stages the whole repository, and starts commands in that subfolder.
    ///
    /// The repository's top is then the run's workspace, which patterns and reported paths are relative to.
    pub fn whole_repo(mut self) -> Self {
        self.is_whole_repo = true;
        self
    }

    /// How many commits of each branch the sandbox gets, or all for 0.
    ///
    /// By default it gets 20, and as many more as lead to the merge bases of `HEAD`.
    pub fn depth(mut self, commits: u32) -> Self {
        self.scope.history = Some(History::Depth(if commits == 0 { u32::MAX } else { commits }));
        self
    }

    /// How long to wait for the workspace's lock: 30 s by default.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.defaults.settings.lock_timeout = Some(timeout);
        self
    }

    /// How long a transfer may move nothing: 60 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.defaults.settings.idle_timeout = Some(timeout);
        self
    }

    /// How long the whole staging may take, retries and waits included.
    pub fn deadline(mut self, allowed: Duration) -> Self {
        self.terms.deadline = Some(allowed);
        self
    }

    /// The waits between this staging's attempts, if a transfer is dropped: at most two, and none for one attempt.
    ///
    /// By default they are the run's, which are 2 s and 5 s unless [`Self::restoring`] has set others.
    pub fn retry_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.terms.retry_delays = Some(delays.into_iter().collect());
        self
    }

    /// Appends this staging's events to a file, as JSON Lines.
    pub fn events_file(mut self, file: impl AsRef<Path>) -> Self {
        self.terms.events = absolute(file);
        self
    }

    /// Copies files only, both ways. Git's ignore rules still hold.
    pub fn no_git(mut self) -> Self {
        self.scope.history = Some(History::None);
        self
    }

    /// Neither takes a spare sandbox nor leaves one.
    ///
    /// By default, a local scratch folder is kept at clean-up, and the workspace's next run gets its unchanged files.
    pub fn no_recycle(mut self) -> Self {
        self.scope.is_single_use = true;
        self
    }

    /// Sends the ignored paths that match this `.gitignore` pattern one way: no change to them ever comes back.
    pub fn copy_in(mut self, pattern: impl Into<String>) -> Self {
        self.scope.copy_in.push(pattern.into());
        self
    }

    /// As [`Self::copy_in`], for each line of a file such as `.worktreeinclude`. A relative path starts at the workspace.
    pub fn copy_in_from(mut self, file: impl Into<PathBuf>) -> Self {
        self.copy_in_files.push(file.into());
        self
    }

    /// Runs `command` with `sh -c` in each new sandbox, before the first turn. Its failure fails the staging.
    ///
    /// Its output goes to this process's standard error. What it changes comes back as any command's work does.
    pub fn setup(mut self, command: impl Into<String>) -> Self {
        self.scope.setup = Some(command.into());
        self
    }

    /// Sets a variable for the set-up and the commands: `NAME=VALUE`, or `NAME` for this process's own value.
    ///
    /// The run stores only the name, and its handle keeps the value. See [`Run::with_env`](crate::Run::with_env).
    pub fn env(mut self, setting: impl Into<OsString>) -> Self {
        self.variables.add(setting.into());
        self
    }

    /// Confines the set-up and the commands with bubblewrap, or fails. It needs Linux and a local sandbox.
    ///
    /// They see the copy at the workspace's own path, a private `/tmp`, and no state folder. The rest is read-only, so
    /// they can still read this user's files and reach this user's sockets.
    pub fn isolate(mut self) -> Self {
        self.scope.is_isolated = true;
        self
    }

    /// Under [`Self::isolate`], lets programs write to this file or folder of the host, such as a package cache.
    pub fn writable(mut self, path: impl AsRef<Path>) -> Self {
        self.scope.writable.extend(absolute(path));
        self
    }

    /// Under [`Self::isolate`], gives programs no network but a loopback of their own.
    pub fn no_network(mut self) -> Self {
        self.scope.is_offline = true;
        self
    }

    /// Takes what is not set here from the workspace's `copyback.toml`. Lists add up.
    ///
    /// A file that was never [trusted](crate::Engine::trust) gives only a warning, and one that changed since fails.
    pub fn config(mut self) -> Self {
        if self.config == ConfigUse::None {
            self.config = ConfigUse::Top;
        }
        self
    }

    /// As [`Self::config`], with the file's table `[profile.NAME]` added. The file must be trusted.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.config = ConfigUse::Profile(name.into());
        self
    }

    /// These, with `weaker` for what is not set.
    pub(in crate::engine) fn over(self, weaker: Self) -> Self {
        let terms = StagingTerms {
            deadline: self.terms.deadline.or(weaker.terms.deadline),
            events: self.terms.events.or(weaker.terms.events),
            retry_delays: self.terms.retry_delays.or(weaker.terms.retry_delays),
        };
        Self {
            reach: self.reach.over(weaker.reach),
            id: self.id.or(weaker.id),
            scope: self.scope.over(weaker.scope),
            is_whole_repo: self.is_whole_repo || weaker.is_whole_repo,
            defaults: Request { settings: self.defaults.settings.over(&weaker.defaults.settings), ..self.defaults },
            terms,
            variables: self.variables.over(&weaker.variables),
            ..self
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let scope = &self.scope;
        if !scope.is_isolated && (scope.is_offline || !scope.writable.is_empty()) {
            return Err(Error::new(Reason::BadOption, "--writable and --no-network need --isolate; add it"));
        }
        if scope.setup.as_ref().is_some_and(|command| command.contains('\0')) {
            return Err(Error::new(Reason::BadOption, "--setup holds a NUL byte, which no command can"));
        }
        let Request { assume_stopped, dry_run, source, .. } = self.defaults;
        if assume_stopped || dry_run || source.is_some() {
            let message = "--assume-stopped, --dry-run and --from are about one restore; give them to that call";
            return Err(Error::new(Reason::BadOption, message));
        }
        self.defaults.settings.check_as_defaults()
    }
}
