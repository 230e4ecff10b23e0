//! Noting what a sandbox holds when it has just been filled.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use rayon::prelude::*;

use super::conditions::Conditions;
use super::{is_new_and_recyclable, packs, users};
use crate::disk::{Disk, Root};
use crate::job::Job;
use crate::scan::{Rules, Standing};
use crate::store::{Baseline, Inventory, Modes, RunRecord};
use crate::tree::{Entry, Record, RelPath, SANDBOX_MARKER, Snapshot, Stamp, Time};

/// Lets `store` have the `baseline` of a filling. Meanwhile, if the sandbox is new, writes its inventory.
pub(in crate::stage) fn with_inventory<T>(
    job: &Job,
    record: &RunRecord,
    mut baseline: Baseline,
    copies: &Snapshot,
    store: impl FnOnce(Baseline) -> T,
) -> T {
    if !is_new_and_recyclable(job, record) || baseline.details.volume.modes == Modes::Fixed {
        return store(baseline);
    }
    // A tree that is nearly all overlay is slow to copy and to search.
    if baseline.tree.overlay.len() > baseline.tree.size_hint() / 4 {
        baseline.tree = baseline.tree.compacted();
    }
    let copy = baseline.clone();
    std::thread::scope(|scope| {
        // A sandbox without an inventory is deleted at clean-up.
        let _ = std::thread::Builder::new().spawn_scoped(scope, || write_inventory(job, record, &copy, copies));
        store(baseline)
    })
}

fn write_inventory(job: &Job, record: &RunRecord, baseline: &Baseline, copies: &Snapshot) {
    job.dir.drop_inventory();
    if let Some(inventory) = inventory_of(record, baseline, copies)
        && let Err(error) = job.dir.write_inventory(inventory)
    {
        tracing::debug!(%error, "the sandbox will not be recycled");
    }
}

fn inventory_of(record: &RunRecord, baseline: &Baseline, copies: &Snapshot) -> Option<Inventory> {
    let root = Disk::default().root(&record.sandbox.path).ok()?;
    let conditions = Conditions::of(record, &root)?.text;
    // A delivery ends by renewing the marker until the clock has ticked. Any later write gets this time or a later one.
    let sealed = root.stat(&RelPath::ROOT.join(SANDBOX_MARKER).join("id")).ok()??.mtime;

    let mut tree = with_copies(without_included_paths(baseline), copies, &root, sealed);
    for folder in baseline.details.repos.keys() {
        packs::list_in(&mut tree, &root, folder, sealed);
    }
    // A folder that is older than the sandbox came from a spare as it was. Its names are known, unless some are left out.
    let made_at = if baseline.details.rules.include.is_empty() { birth_of(&root) } else { Time::default() };
    let stamp = |folder: &RelPath| {
        let stat = root.stat(folder).ok()?.filter(|stat| stat.is_dir() && stat.ctime < sealed)?;
        (stat.ctime < made_at || holds_only(&root, folder, &tree)).then(|| stat.full_stamp())
    };
    let folders = tree.folders();
    let stamps: HashMap<_, _> = folders.par_iter().map(|folder| (folder.as_bytes(), stamp(folder))).collect();
    let with_stamp = |(path, mut record): (_, Record)| {
        if record.entry == Entry::Dir {
            record.sandbox = stamps.get(path).copied().flatten().unwrap_or(Stamp::UNKNOWN);
        }
        (path, record)
    };
    Some(Inventory {
        conditions,
        filled_at: users::ticks()?,
        tree: Snapshot::of(tree.iter().map(with_stamp).collect()),
    })
}

/// What `--include` names may be a secret. It is left out of the inventory, and so out of a spare.
fn without_included_paths(baseline: &Baseline) -> Snapshot {
    let mut tree = baseline.tree.clone();
    if baseline.details.rules.include.is_empty() {
        return tree;
    }
    let rules = Rules::new(baseline.details.rules.clone());
    let mut folders = vec![(RelPath::ROOT, false)];
    while let Some((folder, is_in_included)) = folders.pop() {
        for (name, record) in baseline.tree.children(&folder) {
            let (path, is_dir) = (folder.join(name), record.entry == Entry::Dir);
            let is_included = is_in_included || rules.standing_within_repository(&path, is_dir) == Standing::Included;
            if is_dir {
                folders.push((path.clone(), is_included));
            }
            if is_included {
                tree.set(path, None);
            }
        }
    }
    tree
}

/// Adds the copied-in paths. Those that did not come from a spare get their stamps here, since no survey lists them.
fn with_copies(tree: Snapshot, copies: &Snapshot, root: &Root, sealed: Time) -> Snapshot {
    if copies.size_hint() == 0 {
        return tree;
    }
    let mut records: Vec<_> = copies.iter().collect();
    records.par_iter_mut().filter(|(_, record)| record.sandbox == Stamp::UNKNOWN).for_each(|(path, record)| {
        let stat = RelPath::new(*path).ok().and_then(|path| root.stat(&path).ok()?);
        record.sandbox = stat.map_or(Stamp::UNKNOWN, |stat| stat.stamp_before(sealed));
    });
    Snapshot::of(tree.iter().chain(records).collect())
}

/// Whether `folder` has just the names that `tree` gives it. Only then may its stamp vouch for it.
fn holds_only(root: &Root, folder: &RelPath, tree: &Snapshot) -> bool {
    let listed = tree.children(folder).into_iter().map(|(name, _)| name);
    root.dir(folder).and_then(|dir| dir.names()).is_ok_and(|names| names.iter().map(Vec::as_slice).eq(listed))
}

/// The earliest time, if the file system does not tell.
fn birth_of(root: &Root) -> Time {
    let born = root.path().metadata().and_then(|meta| meta.created()).ok();
    let born = born.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    Time { secs: born.as_secs() as i64, nanos: born.subsec_nanos() }
}
