//! The entry point: one state folder, and the calls that are about more than one run.

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::choices::Unrestored;
use crate::control::{Cancel, Listener, random_name};
use crate::engine::Reach;
use crate::engine::RestoreOptions;
use crate::engine::Run;
use crate::engine::StageOptions;
use crate::engine::discard;
use crate::engine::recover;
use crate::error::{Error, Reason, Result};
use crate::job::{Job, blocking, detached};
use crate::report::{Event, Report};
use crate::sandbox::{SharedTransport, Transport};
use crate::stage;
use crate::store::{RunId, Store};

type Transports = Arc<dyn Fn(&str) -> Option<SharedTransport> + Send + Sync>;

/// Stages workspaces and finds runs. It is cheap to clone, and its calls need a tokio runtime.
#[derive(Clone)]
pub struct Engine {
    pub(crate) store: Store,
    pub(crate) cancel: Cancel,
    pub(crate) listener: Option<Listener>,
    pub(crate) transports: Option<Transports>,
}

/// What a pass over all runs found. Trouble with one run does not stop the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// The runs that it listed, took up or dropped.
    pub runs: Vec<Report>,
    /// The runs that it could not, by id.
    pub errors: Vec<(String, Error)>,
}

impl Sweep {
    fn add(&mut self, id: &RunId, outcome: Result<Option<Report>>) {
        match outcome {
            Ok(report) => self.runs.extend(report),
            Err(error) if error.reason() == Reason::UnknownRun => {}
            Err(error) => self.errors.push((id.to_string(), error)),
        }
    }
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
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
        let state = || {
            variable("XDG_STATE_HOME").filter(|path| path.is_absolute()).or_else(|| Some(env::home_dir()?.join(usual)))
        };
        let home = variable("COPYBACK_HOME").or_else(|| Some(state()?.join("copyback")));
        Self::at(home.ok_or_else(|| {
            Error::new(Reason::BadOption, "there is no home folder to keep state in; set COPYBACK_HOME")
        })?)
    }

    /// Uses this state folder, which is made when it is first needed.
    pub fn at(home: impl AsRef<Path>) -> Result<Self> {
        let home = std::path::absolute(home)
            .map_err(|error| Error::new(Reason::BadOption, format!("bad state folder: {error}")))?;
        Ok(Self { store: Store::new(home), cancel: Cancel::new(), listener: None, transports: None })
    }

    /// The state folder.
    pub fn home(&self) -> &Path {
        self.store.home()
    }

    /// Calls `listener` with a run's id and each of its events. It runs on worker threads, and should be quick.
    #[must_use]
    pub fn on_event(mut self, listener: impl Fn(&str, &Event) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// Lets `cancel` stop the calls of this engine, and of the runs that it gives from now on.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = cancel;
        self
    }

    /// Finds, by a run's id, the transport of a run that was staged through [`Reach::transport`].
    #[must_use]
    pub fn with_transports<T: Transport>(mut self, find: impl Fn(&str) -> Option<T> + Send + Sync + 'static) -> Self {
        self.transports = Some(Arc::new(move |run| find(run).map(SharedTransport::new)));
        self
    }

    fn job(&self, id: &RunId, reach: Reach) -> Job {
        Job::new(self, self.store.run(id), reach)
    }

    /// Records a baseline and fills a sandbox.
    pub async fn stage(&self, options: StageOptions) -> Result<Run> {
        let unused = || {
            std::iter::repeat_with(|| RunId::new(&random_name(6)))
                .find(|id| !id.as_ref().is_ok_and(|id| self.store.run(id).exists()))
        };
        let id = options.id.as_deref().map(RunId::new).or_else(unused).unwrap_or_else(|| RunId::new(""))?;
        let (job, reach) = (self.job(&id, options.reach.clone()), options.reach.clone());
        let span = tracing::info_span!("stage", run = %id);
        let work = move |job: &Job| span.in_scope(|| stage::stage(job, &options));
        detached(job.control.cancel.clone(), async move { job.blocking(work).await }).await?;
        // The record has the rest, with the folder's path as the sandbox resolved it.
        Ok(Run { engine: self.clone(), id, reach: reach.transport_only() })
    }

    /// Finds a run by its id, or by a prefix that only one id has. It reads nothing else, and starts nothing.
    pub fn run(&self, name: &str) -> Result<Run> {
        let home = self.home().display();
        let exact = RunId::new(name).ok().filter(|id| self.store.run(id).exists());
        let fits = |id: &RunId| !name.is_empty() && id.as_str().starts_with(name);
        match &exact.map_or_else(|| self.store.run_ids().into_iter().filter(fits).collect(), |id| vec![id])[..] {
            [id] => Ok(Run { engine: self.clone(), id: id.clone(), reach: Reach::new() }),
            [] => Err(Error::new(
                Reason::UnknownRun,
                format!("there is no run {name:?} in {home}; `copyback status` lists the runs"),
            )),
            several => {
                let ids: Vec<_> = several.iter().map(RunId::as_str).collect();
                Err(Error::new(
                    Reason::AmbiguousRun,
                    format!("{name:?} fits several runs ({}); type more of the id", ids.join(", ")),
                ))
            }
        }
    }

    /// Every run, oldest first. Changes nothing.
    pub async fn runs(&self) -> Result<Sweep> {
        let store = self.store.clone();
        blocking(move || {
            let mut sweep = Sweep::default();
            for dir in store.run_ids().iter().map(|id| store.run(id)) {
                sweep.add(&dir.id, dir.read().map(|record| Some(recover::as_it_stands(&dir, record).report())));
            }
            sweep.runs.sort_by_key(|report| report.history.first().map_or(u64::MAX, |row| row.at));
            Ok(sweep)
        })
        .await
    }

    async fn sweep<F>(&self, visit: impl Fn(Job) -> F) -> Result<Sweep>
    where
        F: Future<Output = Result<Option<Report>>> + Send + 'static,
    {
        let store = self.store.clone();
        let ids = blocking(move || {
            store.reap();
            Ok(store.run_ids())
        })
        .await?;
        let mut sweep = Sweep::default();
        for id in ids {
            let job = self.job(&id, Reach::new());
            job.control.check()?;
            sweep.add(&id, detached(job.control.cancel.clone(), visit(job)).await);
        }
        Ok(sweep)
    }

    /// Rolls back interrupted applies, then restores once each run that is stranded, with its stored options.
    ///
    /// A run that fails again is among the sweep's runs, with its code. Sweeps may overlap.
    pub async fn recover(&self, options: RestoreOptions) -> Result<Sweep> {
        let download = &options.settings.download;
        if options.assume_stopped || download.archive.is_some() || download.bundle.is_some() {
            return Err(Error::new(
                Reason::BadOption,
                "--assume-stopped, --archive and --bundle are about one run; use `copyback repair`",
            ));
        }
        options.check()?;
        self.sweep(|job| recover::recover(job, options.clone())).await
    }

    /// Drops the runs that finished more than `retention` ago, and undo data of that age.
    pub async fn gc(&self, retention: Duration, work: Unrestored) -> Result<Sweep> {
        let sweep =
            self.sweep(|job| async move { job.blocking(move |job| discard::expire(job, retention, work)).await }).await;
        self.store.drop_unused_packs();
        sweep
    }
}
