//! Each command as calls to the library.

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use copyback::{
    Code, CommandEnding, Engine, Event, ExecOptions, LogDetail, Reason, Report, Rescued, RestoreOptions, Run,
    StageOptions, State, Unrestored,
};

use crate::args::{Cli, Command, Part, Program, Refresh, Replay, Target, WholeRun};
use crate::flags::{Contact, With};
use crate::output::{Failure, Output, Swept};
use crate::paths::TypedPaths;
use crate::serve::serve;
use crate::signals::Signals;

/// What `run` and `exec` exit with when Copyback's own part fails.
const OWN_FAILURE: u8 = 125;
/// What they exit with when a timeout ended a command that then reported success.
const TIMED_OUT: u8 = 124;

struct Session<'a> {
    engine: Engine,
    /// What `-C` named.
    workspace: Option<PathBuf>,
    output: &'a Output,
    signals: Signals,
}

/// Gives the exit status.
pub(crate) async fn execute(cli: Cli, output: &Output) -> u8 {
    let wraps_a_command = matches!(cli.command, Command::Run(_) | Command::Exec { .. });
    let outcome = async {
        // A server has its own way with signals.
        if matches!(cli.command, Command::Serve) {
            return serve(Engine::open()?).await.map(|()| 0);
        }
        let signals = Signals::watch();
        let (progress, watcher) = (output.progress.clone(), signals.clone());
        let engine = Engine::open()?.with_cancel(signals.cancel.clone()).on_event(move |_, event| {
            if matches!(event, Event::AttemptStarted { .. }) {
                watcher.command_ended();
            }
            progress.show(event);
        });
        Session { engine, workspace: cli.workspace, output, signals }.dispatch(cli.command).await
    };
    outcome.await.unwrap_or_else(|failure| match output.fail(&failure) {
        _ if wraps_a_command && failure.code != Code::Usage => OWN_FAILURE,
        status => status,
    })
}

pub(crate) fn forced(force: bool) -> Unrestored {
    if force { Unrestored::Drop } else { Unrestored::Protect }
}

/// The run as it stands, with what its staging cost and warned of.
async fn staging_report(run: &Run) -> Result<Report, Failure> {
    let mut report = run.status().await?;
    if let Some(staged) = run.staged() {
        report.stats = staged.stats.clone();
        report.warnings = staged.warnings.clone();
    }
    Ok(report)
}

fn is_open(report: &Report) -> bool {
    report.sandbox.is_some()
}

fn is_held(report: &Report) -> bool {
    matches!(report.state, State::Held | State::Waiting | State::Escalated | State::Undone | State::Restoring)
}

fn command_status(report: &Report) -> u8 {
    match report.command.as_ref().map(|command| (command.ending, command.exit)) {
        Some((CommandEnding::TimedOut, None | Some(0))) => TIMED_OUT,
        Some((_, Some(status))) => status as u8,
        _ => OWN_FAILURE,
    }
}

