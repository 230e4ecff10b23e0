//! Finding runs by workspace or by the start of their id, without reading every record.
//!
//! The index is made of empty files, and can always be rebuilt from the records. It may name too many runs, so whoever
//! asks reads the records that it names. Its stamp tells whether anything else has added a run since, such as an earlier
//! release, or whether a restart may have lost an entry.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::{Flock, RunId, RunRecord, Store, children};
use crate::error::Code;
use crate::report::State;

const FOLDER: &str = "index-1";
/// Runs are grouped by this many bytes of their id.
const NAME_START: usize = 2;

/// How much is left to do in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shelf {
    Unfinished,
    /// It is finished, but has a sandbox or was undone.
    Kept,
    Closed,
}

impl Shelf {
    pub(crate) const ALL: &[Self] = &[Self::Unfinished, Self::Kept, Self::Closed];
    pub(crate) const OPEN: &[Self] = &[Self::Unfinished, Self::Kept];

    pub(crate) fn of(record: &RunRecord) -> Self {
        match record.state() {
            state if !state.is_finished() => Self::Unfinished,
            state if state == State::Undone || record.sandbox.claim.is_some() || record.mark.is_some() => Self::Kept,
            _ => Self::Closed,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Kept => "kept",
            Self::Closed => "closed",
        }
    }
}

impl Store {
    pub(crate) fn index(&self) -> Index<'_> {
        Index { store: self, path: self.home.join(FOLDER), runs: self.home.join("runs") }
    }
}

pub(crate) struct Index<'a> {
    store: &'a Store,
    path: PathBuf,
    runs: PathBuf,
}

impl<'a> Index<'a> {
    /// The readable runs of exactly this workspace that are on one of `shelves`. Each is read when it is asked for.
    pub(crate) fn runs_of(&self, workspace: &Path, shelves: &'a [Shelf]) -> impl Iterator<Item = RunRecord> + use<'a> {
        let folders: Vec<_> = if self.bring_up_to_date() {
            shelves.iter().map(|shelf| self.shelf(workspace, *shelf)).chain([self.unread()]).collect()
        } else {
            vec![self.runs.clone()]
        };
        let store = self.store;
        let workspace = workspace.to_owned();
        let records = folders.into_iter().flat_map(ids_in).filter_map(move |id| store.run(&id).read().ok());
        records.filter(move |record| *record.workspace == *workspace && shelves.contains(&Shelf::of(record)))
    }

    /// The readable runs of any workspace that are not closed.
    pub(crate) fn open_runs(&self) -> Vec<RunRecord> {
        let is_open_shelf = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
            *folder == self.unread() || Shelf::OPEN.iter().any(|shelf| name.starts_with(shelf.name().as_bytes()))
        };
        let folders = if self.bring_up_to_date() {
            children(&self.path).into_iter().filter(is_open_shelf).collect()
        } else {
            vec![self.runs.clone()]
        };
        let ids: BTreeSet<_> = folders.into_iter().flat_map(ids_in).collect();
        let records = ids.iter().filter_map(|id| self.store.run(id).read().ok());
        records.filter(|record| Shelf::of(record) != Shelf::Closed).collect()
    }

    /// The runs whose id starts with `prefix`, sorted.
    pub(crate) fn ids_starting_with(&self, prefix: &str) -> Vec<RunId> {
        let is_indexed = prefix.len() >= NAME_START && self.bring_up_to_date();
        let folder = if is_indexed { self.names(prefix) } else { self.runs.clone() };
        let fits = |id: &RunId| id.as_str().starts_with(prefix) && self.store.run(id).exists();
        let mut ids: Vec<_> = ids_in(folder).filter(fits).collect();
        ids.sort();
        ids
    }

    /// Lets `make` add the folder of the run `id`.
    pub(crate) fn adding<T>(&self, id: &RunId, make: impl FnOnce() -> T) -> T {
        self.changing_runs(|| add(&self.names(id.as_str()), id).is_ok(), make)
    }

    /// Lets `remove` take away the folder of the run `id`, whose record is gone already.
    pub(super) fn removing<T>(&self, id: &RunId, workspace: Option<&Path>, remove: impl FnOnce() -> T) -> T {
        let forget = || {
            let names = self.names(id.as_str());
            let _ = fs::remove_file(names.join(id.as_str())).and_then(|()| fs::remove_dir(names));
            if let Some(workspace) = workspace {
                self.take_off_shelves(id, workspace, None);
            }
            true
        };
        self.changing_runs(forget, remove)
    }

    /// Lets `write` store `record`. The run is on its new shelf first, so that no crash hides it.
    pub(super) fn writing<T, E>(&self, record: &RunRecord, write: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let added = self.shelve(record);
        let written = write();
        match added {
            Ok(true) if written.is_ok() => {
                self.take_off_shelves(&record.id, &record.workspace, Some(Shelf::of(record)))
            }
            Ok(_) => {}
            Err(_) => self.distrust(),
        }
        written
    }

