//! Landing part of a result: which files and commits the caller's choice of paths leaves out.

use std::collections::BTreeSet;

use super::{Contents, Planning, Withheld, covers};
use crate::error::{Error, Reason, Result};
use crate::git::Repo;
use crate::merge::{Sides, find_renames};
use crate::store::{PathChoice, RepoResult};
use crate::tree::{Change, Entry, RelPath, SkipReason};

impl Planning<'_> {
    /// The changed paths that the caller leaves out.
    pub(super) fn left_out_files(&self, sides: &dyn Sides) -> Result<Withheld> {
        let choice = self.record.settings.path_choice()?;
        let mut withheld = Withheld::new();
        if choice.is_everything() {
            return Ok(withheld);
        }
        let changes = &self.saved.changes;
        for change in changes {
            leave_out(&choice, &change.path, &mut withheld);
        }
        // Without its new name, the removal of a renamed file would take the content out of the workspace.
        for (from, (to, _)) in find_renames(sides, changes, |from| !choice.leaves_out(from))? {
            if choice.leaves_out(&to) && !choice.leaves_out(&from) {
                withheld.insert(from, SkipReason::Requested);
            }
        }
        leave_out_emptied_folders(changes, &mut withheld);
        Ok(withheld)
    }

    /// Leaves out all the commits of each repository in which one touches a path that is left out.
    pub(crate) fn leave_out_commits(&self, contents: &Contents, withheld: &mut Withheld) -> Result<()> {
        let choice = self.record.settings.path_choice()?;
        if choice.is_everything() {
            return Ok(());
        }
        let mut results: Vec<_> = self.saved.repos.iter().filter(|repo| repo.has_moved_from(self.baseline)).collect();
        // An outer commit must not point to an inner one that stays behind, so the inner repositories come first.
        results.sort_by(|a, b| b.path.cmp(&a.path));
        for result in results {
            let mut stays_behind = choice.leaves_out(&result.path);
            for path in self.committed_paths(result, contents)? {
                leave_out(&choice, &path, withheld);
                stays_behind |= is_requested(withheld, &path) || choice.leaves_out(&path);
                stays_behind |= are_commits_left_out(withheld, &path);
            }
            if stays_behind && !covers(withheld, &result.path) {
                withheld.insert(result.path.join(".git"), SkipReason::Requested);
            }
        }
        Ok(())
    }

    /// Fails if the result has no work at one of the `named` paths, or if a path is both taken and skipped.
    pub(crate) fn check_named_paths(&self, named: &PathChoice, contents: &Contents) -> Result<()> {
        if named.is_everything() {
            return Ok(());
        }
        let id = &self.record.id;
        let changed = self.paths_with_work(contents)?;
        let has_work = |path: &RelPath| path.is_root() || changed.iter().any(|changed| changed.starts_with(path));
        let is_left_out_anyway =
            |path: &RelPath| self.saved.left_out.keys().any(|other| other.starts_with(path) || path.starts_with(other));
        let skipped = named.skip.iter().filter(|path| !is_left_out_anyway(path));
        if let Some(path) = named.only.iter().chain(skipped).find(|path| !has_work(path)) {
            let next = format!("`copyback diff {id} --stat` lists them");
            return Err(Error::new(
                Reason::BadOption,
                format!("{path} matches none of the changes of run {id}; {next}"),
            ));
        }
        let in_force = self.record.settings.path_choice()?;
        let Some(path) = named.only.iter().find(|path| in_force.leaves_out(path)) else { return Ok(()) };
        let next = format!("`copyback restore {id} --review` forgets an earlier --skip");
        Err(Error::new(Reason::BadOption, format!("{path} is to be taken, but --skip leaves it out; {next}")))
    }

    /// Whether the sandbox changed, committed or left behind anything at or below `path`.
    pub(crate) fn has_work_at(&self, path: &RelPath, contents: &Contents) -> Result<bool> {
        let changed = self.paths_with_work(contents)?;
        Ok(path.is_root() || changed.iter().chain(self.saved.left_out.keys()).any(|other| other.starts_with(path)))
    }

    fn paths_with_work(&self, contents: &Contents) -> Result<BTreeSet<RelPath>> {
        let mut paths: BTreeSet<_> = self.saved.changes.iter().map(|change| change.path.clone()).collect();
        for result in self.saved.repos.iter().filter(|repo| repo.has_moved_from(self.baseline)) {
            paths.extend(self.committed_paths(result, contents)?);
            paths.insert(result.path.clone());
        }
        Ok(paths)
    }

    /// The files that any new commit changes, or that differ between the staged checkout and the sandbox's.
    fn committed_paths(&self, result: &RepoResult, contents: &Contents) -> Result<BTreeSet<RelPath>> {
        let limits = &self.record.settings.limits;
        let staged = self.baseline.details.repos.get(&result.path).and_then(|repo| repo.state.head.commit);
        let changes = self.read_repo(result, contents, |repo| {
            let mut changes = Vec::new();
            for commit in &result.inspection.commits {
                changes.extend(repo.changed_by(*commit, limits)?);
            }
            let [old, new] = [staged, result.state.head.commit].map(|commit| commit.filter(|id| repo.has(*id)));
            if old.is_some() && new.is_some() {
                changes.extend(repo.diff_commits(old, new, limits)?);
            }
            Ok(changes)
        })?;
        let is_file = |change: &&Change| [change.old, change.new].iter().flatten().any(|entry| *entry != Entry::Dir);
        Ok(changes.iter().filter(is_file).map(|change| result.path.join(&change.path)).collect())
    }

    /// Lends a repository that can read the result's commits, also if the sandbox made it.
    pub(crate) fn read_repo<T: Default>(
        &self,
        result: &RepoResult,
        contents: &Contents,
        read: impl FnOnce(&Repo) -> Result<T>,
    ) -> Result<T> {
        if let Some(repo) = contents.repos.get(&result.path) {
            return read(repo);
        }
        // The commits of a repository that the host has removed cannot be read without it.
        let is_new = !self.baseline.details.repos.contains_key(&result.path);
        let Some(objects) = result.objects.as_ref().filter(|_| is_new) else { return Ok(T::default()) };
        let folder = self.scratch.join(format!("read-{}", crate::control::random_name(8)));
        let repo = Repo::create(&folder, result.format)?;
        repo.borrow_objects(&self.folder.join(objects))?;
        read(&repo)
    }
}

