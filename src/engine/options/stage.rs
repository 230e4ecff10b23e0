//! What to stage, and where.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::scope::ScopeOptions;
use super::{RestoreOptions, absolute};
use crate::choices::Existing;
use crate::error::{Error, Reason, Result};
use crate::job::{Contact, StagingTerms};
use crate::restore::Request;
use crate::sandbox::{CommandTransport, SharedTransport, Transport};
use crate::store::History;

/// Where a sandbox is. By default it is a scratch folder on this machine, which is a copy and no security boundary.
///
/// Given to [`Run::reach`](crate::Run::reach), what is set replaces what the run remembers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reach(pub(crate) Contact);

impl Reach {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder in the sandbox.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// Goes through a program on the host. The run remembers it, so any process can go the same way.
    pub fn command(mut self, command: CommandTransport) -> Self {
        self.0.route = Some(command.0);
        self
    }

    /// Goes through the runtime's own transport, which it must supply again whenever it reopens the run.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.0.transport = Some(SharedTransport::new(transport));
        self
    }

    /// A prefix for the caller's command alone, such as `docker exec -it box`.
    pub fn exec_via(mut self, prefix: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.exec_via = Some(prefix.into_iter().map(Into::into).collect());
        self
    }
}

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

    pub(crate) fn check(&self) -> Result<()> {
        let Request { assume_stopped, dry_run, source, .. } = self.defaults;
        if assume_stopped || dry_run || source.is_some() {
            let message = "--assume-stopped, --dry-run and --from are about one restore; give them to that call";
            return Err(Error::new(Reason::BadOption, message));
        }
        self.defaults.settings.check_as_defaults()
    }
}
