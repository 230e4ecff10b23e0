//! The working files, as the planner sees them. The host is read only where the planner asks.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;

use rayon::prelude::*;

use super::Contents;
use crate::disk::{Root, fold_name};
use crate::error::{IoContext, Result};
use crate::git::index::Index;
use crate::merge::{Driver, Obstacle, Sides, file};
use crate::scan::{self, Attributes, Outer, RuleTexts, Rules, Tracked, Walk};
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
        Self {
            root,
            base,
            rules,
            contents,
            seen: RefCell::default(),
            attributes: OnceCell::new(),
            indexes: OnceCell::new(),
        }
    }

    fn absolute(&self, path: &RelPath) -> PathBuf {
        self.root.path().join(path.as_path())
    }

    /// Reads on all cores what the planner would ask for one by one. A failure shows when it does ask.
    pub(super) fn read_ahead(&self, changes: &[Change]) {
        let Self { root, base, .. } = *self;
        let mut seen = self.seen.borrow_mut();
        let files = changes.iter().filter(|change| file(change.old) != file(change.new));
        let paths: Vec<_> = files.map(|change| &change.path).filter(|path| !seen.contains_key(*path)).collect();
        let Ok(entries) = root.disk().map_files(&paths, |path| Ok::<_, Infallible>(host_entry(root, base, path).ok()));
        seen.extend(paths.into_iter().zip(entries).filter_map(|(path, entry)| Some((path.clone(), entry?))));
    }

    /// The index of each repository whose index can be read.
    fn indexes(&self) -> &[(RelPath, Index)] {
        self.indexes.get_or_init(|| {
            let repos = self.contents.repos.iter();
            repos.filter_map(|(folder, repo)| Some((folder.clone(), repo.index().ok()?))).collect()
        })
    }

    fn attributes(&self) -> &Attributes<'a> {
        self.attributes.get_or_init(|| {
            let mut attributes = Attributes::new(self.root);
            for (folder, repo) in &self.contents.repos {
                attributes.add_repository(folder.clone(), repo.outer_attributes());
            }
            attributes
        })
    }

    /// The files that `walk` met and the baseline lacks. An unreadable one is left out: it is no rename's target.
    fn added_files(&self, walk: &Walk) -> Vec<Change> {
        // `self` cannot be shared between threads, but these two fields can.
        let Self { root, base, .. } = *self;
        let added = walk.entries.par_iter().filter(|(path, stat)| !stat.is_dir() && file(base.entry(path)).is_none());
        let changes = added.filter_map(|(path, stat)| {
            let entry = root.entry(path, stat).ok().flatten()?;
            Some(Change { path: path.clone(), old: None, new: Some(entry) })
        });
        changes.collect()
    }

    /// The baseline's files below `folder` that `walk` shows to be gone.
    fn deleted_files(&self, folder: &RelPath, walk: &Walk) -> Vec<Change> {
        let present: HashSet<_> =
            walk.entries.iter().filter(|(_, stat)| !stat.is_dir()).map(|(path, _)| path).collect();
        let is_unknown = |path: &RelPath| walk.left_out.iter().any(|(unknown, _)| path.starts_with(unknown));
        let mut deleted = Vec::new();
        for (path, record) in self.base.descendants(folder) {
            if record.entry != Entry::Dir && !present.contains(&path) && !is_unknown(&path) {
                deleted.push(Change { path, old: Some(record.entry), new: None });
            }
        }
        deleted
    }

    fn find_obstacle(&self, path: &RelPath) -> io::Result<Option<Obstacle>> {
        match self.root.stat(path)? {
            Some(stat) if stat.file_type() == FileType::Special => Ok(Some(Obstacle::Special)),
            None if self.root.folds() => Ok(self.root.other_spelling(path)?.map(Obstacle::Spelling)),
            _ => Ok(None),
        }
    }
}

/// The host's entry at `path`. A file that still has the baseline's stamp is not read.
fn host_entry(root: &Root, base: &Snapshot, path: &RelPath) -> io::Result<Option<Entry>> {
    let Some(stat) = root.stat(path)? else { return Ok(None) };
    if stat.is_dir() {
        return Ok(Some(Entry::Dir));
    }
    match base.get(path) {
        Some(record) if record.host == stat.stamp() => Ok(Some(record.entry)),
        _ => root.entry(path, &stat),
    }
}

/// The paths that a search for the host's renames looks at: those that the rules at staging allow, those that were
/// staged, and those that Git tracks now.
struct RenameCandidates<'a> {
    staged: &'a Snapshot,
    rules: &'a RuleTexts,
    indexes: &'a [(RelPath, Index)],
}

impl Tracked for RenameCandidates<'_> {
    fn enter(&mut self, folder: &RelPath) -> Result<Option<Vec<Outer>>> {
        Ok(self.rules.outer.get(folder).cloned())
    }

    fn tracks(&self, path: &RelPath, is_dir: bool) -> bool {
        if self.staged.entry(path).is_some() {
            return true;
        }
        self.indexes.iter().any(|(folder, index)| {
            let Some(path) = path.strip_prefix(folder) else { return false };
            if is_dir { index.has_below(&path) } else { index.find(&path).is_some() }
        })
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
        match self.root.stat(path) {
            Ok(stat) => Ok(stat.is_some_and(|stat| !stat.is_dir())),
            // A path that cannot be examined may still exist, so it does not count as deleted.
            Err(_) => Ok(true),
        }
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        if let Some(entry) = self.seen.borrow().get(path) {
            return Ok(*entry);
        }
        let entry = host_entry(self.root, self.base, path).doing("read", self.absolute(path))?;
        self.seen.borrow_mut().insert(path.clone(), entry);
        Ok(entry)
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        let children = self.root.list(folder).doing("list", self.absolute(folder))?;
        Ok(children.into_iter().map(|(name, _)| folder.join(name)).collect())
    }

    fn host_changes(&self, folder: &RelPath) -> Result<Vec<Change>> {
        let mut candidates = RenameCandidates { staged: self.base, rules: self.rules, indexes: self.indexes() };
        let mut rules = Rules::new(self.rules.clone());
        let walk = scan::walk(self.root, folder, &mut rules, &mut candidates, None)?;
        let mut changes = self.added_files(&walk);
        changes.extend(self.deleted_files(folder, &walk));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn size(&self, path: &RelPath, content: Digest) -> Result<Option<u64>> {
        if let Some(size) = self.contents.size(content)? {
            return Ok(Some(size));
        }
        let on_host = self.root.stat(path).ok().flatten();
        Ok(on_host.map(|stat| stat.size))
    }

    fn read(&self, path: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        // The cap on the size of text to merge does not apply to a link's target.
        let is_link = self.seen.borrow().get(path) == Some(&Some(Entry::Link(content)));
        let cap = if is_link { u64::MAX } else { self.contents.text_cap };
        self.contents.read(path, content, cap)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        Ok(self.contents.keep(bytes))
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        Ok(self.attributes().driver(path))
    }

    fn obstacle(&self, path: &RelPath) -> Result<Option<Obstacle>> {
        self.find_obstacle(path).doing("read", self.absolute(path))
    }

    fn folded(&self, path: &RelPath) -> Option<Vec<u8>> {
        if !self.root.folds() {
            return None;
        }
        let names: Vec<_> = path.names().map(fold_name).collect();
        Some(names.join(&b'/'))
    }
}
