//! Every place that a plan's bytes can come from.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Cursor};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::apply::Displaced;
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::limits::{Limit, Limits};
use crate::store::{PackWriter, Packs, RunDir};
use crate::tree::{Blob, Blobs, Change, Digest, Entry, FileType, Hasher, RelPath};

/// Content that planning itself produced, such as a merged file.
enum Generated {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

/// The content that an apply may write.
pub(crate) struct BlobsToWrite {
    packs: Packs,
    generated: Mutex<HashMap<Digest, Generated>>,
    /// What the apply that is being undone displaced.
    pub(crate) displaced: Option<Displaced>,
}

impl BlobsToWrite {
    fn generated(&self) -> MutexGuard<'_, HashMap<Digest, Generated>> {
        self.generated.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Blobs for BlobsToWrite {
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>> {
        match self.generated().get(&digest) {
            Some(Generated::Bytes(bytes)) => {
                return Ok(Some(Blob { size: bytes.len() as u64, bytes: Box::new(Cursor::new(bytes.clone())) }));
            }
            Some(Generated::File(path)) => {
                return Ok(Some(Blob { size: path.metadata()?.len(), bytes: Box::new(File::open(path)?) }));
            }
            None => {}
        }
        if let Some(blob) = Blobs::open(&self.packs, digest)? {
            return Ok(Some(blob));
        }
        match &self.displaced {
            Some(displaced) => Blobs::open(displaced, digest),
            None => Ok(None),
        }
    }
}

/// Content by id, from the result, the base bytes, the host's repositories or its working files.
pub(crate) struct Contents<'a> {
    pub(crate) arriving: BlobsToWrite,
    pub(crate) repos: BTreeMap<RelPath, Repo>,
    dir: &'a RunDir,
    pub(super) root: &'a Root,
    /// The SHA-256 blob ids that are known so far, by content id.
    pub(super) blob_ids: RefCell<HashMap<Digest, Digest>>,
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
        let arriving = BlobsToWrite { packs: Packs::open(packs)?, generated: Mutex::default(), displaced: None };
        Ok(Self {
            arriving,
            repos,
            dir,
            root,
            blob_ids: RefCell::default(),
            base: OnceCell::new(),
            text_cap: limits.get(Limit::TextMergeSize),
        })
    }

    /// Makes `bytes` available to the apply, and gives their id.
    pub(super) fn keep(&self, bytes: Vec<u8>) -> Digest {
        let digest = Digest::of(&bytes);
        self.arriving.generated().insert(digest, Generated::Bytes(bytes.into()));
        digest
    }

    /// As [`Self::keep`], for a file that stays at `path` until the apply.
    pub(super) fn keep_file(&self, path: PathBuf) -> Result<Digest> {
        let mut hasher = Hasher::content(path.metadata().doing("read", &path)?.len());
        let mut file = File::open(&path).doing("read", &path)?;
        io::copy(&mut file, &mut hasher).doing("read", &path)?;
        let digest = hasher.finish();
        self.arriving.generated().insert(digest, Generated::File(path));
        Ok(digest)
    }

    /// As [`Self::keep`], for content that [`Self::read`] can find. Gives `false` if it is nowhere.
    ///
    /// A result holds no bytes for a file that is as in its baseline, so an apply that writes one needs this.
    pub(super) fn keep_found(&self, path: &RelPath, digest: Digest) -> Result<bool> {
        let Some(bytes) = self.read(path, digest, u64::MAX)? else { return Ok(false) };
        self.keep(bytes);
        Ok(true)
    }

    /// Stores the merged content that `changes` write, which `undo` needs as its base.
    pub(crate) fn save_merged(&self, changes: &[Change], path: PathBuf) -> Result<()> {
        let generated = self.arriving.generated();
        let mut pack = PackWriter::new(&self.dir.store.disk, path);
        for digest in changes.iter().filter_map(|change| change.new?.content()) {
            if let Some(Generated::Bytes(bytes)) = generated.get(&digest) {
                pack.add_known(digest, bytes)?;
            }
        }
        pack.finish()?;
        Ok(())
    }

    /// The number of bytes that `changes` write.
    pub(crate) fn size_of(&self, changes: &[Change]) -> u64 {
        let blobs = changes.iter().filter_map(|change| self.arriving.open(change.new?.content()?).ok()?);
        blobs.map(|blob| blob.size).sum()
    }

    pub(super) fn stored(&self, digest: Digest) -> Result<Option<Blob<'_>>> {
        let action = "read stored content of run";
        if let Some(blob) = self.arriving.open(digest).doing(action, self.dir.id.as_str())? {
            return Ok(Some(blob));
        }
        Blobs::open(self.base_packs()?, digest).doing(action, self.dir.id.as_str())
    }

    fn base_packs(&self) -> Result<&Packs> {
        if let Some(packs) = self.base.get() {
            return Ok(packs);
        }
        let packs = self.dir.base_packs()?;
        Ok(self.base.get_or_init(|| packs))
    }

    /// The size of content that the run or a repository stores.
    pub(super) fn size(&self, digest: Digest) -> Result<Option<u64>> {
        if let Some(blob) = self.stored(digest)? {
            return Ok(Some(blob.size));
        }
        Ok(self.in_repository(digest).and_then(|(repo, blob)| repo.blob_size(blob)))
    }

    /// Content by id, from the host's file at `path` if it is nowhere else. `None` if it is absent or above `cap`.
    pub(crate) fn read(&self, path: &RelPath, digest: Digest, cap: u64) -> Result<Option<Vec<u8>>> {
        if let Some(blob) = self.stored(digest)? {
            return blob.read_up_to(cap).doing("read the stored content of", path.as_path());
        }
        if let Some((repo, blob)) = self.in_repository(digest) {
            return repo.blob(blob, cap);
        }
        let on_host = self.read_on_host(path, cap).doing("read", self.root.path().join(path.as_path()))?;
        Ok(on_host.filter(|bytes| Digest::of(bytes) == digest))
    }

    /// Opens content of any size. `None` if it is nowhere, not even in the host's file at `path`.
    pub(crate) fn open(&self, path: &RelPath, digest: Digest) -> Result<Option<Blob<'_>>> {
        if let Some(blob) = self.stored(digest)? {
            return Ok(Some(blob));
        }
        let bytes = self.read(path, digest, u64::MAX)?;
        Ok(bytes.map(|bytes| Blob { size: bytes.len() as u64, bytes: Box::new(Cursor::new(bytes)) }))
    }

    /// The bytes of the host's file, or the target of its link.
    fn read_on_host(&self, path: &RelPath, cap: u64) -> io::Result<Option<Vec<u8>>> {
        match self.root.stat(path)?.map(|stat| stat.file_type()) {
            Some(FileType::Link) => self.root.read_link(path).map(Some),
            Some(FileType::File) => {
                let (file, stat) = self.root.open(path)?;
                Blob { size: stat.size, bytes: Box::new(file) }.read_up_to(cap)
            }
            _ => Ok(None),
        }
    }

    /// As [`Self::read`], but also from any host file that `changes` displace.
    pub(crate) fn read_any(
        &self,
        changes: &[Change],
        path: &RelPath,
        digest: Digest,
        cap: u64,
    ) -> Result<Option<Vec<u8>>> {
        if let Some(bytes) = self.read(path, digest, cap)? {
            return Ok(Some(bytes));
        }
        match changes.iter().find(|change| change.old.and_then(Entry::content) == Some(digest)) {
            Some(moved_from) => self.read(&moved_from.path, digest, cap),
            None => Ok(None),
        }
    }
}
