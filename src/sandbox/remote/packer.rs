//! Compressing what goes into a sandbox, as one gzip stream. What is compressed already, as a pack is, is only copied.

use std::io::{self, Write};

use flate2::{Compress, Compression, Crc, FlushCompress};

use crate::sandbox::Channel;

/// Each piece of this size is judged and compressed by itself.
const PIECE: usize = 256 << 10;
/// A channel that may be a mere pipe gets the best effort for this much, and the quickest for the rest.
const CAREFUL_BYTES: u64 = 16 << 20;
/// Deflate, with no name, time or system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Plain,
    Gzip,
}

impl Packing {
    pub(super) fn of(channel: &Channel) -> Self {
        if channel.has_gzip { Self::Gzip } else { Self::Plain }
    }

    /// As `scripts/receive.sh` knows it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Gzip => "gzip",
        }
    }
}

/// Writes a stream that is whole only after [`Self::finish`].
pub(super) struct Packer<W> {
    output: W,
    packing: Packing,
    piece: Vec<u8>,
    crc: Crc,
    /// How many bytes were taken before `piece`.
    length: u64,
    /// How many more bytes get the best effort.
    careful_bytes: u64,
}

impl<W: Write> Packer<W> {
    pub(super) fn new(mut output: W, packing: Packing, is_slow: bool) -> io::Result<Self> {
        if packing == Packing::Gzip {
            output.write_all(&HEADER)?;
        }
        let careful_bytes = if is_slow { u64::MAX } else { CAREFUL_BYTES };
        Ok(Self { output, packing, piece: Vec::with_capacity(PIECE), crc: Crc::new(), length: 0, careful_bytes })
    }

    /// Ends the stream, and gives its length before compression.
    pub(super) fn finish(&mut self) -> io::Result<u64> {
        self.flush()?;
        if self.packing == Packing::Gzip {
            let (crc, length) = (self.crc.sum().to_le_bytes(), (self.length as u32).to_le_bytes());
            self.output.write_all(&[&EMPTY_LAST_BLOCK[..], &crc, &length].concat())?;
        }
        self.output.flush()?;
        Ok(self.length)
    }

    fn next_level(&mut self) -> Compression {
        if looks_random(&self.piece) {
            return Compression::none();
        }
        self.careful_bytes = self.careful_bytes.saturating_sub(self.piece.len() as u64);
        if self.careful_bytes > 0 { Compression::default() } else { Compression::fast() }
    }
}

impl<W: Write> Write for Packer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() == PIECE {
            self.flush()?;
        }
        let count = bytes.len().min(PIECE - self.piece.len());
        self.piece.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.packing {
            Packing::Plain => self.output.write_all(&self.piece)?,
            Packing::Gzip => {
                let level = self.next_level();
                self.crc.update(&self.piece);
                self.output.write_all(&deflate(&self.piece, level)?)?;
            }
        }
        self.length += self.piece.len() as u64;
        self.piece.clear();
        Ok(())
    }
}

/// Blocks that end on a whole byte, and of which none is the last, so that others can follow.
fn deflate(bytes: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    // No level makes a byte take more than nine bits.
    let mut blocks = Vec::with_capacity(bytes.len() + bytes.len() / 4 + 1024);
    let mut compressor = Compress::new(level, false);
    compressor.compress_vec(bytes, &mut blocks, FlushCompress::Sync)?;
    if compressor.total_in() != bytes.len() as u64 || blocks.len() == blocks.capacity() {
        return Err(io::Error::other("compression made the data grow beyond its bound"));
    }
    Ok(blocks)
}

/// Whether all byte values are about equally common in a sample of `bytes`.
fn looks_random(bytes: &[u8]) -> bool {
    let mut counts = [0u64; 256];
    for &byte in bytes.iter().step_by(7) {
        counts[usize::from(byte)] += 1;
    }
    let total: u64 = counts.iter().sum();
    let equal_pairs: u64 = counts.iter().map(|count| count * count).sum();
    // Random bytes are equal in one of 256 pairs.
    equal_pairs * 240 < total * total
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn text_shrinks_and_noise_keeps_its_size_in_one_stream() {
        let mut random = fastrand::Rng::with_seed(3);
        let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(3 * PIECE + 17).collect();
        let text = b"a line of text\n".repeat(PIECE / 4);
        assert!(looks_random(&noise[..PIECE]) && !looks_random(&text[..PIECE]));
        for (plain, most) in [(Vec::new(), 30), ([&text[..], &noise, &text].concat(), noise.len() * 21 / 20)] {
            let mut packer = Packer::new(Vec::new(), Packing::Gzip, false).unwrap();
            packer.careful_bytes = 2 * PIECE as u64;
            packer.write_all(&plain).unwrap();
            assert_eq!(packer.finish().unwrap(), plain.len() as u64);
            assert!(packer.output.len() < most, "{} bytes", packer.output.len());
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&packer.output[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain);
        }
    }
}
