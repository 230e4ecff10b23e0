//! Finding the run that a command means: by its name, or else as the one run of the workspace that fits the command.

use std::path::{Path, PathBuf};

use copyback::{Code, Engine, Reason, Report, Run, State};

use super::Session;
use crate::args::Target;
use crate::failure::Failure;
use crate::flags::With;

pub(super) fn is_open(report: &Report) -> bool {
    report.sandbox.is_some()
}

pub(super) fn is_held(report: &Report) -> bool {
    matches!(report.state, State::Held | State::Waiting | State::Escalated | State::Undone | State::Restoring)
}

pub(super) fn is_open_or_held(report: &Report) -> bool {
    is_open(report) || is_held(report)
}

impl Session<'_> {
    /// The engine, limited under `--here` to the workspace that a command without a run would mean.
    pub(super) fn narrowed(&self, here: bool) -> Engine {
        self.engine.clone().when(here, |engine| engine.only_around(self.workspace()))
    }

    /// A script may write `accept -- "$run"`, so a lone word there that is a run's id and no file names that run.
    pub(super) fn take_run_id(&self, words: &mut Vec<PathBuf>) -> Option<String> {
        let [word] = &words[..] else { return None };
        let run = self.engine.run_by_id(word.to_str()?).ok()?;
        if self.workspace().join(word).symlink_metadata().is_ok() {
            return None;
        }
        words.clear();
        Some(run.id().into())
    }

    /// The second run of `diff`, which may be a path that lacks its `--`.
    pub(super) fn other_run(&self, name: &str) -> Result<Run, Failure> {
        self.engine.run(name).map_err(|error| {
            let message = format!("{error}; if it is a path, put `--` before it");
            Failure { message, ..error.into() }
        })
    }

    pub(super) async fn target(&self, target: Target, fits: impl Fn(&Report) -> bool) -> Result<Run, Failure> {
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
    pub(super) async fn find_among_all(
        &self,
        name: Option<String>,
        fits: impl Fn(&Report) -> bool,
    ) -> Result<Run, Failure> {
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
