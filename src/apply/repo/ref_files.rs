//! Loose and packed refs, in Git's own formats.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bstr::ByteSlice;

use super::batch::Batch;
use super::layout::{self, GitFolders};
use super::reflog;
use super::store::{RefStore, Refs, obstructs};
use crate::apply::journal::{RepoRecord, is_ref_name};
use crate::apply::{RefEdit, RefTarget};
use crate::error::{Error, Reason, Result};
use crate::git::packed_refs;
use crate::tree::{Digest, printable};

pub(super) struct FileStore<'a> {
    pub(super) layout: &'a GitFolders<'a>,
}

impl RefStore for FileStore<'_> {
    fn folders(&self, edits: &[RefEdit]) -> BTreeSet<PathBuf> {
        let mut folders = BTreeSet::new();
        for edit in edits.iter().filter(|edit| is_ref_name(&edit.name)) {
            let base = self.layout.base(&edit.name);
            folders.extend(layout::folders_above(base, &edit.name));
            if edit.moves() {
                folders.extend(layout::folders_above(base, &layout::log_name(&edit.name)));
                folders.insert(self.layout.git_dir.join("logs"));
            }
        }
        folders
    }

    fn guarded(&self, edits: &[RefEdit]) -> Vec<PathBuf> {
        let packed = edits.iter().any(RefEdit::deletes).then(|| self.layout.packed_refs());
        edits.iter().map(|edit| self.layout.loose(&edit.name)).chain(packed).collect()
    }

    fn read(&self) -> Result<Box<dyn Refs + '_>> {
        Ok(Box::new(RefFiles::read(self.layout)?))
    }

    fn stage(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()> {
        reflog::append(batch, &record.logs, record.edit.new_reflogs)?;
        RefFiles::read(self.layout)?.stage(batch, &record.edit.refs)
    }

    fn stage_rollback(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()> {
        reflog::retract(batch, &record.logs)?;
        let refs = RefFiles::read(self.layout)?;
        refs.stage(batch, &refs.reversible(&record.edit.refs)?)
    }

    /// The logs of deleted refs wait for the commit, so that a rollback has none to bring back.
    fn after_commit(&self, edits: &[RefEdit]) -> Result<()> {
        if !edits.iter().any(RefEdit::deletes) {
            return Ok(());
        }
        let refs = self.read()?;
        for edit in edits.iter().filter(|edit| edit.deletes()) {
            if refs.get(&edit.name)?.is_none() {
                self.layout.remove(&self.layout.log(&edit.name))?;
            }
        }
        Ok(())
    }

    fn tidy(&self, edits: &[RefEdit], _: &str) -> Result<()> {
        edits.iter().try_for_each(|edit| self.layout.prune(&edit.name))
    }
}

struct RefFiles<'a> {
    layout: &'a GitFolders<'a>,
    packed_file: Vec<u8>,
    /// Parsed only if some ref is not loose.
    packed: OnceCell<BTreeMap<Vec<u8>, Digest>>,
}

impl<'a> RefFiles<'a> {
    fn read(layout: &'a GitFolders<'a>) -> Result<Self> {
        let (packed_file, _) = layout.read(&layout.packed_refs())?.unwrap_or_default();
        Ok(Self { layout, packed_file, packed: OnceCell::new() })
    }

    fn packed(&self) -> &BTreeMap<Vec<u8>, Digest> {
        let parse = |line| packed_line(line).map(|(name, id)| (name.to_vec(), id));
        self.packed.get_or_init(|| self.packed_file.lines().filter_map(parse).collect())
    }

    fn stage(&self, batch: &mut Batch, edits: &[RefEdit]) -> Result<()> {
        let mut deleted = BTreeSet::new();
        for edit in edits.iter().filter(|edit| edit.moves()) {
            let path = self.layout.loose(&edit.name);
            match &edit.new {
                Some(RefTarget::Commit(id)) => batch.put(path, format!("{id}\n").as_bytes())?,
                Some(RefTarget::Branch(name)) => batch.put(path, &[b"ref: ", &name[..], b"\n"].concat())?,
                None => {
                    batch.delete(path);
                    deleted.insert(&edit.name[..]);
                }
            }
        }
        if deleted.iter().any(|name| self.packed().contains_key(*name)) {
            let is_deleted = |line: &[u8]| packed_line(line).is_some_and(|(name, _)| deleted.contains(name));
            batch.put(self.layout.packed_refs(), &packed_refs::without(&self.packed_file, is_deleted))?;
        }
        Ok(())
    }
}

impl Refs for RefFiles<'_> {
    fn get(&self, name: &[u8]) -> Result<Option<RefTarget>> {
        let Some((bytes, _)) = self.layout.read(&self.layout.loose(name))? else {
            return Ok(self.packed().get(name).copied().map(RefTarget::Commit));
        };
        let target = match bytes.trim_ascii().strip_prefix(b"ref:") {
            Some(branch) => Some(RefTarget::Branch(branch.trim_ascii().to_vec())),
            None => Digest::from_hex(bytes.trim_ascii()).map(RefTarget::Commit),
        };
        target.map(Some).ok_or_else(|| Error::new(Reason::Git, format!("the ref {} is damaged", printable(name))))
    }

    fn is_obstructed(&self, name: &[u8]) -> bool {
        obstructs(self.packed(), name)
    }
}

fn packed_line(line: &[u8]) -> Option<(&[u8], Digest)> {
    let (id, name) = line.split_once_str(" ")?;
    Some((name.trim_ascii_end(), Digest::from_hex(id)?))
}
