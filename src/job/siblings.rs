//! What the jobs of one sweep share while they work at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Job;
use crate::control::TICK;
use crate::error::Result;
use crate::store::{RunRecord, own_refs};

#[derive(Default)]
pub(crate) struct Siblings {
    /// The workspaces in which one of them has its turn.
    busy: Mutex<BTreeSet<PathBuf>>,
    /// The repositories that have been cleared of empty refs.
    tidied: Mutex<BTreeSet<PathBuf>>,
}

fn locked(paths: &Mutex<BTreeSet<PathBuf>>) -> MutexGuard<'_, BTreeSet<PathBuf>> {
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One job's turn at a workspace. It ends when it is dropped.
pub(crate) struct WorkspaceTurn {
    siblings: Arc<Siblings>,
    workspace: PathBuf,
}

impl Drop for WorkspaceTurn {
    fn drop(&mut self) {
        locked(&self.siblings.busy).remove(&self.workspace);
    }
}

impl Job {
    /// Waits until no other job of this sweep needs the workspace's lock. Otherwise a job could find the lock taken by
    /// its own sweep, and skip the run. Outside a sweep there is no turn to take.
    pub(crate) fn take_turn(&self, workspace: &Path) -> Result<Option<WorkspaceTurn>> {
        let Some(siblings) = &self.caller.siblings else { return Ok(None) };
        while !locked(&siblings.busy).insert(workspace.into()) {
            self.control.check()?;
            std::thread::sleep(TICK);
        }
        Ok(Some(WorkspaceTurn { siblings: siblings.clone(), workspace: workspace.into() }))
    }

    /// Removes the empty refs in the run's repositories, each of which is searched once in a sweep.
    pub(crate) fn drop_empty_refs(&self, record: &RunRecord) {
        let Some(siblings) = &self.caller.siblings else { return };
        let mut tidied = locked(&siblings.tidied);
        for work_dir in record.pinned.iter().filter(|work_dir| tidied.insert(work_dir.to_path_buf())) {
            own_refs::drop_all_empty(work_dir);
        }
    }
}
