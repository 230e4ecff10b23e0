//! Making a sandbox equal to the host. Staging and refreshing are the same work, from different baselines.

use std::collections::BTreeMap;

use tracing::debug_span;

use super::difference::Difference;
use super::history::Histories;
use super::repos::HostRepos;
use super::send_files::{BaseBytes, FileOutcome, FileSender};
use super::upload::Upload;
use crate::apply::{Access, WorkspaceLock};
use crate::disk::Root;
use crate::error::Result;
use crate::intake::Survey;
use crate::job::Job;
use crate::job::workspace;
use crate::report::Phase;
use crate::restore::Exporter;
use crate::sandbox::{Removal, Sandbox, Sink, StatsWanted};
use crate::scan::{self, RuleTexts, Rules, Walk};
use crate::store::{Baseline, Foreign, History, Modes, RunRecord, Scratch};
use crate::tree::{Omission, RelPath};

/// What a sandbox holds besides its baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SandboxContents {
    Empty,
    /// Files that are not the run's own, and are still to be noted.
    Shared,
    /// Whatever earlier turns left.
    Used,
}

/// What the steps of [`ship`] share.
struct Shipment<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    root: &'a Root,
    scratch: &'a Scratch,
    /// What the sandbox held of the host's files before.
    old: &'a Baseline,
    state: SandboxContents,
}

/// Sends the sandbox what it lacks of the host. Gives the new baseline, and what was left out.
pub(super) fn ship(
    job: &Job,
    record: &RunRecord,
    old: Baseline,
    state: SandboxContents,
) -> Result<(Baseline, Vec<Omission>)> {
    let root = workspace::open(&job.dir.store, &record.workspace)?;
    let scratch = job.dir.store.scratch()?;
    let shipment = Shipment { job, record, root: &root, scratch: &scratch, old: &old, state };
    let mut new = old.clone();
    new.details.epoch += 1;
    let shell = job.shell(record, new.details.epoch)?;
    let mut sandbox = shell.open(&scratch);

    let lock = workspace::lock(job, &root, Access::Shared, record.settings.lock_wait())?;
    let (walk, repos) = shipment.scan_host(&mut new)?;
    let difference = Difference::between(&walk, &old.tree);
    let histories = Histories::choose(job, record, &root, &repos, &old.details.repos)?;
    new.details.repos = histories.baselines();

    let outcomes = shipment.send(&*sandbox, &difference, &histories, lock)?;
    let upload = Upload::record(&difference, outcomes, &walk, &mut new);
    let survey = shipment.survey(&mut *sandbox, &upload, &histories, &new)?;
    upload.confirm(&survey, &mut new)?;

    if !histories.are_current() {
        shipment.send_indexes(&histories, &new, &survey)?;
    }
    if state != SandboxContents::Used {
        note_lost_and_found(&survey, &mut new);
    }
    if state == SandboxContents::Shared {
        shipment.note_foreign_files(&mut new)?;
    }
    Ok((new, upload.left_out))
}

impl<'a> Shipment<'a> {
    /// Walks the workspace. Notes in `new` the rules that applied, and the folders that never travel.
    fn scan_host(&self, new: &mut Baseline) -> Result<(Walk, HostRepos<'a>)> {
        let _span = debug_span!("scan").entered();
        let scope = &self.record.scope;
        let mut repos = HostRepos::new(self.root, self.old, scope.history, self.job.dir.store.home());
        let mut rules = Rules::new(RuleTexts {
            exclude: scope.exclude.clone(),
            include: scope.include.clone(),
            case: repos.case(),
            ..RuleTexts::default()
        });
        rules.add_outer(RelPath::ROOT, repos.enter_from_above());
        let mut walk = scan::walk(self.root, &RelPath::ROOT, &mut rules, &mut repos, Some(&self.job.control))?;
        // The walk may have listed a Git folder before it met the `.git` file that shows it to be one.
        walk.entries.retain(|(path, _)| !repos.private.iter().any(|private| path.starts_with(private)));

        new.details.private.extend(repos.private.iter().cloned());
        new.details.rules = rules.into_texts();
        new.details.newer_rules = BTreeMap::new();
        Ok((walk, repos))
    }

