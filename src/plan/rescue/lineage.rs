//! Which of the host's own versions a file grew from, through a run's earlier restores.

use std::collections::HashMap;

use crate::plan::Planning;
use crate::tree::{Change, Digest, Entry, RelPath};

/// The run's earlier restores, newest first.
pub(super) struct Lineage(Vec<Restore>);

impl Lineage {
    /// A restore whose record cannot be read is left out.
    pub(super) fn read(planning: &Planning) -> Self {
        let applies = planning.record.applies.iter().rev();
        let applied = applies.filter_map(|apply| planning.dir.applied(&apply.name).ok());
        Self(applied.map(|applied| Restore::new(applied.transaction.changes)).collect())
    }

    /// Follows `content` back to the host's own version and its path. `None` if the run made the file.
    pub(super) fn origin<'a>(&'a self, mut path: &'a RelPath, mut content: Digest) -> Option<(&'a RelPath, Digest)> {
        for restore in &self.0 {
            if let Some(source) = restore.source_of(path, content) {
                content = content_of(source.old)?;
                path = &source.path;
            }
        }
        Some((path, content))
    }
}

struct Restore {
    changes: Vec<Change>,
    /// The position of the change that wrote each path.
    wrote: HashMap<RelPath, usize>,
    /// The position of the first change that took each content away.
    displaced: HashMap<Digest, usize>,
}

impl Restore {
    fn new(changes: Vec<Change>) -> Self {
        let mut wrote = HashMap::new();
        let mut displaced = HashMap::new();
        for (at, change) in changes.iter().enumerate() {
            if content_of(change.new).is_some() {
                wrote.insert(change.path.clone(), at);
            }
            if let Some(content) = content_of(change.old) {
                displaced.entry(content).or_insert(at);
            }
        }
        Self { changes, wrote, displaced }
    }

    /// If this restore wrote `content` at `path`: the change that moved it from elsewhere, or else the write itself.
    fn source_of(&self, path: &RelPath, content: Digest) -> Option<&Change> {
        let written = &self.changes[*self.wrote.get(path)?];
        let moved = self.displaced.get(&content).map(|at| &self.changes[*at]);
        (content_of(written.new) == Some(content)).then_some(moved.unwrap_or(written))
    }
}

fn content_of(entry: Option<Entry>) -> Option<Digest> {
    entry?.content()
}
