//! A ready-made tar of the whole sandbox folder.
//!
//! The first pass lists and hashes it. The second takes out only the contents that turn out to be needed.

mod catalog;
mod root;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use self::catalog::{Catalog, Content, Node, SmallFiles};
use super::tar::{Framing, MemberKind, TarReader, decompress};
use super::{is_broken_canary, is_canary};
use crate::control::Control;
use crate::error::{Error, IoContext, Reason, Result};
use crate::limits::Limits;
use crate::tree::{Digest, Mode, RelPath, SANDBOX_MARKER, Snapshot, is_reserved, printable};

/// The file in the marker folder that names the run.
const MARKER_FILE: &[u8] = b"id";

/// What the archive holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Listed {
    Dir,
    File(Digest, Mode),
    Link(Vec<u8>),
    Pipe,
}

/// A surveyed archive. All paths are relative to the sandbox's root.
#[derive(Debug)]
pub(crate) struct Archive {
    /// Every path but the root, with implied folders. A look-alike of a reserved name is listed, but not its contents.
    pub(crate) entries: BTreeMap<RelPath, Listed>,
    /// The bytes of the files asked for by name. One that would pass the caps on small files is missing here.
    pub(crate) kept: BTreeMap<RelPath, Vec<u8>>,
    /// The bytes of the sandbox's marker.
    pub(crate) marker: Option<Vec<u8>>,
    pub(crate) has_broken_canary: bool,
    /// The folders that hold a `.git`.
    pub(crate) repositories: Vec<RelPath>,
    /// Held open, so that both passes read the same file.
    file: File,
    limits: Limits,
    control: Option<Control>,
    /// What each file member holds, in the archive's order.
    contents: Vec<Content>,
}

impl Archive {
    /// Reads and checks the whole archive. `keep` picks, by name, small files whose bytes are needed at once.
    ///
    /// Without a `root`, it is found by the marker or by comparison with `staged`.
    pub(crate) fn survey(
        file: &Path,
        root: Option<&RelPath>,
        staged: &Snapshot,
        limits: &Limits,
        control: Option<&Control>,
        keep: impl Fn(&[u8]) -> bool,
    ) -> Result<Self> {
        let file = open(file)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let catalog =
            Catalog::read(members(&file, limits, control)?, size, limits, |path| keep(path.name()) || is_canary(path))?;
        let root = root::locate(&catalog, root, staged)?;
        let Catalog { nodes, contents, small_files, .. } = catalog;
        let mut archive = Self {
            entries: BTreeMap::new(),
            kept: BTreeMap::new(),
            marker: None,
            has_broken_canary: false,
            repositories: Vec::new(),
            file,
            limits: limits.clone(),
            control: control.cloned(),
            contents,
        };
        let marker = RelPath::ROOT.join(SANDBOX_MARKER).join(MARKER_FILE);
        let mut to_keep = Vec::new();
        // One by one, so that the new map reuses the memory that the old one frees.
        for (path, node) in nodes {
            let Some(path) = path.strip_prefix(&root).filter(|path| !path.is_root()) else { continue };
            let listed = archive.admit(&path, &node, staged);
            match node {
                Node::File(at, _) if path == marker => to_keep.insert(0, (path.clone(), at)),
                Node::File(at, _) if is_canary(&path) && path.parent() == marker.parent() => {
                    to_keep.push((path.clone(), at))
                }
                Node::File(at, _) if listed.is_some() && keep(path.name()) => to_keep.push((path.clone(), at)),
                _ => {}
            }
            archive.entries.extend(listed.map(|listed| (path, listed)));
        }
        archive.kept = archive.gather(to_keep, small_files)?;
        archive.has_broken_canary = archive.kept.iter().any(|(path, text)| is_canary(path) && is_broken_canary(text));
        archive.marker = archive.kept.remove(&marker);
        archive.kept.retain(|path, _| !is_canary(path));
        Ok(archive)
    }

