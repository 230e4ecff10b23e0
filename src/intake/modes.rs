//! Exec bits from a volume that cannot hold them.

use std::collections::HashMap;

use super::{Intake, NewEntries};
use crate::tree::{Entry, Mode};

impl Intake<'_> {
    /// Gives each file the mode that it was staged with, also if it has moved. A new file is plain.
    pub(super) fn keep_staged_modes(&self, entries: &mut NewEntries) {
        let tree = &self.baseline.tree;
        let mut of_deleted = HashMap::new();
        for (path, entry) in entries.iter() {
            if let (None, Some(Entry::File(digest, mode))) = (entry, tree.entry(path)) {
                of_deleted.insert(digest, mode);
            }
        }
        for (path, entry) in entries {
            let Some(Entry::File(digest, mode)) = entry else { continue };
            *mode = match tree.entry(path) {
                Some(Entry::File(_, staged)) => staged,
                _ => of_deleted.get(digest).copied().unwrap_or(Mode::Plain),
            };
        }
    }
}
