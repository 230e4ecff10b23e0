//! Sending the host's files. Each is read once: what is hashed, kept as base bytes and sent are the same bytes.

use std::collections::BTreeSet;
use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::{Mutex, PoisonError};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::delegation::Delegation;
use super::history::Histories;
use super::reflink::Reflinker;
use super::secrets::Secrets;
use super::source::StagedFiles;
use crate::control::Meter;
use crate::disk::is_absent;
use crate::error::{IoContext, Result};
use crate::limits::{Limit, Limits};
use crate::merge::text::is_binary;
use crate::sandbox::Sink;
use crate::store::{Pack, PackWriter, Packs, RunDir, Scratch};
use crate::tree::{Digest, Entry, FileType, Hasher, Mode, RelPath, Snapshot, Stat};

/// Copying waits on the disk more than on the processor, so it takes more threads than a small machine has cores.
const COPIERS: usize = 8;
/// Fewer files than this are not worth starting those threads for.
const FEWEST_FOR_COPIERS: usize = 256;

/// What became of one of the host's files.
pub(super) enum FileOutcome {
    Sent(Entry, Stat),
    /// The sandbox has it already.
    Unchanged(Stat),
    /// It is ignored, and holds what the sandbox has never seen.
    Secret,
    Unreadable,
    Vanished,
}

impl FileOutcome {
    /// A file that is forbidden or gone is left out. Any other error stops the staging.
    pub(super) fn of_read_error(source: &StagedFiles, path: &RelPath, error: io::Error) -> Result<Self> {
        if error.kind() == ErrorKind::PermissionDenied {
            Ok(Self::Unreadable)
        } else if is_absent(&error) {
            Ok(Self::Vanished)
        } else {
            Err(error).doing("read", source.root().path().join(path.as_path()))
        }
    }
}

/// Keeps the base bytes that Git does not.
pub(super) struct BaseBytes {
    /// The packs that earlier runs made.
    shared: Packs,
    /// The positions in `shared` of the packs that this run needs.
    used: Mutex<BTreeSet<usize>>,
    new: Mutex<PackWriter>,
}

impl BaseBytes {
    pub(super) fn new(dir: &RunDir, scratch: &Scratch) -> Self {
        let new = Mutex::new(PackWriter::new(&dir.store.disk, scratch.path().join("base")));
        Self { shared: dir.store.shared_packs(), used: Mutex::default(), new }
    }

    /// Whether a shared pack has the bytes. The run then gets that pack.
    pub(super) fn find_shared(&self, digest: Digest) -> bool {
        let Some(at) = self.shared.0.iter().position(|pack| pack.find(digest).is_some()) else { return false };
        self.used.lock().unwrap_or_else(PoisonError::into_inner).insert(at);
        true
    }

    pub(super) fn keep(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        if self.find_shared(digest) {
            return Ok(());
        }
        self.new.lock().unwrap_or_else(PoisonError::into_inner).add_known(digest, bytes)
    }

    /// Gives the run the packs that hold its base bytes, and shares the new one with later runs.
    pub(super) fn finish(self, dir: &RunDir) -> Result<()> {
        let used = self.used.into_inner().unwrap_or_else(PoisonError::into_inner);
        for at in used {
            dir.add_base_pack(&self.shared.0[at])?;
        }
        let new = self.new.into_inner().unwrap_or_else(PoisonError::into_inner);
        let Some(path) = new.finish()? else { return Ok(()) };
        let pack = Pack::open(&path)?;
        dir.add_base_pack(&pack)?;
        dir.store.share_pack(&pack)
    }
}

pub(super) struct FileSender<'a> {
    pub(super) source: &'a StagedFiles<'a>,
    pub(super) sink: &'a dyn Sink,
    pub(super) base: &'a BaseBytes,
    pub(super) meter: &'a Meter<'a>,
    pub(super) histories: &'a Histories<'a>,
    pub(super) secrets: &'a Secrets,
    /// What the sandbox has already.
    pub(super) staged: &'a Snapshot,
    pub(super) reflinker: Reflinker,
    pub(super) delegation: Option<&'a Delegation<'a>>,
}

