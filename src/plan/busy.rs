//! Keeping files out of a merge or rebase that the host began after staging, whose abort would erase them.

use std::collections::BTreeSet;

use super::{Contents, Planning, innermost};
use crate::merge::{Choices, ConflictKind, PathConflict, file};
use crate::tree::{Change, RelPath};

impl Planning<'_> {
    /// A conflict for each such repository in which `changes` touch a file.
    pub(super) fn busy_repos(&self, changes: &[Change], choices: &Choices, contents: &Contents) -> Vec<PathConflict> {
        let files = changes.iter().filter(|change| file(change.old) != file(change.new));
        let touched: BTreeSet<_> =
            files.filter_map(|change| Some(innermost(&contents.repos, &change.path)?.0)).collect();
        let has_begun_since = |folder: &&RelPath| {
            let at_staging = self.baseline.details.repos.get(*folder).and_then(|repo| repo.operation);
            let now = contents.repos.get(*folder).and_then(|repo| repo.operation());
            now.is_some() && now != at_staging
        };
        let conflict = |folder: &RelPath| PathConflict {
            path: folder.clone(),
            kind: ConflictKind::HostBusy,
            policy: choices.policy_for(folder),
        };
        touched.into_iter().filter(has_begun_since).map(conflict).collect()
    }
}
