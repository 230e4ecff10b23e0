//! Compressing bytes and turning them into text, as `job.sh` does on its side.

use std::fmt;
use std::io::{self, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

/// How much of a piece is compressed to see whether that pays.
const SAMPLE: usize = 32 << 10;

/// What is done to bytes on their way, in this order.
#[derive(Clone, Copy)]
pub(super) struct PieceCoding {
    pub(super) gzip: bool,
    pub(super) base64: bool,
}

/// How many bytes are sure to fit a file of this size in any coding, with a frame's header.
pub(super) fn room_in(file: usize) -> usize {
    (file / 10 * 7).saturating_sub(128)
}

/// Whether compressing `plain` bytes to `packed` was worth the time.
pub(super) fn has_paid(plain: usize, packed: usize) -> bool {
    packed < plain / 10 * 9
}

pub(super) fn is_compressible(bytes: &[u8]) -> bool {
    let middle = &bytes[bytes.len().saturating_sub(SAMPLE) / 2..];
    let sample = &middle[..middle.len().min(SAMPLE)];
    gzip(sample).is_ok_and(|packed| has_paid(sample.len(), packed.len()))
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    // The quickest level can make random bytes larger than `room_in` allows for.
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(bytes)?;
    encoder.finish()
}

impl PieceCoding {
    pub(super) fn encode(self, bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let bytes = if self.gzip { gzip(&bytes)? } else { bytes };
        Ok(if self.base64 { BASE64_STANDARD.encode(bytes).into_bytes() } else { bytes })
    }

    /// Gives no more than `most` bytes from a compressed stream, and `None` for one that is damaged.
    pub(super) fn decode(self, mut bytes: Vec<u8>, most: usize) -> Option<Vec<u8>> {
        if self.base64 {
            bytes.retain(|byte| !byte.is_ascii_whitespace());
            bytes = BASE64_STANDARD.decode(bytes).ok()?;
        }
        if !self.gzip {
            return Some(bytes);
        }
        let mut plain = Vec::new();
        GzDecoder::new(&bytes[..]).take(most as u64).read_to_end(&mut plain).ok()?;
        Some(plain)
    }

    /// What to append to a pipeline to decode its bytes.
    pub(super) fn decoder(self) -> String {
        let base64 = if self.base64 { "|base64 -d" } else { "" };
        let gzip = if self.gzip { "|gzip -dc" } else { "" };
        format!("{base64}{gzip}")
    }
}

/// The name by which `job.sh` knows it.
impl fmt::Display for PieceCoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.gzip, self.base64) {
            (true, true) => "both",
            (true, false) => "gzip",
            (false, true) => "base64",
            (false, false) => "plain",
        })
    }
}
