//! The commit that shows a result which has not landed.

use super::conversion::Conversion;
use super::{Contents, Planning};
use crate::error::Result;
use crate::git::Repo;
use crate::store::RepoResult;
use crate::tree::{Digest, RelPath};

impl Planning<'_> {
    /// The result as a commit of the workspace's own repository, and of each one inside it that has work.
    pub(crate) fn waiting_commits<'c>(&self, contents: &'c Contents) -> Result<Vec<(RelPath, &'c Repo, Digest)>> {
        let (changes, _) = self.admissible(&self.working_files(&self.baseline.tree, contents))?;
        let unfiltered = self.unfiltered_paths(contents)?;
        let mut commits = Vec::new();
        for (folder, known) in &self.baseline.details.repos {
            let Some(repo) = contents.repos.get(folder) else { continue };
            // An archive without a bundle has files only.
            let as_staged = RepoResult { path: folder.clone(), state: known.state.clone(), ..RepoResult::default() };
            let result = self.saved.repos.iter().find(|result| result.path == *folder).unwrap_or(&as_staged);
            let has_files = changes.iter().any(|change| change.path.starts_with(folder));
            if !folder.is_root() && !has_files && !result.has_moved_from(self.baseline) {
                continue;
            }
            let plain: Vec<_> = unfiltered.iter().filter_map(|path| path.strip_prefix(folder)).collect();
            let is_whole = result.state.head.commit.map_or(Ok(true), |tip| repo.is_whole(tip, &result.inspection))?;
            let commit = if is_whole && plain.is_empty() {
                self.result_commit(result, &changes, contents)?
            } else {
                // No ref may lead to a gap in history, nor to a filtered file's plain text, so the commits stay out.
                let conversion = Conversion::of_result(self, contents, folder, repo)?;
                let mut versions = self.stored_files(result, &changes, &conversion)?.versions;
                versions.retain(|path, _| !plain.contains(path));
                self.commit_versions(repo, known.state.head.commit.filter(|commit| repo.has(*commit)), &versions)?
            };
            commits.extend(commit.map(|commit| (folder.clone(), repo, commit)));
        }
        Ok(commits)
    }
}
