//! Base64 in lines, for a channel that carries only text.

use std::io::{self, BufRead, Read};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::reply::corrupt;

/// How many bytes go into one line. A terminal takes no line of more than 1,024 characters.
const LINE: u64 = 750;

/// How many characters [`Encoder`] makes of `length` bytes.
pub(super) fn encoded_length(length: u64) -> u64 {
    length.div_ceil(3) * 4 + length.div_ceil(LINE)
}

pub(super) struct Encoder<R> {
    input: R,
    lines: io::Cursor<String>,
}

impl<R: Read> Encoder<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, lines: io::Cursor::default() }
    }
}

impl<R: Read> Read for Encoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.lines.fill_buf()?.is_empty() {
            let mut bytes = Vec::new();
            self.input.by_ref().take(LINE * 128).read_to_end(&mut bytes)?;
            self.lines =
                io::Cursor::new(bytes.chunks(LINE as usize).map(|line| STANDARD.encode(line) + "\n").collect());
        }
        self.lines.read(buffer)
    }
}

/// Takes lines of any length, with any line ends.
pub(super) struct Decoder<R> {
    input: R,
    /// Characters that do not yet make a group of four.
    text: Vec<u8>,
    bytes: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Decoder<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, text: Vec::new(), bytes: io::Cursor::default() }
    }
}

impl<R: BufRead> BufRead for Decoder<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.bytes.fill_buf()?.is_empty() {
            let lines = self.input.fill_buf()?;
            let count = lines.len();
            if count == 0 {
                // A group that is left incomplete shows in the reply's checksum.
                break;
            }
            self.text.extend(lines.iter().filter(|byte| !byte.is_ascii_whitespace()));
            self.input.consume(count);
            let groups = self.text.drain(..self.text.len() / 4 * 4);
            self.bytes = io::Cursor::new(STANDARD.decode(groups.as_slice()).map_err(|_| corrupt())?);
        }
        self.bytes.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_length_come_back_through_a_terminal() {
        for length in [0, 1, 2, 3, 749, 750, 751, 96_000, 96_001] {
            let bytes: Vec<_> = (0..length).map(|n| (n * 7) as u8).collect();
            let text = io::read_to_string(Encoder::new(&bytes[..])).unwrap();
            assert_eq!(text.len() as u64, encoded_length(length));
            let (shown, mut decoded) = (text.replace('\n', "\r\n"), Vec::new());
            Decoder::new(io::BufReader::with_capacity(7, shown.as_bytes())).read_to_end(&mut decoded).unwrap();
            assert_eq!(decoded, bytes);
        }
    }
}
