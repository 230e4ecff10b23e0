//! Fitting the decided files into the host's folders.

use std::collections::{BTreeMap, HashMap};

use super::{ConflictKind, Obstacle, Planner, Policy, file};
use crate::error::Result;
use crate::tree::{Change, Entry, RelPath, beneath, is_reserved};

/// The longest name that common file systems take.
const NAME_MAX: usize = 255;

/// The host as the plan will leave it.
#[derive(Default)]
struct Layout {
    planned: BTreeMap<RelPath, Option<Entry>>,
    /// Where each of the sandbox's folders ended up; `None` if it was dropped.
    folders: HashMap<RelPath, Option<RelPath>>,
    /// The folded names that the plan creates.
    spellings: HashMap<Vec<u8>, RelPath>,
}

/// A new folder with something in it is made on the way to that, and not at all if that went elsewhere.
fn new_empty_folders(changes: &[Change]) -> Vec<RelPath> {
    let added: BTreeMap<_, _> = changes.iter().filter(|c| c.new.is_some()).map(|c| (c.path.clone(), c)).collect();
    let folders = added.values().filter(|change| change.new == Some(Entry::Dir) && change.old != change.new);
    folders.map(|change| change.path.clone()).filter(|path| beneath(&added, path).next().is_none()).collect()
}

