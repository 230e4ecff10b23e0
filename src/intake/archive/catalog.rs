//! The first pass: the tree that the archive would unpack to, under the archive's own paths.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use super::unreadable;
use crate::error::Result;
use crate::intake::tar::{Member, MemberKind, TarReader, unsafe_member};
use crate::limits::{Limit, Limits};
use crate::tree::{Digest, Hasher, Mode, RelPath, beneath};

const APPLE_DOUBLE: &[u8] = b"\x00\x05\x16\x07";
const SMALL_FILE: u64 = 1 << 20;
const ALL_SMALL_FILES: u64 = 32 << 20;
/// This many bytes of paths and link targets count as one entry, so that `Limit::Entries` bounds memory.
const NAME_BYTES_PER_ENTRY: u64 = 160;
/// Keeps a low `Limit::Entries` from tripping over a few long names.
const FREE_NAME_BYTES: u64 = 1 << 20;
/// Keeps `Limit::Expansion` from tripping over a few sparse or blank files.
const FREE_CONTENT: u64 = 2 << 30;

/// The body of one file member.
#[derive(Clone, Copy, Debug)]
pub(super) struct Content {
    pub(super) digest: Digest,
    pub(super) size: u64,
    is_apple_double: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Node {
    Dir,
    /// With its place in [`Catalog::contents`].
    File(usize, Mode),
    Link(Box<[u8]>),
    Pipe,
}

impl Node {
    /// Whether this looks like the file in which macOS's tar stores another's attributes.
    pub(super) fn is_litter(&self, path: &RelPath, contents: &[Content]) -> bool {
        matches!(*self, Self::File(at, _) if contents[at].is_apple_double && path.name().starts_with(b"._"))
    }
}

/// Counts the files held in memory against their caps.
#[derive(Default)]
pub(super) struct SmallFiles(u64);

impl SmallFiles {
    pub(super) fn admit(&mut self, size: u64) -> bool {
        let fits = size <= SMALL_FILE && self.0 + size <= ALL_SMALL_FILES;
        self.0 += if fits { size } else { 0 };
        fits
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    /// Every folder above a path is here too, the root only if a member names it. Reserved names are included, since
    /// a hard link may point into them.
    pub(super) nodes: BTreeMap<RelPath, Node>,
    pub(super) contents: Vec<Content>,
    pub(super) small_files: HashMap<Digest, Vec<u8>>,
    room: SmallFiles,
    name_bytes: u64,
    /// Counts a hard link as the copy that it becomes.
    total_bytes: u64,
}

impl Catalog {
    pub(super) fn read(
        mut reader: TarReader<impl Read>,
        archive_size: u64,
        limits: &Limits,
        keep: impl Fn(&RelPath) -> bool,
    ) -> Result<Self> {
        let mut catalog = Self::default();
        while let Some(Member { path, mode, size, kind }) = reader.next()? {
            // Without this, a small archive could keep the host hashing for as long as `TotalBytes` allows.
            let charged = catalog.total_bytes.saturating_add(size).saturating_sub(FREE_CONTENT);
            limits.check(Limit::Expansion, charged / archive_size.max(1))?;
            let node = match kind {
                MemberKind::File if keep(&path) && catalog.room.admit(size) => {
                    let bytes = read_all(&mut reader.body())?;
                    let content = hash(size, bytes.as_slice())?;
                    catalog.small_files.insert(content.digest, bytes);
                    catalog.file(content, mode)
                }
                MemberKind::File => catalog.file(hash(size, reader.body())?, mode),
                MemberKind::Dir => Node::Dir,
                MemberKind::Symlink(target) => Node::Link(target.into()),
                MemberKind::HardLink(target) => catalog.copy_of(&target, &path)?,
                MemberKind::Pipe => Node::Pipe,
            };
            catalog.place(path, node)?;
            catalog.check(limits)?;
        }
        Ok(catalog)
    }

    fn file(&mut self, content: Content, mode: u32) -> Node {
        self.contents.push(content);
        Node::File(self.contents.len() - 1, Mode::from_bits(mode))
    }

    fn copy_of(&self, target: &RelPath, link: &RelPath) -> Result<Node> {
        let node = self.nodes.get(target).filter(|node| **node != Node::Dir).cloned();
        node.ok_or_else(|| unsafe_member(format_args!("{link} is a hard link to {target}, which is no earlier file")))
    }

    /// Puts `node` in place of whatever was at `path`, so long as only folders hold anything.
    fn place(&mut self, path: RelPath, node: Node) -> Result<()> {
        let below = |inner: &RelPath, outer: &RelPath| {
            unsafe_member(format_args!("{inner} lies below {outer}, which is not a folder"))
        };
        if node != Node::Dir && path.is_root() {
            return Err(unsafe_member("its top level is not a folder"));
        }
        if node != Node::Dir
            && self.nodes.get(&path) == Some(&Node::Dir)
            && let Some((inner, _)) = beneath(&self.nodes, &path).next()
        {
            return Err(below(inner, &path));
        }
        for folder in path.ancestors().rev() {
            match self.nodes.get(&folder) {
                Some(Node::Dir) => break,
                Some(_) => return Err(below(&path, &folder)),
                None => self.insert(folder, Node::Dir),
            }
        }
        self.insert(path, node);
        Ok(())
    }

    fn insert(&mut self, path: RelPath, node: Node) {
        self.name_bytes += path.as_bytes().len() as u64;
        match &node {
            Node::File(at, _) => self.total_bytes = self.total_bytes.saturating_add(self.contents[*at].size),
            Node::Link(target) => self.name_bytes += target.len() as u64,
            Node::Dir | Node::Pipe => {}
        }
        self.nodes.insert(path, node);
    }

    fn check(&self, limits: &Limits) -> Result<()> {
        limits.check(Limit::Entries, self.nodes.len() as u64)?;
        limits.check(Limit::Entries, self.name_bytes.saturating_sub(FREE_NAME_BYTES) / NAME_BYTES_PER_ENTRY)?;
        limits.check(Limit::TotalBytes, self.total_bytes)
    }
}

fn hash(size: u64, mut body: impl Read) -> Result<Content> {
    let start = read_all(&mut body.by_ref().take(APPLE_DOUBLE.len() as u64))?;
    let mut hasher = Hasher::content(size);
    hasher.update(&start);
    io::copy(&mut body, &mut hasher).map_err(unreadable)?;
    Ok(Content { digest: hasher.finish(), size, is_apple_double: start == APPLE_DOUBLE })
}

pub(super) fn read_all(body: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    body.read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