/// Withholds `path` if the choice leaves it out, under the name of the skipped folder that it lies in.
fn leave_out(choice: &PathChoice, path: &RelPath, withheld: &mut Withheld) {
    if choice.leaves_out(path) && !covers(withheld, path) {
        let skipped = choice.skip.iter().find(|skipped| path.starts_with(skipped));
        withheld.insert(skipped.unwrap_or(path).clone(), SkipReason::Requested);
    }
}

/// Withholds each new folder whose content is all left out, in place of that content.
fn leave_out_emptied_folders(changes: &[Change], withheld: &mut Withheld) {
    let around_withheld: BTreeSet<_> = withheld.keys().flat_map(RelPath::ancestors).collect();
    let landing = changes.iter().map(|change| &change.path);
    let landing = landing.filter(|path| !around_withheld.contains(*path) && !covers(withheld, path));
    let needed: BTreeSet<_> = landing.flat_map(RelPath::ancestors).collect();
    for Change { path, .. } in changes.iter().filter(|change| change.old.is_none()) {
        if around_withheld.contains(path) && !needed.contains(path) && !covers(withheld, path) {
            withheld.retain(|inside, _| !inside.starts_with(path));
            withheld.insert(path.clone(), SkipReason::Requested);
        }
    }
}

fn is_requested(withheld: &Withheld, path: &RelPath) -> bool {
    withheld.get(path) == Some(&SkipReason::Requested)
}

/// Whether the commits of the repository in `folder` stay behind, while some of its files may land.
pub(crate) fn are_commits_left_out(withheld: &Withheld, folder: &RelPath) -> bool {
    is_requested(withheld, &folder.join(".git"))
}

/// Drops the removal of each folder that still holds a path which is left out.
pub(super) fn spare_folders(all: &[Change], withheld: &Withheld, changes: &mut Vec<Change>) {
    let staying = all.iter().filter(|change| change.old.is_some() && covers(withheld, &change.path));
    let folders: BTreeSet<_> = staying.flat_map(|change| change.path.ancestors()).collect();
    changes.retain(|change| !folders.contains(&change.path));
}
