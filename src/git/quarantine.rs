//! Checking a sandbox's pack outside the host's objects, and then adding it to them.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use git2::ObjectType;

use super::history::{Selection, pack_files};
use super::lfs::Pointer;
use super::objects::{Commit, tag_target};
use super::pack_index::ids_in_packs;
use super::partial::{Absent, Promised, has_promises, mark_packs};
use super::{Repo, RepoState, trees};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Digest, Entry, is_git_alias, printable};

/// What a checked pack holds and needs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inspection {
    pub(crate) commits: BTreeSet<Digest>,
    /// The host's commits that the pack builds on.
    pub(crate) prerequisites: BTreeSet<Digest>,
    /// Commits whose parents neither side has. No ref on the host may lead to one.
    pub(crate) cut: BTreeSet<Digest>,
    pub(crate) lfs: BTreeSet<Pointer>,
}

impl Repo {
    /// Completes a thin pack into the object folder `quarantine`, and checks every object in it.
    ///
    /// Only commits in `shallow` may lack their parents. `staged` is what the sandbox started from.
    pub(crate) fn receive(
        &self,
        pack: &mut dyn Read,
        quarantine: &Path,
        shallow: &BTreeSet<Digest>,
        staged: &RepoState,
        promised: Promised,
    ) -> Result<Inspection> {
        let folder = quarantine.join("pack");
        fs::create_dir_all(&folder).doing("create", &folder)?;
        self.backend.index_pack(pack, quarantine).map_err(|error| match error.reason() {
            Reason::Git => Error::new(Reason::MissingPrerequisite, &error).caused_by(error),
            _ => error,
        })?;

        let ids = ids_in_packs(&folder, self.object_format())?;
        let (had, mut ids): (BTreeSet<_>, BTreeSet<_>) = ids.into_iter().partition(|id| self.has(*id));
        // It fails where the host has pruned part of them, and the checks below then tell what is missing.
        ids.extend(self.imported_before(&had, staged).unwrap_or_default());
        self.borrow_objects(quarantine)?;
        if promised == Promised::Anything {
            self.is_partial.set(Some(true));
        }
        let mut inspection = Inspection::default();
        let mut absent = Absent::default();
        ids.iter().try_for_each(|id| self.inspect(*id, shallow, &mut inspection, &mut absent))?;
        if absent.any().is_some() {
            mark_packs(&folder)?;
        }
        if promised == Promised::AsStaged {
            self.require_promised(absent, staged)?;
        }
        inspection.prerequisites.retain(|id| !ids.contains(id));
        Ok(inspection)
    }

    /// Those of `had` that are the sandbox's own work all the same, as an earlier attempt leaves them on the host.
    fn imported_before(&self, had: &BTreeSet<Digest>, staged: &RepoState) -> Result<Vec<Digest>> {
        let is_complete = |id| self.commit(id).is_ok_and(|commit| commit.parents.iter().all(|up| self.has(*up)));
        let mut commits: Vec<_> = had.iter().copied().filter(|id| self.is_commit(*id) && is_complete(*id)).collect();
        if !commits.is_empty() {
            let history = self.history_of(staged.tips(), &staged.shallow)?;
            commits.retain(|id| !history.contains(id));
        }
        let mut objects = Selection::default();
        self.select(&commits, |id| self.has(id), None, &mut objects)?;
        Ok(objects.ids.into_iter().filter(|id| had.contains(id)).collect())
    }

    /// Lets this handle, and nothing else, read the objects in `quarantine`.
    pub(crate) fn borrow_objects(&self, quarantine: &Path) -> Result<()> {
        if has_promises(quarantine) {
            self.is_partial.set(Some(true));
        }
        self.backend.borrow_objects(quarantine)
    }

    pub(super) fn inspect(
        &self,
        id: Digest,
        shallow: &BTreeSet<Digest>,
        found: &mut Inspection,
        absent: &mut Absent,
    ) -> Result<()> {
        self.check()?;
        match self.header(id).ok_or_else(|| damaged(id))? {
            (_, ObjectType::Commit) => self.inspect_commit(id, shallow.contains(&id), found, absent)?,
            (_, ObjectType::Tree) => self.inspect_tree(id, absent)?,
            (_, ObjectType::Tag) => self.require(tag_target(&self.read(id)?).ok_or_else(|| damaged(id))?)?,
            (size, _) if Pointer::SIZES.contains(&size) => found.lfs.extend(Pointer::parse(&self.read(id)?)),
            _ => {}
        }
        Ok(())
    }

    fn inspect_commit(&self, id: Digest, is_shallow: bool, found: &mut Inspection, absent: &mut Absent) -> Result<()> {
        let commit = Commit::parse(&self.read(id)?).ok_or_else(|| damaged(id))?;
        if !self.check_link(commit.tree, ObjectType::Tree, absent)? {
            return Err(damaged(id));
        }
        found.commits.insert(id);
        for parent in commit.parents {
            if is_shallow && !self.has(parent) {
                found.cut.insert(id);
                continue;
            }
            self.require(parent)?;
            if !self.is_commit(parent) {
                return Err(damaged(id));
            }
            found.prerequisites.insert(parent);
        }
        Ok(())
    }

