//! From a saved result and the host as it is now to one transaction.
//!
//! [`Planning::plan_for_working_files`] names the steps. Nothing here changes the host's files, refs or index.

mod admit;
mod blob_ids;
mod branch;
mod busy;
mod checkout;
mod commit_hooks;
mod contents;
mod conversion;
mod databases;
mod files;
mod filtered;
mod git_folders;
mod git_merge;
mod inherited;
mod integrate;
mod join;
mod landing;
mod lfs;
mod linear;
mod new_repo;
mod overrides;
mod partial;
mod rebase;
mod refs;
mod repos;
mod rescue;
mod result_commit;
mod revision;
mod signer;
mod summary;
mod swept;
mod trees;
mod unfinished;
mod unmerged;
mod waiting_commit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::apply::RepoEdit;
use crate::control::Control;
use crate::disk::Root;
use crate::error::{AtStep, Error, Reason, Result, Step};
use crate::git::Repo;
use crate::intake::RESULT_BLOBS;
use crate::merge::{self, ConflictKind, PathConflict, Plan, Policy};
use crate::store::{Baseline, RepoResult, RunDir, RunRecord, Saved, Summary};
use crate::tree::{Change, Entry, RelPath, SkipReason, Snapshot};
pub(crate) use admit::covers;
use branch::BranchPlan;
pub(crate) use branch::needs_git;
pub(crate) use contents::Contents;
use databases::Databases;
pub(crate) use databases::live_logs;
pub(crate) use files::WorkingFiles;
use integrate::RepoPlan;
pub(crate) use partial::are_commits_left_out;
use rescue::Rescue;
pub(crate) use revision::{HostCommits, Measured, SandboxMerge, unstamped};
use signer::Signer;
pub(crate) use summary::{describe, file_changes};

/// Paths that keep their old baseline entry, and why.
type Withheld = BTreeMap<RelPath, SkipReason>;

/// A saved result, opened beside the workspace that it is for.
pub(crate) struct Planning<'a> {
    pub(crate) dir: &'a RunDir,
    pub(crate) record: &'a RunRecord,
    pub(crate) root: &'a Root,
    pub(crate) baseline: &'a Baseline,
    pub(crate) saved: &'a Saved,
    /// Where the result's content and objects are.
    pub(crate) folder: &'a Path,
    pub(crate) scratch: &'a Path,
}

/// What a restore would do.
pub(crate) struct Planned {
    /// The changes to the working files or, if there is a `branch`, to its tree.
    pub(crate) files: Plan,
    pub(crate) repos: BTreeMap<RelPath, RepoPlan>,
    pub(crate) withheld: Withheld,
    pub(crate) summary: Summary,
    /// Whether a policy dropped content that is in no commit.
    pub(crate) overrode: bool,
    pub(crate) rescue: Rescue,
    /// `None` if the work lands in the working files.
    pub(crate) branch: Option<BranchPlan>,
}

/// A plan whose working files are still to be merged. Each repository adds to it.
#[derive(Default)]
struct Draft<'a> {
    /// The sandbox's changes that go to the host's working files.
    changes: Vec<Change>,
    withheld: Withheld,
    repos: BTreeMap<RelPath, RepoPlan>,
    /// The repositories that the sandbox created.
    new_repos: Vec<&'a RepoResult>,
    /// Uncommitted work that the sandbox did on a branch that the host is not on.
    on_other_branch: Vec<RelPath>,
    /// The tree that `changes` are measured from, if that is not the baseline's.
    base: Option<Snapshot>,
}

impl<'a> Planning<'a> {
    /// Reads the host, and writes nothing there.
    pub(crate) fn plan(&self, contents: &Contents) -> Result<Planned> {
        self.plan_revised(contents, None)
    }

