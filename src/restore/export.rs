//! One export from a run's sandbox, or from the download that stands in for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use crate::disk::{Root, if_present};
use crate::error::{AtStep, Code, Error, IoContext, Reason, Result, Step};
use crate::intake::{Downloaded, HalfRevised, Intake, OnChangingFile};
use crate::job::Job;
use crate::store::{Baseline, Foreign, Marker, RunRecord, Saved, Scratch};
use crate::tree::RelPath;

pub(crate) struct Exporter<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    root: &'a Root,
    baseline: &'a Baseline,
    scratch: &'a Scratch,
    pub(super) attempt: u32,
    pub(super) on_changing_file: OnChangingFile,
    /// The bytes that have come so far, also if the export fails.
    pub(crate) received: u64,
}

fn may_be_due_to_a_path(error: &Error) -> bool {
    error.code() == Code::RestoreUnsafeArchive || matches!(error.reason(), Reason::DiskFull | Reason::StillChanging)
}

impl<'a> Exporter<'a> {
    pub(crate) fn new(
        job: &'a Job,
        record: &'a RunRecord,
        root: &'a Root,
        baseline: &'a Baseline,
        scratch: &'a Scratch,
    ) -> Self {
        let attempt = job.attempt;
        Self { job, record, root, baseline, scratch, attempt, on_changing_file: OnChangingFile::Skip, received: 0 }
    }

    fn intake<'b>(&self, skip: &'b [RelPath]) -> Intake<'b>
    where
        'a: 'b,
    {
        let settings = &self.record.settings;
        Intake {
            dir: &self.job.dir,
            workspace: self.root,
            baseline: self.baseline,
            history: self.record.scope.history,
            scratch: self.scratch,
            limits: &settings.limits,
            control: &self.job.control,
            idle: settings.idle_wait(),
            skip,
            bundle: settings.download.bundle.as_deref(),
            on_changing_file: self.on_changing_file,
            half_revised: None,
        }
    }

    /// Gives the result, and the folder in the scratch folder that holds its content.
    pub(crate) fn export(&mut self) -> Result<(Saved, PathBuf)> {
        let _span = tracing::debug_span!("export").entered();
        let _timing = self.job.control.timing(Step::WorkspaceTransfer);
        let record = self.record;
        let skip = record.settings.path_choice()?.skip;
        let has_met_limit = record.failures.contains(&Code::RestoreUnsafeArchive);
        if skip.is_empty() || has_met_limit || record.settings.download.is_read_once() {
            return self.export_without(&skip);
        }
        // The skipped paths are saved too, so that they outlive the sandbox, unless they are what makes the export fail.
        match self.export_without(&[]) {
            Err(error) if may_be_due_to_a_path(&error) => {
                let folder = self.intake(&[]).folder();
                if_present(self.root.disk().remove_tree(&folder)).doing("remove", &folder)?;
                self.export_without(&skip)
            }
            exported => exported,
        }
    }

    fn export_without(&mut self, skip: &[RelPath]) -> Result<(Saved, PathBuf)> {
        let record = self.record;
        let half_revised = self.half_revised()?;
        let intake = Intake { half_revised: half_revised.as_ref(), ..self.intake(skip) };
        if let Some(Ok(bundle)) = intake.bundle.map(Path::metadata) {
            self.add_downloaded(bundle.len());
        }
        let saved = match &record.settings.download.archive {
            Some(archive) => self.read_archive(&intake, archive),
            None => self.read_sandbox(&intake),
        };
        Ok((saved.at(Step::WorkspaceExtract)?, intake.folder()))
    }

    fn add_downloaded(&mut self, bytes: u64) {
        self.received += bytes;
        self.job.control.tally.add_received(bytes);
    }

    fn half_revised(&self) -> Result<Option<HalfRevised>> {
        if !self.record.is_half_revised {
            return Ok(None);
        }
        let dir = &self.job.dir;
        Ok(Some(HalfRevised { notes: dir.revise_notes(self.record)?, contents: dir.base_packs()? }))
    }

    fn read_archive(&mut self, intake: &Intake, archive: &Path) -> Result<Saved> {
        let settings = &self.record.settings;
        let marker = Marker::new(self.record, self.baseline.details.epoch);
        let (mut source, size) = Downloaded::open(archive, &settings.download, &marker, intake)?;
        self.add_downloaded(size);
        intake.export(&mut source)
    }

    fn read_sandbox(&mut self, intake: &Intake) -> Result<Saved> {
        let mut shell = self.job.shell(self.record, self.baseline.details.epoch).at(Step::WorkspaceTransfer)?;
        shell.channel.attempt = self.attempt;
        let saved = intake.export(&mut *shell.open(self.scratch));
        self.received += shell.channel.received.load(Relaxed);
        saved
    }

    /// What the sandbox holds besides its baseline. No content is read.
    pub(crate) fn unstaged(&self) -> Result<BTreeMap<RelPath, Foreign>> {
        let shell = self.job.shell(self.record, self.baseline.details.epoch)?;
        let intake = Intake { bundle: None, ..self.intake(&[]) };
        Ok(intake.sift(&mut *shell.open(self.scratch))?.unstaged)
    }
}
