//! Every change of a run's state, each with what it means for the rest of the record.
//!
//! One that starts an operation needs its [`Permit`]. One that ends it does not, since the process that finds out the
//! end may not be the one that started it.

use super::{Next, Operation, Permit, Rule, rule};
use crate::error::{Code, Error, Reason, Result};
use crate::report::{CommandOutcome, Effect, HistoryKind, Skipped, State};
use crate::store::{
    ApplyRef, Failure, Intent, Invocation, Mark, Outcome, ResultRef, RunRecord, Settings, Summary, Superseded,
};

/// After this many failed restores in a row with one code, `recover` stops.
const STREAK: usize = 3;
/// It also stops after this many with any codes.
const MOST_FAILURES: usize = 10;

fn advance(record: &mut RunRecord, next: Next) {
    if let Next::Enter(state) = next {
        record.set_state(state);
    }
}

/// Follows the table for an operation whose start was another process's business.
fn follow_table(record: &mut RunRecord, operation: Operation) {
    if let Rule::Allow(next) = rule(record.state(), operation) {
        advance(record, next);
    }
}

/// Makes room for another result. One that has not landed is kept among the earlier ones.
fn shelve_result(record: &mut RunRecord) {
    if let Some(waiting) = record.waiting_result().cloned() {
        record.keep_as_earlier(waiting);
    }
    record.result = None;
}

/// Notes that the baseline has moved on since every apply so far, so that `undo` does not go back to an older one.
fn note_refresh(record: &mut RunRecord) {
    for apply in &mut record.applies {
        apply.refreshed_since = true;
    }
}

/// Forgets the options that were given for one result only.
fn forget_result_settings(record: &mut RunRecord) {
    if let Some(settings) = record.settings_before_replay.take() {
        record.settings = settings;
    }
    record.settings.start_turn();
}

/// Lets the present options decide conflicts and links in this turn only, as those of `run` do.
pub(crate) fn limit_choices_to_turn(record: &mut RunRecord) {
    let Settings { on_conflict, outside_links, .. } = record.defaults;
    let lasting = Settings { on_conflict, outside_links, ..record.settings.clone() };
    record.settings_before_replay = Some(lasting);
}

/// Marks the sandbox as half filled, so that nothing reads it as work if this process dies.
pub(crate) fn begin_filling(record: &mut RunRecord, permit: &Permit) {
    shelve_result(record);
    advance(record, permit.next);
}

/// The sandbox now equals the baseline with this number.
pub(crate) fn finish_filling(record: &mut RunRecord, baseline: u64, how: HistoryKind, left_out: Vec<Skipped>) {
    return_to_staged(record, baseline);
    if how == HistoryKind::Reset {
        record.generation += 1;
    }
    record.sandbox.is_unconfirmed = false;
    record.is_half_revised = false;
    record.outcome.summary.skipped = left_out;
    record.log(how);
}

/// Gives up a refresh that did not finish, because the sandbox holds work. Against `baseline`, only that work differs.
pub(crate) fn abandon_filling(record: &mut RunRecord, baseline: u64) {
    return_to_staged(record, baseline);
}

/// Ends a filling, finished or not: the last turn is forgotten, and work is measured from `baseline`.
fn return_to_staged(record: &mut RunRecord, baseline: u64) {
    record.set_state(State::Staged);
    record.baseline = Some(baseline);
    record.invocation = None;
    record.collected = None;
    record.outcome = Outcome::default();
    forget_result_settings(record);
    note_refresh(record);
}

/// Notes whether the sandbox may hold part of what a `revise` is writing.
pub(crate) fn set_half_revised(record: &mut RunRecord, is_half_revised: bool) {
    record.is_half_revised = is_half_revised;
}

/// Reopens a run whose result waits. That result is kept, and the sandbox's work is measured from `baseline` now.
pub(crate) fn revise(record: &mut RunRecord, permit: &Permit, baseline: u64, summary: Summary) {
    record.owes_review |= record.state() == State::Review || record.accepted;
    shelve_result(record);
    advance(record, permit.next);
    if record.baseline != Some(baseline) {
        note_refresh(record);
    }
    // The sandbox now answers to this destination, so a plain restore must go there too.
    record.revised_for = record.settings.branch.clone();
    record.revised_skip = record.settings.skip.clone();
    record.sandbox.is_unconfirmed = false;
    record.baseline = Some(baseline);
    record.is_half_revised = false;
    record.invocation = None;
    record.collected = None;
    record.accepted = false;
    record.failures.clear();
    record.outcome = Outcome { summary, ..Outcome::default() };
    forget_result_settings(record);
    record.settings.branch = record.revised_for.clone();
    record.log(HistoryKind::Revised);
}

/// Forgets what `revise` asked of the next result, now that one has landed.
fn end_revision(record: &mut RunRecord) {
    record.owes_review = false;
    record.revised_for = None;
    record.revised_skip.clear();
}

/// Starts a turn, which makes every earlier receipt stale.
pub(crate) fn begin_turn(record: &mut RunRecord, permit: &Permit, invocation: Invocation) {
    shelve_result(record);
    advance(record, permit.next);
    record.invocation = Some(invocation);
    record.collected = None;
    record.outcome = Outcome::default();
    forget_result_settings(record);
    record.turn += 1;
    record.log(HistoryKind::Turn);
}

