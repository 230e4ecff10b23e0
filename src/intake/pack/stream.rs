//! A pack's bytes, hashed and counted as they are read.

use std::io::{BufRead, ErrorKind};

use flate2::{Decompress, FlushDecompress, Status};

use super::damaged;
use crate::error::{Error, Reason, Result};
use crate::tree::{Digest, Hasher, ObjectFormat};

/// Compressed bytes that an object may take beyond twice its content. Empty blocks could otherwise go on for ever.
const SLACK: u64 = 1024;

pub(super) struct PackStream<R> {
    input: R,
    offset: u64,
    pub(super) format: ObjectFormat,
    hasher: Hasher,
    inflater: Decompress,
    scratch: Vec<u8>,
}

impl<R: BufRead> PackStream<R> {
    pub(super) fn new(input: R, format: ObjectFormat) -> Self {
        Self {
            input,
            offset: 0,
            format,
            hasher: format.hasher(),
            inflater: Decompress::new(true),
            scratch: vec![0; 64 << 10],
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        let byte = *fill(&mut self.input)?.first().ok_or_else(cut_off)?;
        self.hasher.update(&[byte]);
        self.advance(1);
        Ok(byte)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Ok(bytes)
    }

    pub(super) fn id(&mut self) -> Result<Digest> {
        match self.format {
            ObjectFormat::Sha1 => self.array().map(Digest::Sha1),
            ObjectFormat::Sha256 => self.array().map(Digest::Sha256),
        }
    }

    /// Reads one zlib stream, which must hold exactly `size` bytes, and gives them to `sink` in pieces.
    pub(super) fn inflate(&mut self, size: u64, mut sink: impl FnMut(&[u8])) -> Result<()> {
        self.inflater.reset(true);
        loop {
            let available = fill(&mut self.input)?;
            if available.is_empty() {
                return Err(cut_off());
            }
            let before = (self.inflater.total_in(), self.inflater.total_out());
            let status = self.inflater.decompress(available, &mut self.scratch, FlushDecompress::None);
            let status = status.map_err(|_| damaged("an object does not inflate"))?;
            let (read, written) = (self.inflater.total_in(), self.inflater.total_out());
            let used = (read - before.0) as usize;
            self.hasher.update(&available[..used]);
            self.advance(used);
            sink(&self.scratch[..(written - before.1) as usize]);
            let plausible = written <= size && read <= size.saturating_mul(2).saturating_add(SLACK);
            match status {
                Status::StreamEnd if plausible && written == size => return Ok(()),
                Status::Ok | Status::BufError if plausible && (read, written) != before => {}
                _ => return Err(damaged("an object does not have the size it declares")),
            }
        }
    }

    /// Checks the closing checksum, and that nothing follows it.
    pub(super) fn finish(mut self) -> Result<()> {
        let expected = self.hasher.clone().finish();
        if self.id()? != expected {
            return Err(damaged("its checksum is wrong"));
        }
        if fill(&mut self.input)?.is_empty() { Ok(()) } else { Err(damaged("data follows its pack")) }
    }

    fn advance(&mut self, count: usize) {
        self.input.consume(count);
        self.offset += count as u64;
    }
}

/// The buffered bytes, which are none only at the end.
fn fill(input: &mut impl BufRead) -> Result<&[u8]> {
    let unreadable = |source| Error::io("read the bundle", source);
    loop {
        match input.fill_buf() {
            Ok([]) => return Ok(&[]),
            Ok(_) => return input.fill_buf().map_err(unreadable),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(error)),
        }
    }
}

fn cut_off() -> Error {
    Error::new(Reason::BadBundle, "the bundle is cut off")
}
