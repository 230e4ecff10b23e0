//! The calls on one run.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::compare::compare;
use super::log::{Log, LogDetail, log};
use super::lookup::{Naming, check_may_drop};
use super::measured::{Answer, measured};
use super::options::absolute;
use super::{
    Diff, Engine, ExecOptions, Reach, RestoreOptions, config, diff, discard, exec, refresh, resolve, revise, settle,
    stop, undo,
};
use crate::choices::Unrestored;
use crate::control::{Cancel, Control};
use crate::error::Result;
use crate::job::{Contact, Job, StagingTerms, as_it_stands, detached};
use crate::report::Report;
use crate::restore::{Request, RestoreKind, restore};
use crate::sandbox::Variables;
use crate::stage::as_stage_failure;
use crate::store::{RunId, RunRecord};

/// One workspace's stay in one sandbox. All its state is in the state folder, so any process can take it up.
///
/// A call that fails gives an [`Error`](crate::Error) whose [`report`](crate::Error::report) shows where the run stands.
#[derive(Clone, Debug)]
pub struct Run {
    pub(super) engine: Engine,
    pub(super) id: RunId,
    pub(super) naming: Naming,
    pub(super) contact: Contact,
    pub(super) terms: StagingTerms,
    pub(super) variables: Variables,
    /// The deadline of `copyback.toml`, which bounds the restore of a [`Self::settle`] as it did the staging.
    pub(super) settling_deadline: Option<Duration>,
    pub(super) staged: Option<Box<Report>>,
}

impl Run {
    pub(super) fn new(engine: &Engine, id: RunId, naming: Naming) -> Self {
        let terms = StagingTerms::default();
        Self {
            engine: engine.clone(),
            id,
            naming,
            contact: Contact::default(),
            terms,
            variables: Variables::default(),
            settling_deadline: None,
            staged: None,
        }
    }

    /// The report of the [`Engine::stage`] that gave this handle, with what that call cost.
    pub fn staged(&self) -> Option<&Report> {
        self.staged.as_deref()
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Reaches the sandbox another way, or through the runtime's transport once more.
    #[must_use]
    pub fn reach(mut self, reach: Reach) -> Self {
        self.contact = reach.0;
        self
    }

    /// Lets `cancel` stop the calls on this handle.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.engine.caller.cancel = cancel;
        self
    }

    /// As [`StageOptions::env`](crate::StageOptions::env), for the commands and set-ups that this handle starts.
    #[must_use]
    pub fn with_env(mut self, setting: impl Into<OsString>) -> Self {
        self.variables.add(setting.into());
        self
    }

    /// How long each [`Self::refresh`], [`Self::reset`] or [`Self::revise`] on this handle may take, retries included.
    #[must_use]
    pub fn with_deadline(mut self, allowed: Duration) -> Self {
        self.terms.deadline = Some(allowed);
        self
    }

    /// Appends the events of each [`Self::refresh`], [`Self::reset`] or [`Self::revise`] to a file, as JSON Lines.
    #[must_use]
    pub fn with_events_file(mut self, file: impl AsRef<Path>) -> Self {
        self.terms.events = absolute(file);
        self
    }

