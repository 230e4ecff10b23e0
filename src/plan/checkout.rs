//! Matching the sandbox's working files to its commits, for when its branch is not the one that the host is on.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::integrate::Integration;
use super::trees::Lookup;
use crate::apply::RepoEdit;
use crate::error::Result;
use crate::merge::{Policy, Sides, file};
use crate::tree::{Change, Digest, Entry, Record, RelPath, Snapshot, Stamp};

/// The entry, if it is one that a working file can hold.
fn on_disk(entry: Option<Entry>) -> Option<Entry> {
    entry.filter(|entry| entry.content().is_some())
}

/// Deletes the `.git` file of each submodule that `edit` and `changes` both remove. Its history is kept elsewhere.
pub(super) fn unlink_submodules(edit: &RepoEdit, sides: &dyn Sides, changes: &mut Vec<Change>) -> Result<()> {
    for gone in edit.index.iter().filter(|change| matches!(change.old, Some(Entry::Submodule(_)))) {
        let folder = edit.work_dir.join(&gone.path);
        if changes.iter().any(|change| change.path == folder && change.old == Some(Entry::Dir)) {
            let path = folder.join(".git");
            changes.extend(file(sides.host(&path)?).map(|old| Change { path, old: Some(old), new: None }));
        }
    }
    Ok(())
}

impl Integration<'_> {
    /// Takes this repository's committed changes out of `changes`. Gives the paths of the uncommitted ones.
    pub(super) fn keep_uncommitted(&self, changes: &mut Vec<Change>) -> Result<Vec<RelPath>> {
        let folder = &self.result.path;
        let tip = self.result.state.head.commit.filter(|tip| self.repo.has(*tip));
        let tip = Lookup::new(self.repo, self.repo.tree_of(tip)?);
        let repos = self.planning.saved.repos.iter().map(|repo| &repo.path);
        let inner: Vec<_> = repos.filter(|path| *path != folder && path.starts_with(folder)).collect();
        let (mut kept, mut uncommitted) = (Vec::new(), Vec::new());
        for change in changes.drain(..) {
            let is_inner = inner.iter().any(|repo| change.path.starts_with(repo));
            let Some(path) = change.path.strip_prefix(folder).filter(|path| !path.is_root() && !is_inner) else {
                kept.push(change);
                continue;
            };
            let (committed, new) = (on_disk(tip.entry(&path)?), file(change.new));
            if file(change.old) != new && !self.is_checkout_of(committed, new, &change.path)? {
                uncommitted.push(change.path.clone());
                if self.choices.policy_for(&change.path) != Policy::Host {
                    kept.push(Change { old: committed, new, path: change.path });
                }
            }
        }
        *changes = kept;
        Ok(uncommitted)
    }

    /// Measures `changes` from the commit `base` in place of `staged`, the one that the baseline has checked out.
    ///
    /// `tree` is the baseline's, and is changed to match.
    pub(super) fn measure_from(
        &self,
        staged: Digest,
        base: Digest,
        tree: &mut Snapshot,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let mut all: BTreeMap<_, _> = changes.drain(..).map(|change| (change.path.clone(), change)).collect();
        let [base, staged] = [base, staged].map(|commit| self.repo.tree_of(Some(commit)));
        for between in self.repo.diff(base?, staged?, self.limits())? {
            let path = self.result.path.join(&between.path);
            let (then, host) = (self.sides.base(&path)?, self.sides.host(&path)?);
            let new = all.get(&path).map_or(then, |change| change.new);
            // A file that was not as committed stays measured from what it was.
            if !self.is_checkout_of(on_disk(between.new), file(then), &path)? {
                continue;
            }
            let old = match on_disk(between.old) {
                None => between.old.map(|_| Entry::Dir),
                committed if self.is_checkout_of(committed, host, &path)? => host,
                committed => committed,
            };
            if let Some(content) = new.and_then(Entry::content).filter(|_| new == then && new != host) {
                // The result holds only what changed since the baseline.
                let Some(bytes) = self.contents.read(&path, content, u64::MAX)? else { continue };
                self.contents.keep(bytes);
            }
            tree.set(path.clone(), old.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN }));
            all.insert(path.clone(), Change { path, old, new });
        }
        changes.extend(all.into_values().filter(|change| change.old != change.new));
        Ok(())
    }

    /// Whether a working file is its committed entry, allowing for line-ending conversion and LFS.
    fn is_checkout_of(&self, committed: Option<Entry>, working: Option<Entry>, path: &RelPath) -> Result<bool> {
        let (Some(Entry::File(blob, mode)), Some(Entry::File(digest, working_mode))) = (committed, working) else {
            return Ok(committed == working);
        };
        let is_lfs =
            || self.repo.lfs_pointer(blob).is_some_and(|pointer| self.contents.is_lfs_content(&pointer, digest));
        let converts = |bytes: Vec<u8>| Digest::of(&bytes.replace("\r\n", "\n")) == blob;
        Ok(mode == working_mode && (blob == digest || is_lfs() || self.sides.read(path, digest)?.is_some_and(converts)))
    }
}
