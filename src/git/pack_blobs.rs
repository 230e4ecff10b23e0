//! Reading blobs from a received pack as streams. libgit2 holds each packed object in memory, however large it is.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::bufread::ZlibDecoder;

use super::history::pack_files;
use crate::tree::{Blob, Digest, ObjectFormat};

/// A header of 8 bytes and 256 running counts open a pack's index. The last count is that of all objects.
const LAST_COUNT: usize = 8 + 255 * 4;
/// Marks an offset that is the number of a row in the table of long offsets.
const IS_LONG: u32 = 1 << 31;
const BLOB: u8 = 3;

/// The one pack in a quarantine.
#[derive(Default)]
pub(crate) struct ReceivedPack {
    path: PathBuf,
    offsets: BTreeMap<Digest, u64>,
}

impl ReceivedPack {
    pub(crate) fn open(quarantine: &Path, format: ObjectFormat) -> Option<Self> {
        let files = pack_files(&quarantine.join("pack")).ok()?;
        let index = files.iter().find(|file| file.extension().is_some_and(|ending| ending == "idx"))?;
        Some(Self { path: index.with_extension("pack"), offsets: parse_index(&fs::read(index).ok()?, format)? })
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
        let (mut size, mut shift) = (u64::from(byte & 0x0f), 4);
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

/// Reads version 2, which has a table each of ids, checksums, offsets and long offsets.
fn parse_index(index: &[u8], format: ObjectFormat) -> Option<BTreeMap<Digest, u64>> {
    let (count, mut rest) = index.get(LAST_COUNT..)?.split_first_chunk()?;
    let ids: Vec<_> = (0..u32::from_be_bytes(*count)).map(|_| format.take_id(&mut rest)).collect::<Option<_>>()?;
    let (short, long) = rest.get(4 * ids.len()..)?.split_at_checked(4 * ids.len())?;
    let offset = |row: &[u8; 4]| match u32::from_be_bytes(*row) {
        offset @ ..IS_LONG => Some(offset.into()),
        marked => long.as_chunks().0.get((marked - IS_LONG) as usize).map(|row| u64::from_be_bytes(*row)),
    };
    ids.into_iter().zip(short.as_chunks().0).map(|(id, row)| Some((id, offset(row)?))).collect()
}