    /// As [`StageOptions::retry_delays`](crate::StageOptions::retry_delays), for each [`Self::refresh`], [`Self::reset`]
    /// or [`Self::revise`] on this handle.
    #[must_use]
    pub fn with_retry_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.terms.retry_delays = Some(delays.into_iter().collect());
        self
    }

    async fn task<T: Answer, F>(&self, work: impl FnOnce(Job) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.engine.store.run(&self.id).note_named();
        self.carry_out(work).await
    }

    /// For a call that runs none of the run's commands, and so is no leave for a sweep to run an imported run's.
    pub(super) async fn look(&self, work: impl FnOnce(&Job) -> Result<Report> + Send + 'static) -> Result<Report> {
        self.carry_out(|job| async move { job.blocking(work).await }).await
    }

    async fn carry_out<T: Answer, F>(&self, work: impl FnOnce(Job) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let mut job = self.engine.job(&self.id, self.contact.clone());
        job.variables = self.variables.clone();
        let outcome = detached(job.control.cancel.clone(), work(job.clone())).await;
        measured(&job, outcome.map_err(|error| job.explain(error)))
    }

    async fn work<T: Answer>(&self, work: impl FnOnce(&Job) -> Result<T> + Send + 'static) -> Result<T> {
        self.work_within(None, work).await
    }

    async fn work_within<T: Answer>(
        &self,
        deadline: Option<Duration>,
        work: impl FnOnce(&Job) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.task(|job| async move { job.with_deadline(deadline)?.blocking(work).await }).await
    }

    async fn refill(&self, work: Unrestored, how: fn(&Job, Unrestored) -> Result<RunRecord>) -> Result<Report> {
        let naming = self.naming;
        let terms = self.terms.clone();
        let fill = move |job: Job| async move {
            let filled = job.blocking(move |job| {
                check_may_drop(&job.dir, naming, work)?;
                how(job, work)
            });
            Ok(filled.await.map_err(as_stage_failure)?.report())
        };
        self.task(|job| async move { job.staging(&terms, fill).await }).await
    }

    async fn land(&self, kind: RestoreKind, options: RestoreOptions) -> Result<Report> {
        self.task(|job| async move { restore(job.clone(), None, kind, with_profile(&job, options).await?).await }).await
    }

    /// The run as it stands, with its history. Changes nothing, and does not contact the sandbox.
    pub async fn status(&self) -> Result<Report> {
        self.look(|job| Ok(as_it_stands(&job.dir, job.dir.read()?).report())).await
    }

    /// Runs a command in the sandbox and records its stop. Whatever its exit status, that is success here.
    ///
    /// It refuses while an earlier command is seen alive.
    pub async fn exec(&self, command: ExecOptions) -> Result<Report> {
        self.task(|job| async move {
            let (_owner, turn) = exec::start(&job, &command, None).await?;
            Ok(exec::run(&job, turn, command).await?.report())
        })
        .await
    }

    /// Runs a command, restores its work whatever its exit status, and cleans up the sandbox if all of it came back.
    pub async fn settle(&self, command: ExecOptions, mut options: RestoreOptions) -> Result<Report> {
        options.check()?;
        options.0.deadline = options.0.deadline.or(self.settling_deadline);
        self.task(|job| async move { settle::settle(job.clone(), command, with_profile(&job, options).await?).await })
            .await
    }

    /// Ends the last command's process group in the sandbox, and records its verified death.
    pub async fn stop(&self) -> Result<Report> {
        self.work(|job| Ok(stop::stop(job)?.report())).await
    }

    /// Starts a turn whose process the runtime runs itself. No restore goes ahead until [`Self::stopped`] gets the token.
    pub async fn begin(&self) -> Result<String> {
        self.work(exec::begin).await
    }

    /// Reports that the process of [`Self::begin`], and all that it started, has ended.
    pub async fn stopped(&self, token: &str, exit: i32) -> Result<Report> {
        let token = token.to_owned();
        self.work(move |job| Ok(stop::stopped(job, &token, exit)?.report())).await
    }

    /// Merges the sandbox's work into the workspace, whole or not at all. A later call takes only newer work.
    ///
    /// If it fails in the end, the run is held, and its sandbox and any saved result are kept.
    pub async fn restore(&self, options: RestoreOptions) -> Result<Report> {
        self.land(RestoreKind::Restore, options).await
    }

    /// What a restore, or the pending repair or acceptance, would do. Changes nothing.
    ///
    /// [`RestoreOptions::only`] narrows what is shown.
    pub async fn diff(&self, options: RestoreOptions) -> Result<Diff> {
        self.work_within(options.0.deadline, move |job| diff::diff(job, &config::add_profile(job, options.0)?)).await
    }

    /// A patch from this run's result to that of `other`, a run of the same workspace. Changes nothing.
    pub async fn compare(&self, other: &Self, options: RestoreOptions) -> Result<Diff> {
        let other = other.engine.job(&other.id, other.contact.clone());
        self.work_within(options.0.deadline, move |job| {
            let mut other = other;
            // One call has one watch for stalls and one way to be cancelled.
            other.control = Control { run: other.control.run, ..job.control.clone() };
            compare(job, &other, &config::add_profile(job, options.0)?)
        })
        .await
    }

    /// The sandbox's new commits, in the result that [`Self::diff`] shows. Changes nothing.
    pub async fn log(&self, options: RestoreOptions, detail: LogDetail) -> Result<Log> {
        self.work_within(options.0.deadline, move |job| log(job, &config::add_profile(job, options.0)?, detail)).await
    }

    /// Applies exactly the result that waits for review.
    pub async fn accept(&self, options: RestoreOptions) -> Result<Report> {
        self.land(RestoreKind::Accept, options).await
    }

    /// Reopens a run that waits for review or is held on a conflict, so that a command can run in it again.
    ///
    /// On a conflict it first merges the host's side into the sandbox, with markers, and the report lists the conflicts.
    /// The workspace is left alone, and the saved result is kept. A run that was in review comes back for review.
    pub async fn revise(&self) -> Result<Report> {
        self.refill(Unrestored::Protect, |job, _| revise::revise(job)).await
    }

    /// Replays a held or undone run from its saved result, or else from its sandbox. It never reruns the command.
    pub async fn repair(&self, options: RestoreOptions) -> Result<Report> {
        self.land(RestoreKind::Repair, options).await
    }

    /// Records that a person repaired the run by hand. Its saved result then counts as restored.
    pub async fn resolve(&self, note: impl Into<String>) -> Result<Report> {
        let note = note.into();
        self.work(move |job| Ok(resolve::resolve(job, note)?.report())).await
    }

    /// Reverses the last restore that changed something, as a merge: later edits stay, and a conflict refuses.
    pub async fn undo(&self) -> Result<Report> {
        self.work(undo::undo).await
    }

    /// Sends the host's changes and commits into the same sandbox. Its ignored files stay.
    pub async fn refresh(&self, work: Unrestored) -> Result<Report> {
        self.refill(work, refresh::refresh).await
    }

    /// Starts a new generation in a clean sandbox. The run's history stays.
    pub async fn reset(&self, work: Unrestored) -> Result<Report> {
        self.refill(work, refresh::reset).await
    }

    /// Drops the run with its sandbox, saved data and refs. Gives its last report, unless its record was unreadable.
    pub async fn discard(&self, work: Unrestored) -> Result<Option<Report>> {
        let naming = self.naming;
        self.work(move |job| {
            check_may_drop(&job.dir, naming, work)?;
            discard::discard(job, work)
        })
        .await
    }
}

async fn with_profile(job: &Job, RestoreOptions(request): RestoreOptions) -> Result<Request> {
    if request.profile.is_none() {
        return Ok(request);
    }
    job.blocking(move |job| config::add_profile(job, request)).await
}
