//! Merging the host's files with the sandbox's, for the sandbox.

use std::collections::BTreeMap;

use super::unstamped;
use crate::error::Result;
use crate::merge::{self, Choices, ConflictKind, Driver, Origin, PathConflict, Plan, Policy, Sides, file};
use crate::plan::{Contents, Planning, WorkingFiles};
use crate::store::{Handback, UnmarkedConflict};
use crate::tree::{Change, Digest, Entry, RelPath, Snapshot};

/// What the sandbox is to hold.
pub(crate) struct SandboxMerge {
    pub(crate) tree: Snapshot,
    /// From the host's files to `tree`.
    pub(crate) plan: Plan,
    /// All of it but the merges of commits.
    pub(crate) handback: Handback,
}

/// The host as far as it may travel. Nothing else of it is read, so no ignored file can enter the merge.
struct OfferedFiles<'a> {
    files: WorkingFiles<'a>,
    host: Snapshot,
    changes: &'a [Change],
}

impl Planning<'_> {
    /// Merges the result with the host's `changes` to the baseline, whose content must be among the base bytes.
    pub(crate) fn merge_for_sandbox(&self, changes: &[Change], contents: &Contents) -> Result<SandboxMerge> {
        let host = with_changes(&self.baseline.tree, changes);
        let sides = OfferedFiles { files: self.working_files(&self.baseline.tree, contents), host, changes };
        let beside = self.record.settings.choices(&self.record.id)?.beside;
        let mut choices = Choices { policy: Policy::Hold, by_path: BTreeMap::new(), beside };
        let marked = merge::plan(&self.saved.changes, &sides, &choices)?;

        // Where markers cannot show a conflict, the sandbox's version stays in its place, as it does in Git.
        let mut handback = Handback::default();
        for PathConflict { path, kind, .. } in &marked.conflicts {
            if marked.origins.get(path) == Some(&Origin::Marked) {
                handback.marked.insert(path.clone());
            } else if keeps_sandbox_version(*kind) && !marked.origins.contains_key(path) {
                choices.by_path.insert(path.clone(), Policy::Sandbox);
            }
        }
        let mut plan = merge::plan(&self.saved.changes, &sides, &choices)?;
        plan.conflicts = marked.conflicts;
        let tree = with_changes(&sides.host, &plan.changes);
        for path in choices.by_path.into_keys() {
            if let (Some(_), Some(sandbox)) = (file(sides.host.entry(&path)), file(tree.entry(&path))) {
                let base = self.baseline.tree.entry(&path);
                handback.unmarked.insert(path, UnmarkedConflict { base, sandbox });
            }
        }
        for path in self.working_markers(contents)? {
            if handback.marked.insert(path.clone()) {
                plan.conflicts.push(PathConflict { path, kind: ConflictKind::Unresolved, policy: Policy::Hold });
            }
        }
        Ok(SandboxMerge { tree, plan, handback })
    }
}

fn keeps_sandbox_version(kind: ConflictKind) -> bool {
    use ConflictKind::{Binary, BothAdded, DeletedOnHost, Link};
    matches!(kind, Binary | BothAdded | DeletedOnHost | Link)
}

fn with_changes(tree: &Snapshot, changes: &[Change]) -> Snapshot {
    let mut changed = tree.clone();
    for change in changes {
        changed.set(change.path.clone(), change.new.map(unstamped));
    }
    changed
}

impl Sides for OfferedFiles<'_> {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.files.base(path)
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        self.files.base_children(folder)
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        Ok(if path.is_root() { Some(Entry::Dir) } else { self.host.entry(path) })
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        let children = self.host.children(folder).into_iter().filter(|(name, _)| !name.is_empty());
        Ok(children.map(|(name, _)| folder.join(name)).collect())
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        let below = self.changes.iter().filter(|change| change.path.starts_with(folder));
        let of_files = below.map(|change| Change { old: file(change.old), new: file(change.new), ..change.clone() });
        Ok(of_files.filter(|change| change.old.is_some() != change.new.is_some()).collect())
    }

    fn size(&self, path: &RelPath, content: Digest) -> Result<Option<u64>> {
        self.files.size(path, content)
    }

    fn read(&self, path: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        self.files.read(path, content)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        self.files.keep(bytes)
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        self.files.driver(path)
    }
}
