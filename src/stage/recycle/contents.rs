//! Which of a spare's paths are still as its inventory says.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;

use crate::control::Control;
use crate::disk::Root;
use crate::error::Result;
use crate::tree::{Entry, Record, RelPath, Snapshot, Stamp, Stat};

/// One path of the inventory.
pub(super) struct Item {
    pub(super) path: RelPath,
    pub(super) record: Record,
    /// `None` unless its stamp holds. A folder's stamp covers its names, but not what they hold.
    pub(super) stat: Option<Stat>,
}

impl Item {
    /// Its row in the list of the sandbox that it has moved to.
    pub(super) fn as_row(&self) -> (&[u8], Record) {
        let sandbox = self.stat.map_or(Stamp::UNKNOWN, |stat| stat.stamp());
        (self.path.as_bytes(), Record { sandbox, ..self.record })
    }
}

pub(super) struct Contents {
    /// Sorted by folder and then by name, as in a manifest.
    pub(super) items: Vec<Item>,
    /// The places in `items` of each folder's entries.
    folders: HashMap<RelPath, Range<usize>>,
}

impl Contents {
    /// Takes one stat of each path in `tree`, and lists no folder.
    pub(super) fn survey(root: &Root, tree: &Snapshot, control: &Control) -> Result<Self> {
        let mut paths = tree.folders();
        paths.sort_unstable();
        let survey = |folder: &RelPath| {
            control.beat();
            control.check().map(|()| items_in(root, folder, tree))
        };
        let surveyed: Vec<_> = paths.par_iter().map(survey).collect::<Result<_>>()?;
        let mut contents = Self { items: Vec::with_capacity(tree.size_hint()), folders: HashMap::new() };
        for (folder, items) in paths.into_iter().zip(surveyed) {
            let start = contents.items.len();
            contents.items.extend(items);
            contents.folders.insert(folder, start..contents.items.len());
        }
        Ok(contents)
    }

    /// The places of the entries of `folder`.
    pub(super) fn children(&self, folder: &RelPath) -> Range<usize> {
        self.folders.get(folder).cloned().unwrap_or_default()
    }

    pub(super) fn place_of(&self, path: &RelPath) -> Option<usize> {
        let siblings = self.children(&path.parent());
        let start = siblings.start;
        self.items[siblings].binary_search_by(|item| item.path.cmp(path)).ok().map(|offset| start + offset)
    }
}

fn items_in(root: &Root, folder: &RelPath, tree: &Snapshot) -> Vec<Item> {
    let dir = root.dir(folder).ok();
    let item = |(name, record): (&[u8], Record)| {
        let stat = dir.as_ref().and_then(|dir| dir.stat(name).ok()?);
        let holds = |stat: &Stat| stat.full_stamp() == record.sandbox && stat.is_dir() == (record.entry == Entry::Dir);
        Item { path: folder.join(name), record, stat: stat.filter(holds) }
    };
    tree.children(folder).into_iter().map(item).collect()
}
