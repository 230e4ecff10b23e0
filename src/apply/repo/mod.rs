//! Refs, reflogs and the index of one repository, changed under Git's own locks.

mod batch;
mod index;
mod layout;
mod locks;
mod merge_files;
mod ref_files;
mod reflog;
mod reftable;
mod store;
mod symbolic;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::journal::{Journal, RepoRecord, is_ref_name};
use super::prepare::Prepared;
use super::{RefEdit, RepoEdit, StagesEdit, host_changed};
use crate::disk::{Root, SyncRound, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Change, printable};
use batch::Batch;
use index::IndexFile;
use layout::GitFolders;
use store::RefStore;

const HEAD: &[u8] = b"HEAD";

/// Completes an edit for the journal.
pub(super) fn record(root: &Root, edit: &RepoEdit) -> Result<RepoRecord> {
    if let Some(bad) = edit.refs.iter().find(|edit| !is_ref_name(&edit.name)) {
        return Err(Error::new(Reason::UnsafeCommit, format!("{} is not the name of a ref", printable(&bad.name))));
    }
    let relative = |dir: &Path| dir.strip_prefix(root.path()).unwrap_or(dir).to_owned();
    let mut edit =
        RepoEdit { git_dir: relative(&edit.git_dir), common_dir: relative(&edit.common_dir), ..edit.clone() };
    let layout = GitFolders::new(root, &edit);
    let store = store::open(&layout);
    let refs = store.read()?;
    reflog::word_checkout(&mut edit.refs);
    symbolic::spell_out_head(&*refs, &mut edit.refs)?;
    let logs = reflog::lines(&*refs, &edit)?;
    // `HEAD` moves last, so that it never names a branch that is yet to come.
    edit.refs.sort_by_key(|edit| edit.name == HEAD);
    Ok(RepoRecord { edit, logs })
}

/// The Git folders that an edit writes to, whether they exist yet or not.
pub(super) fn folders_of(root: &Root, edit: &RepoEdit) -> BTreeSet<PathBuf> {
    let layout = GitFolders::new(root, edit);
    let mut folders = store::open(&layout).folders(&edit.refs);
    folders.insert(layout.git_dir);
    folders
}

pub(super) struct RepoUpdate<'a> {
    root: &'a Root,
    record: &'a RepoRecord,
    layout: GitFolders<'a>,
    /// Marks this transaction's locks and temporary files.
    token: String,
}

/// A repository whose locks are held, and which is as the plan expects.
pub(super) struct Locked<'a> {
    repo: &'a RepoUpdate<'a>,
    index: Option<IndexFile>,
}

