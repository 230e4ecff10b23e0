//! Loose and packed refs, in Git's own formats.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::batch::Batch;
use super::layout::GitFolders;
use crate::apply::journal::is_ref_name;
use crate::apply::{RefEdit, RefTarget};
use crate::error::{Error, Reason, Result};
use crate::tree::{Digest, printable};

/// How many symbolic refs Git follows.
const SYMBOLIC_DEPTH: usize = 5;

/// A repository's refs. Only those that are locked are sure to stay as they are read.
pub(super) struct RefFiles<'a> {
    layout: &'a GitFolders<'a>,
    packed_file: Vec<u8>,
    /// Parsed only if some ref is not loose.
    packed: OnceCell<BTreeMap<Vec<u8>, Digest>>,
}

impl<'a> RefFiles<'a> {
    pub(super) fn read(layout: &'a GitFolders<'a>) -> Result<Self> {
        let (packed_file, _) = layout.read(&layout.packed_refs())?.unwrap_or_default();
        Ok(Self { layout, packed_file, packed: OnceCell::new() })
    }

    fn packed(&self) -> &BTreeMap<Vec<u8>, Digest> {
        let parse = |line| packed_line(line).map(|(name, id)| (name.to_vec(), id));
        self.packed.get_or_init(|| self.packed_file.lines().filter_map(parse).collect())
    }

    pub(super) fn get(&self, name: &[u8]) -> Result<Option<RefTarget>> {
        let Some((bytes, _)) = self.layout.read(&self.layout.loose(name))? else {
            return Ok(self.packed().get(name).copied().map(RefTarget::Commit));
        };
        let target = match bytes.trim_ascii().strip_prefix(b"ref:") {
            Some(branch) => Some(RefTarget::Branch(branch.trim_ascii().to_vec())),
            None => Digest::from_hex(bytes.trim_ascii()).map(RefTarget::Commit),
        };
        target.map(Some).ok_or_else(|| Error::new(Reason::Git, format!("the ref {} is damaged", printable(name))))
    }

    /// Follows `target` to a commit. A ref that is in `edits` has the value that `side` picks.
    pub(super) fn resolve(
        &self,
        target: Option<&RefTarget>,
        edits: &[RefEdit],
        side: fn(&RefEdit) -> &Option<RefTarget>,
    ) -> Result<Option<Digest>> {
        let mut target = target.cloned();
        for _ in 0..SYMBOLIC_DEPTH {
            target = match target {
                Some(RefTarget::Commit(id)) => return Ok(Some(id)),
                Some(RefTarget::Branch(name)) if is_ref_name(&name) => edits
                    .iter()
                    .find(|edit| edit.name == name)
                    .map_or_else(|| self.get(&name), |e| Ok(side(e).clone()))?,
                _ => break,
            };
        }
        Ok(None)
    }

    /// Whether a packed ref has the name of one of this ref's folders, or lies below it.
    pub(super) fn packed_in_the_way(&self, name: &[u8]) -> bool {
        let below = [name, b"/"].concat();
        memchr::memchr_iter(b'/', name).any(|end| self.packed().contains_key(&name[..end]))
            || self.packed().range(below.clone()..).next().is_some_and(|(other, _)| other.starts_with(&below))
    }

    pub(super) fn stage(&self, batch: &mut Batch, edits: &[RefEdit]) -> Result<()> {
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
            batch.put(self.layout.packed_refs(), &without(&self.packed_file, &deleted))?;
        }
        Ok(())
    }
}

fn packed_line(line: &[u8]) -> Option<(&[u8], Digest)> {
    let (id, name) = line.split_once_str(" ")?;
    Some((name.trim_ascii_end(), Digest::from_hex(id)?))
}

fn without(packed: &[u8], names: &BTreeSet<&[u8]>) -> Vec<u8> {
    let (mut kept, mut dropping) = (Vec::with_capacity(packed.len()), false);
    for line in packed.lines_with_terminator() {
        // A `^` line gives the commit of the tag above it, and shares its fate.
        if !line.starts_with(b"^") {
            dropping = packed_line(line).is_some_and(|(name, _)| names.contains(name));
        }
        if !dropping {
            kept.extend(line);
        }
    }
    kept
}