    /// Gives each of the `wanted` file contents to `sink` once, with its size. `sink` returns the id of what it read.
    ///
    /// An id that no file of the archive has, such as that of a link's target, is passed over.
    pub(crate) fn extract(
        &self,
        wanted: &HashSet<Digest>,
        mut sink: impl FnMut(u64, &mut dyn Read) -> Result<Digest>,
    ) -> Result<()> {
        let changed = || Error::new(Reason::BadArchive, "the archive changed while it was being read");
        let Some(last) = self.contents.iter().rposition(|content| wanted.contains(&content.digest)) else {
            return Ok(());
        };
        let mut reader = members(&self.file, &self.limits, self.control.as_ref())?;
        let mut delivered = HashSet::new();
        for content in &self.contents[..=last] {
            let member = loop {
                let member = reader.next()?.ok_or_else(changed)?;
                if member.kind == MemberKind::File {
                    break member;
                }
            };
            let is_due = wanted.contains(&content.digest) && delivered.insert(content.digest);
            if member.size != content.size || (is_due && sink(member.size, &mut reader.body())? != content.digest) {
                return Err(changed());
            }
        }
        Ok(())
    }

    /// How `node` is listed, if at all. Notes a repository on the way.
    fn admit(&mut self, path: &RelPath, node: &Node, staged: &Snapshot) -> Option<Listed> {
        if path.names().rev().skip(1).any(is_reserved) || path.as_bytes() == SANDBOX_MARKER.as_bytes() {
            return None;
        }
        if path.name() == b".git" {
            self.repositories.push(path.parent());
            return None;
        }
        if node.is_litter(path, &self.contents) && staged.get(path).is_none() {
            return None;
        }
        Some(match node {
            Node::Dir => Listed::Dir,
            Node::File(at, mode) => Listed::File(self.contents[*at].digest, *mode),
            Node::Link(target) => Listed::Link(target.to_vec()),
            Node::Pipe => Listed::Pipe,
        })
    }

    /// The bytes of `files`. The first pass has them, except where the name asked for came as a later hard link.
    fn gather(
        &self,
        mut files: Vec<(RelPath, usize)>,
        mut at_hand: HashMap<Digest, Vec<u8>>,
    ) -> Result<BTreeMap<RelPath, Vec<u8>>> {
        let mut room = SmallFiles::default();
        files.retain(|&(_, at)| room.admit(self.contents[at].size));
        let mut missing: HashSet<_> = files.iter().map(|&(_, at)| self.contents[at].digest).collect();
        at_hand.retain(|digest, _| missing.remove(digest));
        self.extract(&missing, |_, body| {
            let bytes = catalog::read_all(body)?;
            let digest = Digest::of(&bytes);
            at_hand.insert(digest, bytes);
            Ok(digest)
        })?;
        let bytes = |at: usize| at_hand.get(&self.contents[at].digest).cloned();
        Ok(files.into_iter().filter_map(|(path, at)| Some((path, bytes(at)?))).collect())
    }
}

fn is_marker(path: &RelPath) -> bool {
    path.name() == MARKER_FILE && path.names().nth_back(1) == Some(SANDBOX_MARKER.as_bytes())
}

fn open(path: &Path) -> Result<File> {
    if !fs::metadata(path).doing("open", path)?.is_file() {
        let path = printable(path.as_os_str().as_encoded_bytes());
        return Err(Error::new(Reason::BadOption, format!("the archive {path} must be a regular file")));
    }
    File::open(path).doing("open", path)
}

fn members<'a>(
    mut file: &'a File,
    limits: &Limits,
    control: Option<&'a Control>,
) -> Result<TarReader<impl Read + use<'a>>> {
    file.rewind().map_err(unreadable)?;
    let plain = decompress(BufReader::with_capacity(64 << 10, file))?;
    let input: Box<dyn Read> = match control {
        Some(control) => Box::new(control.reading(plain)),
        None => Box::new(plain),
    };
    Ok(TarReader::new(input, limits, Framing::Single))
}

fn unreadable(source: std::io::Error) -> Error {
    Error::io("read the archive", source)
}
