//! A run's life: which operation may start in which state, and what follows. Nothing here touches the world.
//!
//! An operation needs a [`Permit`], which only the table hands out. The transitions are the only code that changes a
//! run's state.

mod refusal;
mod revising;
mod table;
#[cfg(test)]
mod tests;
mod transitions;

use crate::code::Code;
use crate::error::Result;
use crate::report::State;
use crate::store::RunRecord;
use refusal::Refusal;
pub(crate) use refusal::no_receipt;
pub(crate) use revising::can_revise;
pub(crate) use table::Operation;
use table::{Condition, Next, Rule, rule};
pub(crate) use transitions::*;

/// Proof that the table allows an operation.
#[derive(Debug)]
pub(crate) struct Permit {
    operation: Operation,
    next: Next,
}

impl Permit {
    /// Whether the operation leaves the run's state alone.
    pub(crate) fn keeps_state(&self) -> bool {
        self.next == Next::Unchanged
    }
}

/// Answers the conditions that a record alone cannot.
pub(crate) trait Observer {
    /// Fails unless the last command is known to have stopped.
    fn check_stopped(&self, record: &RunRecord) -> Result<()>;
    /// Whether a command that left no receipt is seen alive.
    fn sees_live_command(&self, record: &RunRecord) -> bool;
    fn is_workspace_unlocked(&self, record: &RunRecord) -> bool;
}

/// Lets `operation` start, or says why not and what to do.
pub(crate) fn permit(record: &RunRecord, operation: Operation, observer: &dyn Observer) -> Result<Permit> {
    match rule(record.state(), operation) {
        Rule::Refuse(refusal) => Err(refusal.explain(record)),
        Rule::Allow(next) => Ok(Permit { operation, next }),
        Rule::AllowIf(condition, next) => {
            check(condition, record, observer)?;
            Ok(Permit { operation, next })
        }
    }
}

/// Whether the table refuses `operation` in `state`, whatever else holds.
pub(crate) fn refuses(state: State, operation: Operation) -> bool {
    matches!(rule(state, operation), Rule::Refuse(_))
}

fn check(condition: Condition, record: &RunRecord, observer: &dyn Observer) -> Result<()> {
    let (holds, otherwise) = match condition {
        Condition::CommandStopped => return observer.check_stopped(record),
        Condition::Ready if record.is_half_revised => (false, Refusal::HalfRevised),
        Condition::Revisable if !can_revise(record) => (false, Refusal::CannotRevise),
        Condition::Ready | Condition::Revisable => (!observer.sees_live_command(record), Refusal::CommandAlive),
        Condition::Accepted => (record.accepted, Refusal::NotInReview),
        Condition::FilledBefore => (!record.history.is_empty(), Refusal::HalfFilled),
        Condition::HadCommand => (record.invocation.is_some(), Refusal::NotStranded),
        Condition::NotWriting => (record.mark.is_none(), Refusal::NotStranded),
        Condition::Retryable => (is_retryable(record), Refusal::NotStranded),
        Condition::WorkspaceUnlocked => (observer.is_workspace_unlocked(record), Refusal::NotStranded),
    };
    if holds { Ok(()) } else { Err(otherwise.explain(record)) }
}

/// Whether the failure that holds the run can clear without a person.
fn is_retryable(record: &RunRecord) -> bool {
    let Some(failure) = &record.outcome.failure else { return false };
    let may_clear = failure.code.is_retryable() || failure.code == Code::StopUnverified;
    may_clear && !record.outcome.host_written
}
