//! Sending the host's files. Each is read once: what is hashed, kept as base bytes and sent are the same bytes.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::history::Histories;
use crate::control::Meter;
use crate::disk::{Root, is_absent};
use crate::error::{IoContext, Result};
use crate::limits::{Limit, Limits};
use crate::merge::text::is_binary;
use crate::sandbox::Sink;
use crate::store::{Pack, PackWriter, Packs, RunDir, Scratch};
use crate::tree::{BlobHasher, Digest, Entry, FileType, Mode, RelPath, Snapshot, Stat};

/// Copying waits on the disk more than on the processor, so it takes more threads than a small machine has cores.
const COPIERS: usize = 8;
/// Fewer files than this are not worth starting those threads for.
const FEW: usize = 256;

/// What became of one of the host's files.
pub(super) enum Loaded {
    Sent(Entry, Stat),
    /// The sandbox has it already.
    Same(Stat),
    Unreadable,
    Vanished,
}

/// Keeps the base bytes that Git does not.
pub(super) struct BaseBytes {
    shared: Packs,
    used: Mutex<BTreeSet<usize>>,
    new: Mutex<PackWriter>,
}

impl BaseBytes {
    pub(super) fn new(dir: &RunDir, scratch: &Scratch) -> Self {
        let new = Mutex::new(PackWriter::new(&dir.store.disk, scratch.path().join("base")));
        Self { shared: dir.store.shared_packs(), used: Mutex::default(), new }
    }

    fn keep(&self, digest: Digest, bytes: &[u8]) -> Result<()> {
        match self.shared.0.iter().position(|pack| pack.find(digest).is_some()) {
            Some(at) => _ = self.used.lock().unwrap_or_else(PoisonError::into_inner).insert(at),
            None => self.new.lock().unwrap_or_else(PoisonError::into_inner).add_known(digest, bytes)?,
        }
        Ok(())
    }

    pub(super) fn finish(self, dir: &RunDir) -> Result<()> {
        let used = self.used.into_inner().unwrap_or_else(PoisonError::into_inner);
        used.into_iter().try_for_each(|at| dir.add_base_pack(&self.shared.0[at]))?;
        let Some(path) = self.new.into_inner().unwrap_or_else(PoisonError::into_inner).finish()? else { return Ok(()) };
        let pack = Pack::open(&path)?;
        dir.add_base_pack(&pack).and_then(|()| dir.store.share_pack(&pack))
    }
}

pub(super) struct Loader<'a> {
    pub(super) root: &'a Root,
    pub(super) sink: &'a dyn Sink,
    pub(super) base: &'a BaseBytes,
    pub(super) meter: &'a Meter<'a>,
    pub(super) histories: &'a Histories<'a>,
    /// What the sandbox has already.
    pub(super) staged: &'a Snapshot,
}

impl Loader<'_> {
    /// Sends `files`, and does `meanwhile`. Gives what became of each, in order.
    pub(super) fn load_all(
        &self,
        files: &[&(RelPath, Stat)],
        meanwhile: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Vec<Loaded>> {
        let load =
            || files.par_iter().map_init(Vec::new, |buffer, (path, stat)| self.load(path, stat, buffer)).collect();
        let pool = (files.len() >= FEW).then(|| rayon::ThreadPoolBuilder::new().num_threads(COPIERS).build().ok());
        let (done, loaded) = match pool.flatten() {
            Some(pool) => pool.join(meanwhile, load),
            None => rayon::join(meanwhile, load),
        };
        done.and(loaded)
    }

    /// Sends a file or link, unless the sandbox turns out to have it. `buffer` is scratch space.
    fn load(&self, path: &RelPath, stat: &Stat, buffer: &mut Vec<u8>) -> Result<Loaded> {
        let has = self.staged.entry(path);
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::PermissionDenied => Ok(Loaded::Unreadable),
            _ if is_absent(&error) => Ok(Loaded::Vanished),
            _ => Err(error).doing("read", self.root.path().join(path.as_path())),
        };
        if stat.file_type() == FileType::Link {
            return self.root.read_link(path).map_or_else(failed, |target| {
                let entry = Entry::Link(Digest::of(&target));
                if Some(entry) == has {
                    Ok(Loaded::Same(*stat))
                } else {
                    self.sink.link(path, &target).map(|()| Loaded::Sent(entry, *stat))
                }
            });
        }
        let (mut file, mut stat) = match self.root.open(path) {
            Ok(opened) => opened,
            Err(error) => return failed(error),
        };
        let (mode, bits) = (Mode::from_bits(stat.mode), stat.mode & 0o777);
        let mergeable = Limits::default().get(Limit::TextMergeSize);
        if stat.size > mergeable {
            if has.is_some() && self.root.entry(path, &stat).is_ok_and(|entry| entry == has) {
                return Ok(Loaded::Same(stat));
            }
            let mut content = Hashing { inner: self.meter.reading(file), hasher: BlobHasher::new(stat.size) };
            self.sink.file(path, bits, stat.size, &mut content)?;
            return Ok(Loaded::Sent(Entry::File(content.hasher.finish(), mode), stat));
        }
        buffer.clear();
        buffer.reserve(stat.size as usize);
        if let Err(error) = (&mut file).take(stat.size).read_to_end(buffer) {
            return failed(error);
        }
        self.meter.add(buffer.len())?;
        let digest = Digest::of(buffer);
        if Some(Entry::File(digest, mode)) == has {
            return Ok(Loaded::Same(stat));
        }
        if !is_binary(buffer) && !self.histories.holds(path, digest) {
            self.base.keep(digest, buffer)?;
        }
        // If the file shrank, the stamp of this stat matches it neither before nor after.
        stat.size = buffer.len() as u64;
        self.sink.file(path, bits, stat.size, &mut &buffer[..])?;
        Ok(Loaded::Sent(Entry::File(digest, mode), stat))
    }
}

struct Hashing<R> {
    inner: R,
    hasher: BlobHasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
