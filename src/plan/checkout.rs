//! Matching the sandbox's working files to its commits, for when its branch is not the one that the host is on.

use std::collections::BTreeMap;

use super::integrate::Integration;
use crate::apply::RepoEdit;
use crate::error::Result;
use crate::merge::{Policy, Sides, file};
use crate::tree::{Change, Digest, Entry, Record, RelPath, Snapshot, Stamp};

/// The entry, if it is one that a working file can hold.
fn file_or_link(entry: Option<Entry>) -> Option<Entry> {
    entry.filter(|entry| entry.content().is_some())
}

/// Deletes the `.git` file of each submodule that `edit` and `changes` both remove. Its history is kept elsewhere.
pub(super) fn unlink_submodules(edit: &RepoEdit, sides: &dyn Sides, changes: &mut Vec<Change>) -> Result<()> {
    for submodule in edit.index.iter().filter(|change| matches!(change.old, Some(Entry::Submodule(_)))) {
        let folder = edit.work_dir.join(&submodule.path);
        if changes.iter().any(|change| change.path == folder && change.old == Some(Entry::Dir)) {
            let path = folder.join(".git");
            if let Some(old) = file(sides.host(&path)?) {
                changes.push(Change { path, old: Some(old), new: None });
            }
        }
    }
    Ok(())
}

impl Integration<'_> {
    /// Takes this repository's committed changes out of `changes`. Gives the paths of the uncommitted ones.
    pub(super) fn keep_uncommitted(&self, changes: &mut Vec<Change>) -> Result<Vec<RelPath>> {
        let tip_tree = self.tree(self.sandbox_head().commit)?;
        let inner_repos = self.inner_repos();
        let mut uncommitted = Vec::new();
        for change in std::mem::take(changes) {
            let Some(path_in_repo) = self.own_path(&change.path, &inner_repos) else {
                changes.push(change);
                continue;
            };
            let committed = file_or_link(tip_tree.entry(&path_in_repo)?);
            let new = file(change.new);
            if file(change.old) == new || self.conversion.is_checkout(&change.path, committed, new) {
                continue;
            }
            uncommitted.push(change.path.clone());
            if self.choices.policy_for(&change.path) != Policy::Host {
                let old = committed.map(|entry| self.contents.as_working(entry));
                changes.push(Change { old, new, path: change.path });
            }
        }
        Ok(uncommitted)
    }

    /// The folders of the result's repositories that lie inside this one.
    fn inner_repos(&self) -> Vec<&RelPath> {
        let folder = &self.result.path;
        let all = self.planning.saved.repos.iter().map(|repo| &repo.path);
        all.filter(|path| *path != folder && path.starts_with(folder)).collect()
    }

    /// The workspace's `path` as this repository names it, unless it lies outside or in one of `inner_repos`.
    fn own_path(&self, path: &RelPath, inner_repos: &[&RelPath]) -> Option<RelPath> {
        if inner_repos.iter().any(|repo| path.starts_with(repo)) {
            return None;
        }
        path.strip_prefix(&self.result.path).filter(|path| !path.is_root())
    }

    /// Measures `changes` from the commit `base` in place of `staged`, the one that the baseline has checked out.
    ///
    /// `tree` is the baseline's, and is changed to match.
    pub(super) fn measure_from_commit(
        &self,
        staged: Digest,
        base: Digest,
        tree: &mut Snapshot,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let mut by_path: BTreeMap<_, _> = changes.drain(..).map(|change| (change.path.clone(), change)).collect();
        for committed in self.repo.diff_commits(Some(base), Some(staged), self.limits())? {
            let path = self.result.path.join(&committed.path);
            let Some(change) = self.remeasure(&path, &committed, by_path.get(&path))? else { continue };
            let record = change.old.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN });
            tree.set(path.clone(), record);
            by_path.insert(path, change);
        }
        changes.extend(by_path.into_values().filter(|change| change.old != change.new));
        Ok(())
    }

    /// The sandbox's change at `path` as measured from the new base, or `None` if it stays as it was measured.
    ///
    /// `committed` leads from the new base to the staged commit, and `in_result` from the baseline to the sandbox.
    fn remeasure(&self, path: &RelPath, committed: &Change, in_result: Option<&Change>) -> Result<Option<Change>> {
        let in_baseline = self.sides.base(path)?;
        let on_host = self.sides.host(path)?;
        let new = in_result.map_or(in_baseline, |change| change.new);
        // A file that had uncommitted edits at staging is still measured from those edits.
        if !self.conversion.is_checkout(path, file_or_link(committed.new), file(in_baseline)) {
            return Ok(None);
        }
        let old = match committed.old {
            None => None,
            Some(entry) if entry.content().is_none() => Some(Entry::Dir),
            Some(_) if self.conversion.is_checkout(path, committed.old, on_host) => on_host,
            Some(entry) => Some(self.contents.as_working(entry)),
        };
        if new == in_baseline
            && new != on_host
            && let Some(content) = new.and_then(Entry::content)
            && !self.contents.keep_found(path, content)?
        {
            return Ok(None);
        }
        Ok(Some(Change { path: path.clone(), old, new }))
    }
}
