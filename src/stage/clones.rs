//! The last look before a sandbox is deleted: for repositories with work in the folders that no export opens.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use super::recycle;
use crate::error::Result;
use crate::git::Repo;
use crate::job::{Job, workspace};
use crate::report::WarningKind;
use crate::store::{Baseline, Clearance, OfSandbox, RunRecord};
use crate::tree::{Digest, RelPath, SkipReason};

/// A clone that lacks the present tips is known by a commit this close to them.
const RECENT_COMMITS: u32 = 200;

/// Whether a path that is left out for this reason may be a folder whose content nobody has looked at.
pub(super) fn is_unopened(reason: SkipReason) -> bool {
    matches!(reason, SkipReason::Ignored | SkipReason::LinkedWorktree)
}

/// Extends the `clearance` of a restore that has just ended to the folders that it left out.
pub(crate) fn clear_after_restore(
    job: &Job,
    record: &RunRecord,
    clearance: Clearance<OfSandbox>,
) -> Result<Clearance<OfSandbox>> {
    let summary = &record.outcome.summary;
    let skipped = summary.skipped.iter().filter(|skipped| is_unopened(skipped.reason));
    let mut paths: Vec<_> =
        skipped.filter_map(|skipped| RelPath::new(skipped.path.to_path_buf().as_os_str().as_bytes()).ok()).collect();
    if summary.warnings.iter().any(|warning| warning.kind == WarningKind::ListShortened) {
        paths = vec![RelPath::ROOT];
    }
    match record.baseline {
        Some(number) if !paths.is_empty() || !record.scope.copy_in.is_empty() => {
            clear(job, record, &job.dir.baseline(number)?, &paths, clearance)
        }
        _ => Ok(clearance),
    }
}

/// Extends `clearance` to `paths` and to the copied-in folders, which the export behind it did not open.
pub(super) fn clear(
    job: &Job,
    record: &RunRecord,
    baseline: &Baseline,
    paths: &[RelPath],
    clearance: Clearance<OfSandbox>,
) -> Result<Clearance<OfSandbox>> {
    let details = &baseline.details;
    let paths = &[paths, &copied_folders(job, record, baseline)].concat();
    if paths.is_empty() {
        return Ok(clearance);
    }
    let scratch = job.dir.store.scratch()?;
    let shell = job.shell(record, details.epoch)?;
    let mut clones = shell.open(&scratch).clones_with_work(paths, &commits_on_host(job, record, baseline))?;
    // The export spoke for the staged folders, and a shared folder's own repositories are not removed.
    let is_staged = |folder: &RelPath| folder.is_root() || baseline.tree.get(folder).is_some();
    let is_foreign = |folder: &RelPath| details.foreign.contains_key(folder) || details.is_opaque(folder);
    clones.retain(|folder| !is_staged(folder) && !is_foreign(folder));
    clearance.by_search(record, &clones)
}

/// The places in and around what `--copy-in` sent at which a program may have made a repository.
fn copied_folders(job: &Job, record: &RunRecord, baseline: &Baseline) -> Vec<RelPath> {
    let outermost =
        |top: &RelPath| top.ancestors().find(|folder| baseline.tree.get(folder).is_none()).unwrap_or(top.clone());
    let tops: BTreeSet<_> = baseline.details.copied_in.iter().map(outermost).collect();
    if tops.is_empty() {
        return Vec::new();
    }
    recycle::new_folders_in(job, record, &tops).unwrap_or_else(|| tops.into_iter().collect())
}

/// The tips of the staged repositories, and the commits just behind their `HEAD`s.
fn commits_on_host(job: &Job, record: &RunRecord, baseline: &Baseline) -> BTreeSet<Digest> {
    let root = workspace::open(&job.dir.store, &record.workspace).ok();
    let mut commits = BTreeSet::new();
    for (folder, known) in &baseline.details.repos {
        commits.extend(known.state.tips());
        commits.extend(&known.state.shallow);
        let Some(repo) = root.as_ref().and_then(|root| Repo::open_in(root, folder).ok()?) else { continue };
        commits.extend(repo.commits_near(known.state.head.commit.as_slice(), RECENT_COMMITS).unwrap_or_default());
    }
    commits
}
