//! Finding out what a sandbox holds, before it is overwritten or removed.

use crate::choices::{OutsideLinks, Unrestored};
use crate::error::{Reason, Result};
use crate::job::Job;
use crate::plan::{Contents, Planning, WorkingFiles, covers};
use crate::report::State;
use crate::restore::preview;
use crate::store::{Baseline, Clearance, OfSandbox, Proof, RunRecord, Saved};
use crate::tree::{RelPath, SkipReason};

/// A sandbox as it is.
pub(crate) struct Inspected {
    /// What it holds, but for links that a restore leaves out.
    pub(super) baseline: Baseline,
    pub(crate) proof: Proof,
    /// What the gate says of it.
    pub(crate) clearance: Result<Clearance<OfSandbox>>,
}

pub(crate) fn inspect(job: &Job, record: &RunRecord) -> Result<Inspected> {
    let mut record = record.clone();
    // What the last restore left out, or took from a download, says nothing about the sandbox.
    record.settings.start_turn();
    if record.settings.outside_links == Some(OutsideLinks::Refuse) {
        record.settings.outside_links = None;
    }
    let (contents, _) = preview(job, &record, None, describe)?;
    Ok(contents)
}

/// Asks the gate whether what the sandbox holds may go.
pub(crate) fn clear_sandbox(job: &Job, record: &RunRecord, work: Unrestored) -> Result<Clearance<OfSandbox>> {
    if let Some(clearance) = Clearance::by_force(work).or_else(|| Clearance::<OfSandbox>::as_unused(record)) {
        return Ok(clearance);
    }
    match inspect(job, record) {
        Ok(contents) => contents.clearance,
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => {
            Clearance::as_gone(record)
        }
        Err(error) => Err(error),
    }
}

fn describe(planning: &Planning, contents: &Contents) -> Result<Inspected> {
    let Planning { record, root, baseline: old, saved, .. } = *planning;
    let host = WorkingFiles::new(root, &old.tree, &old.details.rules, contents);
    let (changes, withheld) = planning.admissible(&host)?;
    let has_commits = saved.repos.iter().any(|repo| repo.has_moved_from(old));

    let mut baseline = old.clone();
    baseline.advance(saved, |path| covers(&withheld, path));
    // What stands at a path that could not come back is not what the baseline says, so it is sent again.
    for path in withheld.keys().chain(saved.left_out.keys()) {
        forget(&mut baseline, old, path);
    }
    if saved.proof == Proof::Damaged {
        baseline.distrust(saved);
    }
    let was_cut_short = record.state() == State::Staging;
    let has_stranded_git_work = note_stranded_repositories(&mut baseline, saved);
    for (path, repo) in &mut baseline.details.repos {
        if has_commits || has_stranded_git_work || was_cut_short || is_repository_lost(saved, path) {
            repo.is_seeded = false;
        }
    }
    let clearance = match Clearance::<OfSandbox>::as_unused(record) {
        Some(clearance) => Ok(clearance),
        None => Clearance::by_export(record, old, saved, &changes),
    };
    Ok(Inspected { baseline, proof: saved.proof, clearance })
}

/// Enters in `baseline` the worktrees and `.git` folders that could not come back, so that a refresh removes them.
///
/// Gives whether there is such work that only replacing the staged repositories removes.
fn note_stranded_repositories(baseline: &mut Baseline, saved: &Saved) -> bool {
    let repos = &mut baseline.details.repos;
    for (path, reason) in &saved.left_out {
        if *reason == SkipReason::CommitsNotRestored {
            repos.entry(path.parent()).or_default();
        } else if *reason == SkipReason::UncommittedWorktree && path.names().all(|name| name != b".git") {
            repos.entry(path.clone()).or_default().state.worktrees.insert(path.clone());
        }
    }
    saved
        .left_out
        .values()
        .any(|reason| matches!(reason, SkipReason::UncommittedWorktree | SkipReason::LeftInGitFolder))
}

fn is_repository_lost(saved: &Saved, folder: &RelPath) -> bool {
    let reason = saved.left_out.get(&folder.join(".git"));
    matches!(reason, Some(SkipReason::RepositoryRemoved | SkipReason::CommitsNotRestored))
}

/// Takes a staged path, and all below it, out of `baseline`.
fn forget(baseline: &mut Baseline, old: &Baseline, path: &RelPath) {
    if old.tree.get(path).is_none() {
        return;
    }
    for (below, _) in old.tree.descendants(path) {
        baseline.set(below, None);
    }
    baseline.set(path.clone(), None);
}
