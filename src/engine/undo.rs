//! Reversing the last restore. It is a merge like any other, so later edits stay.

use std::collections::BTreeMap;

use crate::apply::{self, Access, Displaced, RefEdit, RefTarget, RepoEdit, Transaction};
use crate::control::random_name;
use crate::error::{Error, Reason, Result, Step};
use crate::git::{RefName, Repo};
use crate::intake::RESULT_BLOBS;
use crate::job::fence;
use crate::job::workspace;
use crate::job::{Job, check_ready};
use crate::merge::{self, Choices, ConflictKind, PathConflict, Policy, Sides};
use crate::plan::{Contents, WorkingFiles, describe};
use crate::report::{Effect, RefAction, RefChange, Report, State, Warning, WarningKind};
use crate::restore::{commit, transact};
use crate::store::{Intent, Mark, Outcome, RunRecord, Summary};
use crate::tree::{Change, Entry, Record, RelPath, Stamp};

pub(crate) fn undo(job: &Job) -> Result<Report> {
    let dir = &job.dir;
    let (_owner, record) = job.take_over(std::time::Duration::ZERO)?;
    check_ready(&record)?;
    if record.state == State::Running {
        return Err(fence::unverified(&record));
    }
    let Some(last) = record.applies.last() else {
        return Err(Error::new(Reason::WrongState, format!("run {} has no restore to undo", record.id)));
    };
    let done = dir.applied(&last.name)?.transaction;
    let root = workspace::open(&dir.store, &record.workspace)?;
    let lock = workspace::lock(job, &root, Access::Exclusive, record.settings.lock_wait())?;

    let mut repos = BTreeMap::new();
    for edit in &done.repos {
        repos.extend(Repo::open_in(&root, &edit.work_dir)?.map(|repo| (edit.work_dir.clone(), repo)));
    }
    let packs = [dir.result_path(&last.result.name).join(RESULT_BLOBS), dir.merged_path(&last.name)];
    let mut contents = Contents::new(dir, &root, packs, repos, &record.settings.limits)?;
    contents.arriving.displaced = Some(Displaced::open(&dir.displaced_path(&last.name)));
    // The base of this merge is the workspace as the restore left it.
    let mut base = dir.baseline(last.result.baseline)?;
    for Change { path, new, .. } in &done.changes {
        base.tree.set(path.clone(), new.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN }));
    }
    let sides = WorkingFiles::new(&root, &base.tree, &base.details.rules, &contents);
    let mut changes: Vec<_> = done.changes.iter().map(Change::reversed).collect();
    // Merely looking at a new repository rewrites its index.
    for change in
        changes.iter_mut().filter(|change| change.path.name() == b"index" && change.path.parent().name() == b".git")
    {
        change.old = sides.host(&change.path)?.filter(|entry| *entry != Entry::Dir);
    }
    let mut plan = merge::plan(&changes, &sides, &Choices { beside: ".undo".into(), ..Choices::default() })?;
    // A new repository that has been worked in cannot go in part.
    let in_use = plan.spared.iter().filter(|path| path.names().any(|name| name == b".git"));
    let in_use: Vec<_> = in_use
        .map(|path| PathConflict { path: path.clone(), kind: ConflictKind::DeletedInSandbox, policy: Policy::Hold })
        .collect();
    plan.conflicts.extend(in_use);
    let mut summary = describe(&plan, std::iter::empty());
    if let Some(clash) = plan.conflicts.first() {
        let message = format!(
            "nothing was changed: {} was edited since the restore in a way that undo would overwrite; revert that first",
            clash.path
        );
        let report = RunRecord { outcome: Outcome { summary, ..Outcome::default() }, ..record }.report();
        return Err(Error::new(Reason::Conflict, message).at(Step::DirectoryMerge).about(report));
    }

    let edits = done.repos.iter().filter_map(|edit| Some((edit, contents.repos.get(&edit.work_dir)?)));
    let repos = edits.map(|(edit, repo)| reverse(&record, edit, repo, &mut summary)).collect::<Result<_>>()?;
    let transaction = Transaction { run: record.id.to_string(), id: random_name(12), changes: plan.changes, repos };
    apply::check_writable(&root, &transaction)?;
    job.control.check()?;
    let mark = Some(Mark { apply: transaction.id.clone(), intent: Intent::Undo });
    let outcome = Outcome { host_written: true, summary, ..Outcome::default() };
    let applied = transact(job, (&lock, &root), &transaction, &contents.arriving, || {
        dir.change(|stored| stored.mark = mark).map(drop)
    });
    let stored = dir.change(|stored| {
        match &applied {
            Ok(()) => stored.outcome = outcome,
            Err((_, Effect::Interrupted)) => return,
            Err(_) => stored.mark = None,
        }
        commit(stored);
    });
    applied.map_err(|(error, _)| error)?;
    stored.inspect(|stored| dir.tidy(stored)).map(|stored| stored.report())
}

