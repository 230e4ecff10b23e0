//! Taking back the files of a restore.

use std::collections::{BTreeMap, BTreeSet};

use crate::apply::Transaction;
use crate::disk::Root;
use crate::error::Result;
use crate::merge::{self, Choices, ConflictKind, Obstacle, PathConflict, Plan, Policy, Sides, file};
use crate::plan::{Contents, WorkingFiles, live_logs};
use crate::store::Baseline;
use crate::tree::{Change, Entry, Record, RelPath, Stamp};

/// Reverses the changes of `done`: exactly if their paths are as it left them, and else by a merge.
pub(super) fn plan(root: &Root, mut base: Baseline, done: &Transaction, contents: &Contents) -> Result<Plan> {
    let mut aborted = BTreeSet::new();
    for edit in &done.repos {
        if let Some(repo) = contents.repos.get(&edit.work_dir) {
            aborted.extend(super::git_merge::aborted_paths(edit, repo, root)?);
        }
    }
    // The base of this merge is the workspace as the restore left it.
    for change in &done.changes {
        let record = change.new.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN });
        base.tree.set(change.path.clone(), record);
    }
    let host = WorkingFiles::new(root, &base.tree, &base.details.rules, contents);
    let mut changes = done.changes.iter().map(|change| reverse(change, &host)).collect::<Result<Vec<_>>>()?;
    // An abort is no edit, and what it erased must come back.
    for change in changes.iter_mut().filter(|change| aborted.contains(&change.path)) {
        change.old = host.host(&change.path)?;
    }
    let mut plan = if fit_exactly(&changes, &host)? {
        changes.retain(|change| change.old != change.new);
        Plan { changes, ..Plan::default() }
    } else {
        merge::plan(&changes, &host, &Choices { beside: ".undo".into(), ..Choices::default() })?
    };
    // A new repository that has been worked in cannot go in part.
    for path in plan.spared.iter().filter(|path| is_in_git_folder(path)) {
        plan.conflicts.push(open_conflict(path, ConflictKind::DeletedInSandbox));
    }
    for change in &plan.changes {
        if has_newer_log(root, &change.path, &host)? {
            plan.conflicts.push(open_conflict(&change.path, ConflictKind::Database));
        }
    }
    Ok(plan)
}

/// The reverse of `done`, starting from the host's file where that differs from the restore's by no edit.
fn reverse(done: &Change, host: &dyn Sides) -> Result<Change> {
    let mut change = done.reversed();
    let now = file(host.host(&change.path)?);
    // Merely looking at a new repository rewrites its index.
    if is_git_index(&change.path) {
        change.old = now;
    }
    // A file system without exec bits shows the mode that it likes. That mode stays, as a later `chmod` does.
    if let (Some(Entry::File(written, written_mode)), Some(Entry::File(found, mode))) = (change.old, now)
        && written == found
        && written_mode != mode
    {
        change.old = now;
        if let Some(Entry::File(content, _)) = change.new {
            change.new = Some(Entry::File(content, mode));
        }
    }
    Ok(change)
}

/// Whether `changes` can be applied just as they are.
fn fit_exactly(changes: &[Change], host: &dyn Sides) -> Result<bool> {
    let planned: BTreeMap<_, _> = changes.iter().map(|change| (&change.path, change.new)).collect();
    for change in changes {
        if host.host(&change.path)? != change.old || !has_room(change, &planned, host)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a folder that goes will be empty, and whether what comes has its folder and a free name.
fn has_room(change: &Change, planned: &BTreeMap<&RelPath, Option<Entry>>, host: &dyn Sides) -> Result<bool> {
    let goes = |path: &RelPath| planned.get(path) == Some(&None);
    if change.old == Some(Entry::Dir) {
        return Ok(host.host_children(&change.path)?.iter().all(goes));
    }
    if change.old.is_some() {
        return Ok(true);
    }
    let folder = change.path.parent();
    let has_folder = match planned.get(&folder) {
        Some(entry) => *entry == Some(Entry::Dir),
        None => host.host(&folder)? == Some(Entry::Dir),
    };
    let is_free = match host.obstacle(&change.path)? {
        Some(Obstacle::Spelling(other)) => goes(&other),
        Some(Obstacle::Special) => false,
        None => true,
    };
    Ok(has_folder && is_free)
}

/// Whether `path` is a database whose log has taken data since the restore, which fits no older main file.
fn has_newer_log(root: &Root, path: &RelPath, host: &dyn Sides) -> Result<bool> {
    for log in live_logs(root, path)? {
        if host.host(&log)?.and_then(Entry::content) != host.base(&log)?.and_then(Entry::content) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn open_conflict(path: &RelPath, kind: ConflictKind) -> PathConflict {
    PathConflict { path: path.clone(), kind, policy: Policy::Hold }
}

fn is_git_index(path: &RelPath) -> bool {
    path.name() == b"index" && path.parent().name() == b".git"
}

fn is_in_git_folder(path: &RelPath) -> bool {
    path.names().any(|name| name == b".git")
}
