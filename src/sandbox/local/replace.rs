//! Replacing files in a local sandbox. New files gather in the marker's folder, and each is then moved into place.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::delivery::Delivery;
use crate::disk::{Root, is_absent};
use crate::error::{IoContext, Result};
use crate::git::index::Index;
use crate::sandbox::{Delivered, Receipt, Removal, Replacement, Shell, Sink, written_meanwhile};
use crate::tree::{FileType, ObjectFormat, RelPath, SANDBOX_MARKER, Stat};

/// What stands at the paths that are to go, and below them.
type Found = BTreeMap<RelPath, Stat>;

pub(super) struct Replacer<'a> {
    shell: &'a Shell,
    /// Writes without asking.
    plain: Delivery<'a>,
    replacement: Replacement,
    /// Holds the new files until they are placed, and each old one while it is checked.
    temp: RelPath,
    names_used: AtomicUsize,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    folders: Vec<(RelPath, u32)>,
    files: Vec<NewFile>,
}

/// A file or link.
struct NewFile {
    path: RelPath,
    temp: RelPath,
    stat: Stat,
}

impl<'a> Replacer<'a> {
    pub(super) fn new(root: Root, shell: &'a Shell, replacement: Replacement) -> Result<Self> {
        let plain = Delivery::new(root, shell, &Removal::default())?;
        let temp = RelPath::ROOT.join(SANDBOX_MARKER).join("incoming");
        plain.make_marker_folder()?;
        plain.remove(&temp)?;
        plain.folder(&temp, 0o700)?;
        Ok(Self { shell, plain, replacement, temp, names_used: AtomicUsize::new(0), waiting: Mutex::default() })
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn temp_path(&self) -> RelPath {
        self.temp.join(self.names_used.fetch_add(1, Relaxed).to_string())
    }

    /// Does one thing to `path`, under the idle timeout.
    fn at<T>(&self, path: &RelPath, act: impl FnOnce(&Root) -> io::Result<T>) -> Result<T> {
        let root = &self.plain.root;
        self.shell.channel.waiting(|| act(root).doing("replace", root.path().join(path.as_path())))
    }

    fn stat(&self, path: &RelPath) -> Result<Option<Stat>> {
        self.at(path, |root| root.stat(path))
    }

    fn gather(&self, path: &RelPath, write: impl FnOnce(&RelPath) -> Result<()>) -> Result<()> {
        let temp = self.temp_path();
        write(&temp)?;
        let stat = self.stat(&temp)?.ok_or_else(written_meanwhile)?;
        self.waiting().files.push(NewFile { path: path.clone(), temp, stat });
        Ok(())
    }

    /// Adds what stands at and below `path` to `found`.
    fn find(&self, path: &RelPath, found: &mut Found) -> Result<()> {
        let mut unvisited: Vec<_> = self.stat(path)?.map(|stat| (path.clone(), stat)).into_iter().collect();
        while let Some((path, stat)) = unvisited.pop() {
            if stat.is_dir() {
                let listing = self.at(&path, |root| root.list(&path))?;
                unvisited.extend(listing.into_iter().map(|(name, stat)| (path.join(name), stat)));
            }
            found.insert(path, stat);
        }
        Ok(())
    }

    /// All that the delivery would remove or overwrite.
    fn find_old(&self, waiting: &Waiting) -> Result<Found> {
        let removal = &self.replacement.removal;
        let mut found = Found::new();
        for path in removal.not_folders.iter().chain(waiting.folders.iter().map(|(path, _)| path)) {
            found.extend(self.stat(path)?.filter(|stat| !stat.is_dir()).map(|stat| (path.clone(), stat)));
        }
        for path in removal.trees.iter().chain(waiting.files.iter().map(|file| &file.path)) {
            self.find(path, &mut found)?;
        }
        Ok(found)
    }

    fn is_as_it_was(&self, old: &Found, waiting: &Waiting) -> Result<bool> {
        let Some(since) = self.replacement.since else { return Ok(true) };
        let mut watched = Found::new();
        for path in &self.replacement.watched {
            self.find(path, &mut watched)?;
        }
        let expected: HashSet<_> = self.replacement.found.iter().collect();
        let is_deleted = |file: &NewFile| expected.contains(&file.path) && !old.contains_key(&file.path);
        let is_written = |stat: &Stat| stat.ctime >= since;
        Ok(!waiting.files.iter().any(is_deleted) && !old.values().chain(watched.values()).any(is_written))
    }

    /// Removes what `found` describes, unless it has changed since.
    fn take_away(&self, path: &RelPath, found: &Stat) -> Result<()> {
        if self.replacement.since.is_none() {
            return self.plain.remove(path);
        }
        if found.is_dir() {
            return self.at(path, |root| as_late_write(root.dir(&path.parent())?.remove_dir(path.name())));
        }
        // Out of its place, the file can be checked without a write slipping in behind the check.
        let aside = self.temp_path();
        let checked = if self.rename(path, &aside)? { &aside } else { path };
        if self.stat(checked)?.is_some_and(|now| is_unwritten(found, &now)) {
            return self.plain.remove(checked);
        }
        if checked != path {
            self.rename(&aside, path)?;
        }
        Err(written_meanwhile())
    }

    /// Moves a file to a free name. Gives `false` if the two lie on different file systems.
    fn rename(&self, from: &RelPath, to: &RelPath) -> Result<bool> {
        self.at(if to.starts_with(&self.temp) { from } else { to }, |root| {
            let target = as_late_write(root.dir(&to.parent()))?;
            match root.dir(&from.parent()).and_then(|folder| folder.rename_new(from.name(), &target, to.name())) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => Ok(false),
                renamed => as_late_write(renamed).map(|()| true),
            }
        })
    }