    /// As [`Self::plan`], but has the host's Git sign the commits that the plan makes, where its settings ask for that.
    pub(crate) fn plan_to_apply(&self, contents: &Contents, control: &Control) -> Result<Planned> {
        let planned = self.plan(contents)?;
        // A signer may want a person's attention, so it is not asked for a plan that will be held.
        if planned.check().is_err() || !planned.repos.values().any(|plan| plan.wants_signature) {
            return Ok(planned);
        }
        self.plan_revised(contents, Some(&Signer::new(control, self.scratch)))
    }

    fn plan_with(&self, contents: &Contents, signer: Option<&Signer>) -> Result<Planned> {
        if let Some(name) = &self.record.settings.branch {
            return self.plan_for_branch(name, contents, signer).at(Step::GitIntegration);
        }
        let Some(earlier) = &self.baseline.details.turns.in_working_files else {
            return self.plan_for_working_files(contents, signer);
        };
        self.measured_from(earlier, contents)?.within(self).plan_for_working_files(contents, signer)
    }

    fn plan_for_working_files(&self, contents: &Contents, signer: Option<&Signer>) -> Result<Planned> {
        let choices = self.record.settings.choices(&self.record.id)?;
        let mut sides = self.working_files(&self.baseline.tree, contents);
        let (changes, withheld) = self.admissible(&sides).at(Step::DirectoryMerge)?;
        let mut draft = Draft { changes, withheld, ..Draft::default() };
        self.leave_out_commits(contents, &mut draft.withheld).at(Step::GitIntegration)?;

        self.plan_repos(&mut draft, &choices, &sides, contents, signer).at(Step::GitIntegration)?;
        let other_base = draft.base.take();
        if let Some(base) = &other_base {
            sides = self.working_files(base, contents);
        }
        sides.read_ahead(&draft.changes);
        let busy = self.busy_repos(&draft.changes, &choices, contents);
        let databases = Databases { root: self.root, sides: &sides, contents, choices: &choices };
        let mut files = draft.merge_files(&databases).at(Step::DirectoryMerge)?;
        files.conflicts.splice(0..0, busy);
        // Commits and the host's renames can lead to paths that the result's own changes do not name.
        admit::withhold_git_settings(&mut files.changes, &sides, &mut draft.withheld).at(Step::DirectoryMerge)?;
        self.withhold_missing_lfs(contents, &mut draft.withheld);
        self.show_files_to_git(&files, &mut draft.repos, &sides, contents).at(Step::GitIntegration)?;

        let overrode = draft.repos.values().any(|plan| plan.overrides)
            || files.conflicts.iter().any(|conflict| self.drops_uncommitted(conflict, &sides, contents));
        let rescue = self.find_rescue(&files, &draft.repos, &sides, contents).at(Step::DirectoryMerge)?;
        let summary = self.summarize(&files, &draft, &rescue, contents, signer)?;
        Ok(Planned { files, repos: draft.repos, withheld: draft.withheld, summary, overrode, rescue, branch: None })
    }

    fn summarize(
        &self,
        files: &Plan,
        draft: &Draft,
        rescue: &Rescue,
        contents: &Contents,
        signer: Option<&Signer>,
    ) -> Result<Summary> {
        let mut summary = summary::summarize(self.saved, files, draft);
        summary.warnings.extend(rescue.warning(&self.record.id));
        summary.warnings.extend(self.unfiltered_warning(contents)?);
        summary.warnings.extend(self.swept_in_warning(contents)?);
        summary.warnings.extend(self.committed_copies_warning(contents)?);
        summary.warnings.extend(self.hooks_warning(contents));
        summary.warnings.extend(self.partial_clone_warning(contents));
        summary.warnings.extend(signer.and_then(Signer::warning));
        Ok(summary)
    }

