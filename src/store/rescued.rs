//! The host's work that restores removed. It lies outside the run's folder, because it outlasts the run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::codec::Framed;
use super::{Clearance, Flock, OfRun, PackWriter, Packs, RunId, RunRecord, Store, children, now};
use crate::control::random_name;
use crate::error::{Code, IoContext, Reason, Result};
use crate::git::Repo;
use crate::tree::{Digest, Entry, RelPath};

const FOLDER: &str = "rescued";

/// One version of a file or link.
#[derive(Clone, Debug)]
pub(crate) struct RescuedFile {
    pub(crate) path: RelPath,
    pub(crate) entry: Entry,
    pub(crate) size: u64,
    pub(crate) permissions: u32,
}

/// A ref's old tip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RescuedCommits {
    pub(crate) repository: RelPath,
    /// The ref that led to them.
    pub(crate) name: String,
    pub(crate) tip: Digest,
    /// How many of its commits have no counterpart.
    pub(crate) count: u64,
}

/// What one restore removed.
#[derive(Debug)]
pub(crate) struct Batch {
    /// Names its pack.
    pub(super) name: String,
    pub(crate) workspace: PathBuf,
    pub(crate) at: u64,
    /// `None` while its run exists. A later run with the same id has no say over the batch.
    pub(crate) run_dropped_at: Option<u64>,
    pub(crate) files: Vec<RescuedFile>,
    pub(crate) commits: Vec<RescuedCommits>,
}

/// The batches of one id, oldest first.
#[derive(Debug, Default)]
pub(super) struct RescueList {
    pub(super) batches: Vec<Batch>,
}

/// The folder of one id's rescued work. It exists only if there is some.
pub(crate) struct RescuedDir {
    store: Store,
    pub(crate) id: RunId,
    path: PathBuf,
}

impl Store {
    pub(crate) fn rescued(&self, id: &RunId) -> RescuedDir {
        RescuedDir { store: self.clone(), id: id.clone(), path: self.home.join(FOLDER).join(id.as_str()) }
    }

    pub(crate) fn all_rescued(&self) -> Vec<RescuedDir> {
        let folders = children(&self.home.join(FOLDER)).into_iter();
        let ids = folders.filter_map(|folder| RunId::new(folder.file_name()?.to_str()?).ok());
        ids.map(|id| self.rescued(&id)).collect()
    }
}

impl Batch {
    /// The repositories and tips that it keeps refs for.
    fn tips(&self) -> impl Iterator<Item = (PathBuf, Digest)> {
        self.commits.iter().map(|commits| (self.workspace.join(commits.repository.as_path()), commits.tip))
    }
}

impl RescuedDir {
    fn list_path(&self) -> PathBuf {
        self.path.join("list")
    }

    fn pack_path(&self, batch: &Batch) -> PathBuf {
        self.path.join(format!("files-{}", batch.name))
    }

    pub(crate) fn ref_name(&self, tip: Digest) -> String {
        format!("refs/copyback/rescued/{}/{tip}", self.id)
    }

    pub(crate) fn batches(&self) -> Result<Vec<Batch>> {
        let path = self.list_path();
        if !path.try_exists().doing("read", &path)? {
            return Ok(Vec::new());
        }
        Ok(RescueList::load(&path)?.batches)
    }

    pub(crate) fn packs(&self, batches: &[Batch]) -> Result<Packs> {
        Packs::open(batches.iter().map(|batch| self.pack_path(batch)))
    }

    /// Durably adds what the run has not rescued before. `copy` puts a file's content into the pack.
    pub(crate) fn add(
        &self,
        record: &RunRecord,
        files: &[RescuedFile],
        commits: &[RescuedCommits],
        copy: impl Fn(&RescuedFile, &mut PackWriter) -> Result<()>,
    ) -> Result<()> {
        let _lock = self.lock()?;
        let mut batches = self.batches()?;
        let mut batch = Batch {
            name: random_name(12),
            workspace: record.workspace.to_path_buf(),
            at: now().as_secs(),
            run_dropped_at: None,
            files: files.into(),
            commits: commits.into(),
        };
        let tips: Vec<_> = batch.tips().collect();
        for earlier in batches.iter().filter(|earlier| earlier.run_dropped_at.is_none()) {
            let known: HashSet<_> = earlier.files.iter().map(|file| (&file.path, file.entry)).collect();
            batch.files.retain(|file| !known.contains(&(&file.path, file.entry)));
            batch.commits.retain(|commits| !earlier.commits.contains(commits));
        }
        if !batch.files.is_empty() || !batch.commits.is_empty() {
            self.write_pack(&batch, copy)?;
            batches.push(batch);
        }
        // The list comes first, so that no ref exists that nothing would ever remove.
        self.write_list(batches)?;
        for (work_dir, tip) in tips {
            if let Some(repo) = Repo::open(&work_dir)? {
                repo.set_own_ref(&self.ref_name(tip), tip)?;
            }
        }
        Ok(())
    }

