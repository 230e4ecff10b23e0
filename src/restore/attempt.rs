//! One attempt: export, save, lock, plan, `before_apply`, apply.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::Exporter;
use crate::apply::{self, Access, Aftermath, RefTarget, RepoEdit, Transaction, WorkspaceLock};
use crate::control::random_name;
use crate::disk::Root;
use crate::engine::RestoreOptions;
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::intake::{OnChangingFile, RESULT_BLOBS};
use crate::job::Job;
use crate::job::workspace;
use crate::merge::file;
use crate::plan::{Contents, Planned, Planning, covers};
use crate::report::{Attempt, Effect, HookKind};
use crate::restore::hooks;
use crate::store::{
    Applied, ApplyRef, Baseline, Intent, Mark, Outcome, Owner, Proof, ResultRef, RunRecord, Saved, Scratch,
    ensure_room, now, own_refs,
};
use crate::tree::{Blobs, Entry, RelPath};

/// From this many staged files on, losing more than half of them needs a review.
const MASS: usize = 20;

/// A restore between its attempts.
pub(super) struct Progress {
    pub(super) job: Job,
    _owner: Arc<Owner>,
    pub(super) record: RunRecord,
    pub(super) options: RestoreOptions,
    /// The fence's failure, which takes the place of any attempt.
    pub(super) fence: Option<Error>,
    pub(super) outcome: Outcome,
    replay: Option<ResultRef>,
    /// The newest result that this restore saved or replays.
    pub(super) result: Option<ResultRef>,
}

/// Why a result must wait for a person, if it must.
pub(crate) fn review_reason(record: &RunRecord, baseline: &Baseline, saved: &Saved) -> Option<Error> {
    let removed: Vec<_> = saved
        .changes
        .iter()
        .filter(|change| file(change.new).is_none())
        .filter_map(|change| change.old?.content())
        .collect();
    let is_mass_deletion = || {
        let staged = baseline.tree.iter().filter(|(_, record)| record.entry != Entry::Dir).count();
        // A file that only moved is still there.
        let added = saved.changes.iter().filter(|change| file(change.old).is_none());
        let arrived: HashSet<_> = added.filter_map(|change| change.new?.content()).collect();
        staged >= MASS && removed.iter().filter(|digest| !arrived.contains(digest)).count() * 2 > staged
    };
    let (reason, message) = match () {
        () if saved.proof == Proof::Unproved => {
            (Reason::UnprovedSandbox, "the sandbox cannot show that it is the one staged")
        }
        () if removed.len() * 2 > MASS && is_mass_deletion() => {
            (Reason::MassDeletion, "the result deletes more than half of the staged files")
        }
        () if record.settings.review == Some(true) => (Reason::ReviewRequested, "a review was asked for"),
        () => return None,
    };
    Some(Error::new(reason, format!("{message}; see `copyback diff {0}`, then `copyback accept {0}`", record.id)))
}

impl Progress {
    pub(super) fn new(
        job: Job,
        owner: Arc<Owner>,
        record: RunRecord,
        options: RestoreOptions,
        fence: Option<Error>,
    ) -> Self {
        let (replay, result) = (record.result.clone(), record.result.clone());
        Self { job, _owner: owner, record, options, fence, outcome: Outcome::default(), replay, result }
    }

    pub(super) fn attempt(&mut self, number: u32, has_next: bool) -> Result<()> {
        self.outcome.attempts.push(Attempt { code: None, step: None, temp: String::new(), imported_ref: None });
        let scratch = self.job.dir.store.scratch().map_err(|error| error.at(Step::SaveResult));
        let result = scratch.and_then(|scratch| {
            self.run(&scratch, number, if has_next { OnChangingFile::Fail } else { OnChangingFile::Skip })
        });
        if let (Some(row), Err(error)) = (self.outcome.attempts.last_mut(), &result) {
            (row.code, row.step) = (Some(error.code()), error.step());
        }
        result
    }

