//! The stop fence: the sandbox's work is read only when the last command is known to have stopped.

use super::Job;
use crate::error::{Code, Error, Reason, Result, Step};
use crate::lifecycle::{self, no_receipt};
use crate::report::CommandOutcome;
use crate::sandbox::{Command, CommandTransport};
use crate::store::{Invocation, Route, RunRecord, Starter};

/// The refusal for a command whose sandbox could not be asked about it.
pub(crate) fn unreachable(record: &RunRecord, cause: &Error) -> Error {
    let message = format!("{} (the sandbox could not be asked: {cause})", no_receipt(record));
    Error::new(Reason::NoReceipt, message).at(Step::StopFence)
}

/// The last command, if our wrapper runs it.
pub(crate) fn command(job: &Job, record: &RunRecord) -> Result<Option<Command>> {
    let Some(Invocation { token, starter: Starter::Copyback, .. }) = &record.invocation else { return Ok(None) };
    command_with(job, record, token).map(Some)
}

/// The command that has, or is about to get, this token.
pub(crate) fn command_with(job: &Job, record: &RunRecord, token: &str) -> Result<Command> {
    let sandbox = &record.sandbox;
    let is_on_host = sandbox.route == Route::Local && sandbox.exec_via.is_none();
    Ok(Command {
        shell: job.shell(record, 0)?,
        token: token.into(),
        launcher: launcher(job, record),
        subfolder: record.scope.subfolder.as_deref().map(Into::into),
        records: is_on_host.then(|| job.dir.command_path()),
    })
}

/// The program that leads to the command; `None` for the runtime's own transport.
fn launcher(job: &Job, record: &RunRecord) -> Option<CommandTransport> {
    if let Some(prefix) = &record.sandbox.exec_via {
        return Some(CommandTransport::new(prefix.clone()));
    }
    if job.contact.transport.is_some() || record.sandbox.route == Route::Custom {
        return None;
    }
    Some(CommandTransport(record.sandbox.route.clone()))
}

/// Asks the sandbox for the last command's exit record.
pub(crate) fn look_for_receipt(job: &Job, record: &RunRecord) -> Result<Option<CommandOutcome>> {
    match command(job, record)? {
        Some(command) => command.receipt(),
        None => Ok(None),
    }
}

/// Whether the last command left no receipt, and it or one before it shows in the sandbox.
///
/// A sandbox that cannot be asked shows nothing, so that a runtime can retry a command that it lost.
pub(super) fn sees_live_command(job: &Job, record: &RunRecord) -> bool {
    if !record.is_fenced_off() {
        return false;
    }
    let Ok(Some(command)) = command(job, record) else { return false };
    command.sees_any_alive().unwrap_or(false)
}

/// Records a receipt, unless a newer command has made it stale.
pub(crate) fn receive(job: &Job, token: &str, receipt: CommandOutcome) -> Result<RunRecord> {
    job.dir.update(|record| lifecycle::record_stop(record, token, receipt))
}

/// Passes if the last command has a receipt, here or in the sandbox, or if there was none.
pub(crate) fn check(job: &Job, record: &RunRecord) -> Result<()> {
    let Some(Invocation { token, receipt: None, .. }) = &record.invocation else { return Ok(()) };
    let _timing = job.control.timing(Step::StopFence);
    match look_for_receipt(job, record) {
        Ok(Some(receipt)) => receive(job, token, receipt).map(drop),
        Ok(None) => Err(no_receipt(record)),
        Err(error) if error.reason() == Reason::SandboxVanished => {
            Err(error.with_code(Code::StopUnverified).at(Step::StopFence))
        }
        Err(error) if error.reason() == Reason::DeadlinePassed => Err(error.at(Step::StopFence)),
        Err(error) => Err(unreachable(record, &error)),
    }
}
