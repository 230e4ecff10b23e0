//! A record as its caller sees it.

use crate::report::*;
use crate::store::{Invocation, Outcome, RunRecord, Starter};

impl RunRecord {
    pub(crate) fn report(&self) -> Report {
        let Outcome { failure, host_written, effect, attempts, summary, hooks, bytes_received } = self.outcome.clone();
        let unknown = CommandOutcome { ending: CommandEnding::Unknown, exit: None };
        let waits = self.state.is_held() || self.state == State::Review;
        let hold = failure.as_ref().filter(|_| waits).map(|failure| HoldDetails {
            run: self.id.as_str(),
            state: self.state,
            code: failure.code,
            reason: failure.reason,
            step: failure.step,
            attempts: attempts.len(),
            host_written,
            effect,
            stop: match &self.invocation {
                Some(Invocation { receipt: None, starter: Starter::Caller, token }) => Stop::CallerOwes(token),
                Some(Invocation { receipt: None, .. }) => Stop::Unverified,
                _ => Stop::Verified,
            },
            conflicts: &summary.conflicts,
            saved: self.result.as_ref().map(|result| (result.files, result.commits)),
            has_earlier_result: !self.earlier_results.is_empty(),
        });
        Report {
            schema: Report::SCHEMA,
            run: self.id.to_string(),
            state: self.state,
            notice: hold.map(|hold| hold.notice()),
            code: failure.as_ref().map(|failure| failure.code),
            reason: failure.as_ref().map(|failure| failure.reason),
            message: failure.map(|failure| failure.message),
            turn: self.turn,
            generation: self.generation,
            host_written,
            workspace_effect: effect,
            dry_run: false,
            attempts,
            changes: summary.changes,
            conflicts: summary.conflicts,
            skipped: summary.skipped,
            refs: summary.refs,
            commits: summary.commits,
            command: self.invocation.as_ref().map(|invocation| invocation.receipt.clone().unwrap_or(unknown)),
            hooks: self.collected.iter().cloned().chain(hooks).collect(),
            warnings: summary.warnings,
            bytes_received,
            workspace: self.workspace.to_string_lossy().into(),
            sandbox: self.sandbox.claim.map(|_| self.sandbox.path.to_string_lossy().into()),
            history: self.history.clone(),
        }
    }
}
