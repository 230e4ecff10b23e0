//! A record as its caller sees it.

use crate::report::{
    CommandEnding, CommandOutcome, Effect, HoldDetails, Notice, Report, State, Stop, WaitingWork, Warning, WarningKind,
};
use crate::store::{Invocation, Outcome, RunRecord, Starter, Summary};
use crate::tree::printable;

impl RunRecord {
    pub(crate) fn report(&self) -> Report {
        self.report_with(self.outcome.clone())
    }

    /// The report, telling of `outcome` in place of the latest restore.
    pub(crate) fn report_with(&self, outcome: Outcome) -> Report {
        let notice = self.notice(&outcome);
        let Outcome { failure, host_written, effect, attempts, mut summary, hooks, bytes_received } = outcome;
        if effect != Effect::Applied {
            forget_planned_names(&mut summary);
        }
        Report {
            schema: Report::SCHEMA,
            run: self.id.to_string(),
            state: self.state(),
            notice,
            code: failure.as_ref().map(|failure| failure.code),
            reason: failure.as_ref().map(|failure| failure.reason),
            message: failure.map(|failure| failure.message),
            turn: self.turn,
            generation: self.generation,
            host_written,
            workspace_effect: effect,
            dry_run: false,
            can_undo: self.applies.iter().any(|apply| apply.wrote),
            attempts,
            changes: summary.changes,
            conflicts: summary.conflicts,
            skipped: summary.skipped,
            refs: summary.refs,
            commits: summary.commits,
            command: self.invocation.as_ref().map(command_outcome),
            command_line: self.invocation.as_ref().map(|invocation| invocation.words.clone()).unwrap_or_default(),
            waiting: self.waiting_result().map(|result| WaitingWork { files: result.files, commits: result.commits }),
            base: self.scope.base.clone(),
            branch: self.settings.branch.clone(),
            staging: summary.staging,
            hooks: self.collected.iter().cloned().chain(hooks).collect(),
            warnings: summary.warnings.into_iter().chain(self.kept_file_warnings()).collect(),
            bytes_received,
            stats: Default::default(),
            workspace: self.workspace.to_string_lossy().into(),
            sandbox: self.sandbox.claim.map(|_| self.sandbox.path.to_string_lossy().into()),
            history: self.history.clone(),
        }
    }

    /// Tells of each file that a rollback put back under another name, until someone has dealt with it.
    fn kept_file_warnings(&self) -> impl Iterator<Item = Warning> {
        let still_there = self.kept_files.iter().filter(|path| self.workspace.join(&path.0).symlink_metadata().is_ok());
        still_there.map(|path| {
            let message = format!(
                "{} is your version from before an interrupted restore. Its own name was taken by a later change, \
                 which stays. Compare the two, then delete it.",
                printable(path.as_os_str().as_encoded_bytes())
            );
            Warning { kind: WarningKind::FileKept, message }
        })
    }

    fn notice(&self, outcome: &Outcome) -> Option<Notice> {
        let needs_person = self.state().is_held() || self.state() == State::Review;
        let failure = outcome.failure.as_ref().filter(|_| needs_person)?;
        let details = HoldDetails {
            run: self.id.as_str(),
            state: self.state(),
            code: failure.code,
            reason: failure.reason,
            step: failure.step,
            attempts: outcome.attempts.len(),
            host_written: outcome.host_written,
            effect: outcome.effect,
            stop: self.stop(),
            conflicts: &outcome.summary.conflicts,
            saved: self.result.as_ref().map(|result| (result.files, result.commits)),
            branch: self.settings.branch.as_deref(),
            is_rebase: self.settings.history == Some(crate::choices::HistoryStyle::Rebase),
            has_earlier_result: !self.earlier_results().is_empty(),
            can_revise: crate::lifecycle::can_revise(self),
        };
        Some(details.notice())
    }

    fn stop(&self) -> Stop<'_> {
        match &self.invocation {
            Some(Invocation { receipt: None, starter: Starter::Caller, token, .. }) => Stop::CallerOwes(token),
            Some(Invocation { receipt: None, .. }) => Stop::Unverified,
            _ => Stop::Verified,
        }
    }
}

/// The refs that a plan would keep aside do not exist until it is applied, so nothing may name them.
fn forget_planned_names(summary: &mut Summary) {
    for change in &mut summary.refs {
        change.kept_as = None;
    }
    for warning in summary.warnings.iter_mut().filter(|warning| warning.kind == WarningKind::MergeUnfinished) {
        warning.message = "While the conflicts are open, the branch would not move.".into();
    }
}

fn command_outcome(invocation: &Invocation) -> CommandOutcome {
    invocation.receipt.clone().unwrap_or(CommandOutcome { ending: CommandEnding::Unknown, exit: None })
}
