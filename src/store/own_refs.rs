//! The refs that a run keeps in the host's repositories.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Clearance, OfPins, OfRun, RunId, RunRecord, StoredPath};
use crate::control::random_name;
use crate::error::Result;
use crate::git::{Descent, RefName, RefSearch, Repo};
use crate::tree::Digest;

/// Where the sandbox's refs that cannot land are kept.
pub(crate) fn kept_prefix(run: &RunId) -> String {
    format!("refs/copyback/runs/{run}/")
}

/// The ref that shows the waiting result. None of the sandbox's refs is kept under a name that starts so.
pub(crate) fn result_name(run: &RunId) -> String {
    format!("{}result", kept_prefix(run))
}

/// Removes that ref, as far as this process may. It needs no clearance, being only a view of a saved result.
pub(crate) fn drop_result(record: &RunRecord) {
    for repo in pinned(record) {
        if let Err(error) = drop_result_in(&repo, &record.id) {
            tracing::debug!(%error, "the ref of a result is left");
        }
    }
}

pub(crate) fn drop_result_in(repo: &Repo, run: &RunId) -> Result<()> {
    let name = result_name(run);
    match RefName::new(name.as_bytes()).map(|name| repo.resolve(&name)) {
        Some(Ok(None)) => Ok(()),
        _ => repo.delete_own_refs(&name),
    }
}

/// The draft of a merge that is left to a person. It holds no work of its own.
pub(crate) fn draft_ref(run: &RunId) -> String {
    format!("{}draft", kept_prefix(run))
}

fn pin_prefix(run: &RunId) -> String {
    format!("refs/copyback/pins/{run}/")
}

/// Keeps a commit, and the base bytes in it, from being pruned. The record must name the repository first.
pub(crate) fn pin(repo: &Repo, run: &RunId, commit: Digest) -> Result<()> {
    pin_all(repo, run, &BTreeSet::from([commit]))
}

pub(crate) fn pin_all(repo: &Repo, run: &RunId, commits: &BTreeSet<Digest>) -> Result<()> {
    repo.set_own_refs(commits.iter().map(|commit| (format!("{}{commit}", pin_prefix(run)), *commit)).collect())
}

/// The commits that the run pins in `repo`.
pub(crate) fn pins(repo: &Repo, run: &RunId) -> Result<BTreeSet<Digest>> {
    Ok(repo.refs(&pin_prefix(run))?.into_values().collect())
}

/// One ref here stands for each further state folder whose copy of the run uses the same refs.
fn sharer_prefix(run: &RunId) -> String {
    format!("refs/copyback/sharers/{run}/")
}

/// Notes, before a run is imported into `repo`, that another state folder's copy has its refs there already.
pub(crate) fn note_sharer(repo: &Repo, run: &RunId) -> Result<()> {
    let kept = repo.refs(&kept_prefix(run))?.into_values();
    let Some(target) = pins(repo, run)?.into_iter().chain(kept).next() else { return Ok(()) };
    repo.set_own_ref(&format!("{}{}", sharer_prefix(run), random_name(12)), target)
}

/// As [`remove_all`], but where another copy of the run uses the refs, it only notes that there is one copy fewer.
pub(crate) fn remove_unless_shared(record: &RunRecord, _: &Clearance<OfRun>) -> Result<()> {
    for repo in pinned(record) {
        match repo.refs(&sharer_prefix(&record.id))?.into_keys().next() {
            Some(sharer) => repo.delete_own_refs(sharer.as_str())?,
            None => {
                repo.delete_own_refs(&pin_prefix(&record.id))?;
                repo.delete_own_refs(&kept_prefix(&record.id))?;
            }
        }
    }
    Ok(())
}

/// Drops the run's pins on commits that `newer` contains, and so pins too.
pub(crate) fn unpin_ancestors(repo: &Repo, run: &RunId, newer: Digest) -> Result<()> {
    let mut pins = repo.refs(&pin_prefix(run))?;
    let descent = Descent::new(repo, pins.values().map(|id| (newer, *id)));
    pins.retain(|_, id| *id != newer && descent.contains(newer, *id));
    repo.delete_named_own_refs(&pins.into_keys().collect())
}

/// Whether the record names the repository in `work_dir` among those that the run has refs in.
pub(crate) fn is_noted(record: &RunRecord, work_dir: &Path) -> bool {
    record.pinned.iter().any(|noted| **noted == *work_dir)
}

pub(crate) fn note_pinned(record: &mut RunRecord, work_dir: &Path) {
    if !is_noted(record, work_dir) {
        record.pinned.push(StoredPath(work_dir.components().collect()));
    }
}

/// The repositories that the run has refs in, as far as they still exist.
pub(crate) fn pinned(record: &RunRecord) -> impl Iterator<Item = Repo> {
    record.pinned.iter().filter_map(|work_dir| Repo::open(work_dir).ok().flatten())
}

pub(crate) fn unpin(record: &RunRecord, _: &Clearance<OfPins>) -> Result<()> {
    for repo in pinned(record) {
        drop_empty(&repo, RefSearch::Quick);
        repo.delete_own_refs(&pin_prefix(&record.id))?;
    }
    Ok(())
}

/// Removes the run's pins, and the sandbox's refs that it kept aside.
pub(crate) fn remove_all(record: &RunRecord, clearance: &Clearance<OfRun>) -> Result<()> {
    unpin(record, &Clearance::with_run(clearance))?;
    pinned(record).try_for_each(|repo| {
        repo.delete_own_refs(&sharer_prefix(&record.id))?;
        repo.delete_own_refs(&kept_prefix(&record.id))
    })
}

/// Removes the empty refs, of any run, that a power cut left in the repository in `work_dir`.
pub(crate) fn drop_all_empty(work_dir: &Path) {
    if let Ok(Some(repo)) = Repo::open(work_dir) {
        drop_empty(&repo, RefSearch::Whole);
    }
}

/// Goes as far as this process may.
fn drop_empty(repo: &Repo, search: RefSearch) {
    if let Err(error) = repo.drop_empty_own_refs(search) {
        tracing::debug!(%error, "empty refs may be left");
    }
}
