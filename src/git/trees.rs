//! Reading, comparing and editing trees. Work follows the differences, never the whole tree.

use std::collections::{BTreeMap, HashSet};

use git2::ObjectType;

use super::Repo;
use super::index::{Index, State};
use super::objects::malformed;
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::merge::file;
use crate::tree::{Change, Digest, Entry, ObjectFormat, RelPath};

/// A tree's entry, with the id that [`Entry::Dir`] leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Node {
    pub(crate) entry: Entry,
    pub(super) id: Digest,
}

impl Node {
    pub(crate) fn subtree(&self) -> Option<Digest> {
        (self.entry == Entry::Dir).then_some(self.id)
    }
}

pub(crate) type Tree = BTreeMap<Vec<u8>, Node>;

/// `None` if the bytes are no tree, or name an entry twice.
pub(super) fn parse(mut bytes: &[u8], format: ObjectFormat) -> Option<Tree> {
    let mut tree = Tree::new();
    while !bytes.is_empty() {
        let (mode, rest) = bytes.split_at(memchr::memchr(b' ', bytes)?);
        let (name, rest) = rest[1..].split_at(memchr::memchr(0, &rest[1..])?);
        bytes = &rest[1..];
        let id = format.take_id(&mut bytes)?;
        let entry = Entry::from_git(u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?, id)?;
        if tree.insert(name.to_vec(), Node { entry, id }).is_some() {
            return None;
        }
    }
    Some(tree)
}

impl Repo {
    pub(crate) fn tree(&self, id: Option<Digest>) -> Result<Tree> {
        id.map_or(Ok(Tree::new()), |id| parse(&self.read(id)?, id.format()).ok_or_else(|| malformed(id)))
    }

