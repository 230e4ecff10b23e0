//! `discard`: dropping a run with its sandbox, saved data and refs.

use std::time::Duration;

use super::stop;
use crate::choices::Unrestored;
use crate::error::{Code, Reason, Result};
use crate::git::Repo;
use crate::job::Job;
use crate::lifecycle::{Operation, Permit, unrestored};
use crate::report::{Report, Warning, WarningKind};
use crate::stage::{self, CleanUp};
use crate::store::{RunRecord, own_refs};

pub(super) const WORK_IN_SANDBOX: &str = "work in its sandbox that `copyback restore` has not brought back";
/// How long a forced discard waits for the `exec` whose command it has just ended.
const EXEC_WAIT: Duration = Duration::from_secs(5);

/// Drops a run. Gives its last report, unless its record could not be read.
pub(super) fn discard(job: &Job, work: Unrestored) -> Result<Option<Report>> {
    match work {
        Unrestored::Protect => discard_if_expendable(job).map(Some),
        Unrestored::Drop => discard_by_force(job),
    }
}

/// Removes what a failed first staging made, as far as that goes.
pub(super) fn abandon(job: &Job) {
    if let Ok(record) = job.dir.read() {
        let _ = stage::clean(job, &record);
        let _ = own_refs::unpin(&record);
    }
    let _ = job.dir.remove();
}

fn discard_if_expendable(job: &Job) -> Result<Report> {
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Discard)?;
    // Asking for the permit may have found the last command's receipt.
    let record = job.dir.read()?;
    check_expendable(job, &record)?;
    let cleaned = stage::clean(job, &record)?;
    remove(job, &permit, &record, Ok(cleaned))
}

fn discard_by_force(job: &Job) -> Result<Option<Report>> {
    let record = match job.dir.read() {
        Err(error) if error.code() == Code::BadRecord => {
            let _owner = job.own(Duration::ZERO)?;
            job.dir.remove()?;
            return Ok(None);
        }
        record => record?,
    };
    if record.is_fenced_off() {
        // A command that cannot be reached does not keep the run from being dropped.
        let _ = stop::stop(job);
    }
    let _owner = job.own(EXEC_WAIT)?;
    let record = match job.catch_up() {
        Err(error) if error.reason() == Reason::WorkspaceMissing => job.record()?,
        record => record?,
    };
    let permit = job.permit(&record, Operation::ForcedDiscard)?;
    let cleaned = stage::clean(job, &record);
    remove(job, &permit, &record, cleaned).map(Some)
}

/// Fails if dropping the run would lose work.
fn check_expendable(job: &Job, record: &RunRecord) -> Result<()> {
    if !record.earlier_results.is_empty() {
        return Err(unrestored(
            record,
            &format!("a saved result that `copyback repair {} --from saved` would restore", record.id),
        ));
    }
    if record.applies.iter().any(|apply| apply.overrode) {
        return Err(unrestored(record, "uncommitted content that a conflict policy overrode"));
    }
    if own_refs::pinned(record).any(|repo| has_stranded_commits(&repo, record)) {
        return Err(unrestored(record, "commits that only its refs under refs/copyback/runs lead to"));
    }
    match stage::has_unrestored_work(job, record) {
        Ok(false) => Ok(()),
        Ok(true) => Err(unrestored(record, WORK_IN_SANDBOX)),
        Err(error) => Err(unrestored(record, &format!("a sandbox that could not be checked for work ({error})"))),
    }
}

fn has_stranded_commits(repo: &Repo, record: &RunRecord) -> bool {
    let kept = repo.refs(&own_refs::kept_prefix(&record.id)).unwrap_or_default();
    kept.values().any(|id| !repo.is_reachable_by_user(*id).unwrap_or(false))
}

/// Removes the run's refs and its folder. `cleaned` is what became of its sandbox.
fn remove(job: &Job, _: &Permit, record: &RunRecord, cleaned: Result<CleanUp>) -> Result<Report> {
    let mut report = record.report();
    match cleaned {
        Ok(CleanUp::Done) => report.sandbox = None,
        Ok(CleanUp::Unproved) => report.warnings.push(folder_left("it cannot show that it is the one staged")),
        Err(error) => report.warnings.push(folder_left(&error.to_string())),
    }
    own_refs::unpin(record)?;
    for repo in own_refs::pinned(record) {
        repo.delete_own_refs(&own_refs::kept_prefix(&record.id))?;
    }
    job.dir.remove()?;
    job.dir.store.drop_unused_packs();
    Ok(report)
}

fn folder_left(why: &str) -> Warning {
    Warning { kind: WarningKind::SandboxKept, message: format!("The sandbox's folder was left: {why}.") }
}
