//! `diff`: what a restore would do, as a patch.

use std::path::Path;

use serde::Serialize;

use super::log::unshown_warning;
use crate::error::{Error, Reason, Result};
use crate::git::{Repo, Version, write_patch};
use crate::job::{Job, as_it_stands};
use crate::lifecycle::Operation;
use crate::merge::{Plan, file};
use crate::plan::{Contents, Planning, file_changes};
use crate::report::{Report, State, WorkspacePath};
use crate::restore::{Request, RestoreKind, preview, preview_report};
use crate::store::{PathChoice, ResultRef, RunRecord, Summary};
use crate::tree::{Change, Entry, ObjectFormat, RelPath};

/// A larger file is named in a patch, but not shown.
pub(super) const LARGEST_SHOWN: u64 = 64 << 20;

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
    let (request, shown) = take_shown_paths(request)?;
    let (record, replay) = pending(job, &request)?;
    let mut patch = Vec::new();
    let ((mut summary, files), received) = preview(job, &record, replay.as_ref(), |planning, contents| {
        let mut planned = planning.plan(contents)?;
        check_shown_paths(planning, contents, &planned.files, &shown)?;
        let files = write_patches(&mut patch, &planned.files, &shown, contents, format_around(&record.workspace))?;
        let unshown = unshown_warning(planning, contents, &planned)?;
        planned.summary.warnings.extend(unshown);
        Ok((planned.summary, files))
    })?;
    keep_shown_rows(&mut summary, &shown);
    Ok(Diff { patch, files, report: preview_report(&record, summary, received) })
}

/// The record with the options in force, and the saved result that the next restoring command would take.
pub(super) fn pending(job: &Job, request: &Request) -> Result<(RunRecord, Option<ResultRef>)> {
    request.settings.check()?;
    let mut record = as_it_stands(&job.dir, job.record()?);
    let _permit = job.permit(&record, Operation::Diff)?;
    let kind = pending_restore(record.state());
    let replay = request.apply_to(&mut record, kind)?;
    Ok((record, replay))
}

/// The paths given to `diff` narrow what is shown, and not what is planned.
pub(super) fn take_shown_paths(request: &Request) -> Result<(Request, PathChoice)> {
    let shown = PathChoice { skip: Vec::new(), ..request.settings.path_choice()? };
    let mut request = request.clone();
    request.settings.only.clear();
    Ok((request, shown))
}

/// A staged path without changes has an empty diff. Any other that matches nothing is taken for mistyped.
fn check_shown_paths(planning: &Planning, contents: &Contents, plan: &Plan, shown: &PathChoice) -> Result<()> {
    for path in &shown.only {
        let is_planned = plan.changes.iter().any(|change| change.path.starts_with(path));
        if !is_planned && planning.baseline.tree.entry(path).is_none() && !planning.has_work_at(path, contents)? {
            return Err(unknown_path(planning.record, path));
        }
    }
    Ok(())
}

pub(super) fn unknown_path(record: &RunRecord, path: &RelPath) -> Error {
    let id = &record.id;
    let message = format!("{path} matches no file of run {id}; `copyback diff {id} --stat` lists those that change");
    Error::new(Reason::BadOption, message)
}

fn keep_shown_rows(summary: &mut Summary, shown: &PathChoice) {
    let is_shown = |path: &WorkspacePath| {
        let path = RelPath::normalize(path.to_path_buf().as_os_str().as_encoded_bytes());
        !path.is_ok_and(|path| shown.leaves_out(&path))
    };
    summary.changes.retain(|row| is_shown(&row.path));
    summary.conflicts.retain(|row| is_shown(&row.path));
    summary.skipped.retain(|row| is_shown(&row.path));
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
pub(super) fn format_around(workspace: &Path) -> ObjectFormat {
    let repo = workspace.ancestors().find_map(|folder| Repo::open(folder).transpose());
    repo.and_then(Result::ok).map(|repo| repo.object_format()).unwrap_or_default()
}

fn write_patches(
    patch: &mut Vec<u8>,
    plan: &Plan,
    shown: &PathChoice,
    contents: &Contents,
    format: ObjectFormat,
) -> Result<Vec<FileStat>> {
    let mut files = Vec::new();
    for change in file_changes(plan).filter(|change| !shown.leaves_out(&change.path)) {
        let old = read_version(&plan.changes, contents, &change.path, change.old, format)?;
        let new = read_version(&plan.changes, contents, &change.path, change.new, format)?;
        let (added, removed) = write_patch(patch, &change.path, old.as_ref(), new.as_ref())?.unzip();
        files.push(FileStat { path: WorkspacePath::of(&change.path), added, removed });
    }
    Ok(files)
}

/// The bytes may also be in a host file that `changes` displace.
pub(super) fn read_version(
    changes: &[Change],
    contents: &Contents,
    path: &RelPath,
    entry: Option<Entry>,
    format: ObjectFormat,
) -> Result<Option<Version>> {
    let Some(entry) = file(entry) else { return Ok(None) };
    let bytes = match entry.content() {
        Some(digest) => contents.read_any(changes, path, digest, LARGEST_SHOWN)?,
        None => None,
    };
    let blob = match (entry.content(), &bytes) {
        (Some(content), Some(bytes)) if content.format() != format => Some(format.blob_id(bytes)),
        (content, _) => content.and_then(|content| contents.blob_id(path, content, format)),
    };
    Ok(Some(Version { entry: blob.map_or(entry, |blob| entry.with_content(blob)), bytes }))
}
