//! What a restore would do. Nothing here takes the lock, calls a hook or changes the run.

use std::path::PathBuf;

use serde::Serialize;

use crate::engine::RestoreOptions;
use crate::error::{Error, Result};
use crate::git::{Version, write_patch};
use crate::job::fence;
use crate::job::workspace;
use crate::job::{Job, check_staged};
use crate::merge::file;
use crate::plan::{Contents, Planned, Planning, file_changes};
use crate::report::{Report, State, WorkspacePath};
use crate::restore::{Exporter, Kind, review_reason};
use crate::store::{Outcome, ResultRef, RunRecord, Saved};
use crate::tree::Entry;

/// A larger file is named in a patch, but not shown.
const LARGEST_SHOWN: u64 = 64 << 20;

/// What a restore would do to the files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff {
    /// A patch against the workspace that `git apply` takes. Open conflicts show as [`Policy::Markers`](crate::Policy) would write them.
    pub patch: Vec<u8>,
    /// The size of each file's change.
    pub files: Vec<FileStat>,
    /// The rest: conflicts, refs and what is left out.
    pub report: Report,
}

/// The size of one file's change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileStat {
    /// Which file.
    #[serde(flatten)]
    pub path: WorkspacePath,
    /// Lines added; `None` for a binary file.
    pub added: Option<usize>,
    /// Lines removed; `None` for a binary file.
    pub removed: Option<usize>,
}

/// Exports, or opens `replay`, and lends the result to `look`. Gives the bytes received too.
pub(crate) fn with_result<T>(
    job: &Job,
    record: &RunRecord,
    replay: Option<&ResultRef>,
    look: impl FnOnce(&Planning, &Contents) -> Result<T>,
) -> Result<(T, u64)> {
    let dir = &job.dir;
    let (root, scratch) = (workspace::open(&dir.store, &record.workspace)?, dir.store.scratch()?);
    let baseline = dir.baseline(replay.map(|result| result.baseline).or(record.baseline).unwrap_or_default())?;
    let mut exporter = Exporter::new(job, record, &root, &baseline, &scratch);
    let (saved, folder) = match replay {
        Some(result) => (dir.result(&result.name)?, dir.result_path(&result.name)),
        None if record.sandbox.claim.is_none() && record.settings.download.archive.is_none() => {
            (Saved::default(), PathBuf::from(scratch.path()))
        }
        None => exporter.export()?,
    };
    let planning = Planning {
        dir,
        record,
        root: &root,
        baseline: &baseline,
        saved: &saved,
        folder: &folder,
        scratch: scratch.path(),
    };
    Ok((look(&planning, &planning.contents()?)?, exporter.received))
}

fn report(record: &RunRecord, planned: Planned, bytes_received: u64) -> Report {
    let outcome = Outcome { summary: planned.summary, bytes_received, ..Outcome::default() };
    Report { dry_run: true, ..RunRecord { outcome, ..record.clone() }.report() }
}

/// Fails as the restore would, but holds nothing.
pub(crate) fn dry_run(job: &Job, kind: Kind, options: &RestoreOptions) -> Result<Report> {
    let mut record = crate::engine::recover::as_it_stands(&job.dir, job.record()?);
    let replay = kind.prepare(&mut record, options)?;
    if !options.assume_stopped && record.is_fenced_off() && fence::look_for_receipt(job, &record)?.is_none() {
        return Err(fence::unverified(&record));
    }
    let is_accepted = kind == Kind::Accept || (record.accepted && replay.is_some());
    let ((planned, verdict), received) = with_result(job, &record, replay.as_ref(), |planning, contents| {
        let planned = planning.plan(contents)?;
        let verdict: Option<Error> = review_reason(&record, planning.baseline, planning.saved)
            .filter(|_| !is_accepted)
            .or(planned.check().err());
        Ok((planned, verdict))
    })?;
    let report = report(&record, planned, received);
    verdict.map_or(Ok(report.clone()), |error| Err(error.about(report)))
}

pub(crate) fn diff(job: &Job, options: &RestoreOptions) -> Result<Diff> {
    options.check()?;
    let mut record = crate::engine::recover::as_it_stands(&job.dir, job.record()?);
    check_staged(&record)?;
    let kind = match record.state {
        State::Review => Kind::Accept,
        state if state.is_held() || state == State::Restoring => Kind::Repair,
        _ => Kind::Restore,
    };
    let replay = kind.prepare(&mut record, options)?;
    let (mut patch, mut files) = (Vec::new(), Vec::new());
    let (planned, received) = with_result(job, &record, replay.as_ref(), |planning, contents| {
        let planned = planning.plan(contents)?;
        for change in file_changes(&planned.files) {
            let version = |entry: Entry| -> Result<_> {
                let bytes = entry
                    .content()
                    .map(|digest| contents.read_any(&planned.files.changes, &change.path, digest, LARGEST_SHOWN));
                Ok(Version { entry, bytes: bytes.transpose()?.flatten() })
            };
            let (old, new) = (file(change.old).map(version).transpose()?, file(change.new).map(version).transpose()?);
            let (added, removed) = write_patch(&mut patch, &change.path, old.as_ref(), new.as_ref())?.unzip();
            files.push(FileStat { path: WorkspacePath::of(&change.path), added, removed });
        }
        Ok(planned)
    })?;
    Ok(Diff { patch, files, report: report(&record, planned, received) })
}