impl<'a> RepoUpdate<'a> {
    pub(super) fn all(root: &'a Root, journal: &'a Journal) -> Vec<Self> {
        let token = format!("copyback-txn-{:016x}", xxh3_64(journal.id.as_bytes()));
        let open = |record: &'a RepoRecord| Self {
            root,
            record,
            layout: GitFolders::new(root, &record.edit),
            token: token.clone(),
        };
        journal.repos.iter().map(open).collect()
    }

    fn store(&self) -> Box<dyn RefStore + '_> {
        store::open(&self.layout)
    }

    /// The folders to sync after a change.
    pub(super) fn folders(&self) -> BTreeSet<PathBuf> {
        let mut folders = folders_of(self.root, &self.record.edit);
        folders.insert(self.layout.common_dir.clone());
        folders
    }

    pub(super) fn lock_and_compare(&self) -> Result<Locked<'_>> {
        let edit = &self.record.edit;
        self.lock(&edit.refs)?;
        self.compare_refs()?;
        let index = self.read_index()?;
        if let Some(path) = index.as_ref().and_then(|index| index.first_difference(edit)) {
            return Err(host_changed(format_args!("the staged {}", edit.work_dir.join(path))));
        }
        merge_files::compare(&self.layout, &edit.merge_files)?;
        Ok(Locked { repo: self, index })
    }

    pub(super) fn compare_refs(&self) -> Result<()> {
        let store = self.store();
        let refs = store.read()?;
        for edit in &self.record.edit.refs {
            let is_blocked = edit.old.is_none() && edit.new.is_some() && refs.is_obstructed(&edit.name);
            if is_blocked || refs.get(&edit.name)? != edit.old {
                return Err(host_changed(printable(&edit.name)));
            }
        }
        Ok(())
    }

    fn read_index(&self) -> Result<Option<IndexFile>> {
        self.record.edit.changes_index().then(|| IndexFile::read(&self.layout, &self.record.edit)).transpose()
    }

    /// The files to lock in order to make `edits`.
    fn guarded(&self, edits: &[RefEdit]) -> Vec<PathBuf> {
        let index = self.record.edit.changes_index().then(|| self.layout.index());
        index.into_iter().chain(self.store().guarded(edits)).collect()
    }

    fn lock(&self, edits: &[RefEdit]) -> Result<()> {
        locks::acquire(&self.layout, &self.guarded(edits), &self.token)
    }

    fn reversed_refs(&self) -> Vec<RefEdit> {
        self.record.edit.refs.iter().map(RefEdit::reversed).collect()
    }

    pub(super) fn sweep(&self) -> Result<()> {
        batch::sweep(&self.layout, &self.token)
    }

    /// Takes back each ref, reflog line and index entry that is still as the apply left it. It needs a
    /// [`Self::sweep`] first.
    pub(super) fn roll_back(&self) -> Result<()> {
        let layout = &self.layout;
        let edit = &self.record.edit;
        if if_present(layout.disk.dir(&layout.git_dir)).doing("open", &layout.git_dir)?.is_none() {
            return Ok(());
        }
        self.lock(&self.reversed_refs())?;

        let mut batch = Batch::new(layout, &self.token);
        self.store().stage_rollback(&mut batch, self.record)?;
        if let Some(index) = self.read_index()? {
            let ours = edit.index.iter().filter(|change| index.get(&change.path) == change.new);
            let ours: Vec<_> = ours.map(Change::reversed).collect();
            let unmerged = edit.unmerged.iter().filter(|edit| index.stages_of(&edit.path) == edit.new);
            let unmerged: Vec<_> =
                unmerged.map(|edit| StagesEdit { old: edit.new, new: edit.old, ..edit.clone() }).collect();
            index.stage(&mut batch, self.root, &edit.work_dir, &ours, &unmerged, &[])?;
        }
        merge_files::stage_rollback(&mut batch, &edit.merge_files)?;
        batch.install(SyncRound::new(layout.disk))?;
        // Durable before the locks go, or Git could build on a state that a power cut takes back.
        SyncRound::new(layout.disk).paths(self.folders()).run().doing("sync", &layout.git_dir)
    }

    /// This waits for the commit, so that a rollback has no reflog to bring back.
    pub(super) fn drop_logs_of_deleted_refs(&self) -> Result<()> {
        self.store().after_commit(&self.record.edit.refs)
    }

    /// Removes this transaction's locks and temporary files, and the folders that they leave empty.
    pub(super) fn release(&self) -> Result<()> {
        let refs = &self.record.edit.refs;
        let guarded: BTreeSet<_> = self.guarded(refs).into_iter().chain(self.guarded(&self.reversed_refs())).collect();
        let released = guarded.iter().map(|file| locks::release(&self.layout, file, &self.token));
        released.fold(Ok(()), Result::and)?;
        self.sweep()?;

        self.store().tidy(refs, &self.token)
    }
}

impl Locked<'_> {
    /// Moves refs and index, after the files have changed. Nothing moves before `first` has run.
    pub(super) fn update(self, first: SyncRound, written: &[Prepared]) -> Result<()> {
        let RepoUpdate { root, record, layout, token } = self.repo;
        let mut batch = Batch::new(layout, token);
        self.repo.store().stage(&mut batch, record)?;
        if let Some(index) = self.index {
            index.stage(&mut batch, root, &record.edit.work_dir, &record.edit.index, &record.edit.unmerged, written)?;
        }
        merge_files::stage(&mut batch, &record.edit.merge_files)?;
        batch.install(first)
    }
}
