//! Keeping a default local sandbox as a spare, and filling the workspace's next sandbox from it.
//!
//! A filling ends with an inventory of stamps. The next sandbox is a new folder, and is planned as if there were no
//! spare. Whatever it needs that still has its stamp is then moved over in place of being sent, and all else is
//! deleted. A folder whose stamp does not hold is made anew, so nothing has to be known of what a command can do to one.

mod additions;
mod conditions;
mod contents;
mod files;
mod inventory;
mod moving;
mod packs;
mod retire;
mod take;
mod users;

use crate::job::Job;
use crate::store::{Claim, Route, RunRecord};
pub(super) use additions::new_folders_in;
pub(super) use inventory::with_inventory;
pub(super) use retire::retire;
pub(super) use take::{Recycled, Recycling};

/// A spare's name in the temp folder of the process that makes or takes it.
const SPARE: &str = "spare";
/// The old sandbox's name in a spare.
const FILES: &str = "files";

/// Whether the run's sandbox is a folder that we made in the state folder, and may be recycled.
fn is_recyclable(job: &Job, record: &RunRecord) -> bool {
    let sandbox = &record.sandbox;
    let default_path = || job.dir.store.home().join("sandboxes").canonicalize().map(|all| all.join(record.id.as_str()));
    !record.scope.is_single_use
        && sandbox.route == Route::Local
        && sandbox.claim == Some(Claim::Folder)
        && default_path().is_ok_and(|path| path == *sandbox.path)
}

/// Whether such a sandbox is being filled from empty, so that no command has run in it.
fn is_new_and_recyclable(job: &Job, record: &RunRecord) -> bool {
    record.baseline.is_none() && is_recyclable(job, record)
}
