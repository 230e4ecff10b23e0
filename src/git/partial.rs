//! Partial clones, which lack trees and blobs that a remote has promised. Nothing is ever fetched.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use git2::ObjectType;

use super::history::Selection;
use super::{Depth, Repo, RepoState};
use crate::error::Result;
use crate::report::{Warning, WarningKind};
use crate::tree::{Digest, Entry};

/// The ending of the file that marks a pack as one whose objects may name absent ones.
pub(super) const PROMISOR: &str = "promisor";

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

    fn any(&self) -> Option<Digest> {
        self.trees.iter().chain(&self.blobs).next().copied()
    }
}

impl Repo {
    /// Whether some objects may be only promised.
    pub(super) fn is_partial(&self) -> bool {
        *self.is_partial.get_or_init(|| {
            let mut packs = fs::read_dir(self.common_dir().join("objects/pack")).into_iter().flatten().flatten();
            packs.any(|file| is_promisor_mark(file.file_name().as_bytes()))
        })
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
                    Entry::File(..) | Entry::Link(_) => _ = absent.blobs.remove(&node.id),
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
