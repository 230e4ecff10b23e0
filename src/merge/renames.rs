//! Renames: carrying one side's edits to where the other side moved the file.

use std::collections::{BTreeMap, BTreeSet};

use super::content::Places;
use super::similarity::{self, Candidate, Which};
use super::{ConflictKind, Origin, Planner, Policy, Sides, Versions, file};
use crate::error::Result;
use crate::tree::{Change, Entry, RelPath};

/// Old path to new path and what it holds there.
pub(crate) type Renames = BTreeMap<RelPath, (RelPath, Entry)>;

/// A link that replaces a file is no edit of that file, and does not follow it.
fn is_same_kind(one: Entry, other: Entry) -> bool {
    std::mem::discriminant(&one) == std::mem::discriminant(&other)
}

/// Pairs removed files with added ones. Only sources that are `relevant` are worth comparing by content.
pub(crate) fn find_renames(
    sides: &dyn Sides,
    changes: &[Change],
    relevant: impl Fn(&RelPath) -> bool,
) -> Result<Renames> {
    let only = |has: fn(&Change) -> Option<Entry>, lacks: fn(&Change) -> Option<Entry>| -> Vec<_> {
        let one_sided = changes.iter().filter(|change| file(lacks(change)).is_none());
        one_sided.filter_map(|c| Some((&c.path, has(c)?, has(c)?.content()?))).collect()
    };
    let removed = only(|c| c.old, |c| c.new);
    let added = only(|c| c.new, |c| c.old);
    if added.is_empty() || !removed.iter().any(|(path, ..)| relevant(path)) {
        return Ok(Renames::new());
    }
    let [sources, targets] = [&removed, &added].map(|side| {
        let candidates = side.iter().map(|&(path, entry, content)| {
            let size = sides.size(path, content)?.unwrap_or(u64::from(u32::MAX));
            Ok(Candidate { path: path.as_bytes(), content, size, is_link: matches!(entry, Entry::Link(_)) })
        });
        candidates.collect::<Result<Vec<_>>>()
    });
    let read = |which| {
        let (path, _, digest) = match which {
            Which::Removed(at) => removed[at],
            Which::Added(at) => added[at],
        };
        sides.read(path, digest)
    };
    let pairs = similarity::pair(&sources?, &targets?, |at| relevant(removed[at].0), read)?;
    Ok(pairs.into_iter().map(|(from, to)| (removed[from].0.clone(), (added[to].0.clone(), added[to].1))).collect())
}

