//! Turning a sandbox that may be deleted into a spare.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use rayon::prelude::*;

use super::conditions::Conditions;
use super::{FILES, SPARE, is_recyclable, users};
use crate::control::Control;
use crate::disk::{Dir, Disk, Owner, Root};
use crate::error::{IoContext, Result};
use crate::intake::IdentityEvidence;
use crate::job::Job;
use crate::scan::read_rule_file;
use crate::store::{Clearance, INVENTORY, Inventory, Marker, OfSandbox, RunRecord, Scratch};
use crate::tree::{Entry, RelPath, SANDBOX_MARKER, Snapshot};

/// Takes the sandbox's folder away, to serve as a spare. Gives `false` if the folder is still to be deleted.
pub(in crate::stage) fn retire(job: &Job, record: &RunRecord, _: &Clearance<OfSandbox>) -> bool {
    let _span = tracing::debug_span!("retire").entered();
    let Some(inventory) = trusted_inventory(job, record) else { return false };
    let Ok(scratch) = job.dir.store.scratch() else { return false };
    let spare = scratch.path().join(SPARE);
    let (home, away) = (&*record.sandbox.path, spare.join(FILES));
    // Once it has moved, no process can enter it by the path that it had.
    if fs::create_dir(&spare).and_then(|()| fs::rename(home, &away)).is_err() {
        return false;
    }
    if !users::is_unused(&scratch, inventory.filled_at) {
        return fs::rename(&away, home).is_err();
    }
    // Removing a tree gives no heartbeat, and a large one is no stall.
    let shelved = job.control.waiting_on("the sandbox", Duration::MAX, || shelve(job, record, &inventory, &scratch));
    if let Err(error) = &shelved {
        tracing::debug!(%error, "the sandbox is not recycled");
    }
    shelved.is_ok() || fs::rename(&away, home).is_err()
}

/// The run's inventory, if the folder shows that it is the run's, and is under the conditions that it was filled in.
fn trusted_inventory(job: &Job, record: &RunRecord) -> Option<Inventory> {
    if !is_recyclable(job, record) || !record.sandbox.path.symlink_metadata().ok()?.is_dir() {
        return None;
    }
    let inventory = Inventory::load(&job.dir.inventory_path()).ok()?;
    let root = Disk::default().root(&record.sandbox.path).ok()?;
    let marker = read_rule_file(&root, &RelPath::ROOT.join(SANDBOX_MARKER).join("id"));
    // `git clean -x` removes the marker.
    let has_identity =
        || matches!(job.shell(record, 0).and_then(|shell| shell.identity_evidence()), Ok(IdentityEvidence::Identity));
    let is_ours = Marker::new(record, 0).age_of(&marker).ok()?.is_some() || has_identity();
    (is_ours && Conditions::of(record, &root)?.text == inventory.conditions).then_some(inventory)
}

fn shelve(job: &Job, record: &RunRecord, inventory: &Inventory, scratch: &Scratch) -> Result<()> {
    let spare = scratch.path().join(SPARE);
    remove_additions(&spare.join(FILES), &inventory.tree, &job.control)?;
    fs::rename(job.dir.inventory_path(), spare.join(INVENTORY)).doing("write", &spare)?;
    job.dir.store.spares().add(&record.workspace, &spare)
}

/// Removes all that is not in `tree`, so that a spare holds no secret and no output. Unchanged folders are not listed.
fn remove_additions(files: &Path, tree: &Snapshot, control: &Control) -> Result<()> {
    let root = Disk::default().root(files).doing("open", files)?;
    let has_changed = |folder: &RelPath| {
        let stamp = root.stat(folder).ok().flatten().map(|stat| stat.full_stamp());
        folder.is_root() || stamp != tree.get(folder).map(|record| record.sandbox)
    };
    let mut changed: Vec<_> = tree.folders().into_par_iter().filter(has_changed).collect();
    // Each folder comes after the one that holds it, which has removed it if it is no longer a folder.
    changed.sort();
    for folder in changed {
        control.check()?;
        remove_additions_in(&root, &folder, tree).doing("clean", files.join(folder.as_path()))?;
    }
    // The marker goes last, so that a folder that cannot be cleaned still shows whose it is.
    root.dir(&RelPath::ROOT).and_then(|top| top.remove_tree(SANDBOX_MARKER.as_bytes())).doing("clean", files)
}

fn remove_additions_in(root: &Root, folder: &RelPath, tree: &Snapshot) -> io::Result<()> {
    let Some(dir) = crate::disk::if_present(root.dir(folder))? else { return Ok(()) };
    dir.set_access(Owner::default(), Some(0o700))?;
    for name in dir.names()? {
        let is_marker = folder.is_root() && name == SANDBOX_MARKER.as_bytes();
        if !is_marker && !may_serve(&dir, &folder.join(&name), tree)? {
            dir.remove_tree(&name)?;
        }
    }
    Ok(())
}

/// Whether `path`, which is in `dir`, is a staged file as it was, or a staged folder that can still be read.
fn may_serve(dir: &Dir, path: &RelPath, tree: &Snapshot) -> io::Result<bool> {
    let Some(record) = tree.get(path) else { return Ok(false) };
    Ok(dir.stat(path.name())?.is_some_and(|stat| match record.entry {
        Entry::Dir => stat.is_dir() && stat.mode & 0o500 == 0o500,
        _ => stat.full_stamp() == record.sandbox,
    }))
}