    fn write_pack(&self, batch: &Batch, copy: impl Fn(&RescuedFile, &mut PackWriter) -> Result<()>) -> Result<()> {
        let disk = &self.store.disk;
        disk.create_dir_all(&self.path).doing("create", &self.path)?;
        let mut pack = PackWriter::new(disk, self.pack_path(batch));
        let written = batch.files.iter().try_for_each(|file| copy(file, &mut pack)).and_then(|()| pack.finish());
        if written.is_err() {
            // The first error is the one to report.
            let _ = disk.remove_tree(&self.pack_path(batch));
        }
        written?;
        disk.sync_path(&self.path).doing("sync", &self.path)
    }

    /// The run is being dropped. Its work goes too if that is forced, and else its time starts to run.
    pub(crate) fn end_run(&self, clearance: &Clearance<OfRun>) -> Result<()> {
        let ended = self.retain(|batch| {
            let is_this_runs = batch.run_dropped_at.is_none();
            batch.run_dropped_at.get_or_insert(now().as_secs());
            !is_this_runs || !clearance.is_forced()
        });
        match ended {
            Err(error) if error.reason() == Reason::DamagedRecord && clearance.is_forced() => {
                self.store.disk.remove_tree(&self.path).doing("remove", &self.path)
            }
            // A list that cannot be read stays as it is, and does not keep the run from being dropped.
            Err(error) if error.code() == Code::BadRecord => Ok(()),
            ended => ended,
        }
    }

    /// Removes the work of runs that were dropped `seconds` ago or more, in `workspace` if one is named.
    pub(crate) fn expire(&self, seconds: u64, workspace: Option<&Path>) -> Result<()> {
        self.retain(|batch| {
            if !self.store.run(&self.id).exists() {
                batch.run_dropped_at.get_or_insert(now().as_secs());
            }
            let is_due = batch.run_dropped_at.is_some_and(|at| now().as_secs().saturating_sub(at) >= seconds);
            !is_due || workspace.is_some_and(|workspace| workspace != batch.workspace)
        })
    }

    fn retain(&self, mut stays: impl FnMut(&mut Batch) -> bool) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        let _lock = self.lock()?;
        let mut batches = self.batches()?;
        let going: Vec<_> = batches.extract_if(.., |batch| !stays(batch)).collect();
        let needed: HashSet<_> = batches.iter().flat_map(Batch::tips).collect();
        for (work_dir, tip) in going.iter().flat_map(Batch::tips).filter(|tip| !needed.contains(tip)) {
            if let Ok(Some(repo)) = Repo::open(&work_dir) {
                repo.delete_own_refs(&self.ref_name(tip))?;
            }
        }
        let disk = &self.store.disk;
        if batches.is_empty() {
            let removed = disk.remove_tree(&self.list_path()).and_then(|()| disk.remove_tree(&self.path));
            return removed.doing("remove", &self.path);
        }
        let named: Vec<_> = batches.iter().map(|batch| self.pack_path(batch)).chain([self.list_path()]).collect();
        self.write_list(batches)?;
        for path in children(&self.path).into_iter().filter(|path| !named.contains(path)) {
            disk.remove_tree(&path).doing("remove", &path)?;
        }
        Ok(())
    }

    fn write_list(&self, batches: Vec<Batch>) -> Result<()> {
        self.store.disk.replace(&self.list_path(), &RescueList { batches }.encode()?).doing("write", self.list_path())
    }

    /// A restore, a `discard` and a `gc` may meet here.
    fn lock(&self) -> Result<Flock> {
        Flock::wait(&self.store.folder(FOLDER)?)
    }
}
