//! From a plan to a transaction, with all that must be on disk before it may be applied.

use std::collections::BTreeSet;
use std::path::Path;

use crate::apply::{self, RefTarget, RepoEdit, Transaction};
use crate::control::random_name;
use crate::error::{AtStep, Result, Step};
use crate::git::Repo;
use crate::intake::RESULT_BLOBS;
use crate::plan::{Contents, Planned, Planning, are_commits_left_out, covers};
use crate::store::{
    Applied, ApplyRef, Baseline, Intent, Mark, Packs, ResultRef, RunDir, RunRecord, Superseded, ensure_room, now,
    own_refs,
};
use crate::tree::{RelPath, SkipReason};

/// Checks that the host can take the plan, and stores what will count once its journal commits.
pub(super) fn prepare(
    planning: &Planning,
    planned: &Planned,
    contents: &Contents,
    result: &ResultRef,
) -> Result<(Transaction, Mark)> {
    let transaction = Transaction {
        run: planning.record.id.to_string(),
        id: random_name(12),
        changes: planned.working_changes(),
        repos: planned.edits(),
    };
    check_host(planning, contents, &transaction).at(Step::DirectoryMerge)?;
    store_objects(&transaction.repos, contents, planning.scratch).at(Step::GitIntegration)?;
    keep_landed_work(planning, planned, contents).at(Step::GitIntegration)?;
    let baseline = store_next_baseline(planning, planned, result).at(Step::SaveResult)?;
    let apply = store_undo_data(planning, planned, contents, &transaction, result).at(Step::SaveResult)?;
    let superseded = Superseded::by_landing(planning.dir, planning.record, result);
    let mark = Mark { apply: transaction.id.clone(), intent: Intent::Restore { baseline, apply, superseded } };
    Ok((transaction, mark))
}

fn check_host(planning: &Planning, contents: &Contents, transaction: &Transaction) -> Result<()> {
    apply::check_writable(planning.root, transaction)?;
    ensure_room(planning.root.path(), contents.size_of(&transaction.changes), &planning.record.settings.limits)
}

/// Makes durable what the new refs and index entries point to.
fn store_objects(edits: &[RepoEdit], contents: &Contents, scratch: &Path) -> Result<()> {
    for edit in edits {
        let Some(repo) = contents.repos.get(&edit.work_dir) else { continue };
        let mut objects = BTreeSet::new();
        for moved in &edit.refs {
            if let Some(RefTarget::Commit(id)) = moved.new {
                objects.insert(id);
            }
        }
        objects.extend(edit.index.iter().filter_map(|change| change.new?.content()));
        let stages = edit.unmerged.iter().flat_map(|edit| edit.new.entries());
        objects.extend(stages.filter_map(|(_, entry)| entry.content()));
        repo.persist(&objects, scratch)?;
    }
    Ok(())
}

/// The next turn on a branch is measured from this turn's work, which a rebase or squash leaves off the branch.
fn keep_landed_work(planning: &Planning, planned: &Planned, contents: &Contents) -> Result<()> {
    let landing = planned.branch.as_ref().and_then(|branch| branch.landing.as_ref());
    let (Some(landing), Some(repo)) = (landing, contents.repos.get(&RelPath::ROOT)) else { return Ok(()) };
    repo.persist(&BTreeSet::from([landing.work]), planning.scratch)?;
    own_refs::pin(repo, &planning.record.id, landing.work)
}

/// Whether the result was exported against the run's present baseline, and not before a refresh.
fn is_current(record: &RunRecord, result: &ResultRef) -> bool {
    record.baseline == Some(result.baseline)
}

/// Gives the number of the baseline that counts after the restore.
fn store_next_baseline(planning: &Planning, planned: &Planned, result: &ResultRef) -> Result<u64> {
    let Planning { dir, record, baseline, saved, .. } = *planning;
    // A result from before a refresh says nothing about the sandbox as it is now.
    if !is_current(record, result) {
        return Ok(record.baseline_of(None));
    }
    let mut next = baseline.clone();
    next.advance(saved, |path| covers(&planned.withheld, path));
    for repo in saved.repos.iter().filter(|repo| are_commits_left_out(&planned.withheld, &repo.path)) {
        match baseline.details.repos.get(&repo.path) {
            Some(known) => next.details.repos.insert(repo.path.clone(), known.clone()),
            None => next.details.repos.remove(&repo.path),
        };
    }
    match &planned.branch {
        Some(branch) => next.details.turns.note_on_branch(baseline, saved, branch.landing.clone()),
        None => note_in_working_files(&mut next, baseline, planned),
    }
    store_baseline(dir, record, next, baseline, result)
}

/// Notes in `next` what the plan makes of the host's working files, index and checked-out branches.
fn note_in_working_files(next: &mut Baseline, baseline: &Baseline, planned: &Planned) {
    let has_commits = planned.repos.contains_key(&RelPath::ROOT);
    next.catch_up_working_files(has_commits, |path| covers(&planned.withheld, path));
    for conflict in &planned.files.conflicts {
        if baseline.tree.get(&conflict.path).is_none() {
            next.details.contested.insert(conflict.path.clone());
        }
    }
    for (path, plan) in &planned.repos {
        let repo = next.details.repos.entry(path.clone()).or_default();
        for path in plan.edit.index.iter().map(|change| &change.path).chain(&plan.committed_staged) {
            repo.staged.remove(path);
        }
        repo.unmerged_base = plan.unmerged_base;
        repo.arrival = plan.arrival;
    }
}

/// Stores `next` with all that it needs: the content of `result` as base bytes, and pins on its commits.
pub(crate) fn store_baseline(
    dir: &RunDir,
    record: &RunRecord,
    next: Baseline,
    before: &Baseline,
    result: &ResultRef,
) -> Result<u64> {
    for pack in Packs::open([dir.result_path(&result.name).join(RESULT_BLOBS)])?.0 {
        dir.add_base_pack(&pack)?;
    }
    for (path, repo) in &next.details.repos {
        let old_tip = before.details.repos.get(path).and_then(|repo| repo.state.head.commit);
        let Some(tip) = repo.state.head.commit.filter(|tip| Some(*tip) != old_tip) else { continue };
        let on_host = Repo::open_in(&crate::job::workspace::open(&dir.store, &record.workspace)?, path)?;
        if let Some(on_host) = on_host.filter(|on_host| on_host.has(tip)) {
            own_refs::pin(&on_host, &record.id, tip)?;
            own_refs::unpin_ancestors(&on_host, &record.id, tip)?;
        }
    }
    dir.add_baseline(next)
}

/// `None` if there is nothing to undo.
fn store_undo_data(
    planning: &Planning,
    planned: &Planned,
    contents: &Contents,
    transaction: &Transaction,
    result: &ResultRef,
) -> Result<Option<ApplyRef>> {
    let has_work =
        !planning.saved.changes.is_empty() || planned.withheld.values().any(|why| *why == SkipReason::Requested);
    if !has_work && transaction.repos.is_empty() && transaction.changes.is_empty() {
        return Ok(None);
    }
    contents.save_merged(&transaction.changes, planning.dir.merged_path(&transaction.id))?;
    planning.dir.add_applied(&transaction.id, &Applied { transaction: transaction.clone() })?;
    Ok(Some(ApplyRef {
        name: transaction.id.clone(),
        result: result.clone(),
        refreshed_since: !is_current(planning.record, result),
        overrode: planned.overrode,
        wrote: !transaction.writes_nothing(),
        withheld: planned.withheld.values().any(|reason| reason.strands_work()),
        at: now().as_secs(),
    }))
}