    /// Sends folders, files and history, and releases `lock` once the host has been read.
    fn send(
        &self,
        sandbox: &dyn Sandbox,
        difference: &Difference,
        histories: &Histories,
        lock: WorkspaceLock,
    ) -> Result<Vec<FileOutcome>> {
        let removal = match self.state {
            SandboxContents::Empty => Removal::default(),
            SandboxContents::Shared | SandboxContents::Used => {
                difference.removal(&self.old.tree, histories.stale_paths())
            }
        };
        let sink = sandbox.sink(removal)?;
        for (path, stat) in &difference.folders {
            // The owner needs full access to a folder in order to fill it.
            sink.folder(path, stat.mode & 0o777 | 0o700)?;
        }
        let base = BaseBytes::new(&self.job.dir, self.scratch);
        let outcomes = self.send_files_and_history(&*sink, &base, difference, histories);
        // The lock goes before a failure is returned, because dropping the sink may wait on the transport.
        drop(lock);
        let outcomes = outcomes?;
        base.finish(&self.job.dir)?;
        debug_span!("deliver").in_scope(|| sink.finish())?;
        Ok(outcomes)
    }

    fn send_files_and_history(
        &self,
        sink: &dyn Sink,
        base: &BaseBytes,
        difference: &Difference,
        histories: &Histories,
    ) -> Result<Vec<FileOutcome>> {
        let _span = debug_span!("copy").entered();
        let total_size = difference.files.iter().map(|(_, stat)| stat.size).sum();
        let meter = self.job.control.meter(Phase::Reading, total_size);
        let sender = FileSender { root: self.root, sink, base, meter: &meter, histories, staged: &self.old.tree };
        sender.send_all(&difference.files, || histories.send(sink, self.scratch))
    }

    /// Asks the sandbox what it now holds.
    fn survey(
        &self,
        sandbox: &mut dyn Sandbox,
        upload: &Upload,
        histories: &Histories,
        new: &Baseline,
    ) -> Result<Survey> {
        let _span = debug_span!("verify_upload").entered();
        // A new index needs the stat of every file, and so does a sandbox that was never listed.
        if !histories.are_current() || self.state != SandboxContents::Used {
            return sandbox.verify_upload(new, StatsWanted::All);
        }
        sandbox.verify_upload(new, StatsWanted::Of(&upload.touched_paths()))
    }

    fn send_indexes(&self, histories: &Histories, new: &Baseline, survey: &Survey) -> Result<()> {
        let _span = debug_span!("index").entered();
        let shell = self.job.shell(self.record, new.details.epoch)?;
        let sandbox = shell.open(self.scratch);
        let sink = sandbox.sink(Removal::default())?;
        histories.send_indexes(&*sink, &new.tree, &survey.findings.entries)?;
        if new.details.volume.modes == Modes::Fixed {
            histories.turn_off_file_modes(&*sink)?;
        }
        sink.finish()
    }

    /// Notes what the sandbox's folder held before staging, so that it never comes back.
    fn note_foreign_files(&self, new: &mut Baseline) -> Result<()> {
        let mut files_only = self.record.clone();
        files_only.scope.history = History::None;
        let mut foreign = Exporter::new(self.job, &files_only, self.root, new, self.scratch).unstaged()?;
        let is_our_git_folder =
            |path: &RelPath| path.name() == b".git" && new.details.repos.contains_key(&path.parent());
        foreign.retain(|path, _| !is_our_git_folder(path));
        new.details.foreign = foreign;
        Ok(())
    }
}

/// A sandbox at the top of a volume has the file system's own `lost+found`, which is not the sandbox's work.
fn note_lost_and_found(survey: &Survey, baseline: &mut Baseline) {
    let path = RelPath::ROOT.join("lost+found");
    if survey.findings.entries.contains_key(&path) && baseline.tree.get(&path).is_none() {
        baseline.details.foreign.insert(path, Foreign::Unopened);
    }
}
