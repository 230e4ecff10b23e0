//! `exec` and `begin`: starting a turn, and running its command to a recorded stop.

use std::ffi::OsString;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::refresh::needs_new_sandbox;
use super::{ExecOptions, config};
use crate::control::random_name;
use crate::error::{Error, Reason, Result};
use crate::job::{Job, fence};
use crate::lifecycle::{self, Operation, Permit, no_receipt};
use crate::report::{CommandEnding, CommandOutcome, Warning};
use crate::sandbox::{Command, Launch, Program, Ready, Streams};
use crate::store::{Invocation, Owner, RunRecord, Settings, Starter};

/// How long a stopped command's output gets to drain.
const DRAIN: Duration = Duration::from_secs(3);
/// How long after a timeout the sandbox has surely ended the command by itself.
const SANDBOX_STOPS: Duration = Duration::from_secs(10);
/// How many bytes of a command its run keeps.
const COMMAND_SHOWN: usize = 400;
/// What a shell reports for a program that it cannot start.
const NOT_STARTED: CommandOutcome = CommandOutcome { ending: CommandEnding::Exited, exit: Some(127) };

/// A turn whose command is yet to run.
pub(super) struct Turn {
    record: RunRecord,
    program: Program,
    /// `None` if the transport failed while the command was made ready.
    ready: Option<Ready>,
}

impl Turn {
    pub(super) fn warnings(&self) -> &[Warning] {
        &self.record.outcome.summary.warnings
    }
}

/// Starts a turn whose process the caller runs, and gives its token.
pub(super) fn begin(job: &Job) -> Result<String> {
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let token = random_name(16);
    let invocation = Invocation { token: token.clone(), starter: Starter::Caller, words: Vec::new(), receipt: None };
    let permit = permit_turn(job, &record)?;
    if record.scope.isolation.is_some() {
        let cause =
            format!("run {} is isolated, and a process that you start yourself would not be confined", record.id);
        return Err(Error::new(Reason::BadOption, format!("{cause}; use `copyback exec`")));
    }
    begin_turn(job, &permit, invocation, None, None)?;
    Ok(token)
}

/// Starts the turn in which `command` is to run. If this process dies, `recover` restores it with `settings`.
pub(super) async fn start(job: &Job, command: &ExecOptions, settings: Option<Settings>) -> Result<(Arc<Owner>, Turn)> {
    let has_nul = command.words.iter().any(|word| word.as_encoded_bytes().contains(&0));
    if command.words.is_empty() || has_nul {
        return Err(Error::new(Reason::BadOption, "the command is empty, or holds a NUL byte"));
    }
    let words = start_of(&command.words);
    let program = Program::new(command.words.clone(), command.timeout, &command.streams);
    let mut job = job.clone();
    job.variables = command.variables.over(&job.variables);
    job.blocking(move |job| {
        if let Some(settings) = &settings {
            // A bad events file must show before the command has run.
            job.logging(settings)?;
        }
        let (owner, record) = job.take_over(Duration::ZERO)?;
        let invocation = Invocation { token: random_name(16), starter: Starter::Copyback, words, receipt: None };
        let permit = permit_turn(job, &record)?;
        job.prove_place(&record)?;
        let (program, warning) = config::with_variables(job, &record)?.equip(program, &record)?;
        let ready = prepare(&fence::command_with(job, &record, &invocation.token)?, &program)?;
        let record = begin_turn(job, &permit, invocation, settings, warning)?;
        Ok((Arc::new(owner), Turn { record, program, ready }))
    })
    .await
}

/// The first words of a command, cut short where they grow long, since an agent's prompt may be pages.
fn start_of(words: &[OsString]) -> Vec<String> {
    let mut room = COMMAND_SHOWN;
    let mut start = Vec::new();
    for word in words {
        let word = word.to_string_lossy();
        if word.len() >= room {
            start.push(format!("{}…", &word[..word.floor_char_boundary(room)]));
            break;
        }
        room -= word.len() + 1;
        start.push(word.into());
    }
    start
}

fn permit_turn(job: &Job, record: &RunRecord) -> Result<Permit> {
    let permit = job.permit(record, Operation::StartTurn)?;
    if record.sandbox.claim.is_none() {
        return Err(needs_new_sandbox(record, "was cleaned up"));
    }
    Ok(permit)
}

fn begin_turn(
    job: &Job,
    permit: &Permit,
    invocation: Invocation,
    settings: Option<Settings>,
    warning: Option<Warning>,
) -> Result<RunRecord> {
    job.dir.change(|record| {
        lifecycle::begin_turn(record, permit, invocation);
        record.outcome.summary.warnings.extend(warning);
        job.note_channel(&mut record.sandbox);
        if let Some(settings) = settings {
            record.settings = settings.over(&record.defaults);
            lifecycle::limit_choices_to_turn(record);
        }
    })
}

/// Fails if the sandbox's folder is gone or another run's.
fn prepare(command: &Command, program: &Program) -> Result<Option<Ready>> {
    match command.prepare(program) {
        // A transport that fails now counts as one that fails under the command: the turn begins, and gets no receipt.
        Err(error) if matches!(error.reason(), Reason::TransferDropped | Reason::TransferCorrupt) => Ok(None),
        ready => ready.map(Some),
    }
}

