//! Writing a pack without deltas. libgit2 always searches for them, which costs more than a local copy saves.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::{GitContext, Repo, oid};
use crate::error::Result;
use crate::tree::{Digest, Hasher};

impl Repo {
    /// Gives a pack of `ids` to `emit` in pieces, until that answers `false`.
    pub(super) fn plain_pack(&self, ids: &[Digest], emit: impl FnMut(&[u8]) -> bool) -> Result<()> {
        let odb = self.raw.odb().git("open the objects")?;
        let mut out = Summed { emit, sum: self.object_format().hasher() };
        let mut written = out.write_all(&[*b"PACK", 2u32.to_be_bytes(), (ids.len() as u32).to_be_bytes()].concat());
        for id in ids {
            if written.is_err() {
                return Ok(());
            }
            self.check()?;
            let object = odb.read(oid(*id)).git("read an object")?;
            written = out.write_all(&header(object.kind().raw() as u8, object.len())).and_then(|()| {
                let mut encoder = ZlibEncoder::new(&mut out, Compression::fast());
                encoder.write_all(object.data()).and_then(|()| encoder.try_finish())
            });
        }
        if written.is_ok() {
            (out.emit)(out.sum.finish().as_bytes());
        }
        Ok(())
    }
}

/// The kind and the size's low four bits, then seven more bits to a byte. A set top bit says that more follow.
fn header(kind: u8, size: usize) -> Vec<u8> {
    let (mut bytes, mut last, mut rest) = (Vec::new(), kind << 4 | (size & 0x0f) as u8, size >> 4);
    while rest > 0 {
        bytes.push(last | 0x80);
        (last, rest) = ((rest & 0x7f) as u8, rest >> 7);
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
