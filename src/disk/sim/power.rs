//! What a power cut can take back.
//!
//! The model promises less than real file systems do. Content is durable once its file is synced, and a name once its
//! folder is. A rename is atomic, and needs a sync of the folder that it leads to. Changes survive in any order, except
//! that one to a name needs those before it to that name, and a folder's removal needs those that emptied it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use rustix::fs::AtFlags;
use tempfile::TempDir;

use crate::disk::fold_name;
use crate::disk::system::{At, FOLDER, Handle, Real, Rename, System};

/// How much of what was never synced is gone after a power cut.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Loss {
    Everything,
    /// A part, drawn from this seed. Files may be cut short.
    Random(u64),
}

type Inode = u64;

#[derive(Clone)]
struct Place {
    folder: Arc<Handle>,
    inode: Inode,
    name: Vec<u8>,
}

impl Place {
    fn at(&self) -> At<'_> {
        At(&self.folder, &self.name)
    }

    fn key(&self) -> (Inode, Vec<u8>) {
        (self.inode, fold_name(&self.name))
    }
}

/// One change to names.
struct Edit {
    /// The folders that must be synced before it is durable.
    awaits: Vec<Inode>,
    /// The folder that it removed.
    removed: Option<Inode>,
    /// The renames that take it back.
    undo: Vec<(Place, Place, Rename)>,
}

pub(super) struct Unsynced {
    /// What is removed moves here instead, so that it can come back as the same inode.
    graveyard: TempDir,
    graves: usize,
    folders: HashMap<Inode, Arc<Handle>>,
    edits: Vec<Edit>,
    /// Each file written since its last sync, and what it held then.
    contents: BTreeMap<Inode, (File, Vec<u8>)>,
}

impl Unsynced {
    pub(super) fn new() -> Self {
        let graveyard = super::folder();
        Self { graveyard, graves: 0, folders: HashMap::new(), edits: Vec::new(), contents: BTreeMap::new() }
    }

    fn place(&mut self, At(folder, name): At) -> Place {
        let inode = inode_of(folder);
        let hold = || Arc::new(Handle { file: folder.file.try_clone().unwrap(), path: folder.path.clone() });
        Place { folder: self.folders.entry(inode).or_insert_with(hold).clone(), inode, name: name.to_vec() }
    }

    fn grave(&mut self) -> Place {
        self.graves += 1;
        let graveyard = Real.open_path(self.graveyard.path(), FOLDER).unwrap();
        self.place(At(&graveyard, self.graves.to_string().as_bytes()))
    }

    pub(super) fn created(&mut self, at: At) {
        let (place, grave) = (self.place(at), self.grave());
        self.edits.push(Edit {
            awaits: vec![place.inode],
            removed: None,
            undo: vec![(place, grave, Rename::NoReplace)],
        });
    }

    pub(super) fn remove(&mut self, at: At, flags: AtFlags) -> io::Result<()> {
        let stat = Real.stat(at)?;
        let is_full = stat.is_dir() && !Real.names(&Real.open(at, FOLDER, 0)?, &|_| Ok(()))?.is_empty();
        if is_full || stat.is_dir() != flags.contains(AtFlags::REMOVEDIR) {
            return Real.remove(at, flags);
        }
        let (place, grave) = (self.place(at), self.grave());
        Real.rename(at, grave.at(), Rename::NoReplace)?;
        let removed = stat.is_dir().then_some(stat.inode);
        self.edits.push(Edit { awaits: vec![place.inode], removed, undo: vec![(grave, place, Rename::NoReplace)] });
        Ok(())
    }

    pub(super) fn rename(&mut self, from: At, to: At, how: Rename) -> io::Result<()> {
        let (from, to, grave) = (self.place(from), self.place(to), self.grave());
        let replaces = how == Rename::Replace && Real.hard_link(to.at(), grave.at()).is_ok();
        Real.rename(from.at(), to.at(), how)?;
        let (awaits, back) = match how {
            Rename::Exchange => (vec![from.inode, to.inode], Rename::Exchange),
            Rename::Replace | Rename::NoReplace => (vec![to.inode], Rename::NoReplace),
        };
        let mut undo = vec![(to.clone(), from, back)];
        undo.extend(replaces.then_some((grave, to, Rename::NoReplace)));
        self.edits.push(Edit { awaits, removed: None, undo });
        Ok(())
    }

    pub(super) fn about_to_write(&mut self, handle: &Handle) {
        self.contents.entry(inode_of(handle)).or_insert_with(|| {
            let mut durable = vec![0; handle.file.metadata().unwrap().len() as usize];
            handle.file.read_exact_at(&mut durable, 0).unwrap();
            (handle.file.try_clone().unwrap(), durable)
        });
    }

    pub(super) fn synced(&mut self, handle: &Handle) {
        let inode = inode_of(handle);
        self.contents.remove(&inode);
        self.edits.iter_mut().for_each(|edit| edit.awaits.retain(|&folder| folder != inode));
    }

    pub(super) fn lose(&mut self, loss: Loss) {
        let mut dice = match loss {
            Loss::Everything => None,
            Loss::Random(seed) => Some(fastrand::Rng::with_seed(seed)),
        };
        let mut is_lucky = || dice.as_mut().is_some_and(fastrand::Rng::bool);
        for (file, durable) in std::mem::take(&mut self.contents).into_values() {
            if !is_lucky() {
                file.set_len(durable.len() as u64).and_then(|()| file.write_all_at(&durable, 0)).unwrap();
            } else if !is_lucky() {
                file.set_len(file.metadata().unwrap().len().midpoint(durable.len() as u64)).unwrap();
            }
        }
        let (mut needed_names, mut needed_folders) = (HashSet::new(), HashSet::new());
        for edit in std::mem::take(&mut self.edits).into_iter().rev() {
            let places = || edit.undo.iter().flat_map(|(from, to, _)| [from, to]);
            let is_needed = places().any(|at| needed_names.contains(&at.key()) || needed_folders.contains(&at.inode));
            if edit.awaits.is_empty() || is_needed || is_lucky() {
                needed_names.extend(places().map(Place::key));
                needed_folders.extend(edit.removed);
            } else {
                // This fails only if the name has since been changed by other means, and such changes are durable.
                let _ = edit.undo.iter().try_for_each(|(from, to, how)| Real.rename(from.at(), to.at(), *how));
            }
        }
    }
}

fn inode_of(handle: &Handle) -> Inode {
    handle.file.metadata().unwrap().ino()
}
