//! Finding out what a sandbox holds, before it is overwritten or removed.

use super::clones;
use super::unfinished::{Extent, Remainder, Unfinished};
use crate::choices::{OutsideLinks, Unrestored};
use crate::error::{Reason, Result};
use crate::intake::RESULT_BLOBS;
use crate::job::Job;
use crate::lifecycle;
use crate::plan::{Contents, Planning, WorkingFiles, covers, unstamped};
use crate::report::State;
use crate::restore::preview;
use crate::store::{Baseline, Clearance, OfSandbox, Packs, Proof, ReviseNotes, RunRecord, Saved};
use crate::tree::{Digest, Entry, Mode, RelPath, SkipReason, Time};

/// A sandbox as it is.
pub(crate) struct Inspected {
    /// What it holds, but for links that a restore leaves out.
    pub(super) baseline: Baseline,
    pub(crate) proof: Proof,
    /// When the look began, on the sandbox's clock.
    pub(super) listed_at: Time,
    /// The paths that were left out without a look inside. A refresh leaves them, and a clean-up does not.
    unopened: Vec<RelPath>,
    /// What the gate says of it.
    pub(crate) clearance: Result<Clearance<OfSandbox>>,
}

/// Looks at the sandbox. An unfinished refresh is given up if there is work, so that a restore can bring that back.
pub(crate) fn inspect(job: &Job, record: &RunRecord) -> Result<Inspected> {
    let mut record = record.clone();
    // What the last restore left out, or took from a download, says nothing about the sandbox.
    record.settings.start_turn();
    if record.settings.outside_links == Some(OutsideLinks::Refuse) {
        record.settings.outside_links = None;
    }
    let unfinished = if record.state() == State::Staging { Some(prepare_unfinished(job, &mut record)?) } else { None };
    let look = |planning: &Planning, contents: &Contents| describe(planning, contents, unfinished.as_ref());
    let (contents, _) = preview(job, &record, None, look)?;
    Ok(contents)
}

/// Gives `record` what an export needs, and what a `--fresh` may have dropped already.
fn prepare_unfinished(job: &Job, record: &mut RunRecord) -> Result<Unfinished> {
    let notes = job.dir.sent_notes(record.baseline)?;
    let is_reset = record.baseline.is_none() || record.sandbox.claim.is_none();
    record.sandbox.claim = record.sandbox.claim.or(record.sandbox.remains);
    if record.baseline.is_none() {
        let mut empty = Baseline::default();
        empty.details.rules = job.dir.scope_notes()?.last_rules;
        record.baseline = Some(job.dir.add_baseline(empty)?);
    }
    Ok(Unfinished { notes, extent: if is_reset { Extent::Everything } else { Extent::Noted } })
}

/// Asks the gate about what an unfinished refresh does not explain.
fn clear_unfinished(planning: &Planning, remainder: Remainder) -> Result<Result<Clearance<OfSandbox>>> {
    let Planning { dir, record, saved, .. } = *planning;
    // What the refresh sent enters the baseline, and may be needed as the base of a merge.
    for pack in Packs::open([planning.folder.join(RESULT_BLOBS)])?.0 {
        dir.add_base_pack(&pack)?;
    }
    let clearance = Clearance::by_export(record, &remainder.baseline, &remainder.saved, &remainder.changes);
    if clearance.is_err() && saved.proof == Proof::Proved {
        let number = dir.add_baseline(remainder.baseline)?;
        dir.change(|stored| {
            stored.sandbox.claim = record.sandbox.claim;
            stored.sandbox.remains = None;
            lifecycle::abandon_filling(stored, number);
        })?;
        dir.drop_sent_notes();
    }
    Ok(clearance)
}

/// Asks the gate whether what the sandbox holds may go.
pub(crate) fn clear_sandbox(job: &Job, record: &RunRecord, work: Unrestored) -> Result<Clearance<OfSandbox>> {
    clear_sandbox_as_of(job, record, work).map(|(clearance, _)| clearance)
}

/// As [`clear_sandbox`]. If that took a look at the sandbox, it also gives the time when the look began.
pub(crate) fn clear_sandbox_as_of(
    job: &Job,
    record: &RunRecord,
    work: Unrestored,
) -> Result<(Clearance<OfSandbox>, Option<Time>)> {
    if let Some(clearance) = Clearance::by_force(work).or_else(|| Clearance::<OfSandbox>::as_unused(record)) {
        return Ok((clearance, None));
    }
    match inspect(job, record) {
        Ok(Inspected { baseline, unopened, clearance, listed_at, .. }) => {
            Ok((clones::clear(job, record, &baseline, &unopened, clearance?)?, Some(listed_at)))
        }
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => {
            Ok((Clearance::as_gone(record)?, None))
        }
        Err(error) => Err(error),
    }
}

fn describe(planning: &Planning, contents: &Contents, unfinished: Option<&Unfinished>) -> Result<Inspected> {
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
    // A copy that the baseline does not know is sent again.
    baseline.details.copied_in.retain(|top| !saved.missing_copies.contains(top) && saved.proof != Proof::Damaged);
    if saved.proof == Proof::Damaged {
        baseline.distrust(saved);
    }
    forget_half_revised(&mut baseline, &planning.dir.revise_notes(record)?);
    let has_stranded_git_work = note_stranded_repositories(&mut baseline, saved);
    for (path, repo) in &mut baseline.details.repos {
        let has_reftable = saved.repos.iter().any(|result| result.path == *path && result.has_reftable);
        let is_unlike_ours = has_reftable || is_repository_lost(saved, path);
        if has_commits || has_stranded_git_work || unfinished.is_some() || is_unlike_ours {
            repo.is_seeded = false;
        }
    }
    let clearance = match unfinished {
        Some(unfinished) => clear_unfinished(planning, unfinished.subtract(planning, contents, &changes)?)?,
        None => {
            // A change that may not land is work all the same. Only a link holds none.
            let mut links = withheld.clone();
            links.retain(|_, reason| *reason == SkipReason::OutsideLink);
            let mut work = saved.changes.clone();
            work.retain(|change| !covers(&links, &change.path));
            Clearance::by_export(record, old, saved, &work)
        }
    };
    let unopened = saved.left_out.iter().filter(|(_, reason)| clones::is_unopened(**reason));
    let unopened = unopened.map(|(path, _)| path.clone()).collect();
    Ok(Inspected { baseline, unopened, proof: saved.proof, listed_at: saved.listed_at, clearance })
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

/// The export read through what a `revise` left half written, so a refresh must send or remove all of that.
fn forget_half_revised(baseline: &mut Baseline, notes: &ReviseNotes) {
    let unknown = Entry::File(Digest::default(), Mode::Plain);
    for (path, replaced) in &notes.paths {
        let is_only_folder = replaced.before.iter().chain(&replaced.sent).all(|entry| *entry == Entry::Dir);
        baseline.set(path.clone(), (!is_only_folder).then(|| unstamped(unknown)));
    }
    for (_, repo) in baseline.details.repos.iter_mut().filter(|(folder, _)| notes.repos.contains_key(*folder)) {
        repo.is_seeded = false;
    }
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
