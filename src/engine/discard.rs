//! Cleaning up: a run's sandbox, and the run itself.

use std::time::Duration;

use crate::choices::Unrestored;
use crate::engine::refresh::{IN_SANDBOX, inspect, unrestored};
use crate::error::{Code, Error, Reason, Result};
use crate::intake::IdentityEvidence;
use crate::job::Job;
use crate::job::fence;
use crate::job::workspace;
use crate::report::{Report, State, Warning, WarningKind};
use crate::restore::Exporter;
use crate::sandbox::Removal;
use crate::store::{Claim, History, Owner, RunRecord, now, own_refs};
use crate::tree::{Entry, RelPath, Stamp};

/// Whether the sandbox holds work that was never restored. One that is gone holds none.
pub(crate) fn sandbox_has_work(job: &Job, record: &RunRecord) -> Result<bool> {
    if record.sandbox.claim.is_none() || record.state == State::Staging {
        return Ok(false);
    }
    match inspect(job, record) {
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => Ok(false),
        // A folder that is not provably ours is never cleaned up, so nothing in it is at risk.
        standing => standing.map(|standing| {
            standing.has_work && (standing.proof == crate::store::Proof::Proved || !record.state.is_finished())
        }),
    }
}

/// Gives up the sandbox's folder. `false` if it could not be shown to be ours, and was left.
pub(crate) fn clean(job: &Job, record: &RunRecord) -> Result<bool> {
    let Some(claim) = record.sandbox.claim else { return Ok(true) };
    let shell = job.shell(record, 0)?;
    if let (Claim::StagedPaths, Some(baseline)) = (claim, record.baseline) {
        match shell.identity_evidence() {
            Ok(IdentityEvidence::Marker | IdentityEvidence::Identity) => remove_own_paths(job, record, baseline)?,
            Err(error) if error.reason() == Reason::SandboxVanished => return Ok(true),
            Err(error) if error.reason() != Reason::ForeignSandbox => return Err(error),
            _ => return Ok(false),
        }
    }
    shell.clean(claim)
}

/// Removes what was staged or made in a folder that also holds others' files.
fn remove_own_paths(job: &Job, record: &RunRecord, baseline: u64) -> Result<()> {
    let (baseline, scratch) = (job.dir.baseline(baseline)?, job.dir.store.scratch()?);
    let mut files_only = record.clone();
    files_only.scope.history = History::None;
    let root = workspace::open(&job.dir.store, &record.workspace)?;
    let (unstaged, foreign) =
        (Exporter::new(job, &files_only, &root, &baseline, &scratch).unstaged()?, &baseline.details.foreign);
    let is_own = |path: &RelPath| {
        !foreign.contains_key(path)
            && !baseline.details.is_opaque(path)
            && path.as_bytes() != crate::tree::SANDBOX_MARKER.as_bytes()
    };
    let mut removal = Removal { trees: unstaged.into_keys().filter(is_own).collect(), ..Removal::default() };
    // A staged folder that is now a link must not lead the removal elsewhere.
    let (folders, files): (Vec<_>, Vec<_>) =
        baseline.tree.descendants(&RelPath::ROOT).into_iter().partition(|(_, record)| record.entry == Entry::Dir);
    removal.not_folders =
        folders.into_iter().filter(|(_, record)| record.sandbox == Stamp::DIR).map(|(path, _)| path).collect();
    removal.not_folders.sort();
    removal.empty_folders = removal.not_folders.iter().rev().cloned().collect();
    removal.trees.extend(files.into_iter().map(|(path, _)| path));
    let shell = job.shell(record, baseline.details.epoch)?;
    shell.open(&scratch).sink(removal)?.finish()
}

/// Cleans up the sandbox of a run that was just restored, unless some work could not come back.
pub(crate) fn release(job: &Job, _: &Owner, mut report: Report) -> Report {
    let released = job.dir.read().and_then(|record| {
        if report.skipped.iter().any(|skipped| skipped.reason.strands_work()) {
            return Err(Error::new(Reason::UnrestoredWork, "it holds work that did not come back"));
        }
        if !clean(job, &record)? {
            return Err(Error::new(Reason::UnprovedSandbox, "it cannot show that it is the one staged"));
        }
        own_refs::unpin(&job.dir.change(|record| record.sandbox.claim = None)?)
    });
    match released {
        Ok(()) => report.sandbox = None,
        Err(error) => {
            let message = format!("The sandbox is kept ({error}). `copyback discard {}` removes it.", report.run);
            let warning = Warning { kind: WarningKind::SandboxKept, message };
            report.warnings.push(warning.clone());
            let _ = job.dir.change(|record| record.outcome.summary.warnings.push(warning));
        }
    }
    report
}