impl Planner<'_> {
    pub(super) fn lay_out(&mut self, changes: &[Change]) -> Result<()> {
        let mut layout = Layout::default();
        let (gone, mut arriving): (BTreeMap<_, _>, BTreeMap<_, _>) =
            std::mem::take(&mut self.files).into_iter().partition(|(_, entry)| entry.is_none());
        layout.planned = gone;

        self.remove_folders(&mut layout, changes)?;
        arriving.extend(new_empty_folders(changes).into_iter().map(|path| (path, Some(Entry::Dir))));
        for (path, entry) in arriving.into_iter().filter_map(|(path, entry)| Some((path, entry?))) {
            if let Some(folder) = self.folder_for(&mut layout, &path)? {
                self.place(&mut layout, folder.join(path.name()), entry)?;
            }
        }
        for (path, entry) in std::mem::take(&mut self.beside) {
            if let Some(folder) = self.folder_for(&mut layout, &path)? {
                self.place_beside(&mut layout, &folder.join(path.name()), entry)?;
            }
        }

        for (path, new) in layout.planned {
            let old = self.sides.host(&path)?;
            if old != new {
                self.plan.changes.push(Change { path, old, new });
            }
        }
        Ok(())
    }

    /// Removes the folders that the sandbox did, from the inside out, but for those in which the host keeps something.
    fn remove_folders(&mut self, layout: &mut Layout, changes: &[Change]) -> Result<()> {
        let mut removed: Vec<_> = changes.iter().filter(|c| c.old == Some(Entry::Dir) && c.new != c.old).collect();
        removed.sort_by(|a, b| b.path.cmp(&a.path));
        for Change { path, new, .. } in &removed {
            if self.sides.host(path)? != Some(Entry::Dir) {
                continue;
            }
            let mut staying = self.sides.host_children(path)?;
            staying.retain(|child| layout.planned.get(child) != Some(&None));
            if staying.is_empty() {
                layout.planned.insert(path.clone(), None);
            } else if new.is_none() {
                for child in staying {
                    if self.sides.base(&child)?.is_none() {
                        self.plan.spared.push(child);
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes the folders above `path`, and gives the one that it goes into.
    fn folder_for(&mut self, layout: &mut Layout, path: &RelPath) -> Result<Option<RelPath>> {
        let mut current = RelPath::ROOT;
        for folder in path.ancestors() {
            if !layout.folders.contains_key(&folder) {
                let placed = self.place(layout, current.join(folder.name()), Entry::Dir)?;
                layout.folders.insert(folder.clone(), placed);
            }
            match layout.folders.get(&folder) {
                Some(Some(placed)) => current = placed.clone(),
                _ => return Ok(None),
            }
        }
        Ok(Some(current))
    }

    /// Puts `entry` at `path` if it fits, else does what the policy says. Gives the path that it took.
    fn place(&mut self, layout: &mut Layout, path: RelPath, entry: Entry) -> Result<Option<RelPath>> {
        let present = self.planned_at(layout, &path)?;
        let obstacle = match present {
            None => self.obstacle(layout, &path)?,
            Some(Entry::Dir) if entry != Entry::Dir && self.holds_nothing_new(layout, &path)? => {
                self.clear(layout, &path)?;
                None
            }
            Some(present) => ((present == Entry::Dir) != (entry == Entry::Dir)).then_some(ConflictKind::FileAndFolder),
        };
        if let Some(kind) = obstacle {
            match self.conflict(&path, kind) {
                Policy::Host => return Ok(None),
                Policy::Sandbox if present.is_some() && self.clear(layout, &path)? => {}
                _ => return self.place_beside(layout, &path, entry).map(Some),
            }
        }
        if present.is_none() {
            layout.spellings.extend(self.sides.folded(&path).map(|key| (key, path.clone())));
        }
        layout.planned.insert(path.clone(), Some(entry));
        Ok(Some(path))
    }

    fn place_beside(&mut self, layout: &mut Layout, path: &RelPath, entry: Entry) -> Result<RelPath> {
        let mut count = 0u64;
        loop {
            count += 1;
            let suffix =
                if count == 1 { self.choices.beside.clone() } else { format!("{}-{count}", self.choices.beside) };
            let stem = &path.name()[..path.name().len().min(NAME_MAX.saturating_sub(suffix.len()))];
            let free = path.parent().join([stem, suffix.as_bytes()].concat());
            if self.planned_at(layout, &free)?.is_none() && self.obstacle(layout, &free)?.is_none() {
                layout.spellings.extend(self.sides.folded(&free).map(|key| (key, free.clone())));
                layout.planned.insert(free.clone(), Some(entry));
                self.plan.beside.push(free.clone());
                return Ok(free);
            }
        }
    }

    fn planned_at(&self, layout: &Layout, path: &RelPath) -> Result<Option<Entry>> {
        layout.planned.get(path).map_or_else(|| self.sides.host(path), |entry| Ok(*entry))
    }

    fn obstacle(&self, layout: &Layout, path: &RelPath) -> Result<Option<ConflictKind>> {
        if self.sides.folded(path).and_then(|key| layout.spellings.get(&key)).is_some_and(|other| other != path) {
            return Ok(Some(ConflictKind::NameCollision));
        }
        Ok(match self.sides.obstacle(path)? {
            Some(Obstacle::Special) => Some(ConflictKind::BothAdded),
            Some(Obstacle::Spelling(other)) if layout.planned.get(&other) != Some(&None) => {
                Some(ConflictKind::NameCollision)
            }
            _ => None,
        })
    }

    /// Whether the plan empties a host folder that was staged as a folder.
    fn holds_nothing_new(&self, layout: &Layout, folder: &RelPath) -> Result<bool> {
        let mut folders = vec![folder.clone()];
        while let Some(folder) = folders.pop() {
            if self.sides.base(&folder)? != Some(Entry::Dir) {
                return Ok(false);
            }
            for child in self.sides.host_children(&folder)? {
                match layout.planned.get(&child) {
                    Some(None) => {}
                    None if self.sides.host(&child)? == Some(Entry::Dir) => folders.push(child),
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    /// Plans to remove all that the host has at `path`, unless that includes something `undo` could not give back.
    fn clear(&self, layout: &mut Layout, path: &RelPath) -> Result<bool> {
        let mut deletions = Vec::new();
        let mut next = vec![path.clone()];
        while let Some(path) = next.pop() {
            let entry = self.sides.host(&path)?;
            if entry.is_none() || is_reserved(path.name()) {
                return Ok(false);
            }
            if file(entry).is_none() {
                next.extend(self.sides.host_children(&path)?);
            }
            deletions.push((path, None));
        }
        layout.planned.extend(deletions);
        Ok(true)
    }
}
