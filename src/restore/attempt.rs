//! One attempt. [`Steps::run`] is the diagram in `doc/architecture.md`.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Instant;

use tracing::debug_span;

use super::preview::Previewed;
use super::review::review_reason;
use super::{Exporter, Restoration, apply_permitted, before_apply, hooks, import, intent};
use crate::apply::{Access, Transaction, WorkspaceLock, WritePermit};
use crate::control::cancelled;
use crate::disk::Root;
use crate::error::{AtStep, Error, Reason, Result, Step};
use crate::intake::OnChangingFile;
use crate::job::{Job, workspace};
use crate::plan::{Contents, Planned, Planning};
use crate::report::{Attempt, HookKind};
use crate::store::{Baseline, Mark, Owner, Proof, ResultRef, RunRecord, Saved, Scratch};

/// What sets one attempt apart from the others of its restore.
pub(super) struct Terms {
    pub(super) number: u32,
    pub(super) on_changing_file: OnChangingFile,
    /// It is weak so that an attempt which hangs on its sandbox does not keep the run from other processes.
    pub(super) owner: Weak<Owner>,
    /// An export that was made to check the caller's paths. Its temp folder becomes the attempt's.
    pub(super) exported: Option<Previewed>,
}

struct Steps<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    scratch: &'a Scratch,
    terms: Terms,
    /// The result and its folder, if the export came before the attempt.
    exported: Option<(Saved, PathBuf)>,
    restoration: &'a mut Restoration,
    row: &'a mut Attempt,
}

/// The sandbox's work, checked but not yet safe from a crash, or else taken from the state folder.
enum Incoming {
    Exported(Box<Saved>, PathBuf),
    Replayed(ResultRef),
}

/// Makes one attempt in a temp folder of its own, and adds its row to the outcome.
pub(super) fn attempt(job: &Job, restoration: &mut Restoration, mut terms: Terms) -> Result<()> {
    let record = restoration.record.clone();
    let mut row = Attempt { code: None, step: None, temp: String::new(), imported_ref: None };
    let (scratch, exported) = match terms.exported.take() {
        Some(Previewed { scratch, saved, folder, received }) => {
            restoration.outcome.bytes_received += received;
            (Ok(scratch), Some((saved, folder)))
        }
        None => (job.dir.store.scratch(), None),
    };
    let result = scratch.at(Step::SaveResult).and_then(|scratch| {
        row.temp = scratch.name();
        Steps { job, record: &record, scratch: &scratch, terms, exported, restoration, row: &mut row }.run()
    });
    if let Err(error) = &result {
        row.code = Some(error.code());
        row.step = error.step();
    }
    restoration.outcome.attempts.push(row);
    result
}

