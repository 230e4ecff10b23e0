//! Temp folders that outlive neither their work nor, for long, their process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Flock, Store, children};
use crate::disk::SyncRound;
use crate::error::{IoContext, Result};
use crate::git::Repo;

const PREFIX: &str = "attempt-";
/// Lists the repositories that hold the folder's imported ref.
const NOTE: &str = "repositories";

/// A locked temp folder in the state folder, and the imported ref that goes with it. Both go on drop.
pub(crate) struct Scratch {
    store: Store,
    path: PathBuf,
    _lock: Flock,
}

impl Store {
    pub(crate) fn scratch(&self) -> Result<Scratch> {
        let parent = self.folder("tmp")?;
        // Until the new folder is locked it looks dead, so sweeps are kept out.
        let _no_sweep = Flock::wait(&parent)?;
        let name = |temp: tempfile::TempDir| temp.keep();
        let path = tempfile::Builder::new().prefix(PREFIX).rand_bytes(10).tempdir_in(&parent).map(name);
        let path = path.doing("create a folder in", &parent)?;
        Ok(Scratch { store: self.clone(), _lock: Flock::wait(&path)?, path })
    }

    /// Removes the temp folders and imported refs of dead processes, and the spare sandboxes that must go.
    pub(crate) fn reap(&self) {
        self.spares().reap();
        let parent = self.home.join("tmp");
        let Ok(no_new_ones) = Flock::wait(&parent) else { return };
        let take = |path: PathBuf| Some(Scratch { store: self.clone(), _lock: Flock::try_take(&path).ok()??, path });
        let dead: Vec<_> = children(&parent).into_iter().filter(|path| path.is_dir()).filter_map(take).collect();
        drop(no_new_ones);
        drop(dead);
    }
}

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The random part of the name.
    pub(crate) fn token(&self) -> String {
        self.name().replacen(PREFIX, "", 1)
    }

    pub(crate) fn imported_ref(&self) -> String {
        format!("refs/copyback/imported/{}", self.token())
    }

    /// Notes durably, before the ref is made, that the repository in `work_dir` gets it.
    pub(crate) fn note_repository(&self, work_dir: &Path) -> Result<()> {
        let path = self.path.join(NOTE);
        let line = [work_dir.as_os_str().as_bytes(), b"\0"].concat();
        let mut note = File::options().create(true).append(true).open(&path).doing("create", &path)?;
        note.write_all(&line).doing("write", &path)?;
        SyncRound::new(&self.store.disk).paths(path.ancestors().take(3).map(Path::to_owned)).run().doing("sync", &path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let note = fs::read(self.path.join(NOTE)).unwrap_or_default();
        for work_dir in note.split(|&b| b == 0).filter(|path| !path.is_empty()) {
            if let Ok(Some(repo)) = Repo::open(OsStr::from_bytes(work_dir).as_ref())
                && let Err(error) = repo.on(&self.store.disk).delete_own_refs(&self.imported_ref())
            {
                // The folder stays, so that the next sweep tries again.
                return tracing::debug!(%error, "an imported ref is left for the next sweep");
            }
        }
        let _ = self.store.disk.remove_tree(&self.path);
    }
}
