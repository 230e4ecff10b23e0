//! Giving up a sandbox's folder.

use super::foreign::ForeignFinder;
use super::recycle;
use crate::error::{Reason, Result};
use crate::intake::IdentityEvidence;
use crate::job::{Job, workspace};
use crate::sandbox::{Removal, Replacement};
use crate::store::{Baseline, Claim, Clearance, OfSandbox, RunRecord, Scratch};
use crate::tree::{Entry, RelPath, SANDBOX_MARKER, Snapshot, Stamp, Time};

/// What became of the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CleanUp {
    Done,
    /// It could not be shown to be ours, and was left.
    Unproved,
}

/// Removes as much of the sandbox's folder as the run's claim covers.
pub(crate) fn clean(job: &Job, record: &RunRecord, clearance: &Clearance<OfSandbox>) -> Result<CleanUp> {
    clean_unless_written(job, record, None, clearance)
}

/// As [`clean`], but keeps a default local sandbox as a spare for the workspace's next run, if it can.
pub(crate) fn clean_or_recycle(job: &Job, record: &RunRecord, clearance: &Clearance<OfSandbox>) -> Result<CleanUp> {
    give_up(job, record, |claim| {
        if recycle::retire(job, record, clearance) {
            Ok(CleanUp::Done)
        } else {
            remove(job, record, claim, None, clearance)
        }
    })
}

/// As [`clean`], but fails if anything was written at or after `since`, on the sandbox's clock.
pub(crate) fn clean_unless_written(
    job: &Job,
    record: &RunRecord,
    since: Option<Time>,
    clearance: &Clearance<OfSandbox>,
) -> Result<CleanUp> {
    give_up(job, record, |claim| remove(job, record, claim, since, clearance))
}

/// Ends the run's claim, and lets `dispose` deal with what it covers.
fn give_up(job: &Job, record: &RunRecord, dispose: impl FnOnce(Claim) -> Result<CleanUp>) -> Result<CleanUp> {
    let Some(claim) = record.sandbox.claim.or(record.sandbox.remains) else { return Ok(CleanUp::Done) };
    // If this process dies, no later one may read the half-removed folder as deletions.
    let noted = job.dir.change(|stored| {
        stored.sandbox.claim = None;
        stored.sandbox.remains = Some(claim);
    });
    // On a full disk, removing the sandbox may be the only way to make room.
    if let Err(error) = noted
        && error.reason() != Reason::DiskFull
    {
        return Err(error);
    }
    let cleaned = dispose(claim)?;
    job.dir.drop_inventory();
    if record.sandbox.claim.is_none() {
        return Ok(CleanUp::Done);
    }
    if cleaned == CleanUp::Unproved {
        job.dir.change(|stored| stored.sandbox = record.sandbox.clone())?;
    }
    Ok(cleaned)
}

fn remove(
    job: &Job,
    record: &RunRecord,
    claim: Claim,
    since: Option<Time>,
    clearance: &Clearance<OfSandbox>,
) -> Result<CleanUp> {
    let shell = job.shell(record, 0)?;
    if let (Claim::StagedPaths, Some(baseline)) = (claim, record.baseline) {
        match shell.identity_evidence() {
            Ok(IdentityEvidence::Marker | IdentityEvidence::Identity) => {
                remove_own_paths(job, record, baseline, since)?
            }
            Ok(_) => return Ok(CleanUp::Unproved),
            Err(error) if error.reason() == Reason::ForeignSandbox => return Ok(CleanUp::Unproved),
            Err(error) if error.reason() == Reason::SandboxVanished => return Ok(CleanUp::Done),
            Err(error) => return Err(error),
        }
    }
    // A shared folder's own paths are gone by now, and the rest stays.
    let since = since.filter(|_| claim != Claim::StagedPaths);
    Ok(if shell.clean(claim, since, clearance)? { CleanUp::Done } else { CleanUp::Unproved })
}

/// Removes what was staged or made in a folder that also holds others' files.
fn remove_own_paths(job: &Job, record: &RunRecord, baseline: u64, since: Option<Time>) -> Result<()> {
    let baseline = job.dir.baseline(baseline)?;
    let scratch = job.dir.store.scratch()?;
    let mut removal = Removal { trees: made_by_commands(job, record, &baseline, &scratch)?, ..Removal::default() };
    for (path, staged) in baseline.tree.descendants(&RelPath::ROOT) {
        if staged.entry != Entry::Dir {
            removal.trees.push(path);
        } else if staged.sandbox == Stamp::DIR {
            // A staged folder that is now a link must not lead the removal elsewhere.
            removal.not_folders.push(path);
        }
    }
    let copies = if baseline.details.copied_in.is_empty() { Snapshot::default() } else { job.dir.copies() };
    for (path, copy) in copies.iter().filter_map(|(path, copy)| Some((RelPath::new(path).ok()?, copy))) {
        if copy.entry == Entry::Dir { &mut removal.not_folders } else { &mut removal.trees }.push(path);
    }
    removal.not_folders.sort();
    removal.empty_folders = removal.not_folders.iter().rev().cloned().collect();
    let shell = job.shell(record, baseline.details.epoch)?;
    let sandbox = shell.open(&scratch);
    let sink = match since {
        Some(_) => sandbox.replacer(Replacement { removal, since, ..Replacement::default() })?,
        None => sandbox.sink(removal)?,
    };
    sink.finish()?.whole().map(drop)
}

/// The paths that were neither staged nor in the folder before.
fn made_by_commands(job: &Job, record: &RunRecord, baseline: &Baseline, scratch: &Scratch) -> Result<Vec<RelPath>> {
    let root = &workspace::open(&job.dir.store, &record.workspace)?;
    let unstaged = ForeignFinder { job, record, root, scratch }.unstaged(baseline)?;
    let details = &baseline.details;
    let was_there = |path: &RelPath| details.foreign.contains_key(path) || details.is_opaque(path);
    let is_marker = |path: &RelPath| path.as_bytes() == SANDBOX_MARKER.as_bytes();
    Ok(unstaged.into_keys().filter(|path| !was_there(path) && !is_marker(path)).collect())
}
