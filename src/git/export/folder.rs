//! A Git folder in a local sandbox. It is read by descriptor, so no link is followed and no pipe is opened.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::control::{Control, random_name};
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::git::{Head, Repo, RepoState};
use crate::tree::{FileType, RelPath, Stat};

/// No list of refs and no index is larger.
const LARGEST_FILE: u64 = 512 << 20;

/// A local sandbox, for the reading of its repositories.
pub(crate) struct LocalSandbox<'a> {
    pub(crate) root: &'a Root,
    /// The sandbox's path with no link in it, which is how Git writes it down.
    pub(crate) real_path: &'a Path,
    /// A folder for temporary files.
    pub(crate) scratch: &'a Path,
    pub(crate) control: &'a Control,
}

impl LocalSandbox<'_> {
    /// What a path means that is written in the sandbox's `folder`.
    pub(super) fn resolve(&self, folder: &RelPath, written: &[u8]) -> PathBuf {
        resolve(&self.real_path.join(folder.as_path()), written)
    }

    /// `None` if `path` lies outside the sandbox.
    pub(super) fn inside(&self, path: &Path) -> Option<RelPath> {
        RelPath::normalize(path.strip_prefix(self.real_path).ok()?.as_os_str().as_bytes()).ok()
    }

    pub(super) fn folder(&self, path: RelPath) -> Folder<'_> {
        Folder { root: self.root, path, control: self.control }
    }

    /// Opens the objects of `git_dir`. libgit2 gets a Git folder of ours, and never sees the sandbox's settings.
    ///
    /// `None` if there is a link or a pipe among them, or if they cannot be listed.
    pub(super) fn open_objects(&self, git_dir: &Folder, state: &RepoState) -> Result<Option<Repo>> {
        let objects = git_dir.child("objects");
        if !objects.is_plain_folder() {
            return Ok(None);
        }
        let own = self.scratch.join(format!("objects-{}", random_name(8)));
        let lay_out = || {
            fs::create_dir_all(own.join("refs"))?;
            fs::write(own.join("HEAD"), Head::default().file())?;
            fs::write(own.join("shallow"), state.shallow_file())?;
            lend_objects(&self.real_path.join(objects.path.as_path()), &own.join("objects"))
        };
        lay_out().doing("create", &own)?;
        Ok(Some(Repo::open_at(&own, &own)?.with_settings(&crate::git::Settings::none(&own)).watched(self.control)))
    }
}

/// Makes the objects in `from` readable at `to`.
fn lend_objects(from: &Path, to: &Path) -> std::io::Result<()> {
    let line = from.as_os_str().as_bytes();
    // Some file systems, such as sshfs, follow no absolute link. But a list of alternates cannot hold a line break.
    if line.contains(&b'\n') || line.contains(&b'\r') {
        return std::os::unix::fs::symlink(from, to);
    }
    fs::create_dir_all(to.join("info"))?;
    fs::write(to.join("info/alternates"), [line, b"\n"].concat())
}

/// What a path means that is written in `folder`. No link is looked up.
pub(super) fn resolve(folder: &Path, written: &[u8]) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in folder.join(OsStr::from_bytes(written)).components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}

/// A folder that may or may not exist.
#[derive(Clone)]
pub(super) struct Folder<'a> {
    pub(super) root: &'a Root,
    pub(super) path: RelPath,
    pub(super) control: &'a Control,
}

impl Folder<'_> {
    pub(super) fn child(&self, name: impl AsRef<[u8]>) -> Self {
        Self { path: self.path.join(name), ..*self }
    }

    pub(super) fn stat(&self, name: &str) -> io::Result<Option<Stat>> {
        self.root.stat(&self.path.join(name))
    }

    /// Whether `name` exists. One that cannot be looked up may.
    pub(super) fn has(&self, name: &str) -> bool {
        !matches!(self.stat(name), Ok(None))
    }

    /// A file's content, which is empty if it is absent. Anything but a regular file is an error.
    pub(super) fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        match self.stat(name)? {
            Some(stat) => self.read_listed(&self.path.join(name), &stat),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn read_listed(&self, path: &RelPath, stat: &Stat) -> io::Result<Vec<u8>> {
        self.control.beat();
        if stat.file_type() != FileType::File || stat.size > LARGEST_FILE {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut bytes = Vec::new();
        self.root.open(path)?.0.take(LARGEST_FILE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The folder's entries, which are none if it is absent. A file or link in its place is an error.
    pub(super) fn entries(&self) -> io::Result<Vec<(RelPath, Stat)>> {
        self.control.check()?;
        if self.root.stat(&self.path)?.is_none() {
            return Ok(Vec::new());
        }
        Ok(self.root.list(&self.path)?.into_iter().map(|(name, stat)| (self.path.join(name), stat)).collect())
    }

    /// Everything below the folder that is not itself a folder.
    pub(super) fn files(&self) -> io::Result<Vec<(RelPath, Stat)>> {
        let mut files = Vec::new();
        let mut waiting = self.entries()?;
        while let Some((path, stat)) = waiting.pop() {
            if stat.is_dir() {
                waiting.extend(Self { path, ..*self }.entries()?);
            } else {
                files.push((path, stat));
            }
        }
        Ok(files)
    }

    /// Whether this is a folder that holds nothing but folders and regular files.
    fn is_plain_folder(&self) -> bool {
        let is_regular = |(_, stat): &(RelPath, Stat)| stat.file_type() == FileType::File;
        self.root.dir(&self.path).is_ok() && self.files().is_ok_and(|files| files.iter().all(is_regular))
    }

    /// Whether this Git folder is known to have no object, and so no commit.
    pub(super) fn is_without_objects(&self) -> bool {
        self.child("objects").files().is_ok_and(|files| files.is_empty())
    }

    /// The path in this folder's `.git`, if that is a file that names a Git folder.
    pub(super) fn git_file(&self) -> Option<Vec<u8>> {
        Some(self.read(".git").ok()?.strip_prefix(b"gitdir:")?.trim_ascii().to_vec())
    }
}
