//! Running the caller's code at fixed points of a restore.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::Request;
use crate::control::{Control, TICK, block_on};
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::report::{Event, HookKind, HookOutcome};
use crate::sandbox::owns_terminal;
use crate::store::{RunRecord, StoredHook};

/// How long a cancelled shell hook gets to clean up before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// Why a hook failed.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// What a hook is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HookContext {
    /// The run's id.
    pub run: String,
    /// The workspace's path.
    pub workspace: PathBuf,
}

type HookFuture = Pin<Box<dyn Future<Output = Result<(), HookError>> + Send>>;

#[derive(Clone)]
pub(crate) struct Function(Arc<dyn Fn(HookContext) -> HookFuture + Send + Sync>);

impl Function {
    pub(crate) fn new<F>(function: impl Fn(HookContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        Self(Arc::new(move |context| Box::pin(function(context))))
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Function")
    }
}

/// Fails if the record names a function that is still to run, and that `request` does not supply.
pub(crate) fn check_supplied(record: &RunRecord, request: &Request) -> Result<()> {
    let is_due = |kind: &HookKind| *kind != HookKind::Collect || record.collected.is_none();
    let mut functions =
        record.settings.hooks.iter().filter(|(_, hook)| **hook == StoredHook::Function).map(|(kind, _)| kind);
    let Some(kind) = functions.find(|kind| is_due(kind) && !request.functions.contains_key(kind)) else {
        return Ok(());
    };
    let flag = kind.to_string().replace('_', "-");
    let message =
        format!("the restore was asked for with a {kind} function; supply it again, or replace it with --{flag} CMD");
    Err(Error::new(Reason::HookMissing, message))
}

/// Runs a hook, if there is one.
pub(crate) fn run(job: &Job, record: &RunRecord, request: &Request, kind: HookKind) -> Option<HookOutcome> {
    let context = HookContext { run: record.id.to_string(), workspace: record.workspace.to_path_buf() };
    let hook = record.settings.hooks.get(&kind)?;
    let _timing = job.control.timing(kind);
    let outcome = match hook {
        StoredHook::Shell(command) => shell(command, &context, (kind != HookKind::AfterApply).then_some(&job.control)),
        StoredHook::Function => {
            let function = request.functions.get(&kind)?.clone();
            // In a task of its own, a panic is a failure like any other.
            let task = job.control.runtime.spawn(async move { function.0(context).await });
            let abort = task.abort_handle();
            let waited = block_on(task, || if kind == HookKind::AfterApply { Ok(()) } else { job.control.check() });
            abort.abort();
            waited.map_err(HookError::from).and_then(|joined| joined?)
        }
    };
    job.control.emit(Event::HookFinished { hook: kind, ok: outcome.is_ok() });
    Some(HookOutcome { hook: kind, ok: outcome.is_ok(), error: outcome.err().map(|error| error.to_string()) })
}

/// Runs a shell hook. With a `control`, a cancellation ends it.
fn shell(command: &str, context: &HookContext, control: Option<&Control>) -> Result<(), HookError> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).current_dir(&context.workspace).env("COPYBACK_RUN", &context.run);
    // Standard output may be carrying a JSON report.
    shell.stdin(Stdio::null()).stdout(std::io::stderr());
    let status = match control {
        Some(control) => run_until_cancelled(&mut shell, control)?,
        None => shell.status()?,
    };
    if status.success() { Ok(()) } else { Err(status.to_string().into()) }
}

fn run_until_cancelled(shell: &mut Command, control: &Control) -> Result<ExitStatus, HookError> {
    // A group of its own lets its children be ended too. At a terminal it stays in ours, where it can ask for a
    // password and where Ctrl-C reaches all of it.
    let has_own_group = !owns_terminal();
    if has_own_group {
        shell.process_group(0);
    }
    control.check()?;
    let mut child = shell.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let Err(error) = control.check() {
            end(&mut child, has_own_group);
            return Err(error.into());
        }
        sleep(TICK / 4);
    }
}

fn end(child: &mut Child, has_own_group: bool) {
    let id = Pid::from_child(child);
    let send = if has_own_group { kill_process_group } else { kill_process };
    let _ = send(id, Signal::TERM);
    let start = Instant::now();
    while start.elapsed() < GRACE && matches!(child.try_wait(), Ok(None)) {
        sleep(TICK);
    }
    if has_own_group {
        let _ = kill_process_group(id, Signal::KILL);
    }
    let _ = child.kill().and_then(|()| child.wait());
}
