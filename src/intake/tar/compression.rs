//! Recognizes how a tar is compressed, and undoes gzip.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::mem;

use ::tar::Header;
use flate2::bufread::GzDecoder;

use super::input::BLOCK;
use super::{cut_off, damaged, header, unreadable};
use crate::error::{Error, Reason, Result};

const GZIP: &[u8] = b"\x1f\x8b";
const UNSUPPORTED: [(&[u8], &str); 4] =
    [(b"\xfd7zXZ\0", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh", "bzip2"), (b"PK\x03\x04", "zip")];
/// Compressed bytes that may yield nothing: headers, empty members and padding.
const SLACK: u64 = 2 << 20;

/// The tar in `input`, which is plain or gzip. Damage may show only when the stream is read to its end.
pub(crate) fn decompress(mut input: impl BufRead) -> Result<impl Read> {
    let mut start = Vec::new();
    input.by_ref().take(BLOCK as u64).read_to_end(&mut start).map_err(unreadable)?;
    // A plain tar opens with a file name, which may look like any magic number.
    let is_tar = start.len() == BLOCK && header::is_intact(Header::from_byte_slice(&start));
    let has_magic = |magic| !is_tar && start.starts_with(magic);
    if let Some((_, format)) = UNSUPPORTED.iter().find(|(magic, _)| has_magic(magic)) {
        let message = format!("the archive is in {format} format; convert it to a plain or gzip-compressed tar");
        return Err(Error::new(Reason::BadArchive, message));
    }
    let is_gzip = has_magic(GZIP);
    let input = Cursor::new(start).chain(input);
    let stream = if is_gzip { Stream::gzip(Compressed { input, allowance: SLACK }) } else { Stream::Plain(input) };
    Ok(BufReader::with_capacity(64 << 10, stream))
}

/// `MultiGzDecoder` takes zero padding for damage, so members are joined here.
enum Stream<R> {
    Plain(R),
    Gzip(Box<GzDecoder<Compressed<R>>>),
    Ended,
    /// A decoder that has failed reports a clean end if it is asked again.
    Failed(Error),
}

impl<R: BufRead> Stream<R> {
    fn gzip(input: Compressed<R>) -> Self {
        Self::Gzip(Box::new(GzDecoder::new(input)))
    }

    fn after_member(mut input: Compressed<R>) -> io::Result<Self> {
        loop {
            let rest = input.fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => return Ok(Self::Ended),
                0 => return Ok(Self::gzip(input)),
                zeros => input.consume(zeros),
            }
        }
    }

    fn failed(error: io::Error) -> Self {
        Self::Failed(error.downcast().unwrap_or_else(|error| match error.kind() {
            ErrorKind::UnexpectedEof => cut_off(),
            _ => damaged(error),
        }))
    }
}

impl<R: BufRead> Read for Stream<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            match self {
                Self::Plain(input) => return input.read(buffer),
                Self::Ended => break,
                Self::Failed(error) => return Err(error.clone().into()),
                Self::Gzip(decoder) => match decoder.read(buffer) {
                    Ok(0) => {
                        if let Self::Gzip(decoder) = mem::replace(self, Self::Ended) {
                            *self = Self::after_member(decoder.into_inner()).unwrap_or_else(Self::failed);
                        }
                    }
                    Ok(count) => {
                        decoder.get_mut().allowance += 2 * count as u64;
                        return Ok(count);
                    }
                    Err(error) => *self = Self::failed(error),
                },
            }
        }
        Ok(0)
    }
}

/// The decoder's input. Its errors carry an [`Error`], which tells them from the decoder's own.
struct Compressed<R> {
    input: R,
    /// Bytes that may still be read. Output earns more, so a stream that yields nothing cannot go on for ever.
    allowance: u64,
}

impl<R: BufRead> BufRead for Compressed<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.allowance == 0 {
            return Err(damaged("its gzip stream runs on without content").into());
        }
        loop {
            match self.input.fill_buf() {
                Ok([]) => return Ok(&[]),
                Ok(_) => return self.input.fill_buf(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(error).into()),
            }
        }
    }

    fn consume(&mut self, count: usize) {
        self.allowance = self.allowance.saturating_sub(count as u64);
        self.input.consume(count);
    }
}

impl<R: BufRead> Read for Compressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
