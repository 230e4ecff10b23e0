//! The public [`Engine`] and [`Run`], their options, and one file for each operation.

mod compare;
mod config;
mod diff;
mod discard;
mod exec;
mod export;
#[cfg(test)]
mod fault_tests;
mod gc;
mod import;
mod log;
mod lookup;
mod measured;
mod options;
mod recover;
mod refresh;
mod rescued;
mod resolve;
mod revise;
mod run;
mod settle;
mod stage;
mod stop;
mod sweep;
mod transfer;
mod undo;

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::choices::Unrestored;
use crate::control::Cancel;
use crate::error::{Error, Reason, Result};
use crate::job::{Caller, Contact, Job, blocking, detached};
use crate::report::{Event, State};
use crate::sandbox::{SharedTransport, Transport};
use crate::store::{MACOS_STATE, RunId, Store, USUAL_STATE};
pub use config::Trusted;
pub use diff::{Diff, FileStat};
pub use import::Imported;
pub use log::{Log, LogDetail, LoggedCommit};
use lookup::Naming;
use measured::measured;
pub use options::{ExecOptions, Reach, RestoreOptions, StageOptions};
pub use rescued::{Rescued, RescuedRef};
pub use run::Run;
pub use sweep::Sweep;
use sweep::{Filter, Place};

/// Stages workspaces and finds runs. It is cheap to clone, and its calls need a tokio runtime.
#[derive(Clone)]
pub struct Engine {
    store: Store,
    caller: Caller,
    filter: Filter,
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("home", &self.home()).finish_non_exhaustive()
    }
}

impl Engine {
    /// How long `gc` keeps finished runs and undo data by default.
    pub const RETENTION: Duration = Duration::from_secs(14 * 24 * 60 * 60);

    /// Uses `$COPYBACK_HOME`, or else `copyback` in the user's state folder.
    pub fn open() -> Result<Self> {
        let no_home = || Error::new(Reason::BadOption, "there is no home folder to keep state in; set COPYBACK_HOME");
        Self::at(default_home().ok_or_else(no_home)?)
    }

    /// Uses this state folder, which is made when it is first needed.
    pub fn at(home: impl AsRef<Path>) -> Result<Self> {
        let home = std::path::absolute(home)
            .map_err(|error| Error::new(Reason::BadOption, format!("bad state folder: {error}")))?;
        Ok(Self { store: Store::new(home), caller: Caller::default(), filter: Filter::default() })
    }

    /// The state folder.
    pub fn home(&self) -> &Path {
        self.store.home()
    }

    /// Calls `listener` with a run's id and each of its events. It runs on worker threads, and should be quick.
    #[must_use]
    pub fn on_event(mut self, listener: impl Fn(&str, &Event) + Send + Sync + 'static) -> Self {
        self.caller.listener = Some(Arc::new(listener));
        self
    }

