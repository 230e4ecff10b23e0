//! The objects that travel with an exported run.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::pack_index::ids_in_packs;
use super::partial::{Absent, mark_packs};
use super::{Inspection, RefName, Repo, has_promises};
use crate::error::{IoContext, Reason, Result};
use crate::tree::{Digest, ObjectFormat};

/// The packs in `folder`, without their indexes.
pub(crate) fn packs_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "pack")).collect()
}

/// Gives the packs of a saved result's object folder their indexes, and checks what they hold.
///
/// They may build on objects that are elsewhere. `spare` is a new folder to work in.
pub(crate) fn check_saved_objects(objects: &Path, format: ObjectFormat, spare: &Path) -> Result<()> {
    let repo = Repo::create(&spare.join("empty"), format)?;
    repo.is_partial.set(Some(true));
    let indexed = spare.join("indexed");
    let ids = repo.index_packs(&objects.join("pack"), &indexed)?;
    repo.borrow_objects(&indexed)?;
    for id in ids {
        match repo.inspect(id, &BTreeSet::from([id]), &mut Inspection::default(), &mut Absent::default()) {
            Err(error) if error.reason() == Reason::MissingPrerequisite => {}
            outcome => outcome?,
        }
    }
    if has_promises(objects) {
        mark_packs(&indexed.join("pack"))?;
    }
    let replaced = if objects.exists() { fs::remove_dir_all(objects) } else { Ok(()) };
    replaced.and_then(|()| fs::rename(&indexed, objects)).doing("write", objects)
}

/// The objects of an export, which one handle on a repository can read, and the repository itself not yet.
pub(crate) struct Borrowed {
    /// Those that the repository lacks.
    pub(crate) new: BTreeSet<Digest>,
    /// Whether it has a commit that is among them, or that one of them follows.
    pub(crate) shares_history: bool,
}

impl Repo {
    /// Packs what `tips` lead to, less what any clone of the same origin has, into the new folder `into`.
    pub(crate) fn pack_unpublished(&self, tips: &BTreeSet<Digest>, into: &Path) -> Result<()> {
        let unpublished = self.commits_beyond(&Vec::from_iter(tips.iter().copied()), &self.published_tips()?)?;
        let unpublished: HashSet<_> = unpublished.into_iter().collect();
        let selection =
            self.select_from(tips.iter().copied(), |id| !unpublished.contains(&id) && self.is_commit(id))?;
        self.write_pack(&selection.ids, into).map(drop)
    }

    /// The default branch of `origin` where it is known, since other branches get deleted and some clones lack them.
    fn published_tips(&self) -> Result<Vec<Digest>> {
        let default_branch = RefName::new(b"refs/remotes/origin/HEAD").and_then(|name| self.resolve(&name).ok()?);
        if let Some(tip) = default_branch {
            return Ok(vec![tip]);
        }
        let of_origin = self.refs("refs/remotes/origin/")?;
        let refs = if of_origin.is_empty() { self.refs("refs/remotes/")? } else { of_origin };
        Ok(refs.into_values().collect())
    }

    /// Lets this handle read the packs in `folder`, through the new object folder `quarantine`.
    pub(crate) fn borrow_packs(&self, folder: &Path, quarantine: &Path) -> Result<Borrowed> {
        let (had, new): (BTreeSet<_>, BTreeSet<_>) =
            self.index_packs(folder, quarantine)?.into_iter().partition(|id| self.has(*id));
        let has_commit = had.iter().any(|id| self.is_commit(*id));
        self.borrow_objects(quarantine)?;
        let is_old = |id: &Digest| !new.contains(id) && self.is_commit(*id);
        let follows_old =
            |id: &Digest| self.is_commit(*id) && self.commit(*id).is_ok_and(|c| c.parents.iter().any(is_old));
        Ok(Borrowed { shares_history: has_commit || new.iter().any(follows_old), new })
    }

    /// Fails unless the new objects are safe to check out, and all that they build on is here.
    pub(crate) fn check_borrowed(&self, borrowed: &Borrowed) -> Result<()> {
        let mut found = Inspection::default();
        let mut absent = Absent::default();
        borrowed.new.iter().try_for_each(|id| self.inspect(*id, &BTreeSet::new(), &mut found, &mut absent))
    }

    /// Copies the packs in `folder` into the object folder `into`, each with an index. Gives their objects.
    fn index_packs(&self, folder: &Path, into: &Path) -> Result<Vec<Digest>> {
        let indexed = into.join("pack");
        fs::create_dir_all(&indexed).doing("create", &indexed)?;
        for pack in packs_in(folder) {
            self.backend.index_pack(&mut File::open(&pack).doing("read", &pack)?, into)?;
        }
        ids_in_packs(&indexed, self.object_format())
    }
}
