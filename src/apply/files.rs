//! Carries the steps out in the workspace, keeping whatever they displace.

use std::io::{self, ErrorKind};

use super::folder::TxnFolder;
use super::host_changed;
use super::journal::{FileAction, FileStep, Slot};
use super::prepare::Prepared;
use crate::disk::{Dir, Owner, if_present, is_absent};
use crate::error::{IoContext, Result};
use crate::tree::{Entry, RelPath, Stat};

pub(super) fn perform(folder: &TxnFolder, prepared: &Prepared) -> Result<()> {
    let path = &prepared.step.path;
    match change(folder, &prepared.step, prepared.owner) {
        Err(e) if is_absent(&e) || matches!(e.kind(), ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty) => {
            Err(host_changed(path))
        }
        other => other.doing("change", path.as_path()),
    }
}

fn change(folder: &TxnFolder, step: &FileStep, owner: Owner) -> io::Result<()> {
    // Opened anew for each step, so that a folder that was moved away meanwhile is not written to.
    let parent = folder.root.dir(&step.path.parent())?;
    let name = step.path.name();
    let displace = || parent.rename(name, &folder.dir, &step.slot.aside());
    let place = || folder.dir.rename_new(&step.slot.main(), &parent, name);
    match step.action {
        FileAction::Remove { .. } => displace(),
        FileAction::RemoveDir(_) => parent.remove_dir(name),
        FileAction::MakeDir => parent.make_dir(name, 0o777).and_then(|()| parent.dir(name)?.set_access(owner, None)),
        FileAction::Create { .. } => place(),
        FileAction::Replace { .. } => match folder.dir.exchange(&step.slot.main(), &parent, name) {
            Err(error) if error.kind() == ErrorKind::Unsupported => displace().and_then(|()| place()),
            other => other,
        },
    }
}

/// Editors take no lock, so only a file that is already out of their reach can be compared with the plan.
pub(super) fn check_displaced(folder: &TxnFolder, steps: &[FileStep]) -> Result<()> {
    let check = |step: &FileStep| {
        let Some(old) = step.action.outgoing() else { return Ok(()) };
        let is_planned = || match find_displaced(&folder.dir, step.slot)? {
            Some((name, stat)) => holds(&folder.dir, &name, &stat, old),
            None => Ok(false),
        };
        if is_planned().doing("read", step.path.as_path())? { Ok(()) } else { Err(host_changed(&step.path)) }
    };
    folder.root.disk().map_files(steps, check).map(drop)
}

/// Where a step that has run left what it displaced.
pub(super) fn find_displaced(dir: &Dir, slot: Slot) -> io::Result<Option<(Vec<u8>, Stat)>> {
    for name in [slot.aside(), slot.main()] {
        if let Some(stat) = dir.stat(&name)? {
            return Ok(Some((name, stat)));
        }
    }
    Ok(None)
}

/// What cannot be read is not known to be `entry`.
pub(super) fn holds(dir: &Dir, name: &[u8], stat: &Stat, entry: Entry) -> io::Result<bool> {
    match if_present(dir.entry(name, stat)) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        found => Ok(found?.flatten() == Some(entry)),
    }
}

/// The folders to sync after the steps have run, or have been rolled back.
pub(super) fn touched_folders(steps: &[FileStep]) -> impl Iterator<Item = RelPath> {
    let folders = steps.iter().filter(|step| step.action.is_on_folder());
    steps.iter().map(|step| step.path.parent()).chain(folders.map(|step| step.path.clone()))
}