    fn run(&mut self, scratch: &Scratch, number: u32, on_changing_file: OnChangingFile) -> Result<()> {
        let (job, record) = (self.job.clone(), self.record.clone());
        let (dir, settings) = (&job.dir, &record.settings);
        let baseline_number =
            self.replay.as_ref().map(|result| result.baseline).or(record.baseline).unwrap_or_default();
        let baseline = dir.baseline(baseline_number);
        if let Some(row) = self.outcome.attempts.last_mut() {
            let is_git = baseline.as_ref().is_ok_and(|baseline| !baseline.details.repos.is_empty());
            (row.temp, row.imported_ref) = (scratch.name(), is_git.then(|| scratch.imported_ref()));
        }
        let (baseline, root) = (baseline?, workspace::open(&dir.store, &record.workspace)?);
        let (saved, result) = match self.replay.clone() {
            Some(result) => (dir.result(&result.name)?, result),
            None => {
                let mut exporter = Exporter::new(&job, &record, &root, &baseline, scratch);
                (exporter.attempt, exporter.on_changing_file) = (number, on_changing_file);
                let exported = exporter.export();
                self.outcome.bytes_received += exporter.received;
                let ((saved, folder), name) = (exported?, scratch.token());
                tracing::debug_span!("save_result")
                    .in_scope(|| dir.add_result(&name, &folder, &saved))
                    .map_err(|e| e.at(Step::SaveResult))?;
                let result = ResultRef {
                    name,
                    baseline: baseline_number,
                    files: saved.file_count(),
                    commits: saved.commit_count(),
                };
                // A download cannot have changed by the next attempt, and one from a pipe cannot be read again.
                self.replay = settings.download.archive.is_some().then(|| result.clone());
                (saved, self.result.insert(result).clone())
            }
        };
        let folder = dir.result_path(&result.name);
        let planning = Planning {
            dir,
            record: &record,
            root: &root,
            baseline: &baseline,
            saved: &saved,
            folder: &folder,
            scratch: scratch.path(),
        };
        let contents = planning.contents().map_err(|error| error.at(Step::GitImport))?;
        if let Some(error) = review_reason(&record, &baseline, &saved).filter(|_| !record.accepted) {
            // The plan only shows what is at stake; `accept` makes its own.
            self.outcome.summary = planning.plan(&contents).map(|planned| planned.summary).unwrap_or_default();
            return self.pin(&planning, &contents).and(Err(error));
        }
        tracing::debug_span!("git_import")
            .in_scope(|| self.import(&planning, &contents, scratch))
            .map_err(|e| e.at(Step::GitImport))?;

        // If this process dies while it waits, the record must name the saved result.
        if matches!(workspace::try_lock(&dir.store, &root, Access::Exclusive), Ok(None)) {
            dir.change(|stored| stored.result = Some(result.clone())).map_err(|error| error.at(Step::SaveResult))?;
        }
        let lock = workspace::lock(&job, &root, Access::Exclusive, settings.lock_wait())?;
        let _span = tracing::debug_span!("locked").entered();
        let planned = self.plan(&planning, &contents)?;
        let transaction = Transaction {
            run: record.id.to_string(),
            id: random_name(12),
            changes: planned.files.changes.clone(),
            repos: planned.edits(),
        };
        apply::check_writable(&root, &transaction).map_err(|error| error.at(Step::DirectoryMerge))?;
        ensure_room(root.path(), contents.size_of(&transaction.changes), &settings.limits)
            .map_err(|error| error.at(Step::DirectoryMerge))?;
        store_objects(&transaction.repos, &contents, scratch).map_err(|error| error.at(Step::GitIntegration))?;
        let intent = intend(&planning, &planned, &contents, &transaction, result.clone())
            .map_err(|error| error.at(Step::SaveResult))?;
        job.control.check()?;

        let (outcome, options) = (&mut self.outcome, &self.options);
        let mark = Mark { apply: transaction.id.clone(), intent };
        let applied = transact(&job, (&lock, &root), &transaction, &contents.arriving, || {
            // From here on the mark may be on disk, even if writing it seems to fail.
            outcome.host_written = true;
            self.record.mark = Some(mark.clone());
            dir.change(|stored| {
                (stored.mark, stored.result, stored.outcome) = (Some(mark), Some(result), outcome.clone())
            })?;
            let hook = hooks::run(&job, &record, options, HookKind::BeforeApply);
            outcome.hooks.extend(hook.clone());
            hook.and_then(|hook| hook.error).map_or(Ok(()), |why| {
                Err(Error::new(Reason::HookFailed, format!("the before_apply hook failed: {why}")))
            })
        });
        applied.map_err(|(error, effect)| {
            self.outcome.effect = effect;
            error
        })
    }