/// Runs the command until the way to it closes. One that could not be made ready gets a second try.
async fn launch(job: &Job, command: &Command, turn: Turn, streams: Streams) -> Launch {
    let Turn { program, ready, .. } = turn;
    let preparing = command.clone();
    let ready = match ready {
        Some(ready) => Ok(ready),
        None => job.blocking(move |_| preparing.prepare_unchecked(&program)).await,
    };
    match ready {
        Ok(ready) => command.run(ready, streams).await,
        Err(error) => Launch::Broken(error.into()),
    }
}

/// Runs the command of the turn that [`start`] began, and records its stop.
pub(super) async fn run(job: &Job, turn: Turn, options: ExecOptions) -> Result<RunRecord> {
    let ExecOptions { timeout, streams, interrupt, .. } = options;
    // A cancelled call must still end its command, and record that.
    let uncancellable = job.uncancellable();
    let command = fence::command(&uncancellable, &turn.record)?.ok_or_else(|| no_receipt(&turn.record))?;
    let mut running = pin!(launch(&uncancellable, &command, turn, streams));
    let wake = tokio::select! {
        launch = &mut running => Wake::Closed(launch),
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => Wake::MustStop(CommandEnding::TimedOut),
        () = interrupt.0.cancelled() => Wake::MustStop(CommandEnding::Stopped),
        () = job.control.cancel.cancelled() => Wake::MustStop(CommandEnding::Stopped),
    };
    let asking = command.clone();
    let receipt = match &wake {
        Wake::Closed(Launch::NotStarted(_)) => {
            // Asking removes the wrapper that waits in the sandbox.
            let _ = uncancellable.blocking(move |_| asking.receipt()).await;
            Ok(Some(NOT_STARTED))
        }
        Wake::Closed(Launch::Recorded(receipt)) => Ok(Some(receipt.clone())),
        Wake::Closed(_) => {
            let cancel = job.control.cancel.clone();
            uncancellable
                .blocking(move |_| match asking.receipt() {
                    // A signal meant for us can take the transport with it, and leave the command running.
                    Ok(None) | Err(_) if interrupt.0.is_cancelled() || cancel.is_cancelled() => asking.stop(),
                    receipt => receipt,
                })
                .await
        }
        Wake::MustStop(why) => {
            let receipt = stop(&uncancellable, asking, running, *why).await;
            receipt.map(|receipt| receipt.map(|receipt| stopped_for(receipt, *why)))
        }
    };
    let token = command.token.clone();
    let recorded = uncancellable.blocking(move |job| record_receipt(job, &token, receipt)).await;
    match (wake, recorded) {
        (Wake::Closed(Launch::NotStarted(error)), _) => Err(error),
        (Wake::Closed(Launch::Broken(cause)), Err(error)) => Err(error.after_transport_failure(cause)),
        (_, recorded) => recorded,
    }
}

/// What ended the wait for a command.
enum Wake {
    /// The way to the command closed, which by itself is no proof that it has stopped.
    Closed(Launch),
    MustStop(CommandEnding),
}

/// Names why we stopped the command, unless it ended by itself first.
fn stopped_for(mut receipt: CommandOutcome, why: CommandEnding) -> CommandOutcome {
    if receipt.ending == CommandEnding::Stopped {
        receipt.ending = why;
    }
    receipt
}

fn record_receipt(job: &Job, token: &str, receipt: Result<Option<CommandOutcome>>) -> Result<RunRecord> {
    if let Ok(Some(receipt)) = receipt {
        return fence::receive(job, token, receipt);
    }
    let record = job.dir.read()?;
    // `stop` may have recorded one meanwhile.
    if !record.is_fenced_off() {
        return Ok(record);
    }
    match receipt {
        Err(cause) => Err(fence::unreachable(&record, &cause)),
        Ok(_) => Err(no_receipt(&record)),
    }
}

/// Stops the command while its last output still flows, and lets that drain.
async fn stop(job: &Job, command: Command, running: impl Future, why: CommandEnding) -> Result<Option<CommandOutcome>> {
    let asking = command.clone();
    let mut stopping = pin!(job.blocking(move |_| asking.stop()));
    let mut running = pin!(running);
    let (receipt, has_closed) = tokio::select! {
        receipt = &mut stopping => (receipt, false),
        _ = &mut running => (stopping.await, true),
    };
    // A channel may refuse a second call while the command's is open. The sandbox keeps a timeout without one.
    let was_refused = receipt.as_ref().is_err_and(|error| error.reason() != Reason::TransferStalled);
    let asks_again = was_refused && why == CommandEnding::TimedOut;
    let patience = if asks_again { SANDBOX_STOPS } else { DRAIN };
    let has_closed = has_closed || tokio::time::timeout(patience, running).await.is_ok();
    if asks_again && has_closed {
        return job.blocking(move |_| command.stop()).await;
    }
    receipt
}
