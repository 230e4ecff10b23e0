//! Finding the content that the result's Git LFS pointers name.

use super::{Contents, Planning, Withheld};
use crate::git::lfs::Pointer;
use crate::store::{RepoResult, Saved};
use crate::tree::{Blobs, Digest, SkipReason};

impl Planning<'_> {
    /// Notes each LFS object that the new commits need, and that neither the host nor the result has.
    pub(super) fn withhold_missing_lfs(&self, contents: &Contents, withheld: &mut Withheld) {
        for result in &self.saved.repos {
            for pointer in &result.inspection.lfs {
                if !contents.has_lfs(result, pointer, self.saved) {
                    withheld.insert(result.path.join(".git").join(pointer.path()), SkipReason::LfsObjectMissing);
                }
            }
        }
    }
}

impl Contents<'_> {
    /// The result's content that an LFS pointer names: from the sandbox's LFS store, or else a working file.
    pub(crate) fn lfs_content(&self, result: &RepoResult, pointer: &Pointer, saved: &Saved) -> Option<Digest> {
        let in_store = result.lfs.get(pointer).copied();
        let in_working_files = saved.changes.iter().filter_map(|change| change.new?.content());
        in_store.into_iter().chain(in_working_files).find(|digest| self.is_lfs_content(pointer, *digest))
    }

    pub(super) fn is_lfs_content(&self, pointer: &Pointer, digest: Digest) -> bool {
        let Ok(Some(blob)) = self.arriving.open(digest) else { return false };
        blob.size == pointer.size && pointer.names(blob.bytes)
    }

    fn has_lfs(&self, result: &RepoResult, pointer: &Pointer, saved: &Saved) -> bool {
        let is_on_host = self.repos.get(&result.path).is_some_and(|repo| repo.lfs_file(pointer).is_file());
        is_on_host || self.lfs_content(result, pointer, saved).is_some()
    }
}
