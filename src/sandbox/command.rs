//! Running the caller's command in the sandbox, and finding out for certain that it has stopped.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncWrite;

use super::launch::{Terminal, spawn};
use super::relay::Relay;
use super::script::{self, Script};
use super::terminal::{Loan, owns_terminal};
use super::wrapper::ENVIRONMENT;
use super::{Call, CommandTransport, Purpose, Ready, Shell};
use crate::error::{Error, Reason, Result};
use crate::report::{CommandEnding, CommandOutcome};

/// A script is silent while it waits for the command to die or to answer, so a short idle timeout must not cut it off.
const STOP_SILENCE: Duration = Duration::from_secs(60);

/// A command's standard streams. What is `None` is the process's own.
#[derive(Debug, Default)]
pub(crate) struct Streams {
    pub(crate) input: Option<OwnedFd>,
    pub(crate) output: Option<OwnedFd>,
    pub(crate) errors: Option<OwnedFd>,
}

/// One invocation of a command.
#[derive(Clone)]
pub(crate) struct Command {
    pub(crate) shell: Shell,
    pub(crate) token: String,
    /// The program that leads to the command; `None` for the runtime's own transport.
    pub(crate) launcher: Option<CommandTransport>,
    /// Where the command starts, if not at the top of the sandbox.
    pub(crate) subfolder: Option<PathBuf>,
    /// Where the wrapper keeps its records, if not in the sandbox.
    pub(crate) records: Option<PathBuf>,
}

/// How the way to a command closed. Only the first is proof that the command has stopped.
pub(crate) enum Launch {
    /// The wrapper's exit record came with the command's output.
    Recorded(CommandOutcome),
    Closed,
    /// The runtime's own transport failed.
    Broken(io::Error),
    /// The program that leads to the command could not be started.
    NotStarted(Error),
}

impl Streams {
    /// A command gets the terminal only if it both reads and writes there. In a pipeline, others may need it.
    pub(super) fn terminal(&self) -> Terminal {
        if self.input.is_none() && self.is_shown() && owns_terminal() { Terminal::Wanted } else { Terminal::None }
    }

    /// Whether the output is a terminal.
    pub(super) fn is_shown(&self) -> bool {
        self.output.as_ref().map_or_else(|| io::stdout().is_terminal(), OwnedFd::is_terminal)
    }
}

impl Command {
    pub(super) fn script(&self, files: script::Files) -> Script {
        let records = self.records.as_ref().map(|path| path.as_os_str().as_bytes()).unwrap_or_default();
        self.shell.script(files).set("token", &self.token).set("records", records)
    }

    /// Runs until the way to the command closes.
    pub(crate) async fn run(&self, ready: Ready, mut streams: Streams) -> Launch {
        let _loan = (ready.terminal == Terminal::Wanted).then(Loan::begin);
        let control = &self.shell.channel.control;
        control.tally.add_call(&ready.script);
        let _timing = control.timing("command");
        if !ready.prints_record {
            return self.launch(ready, streams).await;
        }
        let relay = match Relay::start(&mut streams, &self.token) {
            Ok(relay) => relay,
            Err(error) => return Launch::NotStarted(Error::io("pass the command's output on", error)),
        };
        let launch = self.launch(ready, streams).await;
        match (launch, relay.finish().await.as_deref().and_then(parse_record)) {
            (Launch::Closed, Some(outcome)) => Launch::Recorded(outcome),
            (launch, _) => launch,
        }
    }

    async fn launch(&self, Ready { script, terminal, environment, .. }: Ready, streams: Streams) -> Launch {
        let Some(launcher) = &self.launcher else { return self.launch_by_transport(script, streams).await };
        let mut command = launcher.command(&script, terminal);
        command.envs(environment.iter().map(|environment| (ENVIRONMENT, environment.text())));
        command.envs(self.shell.search_path.iter().map(|path| ("PATH", path)));
        // Whatever kills this process's group must spare the wrapper, or the command's end goes unrecorded.
        if !owns_terminal() {
            command.process_group(0);
        }
        if let Some(fd) = streams.input {
            command.stdin(fd);
        }
        if let Some(fd) = streams.output {
            command.stdout(fd);
        }
        if let Some(fd) = streams.errors {
            command.stderr(fd);
        }
        let mut child = match spawn(command.kill_on_drop(true)) {
            Ok(child) => child,
            Err(error) => return Launch::NotStarted(Error::new(Reason::TransportUnavailable, error)),
        };
        drop(command);
        let status = child.wait().await;
        tracing::debug!(?status, "the command's launcher ended");
        Launch::Closed
    }

    async fn launch_by_transport(&self, script: String, streams: Streams) -> Launch {
        let file = |fd: OwnedFd| tokio::fs::File::from_std(fd.into());
        let writer = |fd: OwnedFd| Box::new(file(fd)) as Box<dyn AsyncWrite + Send + Unpin>;
        let call = Call {
            script,
            input: streams.input.map_or(Box::new(tokio::io::empty()), |fd| Box::new(file(fd))),
            output: streams.output.map_or_else(|| Box::new(tokio::io::stdout()) as _, writer),
            errors: streams.errors.map_or_else(|| Box::new(tokio::io::stderr()) as _, writer),
            purpose: Purpose::Command,
            attempt: 1,
            pulse: Default::default(),
        };
        let ending = self.shell.channel.transport.start(call).await;
        tracing::debug!(?ending, "the command's call ended");
        ending.map_or_else(Launch::Broken, |_| Launch::Closed)
    }

    /// Whether this command, or an earlier one that left no exit record, is seen alive.
    pub(crate) fn sees_any_alive(&self) -> Result<bool> {
        Ok(self.patient().shell.ask(self.script(script::RUNNING), Purpose::Control)? == b"yes")
    }

    /// The command's exit record, if it has left a complete one.
    pub(crate) fn receipt(&self) -> Result<Option<CommandOutcome>> {
        self.inquire("")
    }

    /// Ends the process group of this command, and of any earlier one. `None` if its death could not be verified.
    pub(crate) fn stop(&self) -> Result<Option<CommandOutcome>> {
        self.patient().inquire("yes")
    }

    fn patient(&self) -> Self {
        let mut patient = self.clone();
        patient.shell.channel.idle = self.shell.channel.idle.max(STOP_SILENCE);
        patient
    }

    fn inquire(&self, stop: &str) -> Result<Option<CommandOutcome>> {
        let record = self.shell.ask(self.script(script::RECEIPT).set("stop", stop), Purpose::Control)?;
        Ok(parse_record(&record))
    }
}

/// Reads an exit record. `None` unless it is complete.
fn parse_record(record: &[u8]) -> Option<CommandOutcome> {
    let (ending, exit) = match String::from_utf8_lossy(record).split(' ').collect::<Vec<_>>()[..] {
        ["exited", status, "end"] if status.parse::<i32>().is_ok() => (CommandEnding::Exited, status.parse().ok()),
        ["stopped", status, "end"] => (CommandEnding::Stopped, status.parse().ok()),
        ["timed_out", status, "end"] => (CommandEnding::TimedOut, status.parse().ok()),
        _ => return None,
    };
    Some(CommandOutcome { ending, exit })
}
