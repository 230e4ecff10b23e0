//! Packs of content: many blobs in one file, so that one sync makes them all durable.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::codec::damaged;
use crate::disk::{Disk, DiskFile};
use crate::error::{Error, IoContext, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::{Blob, Blobs, Digest, Hasher};

const MAGIC: &[u8; 8] = b"CBBLOB01";
/// Digest, offset, size.
const ROW: usize = 36;
/// Row count, checksum of the rows, magic.
const TRAILER: usize = 24;
const BUFFER: usize = 1 << 20;

/// Fails unless the disk of `folder` can take `bytes` and keep its reserve.
pub(crate) fn ensure_room(folder: &Path, bytes: u64, limits: &Limits) -> Result<()> {
    // A file system that cannot tell its size will say when it is full.
    let Some(disk) = fs2::statvfs(folder).ok().filter(|disk| disk.total_space() > 0 && bytes > 0) else {
        return Ok(());
    };
    let chosen = limits.chosen(Limit::DiskReserve);
    let free = disk.available_space();
    let reserve = chosen.unwrap_or(limits.get(Limit::DiskReserve).min(disk.total_space() / 100));
    if bytes.saturating_add(reserve) <= free {
        return Ok(());
    }
    let reason = if chosen.is_some() && bytes <= free { Reason::LimitPassed } else { Reason::DiskFull };
    let folder = folder.display();
    Err(Error::new(
        reason,
        format!("no space left for {bytes} bytes in {folder}: {free} are free, and disk_reserve={reserve}"),
    ))
}

/// Writes a new pack. The file is made when the first blob comes.
pub(crate) struct PackWriter {
    disk: Disk,
    path: PathBuf,
    file: Option<DiskFile>,
    /// Bytes after `flushed` that are not in the file yet.
    pending: Vec<u8>,
    flushed: u64,
    index: BTreeMap<Digest, (u64, u64)>,
}

impl PackWriter {
    pub(crate) fn new(disk: &Disk, path: PathBuf) -> Self {
        Self { disk: disk.clone(), path, file: None, pending: Vec::new(), flushed: 0, index: BTreeMap::new() }
    }

    /// Adds the first `size` bytes of `content`. `None` if there are fewer.
    pub(crate) fn add(&mut self, size: u64, content: &mut dyn Read) -> Result<Option<Digest>> {
        self.try_add(size, content, None).doing("store content in", &self.path)
    }

    /// Adds the first `size` bytes of `content` if they are those of `digest`, and tells whether they were.
    pub(crate) fn add_expected(&mut self, digest: Digest, size: u64, content: &mut dyn Read) -> Result<bool> {
        Ok(self.try_add(size, content, Some(digest)).doing("store content in", &self.path)?.is_some())
    }

    pub(crate) fn has(&self, digest: Digest) -> bool {
        self.index.contains_key(&digest)
    }

    /// Each blob so far, and its size.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = (Digest, u64)> {
        self.index.iter().map(|(digest, (_, size))| (*digest, *size))
    }

    pub(crate) fn add_bytes(&mut self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        self.add_known(digest, bytes).map(|()| digest)
    }

    /// Adds bytes whose id the caller has computed.
    pub(crate) fn add_known(&mut self, digest: Digest, bytes: &[u8]) -> Result<()> {
        if let std::collections::btree_map::Entry::Vacant(slot) = self.index.entry(digest) {
            slot.insert((self.flushed + self.pending.len() as u64, bytes.len() as u64));
            self.pending.extend(bytes);
        }
        if self.pending.len() < BUFFER { Ok(()) } else { self.flush().doing("store content in", &self.path) }
    }

    fn try_add(&mut self, size: u64, content: &mut dyn Read, expected: Option<Digest>) -> io::Result<Option<Digest>> {
        let start = self.flushed + self.pending.len() as u64;
        let mut hasher = Hasher::content(size);
        let mut left = size;
        while left > 0 {
            if self.pending.len() >= BUFFER {
                self.flush()?;
            }
            let before = self.pending.len();
            if content.take(left.min(BUFFER as u64)).read_to_end(&mut self.pending)? == 0 {
                break;
            }
            hasher.update(&self.pending[before..]);
            left -= (self.pending.len() - before) as u64;
        }
        let digest = (left == 0).then(|| hasher.finish()).filter(|digest| expected.is_none_or(|id| id == *digest));
        match digest.filter(|digest| !self.index.contains_key(digest)) {
            Some(digest) => {
                self.index.insert(digest, (start, size));
            }
            None => self.drop_bytes_from(start)?,
        }
        Ok(digest)
    }

    /// Takes back a blob that was cut short, was not the expected one, or is in the pack already.
    fn drop_bytes_from(&mut self, start: u64) -> io::Result<()> {
        if start >= self.flushed {
            self.pending.truncate((start - self.flushed) as usize);
            return Ok(());
        }
        if let Some(file) = &mut self.file {
            file.truncate(start)?;
        }
        self.pending.clear();
        self.flushed = start;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.disk.create(&self.path)?,
        };
        self.file.insert(file).write_all(&self.pending)?;
        self.flushed += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }

    /// Writes the index and syncs the file; its folder is the caller's to sync. Gives its path, if there is a file.
    pub(crate) fn finish(mut self) -> Result<Option<PathBuf>> {
        if self.index.is_empty() && self.file.is_none() {
            return Ok(None);
        }
        let row = |(digest, (offset, size)): (&Digest, &(u64, u64))| {
            [&digest.content_bytes()[..], &offset.to_le_bytes(), &size.to_le_bytes()].concat()
        };
        let rows: Vec<_> = self.index.iter().flat_map(row).collect();
        let count = self.index.len() as u64;
        self.pending.extend([&rows[..], &count.to_le_bytes(), &xxh3_64(&rows).to_le_bytes(), MAGIC].concat());
        self.flush().and_then(|()| self.file.as_ref().map_or(Ok(()), DiskFile::sync)).doing("write", &self.path)?;
        Ok(Some(self.path))
    }
}

