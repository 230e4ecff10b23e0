//! One call's work on one run, and the way between async callers and blocking code.

pub(crate) mod fence;
mod report;
pub(crate) mod workspace;

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use crate::control::{Control, TICK, millis};
use crate::engine::Engine;
use crate::engine::Reach;
use crate::error::{Error, IoContext, Reason, Result};
use crate::report::{Event, Report, State};
use crate::sandbox::{Channel, CommandTransport, Place, SharedTransport, Shell};
use crate::store::{Marker, Owner, Route, RunDir, RunRecord, Settings, now};

/// How long a call waits for another one that is winding up on the same run.
const OWNER_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) engine: Engine,
    pub(crate) dir: RunDir,
    pub(crate) reach: Reach,
    pub(crate) control: Control,
}

fn lost(error: tokio::task::JoinError) -> Error {
    Error::new(
        if error.is_cancelled() { Reason::Cancelled } else { Reason::Io },
        format!("the work was cut short: {error}"),
    )
}

/// Runs blocking work off the runtime's own threads, within the caller's span.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (span, subscriber) = (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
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
    pub(crate) fn new(engine: &Engine, dir: RunDir, reach: Reach) -> Self {
        let (cancel, runtime) = (engine.cancel.0.child_token(), tokio::runtime::Handle::current());
        let listener = engine.listener.clone();
        let control = Control { run: dir.id.to_string(), cancel, listener, runtime, watch: Arc::default() };
        Self { engine: engine.clone(), dir, reach, control }
    }

    /// Runs blocking work, and gives up on it if it gets stuck. That holds only for waits through the job that it is given.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = self.clone();
        let control = self.control.clone();
        blocking(move || control.supervise(move |control| work(&Self { control, ..job }))).await
    }

    /// The same job, for clean-up that must happen even after a cancellation.
    pub(crate) fn uncancellable(&self) -> Self {
        Self { control: Control { cancel: CancellationToken::new(), ..self.control.clone() }, ..self.clone() }
    }

    /// The same job, with its events also going to the file that `settings` name.
    pub(crate) fn logging(mut self, settings: &Settings) -> Result<Self> {
        #[derive(serde::Serialize)]
        struct Row<'a> {
            schema: u32,
            run: &'a str,
            at_ms: u64,
            #[serde(flatten)]
            event: &'a Event,
        }
        let Some(path) = &settings.events else { return Ok(self) };
        let file = File::options().create(true).append(true).open(&**path).doing("open the events file", &**path);
        let file = Mutex::new(file.map_err(|error| Error::new(Reason::BadOption, error))?);
        let inner = self.engine.listener.clone();
        self.control.listener = Some(Arc::new(move |run, event| {
            inner.as_ref().inspect(|inner| inner(run, event));
            if let Ok(row) = serde_json::to_string(&Row { schema: Report::SCHEMA, run, at_ms: millis(now()), event }) {
                // A log that cannot be written must not cost a restore.
                let _ = file.lock().unwrap_or_else(PoisonError::into_inner).write_all((row + "\n").as_bytes());
            }
        }));
        Ok(self)
    }

    /// The record, with this call's way to the sandbox.
    pub(crate) fn record(&self) -> Result<RunRecord> {
        let mut record = self.dir.read()?;
        self.reach.apply_to(&mut record.sandbox);
        Ok(record)
    }

    /// Becomes the run's owner. A restore that is under way is waited for, up to `patience`; a command is not.
    pub(crate) fn own(&self, patience: Duration) -> Result<Owner> {
        let start = Instant::now();
        loop {
            if let Some(owner) = self.dir.try_own()? {
                self.dir.store.reap();
                return Ok(owner);
            }
            let id = &self.dir.id;
            match self.dir.read().map(|record| record.state) {
                Ok(State::Running) if start.elapsed() >= OWNER_WAIT.min(patience) => {
                    let message = format!(
                        "a command is still running in run {id}; wait for it, or end it with `copyback stop {id}`"
                    );
                    return Err(Error::new(Reason::NoReceipt, message));
                }
                _ if start.elapsed() >= OWNER_WAIT.max(patience) => {
                    return Err(Error::new(
                        Reason::RunBusy,
                        format!("another process is working on run {id}; try again when it is done"),
                    ));
                }
                _ => self.control.check().map(|()| std::thread::sleep(TICK))?,
            }
        }
    }

    /// Becomes the owner, and brings the record up to date with this call's reach and a dead owner's apply.
    pub(crate) fn take_over(&self, patience: Duration) -> Result<(Owner, RunRecord)> {
        self.dir.read()?;
        let owner = self.own(patience)?;
        Ok((owner, self.catch_up()?))
    }

    pub(crate) fn catch_up(&self) -> Result<RunRecord> {
        let record = match self.reach.changes_record() {
            true => self.dir.change(|record| {
                self.reach.apply_to(&mut record.sandbox);
            })?,
            false => self.dir.read()?,
        };
        crate::engine::recover::settle_mark(self, record)
    }

    /// The sandbox's shell. A marker with less than `epoch` is an older copy's.
    pub(crate) fn shell(&self, record: &RunRecord, epoch: u64) -> Result<Shell> {
        let route = &record.sandbox.route;
        let supplied = self.reach.transport.clone().or_else(|| {
            self.engine
                .transports
                .as_ref()
                .filter(|_| *route == Route::Custom)
                .and_then(|find| find(record.id.as_str()))
        });
        let transport = match (&supplied, route) {
            (Some(transport), _) => transport.clone(),
            (None, Route::Custom) => {
                let message = "this run's sandbox is reached through its runtime's own transport; supply it again, or pass --via or --ssh";
                return Err(Error::new(Reason::TransportUnavailable, message));
            }
            (None, route) => SharedTransport::new(CommandTransport(route.clone())),
        };
        let channel = Channel {
            transport,
            control: self.control.clone(),
            limits: record.settings.limits.clone(),
            idle: record.settings.idle_wait(),
            is_slow: matches!(route, Route::Ssh { .. } | Route::Custom),
            attempt: 1,
            received: Arc::default(),
        };
        let (path, identity) = (record.sandbox.path.to_path_buf(), record.sandbox.identity.clone());
        let place = Place { path, marker: Marker::new(record, epoch), identity };
        Ok(Shell { channel, place, is_local: supplied.is_none() && *route == Route::Local })
    }

    /// Adds the run as it stands to an error that has no report yet.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match (error.report(), self.dir.read()) {
            (None, Ok(record)) => error.about(crate::engine::recover::as_it_stands(&self.dir, record).report()),
            _ => error,
        }
    }
}

/// Fails unless the run can take a new command or a refresh.
pub(crate) fn check_ready(record: &RunRecord) -> Result<()> {
    let id = &record.id;
    let (reason, message) = match record.state {
        State::Review => (
            Reason::RunHeld,
            format!("run {id} waits for review; see `copyback diff {id}`, then `copyback accept {id}`"),
        ),
        state if state.is_held() || state == State::Restoring => (
            Reason::RunHeld,
            format!("run {id} is held; `copyback status {id}` says why, and `copyback repair {id}` clears it"),
        ),
        _ => return Ok(()),
    };
    Err(Error::new(reason, message))
}

/// The number of the baseline, unless the sandbox is not filled.
pub(crate) fn check_staged(record: &RunRecord) -> Result<u64> {
    record.baseline.filter(|_| record.state != State::Staging).ok_or_else(|| {
        let id = &record.id;
        let again = if record.history.is_empty() { format!("stage --id {id}") } else { format!("refresh {id}") };
        Error::new(
            Reason::WrongState,
            format!("the sandbox of run {id} was not filled to the end; run `copyback {again}` again"),
        )
    })
}
