//! Giving the workspace's repositories the commits and refs that an imported run had in the old ones.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use crate::control::{Control, random_name};
use crate::disk::Root;
use crate::engine::export::left_behind;
use crate::error::{Code, Error, IoContext, Reason, Result};
use crate::git::{Borrowed, Repo, check_saved_objects, is_obstructed, packs_in};
use crate::intake::check_pack;
use crate::limits::Limits;
use crate::report::Warning;
use crate::store::transfer::{Arrival, CarriedRepo};
use crate::store::{RunId, RunRecord, Scratch, own_refs};
use crate::tree::{ObjectFormat, RelPath};

/// Measures every Git pack in the file, and checks those of the saved results as when they left the sandbox.
pub(super) fn check_packs(arrival: &Arrival, limits: &Limits, control: &Control) -> Result<()> {
    let measure = |folder: &Path, format: ObjectFormat| {
        packs_in(folder).iter().try_for_each(|pack| {
            let file = File::open(pack).doing("read", pack)?;
            check_pack(BufReader::with_capacity(1 << 16, control.reading(file)), format, limits).map(drop)
        })
    };
    for (number, carried) in arrival.repos.iter().enumerate() {
        measure(&arrival.commits_path(number), carried.format)?;
    }
    for name in arrival.result_names() {
        for repo in arrival.dir.result(name)?.repos {
            let Some(objects) = repo.objects.map(|objects| arrival.dir.result_path(name).join(objects)) else {
                continue;
            };
            measure(&objects.join("pack"), repo.format)?;
            check_saved_objects(&objects, repo.format, &spare_folder(&arrival.scratch))?;
        }
    }
    Ok(())
}

fn spare_folder(scratch: &Scratch) -> PathBuf {
    scratch.path().join(format!("objects-{}", random_name(8)))
}

/// The file's repositories, as one workspace has them.
pub(super) struct Repos<'a> {
    found: Vec<Found<'a>>,
    missing: Vec<&'a RelPath>,
}

struct Found<'a> {
    carried: &'a CarriedRepo,
    work_dir: PathBuf,
    repo: Repo,
    borrowed: Borrowed,
}

impl<'a> Repos<'a> {
    /// Changes none of them.
    pub(super) fn open(arrival: &'a Arrival, root: &Root, control: &Control) -> Result<Self> {
        let mut all = Self { found: Vec::new(), missing: Vec::new() };
        for (number, carried) in arrival.repos.iter().enumerate() {
            let Some(repo) = Repo::open_in(root, &carried.path)?.filter(|repo| repo.object_format() == carried.format)
            else {
                all.missing.push(&carried.path);
                continue;
            };
            let repo = repo.watched(control);
            let borrowed = repo.borrow_packs(&arrival.commits_path(number), &spare_folder(&arrival.scratch))?;
            all.found.push(Found { carried, work_dir: root.path().join(carried.path.as_path()), repo, borrowed });
        }
        Ok(all)
    }

    /// A nested repository, such as a library, may be part of any project.
    pub(super) fn share_history(&self) -> bool {
        self.found.iter().any(|found| found.carried.path.is_root() && found.borrowed.shares_history)
    }

    /// The workspace's own repository, with the file's objects in view.
    pub(super) fn top(&self) -> Option<&Repo> {
        self.found.iter().find(|found| found.carried.path.is_root()).map(|found| &found.repo)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.found.iter().try_for_each(Found::check)?;
        self.found.iter().filter(|found| !found.carried.path.is_root()).try_for_each(Found::check_has_staged_commits)
    }

    pub(super) fn warnings(&self, run: &RunId) -> Vec<Warning> {
        let warn = |path: &&RelPath| {
            let cause =
                format!("The workspace has no repository at {path}, so the run's commits for it stay in the file.");
            let next =
                format!("To have them, set it up, run `copyback discard {run} --exported FILE`, and import again.");
            left_behind(format!("{cause} {next}"))
        };
        self.missing.iter().map(warn).collect()
    }

    /// Stores the objects and the refs, and notes the repositories in `record`.
    pub(super) fn install(&self, record: &mut RunRecord, scratch: &Scratch) -> Result<()> {
        for found in &self.found {
            found.install(&record.id, scratch)?;
            own_refs::note_pinned(record, &found.work_dir);
        }
        Ok(())
    }
}

impl Found<'_> {
    fn check(&self) -> Result<()> {
        let mut targets = self.carried.kept.values().chain(&self.carried.pins);
        let checked =
            self.repo.check_borrowed(&self.borrowed).and_then(|()| targets.try_for_each(|id| self.repo.require(*id)));
        checked.map_err(|error| {
            if error.reason() != Reason::MissingPrerequisite {
                return error;
            }
            let folder: PathBuf = self.work_dir.components().collect();
            let cause = format!("the repository at {} lacks pushed commits that the run builds on", folder.display());
            let next = "run `git fetch` there (with --unshallow in a shallow clone), and import again";
            let message = format!("{cause}; nothing was changed, so {next}");
            Error::new(Reason::MissingPrerequisite, message).with_code(Code::BadWorkspace).caused_by(error)
        })
    }

    /// In a nested repository, a restore would take staged commits that are missing for dropped, and revert them.
    fn check_has_staged_commits(&self) -> Result<()> {
        let Some(tip) = self.carried.checked_out.iter().find(|tip| self.borrowed.new.contains(tip)) else {
            return Ok(());
        };
        let cause = format!("the nested repository {} lacks the commit {tip}, which was staged", self.carried.path);
        let next = "push it from the old workspace, check it out here, and import again";
        let message = format!("{cause}; nothing was changed, so {next}");
        Err(Error::new(Reason::MissingPrerequisite, message).with_code(Code::BadWorkspace))
    }

    fn install(&self, run: &RunId, scratch: &Scratch) -> Result<()> {
        let Self { carried, repo, borrowed, .. } = self;
        let new_tips = carried.tips.intersection(&borrowed.new).copied().collect();
        repo.persist(&new_tips, scratch.path())?;
        own_refs::note_sharer(repo, run)?;
        let mut pins = carried.pins.clone();
        // The old repository had branches and reflogs that kept these from being pruned.
        pins.extend(new_tips.into_iter().filter(|id| repo.is_commit(*id)));
        let existing = repo.refs(&own_refs::kept_prefix(run))?;
        let mut kept = BTreeMap::new();
        for (name, id) in &carried.kept {
            // Another state folder's run may have the name, and commits that nothing else leads to.
            if is_obstructed(&existing, name) || existing.get(name).is_some_and(|target| target != id) {
                pins.insert(*id);
            } else {
                kept.insert(name.to_string(), *id);
            }
        }
        repo.set_own_refs(kept)?;
        own_refs::pin_all(repo, run, &pins)
    }
}