    /// Lets `cancel` stop the calls of this engine, and of the runs that it gives from now on.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.caller.cancel = cancel;
        self
    }

    /// Finds, by a run's id, the transport of a run that was staged through [`Reach::transport`].
    #[must_use]
    pub fn with_transports<T: Transport>(mut self, find: impl Fn(&str) -> Option<T> + Send + Sync + 'static) -> Self {
        self.caller.transports = Some(Arc::new(move |run| find(run).map(SharedTransport::new)));
        self
    }

    /// Limits [`Self::runs`], [`Self::rescued`], [`Self::recover`] and [`Self::gc`] to the runs of exactly this workspace.
    #[must_use]
    pub fn only_workspace(mut self, workspace: impl AsRef<Path>) -> Self {
        self.filter.place = Some(Place::Workspace(resolved(workspace.as_ref())));
        self
    }

    /// As [`Self::only_workspace`], for the innermost workspace that has runs and is `folder` or holds it.
    #[must_use]
    pub fn only_around(mut self, folder: impl AsRef<Path>) -> Self {
        self.filter.place = Some(Place::Around(resolved(folder.as_ref())));
        self
    }

    /// Leaves out the runs that are restored or resolved, and whose sandbox is cleaned up.
    ///
    /// Within one workspace, [`Self::runs`] then costs the same however many of those there are.
    #[must_use]
    pub fn only_open(mut self) -> Self {
        self.filter.is_open_only = true;
        self
    }

    /// Limits [`Self::runs`], [`Self::recover`] and [`Self::gc`] to the runs in one of these states. None means all.
    #[must_use]
    pub fn only_states(mut self, states: impl IntoIterator<Item = State>) -> Self {
        self.filter.states = states.into_iter().collect();
        self
    }

    /// Limits [`Self::runs`] to the newest `count` of those that it would list.
    #[must_use]
    pub fn newest(mut self, count: usize) -> Self {
        self.filter.newest = Some(count);
        self
    }

    /// Records a baseline and fills a sandbox.
    pub async fn stage(&self, options: StageOptions) -> Result<Run> {
        let store = self.store.clone();
        let completed = blocking(move || config::complete(&store, options)).await?;
        let (options, settling_deadline) = (&completed.options, completed.deadline);
        let id = match &options.id {
            Some(chosen) => RunId::new(chosen)?,
            None => lookup::unused_id(&self.store)?,
        };
        let contact = options.reach.0.clone();
        let variables = options.variables.clone();
        let mut job = self.job(&id, contact.clone());
        job.variables = variables.clone();
        let span = tracing::info_span!("stage", run = %id);
        let terms = options.terms.clone();
        let work = move |job: &Job| span.in_scope(|| stage::stage(job, completed));
        let fill = |job: Job| async move { job.blocking(work).await.map_err(crate::stage::as_stage_failure) };
        let worker = job.clone();
        let staged = detached(job.control.cancel.clone(), async move { worker.staging(&terms, fill).await }).await;
        let staged = Some(Box::new(measured(&job, staged)?));
        // The record has the rest, with the folder's path as the sandbox resolved it.
        Ok(Run {
            contact: contact.transport_only(),
            variables,
            settling_deadline,
            staged,
            ..Run::new(self, id, Naming::WholeId)
        })
    }

    /// Finds a run by its id, or by a prefix that only one id has. It starts nothing.
    ///
    /// A name that was once a run's whole id is never taken for a prefix. A run that is found by a prefix of an id that
    /// its caller chose refuses [`Unrestored::Drop`]. A program that knows the id should use [`Self::run_by_id`].
    pub fn run(&self, name: &str) -> Result<Run> {
        let (id, naming) = lookup::by_id_or_prefix(&self.store, name)?;
        Ok(Run::new(self, id, naming))
    }

    /// Finds the run with exactly this id. It starts nothing.
    pub fn run_by_id(&self, id: &str) -> Result<Run> {
        let id = lookup::by_id(&self.store, id)?;
        Ok(Run::new(self, id, Naming::WholeId))
    }

    /// Every run, oldest first. Changes nothing.
    pub async fn runs(&self) -> Result<Sweep> {
        sweep::list(self).await
    }

    /// Rolls back interrupted applies, then restores once each run that is stranded, with its stored options.
    ///
    /// A run that fails again is among the sweep's runs, with its code. Sweeps may overlap.
    ///
    /// It works on up to 16 runs at once. A deadline holds for each run.
    pub async fn recover(&self, options: RestoreOptions) -> Result<Sweep> {
        recover::check_options(&options.0)?;
        sweep::reap(self).await?;
        sweep::visit_each(self, recover::AT_ONCE, |job| recover::recover(job, options.0.clone())).await
    }

    /// Drops the runs that finished more than `retention` ago, undo data of that age, and all spare sandboxes.
    ///
    /// [`Rescued`] work goes 30 days after its run, or under [`Unrestored::Drop`] after `retention`.
    pub async fn gc(&self, retention: Duration, work: Unrestored) -> Result<Sweep> {
        let expire = |job: Job| async move { job.blocking(move |job| gc::expire(job, retention, work)).await };
        sweep::reap(self).await?;
        // Which workspace is meant must not change as its last run goes.
        let only = self.filter.workspace(&self.store);
        let sweep = sweep::visit_each(self, 1, expire).await;
        self.store.drop_unused_packs();
        let (store, workspace, mut sweep) = (self.store.clone(), only.clone(), sweep?);
        sweep.spares = blocking(move || Ok(store.spares().remove_all(workspace.as_deref()))).await?;
        rescued::expire(self, sweep, retention, work, only).await
    }

    /// The runs that [`Self::gc`] would drop, and those that it would refuse. It looks into sandboxes, and removes nothing.
    pub async fn gc_dry_run(&self, retention: Duration, work: Unrestored) -> Result<Sweep> {
        let foresee = |job: Job| async move { job.blocking(move |job| gc::foresee(job, retention, work)).await };
        let spares = self.store.spares().list(self.filter.workspace(&self.store).as_deref()).len();
        Ok(Sweep { spares, ..sweep::visit_each(self, 1, foresee).await? })
    }

    fn job(&self, id: &RunId, contact: Contact) -> Job {
        Job::new(&self.caller, self.store.run(id), contact)
    }
}

/// A workspace that is gone can still have runs.
fn resolved(workspace: &Path) -> PathBuf {
    workspace.canonicalize().or_else(|_| std::path::absolute(workspace)).unwrap_or_else(|_| workspace.into())
}

fn default_home() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(home) = variable("COPYBACK_HOME") {
        return Some(home);
    }
    if let Some(state) = variable("XDG_STATE_HOME").filter(|path| path.is_absolute()) {
        return Some(state.join("copyback"));
    }
    let usual = if cfg!(target_os = "macos") { MACOS_STATE } else { USUAL_STATE };
    Some(env::home_dir()?.join(usual).join("copyback"))
}
