//! Sandboxes that were given up, and that wait for their workspace's next run.

use std::cmp::Reverse;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::codec::{Framed, damaged};
use super::{RunDir, Store, children};
use crate::control::random_name;
use crate::disk::Disk;
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Manifest, Snapshot};

const FOLDER: &str = "spares";
/// The name of an [`Inventory`], in a run's folder and in a spare's.
pub(crate) const INVENTORY: &str = "inventory";
/// Begins the name of a spare that is being removed.
const DROPPED: &str = "dropped-";

const MOST_OF_A_WORKSPACE: usize = 2;
const MOST: usize = 4;
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A disk is low with less than a tenth free, unless that is still this much.
const AMPLE_ROOM: u64 = 10 << 30;

/// What a sandbox held when it had just been filled, before any command ran in it.
pub(crate) struct Inventory {
    /// All that must still be the same for its stamps to be believed.
    pub(crate) conditions: Vec<u8>,
    /// In clock ticks since the machine started.
    pub(crate) filled_at: u64,
    /// Has no overlay. Unlike in a baseline, a folder has a stamp of its own, and Git's packs are listed.
    pub(crate) tree: Snapshot,
}

/// An inventory whose manifest is not checked yet.
pub(super) struct InventoryFile {
    pub(super) conditions: Vec<u8>,
    pub(super) filled_at: u64,
    pub(super) manifest: Vec<u8>,
}

impl Inventory {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let InventoryFile { conditions, filled_at, manifest } = InventoryFile::load(path)?;
        let manifest = Arc::new(Manifest::from_bytes(manifest).map_err(|_| damaged(path))?);
        Ok(Self { conditions, filled_at, tree: Snapshot { manifest, overlay: Default::default() } })
    }
}

impl RunDir {
    pub(crate) fn inventory_path(&self) -> PathBuf {
        self.path().join(INVENTORY)
    }

    /// It is as unsynced as the files that it lists, so that what damages them is likely to break its checksum too.
    pub(crate) fn write_inventory(&self, inventory: Inventory) -> Result<()> {
        let Inventory { conditions, filled_at, tree } = inventory;
        let bytes = InventoryFile { conditions, filled_at, manifest: tree.manifest.as_bytes().to_vec() }.encode()?;
        let path = self.inventory_path();
        let written = Disk::default().create(&path).and_then(|mut file| file.write_all(&bytes));
        written.inspect_err(|_| self.drop_inventory()).doing("write", &path)
    }

    pub(crate) fn drop_inventory(&self) {
        let _ = fs::remove_file(self.inventory_path());
    }
}

/// The spares of one state folder. Each comes and goes by a rename, so only one process ever gets it.
pub(crate) struct Spares<'a> {
    store: &'a Store,
    folder: PathBuf,
}

impl Store {
    pub(crate) fn spares(&self) -> Spares<'_> {
        Spares { store: self, folder: self.home.join(FOLDER) }
    }
}

impl Spares<'_> {
    /// The spares of `workspace`, or else all, newest first.
    pub(crate) fn list(&self, workspace: Option<&Path>) -> Vec<PathBuf> {
        let key = workspace.map(key_of);
        let mut spares = children(&self.folder);
        spares.retain(|spare| !is_dropped(spare) && key.as_ref().is_none_or(|key| key_in(spare) == key));
        spares.sort_by_cached_key(|spare| Reverse(spare.symlink_metadata().and_then(|meta| meta.modified()).ok()));
        spares
    }

    /// Moves the workspace's newest spare to `to`. Gives whether there was one.
    pub(crate) fn take(&self, workspace: &Path, to: &Path) -> bool {
        self.list(Some(workspace)).iter().any(|spare| !is_expired(spare) && fs::rename(spare, to).is_ok())
    }

    /// Moves the folder `spare` here. Older ones make way for it.
    pub(crate) fn add(&self, workspace: &Path, spare: &Path) -> Result<()> {
        let path = self.store.folder(FOLDER)?.join(format!("{}-{}", key_of(workspace), random_name(12)));
        fs::rename(spare, &path).doing("create", &path)?;
        self.trim();
        Ok(())
    }

    /// Removes those that are expired or too many, and then the oldest for as long as the disk is low.
    fn trim(&self) {
        let mut kept: Vec<PathBuf> = Vec::new();
        for spare in self.list(None) {
            let siblings = kept.iter().filter(|other| key_in(other) == key_in(&spare)).count();
            if is_expired(&spare) || kept.len() >= MOST || siblings >= MOST_OF_A_WORKSPACE {
                self.remove(&spare);
            } else {
                kept.push(spare);
            }
        }
        while let Some(oldest) = kept.pop_if(|_| self.is_disk_low()) {
            self.remove(&oldest);
        }
    }

    /// Removes the spares of `workspace`, or else all. Gives how many those were.
    pub(crate) fn remove_all(&self, workspace: Option<&Path>) -> usize {
        self.list(workspace).iter().filter(|spare| self.remove(spare)).count()
    }

    /// Removes all if `failure` is for want of room. Gives whether that made any.
    pub(crate) fn give_way(&self, failure: &Error) -> bool {
        failure.reason() == Reason::DiskFull && self.remove_all(None) > 0
    }

    /// Trims them, and finishes the removals that were cut short.
    pub(super) fn reap(&self) {
        self.trim();
        for dropped in children(&self.folder).iter().filter(|path| is_dropped(path)) {
            let _ = Disk::default().remove_tree(dropped);
        }
    }

    /// Gives `false` if another process has just taken it.
    fn remove(&self, spare: &Path) -> bool {
        let dropped = self.folder.join(format!("{DROPPED}{}", random_name(12)));
        let is_ours = fs::rename(spare, &dropped).is_ok();
        // What stays is tried again by the next command.
        let _ = Disk::default().remove_tree(&dropped);
        is_ours
    }

    fn is_disk_low(&self) -> bool {
        fs2::statvfs(&self.folder).is_ok_and(|disk| disk.available_space() < AMPLE_ROOM.min(disk.total_space() / 10))
    }
}

fn key_of(workspace: &Path) -> String {
    format!("{:016x}", xxh3_64(workspace.as_os_str().as_encoded_bytes()))
}

fn name_of(spare: &Path) -> &str {
    spare.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn key_in(spare: &Path) -> &str {
    name_of(spare).split('-').next().unwrap_or_default()
}

fn is_dropped(spare: &Path) -> bool {
    name_of(spare).starts_with(DROPPED)
}

/// One from the future is as doubtful as an old one, since the clock may repeat its stamps.
fn is_expired(spare: &Path) -> bool {
    let age = spare.symlink_metadata().ok().and_then(|meta| meta.modified().ok()?.elapsed().ok());
    age.is_none_or(|age| age > LIFETIME)
}
