//! Turns changes into ordered steps, and writes the new contents into the transaction folder.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};

use super::folder::TxnFolder;
use super::host_changed;
use super::journal::{FileAction, FileStep, Permissions, Slot, may_change};
use crate::disk::{Owner, Root, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Blob, Blobs, Change, Digest, Entry, FileType, Hasher, Mode, RelPath, Stat};

/// Longer than any file system's longest link target.
const LINK_CAP: u64 = 64 << 10;

/// A step, with what carrying it out needs and rolling it back does not.
pub(super) struct Prepared {
    pub(super) step: FileStep,
    pub(super) owner: Owner,
    /// The permission bits of the file that this one replaces.
    kept_mode: Option<u32>,
    /// The prepared file's stat, once it is written.
    pub(super) written: Option<Stat>,
}

/// Writes nothing outside `folder`, and syncs nothing.
pub(super) fn prepare(folder: &TxnFolder, changes: &[Change], blobs: &dyn Blobs) -> Result<Vec<Prepared>> {
    let mut steps = order(folder.root, changes)?;
    let on_host = steps.iter().filter_map(|it| match it.step.action.outgoing()? {
        Entry::File(digest, _) => Some((digest, &it.step.path)),
        _ => None,
    });
    let writer = Writer { folder, blobs, on_host: on_host.collect() };
    let written = folder.root.disk().map_files(&steps, |it| writer.write(it).doing("write", it.step.path.as_path()))?;
    for (it, stat) in steps.iter_mut().zip(written) {
        // Some file systems impose their own exec bit, and a rollback must still know the file for ours.
        if let (FileAction::Create { new } | FileAction::Replace { new, .. }, Some(stat)) = (&mut it.step.action, stat)
            && let Entry::File(_, mode) = new
        {
            *mode = Mode::from_bits(stat.mode);
        }
        it.written = stat;
    }
    Ok(steps)
}

/// Removals come first and from the inside out, so that a name is free before another kind or spelling takes it.
fn order(root: &Root, changes: &[Change]) -> Result<Vec<Prepared>> {
    let mut changes: Vec<_> = changes.iter().filter(|change| on_disk(change.old) != on_disk(change.new)).collect();
    changes.sort_unstable_by_key(|change| &change.path);
    let stats = root.disk().map_files(&changes, |change| stat_as_planned(root, change))?;
    let mut removals = Vec::new();
    let mut arrivals = Vec::new();
    let mut heirs = HashMap::new();
    for (change, stat) in changes.into_iter().zip(stats) {
        let old = on_disk(change.old);
        let new = on_disk(change.new);
        let step = |action, owner, kept_mode| {
            let step = FileStep { slot: Slot(0), path: change.path.clone(), action };
            Prepared { step, owner, kept_mode, written: None }
        };
        if let Some((old, stat)) = old.zip(stat) {
            let had = Permissions::of(&stat);
            match (old, new) {
                (Entry::Dir, _) => removals.push(step(FileAction::RemoveDir(had), had.owner(), None)),
                (_, None | Some(Entry::Dir)) => removals.push(step(FileAction::Remove { old }, had.owner(), None)),
                (_, Some(new)) => {
                    let kept_mode = matches!(old, Entry::File(..)).then_some(had.mode);
                    arrivals.push(step(FileAction::Replace { old, new }, had.owner(), kept_mode));
                    continue;
                }
            }
        }
        if let Some(new) = new {
            let action = if new == Entry::Dir { FileAction::MakeDir } else { FileAction::Create { new } };
            arrivals.push(step(action, heir_of(root, change.path.parent(), &mut heirs)?, None));
        }
    }
    let mut steps: Vec<_> = removals.into_iter().rev().chain(arrivals).collect();
    for (number, it) in steps.iter_mut().enumerate() {
        it.step.slot = Slot(number);
    }
    Ok(steps)
}

fn on_disk(entry: Option<Entry>) -> Option<Entry> {
    entry.map(|entry| if matches!(entry, Entry::Submodule(_)) { Entry::Dir } else { entry })
}

