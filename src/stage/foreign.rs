//! Noting what a sandbox's folder holds of its own, so that it never comes back.

use std::collections::BTreeMap;

use crate::disk::Root;
use crate::error::Result;
use crate::intake::Survey;
use crate::job::Job;
use crate::restore::Exporter;
use crate::scan::{Rules, Standing};
use crate::store::{Baseline, Foreign, History, RunRecord, Scratch};
use crate::tree::{Entry, RelPath};

/// Lists the paths in a sandbox that its baseline lacks.
pub(super) struct ForeignFinder<'a> {
    pub(super) job: &'a Job,
    pub(super) record: &'a RunRecord,
    pub(super) root: &'a Root,
    pub(super) scratch: &'a Scratch,
}

impl ForeignFinder<'_> {
    pub(super) fn unstaged(&self, baseline: &Baseline) -> Result<BTreeMap<RelPath, Foreign>> {
        let mut files_only = self.record.clone();
        files_only.scope.history = History::None;
        Exporter::new(self.job, &files_only, self.root, baseline, self.scratch).unstaged()
    }

    /// Notes all that the folder held before staging.
    pub(super) fn note_all(&self, baseline: &mut Baseline) -> Result<()> {
        let mut foreign = self.unstaged(baseline)?;
        foreign.retain(|path, _| !is_our_git_folder(path, baseline));
        baseline.details.foreign = foreign;
        Ok(())
    }

    /// Notes path by path the unopened folders that are no longer ignored, so that new work in them comes back.
    pub(super) fn open_staged_folders(&self, baseline: &mut Baseline) -> Result<()> {
        let unopened = baseline.details.foreign.iter().filter(|(_, foreign)| **foreign == Foreign::Unopened);
        let mut folders: Vec<_> = unopened.map(|(path, _)| path.clone()).collect();
        folders.retain(|folder| baseline.tree.entry(folder) == Some(Entry::Dir));
        if !folders.is_empty() {
            let rules = Rules::new(baseline.details.rules.clone());
            folders.retain(|folder| rules.standing_within_repository(folder, true) != Standing::Ignored);
        }
        if folders.is_empty() {
            return Ok(());
        }
        baseline.details.foreign.retain(|path, _| !folders.contains(path));
        let mut foreign = self.unstaged(baseline)?;
        foreign.retain(|path, _| folders.iter().any(|folder| path.starts_with(folder)));
        foreign.retain(|path, _| !is_our_git_folder(path, baseline));
        baseline.details.foreign.append(&mut foreign);
        Ok(())
    }
}

fn is_our_git_folder(path: &RelPath, baseline: &Baseline) -> bool {
    path.name() == b".git" && baseline.details.repos.contains_key(&path.parent())
}

/// A sandbox at the top of a volume has the file system's own `lost+found`, which is not the sandbox's work.
pub(super) fn note_lost_and_found(survey: &Survey, baseline: &mut Baseline) {
    let path = RelPath::ROOT.join("lost+found");
    if survey.findings.entries.contains_key(&path) && baseline.tree.get(&path).is_none() {
        baseline.details.foreign.insert(path, Foreign::Unopened);
    }
}
