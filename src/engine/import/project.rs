//! Finding the workspace of an imported run, and proving it before the file's commits make any repository look alike.

use std::path::{Path, PathBuf};

use super::repos::Repos;
use crate::disk::Root;
use crate::error::{Code, Error, Reason, Result};
use crate::job::{Job, workspace};
use crate::restore::{Likeness, likeness};
use crate::store::RunRecord;
use crate::store::transfer::Arrival;

/// A folder, and how well it shows that it is the run's project.
struct Candidate<'a> {
    root: Root,
    repos: Repos<'a>,
    likeness: Likeness,
}

pub(super) fn find<'a>(job: &Job, arrival: &'a Arrival, named: Option<&Path>) -> Result<(Root, Repos<'a>)> {
    let found = match named {
        Some(folder) => examine(job, arrival, folder)?,
        None => choose(job, arrival)?,
    };
    if found.likeness == Likeness::None {
        return Err(other_project(&arrival.record, found.root.path()));
    }
    Ok((found.root, found.repos))
}

/// The current folder if it is the project, or else the recorded one. Only the untrusted file names that one, so it
/// must share history with the run, and not just files.
fn choose<'a>(job: &Job, arrival: &'a Arrival) -> Result<Candidate<'a>> {
    let here = examine(job, arrival, Path::new("."));
    if here.as_ref().is_ok_and(|here| here.likeness >= Likeness::Files) {
        return here;
    }
    match examine(job, arrival, &arrival.record.workspace) {
        Ok(recorded) if recorded.likeness >= Likeness::History => Ok(recorded),
        _ => here,
    }
}

fn examine<'a>(job: &Job, arrival: &'a Arrival, folder: &Path) -> Result<Candidate<'a>> {
    let record = &arrival.record;
    let folder = folder.canonicalize().map_err(|_| workspace::missing(folder))?;
    let root = workspace::open(&job.dir.store, &top_of(record, folder))?;
    let number = record.baseline.or(record.all_baselines().first().copied());
    let baseline = number.map(|number| arrival.dir.baseline(number)).transpose()?.unwrap_or_default();
    let repos = Repos::open(arrival, &root, &job.control)?;
    let by_commits = if repos.share_history() { Likeness::History } else { Likeness::None };
    Ok(Candidate { likeness: likeness(&root, record, &baseline).max(by_commits), root, repos })
}

/// Under `--whole-repo`, the subfolder where commands start names the workspace too.
fn top_of(record: &RunRecord, folder: PathBuf) -> PathBuf {
    let subfolder = record.scope.subfolder.as_deref().filter(|subfolder| folder.ends_with(subfolder));
    let top = subfolder.and_then(|subfolder| folder.ancestors().nth(subfolder.components().count()));
    match top {
        Some(top) if !folder.join(".git").exists() => top.into(),
        _ => folder,
    }
}

fn other_project(record: &RunRecord, folder: &Path) -> Error {
    let (folder, staged) = (folder.display(), record.workspace.display());
    let cause = format!("{folder} does not look like the project of run {}, which was staged from {staged}", record.id);
    let message = format!("{cause}; nothing was changed, so name a clone or a copy of that project with -C");
    Error::new(Reason::UnprovedWorkspace, message).with_code(Code::BadWorkspace)
}