impl Planner<'_> {
    /// Rewrites the open paths so that a plain three-way decision respects renames.
    pub(super) fn follow_renames(&mut self, changes: &[Change]) -> Result<()> {
        let mut left_by_host = self.vacated_by_host(changes)?;
        let left_by_sandbox = self.vacated_by_sandbox()?;
        let mut ours = Renames::new();
        if !left_by_host.is_empty() || self.open.values().any(|v| v.base.is_some() && v.host.is_none()) {
            let changes = self.sides.host_changes(&RelPath::ROOT)?;
            left_by_host.forget_refilled(&changes);
            ours = find_renames(self.sides, &changes, |path| self.open.contains_key(path) || left_by_host.holds(path))?;
        }
        let host_touched = |path: &RelPath| self.open.get(path).is_some_and(|v| v.host != v.base);
        let theirs = find_renames(self.sides, changes, |path| host_touched(path) || left_by_sandbox.holds(path))?;

        self.flag_newcomers(&left_by_host, &ours);
        self.flag_newcomers(&left_by_sandbox, &theirs);
        for (from, (to, entry)) in &theirs {
            self.sandbox_renamed(from, to, *entry, ours.get(from))?;
        }
        for (from, (to, entry)) in ours.iter().filter(|(from, _)| !theirs.contains_key(*from)) {
            self.host_renamed(from, to, *entry)?;
        }
        self.flag_deletions_behind_links()
    }

    fn sandbox_renamed(
        &mut self,
        from: &RelPath,
        to: &RelPath,
        moved: Entry,
        ours: Option<&(RelPath, Entry)>,
    ) -> Result<()> {
        let Some(&Versions { base, host, .. }) = self.open.get(from) else { return Ok(()) };
        match (host, ours) {
            (Some(entry), _) if host == base || !is_same_kind(entry, moved) => {}
            (Some(host), _) => {
                self.carry(from, to, base, host, moved)?;
                self.open.insert(from.clone(), Versions { base: Some(host), host: Some(host), sandbox: None });
            }
            (None, Some((same, _))) if same == to => self.edit(to, |versions| versions.base = base),
            (None, Some((other, entry))) => match self.conflict(from, ConflictKind::Renamed) {
                Policy::Host => {
                    self.edit(to, |versions| versions.sandbox = None);
                    let entry = self.blend(Places { on_host: other, result: other }, base, *entry, moved)?;
                    self.replace(other, Some(entry))?;
                }
                Policy::Sandbox => {
                    self.carry(other, to, base, *entry, moved)?;
                    self.replace(other, None)?;
                }
                Policy::Hold | Policy::Markers | Policy::Git => {}
            },
            (None, None) => {
                if self.conflict(from, ConflictKind::DeletedOnHost) == Policy::Host {
                    self.edit(to, |versions| versions.sandbox = None);
                }
            }
        }
        Ok(())
    }

    fn host_renamed(&mut self, from: &RelPath, to: &RelPath, moved: Entry) -> Result<()> {
        let follows = |versions: &&Versions| versions.sandbox.is_none_or(|entry| is_same_kind(entry, moved));
        let Some(&Versions { base, sandbox, .. }) = self.open.get(from).filter(follows) else { return Ok(()) };
        self.open.remove(from);
        match sandbox {
            Some(edited) => {
                let entry = self.blend(Places { on_host: to, result: to }, base, moved, edited)?;
                self.plan.origins.entry(to.clone()).or_insert(Origin::Merged);
                self.replace(to, Some(entry))
            }
            None if self.conflict(from, ConflictKind::DeletedInSandbox) == Policy::Sandbox => self.replace(to, None),
            None => Ok(()),
        }
    }

    /// Brings the host's version at `from` into the sandbox's file at `to`.
    fn carry(&mut self, from: &RelPath, to: &RelPath, base: Option<Entry>, host: Entry, sandbox: Entry) -> Result<()> {
        let entry = self.blend(Places { on_host: from, result: to }, base, host, sandbox)?;
        self.plan.origins.entry(to.clone()).or_insert(Origin::Merged);
        self.edit(to, |versions| versions.sandbox = Some(entry));
        Ok(())
    }

    fn edit(&mut self, path: &RelPath, change: impl FnOnce(&mut Versions)) {
        if let Some(versions) = self.open.get_mut(path) {
            change(versions);
        }
    }

    /// Replaces a file that the host moved to `path`. If the sandbox also added that path, the two are still to decide.
    fn replace(&mut self, path: &RelPath, entry: Option<Entry>) -> Result<()> {
        let host = file(self.sides.host(path)?);
        if entry != host {
            self.files.insert(path.clone(), entry);
        }
        self.edit(path, |versions| versions.host = entry);
        Ok(())
    }

    /// A file that seems deleted on both sides lives on if the host put a link in place of its folder.
    fn flag_deletions_behind_links(&mut self) -> Result<()> {
        let gone = self.open.iter().filter(|(_, v)| v.base.is_some() && v.host.is_none() && v.sandbox.is_none());
        for folder in gone.flat_map(|(path, _)| path.ancestors()).collect::<BTreeSet<_>>() {
            if matches!(self.sides.host(&folder)?, Some(Entry::Link(_))) && !self.open.contains_key(&folder) {
                self.conflict(&folder, ConflictKind::FileAndFolder);
            }
        }
        Ok(())
    }
}