    /// Opens every place that the plan's bytes can come from.
    pub(crate) fn contents(&self) -> Result<Contents<'a>> {
        let repos = self.open_host_repos()?;
        let packs = [self.folder.join(RESULT_BLOBS)];
        Contents::new(self.dir, self.root, packs, repos, &self.record.settings.limits)
    }

    /// Opens the host's repositories that the baseline or the result names, each with the result's objects in view.
    fn open_host_repos(&self) -> Result<BTreeMap<RelPath, Repo>> {
        let in_result = self.saved.repos.iter().map(|result| &result.path);
        let folders: BTreeSet<_> = self.baseline.details.repos.keys().chain(in_result).collect();
        let mut repos = BTreeMap::new();
        for folder in folders {
            if let Some(repo) = Repo::open_in(self.root, folder)? {
                repos.insert(folder.clone(), repo);
            }
        }
        for result in &self.saved.repos {
            if let Some(repo) = repos.get(&result.path)
                && let Some(objects) = &result.objects
            {
                repo.borrow_objects(&self.folder.join(objects))?;
            }
        }
        Ok(repos)
    }

    /// What the sandbox holds at `path`.
    fn in_sandbox(&self, path: &RelPath) -> Option<Entry> {
        self.saved.change_at(path).map_or_else(|| self.baseline.tree.entry(path), |change| change.new)
    }

    fn working_files<'b>(&'b self, base: &'b Snapshot, contents: &'b Contents) -> WorkingFiles<'b> {
        WorkingFiles::new(self.root, base, &self.baseline.details.rules, contents)
    }
}

impl Draft<'_> {
    fn merge_files(&mut self, databases: &Databases) -> Result<Plan> {
        let _span = tracing::debug_span!("directory_merge").entered();
        let Databases { sides, choices, .. } = *databases;
        let in_databases = databases.settle(&mut self.changes)?;
        let mut files = merge::plan(&self.changes, sides, choices)?;
        databases.settle_renamed(&mut files, &self.changes)?;
        files.conflicts.extend(in_databases);
        let on_other_branch = self.on_other_branch.iter().map(|path| PathConflict {
            path: path.clone(),
            kind: ConflictKind::OtherBranch,
            policy: choices.policy_for(path),
        });
        // These go first, because the first conflict at a path is the one that is reported.
        files.conflicts.splice(0..0, on_other_branch);
        Ok(files)
    }
}

impl Planned {
    /// What the transaction does to the working files.
    pub(crate) fn working_changes(&self) -> Vec<Change> {
        if self.branch.is_some() { Vec::new() } else { self.files.changes.clone() }
    }

    /// The edits of the repositories whose refs or index change.
    pub(crate) fn edits(&self) -> Vec<RepoEdit> {
        let edits = self.repos.values().map(|plan| &plan.edit);
        edits.filter(|edit| !edit.refs.is_empty() || edit.changes_index()).cloned().collect()
    }

    /// Fails if a conflict is open.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(branch) = &self.branch {
            let in_repos = self.repos.values().flat_map(|plan| &plan.conflicts);
            return branch.check(in_repos.chain(&self.files.conflicts));
        }
        refuse_open_conflicts(&self.files.conflicts, Step::DirectoryMerge)?;
        for plan in self.repos.values() {
            refuse_open_conflicts(&plan.conflicts, Step::GitIntegration)?;
        }
        Ok(())
    }
}

/// The innermost of the `folders` that `path` lies below.
fn innermost<'a, T>(folders: &'a BTreeMap<RelPath, T>, path: &RelPath) -> Option<(&'a RelPath, &'a T)> {
    path.ancestors().rev().chain([RelPath::ROOT]).find_map(|folder| folders.get_key_value(&folder))
}

fn refuse_open_conflicts(conflicts: &[PathConflict], step: Step) -> Result<()> {
    let Some(open) = conflicts.iter().find(|conflict| conflict.policy == Policy::Hold) else { return Ok(()) };
    let message = format!("host and sandbox conflict at {} ({}); choose with --on-conflict", open.path, open.kind);
    Err(Error::new(Reason::Conflict, message).at(step))
}