/// Removes what a failed first staging made, as far as that goes.
pub(crate) fn abandon(job: &Job) {
    if let Ok(record) = job.dir.read() {
        let _ = clean(job, &record);
        let _ = own_refs::unpin(&record);
    }
    let _ = job.dir.remove();
}

/// Fails if dropping the run would lose work.
fn check_expendable(job: &Job, record: &RunRecord) -> Result<()> {
    let is_stranded = |repo: crate::git::Repo| {
        let kept = repo.refs(&own_refs::kept_prefix(&record.id)).unwrap_or_default();
        kept.values().any(|id| !repo.is_reachable_by_user(*id).unwrap_or(false))
    };
    let what = match record.state {
        State::Running => {
            return fence::check(job, record, false).and_then(|()| check_expendable(job, &job.dir.read()?));
        }
        State::Review => "a result that waits for review",
        State::Undone => "work that was undone",
        state if state.is_held() || state == State::Restoring => "a restore that failed",
        _ if !record.earlier_results.is_empty() => "a saved result that was never restored",
        _ if record.applies.iter().any(|apply| apply.overrode) => "uncommitted content that a conflict policy overrode",
        _ if own_refs::pinned(record).any(is_stranded) => "commits that only its refs under refs/copyback/runs lead to",
        _ => match sandbox_has_work(job, record) {
            Ok(false) => return Ok(()),
            Ok(true) => IN_SANDBOX,
            Err(error) => {
                return Err(unrestored(record, &format!("a sandbox that could not be checked for work ({error})")));
            }
        },
    };
    Err(unrestored(record, what))
}

/// Drops a run. Gives its last report, unless its record could not be read.
pub(crate) fn discard(job: &Job, work: Unrestored) -> Result<Option<Report>> {
    let is_forced = work == Unrestored::Drop;
    match job.dir.read() {
        Err(error) if is_forced && error.code() == Code::BadRecord => {
            return job.own(Duration::ZERO).and_then(|_owner| job.dir.remove()).map(|()| None);
        }
        Ok(record) if is_forced && record.is_fenced_off() => _ = fence::stop(job),
        record => drop(record?),
    }
    let _owner = job.own(Duration::from_secs(if is_forced { 5 } else { 0 }))?;
    let record = match job.catch_up() {
        Err(error) if is_forced && error.reason() == Reason::WorkspaceMissing => job.record()?,
        record => record?,
    };
    if !is_forced {
        check_expendable(job, &record)?;
    }
    let mut report = record.report();
    match clean(job, &record) {
        Ok(true) => report.sandbox = None,
        Err(error) if !is_forced => return Err(error),
        left => {
            let why = left.err().map_or("it cannot show that it is the one staged".into(), |error| error.to_string());
            report.warnings.push(Warning {
                kind: WarningKind::SandboxKept,
                message: format!("The sandbox's folder was left: {why}."),
            });
        }
    }
    own_refs::unpin(&record)?;
    own_refs::pinned(&record).try_for_each(|repo| repo.delete_own_refs(&own_refs::kept_prefix(&record.id)))?;
    job.dir.remove()?;
    job.dir.store.drop_unused_packs();
    Ok(Some(report))
}

/// Drops the run if it finished more than `retention` ago, and else the undo data that is that old.
pub(crate) fn expire(job: &Job, retention: Duration, work: Unrestored) -> Result<Option<Report>> {
    let record = job.dir.read()?;
    let is_old = |at: u64| now().as_secs().saturating_sub(at) >= retention.as_secs();
    let is_over = record.state.is_finished() || (work == Unrestored::Drop && record.state != State::Running);
    if job.dir.is_live() {
        return Ok(None);
    }
    if is_over && record.history.last().is_none_or(|row| is_old(row.at)) {
        return discard(job, work);
    }
    let has_expired = |apply: &crate::store::ApplyRef| is_old(apply.at) && !apply.overrode;
    if record.applies.first().is_some_and(has_expired)
        && let Some(_owner) = job.dir.try_own()?.filter(|_| record.mark.is_none())
    {
        // Only the oldest go, since each undo builds on the one after it.
        let expire = |record: &mut RunRecord| {
            _ = record.applies.drain(..record.applies.iter().take_while(|a| has_expired(a)).count())
        };
        job.dir.tidy(&job.dir.change(expire)?);
    }
    Ok(None)
}