    /// Pins the commits that the result builds on.
    fn pin(&mut self, planning: &Planning, contents: &Contents) -> Result<()> {
        for (result, repo) in
            planning.saved.repos.iter().filter_map(|result| Some((result, contents.repos.get(&result.path)?)))
        {
            let known = self.record.pinned.len();
            own_refs::note_pinned(&mut self.record, &planning.root.path().join(result.path.as_path()));
            if self.record.pinned.len() > known {
                self.job.dir.change(|stored| stored.pinned = self.record.pinned.clone())?;
            }
            for commit in &result.inspection.prerequisites {
                repo.require(*commit).and_then(|()| own_refs::pin(repo, &self.record.id, *commit))?;
            }
        }
        Ok(())
    }

    /// Adds the result's objects to the host's repositories, under this attempt's ref. This is no host write.
    fn import(&mut self, planning: &Planning, contents: &Contents, scratch: &Scratch) -> Result<()> {
        self.pin(planning, contents)?;
        for (result, repo) in
            planning.saved.repos.iter().filter_map(|result| Some((result, contents.repos.get(&result.path)?)))
        {
            for pointer in result.inspection.lfs.iter().filter(|pointer| !repo.lfs_file(pointer).is_file()) {
                let content =
                    contents.lfs_content(result, pointer, planning.saved).map(|digest| contents.arriving.open(digest));
                if let Some(mut blob) = content.transpose().doing("read", planning.folder)?.flatten() {
                    repo.add_lfs_file(pointer, &mut blob.bytes)?;
                }
            }
            // With a gap in their history, only the objects that the plan needs are stored.
            let (Some(objects), true) = (&result.objects, result.inspection.cut.is_empty()) else { continue };
            repo.admit(&planning.folder.join(objects))?;
            if let Some(tip) = result.state.head.commit {
                scratch.note_repository(&planning.root.path().join(result.path.as_path()))?;
                repo.set_own_ref(&scratch.imported_ref(), tip)?;
            }
        }
        Ok(())
    }

    /// Plans, and plans again if Git was in the middle of writing what the plan rests on.
    fn plan(&mut self, planning: &Planning, contents: &Contents) -> Result<Planned> {
        let (timeout, start) = (planning.record.settings.lock_wait(), std::time::Instant::now());
        loop {
            let planned = planning.plan(contents)?;
            self.outcome.summary = planned.summary.clone();
            planned.check()?;
            let locks: Vec<_> = planned.edits().iter().flat_map(git_locks).collect();
            let taken = || locks.iter().find(|lock| lock.symlink_metadata().is_ok());
            let Some(lock) = taken() else { return Ok(planned) };
            let freed = self
                .job
                .control
                .wait_for(timeout.saturating_sub(start.elapsed()), || Ok(taken().is_none().then_some(())));
            if freed.map_err(|error| error.at(Step::Lock))?.is_none() {
                let message = format!(
                    "Git's lock file {} stayed for {timeout:?}; if no Git is running, delete it",
                    lock.display()
                );
                return Err(Error::new(Reason::GitLocked, message).at(Step::Lock));
            }
        }
    }
}

fn git_locks(edit: &RepoEdit) -> Vec<PathBuf> {
    let of_ref = |name: &[u8]| {
        if name == b"HEAD" { &edit.git_dir } else { &edit.common_dir }
            .join(format!("{}.lock", String::from_utf8_lossy(name)))
    };
    let moves_head = !edit.index.is_empty() || edit.refs.iter().any(|edit| edit.name == b"HEAD");
    edit.refs.iter().map(|edit| of_ref(&edit.name)).chain(moves_head.then(|| edit.git_dir.join("index.lock"))).collect()
}

