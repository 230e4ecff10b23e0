//! Where a repository keeps its files. Only the host writes to Git folders, so links among them are followed.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::apply::RepoEdit;
use crate::apply::journal::Permissions;
use crate::disk::{Dir, Disk, Root, if_present};
use crate::error::{IoContext, Result};
use crate::tree::Stat;

pub(super) struct GitFolders<'a> {
    pub(super) disk: &'a Disk,
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
}

impl<'a> GitFolders<'a> {
    pub(super) fn new(root: &'a Root, edit: &RepoEdit) -> Self {
        let git_dir = root.path().join(&edit.git_dir);
        let common_dir = root.path().join(&edit.common_dir);
        Self { disk: root.disk(), git_dir, common_dir }
    }

    pub(super) fn base(&self, name: &[u8]) -> &Path {
        base_of(name, &self.git_dir, &self.common_dir)
    }

    pub(super) fn loose(&self, name: &[u8]) -> PathBuf {
        self.base(name).join(OsStr::from_bytes(name))
    }

    pub(super) fn log(&self, name: &[u8]) -> PathBuf {
        self.base(name).join(OsStr::from_bytes(&log_name(name)))
    }

    pub(super) fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub(super) fn packed_refs(&self) -> PathBuf {
        self.common_dir.join("packed-refs")
    }

    /// `None` if there is no such file. A folder of that name holds other refs, and counts as none.
    pub(super) fn read(&self, path: &Path) -> Result<Option<(Vec<u8>, Stat)>> {
        match if_present(self.disk.read(path)) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => Ok(None),
            other => other.doing("read", path),
        }
    }

    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        let removed = self.disk.locate(path).and_then(|(dir, name)| match dir.stat(name)? {
            Some(stat) if !stat.is_dir() => dir.remove_file(name),
            _ => Ok(()),
        });
        if_present(removed).map(drop).doing("remove", path)
    }

    /// Opens the folder that is to hold `file`. Missing folders take after their parent, as in a shared repository.
    pub(super) fn make_parent<'p>(&self, file: &'p Path) -> io::Result<(Dir, &'p [u8])> {
        let inside = |folder: &&Path| *folder != self.git_dir && *folder != self.common_dir;
        let missing: Vec<_> = file.ancestors().skip(1).take_while(|f| inside(f) && !f.exists()).collect();
        for folder in missing.into_iter().rev() {
            let (parent, name) = self.disk.locate(folder)?;
            let like = Permissions::of(&parent.own_stat()?);
            match parent.make_dir(name, like.mode & 0o777) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.and_then(|()| parent.dir(name)?.set_access(like.owner(), Some(like.mode)))?,
            }
        }
        self.disk.locate(file)
    }

    /// Removes the empty folders above a ref and its log, which would be in the way of a ref with their name.
    pub(super) fn prune(&self, name: &[u8]) -> Result<()> {
        let base = self.base(name);
        let permanent = [base.to_owned(), base.join("refs"), base.join("refs/heads"), base.join("refs/tags")];
        for name in [name, &log_name(name)] {
            for folder in folders_above(base, name).rev().take_while(|folder| !permanent.contains(folder)) {
                match if_present(self.disk.locate(&folder).and_then(|(parent, name)| parent.remove_dir(name))) {
                    Err(e) if matches!(e.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::PermissionDenied) => break,
                    other => other.map(drop).doing("remove", &folder)?,
                }
            }
        }
        Ok(())
    }
}

/// The folder that a ref belongs to: some are private to a worktree.
fn base_of<'p>(name: &[u8], git_dir: &'p Path, common_dir: &'p Path) -> &'p Path {
    let private: [&[u8]; 5] =
        [super::HEAD, crate::apply::ORIG_HEAD, b"refs/bisect/", b"refs/worktree/", b"refs/rewritten/"];
    if private.iter().any(|prefix| name.starts_with(prefix)) { git_dir } else { common_dir }
}

pub(super) fn log_name(name: &[u8]) -> Vec<u8> {
    [b"logs/", name].concat()
}

/// `base`, and each folder between it and the file `name`.
pub(super) fn folders_above(base: &Path, name: &[u8]) -> impl DoubleEndedIterator<Item = PathBuf> {
    let between = memchr::memchr_iter(b'/', name).map(move |end| base.join(OsStr::from_bytes(&name[..end])));
    [base.to_owned()].into_iter().chain(between)
}
