//! Measures a Git pack before libgit2 sees it, since libgit2 allocates whatever a pack declares.

mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::io::BufRead;

use self::stream::PackStream;
use crate::error::{Error, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::{Digest, ObjectFormat};

/// Room for the two sizes that open a delta.
const DELTA_HEADER: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PackSummary {
    pub(crate) objects: u32,
    /// The size of all objects, once inflated and with deltas applied.
    pub(crate) bytes: u64,
}

/// Reads a whole pack, checking its frame, its checksum and the limits. No object is held in memory.
///
/// Deltas are not resolved, so a commit or tree that comes as one is bounded by `DeltaSize` and not by `HeaderSize`.
pub(crate) fn check_pack(input: impl BufRead, format: ObjectFormat, limits: &Limits) -> Result<PackSummary> {
    let mut stream = PackStream::new(input, format);
    if !matches!(&stream.array()?, b"PACK\0\0\0\x02" | b"PACK\0\0\0\x03") {
        return Err(damaged("it holds no pack of a known version"));
    }
    let objects = u32::from_be_bytes(stream.array()?);
    limits.check(Limit::Entries, objects.into())?;
    let mut scan = Scan { stream, limits, work: 0, large: HashMap::new(), bases: Vec::new() };
    let bytes = (0..objects).try_fold(0u64, |bytes, _| scan.object().map(|size| bytes.saturating_add(size)))?;
    // libgit2 loads a base before it notices that the delta understated its size.
    for size in scan.bases.iter().filter_map(|base| scan.large.get(base)) {
        limits.check(Limit::DeltaSize, *size)?;
    }
    scan.stream.finish()?;
    Ok(PackSummary { objects, bytes })
}

/// How a delta names its base.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Offset(u64),
    Id(Digest),
}

struct Scan<'a, R> {
    stream: PackStream<R>,
    limits: &'a Limits,
    /// Bytes that unpacking produces. A delta counts as itself or as its result, whichever is larger.
    work: u64,
    /// The sizes of the blobs that are too large to be a base, under both their names.
    large: HashMap<Base, u64>,
    /// Kept until the end, because a base may follow its delta.
    bases: Vec<Base>,
}

impl<R: BufRead> Scan<'_, R> {
    /// Reads one object, and returns its final size.
    fn object(&mut self) -> Result<u64> {
        let start = self.stream.offset();
        let first = self.stream.byte()?;
        let high = if first < 0x80 { 0 } else { varint(|| self.stream.byte())? };
        let size = high.checked_mul(16).ok_or_else(overflow)? | u64::from(first & 0x0f);
        self.add_work(size)?;
        match (first >> 4) & 7 {
            // A commit, a tree or a tag.
            1 | 2 | 4 => {
                self.limits.check(Limit::HeaderSize, size)?;
                self.stream.inflate(size, |_| ()).map(|()| size)
            }
            3 => self.blob(start, size).map(|()| size),
            6 => {
                let offset = start.checked_sub(self.distance()?).filter(|&offset| offset < start);
                self.delta(Base::Offset(offset.ok_or_else(|| damaged("a delta's base is outside the pack"))?), size)
            }
            7 => {
                let id = self.stream.id()?;
                self.delta(Base::Id(id), size)
            }
            _ => Err(damaged("an object has an unknown type")),
        }
    }

    fn blob(&mut self, start: u64, size: u64) -> Result<()> {
        if size <= self.limits.get(Limit::DeltaSize) {
            return self.stream.inflate(size, |_| ());
        }
        let mut hasher = self.stream.format.object_hasher("blob", size);
        self.stream.inflate(size, |bytes| hasher.update(bytes))?;
        self.large.extend([(Base::Offset(start), size), (Base::Id(hasher.finish()), size)]);
        Ok(())
    }

    /// Returns the size of the result.
    fn delta(&mut self, base: Base, size: u64) -> Result<u64> {
        self.limits.check(Limit::DeltaSize, size)?;
        self.bases.push(base);
        let mut header = Vec::with_capacity(DELTA_HEADER);
        self.stream.inflate(size, |bytes| header.extend(bytes.iter().take(DELTA_HEADER - header.len())))?;
        let mut header = header.into_iter();
        let mut next_size = || varint(|| header.next().ok_or_else(|| damaged("a delta lacks its sizes")));
        let (base_size, result_size) = (next_size()?, next_size()?);
        self.limits.check(Limit::DeltaSize, base_size.max(result_size))?;
        self.add_work(result_size.saturating_sub(size))?;
        Ok(result_size)
    }

    /// Reads how far back a base starts: seven bits a byte, high bits first, each continuation adding one.
    fn distance(&mut self) -> Result<u64> {
        let mut value = 0u64;
        loop {
            let byte = self.stream.byte()?;
            value |= u64::from(byte & 0x7f);
            if byte < 0x80 {
                return Ok(value);
            }
            value = value.saturating_add(1).checked_mul(0x80).ok_or_else(overflow)?;
        }
    }

    fn add_work(&mut self, bytes: u64) -> Result<()> {
        self.work = self.work.saturating_add(bytes);
        self.limits.check(Limit::TotalBytes, self.work)
    }
}

/// Reads a size: seven bits a byte, low bits first.
fn varint(mut next: impl FnMut() -> Result<u8>) -> Result<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(overflow())
}

fn overflow() -> Error {
    damaged("a number is too large")
}

fn damaged(why: impl fmt::Display) -> Error {
    Error::new(Reason::BadBundle, format!("the bundle is damaged: {why}"))
}
