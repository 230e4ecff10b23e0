//! Why an operation may not start, in words that name the next step.

use super::revising::{can_revise, obstacle};
use crate::error::{Error, Reason, Step};
use crate::report::State;
use crate::store::{Invocation, RunRecord, Starter, unrestored};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    HalfFilled,
    HalfRevised,
    NoReceipt,
    CommandAlive,
    InReview,
    /// As [`Self::InReview`], for a caller who tried to land the result another way.
    NeedsAcceptance,
    NotInReview,
    OnHold,
    NothingToRepair,
    NothingToRevise,
    CannotRevise,
    NotStranded,
    HasUnrestoredResult,
}

impl Refusal {
    pub(super) fn explain(self, record: &RunRecord) -> Error {
        let id = &record.id;
        let state = record.state();
        let or_revise = if can_revise(record) {
            format!(", or `copyback revise {id}` reopens it for another command")
        } else {
            String::new()
        };
        let (reason, message) = match self {
            Self::NoReceipt => return no_receipt(record),
            Self::HasUnrestoredResult => return unrestored(record, waiting_work(state)),
            Self::HalfFilled => (
                Reason::WrongState,
                format!("the sandbox of run {id} was not filled to the end; run `copyback {}` again", refill(record)),
            ),
            Self::CommandAlive => (
                Reason::NoReceipt,
                format!("a command is still running in run {id}; wait for it, or end it with `copyback stop {id}`"),
            ),
            Self::InReview => (
                Reason::RunHeld,
                format!(
                    "run {id} waits for review; see `copyback diff {id}`, then `copyback accept {id}` lands it{or_revise}"
                ),
            ),
            Self::NeedsAcceptance => {
                (review_reason(record), format!("run {id} waits for review; use `copyback accept {id}`"))
            }
            Self::NotInReview => (Reason::WrongState, format!("run {id} is {state}, and does not wait for review")),
            Self::OnHold => (
                Reason::RunHeld,
                format!(
                    "run {id} is held; `copyback status {id}` says why, and `copyback repair {id}` clears it{or_revise}"
                ),
            ),
            Self::NothingToRepair => (
                Reason::WrongState,
                format!("run {id} is {state}, so there is nothing to repair; `copyback restore {id}` takes newer work"),
            ),
            Self::HalfRevised => (
                Reason::WrongState,
                format!("a revise of run {id} was cut short; `copyback refresh {id}` puts its sandbox in order"),
            ),
            Self::NothingToRevise => (
                Reason::WrongState,
                format!(
                    "run {id} is {state}, so there is nothing to revise; `copyback exec {id} -- COMMAND` starts a turn"
                ),
            ),
            Self::CannotRevise => {
                let why = obstacle(record).unwrap_or_default();
                (
                    Reason::WrongState,
                    format!("run {id} cannot be revised: {why}; `copyback status {id}` shows what to do"),
                )
            }
            Self::NotStranded => (Reason::WrongState, format!("run {id} is {state}, and is not stranded")),
        };
        Error::new(reason, message)
    }
}

/// The command that goes on filling the sandbox.
fn refill(record: &RunRecord) -> String {
    if record.history.is_empty() {
        let workspace = record.workspace.to_string_lossy();
        return format!("stage --id {} -C {}", record.id, shell_words::quote(&workspace));
    }
    format!("refresh {}", record.id)
}

fn review_reason(record: &RunRecord) -> Reason {
    record.outcome.failure.as_ref().map_or(Reason::ReviewRequested, |failure| failure.reason)
}

fn waiting_work(state: State) -> &'static str {
    match state {
        State::Review => "a result that waits for review",
        State::Undone => "work that was undone",
        _ => "a restore that failed",
    }
}

/// The refusal to go on while the last command may still be running.
pub(crate) fn no_receipt(record: &RunRecord) -> Error {
    let id = &record.id;
    let remedy = match &record.invocation {
        Some(Invocation { starter: Starter::Caller, token, .. }) => {
            format!("report its end with `copyback stopped {id} {token} --exit N`")
        }
        _ => format!("end it with `copyback stop {id}`"),
    };
    let cause = format!("the last command of run {id} is not known to have stopped");
    Error::new(Reason::NoReceipt, format!("{cause}; {remedy}, or restore with --assume-stopped")).at(Step::StopFence)
}
