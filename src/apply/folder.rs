//! The transaction folder at the workspace's root. The name of the journal in it says how far the apply got.
//!
//! | name | meaning |
//! | --- | --- |
//! | `draft`, or no journal | nothing outside the folder has changed |
//! | `journal` | the prepared files are durable, and the workspace may be half changed |
//! | `moving-refs` beside it | Git's locks were taken and the refs compared, so refs and index may have changed too |
//! | `receipt` | committed |

use std::io::{self, Write};

use super::journal::{FileStep, Journal, Permissions, Slot};
use crate::disk::{Dir, Root, SyncRound, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Entry, RelPath, TXN_FOLDER, printable};

const IGNORE: &[u8] = b".gitignore";
const DRAFT: &[u8] = b"draft";
const JOURNAL: &[u8] = b"journal";
const MOVING_REFS: &[u8] = b"moving-refs";
pub(super) const RECEIPT: &str = "receipt";

pub(super) enum JournalState {
    Unstarted,
    Started(Journal),
    Committed(Journal),
}

pub(super) struct TxnFolder<'a> {
    pub(super) root: &'a Root,
    top: Dir,
    pub(super) dir: Dir,
}

impl<'a> TxnFolder<'a> {
    pub(super) fn create(root: &'a Root) -> Result<Self> {
        let create = || {
            let top = root.dir(&RelPath::ROOT)?;
            top.make_dir(TXN_FOLDER.as_bytes(), 0o700)?;
            let dir = top.dir(TXN_FOLDER.as_bytes()).inspect_err(|_| drop(top.remove_dir(TXN_FOLDER.as_bytes())))?;
            io::Result::Ok(Self { root, top, dir })
        };
        create().doing("create", root.path().join(TXN_FOLDER))
    }

    pub(super) fn open(root: &'a Root) -> Result<Option<Self>> {
        let top = root.dir(&RelPath::ROOT).doing("open", root.path())?;
        match top.stat(TXN_FOLDER.as_bytes()).doing("open", TXN_FOLDER)? {
            None => Ok(None),
            Some(stat) if !stat.is_dir() => Err(foreign(root, "it is not a folder")),
            Some(_) => Ok(Some(Self { root, dir: top.dir(TXN_FOLDER.as_bytes()).doing("open", TXN_FOLDER)?, top })),
        }
    }

    /// Hides the folder from Git, and opens it to those who share the workspace, since any of them may have to recover.
    pub(super) fn furnish(&self) -> Result<()> {
        let furnish = || {
            let workspace = Permissions::of(&self.top.own_stat()?);
            let is_shared = workspace.mode & 0o020 != 0;
            let owner = if is_shared { workspace.owner() } else { workspace.heir() };
            self.dir.create(IGNORE, 0o666)?.write_all(b"*\n")?;
            self.dir.set_access(owner, is_shared.then_some(workspace.mode & 0o2070 | 0o700))
        };
        furnish().doing("set up", self.dir.path())
    }

    pub(super) fn identity(&self) -> Result<String> {
        let identity = |dir: &Dir| dir.identity().doing("read", dir.path());
        Ok(format!("{}/{}", identity(&self.top)?, identity(&self.dir)?))
    }

    pub(super) fn progress(&self) -> Result<JournalState> {
        if let Some(journal) = self.read(RECEIPT.as_bytes())? {
            return Ok(JournalState::Committed(journal));
        }
        if let Some(journal) = self.read(JOURNAL)? {
            return Ok(JournalState::Started(journal));
        }
        let is_ours = |name: &Vec<u8>| [IGNORE, DRAFT, MOVING_REFS].contains(&&name[..]) || Slot::is_name(name);
        // Hidden names are litter, such as a file browser's.
        match self.dir.names().doing("list", TXN_FOLDER)?.iter().find(|n| !is_ours(n) && !n.starts_with(b".")) {
            Some(name) => Err(foreign(self.root, format!("it holds {} and no journal", printable(name)))),
            None => Ok(JournalState::Unstarted),
        }
    }

    fn read(&self, name: &[u8]) -> Result<Option<Journal>> {
        let Some(bytes) = if_present(self.dir.read(name)).doing("read the journal in", TXN_FOLDER)? else {
            return Ok(None);
        };
        match Journal::decode(&bytes).map_err(|error| foreign(self.root, error))? {
            journal if journal.home == self.identity()? => Ok(Some(journal)),
            _ => Err(foreign(self.root, "it was copied from another folder")),
        }
    }

    /// Makes the prepared files durable, and then the journal.
    pub(super) fn start(&self, journal: &Journal) -> Result<()> {
        let bytes = journal.encode()?;
        let is_file = |step: &&FileStep| matches!(step.action.incoming(), Some(Entry::File(..)));
        let prepared = journal.steps.iter().filter(is_file).map(|step| step.slot.main());
        let start = || {
            self.dir.create(DRAFT, 0o666)?.write_all(&bytes)?;
            self.round().dir(&self.top).files(&self.dir, prepared.chain([DRAFT.to_vec()])).run()?;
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
    pub(super) fn remove(&self) -> Result<()> {
        let remove = || {
            for name in [JOURNAL, RECEIPT.as_bytes()] {
                if_present(self.dir.remove_file(name))?;
            }
            self.dir.sync()?;
            self.top.remove_tree(TXN_FOLDER.as_bytes())?;
            self.top.sync()
        };
        remove().doing("remove", self.dir.path())
    }

    /// Moves the whole folder out of the workspace, in one step.
    pub(super) fn move_to(&self, parent: &Dir, name: &[u8]) -> io::Result<()> {
        self.top.rename(TXN_FOLDER.as_bytes(), parent, name)?;
        SyncRound::new(self.root.disk()).dir(parent).dir(&self.top).run()
    }
}

fn foreign(root: &Root, why: impl std::fmt::Display) -> Error {
    let path = printable(root.path().join(TXN_FOLDER).as_os_str().as_encoded_bytes());
    let next = "It may hold files that an interrupted restore displaced: move it out of the workspace, then try again";
    Error::new(Reason::ForeignJournal, format!("cannot use {path}: {why}. {next}"))
}
