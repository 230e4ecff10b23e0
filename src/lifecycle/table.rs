//! The one table of (state, operation). `doc/runs.md` shows it, and `just generate` keeps that current.

use super::Refusal;
use crate::report::State;

/// What a caller can ask of a run that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::VariantArray))]
pub(crate) enum Operation {
    /// `stage` with the run's id once more.
    Stage,
    /// `exec`, `run` and `begin`.
    StartTurn,
    /// `stop` and `stopped`.
    Stop,
    Restore,
    Diff,
    Repair,
    /// `repair --from saved`.
    RepairFromSaved,
    Accept,
    Revise,
    /// `repair --resolved`.
    Resolve,
    Undo,
    /// `refresh`, also with `--fresh`.
    Refresh,
    Recover,
    Discard,
    ForcedDiscard,
    /// `gc`.
    Expire,
    ForcedExpire,
}

/// What becomes of the run when the operation starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Unchanged,
    Enter(State),
    Dropped,
}

/// What must hold besides the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    CommandStopped,
    /// No command is seen alive, and no `revise` has left the sandbox half written.
    Ready,
    /// No command is seen alive, and another turn in the sandbox can answer what the run waits for.
    Revisable,
    /// The held result was accepted before its restore failed.
    Accepted,
    /// It is a refresh that was cut short, and not the first staging.
    FilledBefore,
    HadCommand,
    /// The restore that died had not reached `before_apply`.
    NotWriting,
    Retryable,
    WorkspaceUnlocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Allow(Next),
    AllowIf(Condition, Next),
    Refuse(Refusal),
}

/// It has no wildcard, so a new state or operation does not compile until each of its cells is decided.
#[rustfmt::skip]
pub(super) fn rule(state: State, operation: Operation) -> Rule {
    use Condition::*;
    use Next::{Dropped, Enter, Unchanged};
    use Operation::*;
    use Refusal::*;
    use Rule::{Allow, AllowIf, Refuse};
    use State::{Escalated, Held, Resolved, Restored, Restoring, Review, Running, Staged, Staging, Undone, Waiting};

    match operation {
        Stage => match state {
            Staging => Allow(Enter(Staging)),
            Staged | Running | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Unchanged),
        },
        StartTurn => match state {
            Staged | Running | Restored | Undone | Resolved => AllowIf(Ready, Enter(Running)),
            Staging => Refuse(HalfFilled),
            Review => Refuse(InReview),
            Restoring | Held | Waiting | Escalated => Refuse(OnHold),
        },
        Stop => match state {
            Running => Allow(Enter(Staged)),
            Staging | Staged | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Unchanged),
        },
        Restore => match state {
            Staged | Running | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Enter(Restoring)),
            Staging => Refuse(HalfFilled),
        },
        Diff => match state {
            Staged | Running | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Unchanged),
            Staging => Refuse(HalfFilled),
        },
        Repair => match state {
            Restoring | Held | Waiting | Escalated | Undone => Allow(Enter(Restoring)),
            Staging => Refuse(HalfFilled),
            Review => Refuse(NeedsAcceptance),
            Staged | Running | Restored | Resolved => Refuse(NothingToRepair),
        },
        RepairFromSaved => match state {
            Staged | Running | Restoring | Restored | Held | Waiting | Escalated | Undone | Resolved => Allow(Enter(Restoring)),
            Staging => Refuse(HalfFilled),
            Review => Refuse(NeedsAcceptance),
        },
        Accept => match state {
            Review => Allow(Enter(Restoring)),
            Restoring | Held | Waiting | Escalated => AllowIf(Accepted, Enter(Restoring)),
            Staging => Refuse(HalfFilled),
            Staged | Running | Restored | Undone | Resolved => Refuse(NotInReview),
        },
        Revise => match state {
            Review | Held => AllowIf(Revisable, Enter(Staged)),
            Staging => Refuse(HalfFilled),
            Restoring | Waiting | Escalated => Refuse(OnHold),
            Staged | Running | Restored | Undone | Resolved => Refuse(NothingToRevise),
        },
        Resolve => match state {
            Restoring | Review | Held | Waiting | Escalated | Undone => Allow(Enter(Resolved)),
            Staging => Refuse(HalfFilled),
            Staged | Running | Restored | Resolved => Refuse(NothingToRepair),
        },
        Undo => match state {
            Staged | Restored | Undone | Resolved => Allow(Enter(Undone)),
            // In any other state, the files that the half-filled sandbox lacks would read as deletions.
            Staging => Allow(Unchanged),
            Running => Refuse(NoReceipt),
            Review => Refuse(InReview),
            Restoring | Held | Waiting | Escalated => Refuse(OnHold),
        },
        Refresh => match state {
            // A restore that the caller vouched for has closed its turn, so these need no receipt.
            Staged | Restored | Undone | Resolved => Allow(Enter(Staging)),
            Staging => AllowIf(FilledBefore, Enter(Staging)),
            Running => AllowIf(CommandStopped, Enter(Staging)),
            Review => Refuse(InReview),
            Restoring | Held | Waiting | Escalated => Refuse(OnHold),
        },
        Recover => match state {
            Staged | Running => AllowIf(HadCommand, Enter(Restoring)),
            Restoring => AllowIf(NotWriting, Enter(Restoring)),
            Held => AllowIf(Retryable, Enter(Restoring)),
            Waiting => AllowIf(WorkspaceUnlocked, Enter(Restoring)),
            Staging | Restored | Review | Escalated | Undone | Resolved => Refuse(NotStranded),
        },
        Discard => match state {
            Staging | Staged | Restored | Resolved => Allow(Dropped),
            Running => AllowIf(CommandStopped, Dropped),
            Restoring | Review | Held | Waiting | Escalated | Undone => Refuse(HasUnrestoredResult),
        },
        ForcedDiscard => match state {
            Staging | Staged | Running | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Dropped),
        },
        Expire => match state {
            Restored | Resolved => Allow(Dropped),
            Undone => Refuse(HasUnrestoredResult),
            Staging | Staged | Running | Restoring | Review | Held | Waiting | Escalated => Allow(Unchanged),
        },
        ForcedExpire => match state {
            Staging | Staged | Restoring | Restored | Review | Held | Waiting | Escalated | Undone | Resolved => Allow(Dropped),
            Running => Allow(Unchanged),
        },
    }
}
