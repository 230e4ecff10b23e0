//! Finds out, without writing, whether the host will refuse an apply.

use std::collections::BTreeSet;

use super::Transaction;
use super::repo::folders_of;
use crate::disk::{Root, if_present};
use crate::error::{IoContext, Result};
use crate::tree::RelPath;

/// Fails if a folder that must change is not writable. A read-only file is no obstacle, since it is replaced by rename.
pub(crate) fn check_writable(root: &Root, txn: &Transaction) -> Result<()> {
    if txn.writes_nothing() {
        return Ok(());
    }
    let parents = txn.changes.iter().filter(|change| change.old != change.new).map(|change| change.path.parent());
    for folder in parents.chain([RelPath::ROOT]).collect::<BTreeSet<_>>() {
        // A folder that is yet to be made has a change of its own, through which its parent is checked.
        if_present(root.dir(&folder).and_then(|dir| dir.check_writable()))
            .doing("write to", root.path().join(folder.as_path()).components().as_path())?;
    }
    for folder in txn.repos.iter().flat_map(folders_of) {
        if_present(root.disk().dir(&folder).and_then(|dir| dir.check_writable())).doing("write to", &folder)?;
    }
    Ok(())
}
