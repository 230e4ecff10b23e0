//! Checking each name and path in a run that came from elsewhere, as those of an archive are checked.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::container::{damaged, unsafe_content};
use super::{CarriedRepo, is_plain_name};
use crate::apply::{RefTarget, RepoEdit, Transaction, is_ref_name};
use crate::error::Result;
use crate::git::RepoBaseline;
use crate::limits::Limits;
use crate::store::{Baseline, Listing, RunDir, RunRecord, Saved, is_variable_name, own_refs};
use crate::tree::{Entry, RelPath, is_reserved, printable};

/// A scratch sandbox is named after the start of the token.
const SHORTEST_TOKEN: usize = 6;

pub(super) struct Vetting<'a> {
    pub(super) file: &'a Path,
    pub(super) limits: &'a Limits,
}

impl Vetting<'_> {
    /// The names that the record gives are checked before any is opened.
    pub(super) fn check_run(&self, dir: &RunDir, record: &RunRecord) -> Result<()> {
        self.check_record(record)?;
        for number in record.all_baselines() {
            self.check_baseline(&dir.baseline(number)?)?;
        }
        for result in record.all_results() {
            self.check_result(&dir.result(&result.name)?)?;
        }
        for apply in &record.applies {
            self.check_undo_data(&dir.applied(&apply.name)?.transaction)?;
        }
        let sent = dir.sent_notes(record.baseline)?;
        for (folder, repos) in &sent.repos {
            repos.iter().try_for_each(|repo| self.check_repo(folder, repo))?;
        }
        let revised = dir.revise_notes(record)?;
        revised.repos.keys().try_for_each(|folder| self.check_folder(folder))?;
        dir.scope_notes()?;
        sent.paths.keys().chain(revised.paths.keys()).try_for_each(|path| self.check_path(path))
    }

    pub(super) fn check_carried(&self, record: &RunRecord, repo: &CarriedRepo) -> Result<()> {
        self.check_folder(&repo.path)?;
        let prefix = own_refs::kept_prefix(&record.id);
        for name in repo.kept.keys().map(|name| name.as_str()) {
            self.require(name.starts_with(&prefix), "the ref", name.as_bytes())?;
        }
        let mut ids = repo.kept.values().chain(&repo.pins).chain(&repo.checked_out).chain(&repo.tips);
        if ids.all(|id| id.format() == repo.format) { Ok(()) } else { Err(damaged(self.file)) }
    }

    fn check_record(&self, record: &RunRecord) -> Result<()> {
        let token = &record.sandbox.token;
        if record.mark.is_some() || token.len() < SHORTEST_TOKEN {
            return Err(damaged(self.file));
        }
        let tokens = record.invocation.iter().map(|invocation| &invocation.token).chain([token]);
        let results = record.all_results().map(|result| &result.name);
        let applies = record.applies.iter().map(|apply| &apply.name);
        tokens.chain(results).chain(applies).try_for_each(|name| self.check_name(name))?;
        for name in record.scope.variables.keys() {
            self.require(is_variable_name(name), "the variable", name.as_bytes())?;
        }
        for path in record.scope.subfolder.iter().chain(&record.kept_files).chain(&record.revised_skip) {
            let bytes = path.as_os_str().as_bytes();
            self.require(RelPath::normalize(bytes).is_ok(), "the path", bytes)?;
        }
        Ok(())
    }

    fn check_baseline(&self, baseline: &Baseline) -> Result<()> {
        // A manifest's rows are not checked when it is read.
        for (bytes, _) in baseline.tree.iter() {
            self.check_path(&RelPath::new(bytes).map_err(|_| self.refusal("the path", bytes))?)?;
        }
        let details = &baseline.details;
        details.repos.iter().try_for_each(|(folder, repo)| self.check_repo(folder, repo))?;
        let handed_back = details.handback.merges.values().flat_map(|merge| merge.earlier.keys());
        let turns = details.turns.filled.iter().chain(&details.turns.in_working_files);
        let earlier = turns.flat_map(|earlier| earlier.files.keys());
        let mut paths = earlier.chain(handed_back).chain(details.handback.unmarked.keys()).chain(&details.copied_in);
        paths.try_for_each(|path| self.check_path(path))?;
        self.check_listing(details.listing.as_ref())
    }

    fn check_repo(&self, folder: &RelPath, repo: &RepoBaseline) -> Result<()> {
        for path in repo.settings.keys() {
            self.require(RelPath::new(path.as_bytes()).is_ok(), "the path", path.as_bytes())?;
        }
        self.check_folder(folder)
    }

    fn check_result(&self, saved: &Saved) -> Result<()> {
        saved.changes.iter().try_for_each(|change| self.check_path(&change.path))?;
        for repo in &saved.repos {
            self.check_folder(&repo.path)?;
            repo.objects.iter().try_for_each(|name| self.check_name(name))?;
        }
        self.check_listing(saved.listing.as_ref())
    }

    fn check_undo_data(&self, done: &Transaction) -> Result<()> {
        for change in &done.changes {
            // A restore may make a repository, which its undo removes. An undo never puts a file into one.
            if matches!(change.old, None | Some(Entry::Dir)) {
                self.limits.check_path(&change.path)?;
            } else {
                self.check_path(&change.path)?;
            }
        }
        done.repos.iter().try_for_each(|edit| self.check_repo_edit(edit))
    }

    /// Its Git folders go unchecked, because `undo` finds them anew.
    fn check_repo_edit(&self, edit: &RepoEdit) -> Result<()> {
        self.check_folder(&edit.work_dir)?;
        for edit in &edit.refs {
            self.require(is_ref_name(&edit.name), "the ref", &edit.name)?;
            for target in [&edit.old, &edit.new] {
                if let Some(RefTarget::Branch(name)) = target {
                    self.require(is_ref_name(name), "the ref", name)?;
                }
            }
        }
        Ok(())
    }

    fn check_listing(&self, listing: Option<&Listing>) -> Result<()> {
        listing.map_or(Ok(()), |listing| self.check_name(&listing.name))
    }

    fn check_name(&self, name: &str) -> Result<()> {
        self.require(is_plain_name(name), "the name", name.as_bytes())
    }

    fn check_path(&self, path: &RelPath) -> Result<()> {
        self.require(!path.is_root(), "the path", b".")?;
        self.check_folder(path)
    }

    fn check_folder(&self, path: &RelPath) -> Result<()> {
        self.limits.check_path(path)?;
        self.require(!path.names().any(is_reserved), "the path", path.as_bytes())
    }

    fn require(&self, is_safe: bool, kind: &str, bytes: &[u8]) -> Result<()> {
        if is_safe { Ok(()) } else { Err(self.refusal(kind, bytes)) }
    }

    fn refusal(&self, kind: &str, bytes: &[u8]) -> crate::error::Error {
        unsafe_content(self.file, &format!("{kind} `{}`", printable(bytes)))
    }
}