/// Checks the path's kind. Its content is checked once it is displaced and can no longer be edited by name.
fn stat_as_planned(root: &Root, change: &Change) -> Result<Option<Stat>> {
    if !may_change(&change.path) {
        return Err(Error::new(Reason::UnsafeMember, format!("{} is not a path that can be changed", change.path)));
    }
    let stat = root.stat(&change.path).doing("read", change.path.as_path())?;
    let planned = change.old.map(|entry| match entry {
        Entry::Dir | Entry::Submodule(_) => FileType::Dir,
        Entry::File(..) => FileType::File,
        Entry::Link(_) => FileType::Link,
    });
    if stat.map(|stat| stat.file_type()) == planned { Ok(stat) } else { Err(host_changed(&change.path)) }
}

/// The owner of something new in `folder`, which may itself be yet to come.
fn heir_of(root: &Root, folder: RelPath, known: &mut HashMap<RelPath, Owner>) -> Result<Owner> {
    let mut nearest = folder.clone();
    let owner = loop {
        if let Some(owner) = known.get(&nearest) {
            break *owner;
        }
        match root.stat(&nearest).doing("read", nearest.as_path())? {
            Some(stat) if stat.is_dir() => break Permissions::of(&stat).heir(),
            _ if nearest.is_root() => return Err(host_changed(&nearest)),
            _ => nearest = nearest.parent(),
        }
    };
    known.insert(folder, owner);
    Ok(owner)
}

struct Writer<'a> {
    folder: &'a TxnFolder<'a>,
    blobs: &'a dyn Blobs,
    /// Files about to be displaced. One that only moves or changes its exec bit is its own source.
    on_host: HashMap<Digest, &'a RelPath>,
}

impl Writer<'_> {
    fn write(&self, it: &Prepared) -> io::Result<Option<Stat>> {
        let name = it.step.slot.main();
        match it.step.action.incoming() {
            Some(Entry::File(digest, mode)) => {
                let mut file = self.folder.dir.create(&name, if mode == Mode::Plain { 0o666 } else { 0o777 })?;
                file.set_access(it.owner, it.kept_mode.map(|bits| with_exec(bits, mode)))?;
                self.copy(digest, u64::MAX, &mut file)?;
                file.stat().map(Some)
            }
            Some(Entry::Link(digest)) => {
                let mut target = Vec::new();
                self.copy(digest, LINK_CAP, &mut target)?;
                self.folder.dir.symlink(&name, &target, it.owner)?;
                self.folder.dir.stat(&name)
            }
            _ => Ok(None),
        }
    }

    fn copy(&self, digest: Digest, cap: u64, to: &mut dyn Write) -> io::Result<()> {
        let (blob, host_path) = match (self.blobs.open(digest)?, self.on_host.get(&digest)) {
            (Some(blob), _) => (blob, None),
            (None, Some(path)) => {
                let (file, stat) = if_present(self.folder.root.open(path))?.ok_or_else(|| host_changed(path))?;
                (Blob { size: stat.size, bytes: Box::new(file) }, Some(path))
            }
            (None, None) => return Err(Error::new(Reason::DamagedRecord, format!("content {digest} is gone")).into()),
        };
        if blob.size > cap {
            return Err(ErrorKind::InvalidFilename.into());
        }
        if copy_and_hash(blob, to)? == digest {
            return Ok(());
        }
        let damaged = || Error::new(Reason::DamagedRecord, format!("content {digest} changed after it was stored"));
        Err(host_path.map_or_else(damaged, host_changed).into())
    }
}

fn copy_and_hash(blob: Blob, to: &mut dyn Write) -> io::Result<Digest> {
    let mut hasher = Hasher::content(blob.size);
    let mut buffer = vec![0; blob.size.clamp(1, 256 << 10) as usize];
    let mut bytes = blob.bytes.take(blob.size);
    loop {
        match bytes.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finish()),
            Ok(count) => {
                hasher.update(&buffer[..count]);
                to.write_all(&buffer[..count])?;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// An existing file's bits for its new content. Whoever may read it may run it; setuid, setgid and sticky are dropped.
fn with_exec(bits: u32, mode: Mode) -> u32 {
    let bits = bits & 0o777;
    match mode {
        _ if Mode::from_bits(bits) == mode => bits,
        Mode::Plain => bits & !0o111,
        Mode::Executable => bits | 0o100 | ((bits & 0o044) >> 2),
    }
}
