//! Each command as calls to the library.

mod discard;
mod documents;
mod lookup;
mod restoring;
mod state;
mod turns;

use std::path::{Path, PathBuf};

use copyback::{Code, Engine, Event, Unrestored};

use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::output::Output;
use crate::serve::serve;
use crate::signals::Signals;

/// What `run` and `exec` exit with when Copyback's own part fails.
const OWN_FAILURE: u8 = 125;

/// Gives the exit status.
pub(crate) async fn execute(cli: Cli, output: &Output) -> u8 {
    let wraps_a_command = matches!(cli.command, Command::Run(_) | Command::Exec { .. });
    dispatch(cli, output).await.unwrap_or_else(|failure| {
        let status = output.fail(&failure);
        if wraps_a_command && failure.code != Code::Usage { OWN_FAILURE } else { status }
    })
}

async fn dispatch(cli: Cli, output: &Output) -> Result<u8, Failure> {
    let session = || Session::start(cli.workspace, output);
    match cli.command {
        Command::Run(flags) => return session()?.whole_run(flags).await,
        Command::Stage { staging, destination, restoring, config } => {
            session()?.stage(staging, destination, restoring, config).await?
        }
        Command::Exec { target, program, variables } => return session()?.exec(target, program, variables).await,
        Command::Stop(target) => session()?.stop(target).await?,
        Command::Begin(target) => session()?.begin(target).await?,
        Command::Stopped { run, token, exit } => session()?.stopped(&run, &token, exit).await?,
        Command::Restore { replay, part } => session()?.restore(replay, part).await?,
        Command::Diff { replay, other, part, stat } => session()?.diff(replay, part, other, stat).await?,
        Command::Log { target, download, patch } => session()?.log(target, download, patch).await?,
        Command::Status { run: Some(run), .. } => session()?.status(&run).await?,
        Command::Status { run: None, here, state, limit } => session()?.list(here, state, limit).await?,
        Command::Accept { replay, part } => session()?.accept(replay, part).await?,
        Command::Repair { replay, resolved: Some(note), .. } => session()?.resolve(replay, note).await?,
        Command::Repair { replay, take, skip, from, .. } => session()?.repair(replay, take, skip, from).await?,
        Command::Undo { run } => session()?.undo(run).await?,
        Command::Revise { target, retrying } => session()?.revise(target, retrying).await?,
        Command::Refresh(flags) => session()?.refresh(flags).await?,
        Command::Trust => session()?.trust().await?,
        Command::Recover { here, restoring } => session()?.recover(here, restoring).await?,
        Command::Export { run, file } => session()?.export(&run, &file).await?,
        Command::Import { file, limit } => session()?.import(&file, limit).await?,
        Command::Discard { runs, exported: Some(file), contact, .. } => {
            session()?.discard_exported(runs, contact, &file).await?
        }
        Command::Discard { runs, contact, force, .. } => return session()?.discard(runs, contact, forced(force)).await,
        Command::Gc { older_than, force, here, dry_run } => {
            session()?.gc(older_than, forced(force), here, dry_run).await?
        }
        Command::Rescued { id: Some(id), to: Some(folder) } => session()?.write_rescued(&id, &folder).await?,
        Command::Rescued { id, .. } => session()?.list_rescued(id).await?,
        // A server handles signals and events in its own way, so it has no session.
        Command::Serve => serve(Engine::open()?).await?,
        Command::Completions { shell } => session()?.completions(shell),
        Command::Man { folder: Some(folder) } => session()?.write_man_pages(&folder)?,
        Command::Man { folder: None } => session()?.man_page(),
        Command::Schema { of } => session()?.schema(of),
    }
    Ok(0)
}

pub(crate) fn forced(force: bool) -> Unrestored {
    if force { Unrestored::Drop } else { Unrestored::Protect }
}

/// An engine that obeys signals and shows its progress, for one command.
struct Session<'a> {
    engine: Engine,
    /// What `-C` named.
    workspace: Option<PathBuf>,
    output: &'a Output,
    signals: Signals,
}

impl<'a> Session<'a> {
    fn start(workspace: Option<PathBuf>, output: &'a Output) -> Result<Self, Failure> {
        let signals = Signals::watch();
        let progress = output.progress.clone();
        let watcher = signals.clone();
        let engine = Engine::open()?.with_cancel(signals.cancel.clone()).on_event(move |_, event| {
            if matches!(event, Event::AttemptStarted { .. }) {
                watcher.command_ended();
            }
            progress.show(event);
        });
        Ok(Self { engine, workspace, output, signals })
    }

    fn workspace(&self) -> &Path {
        self.workspace.as_deref().unwrap_or(Path::new("."))
    }
}
