//! A Git folder in a local sandbox. It is read by descriptor, so no link is followed and no pipe is opened.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::reftable;
use crate::control::{Control, random_name};
use crate::disk::{Root, without_dots};
use crate::error::{IoContext, Reason, Result};
use crate::git::backend::declared_formats;
use crate::git::format::base_config;
use crate::git::partial::is_promisor_mark;
use crate::git::{Head, RefFormat, Repo, RepoState, Settings};
use crate::tree::{FileType, ObjectFormat, RelPath, Stat};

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

    /// Opens the objects of a repository. The back end gets a Git folder of ours, and never sees the sandbox's settings.
    ///
    /// `None` if there is a link or a pipe among them, if they cannot be listed, or if no back end reads their format.
    pub(super) fn open_objects(&self, stored: &Stored, state: &RepoState) -> Result<Option<Repo>> {
        let Some(own) = self.lay_out(stored)? else { return Ok(None) };
        fs::write(own.join("shallow"), state.shallow_file()).doing("create", &own)?;
        let repo = self.open_own(&own)?;
        Ok(repo.map(|repo| Repo { is_partial: Some(stored.is_partial()).into(), ..repo }))
    }

    /// Opens a copy of the reftable in `git_dir`, which is the repository's own Git folder or that of a worktree.
    pub(super) fn open_tables(&self, stored: &Stored, git_dir: &Folder) -> Result<Option<Repo>> {
        let Some(own) = self.lay_out(stored)? else { return Ok(None) };
        let extension = "[core]\n\trepositoryformatversion = 1\n[extensions]\n\trefstorage = reftable\n";
        fs::write(own.join("config"), base_config(stored.object_format) + extension).doing("create", &own)?;
        fs::write(own.join("shallow"), stored.git_dir.read("shallow").unwrap_or_default()).doing("create", &own)?;
        reftable::copy_tables(git_dir, &own).doing("copy the sandbox's refs to", &own)?;
        self.open_own(&own)
    }

    /// Makes a Git folder of ours that has the repository's objects and nothing else.
    fn lay_out(&self, stored: &Stored) -> Result<Option<PathBuf>> {
        let objects = stored.git_dir.child("objects");
        if !objects.is_plain_folder() {
            return Ok(None);
        }
        let own = self.scratch.join(format!("objects-{}", random_name(8)));
        let lay_out = || {
            fs::create_dir_all(own.join("refs"))?;
            fs::write(own.join("HEAD"), Head::default().file())?;
            fs::write(own.join("config"), base_config(stored.object_format))?;
            lend_objects(&self.real_path.join(objects.path.as_path()), &own.join("objects"))
        };
        lay_out().doing("create", &own)?;
        Ok(Some(own))
    }

    fn open_own(&self, own: &Path) -> Result<Option<Repo>> {
        match Repo::open_with(own, own, Settings::none(own)) {
            Err(error) if error.reason() == Reason::UnsupportedRepository => Ok(None),
            opened => Ok(Some(opened?.watched(self.control))),
        }
    }
}

/// A repository's Git folder, and the formats that it declares.
pub(super) struct Stored<'a> {
    pub(super) git_dir: &'a Folder<'a>,
    pub(super) object_format: ObjectFormat,
    pub(super) ref_format: RefFormat,
}

impl<'a> Stored<'a> {
    /// `None` if the formats are unknown, or if it borrows objects, which may be anywhere on the host.
    pub(super) fn find(git_dir: &'a Folder<'a>) -> Option<Self> {
        let (object_format, ref_format) = declared_formats(&git_dir.read("config").unwrap_or_default())?;
        (!git_dir.has("objects/info/alternates")).then_some(Self { git_dir, object_format, ref_format })
    }

    fn is_partial(&self) -> bool {
        let packs = self.git_dir.child("objects/pack").entries().unwrap_or_default();
        packs.iter().any(|(path, _)| is_promisor_mark(path.name()))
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
    without_dots(&folder.join(OsStr::from_bytes(written)))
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
