//! What one apply changes.

use std::path::PathBuf;

use crate::git::NewReflogs;
use crate::tree::{Change, Digest, RelPath};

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
}

impl RepoEdit {
    /// The lock files by which Git shows that it is writing what this edit rests on.
    pub(crate) fn git_lock_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for edit in &self.refs {
            let folder = if edit.name == b"HEAD" { &self.git_dir } else { &self.common_dir };
            files.push(folder.join(format!("{}.lock", String::from_utf8_lossy(&edit.name))));
            files.push(folder.join("reftable/tables.list.lock"));
        }
        if !self.index.is_empty() || self.refs.iter().any(|edit| edit.name == b"HEAD") {
            files.push(self.git_dir.join("index.lock"));
        }
        files
    }

    pub(super) fn writes(&self) -> bool {
        !self.index.is_empty() || self.refs.iter().any(RefEdit::moves)
    }
}

/// A compare-and-swap of one ref. With `old` equal to `new`, it only compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RefEdit {
    /// `HEAD`, or a full name under `refs/`.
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

    pub(super) fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RefTarget {
    Commit(Digest),
    /// The full name of another ref.
    Branch(Vec<u8>),
}
