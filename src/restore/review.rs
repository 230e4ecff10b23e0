//! Whether a result must wait for a person.

use std::collections::HashSet;

use super::workspace_proof::{OTHER_PROJECT, is_same_project};
use crate::choices::OnFailure;
use crate::error::{Error, Reason, Result};
use crate::merge::file;
use crate::plan::{Contents, Planning};
use crate::report::{CommandEnding, CommandOutcome};
use crate::store::{Baseline, Proof, Saved};
use crate::tree::Entry;

/// From this many staged files on, losing more than half of them needs a review.
const MASS: usize = 20;

/// Why the result must wait, if it must.
pub(super) fn review_reason(planning: &Planning, contents: &Contents, is_accepted: bool) -> Result<Option<Error>> {
    // Accepting a result says nothing about a folder that takes the workspace's place afterwards.
    let found = if !is_same_project(planning.root, planning.record, planning.baseline) {
        Some((Reason::UnprovedWorkspace, OTHER_PROJECT))
    } else if is_accepted {
        None
    } else {
        find_cause(planning, cause_in_commits(planning, contents)?)
    };
    let id = &planning.record.id;
    Ok(found.map(|(reason, cause)| {
        Error::new(reason, format!("{cause}; see `copyback diff {id}`, then `copyback accept {id}`"))
    }))
}

type Cause = (Reason, &'static str);

fn cause_in_commits(planning: &Planning, contents: &Contents) -> Result<Option<Cause>> {
    if !planning.unfiltered_paths(contents)?.is_empty() {
        return Ok(Some((Reason::FilterNotApplied, "a commit changes a file whose filter the sandbox lacks")));
    }
    let has_copies = !planning.committed_copies(contents)?.is_empty();
    Ok(has_copies.then_some((Reason::CopyCommitted, "a commit adds a file that --copy-in sent")))
}

fn find_cause(planning: &Planning, in_commits: Option<Cause>) -> Option<Cause> {
    if planning.saved.proof == Proof::Unproved {
        return Some((Reason::UnprovedSandbox, "the sandbox cannot show that it is the one staged"));
    }
    if planning.saved.proof == Proof::Damaged {
        return Some((Reason::DamagedSandbox, "the sandbox has lost writes, as after a power cut"));
    }
    if in_commits.is_some() {
        return in_commits;
    }
    if has_unfinished_operation(planning.baseline, planning.saved) {
        return Some((Reason::UnfinishedOperation, "the sandbox stopped in the middle of a rebase, merge or the like"));
    }
    if is_mass_deletion(planning.baseline, planning.saved) {
        return Some((Reason::MassDeletion, "the result deletes more than half of the staged files"));
    }
    if planning.record.settings.on_failure == Some(OnFailure::Review) && is_work_of_failed_command(planning) {
        return Some((Reason::CommandFailed, "the command failed or was stopped"));
    }
    if planning.record.settings.review == Some(true) || planning.record.owes_review {
        return Some((Reason::ReviewRequested, "a review was asked for"));
    }
    None
}

/// Whether there is work, and its command is not known to have succeeded. One without a receipt is not.
fn is_work_of_failed_command(Planning { record, baseline, saved, .. }: &Planning) -> bool {
    let Some(invocation) = &record.invocation else { return false };
    let succeeded = |receipt: &CommandOutcome| receipt.ending == CommandEnding::Exited && receipt.exit == Some(0);
    let has_work = !saved.changes.is_empty() || saved.repos.iter().any(|repo| repo.has_moved_from(baseline));
    has_work && !invocation.receipt.as_ref().is_some_and(succeeded)
}

/// An operation that was accepted as it stood does not wait again, unless the sandbox has changed since.
fn has_unfinished_operation(baseline: &Baseline, saved: &Saved) -> bool {
    saved.repos.iter().filter(|repo| repo.state.is_mid_operation).any(|repo| {
        // The planner finishes the merge that `revise` began, or finds its markers.
        if baseline.details.handback.merges.get(&repo.path).is_some_and(|merge| repo.is_in(merge)) {
            return false;
        }
        let is_known = baseline.details.repos.get(&repo.path).is_some_and(|known| known.state == repo.state);
        !is_known || saved.changes.iter().any(|change| change.path.starts_with(&repo.path))
    })
}

fn is_mass_deletion(baseline: &Baseline, saved: &Saved) -> bool {
    let deletions = saved.changes.iter().filter(|change| file(change.new).is_none());
    let removed: Vec<_> = deletions.filter_map(|change| change.old?.content()).collect();
    // Counting the staged files takes as long as the tree is large, so a small deletion is let through first.
    if removed.len() * 2 <= MASS {
        return false;
    }
    let staged = baseline.tree.iter().filter(|(_, record)| record.entry != Entry::Dir).count();
    let additions = saved.changes.iter().filter(|change| file(change.old).is_none());
    let arrived: HashSet<_> = additions.filter_map(|change| change.new?.content()).collect();
    // A file that only moved is still there.
    let gone = removed.iter().filter(|digest| !arrived.contains(digest)).count();
    staged >= MASS && gone * 2 > staged
}
