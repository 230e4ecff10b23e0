//! The stream as blocks and member data, with a cap on everything that is not content.

use std::io::{self, ErrorKind, Read};

use super::{cut_off, unreadable};
use crate::error::Result;
use crate::limits::{Limit, Limits};

pub(super) const BLOCK: usize = 512;
/// Headers and padding that one member pays for: two long names, some attributes, and the end of a tar record.
const OVERHEAD_PER_MEMBER: u64 = 24 << 10;
/// Padding is not a header, so a low `HeaderSize` must leave room for a large tar record.
const FREE_OVERHEAD: u64 = 1 << 20;

pub(super) struct BlockReader<R> {
    source: R,
    limits: Limits,
    /// Unread bytes of the current member, and the padding after them.
    data: u64,
    padding: u64,
    /// Bytes of headers and padding that no member has paid for. Capping it stops endless zeros or extensions.
    overhead: u64,
}

impl<R: Read> BlockReader<R> {
    pub(super) fn new(source: R, limits: &Limits) -> Self {
        Self { source, limits: limits.clone(), data: 0, padding: 0, overhead: 0 }
    }

    /// Reads a block that is not content, and returns its length. A short one is the last, and is filled with zeros.
    pub(super) fn block(&mut self, block: &mut [u8; BLOCK]) -> Result<usize> {
        self.charge(BLOCK as u64)?;
        let mut length = 0;
        while length < BLOCK {
            match self.read(&mut block[length..])? {
                0 => break,
                count => length += count,
            }
        }
        block[length..].fill(0);
        Ok(length)
    }

    pub(super) fn whole_block(&mut self, block: &mut [u8; BLOCK]) -> Result<()> {
        if self.block(block)? == BLOCK { Ok(()) } else { Err(cut_off()) }
    }

    /// Reads the data of an extension header.
    pub(super) fn extension(&mut self, size: u64) -> Result<Vec<u8>> {
        self.limits.check(Limit::HeaderSize, size)?;
        self.charge(size)?;
        let mut data = Vec::new();
        let length = self.source.by_ref().take(size).read_to_end(&mut data).map_err(unreadable)?;
        self.padding = padding(size);
        if length as u64 == size { Ok(data) } else { Err(cut_off()) }
    }

    pub(super) fn credit_member(&mut self) {
        self.overhead = self.overhead.saturating_sub(OVERHEAD_PER_MEMBER);
    }

    /// Announces that `size` bytes of content come next.
    pub(super) fn begin_data(&mut self, size: u64) {
        self.data = size;
        self.padding = padding(size);
    }

    /// Reads at least one byte into `buffer`, which is not empty and no longer than the content that is left.
    pub(super) fn read_data(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.read(buffer)?;
        self.data = self.data.saturating_sub(count as u64);
        if count == 0 { Err(cut_off()) } else { Ok(count) }
    }

    /// Moves on to the next header.
    pub(super) fn skip_data(&mut self) -> Result<()> {
        let size = self.data.saturating_add(self.padding);
        self.begin_data(0);
        let skipped = io::copy(&mut self.source.by_ref().take(size), &mut io::sink()).map_err(unreadable)?;
        if skipped == size { Ok(()) } else { Err(cut_off()) }
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.overhead = self.overhead.saturating_add(bytes);
        self.limits.check(Limit::HeaderSize, self.overhead.saturating_sub(FREE_OVERHEAD))
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            match self.source.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.map_err(unreadable),
            }
        }
    }
}

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK as u64
}