    fn place(&self, file: &mut NewFile) -> Result<()> {
        if self.rename(&file.temp, &file.path)? {
            return Ok(());
        }
        if file.stat.file_type() == FileType::Link {
            let target = self.at(&file.path, |root| root.read_link(&file.temp))?;
            self.plain.link(&file.path, &target)?;
        } else {
            let (mut content, stat) = self.at(&file.path, |root| root.open(&file.temp))?;
            self.plain.file(&file.path, stat.mode & 0o777, stat.size, &mut content)?;
        }
        file.stat = self.stat(&file.path)?.ok_or_else(written_meanwhile)?;
        Ok(())
    }

    fn exchange(&self, mut old: Found, waiting: &mut Waiting) -> Result<()> {
        let removal = &self.replacement.removal;
        for path in &removal.not_folders {
            self.plain.make_writable(path)?;
        }
        // A file goes only as its successor comes, so that a program never finds it missing for long.
        let mut replaced = Found::new();
        for file in &waiting.files {
            if old.get(&file.path).is_some_and(|stat| !stat.is_dir()) && !old.contains_key(&file.path.parent()) {
                replaced.extend(old.remove_entry(&file.path));
            }
        }
        for (path, stat) in old.iter().filter(|(_, stat)| stat.is_dir()) {
            if stat.mode & 0o700 != 0o700 {
                self.plain.make_writable(path)?;
            }
        }
        for (path, stat) in old.iter().rev() {
            self.take_away(path, stat)?;
        }
        self.plain.remove_empty_folders(&removal.empty_folders)?;
        for (path, mode) in &waiting.folders {
            if self.stat(path)?.is_some_and(|stat| !stat.is_dir()) {
                return Err(written_meanwhile());
            }
            self.plain.folder(path, *mode)?;
        }
        for file in &mut waiting.files {
            if let Some(stat) = replaced.get(&file.path) {
                self.take_away(&file.path, stat)?;
            }
            self.place(file)?;
        }
        Ok(())
    }

    /// Whether the repository at `folder` has an index with another listing than `wanted`.
    fn has_stale_index(&self, folder: &RelPath, wanted: &[u8]) -> Result<bool> {
        let git_dir = folder.join(".git");
        if !self.stat(&git_dir)?.is_some_and(|stat| stat.is_dir()) {
            return Ok(false);
        }
        // No index with that listing is larger than this.
        let most = 8 * wanted.len() as u64 + (1 << 20);
        let mut bytes = Vec::new();
        let read = self.at(&git_dir, |root| {
            Ok(root.open(&git_dir.join("index")).and_then(|(file, _)| file.take(most).read_to_end(&mut bytes)))
        })?;
        let is_wanted = |format| Index::parse(bytes.clone(), format).is_ok_and(|index| index.listing() == wanted);
        Ok(read.is_err() || !ObjectFormat::ALL.into_iter().any(is_wanted))
    }
}

impl Sink for Replacer<'_> {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        self.waiting().folders.push((path.clone(), mode));
        Ok(())
    }

    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()> {
        self.gather(path, |temp| self.plain.file_for(path, temp, mode, size, content))
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        self.gather(path, |temp| self.plain.link(temp, target))
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let mut waiting = self.waiting();
        if !waiting.files.is_empty() {
            // From here on, any write to a new file gives it another mtime.
            self.plain.await_tick()?;
        }
        let old = self.find_old(&waiting)?;
        if !self.is_as_it_was(&old, &waiting)? {
            return Ok(Delivered::Declined);
        }
        self.exchange(old, &mut waiting)?;
        let sealed = self.plain.await_tick()?;
        for file in &waiting.files {
            if !self.stat(&file.path)?.is_some_and(|now| is_unwritten(&file.stat, &now)) {
                return Err(written_meanwhile());
            }
        }
        let mut receipt = Receipt { sealed: Some(sealed), ..Receipt::default() };
        for (folder, wanted) in &self.replacement.indexes {
            if self.has_stale_index(folder, wanted)? {
                receipt.stale_indexes.push(folder.clone());
            }
        }
        Ok(Delivered::Whole(receipt))
    }
}

impl Drop for Replacer<'_> {
    fn drop(&mut self) {
        // What cannot be removed now goes at the start of the next delivery.
        let _ = self.plain.remove(&self.temp);
    }
}

/// Whether the two describe one file with the same content. A rename alters the change time, so that is left out.
fn is_unwritten(before: &Stat, now: &Stat) -> bool {
    (before.mode, before.size, before.mtime) == (now.mode, now.size, now.mtime)
}

/// A path that is unexpectedly there, or unexpectedly gone, is someone's write.
fn as_late_write<T>(outcome: io::Result<T>) -> io::Result<T> {
    match outcome {
        Err(error)
            if is_absent(&error) || matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty) =>
        {
            Err(written_meanwhile().into())
        }
        outcome => outcome,
    }
}
