//! Puts the workspace's files back, from any point of an apply or of an earlier rollback.
//!
//! Nothing records which steps ran: the slots show it. A file in a slot that is not the prepared one is the host's, and
//! goes back. A file in the workspace is taken out only if it left its slot and is still exactly the prepared one.

use std::io::{self, ErrorKind};

use super::files::{holds, touched_folders};
use super::folder::TxnFolder;
use super::journal::{FileAction, FileStep, Permissions};
use crate::disk::{Dir, Root, if_present};
use crate::error::{IoContext, Result};
use crate::tree::{Entry, FileType, RelPath, Stat};

/// The mode of a folder that has been made again but has not got its permissions back.
const UNFINISHED: u32 = 0o1700;
/// Leaves room for a suffix within the usual limit of 255 bytes.
const STEM_CAP: usize = 200;

/// Rolls `steps` back durably. Returns the files that had to land under another name, because theirs was taken since.
pub(super) fn roll_back_files(folder: &TxnFolder, steps: &[FileStep]) -> Result<Vec<RelPath>> {
    let sync = |folders| folder.round().folders(folder.root, folders).run().doing("sync", folder.root.path());
    for step in steps.iter().rev() {
        withdraw(folder, step).doing("take back", step.path.as_path())?;
    }

    let mut returning = Vec::new();
    let mut folders = Vec::from_iter(touched_folders(steps));
    for step in steps.iter().rev() {
        let mut find_way = || {
            if let FileAction::RemoveDir(permissions) = step.action {
                remake_dir(folder.root, &step.path, permissions)?;
            }
            for name in host_files(&folder.dir, step)? {
                let home = make_way(folder.root, &step.path.parent())?;
                folders.extend(home.ancestors().chain([RelPath::ROOT, home.clone()]));
                returning.push((step, name, home));
            }
            io::Result::Ok(())
        };
        find_way().doing("put back", step.path.as_path())?;
    }
    // A file must not move into a folder that a power cut could still take away.
    sync(folders.clone())?;

    let mut beside = Vec::new();
    for (step, name, home) in returning {
        let landed = put_back(folder, &name, &home, step.path.name()).doing("put back", step.path.as_path())?;
        beside.extend((landed != step.path).then_some(landed));
    }
    sync(folders).map(|()| beside)
}

/// Takes out what the step brought, unless it has been changed since.
fn withdraw(folder: &TxnFolder, step: &FileStep) -> io::Result<()> {
    let Some(stat) = folder.root.stat(&step.path)? else { return Ok(()) };
    let Some(parent) = if_present(folder.root.dir(&step.path.parent()))? else { return Ok(()) };
    let name = step.path.name();
    let slot = step.slot.main();
    let in_slot = stat_after_half_move(&folder.dir, &slot, (&parent, name, &stat))?;
    stat_after_half_move(&folder.dir, &step.slot.aside(), (&parent, name, &stat))?;
    match (step.action, in_slot) {
        (FileAction::MakeDir, _) if stat.is_dir() => match parent.remove_dir(name) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            other => other,
        },
        (FileAction::Create { new } | FileAction::Replace { new, .. }, None) if holds(&parent, name, &stat, new)? => {
            parent.rename(name, &folder.dir, &slot)
        }
        (FileAction::Replace { new, .. }, Some(displaced))
            if !holds(&folder.dir, &slot, &displaced, new)? && holds(&parent, name, &stat, new)? =>
        {
            folder.dir.exchange(&slot, &parent, name)
        }
        _ => Ok(()),
    }
}

/// Completes a [`Dir::rename_new`] that left the file both in its slot and in the workspace.
fn stat_after_half_move(dir: &Dir, slot: &[u8], in_workspace: Named) -> io::Result<Option<Stat>> {
    let Some(stat) = dir.stat(slot)? else { return Ok(None) };
    let other = in_workspace.2;
    // Some file systems, such as sshfs, give each name of a file an inode number of its own.
    if stat == *other || (stat.mtime == other.mtime && are_alike((dir, slot, &stat), in_workspace)?) {
        return dir.remove_file(slot).map(|()| None);
    }
    Ok(Some(stat))
}

/// A name in a folder, and its stat.
type Named<'a> = (&'a Dir, &'a [u8], &'a Stat);