impl Steps<'_> {
    fn run(&mut self) -> Result<()> {
        let Self { job, record, scratch, .. } = *self;
        let baseline = self.load_baseline()?;
        let root = workspace::open(&job.dir.store, &record.workspace)?;

        let work = self.export_and_check(&root, &baseline)?;
        let _owner = self.hold_run()?;
        let (saved, result) = self.save(work, &baseline)?;
        let folder = job.dir.result_path(&result.name);
        let planning = Planning {
            dir: &job.dir,
            record,
            root: &root,
            baseline: &baseline,
            saved: &saved,
            folder: &folder,
            scratch: scratch.path(),
        };
        let contents = planning.contents().at(Step::GitImport)?;
        planning.check_named_paths(&self.restoration.unchecked_paths, &contents)?;
        self.stop_for_review(&planning, &contents)?;
        self.import(&planning, &contents)?;

        let _turn = job.take_turn(&record.workspace).at(Step::Lock)?;
        let lock = self.lock(&root, &result)?;
        let _span = debug_span!("locked").entered();
        let planned = self.plan(&planning, &contents)?;
        let (transaction, mark) = intent::prepare(&planning, &planned, &contents, &result)?;
        planning.store_rescue(&planned.rescue, &contents).at(Step::SaveResult)?;
        let permit = self.before_apply(&lock, mark, &result)?;
        planning.check_branch_is_free(&contents).at(Step::GitIntegration)?;
        self.apply(permit, &lock, &root, &transaction, &contents)
    }

    fn baseline_number(&self) -> u64 {
        self.record.baseline_of(self.restoration.replay.as_ref())
    }

    fn load_baseline(&mut self) -> Result<Baseline> {
        let baseline = self.job.dir.baseline(self.baseline_number())?;
        if !baseline.details.repos.is_empty() {
            self.row.imported_ref = Some(self.scratch.imported_ref());
        }
        Ok(baseline)
    }

    fn export_and_check(&mut self, root: &Root, baseline: &Baseline) -> Result<Incoming> {
        if let Some(result) = &self.restoration.replay {
            return Ok(Incoming::Replayed(result.clone()));
        }
        let mut exporter = Exporter::new(self.job, self.record, root, baseline, self.scratch);
        exporter.attempt = self.terms.number;
        exporter.on_changing_file = self.terms.on_changing_file;
        let exported = self.exported.take().map_or_else(|| exporter.export(), Ok);
        self.restoration.outcome.bytes_received += exporter.received;
        let (saved, folder) = exported?;
        let is_from_sandbox = self.record.settings.download.archive.is_none();
        self.restoration.has_seen_sandbox |= is_from_sandbox && saved.proof == Proof::Proved;
        Ok(Incoming::Exported(Box::new(saved), folder))
    }

    /// Keeps the run ours for the rest of the attempt, whatever becomes of the task that started it.
    fn hold_run(&self) -> Result<Arc<Owner>> {
        self.terms.owner.upgrade().ok_or_else(cancelled)
    }

    fn save(&mut self, work: Incoming, baseline: &Baseline) -> Result<(Saved, ResultRef)> {
        let (saved, folder) = match work {
            Incoming::Replayed(result) => {
                return Ok((self.job.dir.result(&result.name)?.less_landed(baseline), result));
            }
            Incoming::Exported(saved, folder) => (*saved, folder),
        };
        let _span = debug_span!("save_result").entered();
        let _timing = self.job.control.timing(Step::SaveResult);
        let result = ResultRef {
            name: self.scratch.token(),
            baseline: self.baseline_number(),
            files: saved.file_count(),
            commits: saved.commit_count(),
            history_rows: self.record.history.len() as u64,
        };
        self.job.dir.add_result(&result.name, &folder, &saved).at(Step::SaveResult)?;
        self.restoration.result = Some(result.clone());
        // A download cannot have changed by the next attempt, and one from a pipe cannot be read again.
        if self.record.settings.download.archive.is_some() {
            self.restoration.replay = Some(result.clone());
        }
        Ok((saved, result))
    }

    fn stop_for_review(&mut self, planning: &Planning, contents: &Contents) -> Result<()> {
        let Some(reason) = review_reason(planning, contents, self.record.accepted)? else { return Ok(()) };
        // This plan only shows what is at stake. `accept` makes its own.
        if let Ok(planned) = planning.plan(contents) {
            self.restoration.outcome.summary = planned.summary;
        }
        // Not even a ref of ours goes into a repository that may be another project's.
        if reason.reason() != Reason::UnprovedWorkspace {
            import::pin_prerequisites(planning, contents)?;
        }
        Err(reason)
    }

    fn import(&self, planning: &Planning, contents: &Contents) -> Result<()> {
        let _timing = self.job.control.timing(Step::GitImport);
        import::import(planning, contents, self.scratch).at(Step::GitImport)
    }

    fn lock(&self, root: &Root, result: &ResultRef) -> Result<WorkspaceLock> {
        // An attempt that was given up on must not touch the record, which tells of its failure by now.
        self.job.control.check_deadline().at(Step::Lock)?;
        let dir = &self.job.dir;
        let must_wait = matches!(workspace::try_lock(&dir.store, root, Access::Exclusive), Ok(None));
        if must_wait {
            // If this process dies while it waits, the record must name the saved result.
            dir.change(|stored| stored.result = Some(result.clone())).at(Step::SaveResult)?;
        }
        workspace::lock(self.job, root, Access::Exclusive, self.record.settings.lock_wait())
    }

    /// Plans, and plans again if Git was in the middle of writing what the plan rests on.
    fn plan(&mut self, planning: &Planning, contents: &Contents) -> Result<Planned> {
        let _timing = self.job.control.timing(Step::DirectoryMerge);
        let start = Instant::now();
        loop {
            let planned = planning.plan_to_apply(contents, &self.job.control)?;
            self.restoration.outcome.summary = planned.summary.clone();
            planned.check()?;
            let had_to_wait =
                workspace::wait_for_git(self.job, &planned.edits(), self.record.settings.lock_wait(), start)?;
            if !had_to_wait {
                return Ok(planned);
            }
        }
    }

    /// Records the coming host write, and then runs the caller's hook. Nothing is retried from here on.
    fn before_apply(&mut self, lock: &WorkspaceLock, mark: Mark, result: &ResultRef) -> Result<WritePermit> {
        self.job.control.check_and_lift_deadline()?;
        let _timing = self.job.control.timing(Step::BeforeApply);
        before_apply(lock, || {
            self.store_mark(mark, result)?;
            self.run_hook()
        })
    }

    fn store_mark(&mut self, mark: Mark, result: &ResultRef) -> Result<()> {
        // The mark may reach the disk even if writing it seems to fail.
        self.restoration.outcome.host_written = true;
        self.restoration.record.mark = Some(mark.clone());
        let mut outcome = self.restoration.outcome.clone();
        outcome.attempts.push(self.row.clone());
        self.job.dir.change(|stored| {
            stored.mark = Some(mark);
            stored.result = Some(result.clone());
            stored.outcome = outcome;
        })?;
        Ok(())
    }

    fn run_hook(&mut self) -> Result<()> {
        let Some(hook) = hooks::run(self.job, self.record, &self.restoration.request, HookKind::BeforeApply) else {
            return Ok(());
        };
        self.restoration.outcome.hooks.push(hook.clone());
        match hook.error {
            Some(why) => Err(Error::new(Reason::HookFailed, format!("the before_apply hook failed: {why}"))),
            None => Ok(()),
        }
    }

    /// Writes the journal, applies it and commits.
    fn apply(
        &mut self,
        permit: WritePermit,
        lock: &WorkspaceLock,
        root: &Root,
        transaction: &Transaction,
        contents: &Contents,
    ) -> Result<()> {
        let Err(failed) = apply_permitted(self.job, permit, lock, root, transaction, &contents.arriving) else {
            return Ok(());
        };
        self.restoration.outcome.effect = failed.effect;
        Err(failed.error)
    }
}
