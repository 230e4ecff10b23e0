//! Which holds and reviews another turn in the sandbox can answer.

use crate::error::Reason;
use crate::report::{ConflictKind, State};
use crate::store::RunRecord;

/// Why `revise` cannot help this run, as far as its record shows.
pub(super) fn obstacle(record: &RunRecord) -> Option<&'static str> {
    let reason = record.outcome.failure.as_ref().map(|failure| failure.reason);
    match reason {
        _ if record.sandbox.claim.is_none() => Some("its sandbox was cleaned up"),
        Some(Reason::UnprovedSandbox) => Some("its sandbox cannot show that it is the one staged"),
        Some(Reason::DamagedSandbox) => Some("its sandbox has lost writes"),
        Some(Reason::UnprovedWorkspace) => Some("the workspace does not look like the project that was staged"),
        _ if record.state() == State::Review => None,
        Some(Reason::Conflict) if record.state() == State::Held => conflict_obstacle(record),
        _ => Some("it is not held on a conflict"),
    }
}

fn conflict_obstacle(record: &RunRecord) -> Option<&'static str> {
    let mut open = record.outcome.summary.conflicts.iter().filter(|conflict| conflict.resolution.is_none());
    open.find_map(|conflict| match conflict.kind {
        ConflictKind::HostBusy => Some("you are in the middle of a merge or rebase"),
        ConflictKind::Branch | ConflictKind::OtherBranch => Some("its work is on a branch that you are not on"),
        ConflictKind::Destination => Some("the branch to land on cannot be moved"),
        ConflictKind::Uncommitted => Some("its work builds on your uncommitted changes, which it has already"),
        ConflictKind::Database => Some("a database cannot be merged with its log"),
        _ => None,
    })
}

/// Whether a notice or a refusal should offer `revise`.
pub(crate) fn can_revise(record: &RunRecord) -> bool {
    obstacle(record).is_none()
}
