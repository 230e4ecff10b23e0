//! The calls on one run.

use std::sync::Arc;
use std::time::Duration;

use crate::choices::Unrestored;
use crate::control::Cancel;
use crate::engine::Diff;
use crate::engine::Engine;
use crate::engine::ExecOptions;
use crate::engine::Reach;
use crate::engine::RestoreOptions;
use crate::engine::discard;
use crate::engine::preview;
use crate::engine::recover;
use crate::engine::refresh;
use crate::engine::undo;
use crate::error::{Error, Reason, Result};
use crate::job::fence;
use crate::job::{Job, detached};
use crate::report::Report;
use crate::restore::{self, Kind};
use crate::store::{Owner, RunId, RunRecord, Starter};

/// One workspace's stay in one sandbox. All its state is in the state folder, so any process can take it up.
///
/// A call that fails gives an [`Error`] whose [`report`](Error::report) shows where the run stands.
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) engine: Engine,
    pub(crate) id: RunId,
    pub(crate) reach: Reach,
}

impl Run {
    /// The run's id.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Reaches the sandbox another way, or through the runtime's transport once more.
    #[must_use]
    pub fn reach(mut self, reach: Reach) -> Self {
        self.reach = reach;
        self
    }

    /// Lets `cancel` stop the calls on this handle.
    #[must_use]
    pub fn with_cancel(mut self, cancel: Cancel) -> Self {
        self.engine.cancel = cancel;
        self
    }

    async fn task<T: Send + 'static, F>(&self, work: impl FnOnce(Job) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let job = Job::new(&self.engine, self.engine.store.run(&self.id), self.reach.clone());
        detached(job.control.cancel.clone(), work(job.clone())).await.map_err(|error| job.explain(error))
    }

    async fn work<T: Send + 'static>(&self, work: impl FnOnce(&Job) -> Result<T> + Send + 'static) -> Result<T> {
        self.task(|job| async move { job.blocking(work).await }).await
    }

    /// The run as it stands, with its history. Changes nothing, and does not contact the sandbox.
    pub async fn status(&self) -> Result<Report> {
        self.work(|job| Ok(recover::as_it_stands(&job.dir, job.dir.read()?).report())).await
    }

    /// Runs a command in the sandbox and records its stop. Whatever its exit status, that is success here.
    pub async fn exec(&self, command: ExecOptions) -> Result<Report> {
        self.task(|job| async move {
            let (_owner, record) = start(&job, &command, None).await?;
            Ok(fence::exec(&job, record, command).await?.report())
        })
        .await
    }

    /// Runs a command, restores its work whatever its exit status, and cleans up the sandbox if all of it came back.
    pub async fn settle(&self, command: ExecOptions, options: RestoreOptions) -> Result<Report> {
        options.check()?;
        self.task(|job| async move {
            let is_kept = command.keep || options.dry_run;
            // Work that was only to be previewed must not land through `recover`.
            let stored = if options.dry_run { options.clone().review() } else { options.clone() };
            let (owner, record) = start(&job, &command, Some(stored)).await?;
            match fence::exec(&job, record, command).await {
                // The restore meets the fence too, and records the hold.
                Err(error) if error.reason() != Reason::NoReceipt => return Err(error),
                _ => {}
            }
            let report = restore::restore(job.clone(), Some(owner.clone()), Kind::Restore, options).await?;
            if is_kept {
                Ok(report)
            } else {
                job.uncancellable().blocking(move |job| Ok(discard::release(job, &owner, report))).await
            }
        })
        .await
    }

    /// Ends the last command's process group in the sandbox, and records its verified death.
    pub async fn stop(&self) -> Result<Report> {
        self.work(|job| Ok(fence::stop(job)?.report())).await
    }

    /// Starts a turn whose process the runtime runs itself. No restore goes ahead until [`Self::stopped`] gets the token.
    pub async fn begin(&self) -> Result<String> {
        self.work(|job| {
            let (_owner, record) = job.take_over(Duration::ZERO)?;
            Ok(fence::begin(job, &record, Starter::Caller, None)?
                .invocation
                .map(|invocation| invocation.token)
                .unwrap_or_default())
        })
        .await
    }

    /// Reports that the process of [`Self::begin`], and all that it started, has ended.
    pub async fn stopped(&self, token: &str, exit: i32) -> Result<Report> {
        let token = token.to_owned();
        self.work(move |job| Ok(fence::stopped(job, &token, exit)?.report())).await
    }

    /// Merges the sandbox's work into the workspace, whole or not at all. A later call takes only newer work.
    ///
    /// If it fails in the end, the run is held, and its sandbox and any saved result are kept.
    pub async fn restore(&self, options: RestoreOptions) -> Result<Report> {
        self.task(|job| restore::restore(job, None, Kind::Restore, options)).await
    }

    /// What a restore, or the pending repair or acceptance, would do. Changes nothing.
    pub async fn diff(&self, options: RestoreOptions) -> Result<Diff> {
        self.work(move |job| preview::diff(job, &options)).await
    }

    /// Applies exactly the result that waits for review.
    pub async fn accept(&self, options: RestoreOptions) -> Result<Report> {
        self.task(|job| restore::restore(job, None, Kind::Accept, options)).await
    }

    /// Replays a held or undone run from its saved result, or else from its sandbox. It never reruns the command.
    pub async fn repair(&self, options: RestoreOptions) -> Result<Report> {
        self.task(|job| restore::restore(job, None, Kind::Repair, options)).await
    }

    /// Records that a person repaired the run by hand. Its saved result then counts as restored.
    pub async fn resolve(&self, note: impl Into<String>) -> Result<Report> {
        let note = note.into();
        self.work(move |job| Ok(restore::resolve(job, note)?.report())).await
    }

    /// Reverses the last restore that changed something, as a merge: later edits stay, and a conflict refuses.
    pub async fn undo(&self) -> Result<Report> {
        self.work(undo::undo).await
    }

    /// Sends the host's changes and commits into the same sandbox. Its ignored files stay.
    pub async fn refresh(&self, work: Unrestored) -> Result<Report> {
        self.work(move |job| Ok(refresh::refresh(job, work)?.report())).await
    }

    /// Starts a new generation in a clean sandbox. The run's history stays.
    pub async fn reset(&self, work: Unrestored) -> Result<Report> {
        self.work(move |job| Ok(refresh::reset(job, work)?.report())).await
    }

    /// Drops the run with its sandbox, saved data and refs. Gives its last report, unless its record was unreadable.
    pub async fn discard(&self, work: Unrestored) -> Result<Option<Report>> {
        self.work(move |job| discard::discard(job, work)).await
    }
}

async fn start(job: &Job, command: &ExecOptions, options: Option<RestoreOptions>) -> Result<(Arc<Owner>, RunRecord)> {
    if command.words.is_empty() || command.words.iter().any(|word| word.as_encoded_bytes().contains(&0)) {
        return Err(Error::new(Reason::BadOption, "the command is empty, or holds a NUL byte"));
    }
    job.blocking(move |job| {
        // A bad events file must show before the command has run.
        options.as_ref().map(|options| job.clone().logging(&options.settings)).transpose()?;
        let (owner, record) = job.take_over(Duration::ZERO)?;
        Ok((Arc::new(owner), fence::begin(job, &record, Starter::Copyback, options.as_ref())?))
    })
    .await
}
