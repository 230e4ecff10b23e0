//! `discard`: dropping a run with its sandbox, saved data and refs.

use std::time::Duration;

use super::stop;
use crate::choices::Unrestored;
use crate::error::{Code, Error, Reason, Result};
use crate::intake::IdentityEvidence;
use crate::job::Job;
use crate::lifecycle::{Operation, Permit};
use crate::report::{Report, Warning, WarningKind};
use crate::stage::{self, CleanUp};
use crate::store::{Clearance, OfRun, OfSandbox, RunRecord, own_refs, unrestored};

/// How long a forced discard waits for the `exec` whose command it has just ended.
const EXEC_WAIT: Duration = Duration::from_secs(5);

/// What a sandbox that cannot be reached means for its run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unreachable {
    KeepsRun,
    /// The run is past its retention, and may go without it.
    MayBeLeft,
}

pub(super) enum SandboxFate {
    Goes(Clearance<OfSandbox>),
    SomeoneElses,
    OutOfReach(Error),
}

/// Drops a run. Gives its last report, unless its record could not be read.
pub(super) fn discard(job: &Job, work: Unrestored) -> Result<Option<Report>> {
    discard_as(job, work, Unreachable::KeepsRun)
}

pub(super) fn discard_as(job: &Job, work: Unrestored, unreachable: Unreachable) -> Result<Option<Report>> {
    let _timing = job.control.timing("discard");
    match (Clearance::by_force(work), Clearance::by_force(work)) {
        (Some(sandbox), Some(run)) => discard_by_force(job, &sandbox, &run),
        _ => discard_with_proof(job, unreachable).map(Some),
    }
}

/// Removes what a failed first staging made, as far as that goes.
pub(super) fn abandon(job: &Job, record: &RunRecord) {
    let record = job.dir.read().unwrap_or_else(|_| record.clone());
    let Some(sandbox) = Clearance::<OfSandbox>::as_unused(&record) else { return };
    let Some(run) = Clearance::<OfRun>::as_unused(&record) else { return };
    let _ = stage::clean(job, &record, &sandbox);
    let _ = own_refs::remove_all(&record, &run);
    let _ = job.dir.remove(&run);
}

fn discard_with_proof(job: &Job, unreachable: Unreachable) -> Result<Report> {
    check_named_place(job)?;
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Discard)?;
    // Asking for the permit may have found the last command's receipt.
    let record = job.dir.read()?;
    let (fate, run) = clear(job, &record, unreachable)?;
    let cleaned = match fate {
        // The `gc` that drops such a run removes the spares too.
        SandboxFate::Goes(sandbox) if unreachable == Unreachable::MayBeLeft => {
            Ok(stage::clean(job, &record, &sandbox)?)
        }
        SandboxFate::Goes(sandbox) => Ok(stage::clean_or_recycle(job, &record, &sandbox)?),
        SandboxFate::SomeoneElses => Ok(CleanUp::Unproved),
        SandboxFate::OutOfReach(cause) => Err(cause),
    };
    remove(job, &permit, &record, cleaned, &run)
}

/// Asks the gate for leave to drop the run, and finds what becomes of its sandbox. Changes nothing.
pub(super) fn clear(
    job: &Job,
    record: &RunRecord,
    unreachable: Unreachable,
) -> Result<(SandboxFate, Clearance<OfRun>)> {
    let sandbox = stage::clear_sandbox(job, record, Unrestored::Protect);
    let run = Clearance::by_record(record, sandbox.as_ref().ok())?;
    match sandbox {
        Ok(sandbox) => Ok((SandboxFate::Goes(sandbox), run)),
        Err(error) if unreachable == Unreachable::MayBeLeft && is_out_of_reach(job, record, &error) => {
            let run = Clearance::without_sandbox(record, run).ok_or_else(|| unchecked(record, error.clone()))?;
            Ok((SandboxFate::OutOfReach(error), run))
        }
        Err(error) if error.reason() != Reason::UnrestoredWork => Err(unchecked(record, error)),
        Err(_) if is_someone_elses_now(job, record) => Ok((SandboxFate::SomeoneElses, run)),
        Err(refusal) => Err(refusal),
    }
}

