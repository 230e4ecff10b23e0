//! Taking back the unmerged entries and the merge that [`Policy::Git`](crate::Policy) left.

use std::collections::BTreeSet;

use crate::apply::{MergeFile, MergeFileEdit, ORIG_HEAD, RefEdit, RefTarget, RepoEdit, StagesEdit};
use crate::disk::Root;
use crate::error::Result;
use crate::git::Repo;
use crate::tree::RelPath;

fn is_as_left(edit: &MergeFileEdit, repo: &Repo) -> bool {
    edit.file.read(repo.git_dir()) == edit.new
}

/// Whether the merge that `done` began is still under way.
pub(super) fn is_under_way(done: &RepoEdit, repo: &Repo) -> bool {
    let mark = |file| done.merge_files.iter().find(|edit| edit.file == file);
    mark(MergeFile::Head).or(mark(MergeFile::Message)).is_some_and(|edit| is_as_left(edit, repo))
}

/// Adds to `undo` what reverses that part of `done`. The host must still be on the commit that `done` left it on.
pub(super) fn reverse(done: &RepoEdit, repo: &Repo, undo: &mut RepoEdit) -> Result<()> {
    if done.unmerged.is_empty() && done.merge_files.is_empty() {
        return Ok(());
    }
    let index = repo.index()?;
    let is_under_way = is_under_way(done, repo);
    for edit in &done.unmerged {
        let now = index.stages_of(&edit.path);
        // A resolution that is staged goes with the merge that it belongs to.
        if now == edit.new || is_under_way {
            undo.unmerged.push(StagesEdit { path: edit.path.clone(), old: now, new: edit.old });
        }
    }
    if is_under_way {
        let files = done
            .merge_files
            .iter()
            .map(|edit| MergeFileEdit { old: edit.file.read(repo.git_dir()), ..edit.reversed() });
        undo.merge_files.extend(files);
    }
    let orig_head = repo.orig_head()?.map(RefTarget::Commit);
    let as_left = done.refs.iter().filter(|edit| edit.name == ORIG_HEAD && edit.new == orig_head);
    // Git may have pruned the commit that it named before.
    let can_go_back = |edit: &&RefEdit| !matches!(edit.old, Some(RefTarget::Commit(id)) if !repo.has(id));
    undo.refs.extend(as_left.filter(can_go_back).map(RefEdit::reversed));
    Ok(())
}

/// The workspace's paths that an abort of the merge has put back to the host's commit, with what was uncommitted there.
pub(super) fn aborted_paths(done: &RepoEdit, repo: &Repo, root: &Root) -> Result<BTreeSet<RelPath>> {
    let mut paths = BTreeSet::new();
    let head = repo.head()?.commit;
    let is_on_same_commit =
        done.refs.iter().any(|edit| edit.name == ORIG_HEAD && edit.new == head.map(RefTarget::Commit));
    if !is_on_same_commit || is_under_way(done, repo) {
        return Ok(paths);
    }
    let index = repo.index()?;
    let staged = repo.staged(&index, repo.tree_of(head)?)?;
    for within in done.unmerged.iter().map(|edit| &edit.path).chain(done.index.iter().map(|change| &change.path)) {
        let path = done.work_dir.join(within);
        let is_as_indexed = match root.stat(&path) {
            Ok(Some(stat)) => index.entry_with_stat(within, &stat).is_some(),
            Ok(None) => index.find(within).is_none(),
            Err(_) => false,
        };
        if is_as_indexed && !staged.contains_key(within) {
            paths.insert(path);
        }
    }
    Ok(paths)
}
