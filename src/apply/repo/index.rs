//! The index, edited entry by entry.

use std::collections::HashMap;

use super::batch::Batch;
use super::layout::GitFolders;
use crate::apply::prepare::Prepared;
use crate::apply::{RepoEdit, StagesEdit};
use crate::disk::Root;
use crate::error::{Error, Reason, Result};
use crate::git::Repo;
use crate::git::index::{Index, IndexEdit, IndexEntry, IndexError, Stages};
use crate::tree::{Change, Entry, RelPath, Stat, Time};

/// The index as it was read under its lock.
pub(super) struct IndexFile {
    index: Index,
    written: Time,
}

impl IndexFile {
    /// The ids in `edit` tell the format of the index's own.
    pub(super) fn read(layout: &GitFolders, edit: &RepoEdit) -> Result<Self> {
        let stages = edit.unmerged.iter().flat_map(|edit| edit.old.entries().chain(edit.new.entries()));
        let changed = edit.index.iter().filter_map(|change| change.new.or(change.old));
        let format = match changed.chain(stages.map(|(_, entry)| entry)).find_map(|entry| entry.format()) {
            Some(format) => format,
            None => open_repo(layout)?.object_format(),
        };
        let Some((bytes, stat)) = layout.read(&layout.index())? else {
            return Ok(Self { index: Index::empty(format), written: Time::default() });
        };
        let index = match Index::parse(bytes, format) {
            Ok(index) => index,
            Err(IndexError::Split | IndexError::Sparse) => open_repo(layout)?.index()?,
            Err(error) => return Err(Error::new(Reason::Git, format!("cannot read Git's index: {error}"))),
        };
        Ok(Self { index, written: stat.mtime })
    }

    pub(super) fn get(&self, path: &RelPath) -> Option<Entry> {
        self.index.get(path)
    }

    pub(super) fn stages_of(&self, path: &RelPath) -> Stages {
        self.index.stages_of(path)
    }

    /// A path that is not as `edit` expects it.
    pub(super) fn first_difference<'e>(&self, edit: &'e RepoEdit) -> Option<&'e RelPath> {
        let changed = edit.index.iter().find(|change| self.get(&change.path) != change.old);
        let unmerged = edit.unmerged.iter().find(|edit| self.stages_of(&edit.path) != edit.old);
        changed.map(|change| &change.path).or(unmerged.map(|edit| &edit.path))
    }

    /// Entries whose working file matches get its stat, so that `git status` need not read the file.
    pub(super) fn stage(
        &self,
        batch: &mut Batch,
        root: &Root,
        work_dir: &RelPath,
        changes: &[Change],
        unmerged: &[StagesEdit],
        written: &[Prepared],
    ) -> Result<()> {
        if changes.is_empty() && unmerged.is_empty() {
            return Ok(());
        }
        let written: HashMap<_, _> =
            written.iter().filter_map(|it| Some((&it.step.path, (it.step.action.incoming()?, it.written?)))).collect();
        let mut edits = root.disk().map_files(changes, |change| {
            let path = work_dir.join(&change.path);
            let stat = change.new.and_then(|entry| stat_if_holding(root, &path, entry, written.get(&path)));
            Ok::<_, Error>(IndexEdit {
                path: change.path.clone(),
                entry: change.new,
                stat,
                is_left_out: false,
                conflict: None,
            })
        })?;
        edits.extend(unmerged.iter().map(|StagesEdit { path, new, .. }| IndexEdit {
            path: path.clone(),
            entry: new.merged,
            stat: None,
            is_left_out: false,
            conflict: new.is_unmerged().then_some(*new),
        }));
        mark_left_out(batch.layout, root, work_dir, &mut edits)?;
        // A newer index would vouch for these, so each is checked, as Git does when it writes one.
        let suspects = self.index.suspects(self.written);
        let distrusted = root.disk().map_files(&suspects, |item| {
            Ok::<_, Error>((self.is_intact(root, work_dir, item) != Some(true)).then_some(item.path))
        })?;
        batch.put(batch.layout.index(), &self.index.splice(&edits, &distrusted.into_iter().flatten().collect()))
    }

    /// Whether the working file still holds its entry; `None` if that cannot be found out.
    fn is_intact(&self, root: &Root, work_dir: &RelPath, item: &IndexEntry) -> Option<bool> {
        let within = RelPath::new(item.path).ok()?;
        let path = work_dir.join(&within);
        let stat = root.stat(&path).ok()??;
        let is_older = stat.ctime < self.written && self.index.has_stat(&within, &stat);
        Some(is_older || root.holds(&path, &stat, item.entry).ok()?)
    }
}

fn open_repo(layout: &GitFolders) -> Result<Repo> {
    Repo::open_at(&layout.git_dir, &layout.git_dir)
}

/// Keeps the files that a sparse checkout leaves out from showing as deleted.
fn mark_left_out(layout: &GitFolders, root: &Root, work_dir: &RelPath, edits: &mut [IndexEdit]) -> Result<()> {
    if !layout.git_dir.join("info/sparse-checkout").exists() {
        return Ok(());
    }
    let Some(checkout) = open_repo(layout)?.sparse_checkout() else { return Ok(()) };
    for edit in edits.iter_mut().filter(|edit| edit.entry.is_some() && checkout.leaves_out(&edit.path)) {
        edit.is_left_out = matches!(root.stat(&work_dir.join(&edit.path)), Ok(None));
    }
    Ok(())
}

/// An error only costs Git a read, so it is not passed on.
fn stat_if_holding(root: &Root, path: &RelPath, entry: Entry, written: Option<&(Entry, Stat)>) -> Option<Stat> {
    entry.content()?;
    let stat = root.stat(path).ok()??;
    let is_held = match written {
        // The rename into place changed the ctime and nothing else.
        Some((ours, then)) if ours.format() == entry.format() && stat == (Stat { ctime: stat.ctime, ..*then }) => {
            *ours == entry
        }
        _ => root.holds(path, &stat, entry).ok()?,
    };
    is_held.then_some(stat)
}