    fn inspect_tree(&self, id: Digest, absent: &mut Absent) -> Result<()> {
        let tree = trees::parse(&self.read(id)?, id.format());
        for (name, node) in tree.ok_or_else(|| unsafe_tree("a repeated or malformed entry"))? {
            let escapes = matches!(&name[..], b"" | b"." | b"..") || name.contains(&b'/');
            let linked_modules = matches!(node.entry, Entry::Link(_)) && name.eq_ignore_ascii_case(b".gitmodules");
            if escapes || linked_modules || is_git_alias(&name) {
                return Err(unsafe_tree(&format!("the name `{}`", printable(&name))));
            }
            // A blob that passed for a tree would escape these checks.
            let expected = match node.entry {
                Entry::Submodule(_) => continue,
                Entry::Dir => ObjectType::Tree,
                Entry::File(..) | Entry::Link(_) => ObjectType::Blob,
            };
            if !self.check_link(node.id, expected, absent)? {
                return Err(unsafe_tree(&format!("`{}` as the wrong kind of object", printable(&name))));
            }
        }
        Ok(())
    }

    /// Gives `false` if `id` is not of the `expected` kind, and fails if it is missing.
    ///
    /// One that a partial clone lacks passes, and is noted in `absent`.
    fn check_link(&self, id: Digest, expected: ObjectType, absent: &mut Absent) -> Result<bool> {
        if self.is_left_out(id) {
            absent.add(id, expected);
        } else if self.header(id).is_none_or(|(_, kind)| kind != expected) {
            self.require(id)?;
            return Ok(false);
        }
        Ok(true)
    }

    pub(crate) fn require(&self, id: Digest) -> Result<()> {
        let missing = || format!("the sandbox's commits need the object {id}, which the host does not have");
        if self.has(id) { Ok(()) } else { Err(Error::new(Reason::MissingPrerequisite, missing())) }
    }

    /// Whether all the history behind `tip` is here.
    pub(crate) fn is_whole(&self, tip: Digest, inspection: &Inspection) -> Result<bool> {
        Ok(self.incomplete_among([tip], inspection)?.is_empty())
    }

    /// Those of `tips` that lack part of their history.
    pub(crate) fn incomplete_among(
        &self,
        tips: impl IntoIterator<Item = Digest>,
        inspection: &Inspection,
    ) -> Result<HashSet<Digest>> {
        let mut incomplete = HashSet::from_iter(inspection.cut.iter().copied());
        if incomplete.is_empty() {
            return Ok(incomplete);
        }
        for id in self.children_first(&inspection.commits, None)?.into_iter().rev() {
            if self.parents(id)?.iter().any(|parent| incomplete.contains(parent)) {
                incomplete.insert(id);
            }
        }
        let mut found = HashSet::new();
        for tip in tips {
            if incomplete.contains(&self.peel(tip)?.1) {
                found.insert(tip);
            }
        }
        Ok(found)
    }

    /// Adds the objects in `quarantine`, which this handle has borrowed, to the repository's own, durably.
    pub(crate) fn admit(&self, quarantine: &Path) -> Result<()> {
        let folder = quarantine.join("pack");
        let ids = ids_in_packs(&folder, self.object_format())?;
        // Only a pack can say that what its objects name is promised. In a partial clone, an older one says so.
        let needs_mark = has_promises(quarantine) && !has_promises(&self.common_dir().join("objects"));
        if self.are_few(&ids) && !needs_mark { self.write_loose(&ids) } else { self.install(&pack_files(&folder)?) }
    }

    /// Stores what `tips` lead to and the repository lacks on disk: merges made in memory, or borrowed objects.
    pub(crate) fn persist(&self, tips: &BTreeSet<Digest>, scratch: &Path) -> Result<()> {
        let disk = Self::open_at(self.git_dir(), &self.work_dir)?.with_settings(&self.settings);
        // The index of a partial clone may name a blob that is only promised.
        let tips = tips.iter().copied().filter(|id| !self.is_left_out(*id));
        let mut ids = self.select_from(tips, |id| disk.has(id))?.ids;
        ids.retain(|id| !disk.has(*id));
        if ids.is_empty() {
            return Ok(());
        }
        if self.are_few(&ids) {
            return self.write_loose(&ids);
        }
        let folder = tempfile::tempdir_in(scratch).doing("create a folder in", scratch)?;
        self.install(&self.write_pack(&ids, folder.path())?)
    }

    fn install(&self, files: &[PathBuf]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let mut opened = files.iter().map(|file| File::open(file).doing("read", file)).collect::<Result<Vec<_>>>()?;
        let names = files.iter().map(|file| file.file_name().unwrap_or_default().as_encoded_bytes());
        let contents = opened.iter_mut().map(|file| file as &mut dyn Read);
        let folder = self.common_dir().join("objects/pack");
        self.add_object_files(&folder, names.zip(contents).collect()).doing("write a pack in", &folder)
    }
}

fn damaged(id: Digest) -> Error {
    Error::new(Reason::BadBundle, format!("the sandbox's object {id} is malformed"))
}

fn unsafe_tree(what: &str) -> Error {
    Error::new(Reason::UnsafeCommit, format!("a commit from the sandbox holds {what}, which is not safe to check out"))
}
