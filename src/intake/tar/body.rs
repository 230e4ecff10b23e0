//! A file's content, with its holes filled in.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use super::input::BlockReader;

/// Which parts of a file the archive stores, and how far it has been read.
#[derive(Default)]
pub(super) struct BodyExtents {
    /// Ascending, not empty, within `size`, and not yet read to their end.
    extents: VecDeque<Range<u64>>,
    size: u64,
    position: u64,
}

impl BodyExtents {
    pub(super) fn new(extents: Vec<Range<u64>>, size: u64) -> Self {
        Self { extents: extents.into(), size, position: 0 }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }
}

pub(super) struct Body<'a, R> {
    pub(super) input: &'a mut BlockReader<R>,
    pub(super) layout: &'a mut BodyExtents,
}

impl<R: Read> Read for Body<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let BodyExtents { extents, size, position } = &mut *self.layout;
        let next = extents.front().cloned().unwrap_or(*size..*size);
        let in_hole = *position < next.start;
        let left = if in_hole { next.start } else { next.end } - *position;
        let mut count = left.min(buffer.len() as u64) as usize;
        if in_hole {
            buffer[..count].fill(0);
        } else if count > 0 {
            count = self.input.read_data(&mut buffer[..count])?;
        }
        *position += count as u64;
        if *position == next.end {
            extents.pop_front();
        }
        Ok(count)
    }
}
