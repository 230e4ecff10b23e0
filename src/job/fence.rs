//! The stop fence: a restore goes ahead only when the last command is known to have stopped.

use std::time::Duration;

use crate::control::random_name;
use crate::engine::ExecOptions;
use crate::engine::RestoreOptions;
use crate::error::{Error, Reason, Result, Step};
use crate::job::{Job, check_ready, check_staged};
use crate::report::{CommandEnding, CommandOutcome, HistoryKind, State};
use crate::sandbox::{Command, CommandTransport};
use crate::store::{Invocation, Outcome, Route, RunRecord, Starter};

/// How long a stopped command's output gets to drain.
const DRAIN: Duration = Duration::from_secs(3);

pub(crate) fn unverified(record: &RunRecord) -> Error {
    let id = &record.id;
    let remedy = match &record.invocation {
        Some(Invocation { starter: Starter::Caller, token, .. }) => {
            format!("report its end with `copyback stopped {id} {token} --exit N`")
        }
        _ => format!("end it with `copyback stop {id}`"),
    };
    let message = format!(
        "the last command of run {id} is not known to have stopped; {remedy}, or restore with --assume-stopped"
    );
    Error::new(Reason::NoReceipt, message).at(Step::StopFence)
}

fn unreachable(record: &RunRecord, cause: &Error) -> Error {
    let message = format!("{} (the sandbox could not be asked: {cause})", unverified(record));
    Error::new(Reason::NoReceipt, message).at(Step::StopFence)
}

/// The last invocation, if our wrapper runs it.
fn command(job: &Job, record: &RunRecord) -> Result<Option<Command>> {
    let Some(Invocation { token, starter: Starter::Copyback, .. }) = &record.invocation else { return Ok(None) };
    let shell = job.shell(record, 0)?;
    let launcher = match &record.sandbox.exec_via {
        Some(prefix) => Some(CommandTransport::new(prefix.clone())),
        None => (job.reach.transport.is_none() && record.sandbox.route != Route::Custom)
            .then(|| CommandTransport(record.sandbox.route.clone())),
    };
    let is_on_host = record.sandbox.route == Route::Local && record.sandbox.exec_via.is_none();
    Ok(Some(Command { shell, token: token.clone(), launcher, records: is_on_host.then(|| job.dir.command_path()) }))
}

/// Asks the sandbox for the last command's exit record.
pub(crate) fn look_for_receipt(job: &Job, record: &RunRecord) -> Result<Option<CommandOutcome>> {
    command(job, record)?.map_or(Ok(None), |command| command.receipt())
}

/// Records a receipt, unless a newer invocation has made it stale.
fn receive(job: &Job, token: &str, receipt: CommandOutcome) -> Result<RunRecord> {
    job.dir.update(|record| {
        let Some(invocation) = record.invocation.as_mut().filter(|invocation| invocation.token == token) else {
            let message =
                format!("that token is not the one of the last command of run {}; only the last one counts", record.id);
            return Err(Error::new(Reason::StaleToken, message));
        };
        if invocation.receipt.is_none() {
            invocation.receipt = Some(receipt);
            record.state = if record.state == State::Running { State::Staged } else { record.state };
            record.log(HistoryKind::Stopped);
        }
        Ok(())
    })
}

/// Passes if the last command has a receipt, here or in the sandbox, or if there was none.
pub(crate) fn check(job: &Job, record: &RunRecord, is_assumed: bool) -> Result<()> {
    let Some(invocation) = record.invocation.as_ref().filter(|_| record.is_fenced_off() && !is_assumed) else {
        return Ok(());
    };
    match look_for_receipt(job, record) {
        Ok(Some(receipt)) => receive(job, &invocation.token, receipt).map(drop),
        Ok(None) => Err(unverified(record)),
        Err(error) if error.reason() == Reason::SandboxVanished => {
            Err(error.with_code(crate::Code::StopUnverified).at(Step::StopFence))
        }
        Err(error) => Err(unreachable(record, &error)),
    }
}

