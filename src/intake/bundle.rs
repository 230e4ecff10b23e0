//! The header of a Git bundle: the commits it builds on, and the refs it brings.

#[cfg(test)]
mod tests;

use std::fmt;
use std::io::{BufRead, Read};

use crate::error::{Error, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::{Digest, ObjectFormat, printable};

const V2: &[u8] = b"# v2 git bundle\n";
const V3: &[u8] = b"# v3 git bundle\n";
/// How much of a line a message quotes.
const QUOTED: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct BundleHeader {
    pub(crate) format: ObjectFormat,
    /// Commits that the reader must have already.
    pub(crate) prerequisites: Vec<Digest>,
    /// Names have no spaces or control bytes. Whether Git would take them for refs is not checked here.
    pub(crate) refs: Vec<(Vec<u8>, Digest)>,
}

/// Reads a version 2 or 3 header, and leaves `input` at the pack.
pub(crate) fn read_header(input: &mut impl BufRead, limits: &Limits) -> Result<BundleHeader> {
    let signature = read_line(input, V2.len() as u64)?;
    if signature != V2 && signature != V3 {
        return Err(bad("is not a Git bundle of version 2 or 3"));
    }
    let mut header = BundleHeader::default();
    let mut size = signature.len() as u64;
    loop {
        let line = read_line(input, limits.get(Limit::HeaderSize).saturating_sub(size).saturating_add(1))?;
        size += line.len() as u64;
        limits.check(Limit::HeaderSize, size)?;
        let line = line.strip_suffix(b"\n").ok_or_else(|| bad("is cut off"))?;
        let malformed = || bad(format_args!("has a malformed line: {}", quote(line)));
        match line {
            [] => return Ok(header),
            [b'@', capability @ ..] if signature == V3 && header.prerequisites.is_empty() && header.refs.is_empty() => {
                header.format = format_named_by(capability)?;
            }
            // What follows the id is a comment.
            [b'-', rest @ ..] => header.prerequisites.push(split_id(rest, header.format).ok_or_else(malformed)?.0),
            _ => {
                let (id, name) =
                    split_id(line, header.format).filter(|(_, name)| is_name(name)).ok_or_else(malformed)?;
                header.refs.push((name.to_vec(), id));
            }
        }
        limits.check(Limit::Entries, (header.prerequisites.len() + header.refs.len()) as u64)?;
    }
}

fn read_line(input: &mut impl BufRead, most: u64) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(most).read_until(b'\n', &mut line).map_err(|source| Error::io("read the bundle", source))?;
    Ok(line)
}

/// No other capability is supported.
fn format_named_by(capability: &[u8]) -> Result<ObjectFormat> {
    match capability.strip_prefix(b"object-format=").and_then(ObjectFormat::from_name) {
        Some(format) => Ok(format),
        None if capability.starts_with(b"filter=") => Err(bad("leaves objects out; make it without --filter")),
        None => Err(bad(format_args!("needs {}, which is not supported", quote(capability)))),
    }
}

/// Splits a line into its leading id and what follows the space after it.
fn split_id(line: &[u8], format: ObjectFormat) -> Option<(Digest, &[u8])> {
    let (id, rest) = line.split_at_checked(2 * format.id_length())?;
    Some((Digest::from_hex(id)?, if rest.is_empty() { rest } else { rest.strip_prefix(b" ")? }))
}

fn is_name(name: &[u8]) -> bool {
    !name.is_empty() && !name.iter().any(|&byte| byte == b' ' || byte.is_ascii_control())
}

fn quote(line: &[u8]) -> String {
    printable(line.get(..QUOTED).unwrap_or(line))
}

fn bad(what: impl fmt::Display) -> Error {
    Error::new(Reason::BadBundle, format!("the bundle {what}"))
}
