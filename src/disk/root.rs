//! A folder below which no link is ever followed.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use rustix::io::Errno;

use super::spelling::{Listings, precomposed, probe_folding};
use super::system::is_any;
use super::{Dir, Disk, fold_name, if_present, is_absent};
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, Stat};

/// A folder held by descriptor. Paths below it may be of any length.
#[derive(Debug)]
pub(crate) struct Root {
    top: Dir,
    folds: OnceLock<bool>,
    listings: Listings,
    is_precomposing: bool,
}

impl Root {
    pub(super) fn new(top: Dir) -> Self {
        Self { top, folds: OnceLock::new(), listings: Listings::default(), is_precomposing: false }
    }

    /// Lists names with their accents joined to their letters. The file system must find an entry by either form.
    pub(crate) fn precomposing(self) -> Self {
        Self { is_precomposing: true, ..self }
    }

    fn as_listed(&self, name: Vec<u8>) -> Vec<u8> {
        if self.is_precomposing { precomposed(name) } else { name }
    }

    pub(crate) fn path(&self) -> &Path {
        self.top.path()
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.top.disk
    }

    /// Opens a folder. The error satisfies [`is_absent`] if a name on the way is missing, a file or a link.
    pub(crate) fn dir(&self, path: &RelPath) -> io::Result<Dir> {
        if !path.is_root() {
            match self.disk().system().open_beneath(&self.top.handle, path) {
                Ok(handle) => return Ok(Dir { disk: self.disk().clone(), handle }),
                Err(error) if is_absent(&error) => return Err(error),
                Err(_) => {}
            }
        }
        let mut names = path.names();
        let first = self.top.dir(names.next().unwrap_or(b"."))?;
        names.try_fold(first, |dir, name| dir.dir(name))
    }

    fn in_parent<T>(&self, path: &RelPath, act: impl FnOnce(&Dir, &[u8]) -> io::Result<T>) -> io::Result<T> {
        match path.parent() {
            _ if path.is_root() => act(&self.top, b"."),
            parent if parent.is_root() => act(&self.top, path.name()),
            parent => act(&self.dir(&parent)?, path.name()),
        }
    }

    /// The stat of whatever the file system takes `path` to mean.
    fn lookup(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        match self.in_parent(path, Dir::stat) {
            Err(error) if is_absent(&error) || is_any(&error, &[Errno::NAMETOOLONG]) => Ok(None),
            other => other,
        }
    }

    /// `None` unless the path exists in this very spelling, with nothing but real folders above it.
    pub(crate) fn stat(&self, path: &RelPath) -> io::Result<Option<Stat>> {
        match self.lookup(path)? {
            Some(_) if self.folds() && self.spelling(path)?.as_ref() != Some(path) => Ok(None),
            found => Ok(found),
        }
    }

    /// The existing entry, spelled otherwise, that `path` collides with.
    pub(crate) fn other_spelling(&self, path: &RelPath) -> io::Result<Option<RelPath>> {
        if !self.folds() || self.lookup(path)?.is_none() {
            return Ok(None);
        }
        Ok(self.spelling(path)?.filter(|listed| listed != path))
    }

    /// An existing path as the listings of its folders spell it.
    fn spelling(&self, path: &RelPath) -> io::Result<Option<RelPath>> {
        let mut spelled = RelPath::ROOT;
        for name in path.names() {
            let Some(dir) = if_present(self.dir(&spelled))? else { return Ok(None) };
            if self.listings.holds(&spelled, &dir, name)? {
                spelled = spelled.join(name);
                continue;
            }
            let key = fold_name(name);
            let Some(listed) = dir.names()?.into_iter().find(|other| fold_name(other) == key) else { return Ok(None) };
            spelled = spelled.join(self.as_listed(listed));
        }
        Ok(Some(spelled))
    }

    /// Whether names that differ in case collide here. Finding out writes nothing.
    pub(crate) fn folds(&self) -> bool {
        *self.folds.get_or_init(|| probe_folding(&self.top))
    }

    /// Opens a regular file. Anything else is an error, and a pipe does not block.
    pub(crate) fn open(&self, path: &RelPath) -> io::Result<(File, Stat)> {
        self.in_parent(path, Dir::open)
    }

    pub(crate) fn read_link(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        self.in_parent(path, Dir::read_link)
    }

    /// Hashes what `stat` describes. `None` is a special file.
    pub(crate) fn entry(&self, path: &RelPath, stat: &Stat) -> io::Result<Option<Entry>> {
        self.in_parent(path, |dir, name| dir.entry(name, stat))
    }

    /// Whether what `stat` describes has the mode and the unconverted bytes of `entry`, from a tree or an index.
    pub(crate) fn holds(&self, path: &RelPath, stat: &Stat, entry: Entry) -> io::Result<bool> {
        Ok(self.entry_as(path, stat, entry.format().unwrap_or_default())? == Some(entry))
    }

    /// The id that `content` has as a blob of `format`, if the file or link at `path` holds it.
    pub(crate) fn blob_id(&self, path: &RelPath, content: Digest, format: ObjectFormat) -> Option<Digest> {
        let stat = self.stat(path).ok()??;
        let id_as = |format| self.entry_as(path, &stat, format).ok()??.content();
        if id_as(content.format())? != content {
            return None;
        }
        let id = id_as(format)?;
        (self.stat(path).ok()?? == stat).then_some(id)
    }

    fn entry_as(&self, path: &RelPath, stat: &Stat, format: ObjectFormat) -> io::Result<Option<Entry>> {
        self.in_parent(path, |dir, name| dir.entry_as(name, stat, format))
    }

    /// A folder's entries, sorted by name, without those that vanish meanwhile.
    pub(crate) fn list(&self, path: &RelPath) -> io::Result<Vec<(Vec<u8>, Stat)>> {
        self.list_admitted(path, |_| Ok(()))
    }

    /// As [`Self::list`], but given up at the first name that `admit` refuses.
    pub(crate) fn list_admitted(
        &self,
        path: &RelPath,
        admit: impl Fn(&[u8]) -> io::Result<()>,
    ) -> io::Result<Vec<(Vec<u8>, Stat)>> {
        let dir = self.dir(path)?;
        let mut names = dir.admitted_names(&admit)?;
        if self.is_precomposing {
            names = names.into_iter().map(precomposed).collect();
            names.sort_unstable();
        }
        let mut entries = Vec::with_capacity(names.len());
        for name in names {
            if let Some(stat) = dir.stat(&name)? {
                entries.push((name, stat));
            }
        }
        Ok(entries)
    }
}