impl FileSender<'_> {
    /// Sends `files`, and does `meanwhile`. Gives what became of each, in order.
    pub(super) fn send_all(
        &self,
        files: &[&(RelPath, Stat)],
        meanwhile: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Vec<FileOutcome>> {
        let send_each =
            || files.par_iter().map_init(Vec::new, |buffer, (path, stat)| self.send(path, stat, buffer)).collect();
        let (meanwhile_result, outcomes) = with_copiers(files.len(), || rayon::join(meanwhile, send_each));
        meanwhile_result?;
        outcomes
    }

    /// Sends a file or link, unless the sandbox turns out to have it. `buffer` is scratch space.
    fn send(&self, path: &RelPath, stat: &Stat, buffer: &mut Vec<u8>) -> Result<FileOutcome> {
        if stat.file_type() == FileType::Link {
            return self.send_link(path, *stat);
        }
        let (file, stat) = match self.source.open(path) {
            Ok(opened) => opened,
            Err(error) => return FileOutcome::of_read_error(self.source, path, error),
        };
        if stat.size > Limits::default().get(Limit::TextMergeSize) {
            self.send_large_file(path, file, stat)
        } else {
            self.send_small_file(path, file, stat, buffer)
        }
    }

    fn send_link(&self, path: &RelPath, stat: Stat) -> Result<FileOutcome> {
        let target = match self.source.read_link(path) {
            Ok(target) => target,
            Err(error) => return FileOutcome::of_read_error(self.source, path, error),
        };
        let entry = Entry::Link(Digest::of(&target));
        if self.staged.entry(path) == Some(entry) {
            return Ok(FileOutcome::Unchanged(stat));
        }
        if !self.secrets.admits(path, entry) {
            return Ok(FileOutcome::Secret);
        }
        self.sink.link(path, &target)?;
        Ok(FileOutcome::Sent(entry, stat))
    }

    /// Streams a file that is too large to merge, and so needs no base bytes.
    fn send_large_file(&self, path: &RelPath, mut file: impl Read, stat: Stat) -> Result<FileOutcome> {
        let staged = self.staged.entry(path);
        if staged.is_some() && self.source.file_entry(path, &stat).is_ok_and(|entry| entry == staged) {
            return Ok(FileOutcome::Unchanged(stat));
        }
        let is_admitted = |entry: Option<Entry>| entry.is_some_and(|entry| self.secrets.admits(path, entry));
        if self.secrets.covers(path) && !self.source.file_entry(path, &stat).is_ok_and(is_admitted) {
            return Ok(FileOutcome::Secret);
        }
        if let Some(delegation) = self.delegation.filter(|delegation| delegation.may_take(path, &stat))
            && let Ok(Some(entry)) = self.source.file_entry(path, &stat)
            && delegation.take(path, &stat, entry, &mut file)?
        {
            self.meter.add(stat.size.try_into().unwrap_or(usize::MAX))?;
            return Ok(FileOutcome::Sent(entry, stat));
        }
        let mut hasher = Hasher::content(stat.size);
        if let Some(reflink) = self.reflinker.make(self.source, self.sink, path, &stat)? {
            let mut clone = BufReader::with_capacity(1 << 20, self.meter.reading(reflink.clone));
            io::copy(&mut clone, &mut hasher).doing("read", path.as_path())?;
        } else {
            let mut content = HashingReader { inner: self.meter.reading(file), hasher: &mut hasher };
            self.sink.file(path, stat.mode & 0o777, stat.size, &mut content)?;
        }
        Ok(FileOutcome::Sent(Entry::File(hasher.finish(), Mode::from_bits(stat.mode)), stat))
    }

    /// Sends a file from memory, and keeps its bytes if a later merge could need them.
    fn send_small_file(
        &self,
        path: &RelPath,
        file: impl Read,
        mut stat: Stat,
        buffer: &mut Vec<u8>,
    ) -> Result<FileOutcome> {
        buffer.clear();
        buffer.reserve(stat.size as usize);
        if let Err(error) = file.take(stat.size).read_to_end(buffer) {
            return FileOutcome::of_read_error(self.source, path, error);
        }
        self.meter.add(buffer.len())?;
        let digest = Digest::of(buffer);
        let entry = Entry::File(digest, Mode::from_bits(stat.mode));
        if self.staged.entry(path) == Some(entry) {
            return Ok(FileOutcome::Unchanged(stat));
        }
        if !self.secrets.admits(path, entry) {
            return Ok(FileOutcome::Secret);
        }
        if !is_binary(buffer) && !self.histories.is_in_pinned_commit(path, digest) {
            self.base.keep(digest, buffer)?;
        }
        // The file may have shrunk since its stat. The new size with the old times then makes a stamp that the file
        // never has, so the next comparison reads it again.
        stat.size = buffer.len() as u64;
        if let Some(delegation) = self.delegation
            && delegation.take(path, &stat, entry, &mut &buffer[..])?
        {
            return Ok(FileOutcome::Sent(entry, stat));
        }
        if !self.reflinker.make(self.source, self.sink, path, &stat)?.is_some_and(|reflink| reflink.holds(digest)) {
            self.sink.file(path, stat.mode & 0o777, stat.size, &mut &buffer[..])?;
        }
        Ok(FileOutcome::Sent(entry, stat))
    }
}

/// Runs `work` on threads of its own, if they can be started. Writes that hang must not occupy the pool that all runs share.
pub(super) fn with_copiers<T: Send>(file_count: usize, work: impl FnOnce() -> T + Send) -> T {
    let threads = if file_count < FEWEST_FOR_COPIERS { 2 } else { COPIERS };
    match ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}

struct HashingReader<'a, R> {
    inner: R,
    hasher: &'a mut Hasher,
}

impl<R: Read> Read for HashingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