impl Session<'_> {
    async fn dispatch(&self, command: Command) -> Result<u8, Failure> {
        let (engine, output) = (&self.engine, self.output);
        match command {
            Command::Run(run) => return self.whole_run(run).await,
            Command::Stage { staging, destination, restoring, config } => {
                let staging = staging.options(self.workspace(), restoring.waits, config);
                let staging = staging.restoring(destination.add_to(restoring.options()));
                let report = staging_report(&engine.stage(staging).await?).await?;
                output.staged(&report);
                output.value(&report, None, &report.run);
            }
            Command::Exec { target, program, variables } => {
                let run = self.target(target, is_open).await?;
                let report = run.exec(self.command(program).with(variables.env, ExecOptions::env)).await?;
                output.ran(&report);
                return Ok(command_status(&report));
            }
            Command::Stop(target) => {
                let run = self
                    .target(target, |report| {
                        report.command.as_ref().is_some_and(|c| c.ending == CommandEnding::Unknown)
                    })
                    .await?;
                output.done(&run.stop().await?, "No command is running in the sandbox now.");
            }
            Command::Begin(target) => {
                let run = self.target(target, is_open).await?;
                let token = run.begin().await?;
                output.value(&run.status().await?, Some("token"), &token);
            }
            Command::Stopped { run, token, exit } => output.done(&engine.run(&run)?.stopped(&token, exit).await?, ""),
            Command::Restore { replay, part } => {
                let (run, options) = self.replay_part(replay, part, is_open).await?;
                output.restored(&run.restore(options).await?);
            }
            Command::Diff { replay, other, part, stat } => {
                let (run, options) =
                    self.replay_part(replay, part, |report| is_open(report) || is_held(report)).await?;
                let diff = match other {
                    Some(other) => run.compare(&self.other_run(&other)?, options).await?,
                    None => run.diff(options).await?,
                };
                output.diff(&diff, stat);
            }
            Command::Log { target, download, patch } => {
                let run = self.target(target, |report| is_open(report) || is_held(report)).await?;
                let detail = if patch { LogDetail::Patches } else { LogDetail::Messages };
                output.log(&run.log(download.add_to(RestoreOptions::new()), detail).await?, detail);
            }
            Command::Status { run: Some(run), .. } => output.status(&engine.run(&run)?.status().await?),
            Command::Status { run: None, here, state, limit } => {
                let engine = self.narrowed(here).only_states(state).with(limit, Engine::newest);
                output.swept(&engine.runs().await?, Swept::Listed);
            }
            Command::Accept { replay, part } => {
                let (run, options) = self.replay_part(replay, part, |report| report.state == State::Review).await?;
                output.restored(&run.accept(options).await?);
            }
            Command::Repair { replay, resolved: Some(note), .. } => {
                let (run, _) = self.replay(replay, is_held).await?;
                output.done(&run.resolve(note).await?, "Recorded as repaired by hand. Nothing was changed.");
            }
            Command::Repair { replay, take, skip, from, resolved: None } => {
                let (run, options) = self.replay(replay, is_held).await?;
                let skip = self.repair_skips(&run, skip).await?;
                let options = options.with(take, |options, (side, path)| options.take(side, path));
                output.restored(
                    &run.repair(options.with(skip, RestoreOptions::skip).with(from, RestoreOptions::from)).await?,
                );
            }
            Command::Undo { run } => {
                let run = self.find_among_all(run, |report| report.state == State::Restored && report.can_undo).await?;
                output.restored(&run.undo().await?);
            }
            Command::Revise { target, retrying } => {
                let waits = |report: &Report| matches!(report.state, State::Review | State::Held);
                let run = self.target(target, waits).await?.with(retrying.delays(), Run::with_retry_delays);
                output.revised(&run.revise().await?);
            }
            Command::Refresh(refresh) => self.refresh(refresh).await?,
            Command::Trust => output.trusted(&engine.trust(self.workspace()).await?),
            Command::Recover { here, restoring } => {
                output.swept(&self.narrowed(here).recover(restoring.options()).await?, Swept::Recovered);
            }
            Command::Export { run, file } => output.exported(&engine.run(&run)?.export(&file).await?, &file),
            Command::Import { file, limit } => {
                output.imported(&engine.import_with_limits(file, self.workspace.as_deref(), limit).await?);
            }
            Command::Discard { runs, exported: Some(_), .. } if runs.len() > 1 => {
                return Err(Failure::usage("--exported names one run's file; discard that run by itself".into()));
            }
            Command::Discard { mut runs, exported: Some(file), contact, .. } => {
                let run = self.find_among_all(runs.pop(), |_| true).await?.reach(contact.reach());
                output.discarded(run.id(), Some(&run.discard_exported(file).await?));
            }
            Command::Discard { runs, contact, force, .. } if runs.len() > 1 => {
                return self.discard_several(runs, contact, forced(force)).await;
            }
            Command::Discard { mut runs, contact, force, .. } => {
                let run = self.find_among_all(runs.pop(), |_| true).await?.reach(contact.reach());
                output.discarded(run.id(), run.discard(forced(force)).await?.as_ref());
            }
            Command::Gc { older_than, force, here, dry_run } => {
                let engine =
                    self.narrowed(here).with(self.workspace.as_ref().filter(|_| !here), Engine::only_workspace);
                let retention = older_than.unwrap_or(Engine::RETENTION);
                if dry_run {
                    output.swept(&engine.gc_dry_run(retention, forced(force)).await?, Swept::WouldDrop);
                } else {
                    output.swept(&engine.gc(retention, forced(force)).await?, Swept::Dropped);
                }
            }
            Command::Rescued { id: Some(id), to: Some(folder) } => {
                output.rescued_to(&engine.write_rescued(&id, &folder).await?, &folder);
            }
            Command::Rescued { id, .. } => output.rescued(&self.rescued(id).await?),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "copyback", &mut script);
                output.document(&script);
            }
            Command::Man { folder: Some(folder) } => {
                let written =
                    std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
                written.map_err(|error| Failure::usage(format!("cannot write into {}: {error}", folder.display())))?;
                output.document(b"");
            }
            Command::Man { folder: None } => {
                let mut page = Vec::new();
                let _ = clap_mangen::Man::new(Cli::command()).render(&mut page);
                output.document(&page);
            }
            Command::Serve => serve(engine.clone()).await?,
            Command::Schema { of } => output.json(&of.schema()),
        }
        Ok(0)
    }

    /// Gives the command's exit status.
    async fn whole_run(&self, flags: WholeRun) -> Result<u8, Failure> {
        let WholeRun { staging, destination, restoring, download, config, keep, program } = flags;
        let staging = staging
            .options(self.workspace(), restoring.waits, config)
            .with(destination.branch.clone(), StageOptions::branch)
            .with(restoring.retrying.delays(), StageOptions::retry_delays)
            .with(restoring.events.clone(), StageOptions::events_file);
        let options = download.add_to(destination.add_to(restoring.options()));
        options.check()?;
        let run = self.engine.stage(staging).await?;
        let staged = staging_report(&run).await?;
        self.output.staged(&staged);
        let settled = run.settle(self.command(program).when(keep, ExecOptions::keep_sandbox), options).await;
        let mut report = settled.map_err(|error| Failure::from(error).after(&staged.stats))?;
        report.stats += &staged.stats;
        self.output.settled(&staged, &report);
        Ok(command_status(&report))
    }

    async fn refresh(&self, flags: Refresh) -> Result<(), Failure> {
        let Refresh { target, fresh, force, retrying, deadline, events, variables } = flags;
        let run = (self.target(target, is_open).await?)
            .with(retrying.delays(), Run::with_retry_delays)
            .with(deadline, Run::with_deadline)
            .with(events, Run::with_events_file)
            .with(variables.env, Run::with_env);
        if fresh {
            let report = run.reset(forced(force)).await?;
            self.output.staged(&report);
            self.output.done(&report, "The sandbox is a clean copy again.");
        } else {
            self.output.refreshed(&run.refresh(forced(force)).await?);
        }
        Ok(())
    }

    /// The engine, limited under `--here` to the workspace that a command without a run would mean.
    fn narrowed(&self, here: bool) -> Engine {
        self.engine.clone().when(here, |engine| engine.only_around(self.workspace()))
    }

    /// Goes on past a refusal. Gives the exit status.
    async fn discard_several(&self, names: Vec<String>, contact: Contact, work: Unrestored) -> Result<u8, Failure> {
        if contact.sandbox.is_some() {
            return Err(Failure::usage("--sandbox names one run's folder; discard that run by itself".into()));
        }
        let reach = contact.reach();
        // All are looked up first, so that dropping one run cannot make a prefix fit another.
        let found: Vec<_> = names.into_iter().map(|name| (self.engine.run(&name), name)).collect();
        let mut dropped: Vec<(String, Option<Report>)> = Vec::new();
        let mut refused: Vec<(String, Failure)> = Vec::new();
        for (run, name) in found {
            let id = run.as_ref().map_or(name, |run| run.id().into());
            let is_repeated =
                dropped.iter().any(|(seen, _)| *seen == id) || refused.iter().any(|(seen, _)| *seen == id);
            match run {
                _ if is_repeated => {}
                _ if self.signals.cancel.is_cancelled() => {
                    refused.push((
                        id,
                        Failure::new(Code::RestoreFailed, Reason::Cancelled, "the call was cancelled".into()),
                    ));
                }
                Ok(run) => match run.reach(reach.clone()).discard(work).await {
                    Ok(report) => dropped.push((id, report)),
                    Err(error) => refused.push((id, error.into())),
                },
                Err(error) => refused.push((id, error.into())),
            }
        }
        Ok(self.output.discarded_several(&dropped, &refused))
    }

    /// The rescued work with this id, or else all of it; with `-C`, only that workspace's.
    async fn rescued(&self, id: Option<String>) -> Result<Vec<Rescued>, Failure> {
        let mut entries = self.engine.clone().with(self.workspace.as_ref(), Engine::only_workspace).rescued().await?;
        let Some(id) = id else { return Ok(entries) };
        entries.retain(|entry| entry.id == id);
        if entries.is_empty() {
            let message = format!("nothing is rescued under the id {id:?}; `copyback rescued` lists what is");
            return Err(Failure::new(Code::UnknownRun, Reason::UnknownRun, message));
        }
        Ok(entries)
    }

    fn workspace(&self) -> &Path {
        self.workspace.as_deref().unwrap_or(Path::new("."))
    }

    fn command(&self, program: Program) -> ExecOptions {
        self.output.progress.clear();
        // Standard output is for the report alone.
        let errors = self.output.is_json.then(|| std::io::stderr().as_fd().try_clone_to_owned().ok()).flatten();
        let command = ExecOptions::new(program.words).interrupt(self.signals.command_starts());
        command.with(program.timeout, ExecOptions::timeout).with(errors, ExecOptions::stdout)
    }

    async fn replay(&self, replay: Replay, fits: impl Fn(&Report) -> bool) -> Result<(Run, RestoreOptions), Failure> {
        let options = replay.download.add_to(replay.destination.add_to(replay.restoring.options()));
        let options = options.with(replay.config.profile, RestoreOptions::profile);
        options.check()?;
        Ok((self.target(replay.target, fits).await?, options))
    }

    async fn replay_part(
        &self,
        mut replay: Replay,
        mut part: Part,
        fits: impl Fn(&Report) -> bool,
    ) -> Result<(Run, RestoreOptions), Failure> {
        if replay.target.run.is_none() {
            replay.target.run = self.take_run_id(&mut part.paths);
        }
        let (run, options) = self.replay(replay, fits).await?;
        if part.skip.is_empty() && part.paths.is_empty() {
            return Ok((run, options));
        }
        let typed = self.typed_paths(&run).await?;
        let options = options.with(typed.resolve_all(&part.skip)?, RestoreOptions::skip);
        Ok((run, options.with(typed.resolve_all(&part.paths)?, RestoreOptions::only)))
    }

    /// A script may write `accept -- "$run"`, so a lone word there that is a run's id and no file names that run.
    fn take_run_id(&self, words: &mut Vec<PathBuf>) -> Option<String> {
        let [word] = &words[..] else { return None };
        let run = self.engine.run_by_id(word.to_str()?).ok()?;
        if self.workspace().join(word).symlink_metadata().is_ok() {
            return None;
        }
        words.clear();
        Some(run.id().into())
    }

    /// The second run of `diff`, which may be a path that lacks its `--`.
    fn other_run(&self, name: &str) -> Result<Run, Failure> {
        self.engine.run(name).map_err(|error| {
            let message = format!("{error}; if it is a path, put `--` before it");
            Failure { message, ..error.into() }
        })
    }

    async fn typed_paths(&self, run: &Run) -> Result<TypedPaths, Failure> {
        Ok(TypedPaths::new(run.status().await?.workspace.into(), self.workspace()))
    }

    /// The paths of `repair` start at the workspace's top, as its notices print them, unless they are absolute.
    async fn repair_skips(&self, run: &Run, mut skip: Vec<PathBuf>) -> Result<Vec<PathBuf>, Failure> {
        for path in skip.iter_mut().filter(|path| path.is_absolute()) {
            *path = self.typed_paths(run).await?.resolve(path)?;
        }
        Ok(skip)
    }

    async fn target(&self, target: Target, fits: impl Fn(&Report) -> bool) -> Result<Run, Failure> {
        Ok(self.find(target.run, fits).await?.reach(target.contact.reach()))
    }

    /// As [`Self::find_among_all`], for a command that needs an open run. The closed ones are read only if none fits.
    async fn find(&self, name: Option<String>, fits: impl Fn(&Report) -> bool) -> Result<Run, Failure> {
        if name.is_none() {
            let mut open = self.narrowed(true).only_open().runs().await?.runs;
            open.retain(&fits);
            if let [report] = &open[..] {
                return Ok(self.engine.run_by_id(&report.run)?);
            }
        }
        self.find_among_all(name, fits).await
    }

    /// The named run, or else the one run of this workspace that `fits` the command.
    async fn find_among_all(&self, name: Option<String>, fits: impl Fn(&Report) -> bool) -> Result<Run, Failure> {
        if let Some(name) = name {
            return Ok(self.engine.run(&name)?);
        }
        let here = self.workspace().canonicalize().unwrap_or(self.workspace().into());
        let mut runs = self.narrowed(true).runs().await?.runs;
        // With a single run, its own refusal says more than "none fits".
        if runs.len() > 1 {
            runs.retain(fits);
        }
        let ids: Vec<_> = runs.iter().map(|report| report.run.as_str()).collect();
        match ids[..] {
            [id] => Ok(self.engine.run_by_id(id)?),
            [] => Err(no_run(Reason::UnknownRun, &here, format!("no run in {} fits", self.engine.home().display()))),
            _ => Err(no_run(Reason::AmbiguousRun, &here, format!("several runs fit ({})", ids.join(", ")))),
        }
    }
}

fn no_run(reason: Reason, workspace: &Path, finding: String) -> Failure {
    let message = format!("{finding} for the workspace {}; name one from `copyback status`", workspace.display());
    Failure::new(Code::UnknownRun, reason, message)
}
