//! Commits that take in files which were copied in, or which a shared or reused folder held before staging.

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
        let swept = self.added_by_commits(contents, |path| self.was_there(path))?;
        if swept.is_empty() {
            return Ok(None);
        }
        let message = format!(
            "The sandbox's commits add what its folder held before staging: {}. If that was not meant, take it out \
             with `git rm`.",
            some_of(&swept)
        );
        Ok(Some(Warning { kind: WarningKind::PreexistingCommitted, message }))
    }

    /// The files that `--copy-in` sent, and that any of the sandbox's new commits adds.
    pub(crate) fn committed_copies(&self, contents: &Contents) -> Result<Vec<RelPath>> {
        let details = &self.baseline.details;
        if details.copied_in.is_empty() {
            return Ok(Vec::new());
        }
        self.added_by_commits(contents, |path| details.is_copied_in(path))
    }

    pub(super) fn committed_copies_warning(&self, contents: &Contents) -> Result<Option<Warning>> {
        let paths = self.committed_copies(contents)?;
        let message =
            || format!("The sandbox's commits add what --copy-in sent: {}. Look before you push.", some_of(&paths));
        Ok((!paths.is_empty()).then(|| Warning { kind: WarningKind::CopyCommitted, message: message() }))
    }

    fn added_by_commits(&self, contents: &Contents, is_wanted: impl Fn(&RelPath) -> bool) -> Result<Vec<RelPath>> {
        let mut paths = BTreeSet::new();
        for result in self.saved.repos.iter().filter(|result| !result.inspection.commits.is_empty()) {
            self.read_repo(result, contents, |repo| {
                for commit in &result.inspection.commits {
                    let added = repo.added_by(*commit, &self.record.settings.limits)?;
                    paths.extend(added.iter().map(|path| result.path.join(path)).filter(&is_wanted));
                }
                Ok(())
            })?;
        }
        Ok(paths.into_iter().collect())
    }

    /// A folder that was never opened may have held any of the files that are in it now.
    fn was_there(&self, path: &RelPath) -> bool {
        let details = &self.baseline.details;
        let is_in_unopened_folder = details.is_opaque(path) && self.baseline.tree.get(path).is_none();
        matches!(details.foreign.get(path), Some(Foreign::File(_))) || is_in_unopened_folder
    }
}
