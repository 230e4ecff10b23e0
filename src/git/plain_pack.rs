//! Writing a pack without deltas. libgit2 always searches for them, which costs more than a local copy saves.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::backend::{Backend, Emit};
use crate::error::Result;
use crate::tree::{Digest, Hasher};

/// Gives a pack of `ids` to `emit` in pieces, until that answers `false`.
pub(super) fn plain_pack(objects: &dyn Backend, ids: &[Digest], emit: Emit) -> Result<()> {
    let mut out = Summed { emit, sum: objects.object_format().hasher() };
    let mut written = out.write_all(&[*b"PACK", 2u32.to_be_bytes(), (ids.len() as u32).to_be_bytes()].concat());
    for id in ids {
        if written.is_err() {
            return Ok(());
        }
        let (kind, bytes) = objects.read(*id)?;
        written = out.write_all(&header(kind.raw() as u8, bytes.len())).and_then(|()| {
            let mut encoder = ZlibEncoder::new(&mut out, Compression::fast());
            encoder.write_all(&bytes).and_then(|()| encoder.try_finish())
        });
    }
    if written.is_ok() {
        (out.emit)(out.sum.finish().as_bytes());
    }
    Ok(())
}

/// The kind and the size's low four bits, then seven more bits to a byte. A set top bit says that more follow.
fn header(kind: u8, size: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut last = kind << 4 | (size & 0x0f) as u8;
    let mut rest = size >> 4;
    while rest > 0 {
        bytes.push(last | 0x80);
        last = (rest & 0x7f) as u8;
        rest >>= 7;
    }
    bytes.push(last);
    bytes
}

struct Summed<F> {
    emit: F,
    sum: Hasher,
}

impl<F: FnMut(&[u8]) -> bool> Write for Summed<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sum.update(bytes);
        if (self.emit)(bytes) { Ok(bytes.len()) } else { Err(io::ErrorKind::Other.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
