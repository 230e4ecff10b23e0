//! Whether settling a conflict for one side drops content that no commit holds.

use super::conversion::Conversion;
use super::trees::TreeReader;
use super::{Contents, Planning};
use crate::git::Repo;
use crate::merge::{ConflictKind, PathConflict, Policy, Sides};
use crate::tree::{Digest, RelPath};

impl Planning<'_> {
    /// Whether the side that lost `conflict` had something at that path which its checked-out commit lacks.
    pub(super) fn drops_uncommitted(&self, conflict: &PathConflict, sides: &dyn Sides, contents: &Contents) -> bool {
        match conflict.policy {
            Policy::Hold => false,
            // An abort of the host's merge or rebase would erase the files that land in it.
            _ if conflict.kind == ConflictKind::HostBusy => true,
            // No commit holds what is in a database's log.
            Policy::Host | Policy::Sandbox if conflict.kind == ConflictKind::Database => true,
            Policy::Host => !self.is_committed_in_sandbox(&conflict.path, contents),
            Policy::Sandbox => !self.is_committed_on_host(&conflict.path, sides, contents),
            _ => false,
        }
    }

    fn is_committed_in_sandbox(&self, path: &RelPath, contents: &Contents) -> bool {
        let Some(content) = self.saved.change_at(path).and_then(|change| change.new?.content()) else { return false };
        self.saved.repos.iter().any(|result| {
            let Some(repo) = contents.repos.get(&result.path) else { return false };
            let blob = committed_content(repo, &result.path, result.state.head.commit, path);
            let conversion = Conversion::new(self, contents, &result.path, repo);
            blob.is_some_and(|blob| conversion.has_content_of(path, blob, content))
        })
    }

    fn is_committed_on_host(&self, path: &RelPath, sides: &dyn Sides, contents: &Contents) -> bool {
        let Ok(Some(entry)) = sides.host(path) else { return false };
        let Some(content) = entry.content() else { return false };
        contents.repos.iter().any(|(folder, repo)| {
            let tip = repo.head().ok().and_then(|head| head.commit);
            let conversion = Conversion::new(self, contents, folder, repo);
            committed_content(repo, folder, tip, path)
                .is_some_and(|blob| conversion.has_content_of(path, blob, content))
        })
    }
}

/// What `commit` of the repository at `folder` holds at the workspace's `path`. `None` also if it cannot be read.
fn committed_content(repo: &Repo, folder: &RelPath, commit: Option<Digest>, path: &RelPath) -> Option<Digest> {
    let path = path.strip_prefix(folder)?;
    TreeReader::of_commit(repo, commit).ok()?.entry(&path).ok()??.content()
}
