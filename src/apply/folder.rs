//! The transaction folder of a workspace. The name of the journal in it says how far the apply got.
//!
//! | name | meaning |
//! | --- | --- |
//! | `draft`, or no journal | nothing outside the folder has changed |
//! | `journal` | the prepared files are durable, and the workspace may be half changed |
//! | `moving-refs` beside it | Git's locks were taken and the refs compared, so refs and index may have changed too |
//! | `receipt` | committed |
//!
//! Whoever works on the folder holds an `flock` on the file `.running` in it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::journal::{FileStep, Journal, Slot};
use super::lock::{Access, WorkspaceLock};
use super::place::{self, IGNORE};
use crate::disk::{Dir, Root, SyncRound, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Entry, RelPath, TXN_FOLDER, printable};

const DRAFT: &[u8] = b"draft";
const JOURNAL: &[u8] = b"journal";
const MOVING_REFS: &[u8] = b"moving-refs";
const RUNNING: &[u8] = b".running";
pub(super) const RECEIPT: &str = "receipt";
/// Outlasts another process's look at the lock on [`RUNNING`].
const LOCK_WAIT: Duration = Duration::from_secs(1);

pub(super) enum JournalState {
    Unstarted,
    Started(Journal),
    Committed(Journal),
}

pub(super) struct TxnFolder<'a> {
    pub(super) root: &'a Root,
    top: Dir,
    /// The workspace, or a Git folder.
    parent: Dir,
    name: Vec<u8>,
    pub(super) dir: Dir,
    running: Option<WorkspaceLock>,
}

impl<'a> TxnFolder<'a> {
    pub(super) fn create(root: &'a Root) -> Result<Self> {
        let create = || {
            let top = root.dir(&RelPath::ROOT)?;
            let parent = root.dir(&RelPath::ROOT)?;
            let name = TXN_FOLDER.as_bytes().to_vec();
            top.make_dir(&name, 0o700)?;
            let dir = top.dir(&name).inspect_err(|_| drop(top.remove_dir(&name)))?;
            io::Result::Ok(Self { root, top, parent, name, dir, running: None })
        };
        unless_taken(root, create(), &root.path().join(TXN_FOLDER))
    }

    /// The workspace's transaction folders. There are two only if version 1 was interrupted on top of a later one.
    pub(super) fn open_all(root: &'a Root) -> Result<Vec<Self>> {
        let top = root.dir(&RelPath::ROOT).doing("open", root.path())?;
        let has_signpost = || place::signpost(&top).map(|found| found.is_some()).doing("open", TXN_FOLDER);
        let path = root.path().join(TXN_FOLDER);
        let had_signpost = has_signpost()?;
        let mut folders = Vec::new();
        for path in (!had_signpost).then(|| path.clone()).into_iter().chain(place::sheltered(root)) {
            folders.extend(Self::open(root, &path)?);
        }
        // The second look rules out an apply that has just ended.
        if had_signpost && folders.is_empty() && has_signpost()? {
            let why = "its journal is in a Git folder that this workspace was moved or copied away from";
            let next = "The files may be half changed: put the workspace back and run `copyback recover`, \
                        or check them and move it out of the workspace";
            return Err(Error::new(Reason::ForeignJournal, format!("cannot use {}: {why}. {next}", shown(&path))));
        }
        Ok(folders)
    }

    fn open(root: &'a Root, path: &Path) -> Result<Option<Self>> {
        let top = root.dir(&RelPath::ROOT).doing("open", root.path())?;
        let (parent, name) = root.disk().locate(path).doing("open", path)?;
        match parent.stat(name).doing("open", path)? {
            None => Ok(None),
            Some(stat) if !stat.is_dir() => Err(foreign(path, "it is not a folder")),
            Some(_) => {
                let dir = if_present(parent.dir(name)).doing("open", path)?;
                Ok(dir.map(|dir| Self { root, top, parent, name: name.to_vec(), dir, running: None }))
            }
        }
    }

    /// Whether a live process works on the folder, through any mount.
    pub(super) fn is_in_use(&self) -> bool {
        let try_lock = |file| WorkspaceLock::try_lock(file, Access::Shared);
        matches!(self.dir.open_to_lock(RUNNING).and_then(try_lock), Ok(None))
    }

