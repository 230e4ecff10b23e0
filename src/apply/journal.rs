//! The record of an apply: enough to roll it back or to finish it, with no other state.

use std::path::PathBuf;

use super::transaction::RepoEdit;
use crate::disk::Owner;
use crate::tree::{Entry, RelPath, Stat, TXN_FOLDER};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Journal {
    pub(super) run: String,
    pub(super) id: String,
    /// The identity of the folder that the journal was written in. It counts nowhere else.
    pub(super) home: String,
    pub(super) keep_in: PathBuf,
    /// In the order of execution.
    pub(super) steps: Vec<FileStep>,
    pub(super) repos: Vec<RepoRecord>,
}

/// One change to one name in the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FileStep {
    /// Names this step's files in the transaction folder.
    pub(super) slot: Slot,
    pub(super) path: RelPath,
    pub(super) action: FileAction,
}

/// Each entry here is a file or a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileAction {
    Remove { old: Entry },
    RemoveDir(Permissions),
    MakeDir,
    Create { new: Entry },
    Replace { old: Entry, new: Entry },
}

impl FileAction {
    pub(super) fn is_on_folder(self) -> bool {
        matches!(self, Self::RemoveDir(_) | Self::MakeDir)
    }

    /// The file or link that the step displaces.
    pub(super) fn outgoing(self) -> Option<Entry> {
        match self {
            Self::Remove { old } | Self::Replace { old, .. } => Some(old),
            Self::RemoveDir(_) | Self::MakeDir | Self::Create { .. } => None,
        }
    }

    /// The file or link that the step puts in place.
    pub(super) fn incoming(self) -> Option<Entry> {
        match self {
            Self::Create { new } | Self::Replace { new, .. } => Some(new),
            Self::Remove { .. } | Self::RemoveDir(_) | Self::MakeDir => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot(pub(super) usize);

impl Slot {
    /// Holds the prepared file and, after an exchange, the displaced one.
    pub(super) fn main(self) -> Vec<u8> {
        self.0.to_string().into_bytes()
    }

    /// Holds a file that was displaced by a plain rename.
    pub(super) fn aside(self) -> Vec<u8> {
        format!("{}.old", self.0).into_bytes()
    }

    pub(super) fn is_name(name: &[u8]) -> bool {
        name.strip_suffix(b".old").unwrap_or(name).iter().all(u8::is_ascii_digit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Permissions {
    pub(super) mode: u32,
    pub(super) user: u32,
    pub(super) group: u32,
}

impl Permissions {
    pub(super) fn of(stat: &Stat) -> Self {
        Self { mode: stat.mode & 0o7777, user: stat.uid, group: stat.gid }
    }

    pub(super) fn owner(self) -> Owner {
        Owner { user: Some(self.user), group: Some(self.group) }
    }

    /// The owner of something new in a folder with these permissions. Root leaves nothing that the folder's owner could
    /// not edit.
    pub(super) fn heir(self) -> Owner {
        if rustix::process::geteuid().is_root() {
            return self.owner();
        }
        Owner { user: None, group: (self.mode & 0o2000 != 0).then_some(self.group) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RepoRecord {
    /// Git folders inside the workspace are relative to it, so that recovery works after the workspace is moved.
    pub(super) edit: RepoEdit,
    pub(super) logs: Vec<LogLine>,
}

/// A line to append to the reflog of the ref `name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LogLine {
    pub(super) name: Vec<u8>,
    pub(super) line: Vec<u8>,
}

impl Journal {
    /// Whether it names only what an apply may change.
    pub(super) fn is_confined(&self) -> bool {
        let names_refs = |repo: &RepoRecord| {
            repo.edit.refs.iter().all(|edit| is_ref_name(&edit.name))
                && repo.logs.iter().all(|log| is_ref_name(&log.name))
        };
        self.steps.iter().all(|step| may_change(&step.path)) && self.repos.iter().all(names_refs)
    }
}

pub(super) fn may_change(path: &RelPath) -> bool {
    path.names().next().is_some_and(|top| !top.eq_ignore_ascii_case(TXN_FOLDER.as_bytes()))
}

/// Whether the name can only mean a ref, and no other file in or outside a Git folder.
pub(crate) fn is_ref_name(name: &[u8]) -> bool {
    name == b"HEAD"
        || name == super::ORIG_HEAD
        || (name.starts_with(b"refs/") && !name.ends_with(b".lock") && RelPath::new(name).is_ok())
}
