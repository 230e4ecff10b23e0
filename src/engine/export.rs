//! `export`: writing a run to one file. The run itself stays as it is.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::apply::{self, Access};
use crate::error::{Error, Reason, Result};
use crate::git::Repo;
use crate::job::{Job, fence, workspace};
use crate::report::{Report, State, Warning, WarningKind};
use crate::store::transfer::{CarriedRepo, Departure, Referenced, may_replace};
use crate::store::{Owner, Route, RunRecord, own_refs};
use crate::tree::RelPath;

pub(super) fn export(job: &Job, file: &Path) -> Result<Report> {
    let file = &destination(job, file)?;
    let (owner, record) = own_unless_running(job)?;
    match write(job, &record, file, owner.as_ref()) {
        // The command has ended, and its owner has gone on to something else.
        Err(_) if owner.is_none() && has_moved_on(job, &record)? => {
            let (owner, record) = job.take_over(record.settings.lock_wait())?;
            Ok(report(&record, write(job, &record, file, Some(&owner))?))
        }
        warnings => Ok(report(&record, warnings?)),
    }
}

/// The path that the finished file is renamed to. A link to a file is followed, and nothing else is replaced.
fn destination(job: &Job, file: &Path) -> Result<PathBuf> {
    let refuse = |why: &str| Error::new(Reason::BadOption, format!("cannot export to {}: {why}", file.display()));
    let is_taken = file.symlink_metadata().is_ok();
    let names_folder = file.as_os_str().as_bytes().ends_with(b"/");
    let Some(name) = file.file_name().filter(|_| !names_folder && (!is_taken || file.is_file())) else {
        return Err(refuse("it is not a plain file; name one"));
    };
    if is_taken && !may_replace(file) {
        return Err(refuse("it holds something other than an export; remove it, or name another file"));
    }
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = if is_taken { file.canonicalize() } else { folder.canonicalize().map(|folder| folder.join(name)) };
    let path = path.map_err(|error| refuse(&format!("{error}; name a file in a folder that exists")))?;
    if job.dir.store.home().join("runs").canonicalize().is_ok_and(|runs| path.starts_with(runs)) {
        return Err(refuse("the runs themselves are kept there; name another place"));
    }
    Ok(path)
}

/// Becomes the owner, and settles what a dead one left. A command that is still running keeps its owner.
fn own_unless_running(job: &Job) -> Result<(Option<Owner>, RunRecord)> {
    let record = job.dir.read()?;
    if record.state() == State::Running && record.mark.is_none() && job.dir.is_live() {
        return Ok((None, record));
    }
    let (owner, record) = job.take_over(record.settings.lock_wait())?;
    if record.abandoned_apply.is_some()
        && let Ok(root) = workspace::open(&job.dir.store, &record.workspace)
        && apply::needs_recovery(&root)
    {
        // Taking the lock rolls the apply back, which only this state folder can vouch for.
        workspace::lock(job, &root, Access::Exclusive, record.settings.lock_wait())?;
    }
    if record.keeps_receipt_on_host() && !job.dir.awaits_naming() {
        // The exit record does not travel. A command that has left none is exported as still running.
        let _ = fence::check(job, &record);
    }
    Ok((Some(owner), job.dir.read()?))
}

fn has_moved_on(job: &Job, exported: &RunRecord) -> Result<bool> {
    let now = job.dir.read()?;
    Ok(!matches!(now.state(), State::Running | State::Staged) || !now.holds_no_more_than(exported))
}

/// Gives the warnings about what stays behind.
fn write(job: &Job, record: &RunRecord, file: &Path, owner: Option<&Owner>) -> Result<Vec<Warning>> {
    let referenced = Referenced::of(&job.dir, record)?;
    let scratch = job.dir.store.scratch()?;
    let mut departure = Departure::new(&job.dir, &scratch);
    let mut warnings = Vec::from_iter(warn_of_local_sandbox(job, record));
    match workspace::open(&job.dir.store, &record.workspace) {
        Ok(root) => {
            for path in repositories(record, &referenced) {
                let Some(repo) = Repo::open_in(&root, &path)? else { continue };
                let repo = repo.watched(&job.control);
                let carried = carry(record, path, &repo, &referenced)?;
                let tips = carried.tips.clone();
                repo.pack_unpublished(&tips, &departure.add_repo(carried))?;
            }
        }
        Err(error) if error.reason() != Reason::WorkspaceMissing => return Err(error),
        Err(_) if referenced.objects.is_empty() => {}
        Err(_) => warnings.push(left_behind("The workspace is gone, so the file holds none of its commits.".into())),
    }
    departure.write(record, &referenced, file, &job.control, || {
        job.control.check()?;
        if owner.is_none() && has_moved_on(job, record)? {
            return Err(Error::new(Reason::RunBusy, format!("run {} changed during the export; try again", record.id)));
        }
        Ok(())
    })?;
    Ok(warnings)
}

fn repositories(record: &RunRecord, referenced: &Referenced) -> BTreeSet<RelPath> {
    let within = record.pinned.iter().filter_map(|work_dir| work_dir.strip_prefix(&*record.workspace).ok());
    let pinned = within.filter_map(|path| RelPath::normalize(path.as_os_str().as_bytes()).ok());
    pinned.chain(referenced.objects.keys().cloned()).collect()
}

fn carry(record: &RunRecord, path: RelPath, repo: &Repo, referenced: &Referenced) -> Result<CarriedRepo> {
    let mut tips = referenced.objects.get(&path).cloned().unwrap_or_default();
    let format = repo.object_format();
    let kept = repo.refs(&own_refs::kept_prefix(&record.id))?;
    let pins = own_refs::pins(repo, &record.id)?;
    tips.extend(kept.values().chain(&pins));
    tips.retain(|id| id.format() == format && repo.has(*id));
    let head = repo.head()?.commit;
    let heads = referenced.heads.intersection(&tips).copied();
    let checked_out = heads.filter(|id| head.is_some_and(|head| repo.contains(head, *id))).collect();
    Ok(CarriedRepo { path, format, kept, pins, checked_out, tips })
}

fn warn_of_local_sandbox(job: &Job, record: &RunRecord) -> Option<Warning> {
    let sandbox = &record.sandbox;
    if sandbox.route != Route::Local || sandbox.claim.is_none() {
        return None;
    }
    let home = job.dir.store.home();
    let is_scratch = home.canonicalize().is_ok_and(|home| sandbox.path.starts_with(home));
    let place = if is_scratch { "this state folder" } else { "this machine" };
    let cause = format!("The sandbox is a folder in {place}, {}, and is not in the file.", sandbox.path.display());
    let next = format!("To take its work along, export after `copyback restore {} --review`.", record.id);
    Some(left_behind(if record.waiting_result().is_some() { cause } else { format!("{cause} {next}") }))
}

pub(super) fn left_behind(message: String) -> Warning {
    Warning { kind: WarningKind::LeftBehind, message }
}

/// The run's report, with only this call's warnings.
pub(super) fn report(record: &RunRecord, warnings: Vec<Warning>) -> Report {
    Report { warnings, ..record.report() }
}
