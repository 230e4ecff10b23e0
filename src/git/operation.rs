//! The merge, rebase or the like that a repository is in.

use super::{RefFormat, Repo, outside};
use crate::error::Result;
use crate::tree::Digest;

/// The refs that exist while a commit is being picked or reverted. A reftable holds them as it does any other.
const OPERATION_REFS: [&str; 2] = ["CHERRY_PICK_HEAD", "REVERT_HEAD"];

impl Repo {
    /// Where the host stood before its last merge, rebase or reset.
    pub(crate) fn orig_head(&self) -> Result<Option<Digest>> {
        self.backend.resolve("ORIG_HEAD")
    }

    /// Whether a merge, rebase or the like is under way.
    pub(crate) fn is_busy(&self) -> bool {
        let marks = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
        marks.iter().any(|mark| self.git_dir().join(mark).exists()) || self.picked_in_reftable().is_some()
    }

    /// The commit that is being picked or reverted, where no file says so.
    fn picked_in_reftable(&self) -> Option<Digest> {
        if self.ref_format() != RefFormat::Reftable {
            return None;
        }
        OPERATION_REFS.iter().find_map(|name| self.backend.resolve(name).ok()?)
    }

    /// An id of the operation that is under way. It stays the same through all of its steps.
    pub(crate) fn operation(&self) -> Option<Digest> {
        if !self.is_busy() {
            return None;
        }
        let marks = ["rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
        let Some(mark) = marks.iter().map(|mark| self.git_dir().join(mark)).find(|mark| mark.exists()) else {
            return self.picked_in_reftable().map(|commit| Digest::of(commit.as_bytes()));
        };
        let mut identity = crate::disk::identity(&mark).unwrap_or_default().into_bytes();
        for file in [mark.join("orig-head"), mark.join("onto"), mark.join("head"), mark] {
            identity.extend(outside::read_small(&file));
        }
        Some(Digest::of(&identity))
    }
}
