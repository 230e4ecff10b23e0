//! Commits and the index, as the planner sees them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::integrate::Integration;
use crate::error::Result;
use crate::git::index::Index;
use crate::git::{Node, Repo, Tree};
use crate::merge::{Driver, Sides};
use crate::tree::{Change, Digest, Entry, RelPath};

/// Paths in one Git tree.
pub(super) struct Lookup<'a> {
    repo: &'a Repo,
    root: Option<Digest>,
    folders: RefCell<HashMap<RelPath, Rc<Tree>>>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(repo: &'a Repo, root: Option<Digest>) -> Self {
        Self { repo, root, folders: RefCell::default() }
    }

    /// Empty if `path` is no folder.
    fn folder(&self, path: &RelPath) -> Result<Rc<Tree>> {
        if let Some(tree) = self.folders.borrow().get(path) {
            return Ok(tree.clone());
        }
        let id = if path.is_root() {
            self.root
        } else {
            self.folder(&path.parent())?.get(path.name()).and_then(Node::subtree)
        };
        let tree = Rc::new(self.repo.tree(id)?);
        self.folders.borrow_mut().insert(path.clone(), tree.clone());
        Ok(tree)
    }

    pub(super) fn entry(&self, path: &RelPath) -> Result<Option<Entry>> {
        Ok(self.folder(&path.parent())?.get(path.name()).map(|node| node.entry))
    }
}

/// The host's side of a merge within a repository.
pub(super) enum Ours<'a> {
    Commit(Lookup<'a>),
    Index(&'a Index),
}

pub(super) struct GitSides<'a> {
    pub(super) within: &'a Integration<'a>,
    pub(super) base: Lookup<'a>,
    pub(super) ours: Ours<'a>,
}

impl Sides for GitSides<'_> {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.base.entry(path)
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        Ok(self.base.folder(folder)?.iter().map(|(name, node)| (folder.join(name), node.entry)).collect())
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        match &self.ours {
            Ours::Commit(tree) => tree.entry(path),
            Ours::Index(index) => Ok(index.get(path).or_else(|| index.has_below(path).then_some(Entry::Dir))),
        }
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        Ok(match &self.ours {
            Ours::Commit(tree) => tree.folder(folder)?.keys().map(|name| folder.join(name)).collect(),
            Ours::Index(index) => {
                let below =
                    index.iter().filter_map(|item| item.path.strip_prefix(folder.as_bytes())?.strip_prefix(b"/"));
                let names: BTreeSet<_> = below.filter_map(|rest| rest.split(|&b| b == b'/').next()).collect();
                names.into_iter().map(|name| folder.join(name)).collect()
            }
        })
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        let tree = match &self.ours {
            Ours::Commit(tree) => tree,
            Ours::Index(index) => {
                let staged = self.within.repo.staged(index, self.base.root)?.into_iter();
                let below = staged.filter(|(path, _)| path.starts_with(folder));
                return below.map(|(path, new)| Ok(Change { old: self.base.entry(&path)?, new, path })).collect();
            }
        };
        let subtree = |lookup: &Lookup| -> Result<_> {
            Ok(if folder.is_root() {
                lookup.root
            } else {
                lookup.folder(&folder.parent())?.get(folder.name()).and_then(Node::subtree)
            })
        };
        let changes = self.within.repo.diff(subtree(&self.base)?, subtree(tree)?, self.within.limits())?;
        Ok(changes.into_iter().map(|change| Change { path: folder.join(&change.path), ..change }).collect())
    }

    fn size(&self, _: &RelPath, content: Digest) -> Result<Option<u64>> {
        Ok(self.within.repo.blob_size(content))
    }

    fn read(&self, _: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        self.within.repo.blob(content, self.within.contents.text_cap)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        self.within.repo.write_blob(&bytes)
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        self.within.sides.driver(&self.within.result.path.join(path))
    }

    fn newer_submodule(&self, path: &RelPath, host: Digest, sandbox: Digest) -> Option<Digest> {
        let path = self.within.result.path.join(path);
        let repo = self.within.contents.repos.get(&path)?;
        let merged = self.within.inner.get(&path).and_then(|plan| plan.head);
        [host, sandbox].into_iter().chain(merged).find(|tip| repo.contains(*tip, host) && repo.contains(*tip, sandbox))
    }
}