/// Whether not even a short question gets through. A sandbox that answers one may have failed while it sent work.
fn is_out_of_reach(job: &Job, record: &RunRecord, failure: &Error) -> bool {
    let is_transport_failure = |error: &Error| {
        matches!(error.reason(), Reason::TransportUnavailable | Reason::TransferDropped | Reason::TransferStalled)
    };
    let ask = || job.shell(record, 0)?.identity_evidence();
    is_transport_failure(failure) && ask().is_err_and(|error| is_transport_failure(&error))
}

/// Fails, before the run remembers it, if this call names a place where the sandbox is not.
fn check_named_place(job: &Job) -> Result<()> {
    let stored = job.dir.read()?;
    let named = job.record()?;
    if stored.sandbox.is_unconfirmed || !named.sandbox.is_unconfirmed || named.sandbox.claim.is_none() {
        return Ok(());
    }
    match job.shell(&named, 0)?.identity_evidence() {
        Ok(IdentityEvidence::None) => Clearance::as_gone(&named).map(drop),
        Ok(_) => Ok(()),
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => {
            Clearance::as_gone(&named).map(drop)
        }
        Err(error) => Err(unchecked(&named, error)),
    }
}

/// Whether the run is over, and the folder at its sandbox's path shows no sign of being that sandbox.
///
/// Such a folder is left as it is, so the run can go without it.
fn is_someone_elses_now(job: &Job, record: &RunRecord) -> bool {
    let evidence = job.shell(record, 0).and_then(|shell| shell.identity_evidence());
    record.state().is_finished() && !record.sandbox.is_unconfirmed && matches!(evidence, Ok(IdentityEvidence::None))
}

fn unchecked(record: &RunRecord, cause: Error) -> Error {
    unrestored(record, &format!("a sandbox that could not be checked for work ({cause})")).caused_by(cause)
}

fn discard_by_force(job: &Job, sandbox: &Clearance<OfSandbox>, run: &Clearance<OfRun>) -> Result<Option<Report>> {
    let record = match job.dir.read() {
        Err(error) if error.code() == Code::BadRecord => {
            let _owner = job.own(Duration::ZERO)?;
            job.dir.store.rescued(&job.dir.id).end_run(run)?;
            job.dir.remove(run)?;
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
    let cleaned = stage::clean(job, &record, sandbox);
    // The run's sandbox may have become one of them already.
    job.dir.store.spares().remove_all(Some(&record.workspace));
    remove(job, &permit, &record, cleaned, run).map(Some)
}

/// Removes the run's refs and its folder. `cleaned` is what became of its sandbox.
fn remove(
    job: &Job,
    _: &Permit,
    record: &RunRecord,
    cleaned: Result<CleanUp>,
    clearance: &Clearance<OfRun>,
) -> Result<Report> {
    let mut report = record.report();
    // The way to finish a merge leads through the run's refs, which go with it.
    report.warnings.retain(|warning| warning.kind != WarningKind::MergeUnfinished);
    match cleaned {
        Ok(CleanUp::Done) => report.sandbox = None,
        Ok(CleanUp::Unproved) => report.warnings.push(folder_left("it cannot show that it is the one staged")),
        Err(error) => report.warnings.push(folder_left(&error.to_string())),
    }
    own_refs::remove_all(record, clearance)?;
    job.dir.store.rescued(&record.id).end_run(clearance)?;
    job.dir.remove(clearance)?;
    Ok(report)
}

fn folder_left(why: &str) -> Warning {
    Warning { kind: WarningKind::SandboxKept, message: format!("The sandbox's folder was left: {why}.") }
}
