//! Sparse maps, in the old GNU form and in pax forms 0.0, 0.1 and 1.0.

use std::io::Read;
use std::ops::Range;

use ::tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::body::BodyExtents;
use super::damaged;
use super::header::{decimal, number};
use super::input::{BLOCK, BlockReader};
use crate::error::{Error, Reason, Result};

/// The stored parts of a file, gathered from alternating offsets and lengths.
#[derive(Default)]
pub(super) struct SparseMap {
    extents: Vec<Range<u64>>,
    /// An offset whose length is still to come.
    offset: Option<u64>,
    end: u64,
}

impl SparseMap {
    /// Reads the map from a GNU header and the blocks that continue it.
    pub(super) fn read_gnu(header: &Header, stored: u64, input: &mut BlockReader<impl Read>) -> Result<BodyExtents> {
        let header = header.as_gnu().ok_or_else(bad_map)?;
        let mut map = Self::default();
        map.push_gnu(&header.sparse)?;
        let mut continued = header.isextended != [0];
        while continued {
            let mut block = GnuExtSparseHeader::new();
            input.whole_block(block.as_mut_bytes())?;
            map.push_gnu(&block.sparse)?;
            continued = block.isextended != [0];
        }
        map.finish(number(&header.realsize)?, stored, input)
    }

    fn push_gnu(&mut self, slots: &[GnuSparseHeader]) -> Result<()> {
        let used = slots.iter().take_while(|slot| !slot.is_empty());
        used.flat_map(|slot| [&slot.offset, &slot.numbytes]).try_for_each(|field| self.push(number(field)?))
    }

    /// Reads the lines that open a member's data in form 1.0: a count, then the pairs. Returns the bytes left stored.
    fn read_lines(&mut self, mut stored: u64, input: &mut BlockReader<impl Read>) -> Result<u64> {
        let mut block = [0; BLOCK];
        let mut line = Vec::new();
        // How many numbers are still to come, once the count has been read.
        let mut awaited = None;
        loop {
            stored = stored.checked_sub(BLOCK as u64).ok_or_else(bad_map)?;
            input.whole_block(&mut block)?;
            for byte in block {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                let value = decimal(&line)?;
                line.clear();
                awaited = match awaited {
                    None => Some(value.saturating_mul(2)),
                    Some(count) => {
                        self.push(value)?;
                        Some(count - 1)
                    }
                };
                if awaited == Some(0) {
                    return Ok(stored);
                }
            }
        }
    }

    fn push(&mut self, value: u64) -> Result<()> {
        let Some(start) = self.offset.take() else {
            self.offset = Some(value);
            return Ok(());
        };
        self.end = start.checked_add(value).filter(|_| start >= self.end).ok_or_else(bad_map)?;
        if value > 0 {
            self.extents.push(start..self.end);
        }
        Ok(())
    }

    /// Checks that the map fits a file of `size` bytes and uses exactly the `stored` ones, which come next.
    fn finish(self, size: u64, stored: u64, input: &mut BlockReader<impl Read>) -> Result<BodyExtents> {
        let mapped: u64 = self.extents.iter().map(|extent| extent.end - extent.start).sum();
        if self.offset.is_some() || self.end > size || mapped != stored {
            return Err(bad_map());
        }
        input.begin_data(stored);
        Ok(BodyExtents::new(self.extents, size))
    }
}

#[derive(Default)]
enum Form {
    #[default]
    Dense,
    /// Forms 0.0 and 0.1.
    MapInRecords,
    /// Form 1.0.
    MapInData,
}

/// What the `GNU.sparse.*` records of a member say.
#[derive(Default)]
pub(super) struct PaxSparse {
    form: Form,
    size: Option<u64>,
    map: SparseMap,
}

impl PaxSparse {
    pub(super) fn add_record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if matches!(self.form, Form::Dense) {
            self.form = Form::MapInRecords;
        }
        match (key, value) {
            (b"major", b"1") => self.form = Form::MapInData,
            (b"major", b"0") | (b"minor", b"0" | b"1") => {}
            (b"major" | b"minor", _) => {
                return Err(Error::new(Reason::BadArchive, "the archive holds a sparse file in an unknown format"));
            }
            (b"size" | b"realsize", _) => self.size = Some(decimal(value)?),
            (b"offset" | b"numbytes" | b"map", _) => {
                value.split(|&byte| byte == b',').try_for_each(|text| self.map.push(decimal(text)?))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The layout of a member with `stored` bytes of data. Leaves `input` at its content.
    pub(super) fn layout(mut self, stored: u64, input: &mut BlockReader<impl Read>) -> Result<BodyExtents> {
        let (size, stored) = match self.form {
            Form::Dense => {
                self.map.push(0)?;
                self.map.push(stored)?;
                (Some(stored), stored)
            }
            Form::MapInRecords => (self.size, stored),
            Form::MapInData => (self.size, self.map.read_lines(stored, input)?),
        };
        self.map.finish(size.ok_or_else(bad_map)?, stored, input)
    }
}

fn bad_map() -> Error {
    damaged("the map of a sparse file does not fit its data")
}
