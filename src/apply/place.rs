//! Where a workspace's transaction folder lies: in a Git folder if it can, since `git clean -x` spares nothing else.
//!
//! A signpost then has the folder's name in the workspace. It stops those who cannot find the journal: version 1, and
//! anyone in a workspace that was moved or copied away from its Git folder.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::journal::Permissions;
use crate::disk::{Dir, Root, if_present};
use crate::git::Repo;
use crate::tree::{Change, TXN_FOLDER};

const IN_GIT: &str = "copyback-txn";
pub(super) const IGNORE: &[u8] = b".gitignore";
/// Version 1 refuses a folder with a name that it does not know, and prints the name.
const NOTE: &[u8] = b"a-restore-for-a-newer-copyback-to-recover";

/// The paths that the folder may have in the workspace's Git folder and in those of the repositories around it.
fn in_git_folders(root: &Root) -> impl Iterator<Item = PathBuf> {
    let owner = |path: &Path| path.metadata().ok().map(|metadata| metadata.uid());
    root.path().ancestors().filter_map(move |top| {
        let git_dir = Repo::locate(top)?;
        let below = root.path().strip_prefix(top).ok()?.as_os_str();
        if below.is_empty() {
            return Some(git_dir.join(IN_GIT));
        }
        // Anyone can make a repository in a folder such as `/tmp`.
        let is_trusted = owner(&git_dir) == owner(root.path());
        is_trusted.then(|| git_dir.join(format!("{IN_GIT}.{:016x}", xxh3_64(below.as_bytes()))))
    })
}

/// The place for a new folder: the nearest Git folder, unless `changes` remove that.
pub(super) fn shelter(root: &Root, changes: &[Change]) -> Option<PathBuf> {
    let path = in_git_folders(root).next()?;
    let is_changed = |inside: &Path| changes.iter().any(|change| inside.starts_with(change.path.as_path()));
    (!path.strip_prefix(root.path()).is_ok_and(is_changed)).then_some(path)
}

/// The transaction folders that lie in Git folders now.
pub(super) fn sheltered(root: &Root) -> impl Iterator<Item = PathBuf> {
    in_git_folders(root).filter(|path| path.symlink_metadata().is_ok())
}

/// Hides a folder from Git, and opens it to those who share the workspace, since any of them may have to recover.
pub(super) fn furnish(top: &Dir, dir: &Dir) -> io::Result<()> {
    let workspace = Permissions::of(&top.own_stat()?);
    let is_shared = workspace.mode & 0o020 != 0;
    let owner = if is_shared { workspace.owner() } else { workspace.heir() };
    dir.create(IGNORE, 0o666)?.write_all(b"*\n")?;
    dir.set_access(owner, is_shared.then_some(workspace.mode & 0o2070 | 0o700))
}

pub(super) fn put_up_signpost(top: &Dir) -> io::Result<()> {
    top.make_dir(TXN_FOLDER.as_bytes(), 0o700)?;
    let fill = |signpost: Dir| furnish(top, &signpost).and_then(|()| signpost.create(NOTE, 0o666).map(drop));
    top.dir(TXN_FOLDER.as_bytes()).and_then(fill).inspect_err(|_| drop(top.remove_tree(TXN_FOLDER.as_bytes())))
}

pub(super) fn signpost(top: &Dir) -> io::Result<Option<Dir>> {
    let Some(dir) = if_present(top.dir(TXN_FOLDER.as_bytes()))? else { return Ok(None) };
    Ok(dir.stat(NOTE)?.map(|_| dir))
}

/// This is durable, so that a signpost never outlasts the folder that it stands for.
pub(super) fn take_down_signpost(top: &Dir) -> io::Result<()> {
    let Some(signpost) = signpost(top)? else { return Ok(()) };
    signpost.remove_file(NOTE)?;
    top.remove_tree(TXN_FOLDER.as_bytes())?;
    top.sync()
}
