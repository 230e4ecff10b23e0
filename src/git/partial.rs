//! Partial clones, which lack trees and blobs that a remote has promised. Nothing is ever fetched.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::ObjectType;

use super::history::{Selection, pack_files};
use super::{Depth, Repo, RepoState};
use crate::error::{Error, IoContext, Reason, Result};
use crate::report::{Warning, WarningKind};
use crate::tree::{Digest, Entry};

/// The ending of the file that marks a pack as one whose objects may name absent ones.
pub(super) const PROMISOR: &str = "promisor";

/// The setting that lets a repository fetch absent objects from `origin`, once it has such a remote.
pub(super) const PROMISED_BY_ORIGIN: &str = "[extensions]\n\tpartialclone = origin\n";

/// Which trees and blobs a sandbox's pack may leave out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Promised {
    /// Those that the staged history names too, if the host is a partial clone.
    AsStaged,
    /// Any, since it is of a partial clone that the sandbox made.
    Anything,
}

/// The trees and blobs that some objects name, and the repository lacks.
#[derive(Default)]
pub(super) struct Absent {
    trees: HashSet<Digest>,
    blobs: HashSet<Digest>,
}

impl Absent {
    pub(super) fn add(&mut self, id: Digest, kind: ObjectType) {
        let of_kind = if kind == ObjectType::Tree { &mut self.trees } else { &mut self.blobs };
        of_kind.insert(id);
    }

    pub(super) fn any(&self) -> Option<Digest> {
        self.trees.iter().chain(&self.blobs).next().copied()
    }
}

impl Repo {
    /// Whether some objects may be only promised.
    pub(crate) fn is_partial(&self) -> bool {
        let is_partial = self.is_partial.get().unwrap_or_else(|| has_promises(&self.common_dir().join("objects")));
        self.is_partial.set(Some(is_partial));
        is_partial
    }

    /// The error for an object that is left out, and that is needed after all.
    pub(super) fn not_fetched(&self, id: Digest) -> Error {
        let folder: PathBuf = self.work_dir.components().collect();
        let cause = format!("{} is a partial clone that lacks the object {id}", folder.display());
        Error::new(Reason::Git, format!("{cause}; `git fetch --refetch --no-filter` there gets it"))
    }

    /// Makes a failure to read the sandbox's trees a missing prerequisite, where the host may never have fetched them.
    pub(crate) fn as_missing_prerequisite(&self, error: Error) -> Error {
        if self.is_partial() && error.reason() == Reason::Git {
            Error::new(Reason::MissingPrerequisite, &error).caused_by(error)
        } else {
            error
        }
    }

    /// Whether `commit` is here, and its top tree too.
    pub(super) fn has_tree_of(&self, commit: Digest) -> bool {
        self.has(commit) && !(self.is_partial() && self.commit(commit).is_ok_and(|commit| !self.has(commit.tree)))
    }

    /// Whether `id` is missing for no worse reason than that this is a partial clone.
    pub(super) fn is_left_out(&self, id: Digest) -> bool {
        self.is_partial() && !self.has(id)
    }

    /// Says why `sent`, the history of `tips`, falls short of a depth that the user asked for.
    pub(super) fn warn_of_depth(
        &self,
        tips: &BTreeSet<Digest>,
        depth: Depth,
        sent: &Selection,
    ) -> Result<Option<Warning>> {
        let Depth::Exactly(depth @ 2..) = depth else { return Ok(None) };
        let shallow = self.shallow();
        let ends_early =
            !shallow.is_empty() && self.window(tips, depth - 1, &HashSet::new())?.iter().any(|id| shallow.contains(id));
        let (cause, remedy) = if ends_early {
            ("a shallow clone with less history than that", "git fetch --unshallow")
        } else if sent.has_gaps {
            (
                "a partial clone, so the sandbox gets the commits without some of their files",
                "git fetch --refetch --no-filter",
            )
        } else {
            return Ok(None);
        };
        let folder: PathBuf = self.work_dir.components().collect();
        let folder = folder.display();
        let message = format!("The --depth cannot be honoured in full: {folder} is {cause}. `{remedy}` gets the rest.");
        Ok(Some(Warning { kind: WarningKind::HistoryIncomplete, message }))
    }

    /// Fails unless the history in `staged` names each of `absent` too, so that the remote has promised it.
    pub(super) fn require_promised(&self, mut absent: Absent, staged: &RepoState) -> Result<()> {
        if absent.any().is_none() {
            return Ok(());
        }
        let commits = self.history_of(staged.tips(), &staged.shallow)?;
        let mut waiting = commits.into_iter().map(|id| Ok(self.commit(id)?.tree)).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        while let Some(id) = waiting.pop() {
            absent.trees.remove(&id);
            if !seen.insert(id) || !self.has(id) {
                continue;
            }
            for node in self.tree(Some(id))?.into_values() {
                match node.entry {
                    Entry::Dir => waiting.push(node.id),
                    Entry::File(..) | Entry::Link(_) => {
                        absent.blobs.remove(&node.id);
                    }
                    Entry::Submodule(_) => {}
                }
            }
        }
        absent.any().map_or(Ok(()), |id| self.require(id))
    }
}

pub(super) fn is_promisor_mark(file_name: &[u8]) -> bool {
    file_name.strip_suffix(PROMISOR.as_bytes()).is_some_and(|stem| stem.ends_with(b"."))
}

/// Whether the object folder `objects` has a pack whose objects may name absent ones.
pub(crate) fn has_promises(objects: &Path) -> bool {
    let mut files = fs::read_dir(objects.join("pack")).into_iter().flatten().flatten();
    files.any(|file| is_promisor_mark(file.file_name().as_bytes()))
}

/// Marks the packs in `folder` so. Git takes an absent object for damage otherwise.
pub(super) fn mark_packs(folder: &Path) -> Result<()> {
    for file in pack_files(folder)? {
        let mark = file.with_extension(PROMISOR);
        fs::write(&mark, "").doing("create", &mark)?;
    }
    Ok(())
}
