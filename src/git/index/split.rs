//! A split index lists only how it differs from a shared one, which never changes.

use std::collections::BTreeMap;

use super::IndexError::{self, Damaged};
use super::record::LINK;
use super::write::Writer;
use super::{Index, Slot, bitmap};
use crate::tree::Digest;

/// The file `sharedindex.ID`.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) id: Digest,
    pub(super) index: Index,
}

impl Index {
    /// The name of the shared index that this one rests on.
    pub(super) fn shared_id(&self) -> Option<Digest> {
        let id = self.format.take_id(&mut &self.bytes[self.link.clone()?])?;
        (id != self.format.zero()).then_some(id)
    }

    /// The bytes of the one index that this and `shared` stand for.
    pub(super) fn joined(&self, shared: &Index) -> Result<Vec<u8>, IndexError> {
        let (deleted, replaced) = self.link_bitmaps(shared.slots.len()).ok_or(Damaged)?;
        // The records that replace others come first, and have no paths of their own.
        let (replacing, added) = self.slots.split_at_checked(replaced.len()).ok_or(Damaged)?;
        let mut records: Vec<_> = shared.slots.iter().map(|slot| Some(shared.fixed(slot))).collect();
        for (place, slot) in replaced.into_iter().zip(replacing) {
            records[place] = Some(self.fixed(slot).for_path(shared.path(&shared.slots[place])));
        }
        for place in deleted {
            records[place] = None;
        }
        let kept = shared.slots.iter().zip(records).filter_map(|(slot, fixed)| Some((shared.path(slot), fixed?)));
        let all = kept.chain(added.iter().map(|slot| (self.path(slot), self.fixed(slot))));
        let sorted: BTreeMap<_, _> = all.map(|(path, fixed)| ((path, fixed.stage()), fixed)).collect();
        let mut out = Writer::new(self.version, self.format, shared.bytes.len() + self.bytes.len());
        for ((path, _), fixed) in &sorted {
            out.record(fixed, path);
        }
        Ok(self.close(out, []))
    }

    /// The places of the shared records that are deleted, and of those that are replaced.
    fn link_bitmaps(&self, limit: usize) -> Option<(Vec<usize>, Vec<usize>)> {
        let mut rest = self.bytes[self.link.clone()?].get(self.format.id_length()..)?;
        if rest.is_empty() {
            return Some(Default::default());
        }
        Some((bitmap::take(&mut rest, limit)?, bitmap::take(&mut rest, limit)?))
    }

    /// The bytes of this index as a difference from `shared`. A changed record is deleted there, and added here.
    pub(super) fn split_from(&self, shared: &Shared) -> Vec<u8> {
        let base = &shared.index;
        let mut is_shared = vec![false; self.slots.len()];
        let mut deleted = Vec::new();
        for (place, slot) in base.slots.iter().enumerate() {
            let is_same = |own: &Slot| self.fixed(own).as_bytes() == base.fixed(slot).as_bytes();
            match self.stages(base.path(slot)).find(|&own| is_same(&self.slots[own])) {
                Some(own) => is_shared[own] = true,
                None => deleted.push(place),
            }
        }
        let mut out = Writer::new(self.version, self.format, 0);
        for (slot, _) in self.slots.iter().zip(is_shared).filter(|(_, is_shared)| !is_shared) {
            out.record(&self.fixed(slot), self.path(slot));
        }
        let mut link = shared.id.as_bytes().to_vec();
        bitmap::push(&mut link, &deleted);
        bitmap::push(&mut link, &[]);
        out.extension(LINK, &link);
        self.close(out, [])
    }
}
