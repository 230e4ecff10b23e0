//! Refusing a `--branch` that cannot take the work, while the run is still as it was.

use super::Request;
use crate::error::Result;
use crate::git::Repo;
use crate::plan::needs_git;
use crate::store::{History, RunRecord};

/// Checks a branch that this call names. One that the run has had since staging holds the saved result instead.
pub(super) fn check(record: &RunRecord, request: &Request) -> Result<()> {
    let Some(name) = request.settings.branch.as_ref().filter(|_| !request.is_part_of_run) else { return Ok(()) };
    let repo = Repo::open(&record.workspace)?.filter(|_| record.scope.history != History::None);
    repo.ok_or_else(needs_git)?.destination_branch(name).map(drop)
}
