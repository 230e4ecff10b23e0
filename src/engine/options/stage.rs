//! What to stage, and where.

use std::path::PathBuf;
use std::time::Duration;

use crate::choices::Existing;
use crate::sandbox::{CommandTransport, SharedTransport, Transport};
use crate::store::{History, Route, SandboxRecord, Scope, Settings, StoredPath};

const DEFAULT_DEPTH: u32 = 20;

/// Where a sandbox is. By default it is a scratch folder on this machine, which is a copy and no security boundary.
///
/// Given to [`Run::reach`](crate::Run::reach), what is set replaces what the run remembers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reach {
    path: Option<PathBuf>,
    route: Option<Route>,
    exec_via: Option<Vec<String>>,
    pub(crate) transport: Option<SharedTransport>,
}

impl Reach {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder in the sandbox.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Goes through a program on the host. The run remembers it, so any process can go the same way.
    pub fn command(mut self, command: CommandTransport) -> Self {
        self.route = Some(command.0);
        self
    }

    /// Goes through the runtime's own transport, which it must supply again whenever it reopens the run.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.transport = Some(SharedTransport::new(transport));
        self
    }

    /// A prefix for the caller's command alone, such as `docker exec -it box`.
    pub fn exec_via(mut self, prefix: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exec_via = Some(prefix.into_iter().map(Into::into).collect());
        self
    }

    /// What a run's record cannot hold.
    pub(crate) fn transport_only(self) -> Self {
        Self { transport: self.transport, ..Self::default() }
    }

    pub(crate) fn changes_record(&self) -> bool {
        self.path.is_some() || self.route.is_some() || self.exec_via.is_some()
    }

    pub(crate) fn apply_to(&self, sandbox: &mut SandboxRecord) {
        sandbox.route = self.route.clone().unwrap_or(sandbox.route.clone());
        sandbox.exec_via = self.exec_via.clone().or(sandbox.exec_via.take());
        if let Some(path) = &self.path {
            let on_host = (sandbox.route == Route::Local).then(|| std::path::absolute(path).ok()).flatten();
            sandbox.path = StoredPath(on_host.unwrap_or(path.clone()));
        }
    }
}

/// What [`Engine::stage`](crate::Engine::stage) copies, and where to.
#[derive(Clone, Debug)]
#[must_use]
pub struct StageOptions {
    pub(crate) workspace: PathBuf,
    pub(crate) reach: Reach,
    pub(crate) id: Option<String>,
    pub(crate) scope: Scope,
    pub(crate) settings: Settings,
}

impl StageOptions {
    /// Stages `workspace` into a local scratch folder.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        let (exclude, include, existing) = Default::default();
        let scope = Scope { exclude, include, existing, history: History::Depth(DEFAULT_DEPTH) };
        Self { workspace: workspace.into(), reach: Reach::new(), id: None, scope, settings: Settings::default() }
    }

    /// Where the sandbox is.
    pub fn reach(mut self, reach: Reach) -> Self {
        self.reach = reach;
        self
    }

    /// The caller's own name for the run. Staging with it again resumes or returns that run.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// What to do if the sandbox's folder holds files.
    pub fn existing(mut self, existing: Existing) -> Self {
        self.scope.existing = existing;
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

    /// How many commits of each branch the sandbox gets: 20 by default, and all for 0.
    pub fn depth(mut self, commits: u32) -> Self {
        self.scope.history = History::Depth(if commits == 0 { u32::MAX } else { commits });
        self
    }

    /// How long to wait for the workspace's lock: 30 s by default.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.settings.lock_timeout = Some(timeout);
        self
    }

    /// How long a transfer may move nothing: 60 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// Copies files only, both ways. Git's ignore rules still hold.
    pub fn no_git(mut self) -> Self {
        self.scope.history = History::None;
        self
    }
}
