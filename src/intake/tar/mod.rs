//! Reads an untrusted tar as a stream, within limits.
//!
//! The `tar` crate's own reader buffers extension headers without a cap, takes a cut between members for the end, and
//! does not expand pax sparse files, so only its header layouts are used.

mod body;
mod compression;
mod extensions;
#[cfg(test)]
pub(crate) mod fixture;
mod header;
mod input;
mod sparse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::Read;

use ::tar::{EntryType, Header};

use self::body::{Body, BodyExtents};
pub(crate) use self::compression::decompress;
use self::extensions::Extensions;
use self::input::{BLOCK, BlockReader};
use self::sparse::SparseMap;
use crate::error::{Error, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::{PathFault, RelPath, printable};

/// How a stream shows where it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// One tar, which must close with the end marker. Only zeros may follow.
    Single,
    /// Any number of tars, until the input ends between members. The caller proves that nothing is missing.
    Concatenated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MemberKind {
    File,
    Dir,
    Symlink(Vec<u8>),
    /// Another name for the member at this path. Whether there is one is not checked here.
    HardLink(RelPath),
    Pipe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    /// May be the root.
    pub(crate) path: RelPath,
    /// Permission bits.
    pub(crate) mode: u32,
    /// The length of the body, holes included. Only a file has one.
    pub(crate) size: u64,
    pub(crate) kind: MemberKind,
}

/// The members of a tar, one after the other. It is of no use after an error.
pub(crate) struct TarReader<R> {
    input: BlockReader<R>,
    limits: Limits,
    framing: Framing,
    global: Extensions,
    /// What is left of the current member's body.
    layout: BodyExtents,
    members: u64,
    total_bytes: u64,
    ended: bool,
}

impl<R: Read> TarReader<R> {
    /// Reads `input` in small pieces, so it should be buffered.
    pub(crate) fn new(input: R, limits: &Limits, framing: Framing) -> Self {
        Self {
            input: BlockReader::new(input, limits),
            limits: limits.clone(),
            framing,
            global: Extensions::default(),
            layout: BodyExtents::default(),
            members: 0,
            total_bytes: 0,
            ended: false,
        }
    }

    /// Skips what is left of the body, and reads the next member. `None` comes only once the input is drained.
    pub(crate) fn next(&mut self) -> Result<Option<Member>> {
        self.layout = BodyExtents::default();
        let mut local = None;
        while !self.ended {
            let Some(header) = self.next_header(local.is_some())? else { break };
            let size = header::number(&header.as_old().size)?;
            let extensions = match header.entry_type() {
                EntryType::XGlobalHeader => &mut self.global,
                EntryType::XHeader | EntryType::GNULongName | EntryType::GNULongLink => local.get_or_insert_default(),
                _ => return self.member(&header, size, local.unwrap_or_default()).map(Some),
            };
            extensions.add(header.entry_type(), &self.input.extension(size)?)?;
        }
        self.ended = true;
        Ok(None)
    }

    /// The unread part of the last member's body. A cut is an error, never a short read.
    pub(crate) fn body(&mut self) -> impl Read + '_ {
        Body { input: &mut self.input, layout: &mut self.layout }
    }

    /// `promised` says that extension headers were read, whose member must follow.
    fn next_header(&mut self, promised: bool) -> Result<Option<Header>> {
        self.input.skip_data()?;
        let mut header = Header::new_old();
        let mut zeros = 0;
        loop {
            let length = self.input.block(header.as_mut_bytes())?;
            let blank = *header.as_bytes() == [0; BLOCK];
            match self.framing {
                _ if blank && promised => return Err(cut_off()),
                _ if blank && length == BLOCK => zeros += 1,
                Framing::Single if blank && zeros >= 2 => return Ok(None),
                Framing::Concatenated if length == 0 => return Ok(None),
                Framing::Single if !blank && zeros > 0 => return Err(damaged("data follows its end marker")),
                _ if length < BLOCK => return Err(cut_off()),
                _ => break,
            }
        }
        if zeros > 0 {
            self.global = Extensions::default();
        }
        if header::is_intact(&header) {
            Ok(Some(header))
        } else if self.members == 0 {
            Err(Error::new(Reason::BadArchive, "the archive is not a tar, or its first header is damaged"))
        } else {
            Err(damaged("a header has a wrong checksum"))
        }
    }

    fn member(&mut self, header: &Header, size: u64, local: Extensions) -> Result<Member> {
        self.members += 1;
        self.limits.check(Limit::Entries, self.members)?;
        let (in_header, link_in_header) = (header.path_bytes(), header.link_name_bytes().unwrap_or_default());
        let name = local.name().or(self.global.name()).unwrap_or(&in_header);
        let link = local.link().or(self.global.link()).unwrap_or(&link_in_header);
        let path = self.path(name, "a member")?;
        let kind = match header.entry_type() {
            // Before tar had a type for folders, a closing slash marked them.
            EntryType::Regular if name.ends_with(b"/") && size == 0 => MemberKind::Dir,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => MemberKind::File,
            EntryType::Directory => MemberKind::Dir,
            EntryType::Symlink => MemberKind::Symlink(self.link_target(link, &path)?),
            EntryType::Link => MemberKind::HardLink(self.path(link, "a hard link's target")?),
            EntryType::Fifo => MemberKind::Pipe,
            EntryType::Char | EntryType::Block => return Err(unsafe_member(format_args!("{path} is a device"))),
            other => {
                let flag = printable(&[other.as_byte()]);
                return Err(Error::new(Reason::BadArchive, format!("{path} has the unsupported tar type `{flag}`")));
            }
        };
        if kind == MemberKind::File {
            self.open_body(header, local.size().or(self.global.size()).unwrap_or(size), local)?;
        }
        self.input.credit_member();
        let mode = (header::number(&header.as_old().mode)? & 0o7777) as u32;
        Ok(Member { path, mode, size: self.layout.size(), kind })
    }

    fn open_body(&mut self, header: &Header, stored: u64, local: Extensions) -> Result<()> {
        self.layout = if header.entry_type() == EntryType::GNUSparse {
            SparseMap::read_gnu(header, stored, &mut self.input)?
        } else {
            local.into_sparse().layout(stored, &mut self.input)?
        };
        self.total_bytes = self.total_bytes.saturating_add(self.layout.size());
        self.limits.check(Limit::TotalBytes, self.total_bytes)
    }

    fn path(&self, name: &[u8], role: &str) -> Result<RelPath> {
        // Splitting a huge name would take many times its size. Writers add up to `./` and `/`.
        self.limits.check(Limit::PathLength, name.len().saturating_sub(3) as u64)?;
        if name.is_empty() {
            return Err(damaged(format_args!("{role} has no name")));
        }
        let refuse = |fault: PathFault| unsafe_member(format_args!("{role}, {}, {fault}", printable(name)));
        let path = RelPath::normalize(name).map_err(refuse)?;
        self.limits.check_path(&path)?;
        Ok(path)
    }

    fn link_target(&self, target: &[u8], link: &RelPath) -> Result<Vec<u8>> {
        self.limits.check(Limit::PathLength, target.len() as u64)?;
        if target.is_empty() || target.contains(&0) {
            return Err(damaged(format_args!("the link {link} has an impossible target")));
        }
        Ok(target.to_vec())
    }
}

/// The error for a member that could reach outside the workspace.
pub(crate) fn unsafe_member(why: impl fmt::Display) -> Error {
    Error::new(Reason::UnsafeMember, format!("the archive is unsafe: {why}"))
}

fn damaged(why: impl fmt::Display) -> Error {
    Error::new(Reason::BadArchive, format!("the archive is damaged: {why}"))
}

fn cut_off() -> Error {
    Error::new(Reason::BadArchive, "the archive is cut off")
}

fn unreadable(source: std::io::Error) -> Error {
    Error::io("read the archive", source)
}
