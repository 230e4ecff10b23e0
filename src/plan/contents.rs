//! Every place that a plan's bytes can come from.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Cursor};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::apply::Displaced;
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::git::lfs::Pointer;
use crate::limits::{Limit, Limits};
use crate::store::{PackWriter, Packs, RepoResult, RunDir, Saved};
use crate::tree::{Blob, BlobHasher, Blobs, Change, Digest, Entry, FileType, RelPath};

enum Made {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

/// The content that an apply may write.
pub(crate) struct Arriving {
    packs: Packs,
    made: Mutex<HashMap<Digest, Made>>,
    /// What the apply that is being undone displaced.
    pub(crate) displaced: Option<Displaced>,
}

impl Arriving {
    fn made(&self) -> MutexGuard<'_, HashMap<Digest, Made>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Blobs for Arriving {
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>> {
        match self.made().get(&digest) {
            Some(Made::Bytes(bytes)) => {
                return Ok(Some(Blob { size: bytes.len() as u64, bytes: Box::new(Cursor::new(bytes.clone())) }));
            }
            Some(Made::File(path)) => {
                return Ok(Some(Blob { size: path.metadata()?.len(), bytes: Box::new(File::open(path)?) }));
            }
            None => {}
        }
        match (Blobs::open(&self.packs, digest)?, &self.displaced) {
            (None, Some(displaced)) => Blobs::open(displaced, digest),
            (found, _) => Ok(found),
        }
    }
}

pub(crate) struct Contents<'a> {
    pub(crate) arriving: Arriving,
    pub(crate) repos: BTreeMap<RelPath, Repo>,
    dir: &'a RunDir,
    root: &'a Root,
    /// Opened only when something has to be merged.
    base: OnceCell<Packs>,
    pub(super) text_cap: u64,
}

impl<'a> Contents<'a> {
    pub(crate) fn new(
        dir: &'a RunDir,
        root: &'a Root,
        packs: impl IntoIterator<Item = PathBuf>,
        repos: BTreeMap<RelPath, Repo>,
        limits: &Limits,
    ) -> Result<Self> {
        let arriving = Arriving { packs: Packs::open(packs)?, made: Mutex::default(), displaced: None };
        Ok(Self { arriving, repos, dir, root, base: OnceCell::new(), text_cap: limits.get(Limit::TextMergeSize) })
    }

    pub(super) fn keep(&self, bytes: Vec<u8>) -> Digest {
        let digest = Digest::of(&bytes);
        self.arriving.made().insert(digest, Made::Bytes(bytes.into()));
        digest
    }

    pub(super) fn keep_file(&self, path: PathBuf) -> Result<Digest> {
        let mut hasher = BlobHasher::new(path.metadata().doing("read", &path)?.len());
        File::open(&path).and_then(|mut file| io::copy(&mut file, &mut hasher)).doing("read", &path)?;
        let digest = hasher.finish();
        self.arriving.made().insert(digest, Made::File(path));
        Ok(digest)
    }

    /// Stores the merged content that `changes` write, which `undo` needs as its base.
    pub(crate) fn save_merged(&self, changes: &[Change], path: PathBuf) -> Result<()> {
        let (made, mut pack) = (self.arriving.made(), PackWriter::new(&self.dir.store.disk, path));
        for digest in changes.iter().filter_map(|change| change.new?.content()) {
            if let Some(Made::Bytes(bytes)) = made.get(&digest) {
                pack.add_known(digest, bytes)?;
            }
        }
        pack.finish().map(drop)
    }

    /// The bytes that `changes` write.
    pub(crate) fn size_of(&self, changes: &[Change]) -> u64 {
        let blobs = changes.iter().filter_map(|change| self.arriving.open(change.new?.content()?).ok()?);
        blobs.map(|blob| blob.size).sum()
    }

    fn stored(&self, digest: Digest) -> Result<Option<Blob<'_>>> {
        let action = "read stored content of run";
        if let Some(blob) = self.arriving.open(digest).doing(action, self.dir.id.as_str())? {
            return Ok(Some(blob));
        }
        let base = match self.base.get() {
            Some(base) => base,
            None => self.dir.base_packs().map(|packs| self.base.get_or_init(|| packs))?,
        };
        Blobs::open(base, digest).doing(action, self.dir.id.as_str())
    }

    /// The size of stored content.
    pub(super) fn size(&self, digest: Digest) -> Result<Option<u64>> {
        Ok(self
            .stored(digest)?
            .map(|blob| blob.size)
            .or_else(|| self.repos.values().find_map(|repo| repo.blob_size(digest))))
    }

    /// Content by id, from the host's file at `path` if it is nowhere else. `None` if it is absent or above `cap`.
    pub(crate) fn read(&self, path: &RelPath, digest: Digest, cap: u64) -> Result<Option<Vec<u8>>> {
        if let Some(blob) = self.stored(digest)? {
            return blob.read_up_to(cap).doing("read the stored content of", path.as_path());
        }
        if let Some(repo) = self.repos.values().find(|repo| repo.has(digest)) {
            return repo.blob(digest, cap);
        }
        let on_host = || match self.root.stat(path)?.map(|stat| stat.file_type()) {
            Some(FileType::Link) => self.root.read_link(path).map(Some),
            Some(FileType::File) => self
                .root
                .open(path)
                .and_then(|(file, stat)| Blob { size: stat.size, bytes: Box::new(file) }.read_up_to(cap)),
            _ => Ok(None),
        };
        Ok(on_host().doing("read", self.root.path().join(path.as_path()))?.filter(|bytes| Digest::of(bytes) == digest))
    }

    /// As [`Self::read`], but also from any host file that `changes` displace.
    pub(crate) fn read_any(
        &self,
        changes: &[Change],
        path: &RelPath,
        digest: Digest,
        cap: u64,
    ) -> Result<Option<Vec<u8>>> {
        let moved_from = || changes.iter().find(|change| change.old.and_then(Entry::content) == Some(digest));
        match self.read(path, digest, cap)? {
            None => moved_from().map_or(Ok(None), |change| self.read(&change.path, digest, cap)),
            found => Ok(found),
        }
    }

    /// The result's content that an LFS pointer names: from the sandbox's LFS store, or else a working file.
    pub(crate) fn lfs_content(&self, result: &RepoResult, pointer: &Pointer, saved: &Saved) -> Option<Digest> {
        let working = saved.changes.iter().filter_map(|change| change.new.and_then(Entry::content));
        let mut candidates = result.lfs.get(pointer).copied().into_iter().chain(working);
        candidates.find(|digest| self.is_lfs_content(pointer, *digest))
    }

    pub(super) fn is_lfs_content(&self, pointer: &Pointer, digest: Digest) -> bool {
        self.arriving
            .open(digest)
            .ok()
            .flatten()
            .is_some_and(|blob| blob.size == pointer.size && pointer.names(blob.bytes))
    }

    pub(super) fn has_lfs(&self, result: &RepoResult, pointer: &Pointer, saved: &Saved) -> bool {
        let on_host = self.repos.get(&result.path).is_some_and(|repo| repo.lfs_file(pointer).is_file());
        on_host || self.lfs_content(result, pointer, saved).is_some()
    }
}
