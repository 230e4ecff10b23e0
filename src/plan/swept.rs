//! Commits that take in files which a shared or reused sandbox folder held before staging.

use std::collections::BTreeSet;

use super::{Contents, Planning};
use crate::choices::Existing;
use crate::error::Result;
use crate::report::{Warning, WarningKind, some_of};
use crate::store::Foreign;
use crate::tree::RelPath;

impl Planning<'_> {
    /// Names the folder's own files that any of the sandbox's new commits adds, on whatever branch.
    pub(super) fn swept_in_warning(&self, contents: &Contents) -> Result<Option<Warning>> {
        let has_own_files = self.record.scope.existing == Existing::Keep || self.record.has_reused_folder();
        if !has_own_files || self.baseline.details.foreign.is_empty() {
            return Ok(None);
        }
        let mut swept = BTreeSet::new();
        for result in self.saved.repos.iter().filter(|result| !result.inspection.commits.is_empty()) {
            self.read_repo(result, contents, |repo| {
                for commit in &result.inspection.commits {
                    let added = repo.added_by(*commit, &self.record.settings.limits)?;
                    swept.extend(added.iter().map(|path| result.path.join(path)).filter(|path| self.was_there(path)));
                }
                Ok(())
            })?;
        }
        if swept.is_empty() {
            return Ok(None);
        }
        let message = format!(
            "The sandbox's commits add what its folder held before staging: {}. If that was not meant, take it out \
             with `git rm`.",
            some_of(&Vec::from_iter(swept))
        );
        Ok(Some(Warning { kind: WarningKind::PreexistingCommitted, message }))
    }

    /// A folder that was never opened may have held any of the files that are in it now.
    fn was_there(&self, path: &RelPath) -> bool {
        let details = &self.baseline.details;
        let is_in_unopened_folder = details.is_opaque(path) && self.baseline.tree.get(path).is_none();
        matches!(details.foreign.get(path), Some(Foreign::File(_))) || is_in_unopened_folder
    }
}