    /// Every path that differs between two trees, folders included, sorted.
    pub(crate) fn diff(&self, old: Option<Digest>, new: Option<Digest>, limits: &Limits) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut next = vec![(RelPath::ROOT, old, new)];
        while let Some((folder, old, new)) = next.pop() {
            if old == new {
                continue;
            }
            let old = self.tree(old)?;
            let new = self.tree(new)?;
            for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                let old = old.get(name);
                let new = new.get(name);
                if old == new {
                    continue;
                }
                let path = folder.join(name);
                limits.check_path(&path)?;
                next.push((path.clone(), old.and_then(Node::subtree), new.and_then(Node::subtree)));
                let old = old.map(|node| node.entry);
                let new = new.map(|node| node.entry);
                if old != new {
                    changes.push(Change { path, old, new });
                    limits.check(Limit::Entries, changes.len() as u64)?;
                }
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    /// As [`Self::diff`], between the trees of two commits.
    pub(crate) fn diff_commits(
        &self,
        old: Option<Digest>,
        new: Option<Digest>,
        limits: &Limits,
    ) -> Result<Vec<Change>> {
        self.diff(self.tree_of(old)?, self.tree_of(new)?, limits)
    }

    /// The files that `commit` has and its first parent lacks.
    pub(crate) fn added_by(&self, commit: Digest, limits: &Limits) -> Result<Vec<RelPath>> {
        let commit = self.commit(commit)?;
        if self.is_left_out(commit.tree) {
            return Ok(Vec::new());
        }
        let parent = commit.parents.first().copied().filter(|parent| self.has_tree_of(*parent));
        let changes = self.diff(self.tree_of(parent)?, Some(commit.tree), limits)?;
        let is_file = |entry: Option<Entry>| entry.is_some_and(|entry| entry != Entry::Dir);
        let added = changes.into_iter().filter(|change| is_file(change.new) && !is_file(change.old));
        Ok(added.map(|change| change.path).collect())
    }

    /// Where `commit` differs from every one of its parents.
    pub(crate) fn changed_by(&self, commit: Digest, limits: &Limits) -> Result<Vec<Change>> {
        let commit = self.commit(commit)?;
        let mut parents = commit.parents.into_iter().filter(|parent| self.has_tree_of(*parent));
        let mut changes = self.diff(self.tree_of(parents.next())?, Some(commit.tree), limits)?;
        for parent in parents {
            let others = self.diff(self.tree_of(Some(parent))?, Some(commit.tree), limits)?;
            changes.retain(|change| others.binary_search_by(|other| other.path.cmp(&change.path)).is_ok());
        }
        Ok(changes)
    }

    /// Writes the tree that results from `changes`. Folders follow from the files in them.
    pub(crate) fn edit_tree(&self, root: Option<Digest>, changes: &[Change]) -> Result<Digest> {
        let mut open = BTreeMap::from([(RelPath::ROOT, self.tree(root)?)]);
        let files = changes.iter().filter(|change| file(change.old) != file(change.new));
        // Removals come first, so that a file and a folder can trade places.
        let (removed, written): (Vec<_>, Vec<_>) = files.partition(|change| file(change.new).is_none());
        for Change { path, new, .. } in removed.into_iter().chain(written) {
            for folder in path.ancestors() {
                if !open.contains_key(&folder) {
                    let id = open.get(&folder.parent()).and_then(|tree| tree.get(folder.name())?.subtree());
                    open.insert(folder, self.tree(id)?);
                }
            }
            let tree = open.entry(path.parent()).or_default();
            match file(*new) {
                Some(entry) => tree.insert(path.name().to_vec(), Node { entry, id: entry.to_git().1 }),
                None => tree.remove(path.name()),
            };
        }
        while let Some((folder, tree)) = open.pop_last() {
            if folder.is_root() {
                return self.write_tree(&tree);
            }
            let node = Node { entry: Entry::Dir, id: self.write_tree(&tree)? };
            let parent = open.entry(folder.parent()).or_default();
            if !tree.is_empty() {
                parent.insert(folder.name().to_vec(), node);
            } else if parent.get(folder.name()).is_some_and(|node| node.entry == Entry::Dir) {
                parent.remove(folder.name());
            }
        }
        self.write_tree(&Tree::new())
    }

    fn write_tree(&self, tree: &Tree) -> Result<Digest> {
        let mut entries: Vec<_> = tree.iter().collect();
        // Git sorts a folder as if its name ended in a slash.
        entries.sort_by_cached_key(|(name, node)| {
            [&name[..], if node.entry == Entry::Dir { &b"/"[..] } else { b"" }].concat()
        });
        let mut bytes = Vec::new();
        for (name, node) in entries {
            let mode = format!("{:o} ", node.entry.to_git().0);
            bytes.extend([mode.as_bytes(), name, b"\0", node.id.as_bytes()].concat());
        }
        self.write(ObjectType::Tree, &bytes)
    }

    /// Visits every entry below `root`. A folder is entered if `visit` says so.
    pub(super) fn visit(&self, root: Option<Digest>, mut visit: impl FnMut(&RelPath, &Node) -> bool) -> Result<()> {
        let mut next = vec![(RelPath::ROOT, root)];
        while let Some((folder, id)) = next.pop() {
            for (name, node) in self.tree(id)? {
                let path = folder.join(name);
                if visit(&path, &node) && node.entry == Entry::Dir {
                    next.push((path, Some(node.id)));
                }
            }
        }
        Ok(())
    }

    /// What the index holds where it differs from `tree`: the staged changes.
    pub(crate) fn staged(&self, index: &Index, tree: Option<Digest>) -> Result<BTreeMap<RelPath, Option<Entry>>> {
        let mut staged = BTreeMap::new();
        if tree.is_some() && index.tree(&RelPath::ROOT) == tree {
            return Ok(staged);
        }
        // The index remembers the tree of each folder in which nothing is staged.
        let mut clean = HashSet::new();
        let mut committed = BTreeMap::new();
        self.visit(tree, |path, node| {
            let Some(id) = node.subtree() else {
                committed.insert(path.clone(), node.entry);
                return false;
            };
            let is_clean = index.tree(path) == Some(id);
            if is_clean {
                clean.insert(path.clone());
            }
            !is_clean
        })?;
        for item in index.iter() {
            if memchr::memchr_iter(b'/', item.path).any(|slash| clean.contains(&item.path[..slash])) {
                continue;
            }
            if committed.remove(item.path) != Some(item.entry) && item.state != State::Unmerged {
                staged.extend(RelPath::new(item.path).ok().map(|path| (path, Some(item.entry))));
            }
        }
        staged.extend(committed.into_keys().map(|path| (path, None)));
        Ok(staged)
    }
}
