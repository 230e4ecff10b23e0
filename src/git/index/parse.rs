//! Finds the records and extensions of an index file.

use std::ops::Range;

use super::IndexError::{self, Damaged, Sparse, Split, Unsupported};
use super::cache_tree::CacheTree;
use super::record::{CACHE_TREE, Fixed, LINK, RESOLVE_UNDO, SHORT, SIGNATURE, Version, take_until, take_varint};
use super::{Index, Slot};
use crate::tree::{Entry, ObjectFormat};

const HEADER: usize = 12;
/// Paths of `PATH_MAX` bytes in the smallest records expand half as much as this.
const MOST_EXPANSION: usize = 128;

impl Index {
    /// Reads an index that stands alone. A split or sparse one needs [`crate::git::Repo::index`].
    pub(crate) fn parse(bytes: Vec<u8>, format: ObjectFormat) -> Result<Self, IndexError> {
        let index = Self::scan(bytes, format)?;
        if index.shared_id().is_some() {
            return Err(Split);
        }
        index.check_records().map(|()| index)
    }

    /// Checks the structure. The trailing hash is not checked, as in Git, which may leave it zero.
    pub(super) fn scan(bytes: Vec<u8>, format: ObjectFormat) -> Result<Self, IndexError> {
        if bytes.len() < HEADER + format.id_length() || !bytes.starts_with(SIGNATURE) {
            return Err(Damaged);
        }
        let version = Version::from_number(word(&bytes, 4)?)?;
        let count = word(&bytes, 8)? as usize;
        let mut index =
            Self { version, slots: Vec::with_capacity(count.min(bytes.len() / SHORT)), ..Self::empty(format) };
        let body = &bytes[..bytes.len() - format.id_length()];
        let mut at = HEADER;
        for _ in 0..count {
            at = index.read_record(body, at).ok_or(Damaged)?;
            if index.expanded.len() / MOST_EXPANSION > bytes.len() {
                return Err(Unsupported);
            }
        }
        while at < body.len() {
            at = index.read_extension(body, at)?;
        }
        index.bytes = bytes;
        Ok(index)
    }

    /// Returns where the record ends.
    fn read_record(&mut self, body: &[u8], at: usize) -> Option<usize> {
        let fixed = Fixed::read(body.get(at..)?, self.format)?;
        let start = at + fixed.as_bytes().len();
        let mut rest = body.get(start..)?;
        let (path, end) = if self.version == Version::Compressed {
            (self.expand_path(&mut rest)?, body.len() - rest.len())
        } else {
            let length = take_until(&mut rest, 0)?.len();
            (start..start + length, at + fixed.padded_length(length))
        };
        let sound = fixed.fits_path(path.len()) && end <= body.len();
        self.slots.push(Slot { at, path });
        sound.then_some(end)
    }

    fn expand_path(&mut self, rest: &mut &[u8]) -> Option<Range<usize>> {
        let previous = self.slots.last().map_or(0..0, |slot| slot.path.clone());
        let shared = previous.len().checked_sub(take_varint(rest)?)?;
        self.expanded.extend_from_within(previous.start..previous.start + shared);
        self.expanded.extend_from_slice(take_until(rest, 0)?);
        Some(previous.end..self.expanded.len())
    }

    /// Returns where the extension ends.
    fn read_extension(&mut self, body: &[u8], at: usize) -> Result<usize, IndexError> {
        let name = word(body, at)?.to_be_bytes();
        let start = at + 8;
        let end = start.saturating_add(word(body, at + 4)? as usize);
        let data = body.get(start..end).ok_or(Damaged)?;
        match &name {
            // It is only a cache: a damaged one is as good as none.
            CACHE_TREE => self.cache_tree = CacheTree::parse(data, self.format),
            RESOLVE_UNDO => self.resolve_undo = Some(start..end),
            LINK => self.link = Some(start..end),
            // It only announces that records may be folders.
            b"sdir" => {}
            // A capital marks an extension that readers may ignore.
            [b'A'..=b'Z', ..] => {}
            [b'a'..=b'z', ..] => return Err(Unsupported),
            _ => return Err(Damaged),
        }
        Ok(end)
    }

    pub(super) fn check_records(&self) -> Result<(), IndexError> {
        // No path is empty, and only a conflict has several stages.
        let mut last_path: &[u8] = b"";
        let mut last_stage = 0;
        for slot in &self.slots {
            let path = self.path(slot);
            let fixed = self.fixed(slot);
            let in_order = last_path < path || (last_path == path && (1..fixed.stage()).contains(&last_stage));
            match fixed.entry() {
                Some(Entry::Dir) => return Err(Sparse),
                Some(_) if fixed.has_unknown_flags() => return Err(Unsupported),
                Some(_) if in_order => {}
                _ => return Err(Damaged),
            }
            last_path = path;
            last_stage = fixed.stage();
        }
        Ok(())
    }
}

fn word(bytes: &[u8], at: usize) -> Result<u32, IndexError> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map(|word| u32::from_be_bytes(*word)).ok_or(Damaged)
}
