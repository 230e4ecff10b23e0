//! Commits and the index, as the planner sees them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::integrate::{InnerPlans, Integration};
use crate::error::Result;
use crate::git::index::Index;
use crate::git::{Node, Repo, Tree};
use crate::merge::{Driver, Sides};
use crate::tree::{Change, Digest, Entry, RelPath};

/// Looks up paths in one Git tree, reading each folder once.
pub(super) struct TreeReader<'a> {
    repo: &'a Repo,
    root: Option<Digest>,
    folders: RefCell<HashMap<RelPath, Rc<Tree>>>,
}

impl<'a> TreeReader<'a> {
    pub(super) fn new(repo: &'a Repo, root: Option<Digest>) -> Self {
        Self { repo, root, folders: RefCell::default() }
    }

    /// `None` stands for no commit, whose tree is empty.
    pub(super) fn of_commit(repo: &'a Repo, commit: Option<Digest>) -> Result<Self> {
        Ok(Self::new(repo, repo.tree_of(commit)?))
    }

    /// Empty if `path` is no folder.
    fn folder(&self, path: &RelPath) -> Result<Rc<Tree>> {
        if let Some(tree) = self.folders.borrow().get(path) {
            return Ok(tree.clone());
        }
        let tree = Rc::new(self.repo.tree(self.folder_id(path)?)?);
        self.folders.borrow_mut().insert(path.clone(), tree.clone());
        Ok(tree)
    }

    /// The id of the tree at `path`, if that is a folder.
    fn folder_id(&self, path: &RelPath) -> Result<Option<Digest>> {
        if path.is_root() {
            return Ok(self.root);
        }
        Ok(self.folder(&path.parent())?.get(path.name()).and_then(Node::subtree))
    }

    pub(super) fn entry(&self, path: &RelPath) -> Result<Option<Entry>> {
        Ok(self.folder(&path.parent())?.get(path.name()).map(|node| node.entry))
    }
}

/// The host's side of a merge within a repository.
pub(super) enum HostSide<'a> {
    Commit(TreeReader<'a>),
    Index(&'a Index),
}

/// The base and the host's side of a merge of commits, or of the index.
pub(super) struct GitSides<'a, 'b> {
    pub(super) integration: &'a Integration<'b>,
    pub(super) inner: &'a InnerPlans,
    pub(super) base: TreeReader<'a>,
    pub(super) host: HostSide<'a>,
}

impl GitSides<'_, '_> {
    /// How the host's `index` differs from the base below `folder`.
    fn staged_changes(&self, index: &Index, folder: &RelPath) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (path, new) in self.integration.repo.staged(index, self.base.root)? {
            if path.starts_with(folder) {
                changes.push(Change { old: self.base.entry(&path)?, new, path });
            }
        }
        Ok(changes)
    }

    /// How the host's `tree` differs from the base below `folder`.
    fn committed_changes(&self, tree: &TreeReader, folder: &RelPath) -> Result<Vec<Change>> {
        let old = self.base.folder_id(folder)?;
        let new = tree.folder_id(folder)?;
        let changes = self.integration.repo.diff(old, new, self.integration.limits())?;
        Ok(changes.into_iter().map(|change| Change { path: folder.join(&change.path), ..change }).collect())
    }
}

/// An index lists no folders, so it has one wherever it has paths below.
fn entry_in_index(index: &Index, path: &RelPath) -> Option<Entry> {
    match index.get(path) {
        None if index.has_below(path) => Some(Entry::Dir),
        entry => entry,
    }
}

fn children_in_index(index: &Index, folder: &RelPath) -> Vec<RelPath> {
    let below = index.iter().filter_map(|item| item.path.strip_prefix(folder.as_bytes())?.strip_prefix(b"/"));
    let names: BTreeSet<_> = below.filter_map(|rest| rest.split(|&byte| byte == b'/').next()).collect();
    names.into_iter().map(|name| folder.join(name)).collect()
}

impl Sides for GitSides<'_, '_> {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.base.entry(path)
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        Ok(self.base.folder(folder)?.iter().map(|(name, node)| (folder.join(name), node.entry)).collect())
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        match &self.host {
            HostSide::Commit(tree) => tree.entry(path),
            HostSide::Index(index) => Ok(entry_in_index(index, path)),
        }
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        Ok(match &self.host {
            HostSide::Commit(tree) => tree.folder(folder)?.keys().map(|name| folder.join(name)).collect(),
            HostSide::Index(index) => children_in_index(index, folder),
        })
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        match &self.host {
            HostSide::Commit(tree) => self.committed_changes(tree, folder),
            HostSide::Index(index) => self.staged_changes(index, folder),
        }
    }

    fn size(&self, _: &RelPath, content: Digest) -> Result<Option<u64>> {
        Ok(self.integration.repo.blob_size(content))
    }

    fn read(&self, _: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        self.integration.repo.blob(content, self.integration.contents.text_cap)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        self.integration.repo.write_blob(&bytes)
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        self.integration.sides.driver(&self.integration.result.path.join(path))
    }

    fn newer_submodule(&self, path: &RelPath, host: Digest, sandbox: Digest) -> Option<Digest> {
        let path = self.integration.result.path.join(path);
        let repo = self.integration.contents.repos.get(&path)?;
        let merged = self.inner.get(&path).and_then(|plan| plan.head);
        [host, sandbox].into_iter().chain(merged).find(|tip| repo.contains(*tip, host) && repo.contains(*tip, sandbox))
    }
}