    /// Puts the run where its record says. Gives whether it was not there yet.
    pub(crate) fn shelve(&self, record: &RunRecord) -> io::Result<bool> {
        add(&self.shelf(&record.workspace, Shelf::of(record)), &record.id)
    }

    fn take_off_shelves(&self, id: &RunId, workspace: &Path, except: Option<Shelf>) {
        for shelf in Shelf::ALL.iter().filter(|shelf| Some(**shelf) != except) {
            let folder = self.shelf(workspace, *shelf);
            // A folder that still holds a run stays.
            let _ = fs::remove_file(folder.join(id.as_str())).and_then(|()| fs::remove_dir(folder));
        }
    }

    /// Keeps the stamp in step with a change to the folder of all runs, if `note` gets that change into the index.
    fn changing_runs<T>(&self, note: impl FnOnce() -> bool, change: impl FnOnce() -> T) -> T {
        let Some(_lock) = self.lock() else { return change() };
        let was_current = self.has_no_runs() || self.is_current();
        let is_noted = note();
        let changed = change();
        if self.has_no_runs() {
            // Nothing stays behind the last run.
            let _ = fs::remove_file(self.path.join("stamp"));
        } else if was_current && is_noted {
            let _ = self.stamp().and_then(|stamp| self.write_stamp(&stamp));
        }
        changed
    }

    /// Gives `false` if the index cannot be used, as in a state folder that may only be read.
    fn bring_up_to_date(&self) -> bool {
        if self.has_no_runs() {
            return false;
        }
        let Some(_lock) = self.lock() else { return false };
        self.is_current() || self.rebuild().is_ok()
    }

    fn rebuild(&self) -> io::Result<()> {
        let stamp = self.stamp()?;
        for folder in children(&self.path) {
            for id in ids_in(folder.clone()).filter(|id| !self.runs.join(id.as_str()).exists()) {
                fs::remove_file(folder.join(id.as_str()))?;
            }
        }
        for id in ids_in(self.runs.clone()) {
            add(&self.names(id.as_str()), &id)?;
            match self.store.run(&id).read() {
                Ok(record) => {
                    self.shelve(&record)?;
                    let _ = fs::remove_file(self.unread().join(id.as_str()));
                }
                Err(error) if error.code() == Code::BadRecord => {}
                Err(_) => {
                    add(&self.unread(), &id)?;
                }
            }
        }
        self.write_stamp(&stamp)
    }

    fn distrust(&self) {
        let _lock = self.lock();
        let _ = fs::remove_file(self.path.join("stamp"));
    }

    fn lock(&self) -> Option<Flock> {
        Flock::wait(&self.store.folder(FOLDER).ok()?).ok()
    }

    /// Where a folder's link count shows that it has subfolders, it need not be listed.
    fn has_no_runs(&self) -> bool {
        let has_subfolders = self.runs.metadata().is_ok_and(|meta| meta.nlink() > 2);
        !has_subfolders && ids_in(self.runs.clone()).next().is_none()
    }

    fn is_current(&self) -> bool {
        let stored = fs::read_to_string(self.path.join("stamp"));
        stored.is_ok_and(|stored| self.stamp().is_ok_and(|stamp| stamp == stored))
    }

    /// Changes whenever a run's folder comes or goes, and when the machine starts again. It has a fixed length.
    fn stamp(&self) -> io::Result<String> {
        let runs = self.runs.metadata()?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let facts = format!("{:?}", (runs.ino(), runs.nlink(), runs.size(), runs.ctime(), runs.ctime_nsec(), boot));
        Ok(format!("{:032x}", xxh3_128(facts.as_bytes())))
    }

    /// It is overwritten in place, since some file systems flush a file that is emptied and filled again.
    fn write_stamp(&self, stamp: &str) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(self.path.join("stamp"))?;
        io::Write::write_all(&mut file, stamp.as_bytes())?;
        file.set_len(stamp.len() as u64)
    }

    fn shelf(&self, workspace: &Path, shelf: Shelf) -> PathBuf {
        let plain: PathBuf = workspace.components().collect();
        self.path.join(format!("{}-{:032x}", shelf.name(), xxh3_128(plain.as_os_str().as_encoded_bytes())))
    }

    fn names(&self, id: &str) -> PathBuf {
        self.path.join(format!("names-{}", hex::encode(&id.as_bytes()[..NAME_START.min(id.len())])))
    }

    /// The runs that had no record to read at the last rebuild, and so may be any workspace's.
    fn unread(&self) -> PathBuf {
        self.path.join("unread")
    }
}

fn ids_in(folder: PathBuf) -> impl Iterator<Item = RunId> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| RunId::new(entry.file_name().to_str()?).ok())
}

/// Gives whether the entry is new.
fn add(folder: &Path, id: &RunId) -> io::Result<bool> {
    let create = || File::create_new(folder.join(id.as_str()));
    let created = match create() {
        Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir_all(folder).and_then(|()| create()),
        created => created,
    };
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        created => created.map(|_| true),
    }
}
