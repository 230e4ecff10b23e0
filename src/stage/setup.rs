//! `--setup`: the command that makes a new sandbox ready. The run stays `staging` until it has succeeded.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use super::clean;
use crate::control::{block_on, random_name};
use crate::error::{Error, Reason, Result};
use crate::job::{Job, fence, lost};
use crate::report::{CommandEnding, CommandOutcome, Event, Warning};
use crate::sandbox::{Command, Launch, Program, Streams};
use crate::store::{Clearance, OfSandbox, RunRecord};

/// Runs the run's set-up, if it has one. If that fails, the sandbox goes, so that no half of its work passes for a turn's.
pub(super) fn run(job: &Job, record: &RunRecord, clearance: &Clearance<OfSandbox>) -> Result<Option<Warning>> {
    let Some(script) = &record.scope.setup else { return Ok(None) };
    let _timing = job.control.timing("setup");
    job.control.emit(Event::SetupStarted {});
    // The next attempt empties what cannot be removed now.
    run_script(job, record, script).inspect_err(|_| drop(clean(&job.uncancellable(), record, clearance)))
}

/// Ends a set-up whose staging was killed, before its folder is filled anew.
pub(super) fn stop_earlier(job: &Job, record: &RunRecord) {
    if record.scope.setup.is_some() && record.sandbox.claim.is_some() {
        // A sandbox that cannot be asked fails the next call too, which says why.
        let _ = new_command(job, record).and_then(|command| command.stop());
    }
}

/// A cancelled call must still be able to end it.
fn new_command(job: &Job, record: &RunRecord) -> Result<Command> {
    fence::command_with(&job.uncancellable(), record, &random_name(16))
}

fn run_script(job: &Job, record: &RunRecord, script: &str) -> Result<Option<Warning>> {
    let streams = streams(record).map_err(|error| Error::io("open the set-up's streams", error))?;
    let program = Program::new(vec!["sh".into(), "-c".into(), script.into()], None, &streams);
    let (program, warning) = job.equip(program, record)?;
    let command = new_command(job, record)?;
    let (ready, running) = (command.prepare_unchecked(&program)?, command.clone());
    let task = job.control.runtime.spawn(async move { running.run(ready, streams).await });
    let launch = block_on(task, || job.control.check()).and_then(|joined| joined.map_err(lost));
    let receipt = match launch.inspect_err(|_| drop(command.stop()))? {
        Launch::Recorded(receipt) => Some(receipt),
        Launch::NotStarted(error) => return Err(error),
        Launch::Closed | Launch::Broken(_) => command.receipt()?,
    };
    // A signal meant for us ends the set-up too, and is then the better explanation.
    job.control.check()?;
    match receipt {
        Some(CommandOutcome { ending: CommandEnding::Exited, exit: Some(0) }) => Ok(warning),
        Some(CommandOutcome { exit, .. }) => Err(failed(record, exit, warning)),
        None => {
            command.stop()?;
            Err(Error::new(Reason::TransferDropped, "the way to the sandbox closed while --setup was running"))
        }
    }
}

/// Standard input and output are the command's, and a script may be capturing the run's id.
fn streams(record: &RunRecord) -> io::Result<Streams> {
    // A prefix such as `docker exec -it` refuses to start without its terminal.
    let needs_terminal = record.sandbox.exec_via.is_some() && io::stdin().is_terminal();
    let input =
        if needs_terminal { io::stdin().as_fd().try_clone_to_owned()? } else { File::open("/dev/null")?.into() };
    Ok(Streams { input: Some(input), output: Some(io::stderr().as_fd().try_clone_to_owned()?), errors: None })
}

fn failed(record: &RunRecord, exit: Option<i32>, warning: Option<Warning>) -> Error {
    let how = exit.map_or("was stopped".into(), |status| format!("ended with status {status}"));
    let next = match warning {
        Some(warning) => format!(". {}", warning.message),
        None if record.scope.isolation.is_some() => {
            "; if it must write outside its copy, name the place with --writable".into()
        }
        None => "; mend it, and try again".into(),
    };
    Error::new(Reason::SetupFailed, format!("--setup {how}, so nothing else was run{next}"))
}
