//! Replaces several files of a repository, each by rename and only once its content is durable.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::layout::GitFolders;
use crate::apply::host_changed;
use crate::apply::journal::Permissions;
use crate::disk::{SyncRound, if_present};
use crate::error::{IoContext, Result};
use crate::tree::{FileType, printable};

pub(super) struct Batch<'a> {
    pub(super) layout: &'a GitFolders<'a>,
    pub(super) token: &'a str,
    /// Each temporary file, and the file that it replaces.
    staged: Vec<(PathBuf, PathBuf)>,
    deletions: Vec<PathBuf>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(layout: &'a GitFolders<'a>, token: &'a str) -> Self {
        Self { layout, token, staged: Vec::new(), deletions: Vec::new() }
    }

    /// The new file keeps the permissions of the one it replaces, or else takes after the Git folder.
    pub(super) fn put(&mut self, path: PathBuf, bytes: &[u8]) -> Result<()> {
        let GitFolders { disk, git_dir, common_dir } = self.layout;
        let base = if path.starts_with(git_dir) { git_dir } else { common_dir };
        let draft = base.join(format!("{}-{}.tmp", self.token, self.staged.len()));
        let write = || {
            let (dir, name) = disk.locate(&draft)?;
            let replaced = if_present(disk.locate(&path).and_then(|(dir, name)| dir.stat(name)))?.flatten();
            let like = match replaced {
                Some(stat) if stat.file_type() == FileType::File => Permissions::of(&stat),
                _ => Permissions::of(&dir.own_stat()?),
            };
            let mut file = dir.create(name, like.mode & 0o666)?;
            file.set_access(like.owner(), Some(like.mode & 0o666))?;
            file.write_all(bytes)
        };
        write().doing("write", &path)?;
        self.staged.push((draft, path));
        Ok(())
    }

    pub(super) fn delete(&mut self, path: PathBuf) {
        self.deletions.push(path);
    }

    /// Syncs the new files along with `first`, and puts them in place. The caller syncs their folders.
    pub(super) fn install(self, first: SyncRound) -> Result<()> {
        let GitFolders { disk, git_dir, common_dir } = self.layout;
        first.paths(self.staged.iter().map(|(draft, _)| draft.clone())).run().doing("sync", git_dir)?;
        for (draft, path) in &self.staged {
            match self.replace(draft, path) {
                Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory) => {
                    return Err(host_changed(printable(path.as_os_str().as_encoded_bytes())));
                }
                other => other.doing("write", path)?,
            }
        }
        if !self.deletions.is_empty() {
            // If a loose ref went before its packed twin, a power cut could uncover the twin's older value.
            disk.sync_path(common_dir).doing("sync", common_dir)?;
        }
        self.deletions.iter().try_for_each(|path| self.layout.remove(path))
    }

    fn replace(&self, draft: &Path, path: &Path) -> io::Result<()> {
        let (from, draft) = self.layout.disk.locate(draft)?;
        let (to, name) = self.layout.make_parent(path)?;
        match from.rename(draft, &to, name) {
            // Git leaves the folders of deleted refs behind.
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                to.remove_dir(name).and_then(|()| from.rename(draft, &to, name))
            }
            other => other,
        }
    }
}

/// Removes the temporary files of batches that were never installed.
pub(super) fn sweep(layout: &GitFolders, token: &str) -> Result<()> {
    let shared = (layout.common_dir != layout.git_dir).then_some(&layout.common_dir);
    for folder in [&layout.git_dir].into_iter().chain(shared) {
        let swept = layout.disk.dir(folder).and_then(|dir| {
            let names = dir.names()?;
            names.iter().filter(|name| name.starts_with(token.as_bytes())).try_for_each(|name| dir.remove_tree(name))
        });
        if_present(swept).doing("clean up", folder)?;
    }
    Ok(())
}
