//! One call's hold on one run: its record, its way to the sandbox, the workspace's lock and the stop fence.

mod contact;
mod events;
pub(crate) mod fence;
mod ownership;
mod place;
mod program;
mod report;
mod retry;
mod siblings;
mod staging;
pub(crate) mod workspace;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::apply::Access;
use crate::control::{Cancel, Control, Listener};
use crate::error::{Error, Reason, Result};
use crate::lifecycle::{self, Observer, Operation, Permit};
use crate::sandbox::{SharedTransport, Variables};
use crate::store::{RunDir, RunRecord};
pub(crate) use contact::Contact;
#[cfg(feature = "testing")]
pub(crate) use contact::Wrapper;
pub(crate) use ownership::{as_it_stands, owner_died};
use siblings::Siblings;
pub(crate) use staging::StagingTerms;

/// Finds a runtime's own transport by a run's id.
pub(crate) type Transports = Arc<dyn Fn(&str) -> Option<SharedTransport> + Send + Sync>;

/// What the embedding program gave its engine.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub(crate) cancel: Cancel,
    pub(crate) listener: Option<Listener>,
    pub(crate) transports: Option<Transports>,
    /// Set within a sweep.
    pub(crate) siblings: Option<Arc<Siblings>>,
}

#[derive(Clone)]
pub(crate) struct Job {
    caller: Caller,
    channels: contact::Channels,
    pub(crate) dir: RunDir,
    pub(crate) contact: Contact,
    pub(crate) variables: Variables,
    pub(crate) control: Control,
    /// The attempt at filling the sandbox, from 1.
    pub(crate) attempt: u32,
    /// The waits between those attempts, if this call names its own.
    retry_delays: Option<Vec<Duration>>,
}

pub(crate) fn lost(error: tokio::task::JoinError) -> Error {
    Error::new(
        if error.is_cancelled() { Reason::Cancelled } else { Reason::Io },
        format!("the work was cut short: {error}"),
    )
}

/// Runs blocking work off the runtime's own threads, within the caller's span.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    tokio::task::spawn_blocking(move || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work)))
        .await
        .map_err(lost)?
}

/// Runs work in a task of its own. If the caller drops the future, the task is told to stop and gets to do so in order.
pub(crate) async fn detached<T: Send + 'static>(
    cancel: CancellationToken,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let _cancel_on_drop = cancel.drop_guard();
    tokio::spawn(work.in_current_span().with_current_subscriber()).await.map_err(lost)?
}

impl Job {
    /// Must be called within a tokio runtime.
    pub(crate) fn new(caller: &Caller, dir: RunDir, contact: Contact) -> Self {
        let control = Control::new(dir.id.to_string(), caller.cancel.0.child_token(), caller.listener.clone());

        Self {
            caller: caller.clone(),
            channels: contact::Channels::default(),
            dir,
            contact,
            variables: Variables::default(),
            control,
            attempt: 1,
            retry_delays: None,
        }
    }

    /// Runs blocking work, and gives up on it if it gets stuck. That holds only for waits through the job that it is given.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = self.clone();
        let control = self.control.clone();
        let outcome = blocking(move || control.supervise(move |control| work(&Self { control, ..job }))).await;
        outcome.map_err(|error| self.control.blame_deadline(error))
    }

    /// The same job, for clean-up that must happen even after a cancellation.
    pub(crate) fn uncancellable(&self) -> Self {
        Self { control: self.control.for_clean_up(), ..self.clone() }
    }

    /// Asks the lifecycle's table whether `operation` may start.
    pub(crate) fn permit(&self, record: &RunRecord, operation: Operation) -> Result<Permit> {
        lifecycle::permit(record, operation, self)
    }

    /// Adds the run as it stands to an error that has no report yet.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match (error.report(), self.dir.read()) {
            (None, Ok(record)) => error.about(as_it_stands(&self.dir, record).report()),
            _ => error,
        }
    }
}

impl Observer for Job {
    fn check_stopped(&self, record: &RunRecord) -> Result<()> {
        fence::check(self, record)
    }

    fn sees_live_command(&self, record: &RunRecord) -> bool {
        fence::sees_live_command(self, record)
    }

    fn is_workspace_unlocked(&self, record: &RunRecord) -> bool {
        let store = &self.dir.store;
        let Ok(root) = workspace::open(store, &record.workspace) else { return false };
        let Ok(_turn) = self.take_turn(&record.workspace) else { return false };
        matches!(workspace::try_lock(store, &root, Access::Exclusive), Ok(Some(_)))
    }
}
