//! Reading blobs from a received pack as streams. libgit2 holds each packed object in memory, however large it is.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::bufread::ZlibDecoder;

use super::pack_index::{PackIndex, index_files};
use crate::tree::{Blob, Digest, ObjectFormat};

/// The number by which a pack names that kind of object.
const BLOB: u8 = 3;

/// The one pack in a quarantine.
#[derive(Default)]
pub(crate) struct ReceivedPack {
    path: PathBuf,
    offsets: BTreeMap<Digest, u64>,
}

impl ReceivedPack {
    pub(crate) fn open(quarantine: &Path, format: ObjectFormat) -> Option<Self> {
        let index = index_files(&quarantine.join("pack")).ok()?.into_iter().next()?;
        let offsets = PackIndex::parse(&fs::read(&index).ok()?, format)?.offsets()?;
        Some(Self { path: index.with_extension("pack"), offsets })
    }

    /// The ids of its objects, of any kind.
    pub(crate) fn ids(&self) -> impl Iterator<Item = Digest> {
        self.offsets.keys().copied()
    }

    /// `None` unless the pack holds the blob whole, and not as a delta.
    pub(crate) fn whole_blob(&self, id: Digest) -> Option<Blob<'static>> {
        let offset = *self.offsets.get(&id)?;
        let mut input = BufReader::new(File::open(&self.path).ok()?);
        input.seek(SeekFrom::Start(offset)).ok()?;
        let mut byte = next_byte(&mut input).filter(|first| (first >> 4) & 7 == BLOB)?;
        let mut size = u64::from(byte & 0x0f);
        let mut shift = 4;
        while byte >= 0x80 {
            byte = next_byte(&mut input)?;
            size |= u64::from(byte & 0x7f).checked_shl(shift)?;
            shift += 7;
        }
        Some(Blob { size, bytes: Box::new(ZlibDecoder::new(input)) })
    }
}

fn next_byte(input: &mut impl Read) -> Option<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).ok().map(|()| byte[0])
}