/// A finished pack.
pub(crate) struct Pack {
    file: File,
    path: PathBuf,
    rows: Vec<u8>,
}

fn number(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |raw| u64::from_le_bytes(*raw))
}

impl Pack {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).doing("open", path)?;
        let read_index = || {
            let end = file.metadata().ok()?.len().checked_sub(TRAILER as u64)?;
            let mut trailer = [0; TRAILER];
            file.read_exact_at(&mut trailer, end).ok().filter(|()| trailer.ends_with(MAGIC))?;
            let length = number(&trailer, 0).checked_mul(ROW as u64).filter(|length| *length <= end)?;
            let mut rows = vec![0; length as usize];
            file.read_exact_at(&mut rows, end - length).ok()?;
            (xxh3_64(&rows) == number(&trailer, 8)).then_some(rows)
        };
        let rows = read_index().ok_or_else(|| damaged(path))?;
        Ok(Self { file, path: path.into(), rows })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The same for packs with the same content.
    pub(crate) fn name(&self) -> String {
        Digest::of(&self.rows).to_string()
    }

    pub(super) fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        io::copy(&mut &self.file, out).map(drop)
    }

    /// The offset and size of a blob.
    pub(crate) fn find(&self, digest: Digest) -> Option<(u64, u64)> {
        let (rows, _) = self.rows.as_chunks::<ROW>();
        let row = &rows[rows.binary_search_by(|row| row[..20].cmp(digest.as_bytes())).ok()?];
        Some((number(row, 20), number(row, 28)))
    }
}

/// Several packs, read as one.
#[derive(Default)]
pub(crate) struct Packs(pub(crate) Vec<Pack>);

impl Packs {
    /// Opens those of `paths` that exist.
    pub(crate) fn open(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        paths.into_iter().filter(|path| path.exists()).map(|path| Pack::open(&path)).collect::<Result<_>>().map(Self)
    }
}

impl Blobs for Packs {
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>> {
        Ok(self.0.iter().find_map(|pack| {
            let (offset, size) = pack.find(digest)?;
            let slice = Slice { pack, offset, left: size, digest, hasher: Some(Hasher::content(size)) };
            Some(Blob { size, bytes: Box::new(slice) })
        }))
    }
}

/// One blob's bytes. The read that ends them fails if they are not the ones stored.
struct Slice<'a> {
    pack: &'a Pack,
    offset: u64,
    left: u64,
    digest: Digest,
    hasher: Option<Hasher>,
}

impl Read for Slice<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        self.pack.file.read_exact_at(buffer, self.offset)?;
        self.offset += wanted as u64;
        self.left -= wanted as u64;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(buffer);
        }
        match self.hasher.take_if(|_| self.left == 0).map(Hasher::finish) {
            Some(found) if found != self.digest => Err(damaged(&self.pack.path).into()),
            _ => Ok(wanted),
        }
    }
}
