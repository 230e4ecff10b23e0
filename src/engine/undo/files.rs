//! Taking back the files of a restore.

use crate::apply::Transaction;
use crate::disk::Root;
use crate::error::Result;
use crate::merge::{self, Choices, ConflictKind, PathConflict, Plan, Policy, Sides, file};
use crate::plan::{Contents, WorkingFiles};
use crate::store::Baseline;
use crate::tree::{Change, Record, RelPath, Stamp};

/// Merges the reversed changes of `done` into the workspace as it is now.
pub(super) fn plan(root: &Root, mut base: Baseline, done: &Transaction, contents: &Contents) -> Result<Plan> {
    // The base of this merge is the workspace as the restore left it.
    for change in &done.changes {
        let record = change.new.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN });
        base.tree.set(change.path.clone(), record);
    }
    let host = WorkingFiles::new(root, &base.tree, &base.details.rules, contents);
    let mut changes: Vec<_> = done.changes.iter().map(Change::reversed).collect();
    for change in &mut changes {
        // Merely looking at a new repository rewrites its index, which is no edit.
        if is_git_index(&change.path) {
            change.old = file(host.host(&change.path)?);
        }
    }
    let mut plan = merge::plan(&changes, &host, &Choices { beside: ".undo".into(), ..Choices::default() })?;
    // A new repository that has been worked in cannot go in part.
    for path in plan.spared.iter().filter(|path| is_in_git_folder(path)) {
        let kind = ConflictKind::DeletedInSandbox;
        plan.conflicts.push(PathConflict { path: path.clone(), kind, policy: Policy::Hold });
    }
    Ok(plan)
}

fn is_git_index(path: &RelPath) -> bool {
    path.name() == b"index" && path.parent().name() == b".git"
}

fn is_in_git_folder(path: &RelPath) -> bool {
    path.names().any(|name| name == b".git")
}
