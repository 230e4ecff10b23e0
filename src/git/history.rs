//! Choosing objects to move, and packing them.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use git2::ObjectType;

use super::Repo;
use super::partial::PROMISOR;
use crate::error::{IoContext, Result};
use crate::tree::{Digest, Entry};

/// From this many objects on, Git's own packer pays for its start: it copies packed data without inflating it.
const MANY_OBJECTS: usize = 200;

/// A set of objects in the order found.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) ids: Vec<Digest>,
    seen: HashSet<Digest>,
    /// Whether it leaves out objects that a partial clone lacks.
    pub(super) has_gaps: bool,
}

impl Selection {
    /// Gives whether `id` is new.
    pub(super) fn add(&mut self, id: Digest) -> bool {
        let is_new = self.seen.insert(id);
        if is_new {
            self.ids.push(id);
        }
        is_new
    }
}

impl Repo {
    /// The commits within `depth` of `tips` that are not `known`.
    pub(super) fn window(&self, tips: &BTreeSet<Digest>, depth: u32, known: &HashSet<Digest>) -> Result<Vec<Digest>> {
        let shallow = self.shallow();
        let mut next: VecDeque<_> = tips.iter().map(|tip| (*tip, 1)).collect();
        let mut found = Selection::default();
        while let Some((id, distance)) = next.pop_front() {
            if !known.contains(&id) && found.add(id) && distance < depth && !shallow.contains(&id) {
                next.extend(self.commit(id)?.parents.into_iter().map(|parent| (parent, distance + 1)));
            }
        }
        Ok(found.ids)
    }

    /// Selects `commits` and what they hold beyond their parents.
    ///
    /// A parent counts if it is among `commits` or `known`. A commit with none is compared with `basis`, a known commit.
    pub(super) fn select(
        &self,
        commits: &[Digest],
        known: impl Fn(Digest) -> bool,
        basis: Option<Digest>,
        into: &mut Selection,
    ) -> Result<()> {
        let among: HashSet<_> = commits.iter().copied().collect();
        let mut walks = Vec::new();
        for id in commits {
            into.add(*id);
            let commit = self.commit(*id)?;
            let mut others: Vec<_> = commit.parents.into_iter().filter(|p| among.contains(p) || known(*p)).collect();
            if others.is_empty() {
                others.extend(basis);
            }
            let others = others.into_iter().map(|other| Ok(self.commit(other)?.tree)).collect::<Result<Vec<_>>>()?;
            walks.push((commit.tree, others));
        }
        self.select_trees(walks, into)
    }

    /// Selects each tree, less what the trees beside it have at the same paths.
    fn select_trees(&self, mut next: Vec<(Digest, Vec<Digest>)>, into: &mut Selection) -> Result<()> {
        // A tree is walked once for each set of neighbours: after a revert, two walks would otherwise rely on each other.
        let mut walked = HashSet::new();
        while let Some((id, others)) = next.pop() {
            if others.contains(&id) || !walked.insert((id, others.clone())) {
                continue;
            }
            if self.is_left_out(id) {
                into.has_gaps = true;
                continue;
            }
            into.add(id);
            let others = others
                .into_iter()
                .filter(|other| !self.is_left_out(*other))
                .map(|other| self.tree(Some(other)))
                .collect::<Result<Vec<_>>>()?;
            for (name, node) in self.tree(Some(id))? {
                let mut beside = others.iter().filter_map(|other| other.get(&name));
                match node.entry {
                    Entry::Dir => next.push((node.id, beside.filter_map(|other| other.subtree()).collect())),
                    Entry::Submodule(_) => {}
                    _ if beside.any(|other| other.entry.content() == Some(node.id)) => {}
                    _ if self.is_left_out(node.id) => into.has_gaps = true,
                    _ => {
                        into.add(node.id);
                    }
                }
            }
        }
        Ok(())
    }

    /// Selects all that `tips` lead to, up to the commits that are `known`.
    pub(super) fn select_from(
        &self,
        tips: impl IntoIterator<Item = Digest>,
        known: impl Fn(Digest) -> bool,
    ) -> Result<Selection> {
        let mut selection = Selection::default();
        let mut commits = Vec::new();
        for tip in tips.into_iter().filter(|tip| !known(*tip)) {
            let (tags, target) = self.peel(tip)?;
            for tag in tags {
                selection.add(tag);
            }
            match self.header(target) {
                Some((_, ObjectType::Tree)) => self.select_trees(vec![(target, Vec::new())], &mut selection)?,
                Some((_, ObjectType::Blob)) => {
                    selection.add(target);
                }
                _ => commits.push(target),
            }
        }
        let shallow = self.shallow();
        let commits = self.commits_from(commits, &shallow, &known)?;
        self.select(&commits, |id| known(id) && self.has(id), None, &mut selection)?;
        Ok(selection)
    }

    /// Writes a pack and its index into the new folder `into`, and gives the two files.
    pub(super) fn write_pack(&self, ids: &[Digest], into: &Path) -> Result<Vec<PathBuf>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        fs::create_dir_all(into).doing("create", into)?;
        // It fails if there is no Git, or if an object is only in our memory.
        let pack_with_git = || self.program().pack_objects(ids, &self.common_dir().join("objects"), into);
        if ids.len() < MANY_OBJECTS || pack_with_git().is_err() {
            self.backend.write_pack(ids, into)?;
        }
        pack_files(into)
    }
}

/// The packs in `folder` after their marks, and then their indexes: Git takes a pack for whole once it has an index.
pub(super) fn pack_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let files: Vec<_> = fs::read_dir(folder).doing("list", folder)?.flatten().map(|entry| entry.path()).collect();
    let with = |extension| files.iter().filter(move |file| file.extension().is_some_and(|e| e == extension)).cloned();
    Ok(with(PROMISOR).chain(with("pack")).chain(with("idx")).collect())
}
