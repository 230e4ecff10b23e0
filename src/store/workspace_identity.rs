//! What tells a workspace's folder from another one at the same path.

use std::path::Path;

use crate::disk::identity;

/// Each is an inode and a birth time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct WorkspaceIdentity {
    pub(super) folder: String,
    /// That of `.git`, which shows another project that was cloned into the emptied folder.
    pub(super) git: Option<String>,
}

impl WorkspaceIdentity {
    pub(crate) fn of(workspace: &Path) -> Self {
        Self { folder: identity(workspace).unwrap_or_default(), git: identity(&workspace.join(".git")).ok() }
    }

    /// A folder stays the same one if a repository is made in it, or removed.
    pub(crate) fn matches(&self, now: &Self) -> bool {
        self.folder == now.folder && (self.git.is_none() || now.git.is_none() || self.git == now.git)
    }

    pub(crate) fn has_birth_time(&self) -> bool {
        !self.folder.ends_with("-0")
    }
}
