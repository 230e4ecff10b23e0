//! The state folder: run records, baselines, base bytes and saved results. `doc/formats.md` has the layout.

mod baseline;
mod blobs;
mod codec;
mod copies;
mod format;
mod gate;
mod handback;
mod index;
mod marker;
mod notes;
pub(crate) mod own_refs;
mod record;
pub(crate) mod rescued;
mod result;
mod retired;
mod run_dir;
mod scope;
mod scratch;
mod settings;
mod spares;
pub(crate) mod transfer;
pub(crate) mod trust;
mod turns;
mod volume;
mod workspace_identity;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::disk::Disk;
use crate::error::{Error, IoContext, Reason, Result};
pub(crate) use baseline::{Baseline, BaselineDetails, Foreign, Listing};
pub(crate) use blobs::{Pack, PackWriter, Packs, ensure_room};
pub(crate) use gate::{Clearance, OfPins, OfRun, OfSandbox, Superseded, unrestored};
pub(crate) use handback::{Handback, OpenMerge, ReplacedPath, ReplacedRepo, ReviseNotes, UnmarkedConflict};
pub(crate) use index::Shelf;
pub(crate) use marker::{Age, Marker};
pub(crate) use notes::{ScopeNotes, SentNotes};
pub(crate) use record::*;
pub(crate) use result::{Applied, Proof, RepoResult, Saved};
pub(crate) use run_dir::{Owner, RunDir};
pub(crate) use scope::{History, Isolation, Scope, ValueSource, is_variable_name};
pub(crate) use scratch::Scratch;
pub(crate) use settings::{Download, PathChoice, Settings, StoredHook};
pub(crate) use spares::{INVENTORY, Inventory};
pub(crate) use turns::{Earlier, OnBranch, Turns};
pub(crate) use volume::{Modes, Volume};
pub(crate) use workspace_identity::WorkspaceIdentity;

const SEARCHED_PACKS: usize = 32;
/// Where programs keep their state, below the user's home folder.
pub(crate) const USUAL_STATE: &str = ".local/state";
pub(crate) const MACOS_STATE: &str = "Library/Application Support";

/// A run's name: safe as a file name, in a ref and in a shell command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunId(String);

impl RunId {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-@+=".contains(&b));
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if plain
            && starts_well
            && name.len() <= 128
            && !name.contains("..")
            && !name.ends_with('.')
            && !name.ends_with(".lock")
        {
            return Ok(Self(name.into()));
        }
        let message = format!(
            "{name:?} cannot name a run; use up to 128 letters, digits, `.`, `_` and `-`, starting with a letter or digit"
        );
        Err(Error::new(Reason::BadOption, message))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The state folder. Reading it creates nothing.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    home: PathBuf,
    pub(crate) disk: Disk,
}

impl Store {
    pub(crate) fn new(home: PathBuf) -> Self {
        Self { home, disk: Disk::default() }
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// A folder of the state folder, made if need be. Base bytes are as private as the files that they copy.
    pub(crate) fn folder(&self, name: &str) -> Result<PathBuf> {
        self.private_folder(self.home.join(name))
    }

    /// The folder of the default local sandboxes, made if need be.
    ///
    /// The usual state folder on macOS has a space in its path, at which many build scripts and `#!` lines fail.
    pub(crate) fn sandboxes(&self) -> Result<PathBuf> {
        let user = std::env::home_dir().filter(|user| self.home == user.join(MACOS_STATE).join("copyback"));
        let home = user.map_or_else(|| self.home.clone(), |user| user.join(USUAL_STATE).join("copyback"));
        self.private_folder(home.join("sandboxes"))
    }

    fn private_folder(&self, path: PathBuf) -> Result<PathBuf> {
        if !path.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(&path).doing("create the state folder", &path)?;
            for made in path.ancestors().skip(1).take(2) {
                // The folder above the state folder may not be ours to open.
                let _ = self.disk.sync_path(made);
            }
        }
        Ok(path)
    }

    pub(crate) fn run(&self, id: &RunId) -> RunDir {
        RunDir::new(self.clone(), id.clone())
    }

    /// Every run that has a record, readable or not.
    pub(crate) fn run_ids(&self) -> Vec<RunId> {
        let folders = children(&self.home.join("runs")).into_iter();
        let ids = folders.filter_map(|folder| RunId::new(folder.file_name()?.to_str()?).ok());
        ids.filter(|id| self.run(id).exists()).collect()
    }

    /// The packs on offer. Only the largest stay so, since searching the small ones would cost more than it saves.
    fn shared_pack_paths(&self) -> Vec<PathBuf> {
        let mut paths = children(&self.home.join("blobs"));
        paths.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().map_or(0, |meta| meta.len())));
        // Each run has its own link to the packs that it needs.
        for small in paths.split_off(paths.len().min(SEARCHED_PACKS)) {
            let _ = fs::remove_file(small);
        }
        paths
    }

    /// The packs of the base bytes that runs share.
    pub(crate) fn shared_packs(&self) -> Packs {
        Packs(self.shared_pack_paths().iter().filter_map(|path| Pack::open(path).ok()).collect())
    }

    /// Offers a run's pack to later runs.
    pub(crate) fn share_pack(&self, pack: &Pack) -> Result<()> {
        let _ = fs::hard_link(pack.path(), self.folder("blobs")?.join(pack.name()));
        Ok(())
    }

    /// Removes the shared packs that no run links to.
    pub(crate) fn drop_unused_packs(&self) {
        for pack in children(&self.home.join("blobs")) {
            drop_if_unused(&pack);
        }
    }
}

fn drop_if_unused(shared_pack: &Path) {
    if shared_pack.metadata().is_ok_and(|meta| meta.nlink() == 1) {
        let _ = fs::remove_file(shared_pack);
    }
}

/// The entries of a folder, sorted; none if it cannot be read.
fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// An exclusive `flock`, released on drop.
#[derive(Debug)]
struct Flock(fs::File);

impl Flock {
    fn wait(path: &Path) -> Result<Self> {
        let file = fs::File::open(path).doing("open", path)?;
        fs2::FileExt::lock_exclusive(&file).doing("lock", path)?;
        Ok(Self(file))
    }

    fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = fs::File::open(path).doing("open", path)?;
        match fs2::FileExt::try_lock_exclusive(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => Ok(None),
            locked => locked.map(|()| Some(Self(file))).doing("lock", path),
        }
    }
}

impl Drop for Flock {
    fn drop(&mut self) {
        // A child that is between fork and exec shares the descriptor, so closing it is not enough.
        let _ = fs2::FileExt::unlock(&self.0);
    }
}
