//! Using an inventory to search a large ignored folder by its folders' stamps alone.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::is_recyclable;
use crate::disk::Disk;
use crate::job::Job;
use crate::store::{Inventory, RunRecord};
use crate::tree::{Entry, RelPath};

/// The folders at or below `tops` that are new since the filling, or have gained a `.git`. `None` if that cannot be told.
pub(in crate::stage) fn new_folders_in(
    job: &Job,
    record: &RunRecord,
    tops: &BTreeSet<RelPath>,
) -> Option<Vec<RelPath>> {
    if !is_recyclable(job, record) {
        return None;
    }
    let tree = Inventory::load(&job.dir.inventory_path()).ok()?.tree;
    let root = Disk::default().root(&record.sandbox.path).ok()?;
    let is_known = |folder: &RelPath| tree.entry(folder) == Some(Entry::Dir);
    let has_changed = |folder: &RelPath| {
        let is_searched = tops.iter().any(|top| folder.starts_with(top));
        let stamp = || root.stat(folder).ok().flatten().map(|stat| stat.full_stamp());
        is_searched && stamp() != tree.get(folder).map(|record| record.sandbox)
    };
    let mut found: Vec<_> = tops.iter().filter(|top| !is_known(top)).cloned().collect();
    for folder in tree.folders().into_par_iter().filter(has_changed).collect::<Vec<_>>() {
        for (name, stat) in root.list(&folder).unwrap_or_default() {
            let path = folder.join(&name);
            if name == b".git" {
                found.push(folder.clone());
            } else if stat.is_dir() && !is_known(&path) {
                found.push(path);
            }
        }
    }
    Some(found)
}