/// Makes durable what the new refs and index entries point to.
fn store_objects(edits: &[RepoEdit], contents: &Contents, scratch: &Scratch) -> Result<()> {
    for (edit, repo) in edits.iter().filter_map(|edit| Some((edit, contents.repos.get(&edit.work_dir)?))) {
        let tips = edit
            .refs
            .iter()
            .filter_map(|edit| if let Some(RefTarget::Commit(id)) = edit.new { Some(id) } else { None });
        let objects: BTreeSet<_> = tips.chain(edit.index.iter().filter_map(|change| change.new?.content())).collect();
        repo.persist(&objects, scratch.path())?;
    }
    Ok(())
}

/// Stores the baseline and the undo data that will count if the transaction commits.
fn intend(
    planning: &Planning,
    planned: &Planned,
    contents: &Contents,
    transaction: &Transaction,
    result: ResultRef,
) -> Result<Intent> {
    let Planning { dir, record, saved, .. } = *planning;
    let mut baseline = record.baseline.unwrap_or_default();
    // A result from before a refresh says nothing about the sandbox as it is now.
    let is_current = baseline == result.baseline;
    if is_current {
        let mut next = planning.baseline.clone();
        next.advance(saved, |path: &RelPath| covers(&planned.withheld, path));
        let clashes = planned.files.conflicts.iter().map(|clash| &clash.path);
        next.details.contested.extend(clashes.filter(|path| planning.baseline.tree.get(path).is_none()).cloned());
        for (path, plan) in &planned.repos {
            let shipped = next.details.repos.entry(path.clone()).or_default();
            plan.edit.index.iter().for_each(|change| _ = shipped.staged.remove(&change.path));
            (shipped.unmerged_base, shipped.arrival) = (plan.unmerged_base, plan.arrival);
        }
        baseline = super::outcome::adopt(dir, record, next, planning.baseline, &planning.folder.join(RESULT_BLOBS))?;
    }
    if saved.changes.is_empty() && transaction.repos.is_empty() && transaction.changes.is_empty() {
        return Ok(Intent::Restore { baseline, apply: None });
    }
    contents.save_merged(&transaction.changes, dir.merged_path(&transaction.id))?;
    dir.add_applied(&transaction.id, &Applied { transaction: transaction.clone() })?;
    let (name, overrode) = (transaction.id.clone(), planned.overrode);
    Ok(Intent::Restore {
        baseline,
        apply: Some(ApplyRef {
            name,
            result,
            refreshed_since: !is_current,
            overrode,
            wrote: true,
            at: now().as_secs(),
        }),
    })
}

/// Runs `mark` as `before_apply`, then applies. A failure comes with what it left in the workspace.
pub(crate) fn transact(
    job: &Job,
    (lock, root): (&WorkspaceLock, &Root),
    transaction: &Transaction,
    blobs: &dyn Blobs,
    mark: impl FnOnce() -> Result<()>,
) -> Result<(), (Error, Effect)> {
    let permit = tracing::debug_span!("before_apply").in_scope(|| apply::before_apply(lock, mark));
    let permit = permit.map_err(|error| (error.at(Step::BeforeApply), Effect::Untouched))?;
    let (_span, keep_in) = (tracing::debug_span!("apply").entered(), job.dir.displaced_path(&transaction.id));
    let Err(failed) = apply::apply(permit, root, transaction, blobs, &keep_in) else { return Ok(()) };
    let is_settled = failed.effect == Aftermath::RolledBack || workspace::roll_back(lock, root).is_ok();
    if is_settled && failed.effect == Aftermath::Interrupted && apply::committed(Some(root), &transaction.id, &keep_in)
    {
        return Ok(());
    }
    Err((failed.error.at(Step::Apply), if is_settled { Effect::RolledBack } else { Effect::Interrupted }))
}
