//! `undo`: reversing the last restore. It is a merge like any other, so later edits stay.

mod files;
mod git_merge;
mod repos;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::apply::{self, Access, Displaced, RepoEdit, Transaction, WorkspaceLock};
use crate::control::random_name;
use crate::disk::Root;
use crate::error::{Error, Reason, Result, Step};
use crate::git::Repo;
use crate::intake::RESULT_BLOBS;
use crate::job::{Job, workspace};
use crate::lifecycle::{self, Operation, Permit};
use crate::plan::{Contents, describe};
use crate::report::{Effect, Report};
use crate::restore::{apply_permitted, before_apply, check_same_project, update_result_ref};
use crate::store::{ApplyRef, Outcome, RunDir, RunRecord, Summary};
use crate::tree::RelPath;

pub(super) fn undo(job: &Job) -> Result<Report> {
    let dir = &job.dir;
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let permit = job.permit(&record, Operation::Undo)?;
    let last = last_apply(&record)?;
    check_same_project(dir, &record, "put the project back, and undo again")?;
    let done = dir.applied(&last.name)?.transaction;
    let root = workspace::open(&dir.store, &record.workspace)?;
    let lock = workspace::lock(job, &root, Access::Exclusive, record.settings.lock_wait())?;

    let contents = open_contents(dir, &record, &root, last, &done)?;
    let plan = files::plan(&root, dir.baseline(last.result.baseline)?, &done, &contents)?;
    let mut summary = describe(&plan, std::iter::empty());
    if let Some(conflict) = plan.conflicts.first() {
        return Err(edited_since(&record, &conflict.path, summary));
    }
    let repos = reverse_repos(&record, &done, &contents, &mut summary)?;
    let transaction = Transaction { run: record.id.to_string(), id: random_name(12), changes: plan.changes, repos };
    apply::check_writable(&root, &transaction)?;
    job.control.check()?;

    write(job, &permit, &lock, &root, &transaction, &contents)?;
    let record = dir.change(|stored| {
        stored.outcome = Outcome { host_written: true, summary, ..Outcome::default() };
        lifecycle::commit(stored);
    })?;
    dir.tidy(&record);
    update_result_ref(job, &record);
    Ok(record.report())
}

fn last_apply(record: &RunRecord) -> Result<&ApplyRef> {
    let nothing = || Error::new(Reason::WrongState, format!("run {} has no restore to undo", record.id));
    record.applies.last().ok_or_else(nothing)
}

/// The bytes that the restore wrote, and those that it displaced.
fn open_contents<'a>(
    dir: &'a RunDir,
    record: &RunRecord,
    root: &'a Root,
    last: &ApplyRef,
    done: &Transaction,
) -> Result<Contents<'a>> {
    let mut repos = BTreeMap::new();
    for edit in &done.repos {
        if let Some(repo) = Repo::open_in(root, &edit.work_dir)? {
            repos.insert(edit.work_dir.clone(), repo);
        }
    }
    let packs = [dir.result_path(&last.result.name).join(RESULT_BLOBS), dir.merged_path(&last.name)];
    let mut contents = Contents::new(dir, root, packs, repos, &record.settings.limits)?;
    contents.arriving.displaced = Some(Displaced::open(&dir.displaced_path(&last.name)));
    Ok(contents)
}

/// The edits that take back those of `done`, in each repository that is still there.
fn reverse_repos(
    record: &RunRecord,
    done: &Transaction,
    contents: &Contents,
    summary: &mut Summary,
) -> Result<Vec<RepoEdit>> {
    let was_on_branch =
        record.settings.branch.is_some() && done.changes.is_empty() && done.repos.iter().all(repos::leaves_checkout);
    let mut edits = Vec::new();
    for edit in &done.repos {
        let Some(repo) = contents.repos.get(&edit.work_dir) else { continue };
        if was_on_branch {
            repos::check_branches_can_go_back(edit, repo)?;
        }
        edits.push(repos::reverse(&record.id, edit, repo, summary)?);
    }
    Ok(edits)
}

fn edited_since(record: &RunRecord, path: &RelPath, summary: Summary) -> Error {
    let cause = format!("{path} was edited since the restore in a way that undo would overwrite");
    let error = Error::new(Reason::Conflict, format!("nothing was changed: {cause}; revert that first"));
    error.at(Step::DirectoryMerge).about(record.report_with(Outcome { summary, ..Outcome::default() }))
}

/// Marks the record and applies the transaction. After a failure, the mark stays only if the apply's fate is open.
fn write(
    job: &Job,
    permit: &Permit,
    lock: &WorkspaceLock,
    root: &Root,
    transaction: &Transaction,
    contents: &Contents,
) -> Result<()> {
    let mark = || job.dir.change(|stored| lifecycle::begin_undo(stored, permit, transaction.id.clone())).map(drop);
    let error = match before_apply(lock, mark) {
        Err(error) => error,
        Ok(write_permit) => match apply_permitted(job, write_permit, lock, root, transaction, &contents.arriving) {
            Ok(()) => return Ok(()),
            Err(failed) if failed.effect == Effect::Interrupted => return Err(failed.error),
            Err(failed) => failed.error,
        },
    };
    // If this fails too, the next owner finds that the marked apply never committed.
    let _ = job.dir.change(|stored| stored.mark = None);
    Err(error)
}
