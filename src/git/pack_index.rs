//! Version 2 of a pack's index, which both back ends write.
//!
//! After a header and 256 running counts, it has a table each of ids, checksums, offsets and long offsets.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::slice::ChunksExact;

use super::history::pack_files;
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Digest, ObjectFormat};

/// The signature and the version.
const HEADER: &[u8] = b"\xfftOc\0\0\0\x02";
/// The counts of objects by their first byte, of which the last is the count of all.
const FAN_OUT: usize = 256 * 4;
/// Marks an offset that is the number of a row in the table of long offsets.
const IS_LONG: u32 = 1 << 31;

pub(super) struct PackIndex<'a> {
    ids: ChunksExact<'a, u8>,
    later_tables: &'a [u8],
}

impl<'a> PackIndex<'a> {
    /// `None` if it is of another version, or too short for its ids.
    pub(super) fn parse(bytes: &'a [u8], format: ObjectFormat) -> Option<Self> {
        let (fan_out, rest) = bytes.strip_prefix(HEADER)?.split_at_checked(FAN_OUT)?;
        let count = u32::from_be_bytes(*fan_out.last_chunk()?) as usize;
        let (ids, later_tables) = rest.split_at_checked(count.checked_mul(format.id_length())?)?;
        Some(Self { ids: ids.chunks_exact(format.id_length()), later_tables })
    }

    /// The bytes of each id.
    pub(super) fn ids(&self) -> ChunksExact<'a, u8> {
        self.ids.clone()
    }

    /// Where each object starts in the pack. `None` if a table is cut off.
    pub(super) fn offsets(&self) -> Option<BTreeMap<Digest, u64>> {
        let table_size = 4 * self.ids.len();
        let (short, long) = self.later_tables.get(table_size..)?.split_at_checked(table_size)?;
        let offset = |row: &[u8; 4]| match u32::from_be_bytes(*row) {
            offset @ ..IS_LONG => Some(offset.into()),
            marked => long.as_chunks().0.get((marked - IS_LONG) as usize).map(|row| u64::from_be_bytes(*row)),
        };
        self.ids().zip(short.as_chunks().0).map(|(id, row)| Some((Digest::from_bytes(id)?, offset(row)?))).collect()
    }
}

/// The pack indexes in `folder`.
pub(super) fn index_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = pack_files(folder)?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "idx"));
    Ok(files)
}

/// The objects that the pack indexes in `folder` list.
pub(super) fn ids_in_packs(folder: &Path, format: ObjectFormat) -> Result<Vec<Digest>> {
    let mut ids = Vec::new();
    for file in index_files(folder)? {
        let bytes = fs::read(&file).doing("read", &file)?;
        let cut_off = || Error::new(Reason::Git, format!("{} is cut off", file.display()));
        ids.extend(PackIndex::parse(&bytes, format).ok_or_else(cut_off)?.ids().filter_map(Digest::from_bytes));
    }
    Ok(ids)
}