/// Starts a turn, which makes every earlier receipt stale. The caller owns the run.
pub(crate) fn begin(
    job: &Job,
    record: &RunRecord,
    starter: Starter,
    options: Option<&RestoreOptions>,
) -> Result<RunRecord> {
    check_ready(record).and_then(|()| check_staged(record))?;
    if record.sandbox.claim.is_none() {
        let message =
            format!("the sandbox of run {0} was cleaned up; `copyback refresh {0} --fresh` makes a new one", record.id);
        return Err(Error::new(Reason::WrongState, message));
    }
    if starter == Starter::Copyback {
        // A transport that fails now counts as one that fails under the command: the turn begins, and gets no receipt.
        let is_lost = |error: &Error| matches!(error.reason(), Reason::TransferDropped | Reason::TransferCorrupt);
        job.shell(record, 0)?.identity_evidence().err().filter(|error| !is_lost(error)).map_or(Ok(()), Err)?;
    }
    job.dir.change(|record| {
        record.earlier_results.extend(record.result.take().filter(|_| record.state == State::Undone));
        record.invocation = Some(Invocation { token: random_name(16), starter, receipt: None });
        (record.state, record.outcome, record.collected) = (State::Running, Outcome::default(), None);
        record.settings.start_turn();
        // If this process dies, `recover` must restore as it would have.
        options.inspect(|options| record.settings = options.settings.clone());
        record.turn += 1;
        record.log(HistoryKind::Turn);
    })
}

/// Runs the command of the invocation that `record` has just begun.
pub(crate) async fn exec(job: &Job, record: RunRecord, options: ExecOptions) -> Result<RunRecord> {
    let ExecOptions { words, timeout, streams, interrupt, .. } = options;
    let calm = job.uncancellable();
    let command = command(&calm, &record)?.ok_or_else(|| unverified(&record))?;
    let mut running = std::pin::pin!(command.run(&words, streams));
    let mut started = Ok(());
    let forced = tokio::select! {
        result = &mut running => { started = result; None }
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => Some(CommandEnding::TimedOut),
        () = interrupt.0.cancelled() => Some(CommandEnding::Stopped),
        () = job.control.cancel.cancelled() => Some(CommandEnding::Stopped),
    };
    let (asking, cancel) = (command.clone(), job.control.cancel.clone());
    let receipt = calm.blocking(move |_| {
        if forced.is_some() {
            return asking.stop();
        }
        match asking.receipt() {
            // A signal meant for us can take the transport with it, and leave the command running.
            Ok(None) | Err(_) if interrupt.0.is_cancelled() || cancel.is_cancelled() => asking.stop(),
            receipt => receipt,
        }
    });
    let receipt = match started {
        Err(_) => Ok(Some(CommandOutcome { ending: CommandEnding::Exited, exit: Some(127) })),
        Ok(()) if forced.is_some() => drain(receipt, running).await,
        Ok(()) => receipt.await,
    };
    let token = command.token.clone();
    let recorded = calm.blocking(move |job| match receipt {
        Ok(Some(mut receipt)) => {
            receipt.ending = forced.filter(|_| receipt.ending == CommandEnding::Stopped).unwrap_or(receipt.ending);
            receive(job, &token, receipt)
        }
        // `stop` may have recorded one meanwhile.
        failed => Some(job.dir.read()?)
            .filter(|record| !record.is_fenced_off())
            .ok_or_else(|| failed.map_or_else(|error| unreachable(&record, &error), |_| unverified(&record))),
    });
    let recorded = recorded.await;
    started.and(recorded)
}

/// Waits for `stop` while the command's last output still flows, and briefly after.
async fn drain<T>(stop: impl Future<Output = T>, running: impl Future) -> T {
    let (mut stop, mut running) = (std::pin::pin!(stop), std::pin::pin!(running));
    tokio::select! {
        stopped = &mut stop => {
            let _ = tokio::time::timeout(DRAIN, running).await;
            stopped
        }
        _ = &mut running => stop.await,
    }
}

/// Ends the last command. It needs no ownership: the command's own `exec` may still be waiting for it.
pub(crate) fn stop(job: &Job) -> Result<RunRecord> {
    let record = job.dir.change(|record| job.reach.apply_to(&mut record.sandbox))?;
    if !record.is_fenced_off() {
        return Ok(record);
    }
    let command = command(job, &record)?.ok_or_else(|| unverified(&record))?;
    let cannot = |why: String| {
        let message = format!(
            "the command's death could not be verified ({why}); if you know that it is dead, restore with --assume-stopped"
        );
        Error::new(Reason::NoReceipt, message).at(Step::StopFence)
    };
    let receipt = command.stop().map_err(|error| cannot(error.to_string()))?;
    receive(job, &command.token, receipt.ok_or_else(|| cannot("its processes are out of reach".into()))?)
}

/// Takes a runtime's word for the end of its own process.
pub(crate) fn stopped(job: &Job, token: &str, exit: i32) -> Result<RunRecord> {
    receive(job, token, CommandOutcome { ending: CommandEnding::Exited, exit: Some(exit) })
}
