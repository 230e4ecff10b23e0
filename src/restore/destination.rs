//! Refusing a `--branch` that cannot take the work, while the run is still as it was.

use super::Request;
use crate::error::Result;
use crate::git::Repo;
use crate::plan::needs_git;
use crate::store::{RunDir, RunRecord};
use crate::tree::RelPath;

/// Checks a branch that this call names. One that the run has had since staging holds the saved result instead.
pub(super) fn check(dir: &RunDir, record: &RunRecord, request: &Request) -> Result<()> {
    let Some(name) = request.settings.branch.as_ref().filter(|_| !request.is_part_of_run) else { return Ok(()) };
    let has_commits = dir.baseline(record.baseline_of(None))?.details.repos.contains_key(&RelPath::ROOT);
    let repo = Repo::open(&record.workspace)?.filter(|_| has_commits);
    repo.ok_or_else(needs_git)?.destination_branch(name).map(drop)
}
