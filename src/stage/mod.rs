//! Making a run, and filling its sandbox.

mod difference;
mod history;
mod repos;
mod send_files;
mod ship;
mod upload;

use std::path::Path;

use crate::choices::Existing;
use crate::control::random_name;
use crate::engine::StageOptions;
use crate::error::{Code, Error, Reason, Result};
use crate::git::Repo;
use crate::job::Job;
use crate::job::workspace;
use crate::report::{HistoryKind, Skipped, State, WorkspacePath};
use crate::store::{Baseline, Claim, History, Outcome, Route, RunRecord, SandboxRecord, StoredPath};
pub(crate) use ship::Sandboxed;

/// Makes the run, or takes up the one with that id.
pub(crate) fn stage(job: &Job, options: &StageOptions) -> Result<RunRecord> {
    let workspace = options.workspace.canonicalize().ok().filter(|path| path.is_dir());
    let workspace = workspace.ok_or_else(|| workspace::missing(&options.workspace))?;
    job.dir.reserve()?;
    let _owner = match job.dir.read() {
        Ok(record) if is_complete(&record, &workspace)? => return Ok(record),
        _ => job.own(std::time::Duration::from_secs(600))?,
    };
    let (mut record, is_new) = match job.dir.read() {
        Ok(record) if is_complete(&record, &workspace)? => return Ok(record),
        Ok(record) => (RunRecord { scope: options.scope.clone(), ..record }, false),
        Err(error) if error.reason() != Reason::UnknownRun => return Err(error),
        Err(_) => (new_record(job, options, &workspace), true),
    };
    job.reach.apply_to(&mut record.sandbox);
    record.settings = options.settings.clone();
    let staged = job
        .dir
        .write(&record)
        .and_then(|()| check_readable(&record))
        .and_then(|()| fill(job, record, HistoryKind::Staged));
    staged.map_err(|error| {
        let error = as_stage_failure(error);
        // A run with the caller's own name stays, to be resumed, unless the call itself was wrong.
        if is_new && (options.id.is_none() || !matches!(error.code(), Code::StageFailed | Code::RestoreLockTimeout)) {
            crate::engine::discard::abandon(&job.uncancellable());
        }
        error
    })
}

pub(crate) fn as_stage_failure(error: Error) -> Error {
    match error.code() {
        Code::RestoreFailed | Code::RestorePermissionDenied | Code::RestoreUnsafeArchive => {
            error.with_code(Code::StageFailed)
        }
        _ => error,
    }
}

fn is_complete(record: &RunRecord, workspace: &Path) -> Result<bool> {
    if *record.workspace == *workspace {
        return Ok(!record.history.is_empty());
    }
    let message = format!(
        "run {} exists already, for the workspace {}; choose another --id",
        record.id,
        record.workspace.display()
    );
    Err(Error::new(Reason::WrongState, message))
}

fn new_record(job: &Job, options: &StageOptions, workspace: &Path) -> RunRecord {
    let route = if options.reach.transport.is_some() { Route::Custom } else { Route::Local };
    let (path, identity) = Default::default();
    let sandbox =
        SandboxRecord { route, exec_via: None, path, token: random_name(16), identity, claim: None, has_lfs: false };
    RunRecord::new(job.dir.id.clone(), StoredPath(workspace.into()), options.scope.clone(), sandbox)
}

/// Refuses a repository that cannot be restored into, before the sandbox is touched.
fn check_readable(record: &RunRecord) -> Result<()> {
    match record.scope.history {
        History::None => Ok(()),
        History::Depth(_) => Repo::open(&record.workspace)?.map_or(Ok(()), |repo| repo.index().map(drop)),
    }
}

/// Claims the sandbox's folder and sends it everything.
pub(crate) fn fill(job: &Job, mut record: RunRecord, kind: HistoryKind) -> Result<RunRecord> {
    let store = &job.dir.store;
    if record.sandbox.route == Route::Local && record.sandbox.path.as_os_str().is_empty() {
        record.sandbox.path = StoredPath(store.folder("sandboxes")?.join(record.id.as_str()));
    }
    let (existing, default_name) =
        (record.scope.existing, format!("copyback-{}-{}", record.id, &record.sandbox.token[..6]));
    let prepared = job.shell(&record, 0)?.prepare(&record.workspace, store.home(), existing, &default_name)?;
    let unknown = if existing == Existing::Keep { Claim::StagedPaths } else { Claim::Contents };
    record.sandbox.claim = Some(prepared.claim.or(record.sandbox.claim).unwrap_or(unknown));
    (record.sandbox.path, record.sandbox.identity) = (StoredPath(prepared.path), prepared.identity);
    record.sandbox.has_lfs = prepared.has_lfs;
    job.dir.write(&record)?;
    let state = if record.sandbox.claim == Some(Claim::StagedPaths) { Sandboxed::Shared } else { Sandboxed::Empty };
    update(job, &record, Baseline::default(), state, kind)
}

/// Brings a sandbox that holds `baseline` up to date with the host, and records the new baseline.
pub(crate) fn update(
    job: &Job,
    record: &RunRecord,
    baseline: Baseline,
    state: Sandboxed,
    kind: HistoryKind,
) -> Result<RunRecord> {
    let (baseline, left_out) = ship::ship(job, record, baseline, state)?;
    let number = job.dir.add_baseline(baseline)?;
    let record = job.dir.change(|record| {
        record.generation += u32::from(kind == HistoryKind::Reset);
        (record.state, record.baseline, record.outcome) = (State::Staged, Some(number), Outcome::default());
        (record.invocation, record.collected) = (None, None);
        record.earlier_results.extend(
            record.result.take().filter(|_| record.history.last().is_some_and(|row| row.kind == HistoryKind::Undone)),
        );
        record.applies.iter_mut().for_each(|apply| apply.refreshed_since = true);
        let skipped = left_out.iter().map(|(path, reason)| Skipped { path: WorkspacePath::of(path), reason: *reason });
        record.outcome.summary.skipped = skipped.collect();
        record.log(kind);
    })?;
    job.dir.tidy(&record);
    Ok(record)
}
