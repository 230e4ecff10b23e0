//! What a committed apply leaves in the state folder: its receipt, and the files that it displaced.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::files::find_displaced;
use super::folder::{JournalState, RECEIPT, TxnFolder};
use super::journal::{Journal, Slot};
use crate::disk::{Dir, Disk, Root, SyncRound, if_present};
use crate::error::{IoContext, Result};
use crate::tree::{Blob, Blobs, Digest, FileType};

/// Moves a committed transaction folder to the state folder.
pub(super) fn keep(folder: TxnFolder, journal: &Journal) -> Result<()> {
    let disk = folder.root.disk();
    let keep_in = &journal.keep_in;
    let rename = || {
        disk.create_dir_all(keep_in.parent().unwrap_or(keep_in))?;
        let (parent, name) = disk.locate(keep_in)?;
        folder.move_to(&parent, name)
    };
    match rename() {
        // A folder in the way is what an interrupted copy left.
        Err(error) if matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::DirectoryNotEmpty) => {}
        // SMB does not rename a folder in which a file is open.
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => {}
        other => return other.doing("keep the displaced files in", keep_in),
    }
    if !has_receipt(&journal.id, keep_in) {
        copy_displaced(&folder, journal).doing("keep the displaced files in", keep_in)?;
    }
    write_receipt(disk, journal)?;
    folder.remove()
}

fn copy_displaced(folder: &TxnFolder, journal: &Journal) -> io::Result<()> {
    let disk = folder.root.disk();
    disk.create_dir_all(&journal.keep_in)?;
    let kept = disk.dir(&journal.keep_in)?;
    let slots: Vec<_> = slots_by_content(journal).into_values().collect();
    let copied = disk.map_files(&slots, |&slot| {
        let Some(mut blob) = open_slot(&folder.dir, slot)? else { return Ok(None) };
        if_present(kept.remove_file(&slot.main()))?;
        let mut file =
            io::BufWriter::with_capacity(blob.size.min(256 << 10) as usize, kept.create(&slot.main(), 0o600)?);
        io::copy(&mut blob.bytes, &mut file)?;
        file.flush().map(|()| Some(slot.main()))
    })?;
    SyncRound::new(disk).dir(&kept).files(&kept, copied.into_iter().flatten()).run()
}

pub(super) fn write_receipt(disk: &Disk, journal: &Journal) -> Result<()> {
    let bytes = journal.encode()?;
    let keep_in = &journal.keep_in;
    disk.create_dir_all(keep_in)
        .and_then(|()| disk.replace(&keep_in.join(RECEIPT), &bytes))
        // The folder may be the work of a process that died before it could sync.
        .and_then(|()| disk.sync_path(keep_in.parent().unwrap_or(keep_in)))
        .doing("write a receipt in", keep_in)
}

fn read_receipt(keep_in: &Path) -> Option<Journal> {
    Journal::decode(&std::fs::read(keep_in.join(RECEIPT)).ok()?).ok()
}

fn has_receipt(id: &str, keep_in: &Path) -> bool {
    read_receipt(keep_in).is_some_and(|journal| journal.id == id)
}

/// Whether the apply `id` reached its commit point.
pub(crate) fn committed(root: Option<&Root>, id: &str, keep_in: &Path) -> bool {
    let in_workspace = |folder: &TxnFolder| {
        // The process may have died between the commit and its sync.
        matches!(folder.progress(), Ok(JournalState::Committed(journal)) if journal.id == id)
            && folder.dir.sync().is_ok()
    };
    // The receipt moves from the workspace to `keep_in`, so looking in this order cannot miss it.
    let folders = root.and_then(|root| TxnFolder::open_all(root).ok()).unwrap_or_default();
    folders.iter().any(in_workspace) || has_receipt(id, keep_in)
}

/// Whether [`Displaced`] reads the entry of this name.
pub(crate) fn is_needed_for_undo(name: &str) -> bool {
    name == RECEIPT || Slot::is_name(name.as_bytes())
}

/// The files and link targets that an apply displaced, for undoing it.
#[derive(Debug)]
pub(crate) struct Displaced {
    folder: PathBuf,
    slots: HashMap<Digest, Slot>,
}

impl Displaced {
    /// It is empty if `keep_in` holds no receipt.
    pub(crate) fn open(keep_in: &Path) -> Self {
        let slots = read_receipt(keep_in).as_ref().map(slots_by_content).unwrap_or_default();
        Self { folder: keep_in.to_owned(), slots }
    }
}

impl Blobs for Displaced {
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>> {
        let Some(&slot) = self.slots.get(&digest) else { return Ok(None) };
        if_present(Disk::default().dir(&self.folder))?.map_or(Ok(None), |dir| open_slot(&dir, slot))
    }
}

fn slots_by_content(journal: &Journal) -> HashMap<Digest, Slot> {
    journal.steps.iter().filter_map(|step| Some((step.action.outgoing()?.content()?, step.slot))).collect()
}

fn open_slot(dir: &Dir, slot: Slot) -> io::Result<Option<Blob<'static>>> {
    let Some((name, stat)) = find_displaced(dir, slot)? else { return Ok(None) };
    Ok(Some(if stat.file_type() == FileType::Link {
        let target = dir.read_link(&name)?;
        Blob { size: target.len() as u64, bytes: Box::new(io::Cursor::new(target)) }
    } else {
        let (file, stat) = dir.open(&name)?;
        Blob { size: stat.size, bytes: Box::new(file) }
    }))
}
