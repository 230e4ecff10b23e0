//! Finding out what a sandbox holds, before it is overwritten or removed.

use crate::choices::OutsideLinks;
use crate::error::{Reason, Result};
use crate::job::Job;
use crate::plan::{Contents, Planning, WorkingFiles, covers};
use crate::report::State;
use crate::restore::preview;
use crate::store::{Baseline, Proof, RepoResult, RunRecord, Saved};
use crate::tree::{RelPath, SkipReason};

/// A sandbox as it is.
pub(crate) struct Inspected {
    /// What it holds, but for links that a restore leaves out.
    pub(super) baseline: Baseline,
    pub(crate) proof: Proof,
    /// Whether it holds work that was never restored.
    pub(crate) has_work: bool,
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

/// Whether the sandbox holds work that was never restored. One that is gone holds none.
pub(crate) fn has_unrestored_work(job: &Job, record: &RunRecord) -> Result<bool> {
    if record.sandbox.claim.is_none() || record.state() == State::Staging {
        return Ok(false);
    }
    let contents = match inspect(job, record) {
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => return Ok(false),
        contents => contents?,
    };
    // A folder that is not provably ours is never cleaned up, so nothing in it is at risk.
    let is_left_alone = contents.proof == Proof::Unproved && record.state().is_finished();
    Ok(contents.has_work && !is_left_alone)
}

fn describe(planning: &Planning, contents: &Contents) -> Result<Inspected> {
    let Planning { record, root, baseline: old, saved, .. } = *planning;
    let host = WorkingFiles::new(root, &old.tree, &old.details.rules, contents);
    let (changes, withheld) = planning.admissible(&host)?;
    let has_commits = saved.repos.iter().any(|repo| has_moved_refs(old, repo));
    let has_stranded_paths = saved.left_out.values().any(|reason| reason.strands_work());

    let mut baseline = old.clone();
    baseline.advance(saved, |path| covers(&withheld, path));
    // What stands at a path that could not come back is not what the baseline says, so it is sent again.
    for path in withheld.keys().chain(saved.left_out.keys()) {
        forget(&mut baseline, old, path);
    }
    let was_cut_short = record.state() == State::Staging;
    for (path, repo) in &mut baseline.details.repos {
        if has_commits || was_cut_short || is_repository_lost(saved, path) {
            repo.is_seeded = false;
        }
    }
    let has_work = !changes.is_empty() || has_commits || has_stranded_paths;
    Ok(Inspected { baseline, proof: saved.proof, has_work })
}

fn has_moved_refs(baseline: &Baseline, repo: &RepoResult) -> bool {
    let Some(known) = baseline.details.repos.get(&repo.path) else { return true };
    known.state.head != repo.state.head
        || repo.state.refs.iter().any(|(name, id)| known.state.refs.get(name) != Some(id))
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
