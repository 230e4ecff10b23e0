//! Opening a repository, and its refs.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::backend::{self, Backend, Program, Target};
use super::{Head, RefFormat, RefName, RepoState, Settings, outside};
use crate::control::Control;
use crate::disk::{Disk, Root};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Digest, ObjectFormat, RelPath};

/// One repository. Objects written through it stay in memory until [`Repo::persist`].
pub(crate) struct Repo {
    pub(super) backend: Box<dyn Backend>,
    pub(super) work_dir: PathBuf,
    pub(super) control: Option<Control>,
    pub(super) disk: Disk,
    pub(super) settings: Settings,
    pub(super) is_partial: Cell<Option<bool>>,
}

impl Repo {
    /// Opens the repository whose `.git` is in `work_dir`, or the bare one that it is; `None` if it is neither.
    pub(crate) fn open(work_dir: &Path) -> Result<Option<Self>> {
        Self::locate(work_dir).map(|git_dir| Self::open_at(&git_dir, work_dir)).transpose()
    }

    /// Opens the repository at `folder` of a workspace, following no link on the way there.
    ///
    /// A bare repository counts only where it is the workspace itself.
    pub(crate) fn open_in(workspace: &Root, folder: &RelPath) -> Result<Option<Self>> {
        let work_dir = workspace.path().join(folder.as_path());
        match workspace.stat(&folder.join(".git")).doing("read", &work_dir)? {
            // A repository that may not be read must not pass for one that is gone, or that lacks objects.
            Some(_) => match fs::read_dir(work_dir.join(".git/objects")) {
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                    Err(error).doing("read", work_dir.join(".git"))
                }
                _ => Ok(Self::open(&work_dir)?.map(|repo| repo.on(workspace.disk()))),
            },
            None if folder.is_root() => Ok(Self::open(workspace.path())?.map(|repo| repo.on(workspace.disk()))),
            None => Ok(None),
        }
    }

    /// Opens the Git folder at `path` of a workspace, such as a submodule's, following no link on the way there.
    pub(crate) fn open_git_folder(workspace: &Root, path: &RelPath) -> Option<Self> {
        workspace.dir(path).ok()?;
        let git_dir = workspace.path().join(path.as_path());
        Self::open_at(&git_dir, &git_dir).ok()
    }

    /// The Git folder behind `work_dir/.git`, which may be a file that points to it. A bare repository is its own.
    pub(crate) fn locate(work_dir: &Path) -> Option<PathBuf> {
        if Self::is_bare_at(work_dir) {
            return work_dir.canonicalize().ok();
        }
        let mut git_dir = work_dir.join(".git");
        if git_dir.is_file() {
            let text = outside::read_small(&git_dir);
            git_dir = work_dir.join(OsStr::from_bytes(text.strip_prefix(b"gitdir:")?.trim_ascii()));
        }
        let complete =
            git_dir.join("HEAD").is_file() && ["objects", "commondir"].iter().any(|n| git_dir.join(n).exists());
        git_dir.canonicalize().ok().filter(|_| complete)
    }

    /// Whether `folder` is a bare repository. The `.git` of a checkout is none.
    pub(crate) fn is_bare_at(folder: &Path) -> bool {
        let says_so = || {
            let core = backend::declared_in("core", &outside::read_small(&folder.join("config")));
            let value = core.into_iter().rfind(|(key, _)| key == "bare").map(|(_, value)| value);
            value.is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false))
        };
        folder.join("HEAD").is_file() && folder.join("objects").is_dir() && !folder.join(".git").exists() && says_so()
    }

    /// Whether it has no working files, and so no checkout and no index.
    pub(crate) fn is_bare(&self) -> bool {
        Self::is_bare_at(&self.work_dir)
    }

    /// A Git folder and, for a linked worktree's, the one that it shares.
    pub(crate) fn folders(git_dir: &Path) -> [PathBuf; 2] {
        let common = outside::read_small(&git_dir.join("commondir"));
        [git_dir.into(), git_dir.join(OsStr::from_bytes(common.trim_ascii()))]
    }

    /// The folders that the repository in `work_dir` keeps its history in, those that it borrows objects from too.
    pub(crate) fn storage(work_dir: &Path) -> Vec<PathBuf> {
        let Some(git_dir) = Self::locate(work_dir) else { return Vec::new() };
        let [_, common_dir] = Self::folders(&git_dir);
        let objects = common_dir.join("objects");
        let alternates = outside::read_small(&objects.join("info/alternates"));
        let lines = alternates.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let borrowed = lines.map(|line| objects.join(OsStr::from_bytes(line)));
        borrowed.chain([common_dir]).filter_map(|folder| folder.canonicalize().ok()).collect()
    }

    pub(crate) fn open_at(git_dir: &Path, work_dir: &Path) -> Result<Self> {
        Self::open_with(git_dir, work_dir, Settings::of_repository(git_dir, work_dir))
    }

    pub(super) fn open_with(git_dir: &Path, work_dir: &Path, settings: Settings) -> Result<Self> {
        let backend = backend::open(git_dir, work_dir, &settings)?;
        let is_partial = Cell::new(None);
        Ok(Self { backend, settings, is_partial, work_dir: work_dir.into(), control: None, disk: Disk::default() })
    }

    /// Makes objects and Copyback's own refs go through `disk`.
    pub(crate) fn on(self, disk: &Disk) -> Self {
        Self { disk: disk.clone(), ..self }
    }

    /// Makes reading and packing objects give heartbeats, and fail once the call is cancelled.
    ///
    /// Some questions answer "no" for an object that cannot be read, so check `control` before trusting an outcome.
    pub(crate) fn watched(mut self, control: &Control) -> Self {
        self.backend.watch(control);
        Self { control: Some(control.clone()), ..self }
    }

    pub(super) fn beat(&self) {
        if let Some(control) = &self.control {
            control.beat();
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.control.as_ref().map_or(Ok(()), Control::check)
    }

    /// The host's `git`, aimed at this repository.
    pub(super) fn program(&self) -> Program {
        Program::new(self.git_dir(), self.control.as_ref())
    }

    /// Makes an empty repository with no hooks and no settings of note.
    pub(crate) fn create(git_dir: &Path, format: ObjectFormat) -> Result<Self> {
        for folder in ["objects/pack", "refs/heads", "refs/tags"] {
            fs::create_dir_all(git_dir.join(folder)).doing("create", git_dir)?;
        }
        fs::write(git_dir.join("HEAD"), Head::default().file()).doing("create", git_dir)?;
        fs::write(git_dir.join("config"), super::format::base_config(format)).doing("create", git_dir)?;
        Ok(Self::open_at(git_dir, git_dir)?.with_settings(&Settings::none(git_dir)))
    }

    pub(crate) fn object_format(&self) -> ObjectFormat {
        self.backend.object_format()
    }

    pub(crate) fn ref_format(&self) -> RefFormat {
        self.backend.ref_format()
    }

    /// Holds `HEAD` and the index.
    pub(crate) fn git_dir(&self) -> &Path {
        self.backend.git_dir()
    }

    /// Holds objects and refs, shared between worktrees.
    pub(crate) fn common_dir(&self) -> &Path {
        self.backend.common_dir()
    }

    /// The branch is the one that a commit would move, however many symbolic refs lead to it.
    pub(crate) fn head(&self) -> Result<Head> {
        let target = match self.backend.head()? {
            Target::Direct(commit) => return Ok(Head { branch: None, commit: Some(commit) }),
            Target::Symbolic(target) => self.follow_files(target),
        };
        let branch = RefName::new(&target)
            .ok_or_else(|| unsupported(&self.work_dir, "is on a branch whose name is not UTF-8"))?;
        Ok(Head { commit: self.resolve(&branch)?, branch: Some(branch) })
    }

    pub(crate) fn resolve(&self, name: &RefName) -> Result<Option<Digest>> {
        self.backend.resolve(name.as_str())
    }

    /// The direct refs whose names start with `prefix`.
    pub(crate) fn refs(&self, prefix: &str) -> Result<BTreeMap<RefName, Digest>> {
        let mut refs = BTreeMap::new();
        for (name, target) in self.backend.refs(prefix)? {
            if let (Some(name), Target::Direct(id)) = (RefName::new(&name), target) {
                refs.insert(name, id);
            }
        }
        Ok(refs)
    }

    /// The branches and remote-tracking branches that name another ref, such as `origin/HEAD`, with their targets.
    pub(super) fn symbolic_refs(&self) -> Result<BTreeMap<RefName, RefName>> {
        let mut refs = BTreeMap::new();
        for prefix in ["refs/heads/", "refs/remotes/"] {
            for (name, target) in self.backend.refs(prefix)? {
                if let Target::Symbolic(target) = target {
                    refs.extend(RefName::new(&name).zip(RefName::new(&target)));
                }
            }
        }
        Ok(refs)
    }

    /// Every stash, and every ref but Copyback's own.
    pub(super) fn state(&self) -> Result<RepoState> {
        let mut refs = self.user_refs()?;
        let top = RefName::new(b"refs/stash").and_then(|name| refs.remove(&name));
        if let Some(top) = top {
            refs.extend(self.backend.stashes()?.into_iter().chain([top]).map(|id| (RefName::stash(id), id)));
        }
        Ok(RepoState { head: self.head()?, refs, shallow: self.shallow(), ..RepoState::default() })
    }

    pub(crate) fn shallow(&self) -> BTreeSet<Digest> {
        RepoState::parse_shallow(&outside::read_small(&self.common_dir().join("shallow")))
    }

    /// The branches that other worktrees have checked out, or are rebasing.
    pub(super) fn branches_elsewhere(&self) -> BTreeSet<Vec<u8>> {
        let linked =
            fs::read_dir(self.common_dir().join("worktrees")).into_iter().flatten().flatten().map(|e| e.path());
        let main = (self.settings.flag("core.bare") != Some(true)).then(|| self.common_dir().to_path_buf());
        let others = linked.chain(main).filter(|folder| folder != self.git_dir());
        others.flat_map(|folder| self.branches_of(&folder)).collect()
    }

    /// The branches that the worktree whose `HEAD` is in `git_dir` has checked out, or is rebasing.
    pub(super) fn branches_of(&self, git_dir: &Path) -> BTreeSet<Vec<u8>> {
        let files = ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"];
        let mut texts = Vec::from(files.map(|file| outside::read_small(&git_dir.join(file))));
        // Beside a reftable, the file `HEAD` is only a placeholder.
        if self.ref_format() == RefFormat::Reftable {
            let git = Program::new(git_dir, self.control.as_ref());
            texts.extend(git.ask_whether("read HEAD", &["symbolic-ref", "-q", "HEAD"]).ok().flatten());
        }
        let names = texts.iter().map(|text| text.strip_prefix(b"ref:").unwrap_or(text).trim_ascii());
        names.map(|name| self.follow_files(name.to_vec())).collect()
    }
}

pub(super) fn unsupported(work_dir: &Path, cause: &str) -> Error {
    let message = format!(
        "the repository at {} {cause}, so commits could not be brought back; pass --no-git to copy files only",
        work_dir.display()
    );
    Error::new(Reason::UnsupportedRepository, message)
}
