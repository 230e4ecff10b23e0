//! Finds out, without writing, whether the host will refuse an apply.

use std::collections::BTreeSet;

use super::Transaction;
use super::repo::folders_of;
use crate::disk::{Root, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::{Entry, RelPath};

/// Fails if a folder that must change is not writable or is on another mount or subvolume, or if a new name is too long.
///
/// A read-only file is no obstacle, since it is replaced by rename.
pub(crate) fn check_writable(root: &Root, txn: &Transaction) -> Result<()> {
    if txn.writes_nothing() {
        return Ok(());
    }
    let top = root.dir(&RelPath::ROOT).doing("open", root.path())?;
    if let Some(change) = txn.changes.iter().find(|it| it.old.is_none() && !top.allows_name(it.path.name())) {
        let message = format!("the name of {} is too long for the host; shorten it in the sandbox", change.path);
        return Err(Error::new(Reason::LimitPassed, message));
    }
    let parents = txn.changes.iter().filter(|change| change.old != change.new).map(|change| change.path.parent());
    let removed = txn.changes.iter().filter(|change| change.old == Some(Entry::Dir) && change.new != change.old);
    for folder in removed.map(|change| &change.path) {
        // A folder that cannot be opened can still be removed, if it is empty.
        if root.dir(folder).is_ok_and(|dir| dir.is_apart_from(&top)) {
            return Err(out_of_reach(folder));
        }
    }
    for folder in parents.chain([RelPath::ROOT]).collect::<BTreeSet<_>>() {
        // A folder that is yet to be made has a change of its own, through which its parent is checked.
        let dir = if_present(root.dir(&folder).and_then(|dir| dir.check_writable().map(|()| dir)))
            .doing("write to", root.path().join(folder.as_path()).components().as_path())?;
        if dir.is_some_and(|dir| dir.is_apart_from(&top)) {
            return Err(out_of_reach(&folder));
        }
    }
    for folder in txn.repos.iter().flat_map(|edit| folders_of(root, edit)) {
        if_present(root.disk().dir(&folder).and_then(|dir| dir.check_writable())).doing("write to", &folder)?;
    }
    Ok(())
}

fn out_of_reach(folder: &RelPath) -> Error {
    let message = format!(
        "{folder} is on another mount or subvolume than the workspace, and one transaction cannot change both; \
         leave it out with --skip {folder}"
    );
    Error::new(Reason::PermissionDenied, message)
}