    /// Locks a new folder. It fails if another process has taken the folder for a dead one's.
    pub(super) fn claim(&mut self) -> Result<()> {
        let file = unless_taken(self.root, self.dir.create(RUNNING, 0o666), self.dir.path())?;
        self.lock(file.into_file())
    }

    /// Locks a folder that another process made. `false` if that process has removed it meanwhile.
    pub(super) fn take_over(&mut self) -> Result<bool> {
        if let Some(file) = if_present(self.dir.open_to_lock(RUNNING)).doing("lock", self.dir.path())? {
            self.lock(file)?;
        } else if matches!(self.progress()?, JournalState::Unstarted) {
            // Its maker may be about to lock it. A full disk stops that process too, and must not stop a recovery.
            self.claim()
                .or_else(|error| if error.reason() == Reason::WorkspaceLocked { Err(error) } else { Ok(()) })?;
        }
        let Some(listed) = self.parent.stat(&self.name).doing("read", self.dir.path())? else { return Ok(false) };
        Ok(listed.inode == self.dir.own_stat().doing("read", self.dir.path())?.inode)
    }

    fn lock(&mut self, file: File) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < LOCK_WAIT {
            match WorkspaceLock::try_lock(file.try_clone().doing("lock", self.dir.path())?, Access::Exclusive) {
                Ok(None) => std::thread::sleep(Duration::from_millis(5)),
                // Where files cannot be locked, the workspace's lock is all there is.
                locked => {
                    self.running = locked.ok().flatten();
                    return Ok(());
                }
            }
        }
        Err(taken(self.root))
    }

    /// Sets the folder up, and moves it to `shelter` if a rename leads there.
    ///
    /// Being made in the workspace, it gives new files the workspace's default ACL and group, not the Git folder's.
    pub(super) fn furnish(&mut self, shelter: Option<PathBuf>) -> Result<()> {
        place::furnish(&self.top, &self.dir).doing("set up", self.dir.path())?;
        let Some(path) = shelter else { return Ok(()) };
        let Ok((parent, name)) = self.root.disk().locate(&path) else { return Ok(()) };
        match self.parent.rename(&self.name, &parent, name) {
            Ok(()) => {}
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                return Err(taken(self.root));
            }
            Err(_) => return Ok(()),
        }
        self.parent = parent;
        self.name = name.to_vec();
        self.dir = self.parent.dir(name).doing("open", &path)?;
        unless_taken(self.root, place::put_up_signpost(&self.top), &self.root.path().join(TXN_FOLDER))
    }

    fn is_sheltered(&self) -> bool {
        self.name != TXN_FOLDER.as_bytes()
    }

    /// Whether the journal names this very folder and workspace. After some remounts, it no longer does.
    pub(super) fn is_home_of(&self, journal: &Journal) -> Result<bool> {
        Ok(journal.home == self.identity()?)
    }

    pub(super) fn not_home(&self, journal: &Journal) -> Error {
        let run = printable(journal.run.as_bytes());
        let why = format!(
            "it was copied from another folder. If it was only mounted again, `copyback recover` settles it, \
             at the path and with the state folder of run {run}"
        );
        foreign(self.dir.path(), why)
    }

    pub(super) fn identity(&self) -> Result<String> {
        let identity = |dir: &Dir| dir.identity().doing("read", dir.path());
        Ok(format!("{}/{}", identity(&self.top)?, identity(&self.dir)?))
    }

    /// What the folder says of itself. Anyone may have written it: see [`Self::is_home_of`].
    pub(super) fn progress(&self) -> Result<JournalState> {
        if let Some(journal) = self.read(RECEIPT.as_bytes())? {
            return Ok(JournalState::Committed(journal));
        }
        if let Some(journal) = self.read(JOURNAL)? {
            return Ok(JournalState::Started(journal));
        }
        let is_ours = |name: &Vec<u8>| [IGNORE, DRAFT, MOVING_REFS].contains(&&name[..]) || Slot::is_name(name);
        // Hidden names are litter, such as a file browser's.
        match self.dir.names().doing("list", self.dir.path())?.iter().find(|n| !is_ours(n) && !n.starts_with(b".")) {
            Some(name) => Err(foreign(self.dir.path(), format!("it holds {} and no journal", printable(name)))),
            None => Ok(JournalState::Unstarted),
        }
    }

    fn read(&self, name: &[u8]) -> Result<Option<Journal>> {
        let Some(bytes) = if_present(self.dir.read(name)).doing("read the journal in", self.dir.path())? else {
            return Ok(None);
        };
        Journal::decode(&bytes).map(Some).map_err(|error| foreign(self.dir.path(), error))
    }

    /// Makes the prepared files durable, and then the journal.
    pub(super) fn start(&self, journal: &Journal) -> Result<()> {
        let bytes = journal.encode()?;
        let is_file = |step: &&FileStep| matches!(step.action.incoming(), Some(Entry::File(..)));
        let prepared = journal.steps.iter().filter(is_file).map(|step| step.slot.main());
        let start = || {
            self.dir.create(DRAFT, 0o666)?.write_all(&bytes)?;
            let around = [self.parent.path(), self.top.path(), &self.top.path().join(TXN_FOLDER)].map(Path::to_owned);
            let around = around.into_iter().filter(|path| path != self.dir.path());
            self.round().paths(around).files(&self.dir, prepared.chain([DRAFT.to_vec()])).run()?;
            self.rename(DRAFT, JOURNAL)
        };
        start().doing("write the journal in", self.dir.path())
    }

    /// A round of syncs that includes this folder.
    pub(super) fn round(&self) -> SyncRound<'_> {
        SyncRound::new(self.root.disk()).dir(&self.dir)
    }

    /// Takes effect with the next [`Self::round`].
    pub(super) fn mark_moving_refs(&self) -> Result<()> {
        self.dir.create(MOVING_REFS, 0o666).map(drop).doing("write to", self.dir.path())
    }

    pub(super) fn was_moving_refs(&self) -> Result<bool> {
        Ok(self.dir.stat(MOVING_REFS).doing("read", self.dir.path())?.is_some())
    }

    /// The commit point.
    pub(super) fn commit(&self) -> Result<()> {
        self.rename(JOURNAL, RECEIPT.as_bytes()).doing("commit the journal in", self.dir.path())
    }

    /// Takes back a commit whose sync failed. No rollback may begin while a receipt could still be found.
    pub(super) fn revoke_commit(&self) -> Result<()> {
        if_present(self.dir.rename(RECEIPT.as_bytes(), &self.dir, JOURNAL))
            .and_then(|_| self.dir.sync())
            .doing("reopen the journal in", self.dir.path())
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> io::Result<()> {
        self.dir.rename(from, &self.dir, to)?;
        self.dir.sync()
    }

    /// Removes the folder. The journal goes first, because it reads a missing file as one that was put in place.
    pub(super) fn remove(mut self) -> Result<()> {
        let mut remove = || {
            for name in [JOURNAL, RECEIPT.as_bytes()] {
                if_present(self.dir.remove_file(name))?;
            }
            self.dir.sync()?;
            self.take_down_signpost()?;
            let names = self.dir.names()?;
            names.iter().filter(|name| *name != RUNNING).try_for_each(|name| self.dir.remove_tree(name))?;
            // Once the lock is gone, the folder's name may be another apply's, so nothing more is removed by force.
            self.dir.remove_tree(RUNNING)?;
            self.running = None;
            if_present(self.parent.remove_emptied_dir(&self.name, &self.parent))?;
            self.parent.sync()
        };
        remove().doing("remove", self.dir.path())
    }

    fn take_down_signpost(&self) -> io::Result<()> {
        if self.is_sheltered() { place::take_down_signpost(&self.top) } else { Ok(()) }
    }

    /// Moves the whole folder away, in one step.
    pub(super) fn move_to(&self, parent: &Dir, name: &[u8]) -> io::Result<()> {
        self.take_down_signpost()?;
        self.parent.rename(&self.name, parent, name)?;
        SyncRound::new(self.root.disk()).dir(parent).dir(&self.parent).run()
    }
}

fn unless_taken<T>(root: &Root, made: io::Result<T>, path: &Path) -> Result<T> {
    match made {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(taken(root)),
        other => other.doing("create", path),
    }
}

fn taken(root: &Root) -> Error {
    let message = format!("another process is changing {} through another mount; try again", shown(root.path()));
    Error::new(Reason::WorkspaceLocked, message)
}

fn foreign(path: &Path, why: impl std::fmt::Display) -> Error {
    let next = "It may hold files that an interrupted restore displaced: move it out of the workspace, then try again";
    Error::new(Reason::ForeignJournal, format!("cannot use {}: {why}. {next}", shown(path)))
}

fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}
