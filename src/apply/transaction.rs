//! What one apply changes.

use std::path::{Path, PathBuf};

use crate::git::NewReflogs;
use crate::git::index::Stages;
use crate::tree::{Change, Digest, RelPath};

pub(crate) const ORIG_HEAD: &[u8] = b"ORIG_HEAD";

/// Files, refs and index entries that change together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Transaction {
    pub(crate) run: String,
    /// Unique to this apply.
    pub(crate) id: String,
    /// Every path that changes, in any order. A folder that comes or goes is listed, and so is all that is in it.
    pub(crate) changes: Vec<Change>,
    pub(crate) repos: Vec<RepoEdit>,
}

impl Transaction {
    pub(crate) fn writes_nothing(&self) -> bool {
        self.changes.iter().all(|change| change.old == change.new) && !self.repos.iter().any(RepoEdit::writes)
    }
}

/// The changes to one existing repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RepoEdit {
    pub(crate) work_dir: RelPath,
    /// Holds `HEAD`, its log and the index. It may lie outside the workspace.
    pub(crate) git_dir: PathBuf,
    /// Holds the refs that worktrees share.
    pub(crate) common_dir: PathBuf,
    /// `Name <email>`, for reflogs.
    pub(crate) identity: String,
    pub(crate) new_reflogs: NewReflogs,
    pub(crate) refs: Vec<RefEdit>,
    /// Paths are relative to `work_dir`.
    pub(crate) index: Vec<Change>,
    /// The paths that go into a conflict, or out of one. None of them is in `index`.
    pub(crate) unmerged: Vec<StagesEdit>,
    pub(crate) merge_files: Vec<MergeFileEdit>,
}

impl RepoEdit {
    /// Whether it changes the index, or a file that the lock on the index guards.
    pub(crate) fn changes_index(&self) -> bool {
        !self.index.is_empty() || !self.unmerged.is_empty() || !self.merge_files.is_empty()
    }

    /// The lock files by which Git shows that it is writing what this edit rests on.
    pub(crate) fn git_lock_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for edit in &self.refs {
            let folder = if edit.name == b"HEAD" { &self.git_dir } else { &self.common_dir };
            files.push(folder.join(format!("{}.lock", String::from_utf8_lossy(&edit.name))));
            files.push(folder.join("reftable/tables.list.lock"));
        }
        if self.changes_index() || self.refs.iter().any(|edit| edit.name == b"HEAD") {
            files.push(self.git_dir.join("index.lock"));
        }
        files
    }

    pub(super) fn writes(&self) -> bool {
        self.changes_index() || self.refs.iter().any(RefEdit::moves)
    }
}

/// A compare-and-swap of one ref. With `old` equal to `new`, it only compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RefEdit {
    /// `HEAD`, `ORIG_HEAD`, or a full name under `refs/`.
    pub(crate) name: Vec<u8>,
    pub(crate) old: Option<RefTarget>,
    pub(crate) new: Option<RefTarget>,
    /// For the reflog.
    pub(crate) message: String,
}

impl RefEdit {
    pub(super) fn moves(&self) -> bool {
        self.old != self.new
    }

    pub(super) fn deletes(&self) -> bool {
        self.moves() && self.new.is_none()
    }

    pub(crate) fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RefTarget {
    Commit(Digest),
    /// The full name of another ref.
    Branch(Vec<u8>),
}

/// A compare-and-swap of all that the index holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StagesEdit {
    pub(crate) path: RelPath,
    pub(crate) old: Stages,
    pub(crate) new: Stages,
}

/// What Git keeps of a merge that is under way. These are files in every format of refs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MergeFile {
    Head,
    Message,
    Mode,
}

impl MergeFile {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Head => "MERGE_HEAD",
            Self::Message => "MERGE_MSG",
            Self::Mode => "MERGE_MODE",
        }
    }

    /// For a plan. One that is there but cannot be read fails the apply, which compares it again.
    pub(crate) fn read(self, git_dir: &Path) -> Option<Vec<u8>> {
        std::fs::read(git_dir.join(self.name())).ok()
    }
}

/// A compare-and-swap of one such file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MergeFileEdit {
    pub(crate) file: MergeFile,
    pub(crate) old: Option<Vec<u8>>,
    pub(crate) new: Option<Vec<u8>>,
}

impl MergeFileEdit {
    pub(crate) fn reversed(&self) -> Self {
        Self { file: self.file, old: self.new.clone(), new: self.old.clone() }
    }
}
