//! One run's folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use super::baseline::BaselineFile;
use super::codec::{self, Framed, damaged};
use super::{
    Applied, Baseline, Clearance, Flock, OfRun, Pack, Packs, RunId, RunRecord, Saved, Store, children, drop_if_unused,
    format,
};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Manifest, Snapshot};

/// Past this many changed paths, a baseline gets a new manifest.
const LARGEST_OVERLAY: usize = 10_000;

/// The right to work on a run. It ends with its process, which is how others tell a dead run from a live one.
#[derive(Debug)]
pub(crate) struct Owner {
    _lock: Flock,
}

#[derive(Clone, Debug)]
pub(crate) struct RunDir {
    pub(crate) store: Store,
    pub(crate) id: RunId,
    path: PathBuf,
}

impl RunDir {
    pub(super) fn new(store: Store, id: RunId) -> Self {
        Self { path: store.home.join("runs").join(id.as_str()), store, id }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn record_path(&self) -> PathBuf {
        self.path.join("run.json")
    }

    pub(crate) fn exists(&self) -> bool {
        self.record_path().exists()
    }

    /// Makes the folder, so that the run can be owned before it has a record.
    pub(crate) fn reserve(&self) -> Result<()> {
        self.store.index().adding(&self.id, || {
            self.store.folder("runs")?;
            self.store.disk.create_dir_all(&self.path).doing("create", &self.path)
        })
    }

    pub(crate) fn try_own(&self) -> Result<Option<Owner>> {
        let path = self.path.join("owner");
        if !self.path.is_dir() {
            return Err(self.unknown());
        }
        File::options().create(true).append(true).open(&path).doing("open", &path)?;
        Ok(Flock::try_take(&path)?.map(|lock| Owner { _lock: lock }))
    }

    /// When the run began in this state folder.
    pub(crate) fn first_owned_at(&self) -> Option<SystemTime> {
        self.path.join("owner").metadata().and_then(|meta| meta.modified()).ok()
    }

    /// Whether some process is working on the run. Changes nothing.
    pub(crate) fn is_live(&self) -> bool {
        matches!(Flock::try_take(&self.path.join("owner")), Ok(None))
    }

    pub(crate) fn unknown(&self) -> Error {
        let home = self.store.home.display();
        Error::new(
            Reason::UnknownRun,
            format!("there is no run {} in {home}; `copyback status` lists the runs", self.id),
        )
    }

    pub(crate) fn read(&self) -> Result<RunRecord> {
        let path = self.record_path();
        if !self.exists() {
            return Err(self.unknown());
        }
        let record = format::run::decode(&codec::read(&path)?, &path)?;
        if record.id != self.id {
            return Err(damaged(&path));
        }
        Ok(record)
    }

    pub(crate) fn write(&self, record: &RunRecord) -> Result<()> {
        let bytes = format::run::encode(record).doing("encode", self.record_path())?;
        self.store.index().writing(record, || self.put(&self.record_path(), &bytes))
    }

    /// Changes the record in one atomic step. `stop` does so beside the run's owner, hence the lock.
    pub(crate) fn update(&self, change: impl FnOnce(&mut RunRecord) -> Result<()>) -> Result<RunRecord> {
        let _lock = Flock::wait(&self.path)?;
        let mut record = self.read()?;
        change(&mut record)?;
        self.write(&record)?;
        Ok(record)
    }

    /// As [`Self::update`], for a change that cannot be refused.
    pub(crate) fn change(&self, change: impl FnOnce(&mut RunRecord)) -> Result<RunRecord> {
        self.update(|record| {
            change(record);
            Ok(())
        })
    }

    pub(super) fn put(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.store.disk.replace(path, bytes).doing("write", path)
    }

    fn baseline_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("baseline-{number}"))
    }

    fn manifest_path(&self, hash: u64) -> PathBuf {
        self.path.join(format!("manifest-{hash:016x}"))
    }

    pub(crate) fn baseline(&self, number: u64) -> Result<Baseline> {
        let BaselineFile { manifest, overlay, details } = BaselineFile::load(&self.baseline_path(number))?;
        let path = self.manifest_path(manifest);
        let manifest = Manifest::from_bytes(codec::read(&path)?).map_err(|_| damaged(&path))?;
        Ok(Baseline { tree: Snapshot { manifest: Arc::new(manifest), overlay }, details })
    }

    /// Stores a baseline under a new number. It counts once the record names it.
    pub(crate) fn add_baseline(&self, baseline: Baseline) -> Result<u64> {
        let number = xxh3_64(crate::control::random_name(16).as_bytes()) >> 16;
        self.write_baseline(number, baseline).map(|()| number)
    }

    /// Stores a baseline under `number`. Only an import may overwrite one that exists.
    pub(crate) fn write_baseline(&self, number: u64, baseline: Baseline) -> Result<()> {
        let Baseline { mut tree, details } = baseline;
        if tree.overlay.len() > LARGEST_OVERLAY || tree.manifest.is_empty() {
            tree = tree.compacted();
        }
        let manifest = tree.manifest.checksum();
        if !self.manifest_path(manifest).exists() {
            self.put(&self.manifest_path(manifest), tree.manifest.as_bytes())?;
        }
        self.put(&self.baseline_path(number), &BaselineFile { manifest, overlay: tree.overlay, details }.encode()?)
    }

    /// The packs that hold the run's base bytes, where Git does not.
    pub(crate) fn base_packs(&self) -> Result<Packs> {
        Packs::open(self.named("base-"))
    }

    /// Keeps a pack for as long as the run lasts. The record's next change syncs its name.
    pub(crate) fn add_base_pack(&self, pack: &Pack) -> Result<()> {
        let link = self.path.join(format!("base-{}", pack.name()));
        if link.exists() || fs::hard_link(pack.path(), &link).is_ok() {
            return Ok(());
        }
        // The file system has no hard links, or a `gc` has just removed the name.
        let disk = &self.store.disk;
        let temp = self.path.join(format!("copy-{}", pack.name()));
        let copy = || {
            disk.remove_tree(&temp)?;
            let mut file = disk.create(&temp)?;
            pack.copy_to(&mut file)?;
            file.sync().and_then(|()| disk.rename(&temp, &link))
        };
        copy().doing("write", &link)
    }

    pub(crate) fn result_path(&self, name: &str) -> PathBuf {
        self.path.join(format!("result-{name}"))
    }

    /// Makes the export in `folder` durable and moves it here. The record's next change syncs the move.
    pub(crate) fn add_result(&self, name: &str, folder: &Path, saved: &Saved) -> Result<()> {
        let disk = &self.store.disk;
        for objects in saved.repos.iter().filter_map(|repo| repo.objects.as_ref()).map(|name| folder.join(name)) {
            for path in children(&objects.join("pack")).into_iter().chain([objects.join("pack"), objects]) {
                disk.sync_path(&path).doing("sync", &path)?;
            }
        }
        self.put(&folder.join("result"), &saved.encode()?)?;
        disk.rename(folder, &self.result_path(name)).doing("save the result in", &self.path)
    }

    pub(crate) fn result(&self, name: &str) -> Result<Saved> {
        Saved::load(&self.result_path(name).join("result"))
    }

    /// Where an apply's merged content goes.
    pub(crate) fn merged_path(&self, apply: &str) -> PathBuf {
        self.path.join(format!("merged-{apply}"))
    }

    /// Where an apply leaves its receipt and the files that it displaced.
    pub(crate) fn displaced_path(&self, apply: &str) -> PathBuf {
        self.path.join(format!("displaced-{apply}"))
    }

    fn applied_path(&self, apply: &str) -> PathBuf {
        self.path.join(format!("apply-{apply}"))
    }

    pub(crate) fn add_applied(&self, apply: &str, applied: &Applied) -> Result<()> {
        self.put(&self.applied_path(apply), &applied.encode()?)
    }

    pub(crate) fn applied(&self, apply: &str) -> Result<Applied> {
        Applied::load(&self.applied_path(apply))
    }

    /// Where a local command's wrapper keeps its records, out of the command's way.
    pub(crate) fn command_path(&self) -> PathBuf {
        self.path.join("command")
    }

    fn named(&self, prefix: &str) -> Vec<PathBuf> {
        let has_prefix = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
        };
        children(&self.path).into_iter().filter(has_prefix).collect()
    }

    /// Removes the baselines, results and apply data that the record no longer names. Only its owner may.
    pub(crate) fn tidy(&self, record: &RunRecord) {
        if record.mark.is_some() {
            return;
        }
        let mut needed: BTreeSet<_> =
            record.all_baselines().into_iter().map(|number| self.baseline_path(number)).collect();
        let manifests = self.named("manifest-");
        if manifests.len() > 1 {
            let files: Result<Vec<_>> = needed.iter().map(|path| BaselineFile::load(path)).collect();
            let Ok(files) = files else { return };
            needed.extend(files.iter().map(|file| self.manifest_path(file.manifest)));
        } else {
            needed.extend(manifests);
        }
        needed.extend(record.all_results().map(|result| self.result_path(&result.name)));
        for name in record.applies.iter().map(|apply| &apply.name) {
            needed.extend([self.merged_path(name), self.displaced_path(name), self.applied_path(name)]);
        }
        let kinds = ["baseline-", "manifest-", "result-", "merged-", "displaced-", "apply-", "copy-"];
        for path in kinds.into_iter().flat_map(|kind| self.named(kind)).filter(|path| !needed.contains(path)) {
            let _ = self.store.disk.remove_tree(&path);
        }
        self.drop_drafts();
    }

    /// Removes the hidden, half-written files of a process that died. `stop` may be writing one, hence the lock.
    fn drop_drafts(&self) {
        if let Ok(_lock) = Flock::wait(&self.path) {
            for draft in self.named(".") {
                let _ = self.store.disk.remove_tree(&draft);
            }
        }
    }

    /// Removes the run. Its record goes first, so that no half of it is left to open.
    pub(crate) fn remove(&self, _: &Clearance<OfRun>) -> Result<()> {
        let disk = &self.store.disk;
        let workspace = self.read().ok().map(|record| record.workspace);
        let base_packs = self.named("base-");
        let retired = self.store.retire(&self.id);
        disk.remove_tree(&self.record_path()).doing("remove", &self.path)?;
        // The bulk goes before the index is locked. What stays is tried again with the folder.
        for path in children(&self.path).into_iter().filter(|path| !path.ends_with("owner")) {
            let _ = disk.remove_tree(&path);
        }
        self.store.index().removing(&self.id, workspace.as_deref(), || self.remove_folder())?;
        for name in base_packs.iter().filter_map(|link| link.file_name()?.to_str()?.strip_prefix("base-")) {
            drop_if_unused(&self.store.home.join("blobs").join(name));
        }
        // If the disk was too full to note the id before, the removal has made room for it.
        retired.or_else(|_| self.store.retire(&self.id)).doing("note the dropped run in", self.store.home())
    }

    fn remove_folder(&self) -> Result<()> {
        let disk = &self.store.disk;
        // The caller holds `owner` open, and on FUSE and NFS an open file keeps its folder from being removed.
        let aside = self.path.with_file_name(format!(".owner-{}", crate::control::random_name(12)));
        let _ = disk.rename(&self.path.join("owner"), &aside).and_then(|()| disk.remove_tree(&aside));
        disk.remove_tree(&self.path).doing("remove", &self.path)
    }
}