/// Takes the receipt of the command with this token, unless a newer command has made it stale.
pub(crate) fn record_stop(record: &mut RunRecord, token: &str, receipt: CommandOutcome) -> Result<()> {
    let Some(invocation) = record.invocation.as_mut().filter(|invocation| invocation.token == token) else {
        let message =
            format!("that token is not the one of the last command of run {}; only the last one counts", record.id);
        return Err(Error::new(Reason::StaleToken, message));
    };
    if invocation.receipt.is_none() {
        invocation.receipt = Some(receipt);
        follow_table(record, Operation::Stop);
        record.log(HistoryKind::Stopped);
    }
    Ok(())
}

/// Starts a restore with these settings. It replays a saved result, or else exports a new one.
pub(crate) fn begin_restore(record: &mut RunRecord, permit: &Permit, settings: Settings, replay: Option<ResultRef>) {
    if !record.has_turn() {
        record.turn += 1;
        record.log(HistoryKind::Turn);
    }
    if permit.operation == Operation::Accept {
        record.accepted = true;
        record.failures.clear();
        record.log(HistoryKind::Accepted);
    } else if replay.is_none() || record.result != replay {
        // An acceptance holds only for the result that the person saw.
        record.accepted = false;
    }
    let replaced = std::mem::replace(&mut record.settings, settings);
    if permit.operation == Operation::Restore {
        record.settings_before_replay = None;
    } else {
        record.settings_before_replay.get_or_insert(replaced);
    }
    shelve_result(record);
    if let Some(replay) = replay {
        record.take_up(replay);
    }
    record.outcome = Outcome::default();
    advance(record, permit.next);
}

/// Notes that an undo is about to write. The state changes once its journal commits.
pub(crate) fn begin_undo(record: &mut RunRecord, _: &Permit, apply: String) {
    record.mark = Some(Mark { apply, intent: Intent::Undo });
}

/// Takes on what the marked apply meant, now that its journal has committed.
pub(crate) fn commit(record: &mut RunRecord) {
    let Some(mark) = record.mark.take() else { return };
    record.outcome.effect = Effect::Applied;
    record.outcome.failure = None;
    record.accepted = false;
    record.failures.clear();
    match mark.intent {
        Intent::Restore { baseline, apply, superseded } => commit_restore(record, baseline, apply, &superseded),
        Intent::Undo => commit_undo(record),
    }
}

fn commit_restore(record: &mut RunRecord, baseline: u64, apply: Option<ApplyRef>, superseded: &Superseded) {
    record.result = None;
    record.forget_results(superseded);
    end_revision(record);
    // What was left out is offered again by whatever comes next.
    record.settings.forget_path_choice();
    record.set_state(State::Restored);
    record.baseline = Some(baseline);
    record.applies.extend(apply);
    record.log(HistoryKind::Restored);
}

fn commit_undo(record: &mut RunRecord) {
    let Some(apply) = record.applies.pop() else { return };
    shelve_result(record);
    if record.state() == State::Staging {
        // The sandbox is on its way to the host's state, so the undone work is only in its saved result.
        record.keep_as_earlier(apply.result);
    } else {
        if !apply.refreshed_since {
            record.baseline = Some(apply.result.baseline);
        }
        record.result = Some(apply.result);
    }
    follow_table(record, Operation::Undo);
    record.log(HistoryKind::Undone);
}

/// Ends a restore that did not land: the run waits for a review or a repair.
pub(crate) fn hold(record: &mut RunRecord, error: &Error) {
    let code = error.code();
    record.outcome.failure = Some(Failure::from(error));
    if code == Code::ReviewRequired {
        record.set_state(State::Review);
        record.log(HistoryKind::Review).code = Some(code);
        return;
    }
    record.failures.push(code);
    record.set_state(state_after_failure(record, error));
    record.log(HistoryKind::Held).code = Some(code);
}

fn state_after_failure(record: &RunRecord, error: &Error) -> State {
    let code = error.code();
    if !code.is_retryable() || record.outcome.host_written {
        return State::Held;
    }
    if record.failures.len() >= MOST_FAILURES {
        return State::Escalated;
    }
    let streak = record.failures.iter().rev().take_while(|earlier| **earlier == code).count();
    if streak < STREAK {
        return State::Held;
    }
    // An `flock` ends with its process, so the holder is alive and the lock will come free without a person.
    if error.reason() == Reason::WorkspaceLocked { State::Waiting } else { State::Escalated }
}

/// Records a repair made by hand: the saved work counts as restored.
pub(crate) fn resolve(record: &mut RunRecord, permit: &Permit, baseline: Option<u64>, note: String) {
    record.forget_results(&Superseded::by_resolution(record));
    end_revision(record);
    advance(record, permit.next);
    record.baseline = baseline;
    record.outcome = Outcome::default();
    record.accepted = false;
    record.failures.clear();
    record.log(HistoryKind::Resolved).note = Some(note);
}
