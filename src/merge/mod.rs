//! The three-way planner: (base, host, sandbox) to a plan or conflicts.
//!
//! It is pure. Working files, commits, the index and `undo` each give it their own [`Sides`].

mod content;
mod folders;
mod layout;
mod links;
mod renames;
pub(crate) mod similarity;
#[cfg(test)]
mod tests;
pub(crate) mod text;

use std::collections::BTreeMap;

pub(crate) use crate::choices::Policy;
use crate::error::Result;
pub(crate) use crate::report::ConflictKind;
use crate::tree::{Change, Digest, Entry, RelPath};
pub(crate) use links::escaping_links;
pub(crate) use renames::find_renames;

/// How a path's attributes say to merge it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    Text,
    Union,
    Binary,
}

/// Something that the host has at a name, though it has no entry there.
pub(crate) enum Obstacle {
    /// A pipe, socket or device.
    Special,
    /// Another spelling of the name.
    Spelling(RelPath),
}

/// Everything that the planner may ask about the three trees.
pub(crate) trait Sides {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>>;
    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>>;
    /// `None` also when a folder above `path` is not a folder.
    fn host(&self, path: &RelPath) -> Result<Option<Entry>>;
    /// Every name in a host folder, in scope or not.
    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>>;
    /// The files that the host added or removed below `folder`. This may be costly: only the rename search asks.
    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>>;
    /// The size of content that any side has, the host at `path`.
    fn size(&self, path: &RelPath, content: Digest) -> Result<Option<u64>>;
    /// That content's bytes, or `None` if it is too large to merge or no longer to be had.
    fn read(&self, path: &RelPath, content: Digest) -> Result<Option<Vec<u8>>>;
    /// Stores merged bytes for the plan to name.
    fn keep(&self, bytes: Vec<u8>) -> Result<Digest>;
    fn driver(&self, path: &RelPath) -> Result<Driver>;

    /// Whether the host has a file or link at `path`, found without reading it.
    fn host_has(&self, path: &RelPath) -> Result<bool> {
        Ok(file(self.host(path)?).is_some())
    }

    /// The later of two submodule commits, if one contains the other.
    fn newer_submodule(&self, _path: &RelPath, _host: Digest, _sandbox: Digest) -> Option<Digest> {
        None
    }

    fn obstacle(&self, _path: &RelPath) -> Result<Option<Obstacle>> {
        Ok(None)
    }

    /// A key that colliding names share, on a host where names can collide.
    fn folded(&self, _path: &RelPath) -> Option<Vec<u8>> {
        None
    }
}

/// The caller's answers to conflicts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    pub(crate) policy: Policy,
    /// Policies for single files or folders. The innermost one counts.
    pub(crate) by_path: BTreeMap<RelPath, Policy>,
    /// Appended to the name of a version that lands beside the host's.
    pub(crate) beside: String,
}

impl Choices {
    pub(crate) fn policy_for(&self, path: &RelPath) -> Policy {
        let named = self.by_path.iter().rev().find(|(folder, _)| path.starts_with(folder));
        named.map_or(self.policy, |(_, policy)| *policy)
    }

    /// The same choices, for paths relative to `folder`.
    pub(crate) fn inside(&self, folder: &RelPath) -> Self {
        let by_path = self.by_path.iter().filter_map(|(path, policy)| Some((path.strip_prefix(folder)?, *policy)));
        Self { policy: self.policy_for(folder), by_path: by_path.collect(), beside: self.beside.clone() }
    }
}

/// A conflict, and the policy that met it. Under [`Policy::Hold`] it is open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PathConflict {
    pub(crate) path: RelPath,
    pub(crate) kind: ConflictKind,
    pub(crate) policy: Policy,
}

/// How a planned file came about, where it is not simply the sandbox's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Merged,
    Marked,
}

/// What to do to the host. With open conflicts, it is what [`Policy::Markers`] would do, and is only for show.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// From the host's entry to the merged one, sorted by path.
    pub(crate) changes: Vec<Change>,
    pub(crate) origins: BTreeMap<RelPath, Origin>,
    pub(crate) conflicts: Vec<PathConflict>,
    /// The host's own paths inside folders that the sandbox deleted.
    pub(crate) spared: Vec<RelPath>,
    /// The names under which the sandbox's files and folders land beside the host's.
    pub(crate) beside: Vec<RelPath>,
    /// The versions of each file whose conflict is left to Git.
    pub(crate) versions: BTreeMap<RelPath, Versions>,
}

/// One path's three versions. A folder counts as no file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Versions {
    pub(crate) base: Option<Entry>,
    pub(crate) host: Option<Entry>,
    pub(crate) sandbox: Option<Entry>,
}

struct Planner<'a> {
    sides: &'a dyn Sides,
    choices: &'a Choices,
    /// Paths still to be decided.
    open: BTreeMap<RelPath, Versions>,
    /// The file that each decided path should hold, where that is not the host's.
    files: BTreeMap<RelPath, Option<Entry>>,
    /// The sandbox's versions that land beside the host's.
    beside: Vec<(RelPath, Entry)>,
    plan: Plan,
}

/// Merges the sandbox's `changes` to the base into the host. Only those paths, and the folders above them, are read.
pub(crate) fn plan(changes: &[Change], sides: &dyn Sides, choices: &Choices) -> Result<Plan> {
    let mut planner = Planner {
        sides,
        choices,
        open: BTreeMap::new(),
        files: BTreeMap::new(),
        beside: Vec::new(),
        plan: Plan::default(),
    };
    for change in changes.iter().filter(|change| file(change.old) != file(change.new)) {
        let host = file(sides.host(&change.path)?);
        planner.open.insert(change.path.clone(), Versions { base: file(change.old), host, sandbox: file(change.new) });
    }
    planner.follow_renames(changes)?;
    for (path, versions) in std::mem::take(&mut planner.open) {
        planner.decide(&path, versions)?;
    }
    planner.lay_out(changes)?;
    planner.plan.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
    planner.plan.conflicts.dedup_by(|a, b| a.path == b.path);
    planner.note_versions(changes)?;
    Ok(planner.plan)
}

/// The entry, unless it is a folder.
pub(crate) fn file(entry: Option<Entry>) -> Option<Entry> {
    entry.filter(|entry| *entry != Entry::Dir)
}

impl Planner<'_> {
    /// Keeps in the plan the three versions of each conflict that is left to Git, and of no other path.
    fn note_versions(&mut self, changes: &[Change]) -> Result<()> {
        let mut decided = std::mem::take(&mut self.plan.versions);
        for PathConflict { path, .. } in self.plan.conflicts.iter().filter(|conflict| conflict.policy == Policy::Git) {
            let versions = match decided.remove(path) {
                Some(versions) => versions,
                None => {
                    let base = file(self.sides.base(path)?);
                    let change = changes.iter().find(|change| change.path == *path);
                    let sandbox = change.map_or(base, |change| file(change.new));
                    Versions { base, host: file(self.sides.host(path)?), sandbox }
                }
            };
            if versions.base.or(versions.host).or(versions.sandbox).is_some() {
                self.plan.versions.insert(path.clone(), versions);
            }
        }
        Ok(())
    }

    /// Records a conflict, and gives the policy that decides it.
    fn conflict(&mut self, path: &RelPath, kind: ConflictKind) -> Policy {
        let policy = self.choices.policy_for(path);
        self.plan.conflicts.push(PathConflict { path: path.clone(), kind, policy });
        policy
    }
}
