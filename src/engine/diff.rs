//! `diff`: what a restore would do, as a patch.

use std::path::Path;

use serde::Serialize;

use crate::error::Result;
use crate::git::{Repo, Version, write_patch};
use crate::job::{Job, as_it_stands};
use crate::lifecycle::Operation;
use crate::merge::{Plan, file};
use crate::plan::{Contents, file_changes};
use crate::report::{Report, State, WorkspacePath};
use crate::restore::{Request, RestoreKind, preview, preview_report};
use crate::tree::{Entry, ObjectFormat, RelPath};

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

pub(super) fn diff(job: &Job, request: &Request) -> Result<Diff> {
    request.settings.check()?;
    let mut record = as_it_stands(&job.dir, job.record()?);
    let _permit = job.permit(&record, Operation::Diff)?;
    let pending = pending_restore(record.state());
    let replay = request.apply_to(&mut record, pending)?;
    let mut patch = Vec::new();
    let ((summary, files), received) = preview(job, &record, replay.as_ref(), |planning, contents| {
        let planned = planning.plan(contents)?;
        let files = write_patches(&mut patch, &planned.files, contents, format_around(&record.workspace))?;
        Ok((planned.summary, files))
    })?;
    Ok(Diff { patch, files, report: preview_report(&record, summary, received) })
}

/// The command that would bring the run's work back next.
fn pending_restore(state: State) -> RestoreKind {
    if state == State::Review {
        RestoreKind::Accept
    } else if state.is_held() || state == State::Restoring {
        RestoreKind::Repair
    } else {
        RestoreKind::Restore
    }
}

/// The format of the ids that `git apply` expects of a patch in `workspace`.
fn format_around(workspace: &Path) -> ObjectFormat {
    let repo = workspace.ancestors().find_map(|folder| Repo::open(folder).transpose());
    repo.and_then(Result::ok).map(|repo| repo.object_format()).unwrap_or_default()
}

fn write_patches(patch: &mut Vec<u8>, plan: &Plan, contents: &Contents, format: ObjectFormat) -> Result<Vec<FileStat>> {
    let mut files = Vec::new();
    for change in file_changes(plan) {
        let old = read_version(plan, contents, &change.path, change.old, format)?;
        let new = read_version(plan, contents, &change.path, change.new, format)?;
        let (added, removed) = write_patch(patch, &change.path, old.as_ref(), new.as_ref())?.unzip();
        files.push(FileStat { path: WorkspacePath::of(&change.path), added, removed });
    }
    Ok(files)
}

fn read_version(
    plan: &Plan,
    contents: &Contents,
    path: &RelPath,
    entry: Option<Entry>,
    format: ObjectFormat,
) -> Result<Option<Version>> {
    let Some(entry) = file(entry) else { return Ok(None) };
    let bytes = match entry.content() {
        Some(digest) => contents.read_any(&plan.changes, path, digest, LARGEST_SHOWN)?,
        None => None,
    };
    let blob = match (entry.content(), &bytes) {
        (Some(content), Some(bytes)) if content.format() != format => Some(format.blob_id(bytes)),
        (content, _) => content.and_then(|content| contents.blob_id(path, content, format)),
    };
    Ok(Some(Version { entry: blob.map_or(entry, |blob| entry.with_content(blob)), bytes }))
}
