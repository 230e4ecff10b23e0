//! A script's reply: a payload between two marker lines, the second of which has a status and a checksum.
//!
//! The markers hold a random word, so the reply is found amid banners, and one that is cut anywhere shows as cut.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem;

use super::armor::Decoder;
use super::call::Connection;
use super::checksum::Checksum;
use super::refusal::refusal;
use super::{Ending, silence};
use crate::error::{Error, Reason, Result, Step};
use crate::intake::tar::decompress;
use crate::tree::printable;

const CHUNK: usize = 1 << 17;
/// More output than this before the reply is not a banner.
const MOST_NOISE: usize = 256 << 20;
const LONGEST_LINE: usize = 1024;

/// Reads up to a marker.
struct UpToMarker<R> {
    input: R,
    marker: Vec<u8>,
    buffer: Vec<u8>,
    /// `buffer[start..clear]` is known to come before the marker.
    start: usize,
    clear: usize,
    at_marker: bool,
}

/// Takes the checksum of what is read.
struct ChecksumReader<'a> {
    input: Box<dyn BufRead + 'a>,
    checksum: Checksum,
}

impl BufRead for ChecksumReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0
            && let Ok(bytes) = self.input.fill_buf()
        {
            self.checksum.update(&bytes[..count]);
        }
        self.input.consume(count);
    }
}

impl Read for ChecksumReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.checksum.update(&buffer[..count]);
        Ok(count)
    }
}

/// Reads to the end, which must come soon.
fn skip(input: &mut impl BufRead) -> io::Result<()> {
    let mut most = MOST_NOISE;
    while let count @ 1.. = input.fill_buf()?.len() {
        let endless = || Error::new(Reason::TransferCorrupt, "the transport's output has no end");
        most = most.checked_sub(count).ok_or_else(endless)?;
        input.consume(count);
    }
    Ok(())
}

fn cut() -> Error {
    Error::new(Reason::TransferDropped, "the sandbox's reply was cut off")
}

impl<R: Read> UpToMarker<R> {
    fn more(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.clear = 0;
        let before = self.buffer.len();
        self.buffer.resize(before + CHUNK, 0);
        let count = self.input.read(&mut self.buffer[before..]);
        self.buffer.truncate(before + count.as_ref().map_or(0, |count| *count));
        if count? == 0 { Err(cut().into()) } else { Ok(()) }
    }

    /// Skips to the marker, and gives the rest of its line.
    fn marker_line(&mut self) -> io::Result<String> {
        skip(self)?;
        self.start += self.marker.len();
        loop {
            let rest = &self.buffer[self.start..];
            if let Some(end) = memchr::memchr(b'\n', rest).or((rest.len() > LONGEST_LINE).then_some(LONGEST_LINE)) {
                let line = printable(rest[..end.min(LONGEST_LINE)].trim_ascii_end());
                self.start += end + 1;
                self.clear = 0;
                self.at_marker = false;
                return Ok(line);
            }
            self.more()?;
        }
    }
}

impl<R: Read> BufRead for UpToMarker<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.clear <= self.start && !self.at_marker {
            let rest = &self.buffer[self.start..];
            let found = memmem::find(rest, &self.marker);
            self.at_marker = found.is_some();
            self.clear = self.start + found.unwrap_or(rest.len().saturating_sub(self.marker.len()));
            if self.clear == self.start && !self.at_marker {
                self.more()?;
            }
        }
        Ok(&self.buffer[self.start..self.clear])
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}

impl<R: Read> Read for UpToMarker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

fn reading(error: io::Error) -> Error {
    Error::io("read the sandbox's reply", error)
}

/// Reads from after the line `header` to the next marker. Gives what `parse` made of it, and its checksum.
fn read_payload<T>(
    reader: &mut dyn BufRead,
    header: &str,
    parse: impl FnOnce(&mut dyn BufRead) -> Result<T>,
) -> Result<(Result<T>, String)> {
    let mut words = header.split(' ');
    let coding = words.next();
    let checksum = match words.next() {
        Some("cksum") => Checksum::posix(),
        Some("sha1sum") => Checksum::sha1(),
        _ => return Err(corrupt()),
    };
    let input: Box<dyn BufRead> = match words.next() {
        None => Box::new(reader),
        Some("base64") => Box::new(Decoder::new(reader)),
        Some(_) => return Err(corrupt()),
    };
    let mut payload = ChecksumReader { input, checksum };
    let parsed = match coding {
        Some("gzip") => decompress(&mut payload).and_then(|plain| parse(&mut BufReader::with_capacity(CHUNK, plain))),
        _ => parse(&mut payload),
    };
    // Damage in transit can look like a bad archive, so that verdict waits for the checksum.
    let parsed = match parsed {
        Err(error)
            if !matches!(error.reason(), Reason::BadArchive | Reason::UnsafeMember | Reason::TransferCorrupt) =>
        {
            return Err(error);
        }
        parsed => parsed,
    };
    skip(&mut payload).map_err(reading)?;
    Ok((parsed, payload.checksum.first_word()))
}

