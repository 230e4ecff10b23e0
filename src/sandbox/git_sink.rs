//! Leaving work to the Git of a sandbox behind a transport, so that what a pack holds does not travel as files too.

use std::io::Read;

use crate::error::{Error, Reason, Result};
use crate::git::{IndexRecipe, SeedPack};
use crate::tree::RelPath;

/// What becomes of the stats in a repository's old index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldStats {
    Kept,
    /// Git reads each file that it does not write.
    Dropped,
}

/// What one repository gains besides its refs and settings.
pub(crate) struct RepoOrder {
    pub(crate) old_stats: OldStats,
    /// Its files must last until the delivery is finished.
    pub(crate) pack: SeedPack,
    pub(crate) index: IndexRecipe,
}

/// A file that holds exactly the blob of its entry in a repository's new index.
pub(crate) struct Checkout<'a> {
    pub(crate) repo: &'a RelPath,
    pub(crate) path: &'a RelPath,
    /// It must be one that [`can_check_out_with`] allows.
    pub(crate) mode: u32,
    pub(crate) size: u64,
}

/// The part of a sink that takes work for Git, from any thread and in any order.
pub(crate) trait GitSink: Sync {
    fn repository(&self, folder: &RelPath, order: RepoOrder) -> Result<()>;
    /// The file's repository must get an order too. `content` does not travel, but may be read for a checksum.
    fn check_out(&self, file: &Checkout, content: &mut dyn Read) -> Result<()>;
}

/// Whether some umask makes Git give a file this mode, and the file can be read back.
pub(crate) fn can_check_out_with(mode: u32) -> bool {
    mode & 0o400 != 0 && (mode & 0o100 != 0 || mode & 0o011 == 0)
}

#[derive(Debug, thiserror::Error)]
#[error("its trial failed")]
struct FailedTrial;

/// The failure of a delivery that changed nothing, because the sandbox's Git could not do its part.
pub(super) fn git_failure() -> Error {
    Error::new(Reason::SandboxFailed, "the sandbox's Git cannot check out files").caused_by(FailedTrial)
}

/// Whether `error` is the one of [`git_failure`].
pub(crate) fn is_git_failure(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<FailedTrial>())
}