/// Takes back the refs that are still where the restore left them, and the index with the checkout.
fn reverse(record: &RunRecord, edit: &RepoEdit, repo: &Repo, summary: &mut Summary) -> Result<RepoEdit> {
    let head = repo.head()?;
    let branch_of =
        |target: &Option<RefTarget>| if let Some(RefTarget::Branch(name)) = target { Some(name.clone()) } else { None };
    let now = |name: &[u8]| -> Result<_> {
        Ok(match RefName::new(name) {
            Some(name) => repo.resolve(&name)?.map(RefTarget::Commit),
            None => head
                .branch
                .as_ref()
                .map(|branch| RefTarget::Branch(branch.as_str().into()))
                .or(head.commit.map(RefTarget::Commit)),
        })
    };
    // HEAD and the branches that it named go back together or not at all.
    let moved_head = edit.refs.iter().find(|edit| edit.name == b"HEAD");
    let checkout: Vec<_> = moved_head
        .iter()
        .flat_map(|head| [Some(head.name.clone()), branch_of(&head.old), branch_of(&head.new)])
        .flatten()
        .collect();
    let mut is_checkout_still = !repo.is_busy();
    for done in edit.refs.iter().filter(|done| checkout.contains(&done.name)) {
        is_checkout_still &= now(&done.name)? == done.new;
    }
    let mut refs = Vec::new();
    for done in &edit.refs {
        let is_checked_out =
            |name: RefName| head.branch.as_ref() == Some(&name) || repo.is_checked_out_elsewhere(&name);
        let goes_back = match checkout.contains(&done.name) {
            true => is_checkout_still,
            false => now(&done.name)? == done.new && !RefName::new(&done.name).is_some_and(is_checked_out),
        };
        let name = String::from_utf8_lossy(&done.name).into_owned();
        if goes_back {
            let message = format!("copyback: undo run {}", record.id);
            refs.push(RefEdit { name: done.name.clone(), old: done.new.clone(), new: done.old.clone(), message });
        }
        let id = |target: &Option<RefTarget>| {
            if let Some(RefTarget::Commit(id)) = target { Some(id.to_string()) } else { None }
        };
        match (done.old != done.new, goes_back) {
            (true, true) => {
                let (repository, action) = (edit.work_dir.to_string(), RefAction::Reverted);
                summary.refs.push(RefChange {
                    repository,
                    name,
                    action,
                    old: id(&done.new),
                    new: id(&done.old),
                    kept_as: None,
                });
            }
            (true, false) => {
                let message = format!("{name} has moved on since the restore, so it stays where it is.");
                summary.warnings.push(Warning { kind: WarningKind::BranchMovedOn, message });
            }
            (false, _) => {}
        }
    }
    let index = repo.index()?;
    // An entry that was staged since stays, and so do those that it would collide with.
    let is_untouched = |change: &&Change| index.get(&change.path) == change.new;
    let staged_since: Vec<&RelPath> =
        edit.index.iter().filter(|change| !is_untouched(change)).map(|change| &change.path).collect();
    let is_clear = |change: &&Change| {
        !staged_since.iter().any(|path| path.starts_with(&change.path) || change.path.starts_with(path))
    };
    let entries =
        edit.index.iter().filter(|_| is_checkout_still).filter(is_untouched).filter(is_clear).map(Change::reversed);
    let (git_dir, common_dir) = (repo.git_dir().into(), repo.common_dir().into());
    Ok(RepoEdit {
        work_dir: edit.work_dir.clone(),
        git_dir,
        common_dir,
        identity: repo.identity(),
        refs,
        index: entries.collect(),
    })
}
