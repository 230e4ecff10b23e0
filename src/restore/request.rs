//! What a caller asks of a restore, and what that means beside the run's stored options and results.

use std::collections::BTreeMap;
use std::time::Duration;

use super::hooks::Function;
use crate::choices::WorkSource;
use crate::error::{Error, Reason, Result};
use crate::job::Job;
use crate::lifecycle::{Operation, Permit};
use crate::report::{HookKind, State};
use crate::store::{Download, PathChoice, ResultRef, RunRecord, Settings};

/// Who asks for a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RestoreKind {
    Restore,
    Repair,
    Accept,
    Recover,
}

/// One call's options. Only its `settings` are ever stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) settings: Settings,
    pub(crate) functions: BTreeMap<HookKind, Function>,
    pub(crate) assume_stopped: bool,
    pub(crate) dry_run: bool,
    /// Whether the same call ran the command.
    pub(crate) is_part_of_run: bool,
    pub(crate) source: Option<WorkSource>,
    pub(crate) deadline: Option<Duration>,
    /// The profile of `copyback.toml` that is yet to be added to `settings`.
    pub(crate) profile: Option<String>,
}

impl Request {
    /// Asks the lifecycle's table. A refusal says that a `--skip` was not taken, since a later `accept` would land it.
    pub(super) fn permit(&self, job: &Job, record: &RunRecord, kind: RestoreKind) -> Result<Permit> {
        job.permit(record, self.operation(kind)).map_err(|refusal| {
            if record.state() != State::Review || self.settings.skip.is_empty() {
                return refusal;
            }
            Error::new(refusal.reason(), format!("{refusal}, and give it the --skip, which was not recorded"))
        })
    }

    /// The paths of this call that must match some of the result's work.
    pub(super) fn named_paths(&self, kind: RestoreKind) -> Result<PathChoice> {
        let mut named = self.settings.path_choice()?;
        // A repair may skip a path as a precaution, and the paths of a `run` were named before there was any work.
        if matches!(kind, RestoreKind::Repair | RestoreKind::Recover) || self.is_part_of_run {
            named.skip.clear();
        }
        if kind == RestoreKind::Recover || self.is_part_of_run {
            named.only.clear();
        }
        Ok(named)
    }

    pub(crate) fn operation(&self, kind: RestoreKind) -> Operation {
        match kind {
            RestoreKind::Restore => Operation::Restore,
            RestoreKind::Repair if self.source == Some(WorkSource::Saved) => Operation::RepairFromSaved,
            RestoreKind::Repair => Operation::Repair,
            RestoreKind::Accept => Operation::Accept,
            RestoreKind::Recover => Operation::Recover,
        }
    }

    /// Puts the options in force into `record`. Gives the saved result to replay, if there is to be no export.
    pub(crate) fn apply_to(&self, record: &mut RunRecord, kind: RestoreKind) -> Result<Option<ResultRef>> {
        let replay = self.choose_replay(record, kind)?;
        if self.source == Some(WorkSource::Sandbox) {
            record.settings.download = Download::default();
        }
        if replay.is_some() && record.waiting_result().is_none() && replay == record.left_out_result() {
            // The review that was asked for has taken place, and the caller now asks for the rest of that result.
            record.settings.review = None;
            record.settings.on_failure = None;
        }
        record.settings = match kind {
            RestoreKind::Restore => self.settings.over(&record.defaults),
            _ => self.settings.over(&record.settings),
        };
        if kind == RestoreKind::Restore && self.settings.branch.is_none() && record.revised_for.is_some() {
            record.settings.branch = record.revised_for.clone();
        }
        if kind == RestoreKind::Restore && self.settings.path_choice()?.is_everything() {
            record.settings.skip = record.revised_skip.clone();
        }
        let download = &record.settings.download;
        if download.archive.is_none() && (download.complete || download.root.is_some()) {
            return Err(Error::new(Reason::BadOption, "--archive-complete and --archive-root need --archive"));
        }
        Ok(replay)
    }

    fn choose_replay(&self, record: &RunRecord, kind: RestoreKind) -> Result<Option<ResultRef>> {
        let waiting = record.waiting_result().cloned();
        if kind == RestoreKind::Accept {
            self.check_takes_no_other_work(record)?;
            return Ok(waiting);
        }
        match self.source {
            Some(WorkSource::Saved) => newest_saved(record, waiting).map(Some),
            Some(WorkSource::Sandbox) => Ok(None),
            None if self.settings.download.is_given() => Ok(None),
            None if kind != RestoreKind::Restore => Ok(waiting),
            // With the sandbox cleaned up, the result that was undone is the only work that there is to restore.
            None if record.state() == State::Undone && record.sandbox.claim.is_none() => Ok(waiting),
            None => Ok(None),
        }
    }

    /// An acceptance lands the result that waited, so it cannot honour an option that names other work.
    fn check_takes_no_other_work(&self, record: &RunRecord) -> Result<()> {
        let given = &self.settings.download;
        let stored = &record.settings.download;
        let flag = if given.archive.is_some() && given.archive != stored.archive {
            "--archive"
        } else if given.bundle.is_some() && given.bundle != stored.bundle {
            "--bundle"
        } else if self.source == Some(WorkSource::Sandbox) {
            "--from sandbox"
        } else {
            return Ok(());
        };
        let next = format!("leave it out, or take the other work with `copyback restore {} --review`", record.id);
        let message = format!("accept lands the result that waits, and so cannot take {flag}; {next}");
        Err(Error::new(Reason::BadOption, message))
    }
}

fn newest_saved(record: &RunRecord, waiting: Option<ResultRef>) -> Result<ResultRef> {
    let unrestored = waiting.or_else(|| record.earlier_results().last().cloned());
    unrestored.or_else(|| record.left_out_result()).ok_or_else(|| {
        let message = format!("run {} has no saved result; leave out --from to take the sandbox's work", record.id);
        Error::new(Reason::WrongState, message)
    })
}