/// Gives `parse` the payload, and trusts what it makes of it only if the whole reply checks out.
pub(super) fn read<T>(
    connection: &mut Connection,
    nonce: &str,
    parse: impl FnOnce(&mut dyn BufRead) -> Result<T>,
) -> Result<T> {
    let marker = |name| format!("\ncopyback-{name}-{nonce} ").into_bytes();
    connection.sign_of_life = format!("copyback-alive-{nonce}");
    let buffer = Vec::new();
    let mut reader =
        UpToMarker { input: &mut *connection, marker: marker("begin"), buffer, start: 0, clear: 0, at_marker: false };
    let header = match reader.marker_line() {
        Ok(header) => header,
        Err(error) => return Err(explain_silence(reading(error), connection)),
    };
    reader.input.has_replied = true;
    reader.marker = marker("end");
    let whole = read_payload(&mut reader, &header, parse)
        .and_then(|(parsed, checksum)| Ok((parsed, checksum, reader.marker_line().map_err(reading)?)));
    let (parsed, checksum, line) = whole.map_err(|error| explain(error, connection))?;
    let ending = connection.close();
    let (status, word) = line.split_once(' ').unwrap_or((&line, ""));
    let verdict = match status {
        "ok" if word.split(' ').next() == Some(&checksum) => parsed.map_err(|error| error.at(Step::WorkspaceExtract)),
        "ok" => Err(corrupt()),
        _ => Err(refusal(status, word, &connection.complaints())),
    };
    match (verdict, ending) {
        // A reply that checks out is whole, whatever became of the connection afterwards.
        (Ok(parsed), _) => Ok(parsed),
        (verdict, Ok(_)) => verdict,
        // A script that refuses reads no input, which can make the transport fail. The refusal is then the cause.
        (Err(refusal), Err(error)) if status != "ok" && !is_damage(&refusal) => {
            let message = format!("{refusal}; the transport also failed: {}", printable(error.to_string().as_bytes()));
            Err(Error::new(refusal.reason(), message).caused_by(error))
        }
        (_, Err(error)) => Err(connection.failure(error)),
    }
}

/// Whether a failing transport could have brought this about.
fn is_damage(error: &Error) -> bool {
    matches!(error.reason(), Reason::TransferDropped | Reason::TransferCorrupt)
}

/// Adds what the transport knows to the failure of a reply that did not arrive whole.
fn explain(error: Error, connection: &mut Connection) -> Error {
    if !is_damage(&error) {
        return error;
    }
    match connection.close() {
        Err(cause) => connection.failure(cause),
        Ok(_) if error.reason() == Reason::TransferCorrupt => error,
        Ok(ending) => Error::new(error.reason(), format!("{error}: {}{}", describe(ending), connection.complaints())),
    }
}

/// As [`explain`], for a reply that never began. The cause then lies on the way to the sandbox.
fn explain_silence(error: Error, connection: &mut Connection) -> Error {
    if error.reason() != Reason::TransferDropped {
        return explain(error, connection);
    }
    let ending = match connection.close() {
        Ok(ending) => ending,
        Err(cause) => return connection.failure(cause),
    };
    let complaints = connection.complaints();
    let message = match silence::cause(&connection.last_words()) {
        Some(cause) => format!("{cause}{complaints}"),
        None if ending == Ending::Exited(0) && complaints.is_empty() => {
            let next = "it must run `sh -c SCRIPT` and pass the output on; for ssh, use --ssh";
            format!("the sandbox did not answer, though {}; {next}", describe(ending))
        }
        None => format!("the sandbox did not answer: {}{complaints}", describe(ending)),
    };
    Error::new(error.reason(), message)
}

fn describe(ending: Ending) -> String {
    match ending {
        Ending::Exited(status) => format!("the transport exited with status {status}"),
        Ending::Lost => "the transport gave no exit status".into(),
    }
}

pub(super) fn corrupt() -> Error {
    Error::new(
        Reason::TransferCorrupt,
        "the sandbox's reply was damaged on its way; the transport must pass bytes unchanged, so give it no terminal",
    )
}
