//! The commands that fill a sandbox, and that start and stop a command in it.

use std::os::fd::AsFd;

use copyback::{CommandEnding, ExecOptions, Report, Run, StageOptions, State};

use super::lookup::is_open;
use super::{OWN_FAILURE, Session, forced};
use crate::args::{Program, Refresh, Target, WholeRun};
use crate::failure::Failure;
use crate::flags::{Config, Destination, Restoring, Retrying, Staging, Variables, With};

/// What `run` and `exec` exit with when a timeout ended a command that then reported success.
const TIMED_OUT: u8 = 124;

impl Session<'_> {
    /// Gives the command's exit status.
    pub(super) async fn whole_run(&self, flags: WholeRun) -> Result<u8, Failure> {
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

    pub(super) async fn refresh(&self, flags: Refresh) -> Result<(), Failure> {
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

    pub(super) async fn stage(
        &self,
        staging: Staging,
        destination: Destination,
        restoring: Restoring,
        config: Config,
    ) -> Result<(), Failure> {
        let staging = staging.options(self.workspace(), restoring.waits, config);
        let staging = staging.restoring(destination.add_to(restoring.options()));
        let report = staging_report(&self.engine.stage(staging).await?).await?;
        self.output.staged(&report);
        self.output.value(&report, None, &report.run);
        Ok(())
    }

    /// Gives the command's exit status.
    pub(super) async fn exec(&self, target: Target, program: Program, variables: Variables) -> Result<u8, Failure> {
        let run = self.target(target, is_open).await?;
        let report = run.exec(self.command(program).with(variables.env, ExecOptions::env)).await?;
        self.output.ran(&report);
        Ok(command_status(&report))
    }

    pub(super) async fn stop(&self, target: Target) -> Result<(), Failure> {
        let may_be_running =
            |report: &Report| report.command.as_ref().is_some_and(|command| command.ending == CommandEnding::Unknown);
        let run = self.target(target, may_be_running).await?;
        self.output.done(&run.stop().await?, "No command is running in the sandbox now.");
        Ok(())
    }

    pub(super) async fn begin(&self, target: Target) -> Result<(), Failure> {
        let run = self.target(target, is_open).await?;
        let token = run.begin().await?;
        self.output.value(&run.status().await?, Some("token"), &token);
        Ok(())
    }

    pub(super) async fn stopped(&self, name: &str, token: &str, exit: i32) -> Result<(), Failure> {
        self.output.done(&self.engine.run(name)?.stopped(token, exit).await?, "");
        Ok(())
    }

    pub(super) async fn revise(&self, target: Target, retrying: Retrying) -> Result<(), Failure> {
        let waits = |report: &Report| matches!(report.state, State::Review | State::Held);
        let run = self.target(target, waits).await?.with(retrying.delays(), Run::with_retry_delays);
        self.output.revised(&run.revise().await?);
        Ok(())
    }

    fn command(&self, program: Program) -> ExecOptions {
        self.output.progress.clear();
        // Standard output is for the report alone.
        let errors = self.output.is_json.then(|| std::io::stderr().as_fd().try_clone_to_owned().ok()).flatten();
        let command = ExecOptions::new(program.words).interrupt(self.signals.command_starts());
        command.with(program.timeout, ExecOptions::timeout).with(errors, ExecOptions::stdout)
    }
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

fn command_status(report: &Report) -> u8 {
    match report.command.as_ref().map(|command| (command.ending, command.exit)) {
        Some((CommandEnding::TimedOut, None | Some(0))) => TIMED_OUT,
        Some((_, Some(status))) => status as u8,
        _ => OWN_FAILURE,
    }
}