/// Whether two files or links have the same content and mode.
fn are_alike((dir, name, stat): Named, (other_dir, other_name, other): Named) -> io::Result<bool> {
    if stat.is_dir() || (stat.mode, stat.size) != (other.mode, other.size) {
        return Ok(false);
    }
    match dir.entry(name, stat) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        entry => entry?.map_or(Ok(false), |entry| holds(other_dir, other_name, other, entry)),
    }
}

/// The names in the step's slots that hold something of the host's, the later version first.
fn host_files(dir: &Dir, step: &FileStep) -> io::Result<Vec<Vec<u8>>> {
    let mut found = Vec::new();
    for (name, ours) in [(step.slot.main(), step.action.incoming()), (step.slot.aside(), None::<Entry>)] {
        if let Some(stat) = dir.stat(&name)?
            && !ours.map_or(Ok(false), |entry| holds(dir, &name, &stat, entry))?
        {
            found.push(name);
        }
    }
    Ok(found)
}

fn remake_dir(root: &Root, path: &RelPath, permissions: Permissions) -> io::Result<()> {
    let Some(parent) = if_present(root.dir(&path.parent()))? else { return Ok(()) };
    match parent.stat(path.name())? {
        None => parent.make_dir(path.name(), UNFINISHED)?,
        Some(stat) if stat.is_dir() && stat.mode & 0o1777 == UNFINISHED => {}
        Some(_) => return Ok(()),
    }
    parent.dir(path.name())?.set_access(permissions.owner(), Some(permissions.mode))
}

/// Makes sure of a real folder at `path`. Where a file or link has taken a name on the way, it goes beside that.
fn make_way(root: &Root, path: &RelPath) -> io::Result<RelPath> {
    if if_present(root.dir(path))?.is_some() {
        return Ok(path.clone());
    }
    let mut reached = RelPath::ROOT;
    let mut dir = root.dir(&RelPath::ROOT)?;
    for wanted in path.names() {
        let name = first_usable(wanted, |name| match dir.stat(name)? {
            Some(stat) => Ok(stat.is_dir()),
            None => {
                dir.make_dir(name, 0o777)?;
                dir.dir(name)?.set_access(Permissions::of(&dir.own_stat()?).heir(), None).map(|()| true)
            }
        })?;
        reached = reached.join(&name);
        dir = dir.dir(&name)?;
    }
    Ok(reached)
}

fn put_back(folder: &TxnFolder, slot: &[u8], home: &RelPath, name: &[u8]) -> io::Result<RelPath> {
    let parent = folder.root.dir(home)?;
    let landed = first_usable(name, |name| match folder.dir.rename_new(slot, &parent, name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => has_twin(folder, slot, &parent, name),
        other => other.map(|()| true),
    })?;
    Ok(home.join(landed))
}

/// Whether `name` durably holds what the slot does, as it may after `git stash` or `git checkout`.
fn has_twin(folder: &TxnFolder, slot: &[u8], parent: &Dir, name: &[u8]) -> io::Result<bool> {
    let Some((ours, theirs)) = folder.dir.stat(slot)?.zip(parent.stat(name)?) else { return Ok(false) };
    if !are_alike((&folder.dir, slot, &ours), (parent, name, &theirs))? {
        return Ok(false);
    }
    if theirs.file_type() == FileType::File {
        folder.round().files(parent, [name.to_vec()]).run()?;
    }
    Ok(true)
}

/// Offers `name`, `name.copyback-kept`, `name.copyback-kept-2` and so on, until `take` accepts one.
fn first_usable(name: &[u8], mut take: impl FnMut(&[u8]) -> io::Result<bool>) -> io::Result<Vec<u8>> {
    let cut = (0..=name.len().min(STEM_CAP)).rfind(|&at| name.get(at).is_none_or(|byte| byte & 0xc0 != 0x80));
    let stem = &name[..cut.unwrap_or(0)];
    for attempt in 0..10_000 {
        let candidate = match attempt {
            0 => name.to_vec(),
            1 => [stem, b".copyback-kept"].concat(),
            _ => [stem, format!(".copyback-kept-{attempt}").as_bytes()].concat(),
        };
        if take(&candidate)? {
            return Ok(candidate);
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
