//! Keeping Git, when it is started in a scratch sandbox by anyone, from finding a repository above the state folder.

use std::path::Path;

use crate::disk::Disk;
use crate::error::{IoContext, Result};

const TEXT: &[u8] = b"This file stops Git from looking for a repository above Copyback's sandboxes.\n";

/// Git gives up its search at a `.git` file that it cannot read, and `git init` does not search.
///
/// Commands that need no repository, such as `git config --global`, fail there as well. So the file is only made where
/// there is a repository to protect.
pub(super) fn raise(disk: &Disk, sandboxes: &Path) -> Result<()> {
    let barrier = sandboxes.join(".git");
    let real_path = sandboxes.canonicalize().doing("find", sandboxes)?;
    if barrier.exists() || !real_path.ancestors().any(has_repository) {
        return Ok(());
    }
    disk.replace(&barrier, TEXT).doing("write", &barrier)
}

fn has_repository(folder: &Path) -> bool {
    folder.join(".git").exists() || (folder.join("HEAD").exists() && folder.join("objects").is_dir())
}
