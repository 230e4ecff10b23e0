//! The working files, as the planner sees them. The host is read only where the planner asks.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::Contents;
use crate::disk::{Root, fold_name};
use crate::error::{IoContext, Result};
use crate::git::index::Index;
use crate::merge::{Driver, Obstacle, Sides, file};
use crate::scan::{self, Attributes, Outer, RuleTexts, Rules, Tracked};
use crate::tree::{Change, Digest, Entry, FileType, RelPath, Snapshot};

pub(crate) struct WorkingFiles<'a> {
    root: &'a Root,
    base: &'a Snapshot,
    rules: &'a RuleTexts,
    contents: &'a Contents<'a>,
    /// Each path is read once, so that the whole plan rests on one view of it.
    seen: RefCell<HashMap<RelPath, Option<Entry>>>,
    attributes: OnceCell<Attributes<'a>>,
    indexes: OnceCell<Vec<(RelPath, Index)>>,
}

impl<'a> WorkingFiles<'a> {
    pub(crate) fn new(root: &'a Root, base: &'a Snapshot, rules: &'a RuleTexts, contents: &'a Contents<'a>) -> Self {
        let (seen, attributes, indexes) = Default::default();
        Self { root, base, rules, contents, seen, attributes, indexes }
    }

    fn full(&self, path: &RelPath) -> std::path::PathBuf {
        self.root.path().join(path.as_path())
    }
}

/// The scope of a search for the host's renames: the rules at staging, what was staged, and what Git tracks now.
struct Scope<'a> {
    staged: &'a Snapshot,
    rules: &'a RuleTexts,
    indexes: &'a [(RelPath, Index)],
}

impl Tracked for Scope<'_> {
    fn enter(&mut self, folder: &RelPath) -> Result<Option<Vec<Outer>>> {
        Ok(self.rules.outer.get(folder).cloned())
    }

    fn tracks(&self, path: &RelPath, is_dir: bool) -> bool {
        let is_in = |index: &Index, path| if is_dir { index.has_below(&path) } else { index.find(&path).is_some() };
        let mut indexes = self.indexes.iter();
        self.staged.entry(path).is_some()
            || indexes.any(|(folder, index)| path.strip_prefix(folder).is_some_and(|path| is_in(index, path)))
    }

    fn is_private(&self, _: &RelPath) -> bool {
        false
    }
}

impl Sides for WorkingFiles<'_> {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        Ok(self.base.entry(path))
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        let children = self.base.children(folder).into_iter().filter(|(name, _)| !name.is_empty());
        Ok(children.map(|(name, record)| (folder.join(name), record.entry)).collect())
    }

    fn host_has(&self, path: &RelPath) -> Result<bool> {
        // What cannot be looked at is not known to be gone.
        Ok(self.root.stat(path).map_or(true, |stat| stat.is_some_and(|stat| !stat.is_dir())))
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        if let Some(entry) = self.seen.borrow().get(path) {
            return Ok(*entry);
        }
        let read = || match (self.root.stat(path)?, self.base.get(path)) {
            (Some(stat), _) if stat.is_dir() => Ok(Some(Entry::Dir)),
            (Some(stat), Some(record)) if record.host == stat.stamp() => Ok(Some(record.entry)),
            (Some(stat), _) => self.root.entry(path, &stat),
            (None, _) => Ok(None),
        };
        let entry = read().doing("read", self.full(path))?;
        self.seen.borrow_mut().insert(path.clone(), entry);
        Ok(entry)
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        Ok(self
            .root
            .list(folder)
            .doing("list", self.full(folder))?
            .into_iter()
            .map(|(name, _)| folder.join(name))
            .collect())
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        let indexes = self.indexes.get_or_init(|| {
            let repos = self.contents.repos.iter();
            repos.filter_map(|(folder, repo)| Some((folder.clone(), repo.index().ok()?))).collect()
        });
        let mut scope = Scope { staged: self.base, rules: self.rules, indexes };
        let walk = scan::walk(self.root, folder, &mut Rules::new(self.rules.clone()), &mut scope)?;
        let files: Vec<_> = walk.entries.iter().filter(|(_, stat)| !stat.is_dir()).collect();
        let (root, base) = (self.root, self.base);
        // A file that cannot be read is no rename's target.
        let added = files.par_iter().filter(|(path, _)| file(base.entry(path)).is_none()).filter_map(|(path, stat)| {
            Some(Change { path: path.clone(), old: None, new: Some(root.entry(path, stat).ok()??) })
        });
        let mut changes: Vec<_> = added.collect();
        let present: HashSet<_> = files.iter().map(|(path, _)| path).collect();
        let is_unknown = |path: &RelPath| walk.left_out.iter().any(|(unknown, _)| path.starts_with(unknown));
        for (path, record) in base.descendants(folder) {
            if record.entry != Entry::Dir && !present.contains(&path) && !is_unknown(&path) {
                changes.push(Change { path, old: Some(record.entry), new: None });
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn size(&self, path: &RelPath, content: Digest) -> Result<Option<u64>> {
        Ok(self.contents.size(content)?.or_else(|| Some(self.root.stat(path).ok()??.size)))
    }

    fn read(&self, path: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        // Link targets are read this way too, whatever the cap on text.
        let is_link = |entry: Option<Entry>| entry == Some(Entry::Link(content));
        let cap =
            if is_link(self.seen.borrow().get(path).copied().flatten()) { u64::MAX } else { self.contents.text_cap };
        self.contents.read(path, content, cap)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        Ok(self.contents.keep(bytes))
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        let attributes = self.attributes.get_or_init(|| {
            let mut attributes = Attributes::new(self.root);
            self.contents
                .repos
                .iter()
                .for_each(|(folder, repo)| attributes.add_repository(folder.clone(), repo.outer_attributes()));
            attributes
        });
        Ok(attributes.driver(path))
    }

    fn obstacle(&self, path: &RelPath) -> Result<Option<Obstacle>> {
        let find = || match self.root.stat(path)? {
            Some(stat) => Ok((stat.file_type() == FileType::Special).then_some(Obstacle::Special)),
            None if self.root.folds() => self.root.other_spelling(path).map(|other| other.map(Obstacle::Spelling)),
            None => Ok(None),
        };
        find().doing("read", self.full(path))
    }

    fn folded(&self, path: &RelPath) -> Option<Vec<u8>> {
        self.root.folds().then(|| path.names().map(fold_name).collect::<Vec<_>>().join(&b'/'))
    }
}
