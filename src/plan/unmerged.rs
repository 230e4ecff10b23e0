//! [`Policy::Git`]: leaving conflicts in the index, and a merge under way, as Git's own commands expect them.

use std::collections::{BTreeMap, BTreeSet};

use super::conversion::Conversion;
use super::git_merge::MergedTree;
use super::integrate::{Integration, RepoPlan};
use super::join::{Ends, Method};
use super::refs::RefPlanner;
use super::trees::TreeReader;
use super::{Contents, Planning, innermost};
use crate::apply::{MergeFile, MergeFileEdit, StagesEdit};
use crate::error::Result;
use crate::git::index::{Stages, State};
use crate::merge::{ConflictKind, PathConflict, Plan, Policy, Sides, Versions, file};
use crate::report::count;
use crate::scan::{Rules, Standing};
use crate::tree::{Change, Entry, RelPath};

fn unmerged(Versions { base, host, sandbox }: Versions) -> Stages {
    Stages { merged: None, base, host, sandbox }
}

impl Integration<'_> {
    /// Plans the state in which `git merge` stops, or `git merge --squash`. Gives the words that tell of it.
    pub(super) fn begin_git_merge(
        &self,
        method: Method,
        merged: &MergedTree,
        ends: &Ends,
        refs: &mut RefPlanner,
        plan: &mut RepoPlan,
    ) -> Result<String> {
        let index = self.index()?;
        // Conflicts that the host has yet to settle cannot be told from ours, and an abort would erase both.
        for item in index.iter().filter(|item| item.state == State::Unmerged) {
            let Ok(path) = RelPath::new(item.path) else { continue };
            plan.conflicts.push(PathConflict { policy: Policy::Hold, ..self.conflict(&path, ConflictKind::Index) });
        }
        for (path, versions) in &merged.versions {
            let old = index.stages_of(path);
            plan.edit.unmerged.push(StagesEdit { path: path.clone(), old, new: unmerged(*versions) });
        }
        let changes = self.repo.diff(self.repo.tree_of(ends.onto)?, Some(merged.tree), self.limits())?;
        let files = changes.into_iter().filter(|change| file(change.old) != file(change.new));
        let merged_paths: BTreeSet<_> =
            files.map(|change| change.path).chain(merged.versions.keys().cloned()).collect();
        for path in &merged_paths {
            let is_uncommitted = self.has_uncommitted_content(path)?;
            plan.overrides |= is_uncommitted;
            if is_uncommitted && !merged.versions.contains_key(path) {
                plan.staged_from_files.push(path.clone());
            }
        }
        let unstaged = self.stage_merge(merged, &merged_paths, plan)?;

        refs.note_merge_start()?;
        let mut texts = vec![(MergeFile::Message, self.join_message(method, ends)? + "\n")];
        if method == Method::Merge {
            texts.extend([(MergeFile::Mode, "no-ff".into()), (MergeFile::Head, format!("{}\n", ends.tip))]);
        }
        for (file, text) in texts {
            let old = file.read(self.repo.git_dir());
            plan.edit.merge_files.push(MergeFileEdit { file, old, new: Some(text.into_bytes()) });
        }
        Ok(self.describe_git_merge(method, unstaged, &plan.staged_from_files))
    }

    /// Makes the index hold the merge and nothing else. Gives the number of the host's staged changes that give way.
    ///
    /// Left staged, they would be part of the merge commit, and an abort would erase their files.
    fn stage_merge(&self, merged: &MergedTree, merged_paths: &BTreeSet<RelPath>, plan: &mut RepoPlan) -> Result<u64> {
        let index = self.index()?;
        let mut staged = self.repo.staged(index, self.repo.tree_of(self.host.commit)?)?;
        staged.retain(|path, _| index.find(path).is_none_or(|item| item.state != State::IntentToAdd));
        let in_merge = TreeReader::new(self.repo, Some(merged.tree));
        let paths: BTreeSet<_> = merged_paths.iter().chain(staged.keys()).collect();
        let mut unstaged = 0;
        for path in paths.into_iter().filter(|path| !merged.versions.contains_key(*path)) {
            let old = index.get(path);
            let new = file(in_merge.entry(path)?);
            if old != new {
                unstaged += u64::from(staged.contains_key(path));
                plan.edit.index.push(Change { path: path.clone(), old, new });
            }
        }
        Ok(unstaged)
    }

    /// Whether either side's working file at `path`, or the host's staged one, differs from what that side committed.
    fn has_uncommitted_content(&self, path: &RelPath) -> Result<bool> {
        let working = self.result.path.join(path);
        let in_sandbox = self.planning.in_sandbox(&working);
        let on_host = file(self.tree(self.host.commit)?.entry(path)?);
        let in_tip = file(self.tree(self.sandbox_head().commit)?.entry(path)?);
        let differs =
            |committed, found| file(found).is_some() && !self.conversion.is_checkout(&working, committed, found);
        Ok(differs(on_host, self.sides.host(&working)?)
            || differs(in_tip, in_sandbox)
            || self.index()?.get(path) != on_host)
    }

    fn describe_git_merge(&self, method: Method, unstaged: u64, staged_from_files: &[RelPath]) -> String {
        let (what, abort) =
            if method == Method::Merge { ("merge", "merge --abort") } else { ("squash", "reset --merge") };
        let mut message =
            format!("The {what} has stopped at the conflicts that `git status` lists. `git {abort}` gives it up.");
        if unstaged > 0 {
            message += &format!(
                " To keep them out of it, your staged changes to {} are now unstaged.",
                count(unstaged, "file")
            );
        }
        if let [first, others @ ..] = staged_from_files {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {}", count(others.len() as u64, "more file"))
            };
            message += &format!(" Uncommitted lines in {first}{more} are staged with it, or Git could not abort.");
        }
        let folder = self.shell_folder();
        format!(
            "{message} Resolve the files, `git add` them, and finish the merge with: git -C {folder} commit --no-edit"
        )
    }
}

impl Planning<'_> {
    /// Brings the index in step with the merged working `files`, as far as conflicts are left to Git.
    pub(super) fn show_files_to_git(
        &self,
        files: &Plan,
        repos: &mut BTreeMap<RelPath, RepoPlan>,
        sides: &dyn Sides,
        contents: &Contents,
    ) -> Result<()> {
        self.mark_unmerged_files(files, repos, contents)?;
        for (folder, plan) in repos.iter_mut().filter(|(_, plan)| !plan.staged_from_files.is_empty()) {
            let Some(repo) = contents.repos.get(folder) else { continue };
            let index = repo.index()?;
            let conversion = Conversion::new(self, contents, folder, repo);
            let edit = &mut plan.edit;
            // Git refuses to abort a merge while one of its staged files has further edits.
            for within in &plan.staged_from_files {
                if edit.unmerged.iter().any(|unmerged| unmerged.path == *within) {
                    continue;
                }
                let path = folder.join(within);
                let planned = files.changes.iter().find(|change| change.path == path);
                let Some(working) = planned.map_or_else(|| sides.host(&path), |change| Ok(change.new))? else {
                    continue;
                };
                let old = index.get(within);
                let Some(new) = conversion.store(&path, old, working)? else { continue };
                edit.index.retain(|change| change.path != *within);
                edit.index.push(Change { path: within.clone(), old, new: Some(new) });
            }
        }
        Ok(())
    }

    /// Marks the conflicts between working files as unmerged, where the commits have not done so.
    fn mark_unmerged_files(
        &self,
        files: &Plan,
        repos: &mut BTreeMap<RelPath, RepoPlan>,
        contents: &Contents,
    ) -> Result<()> {
        let mut by_repo = BTreeMap::<_, Vec<_>>::new();
        for (path, versions) in &files.versions {
            if let Some((folder, _)) = innermost(&contents.repos, path) {
                by_repo.entry(folder).or_default().push((path, *versions));
            }
        }
        for (folder, conflicts) in by_repo {
            let repo = &contents.repos[folder];
            let Some(plan) = repos.get_mut(folder).filter(|_| !repo.is_busy()) else { continue };
            let index = repo.index()?;
            let rules = self.staged_git_rules();
            let conversion = Conversion::new(self, contents, folder, repo);
            for (path, versions) in conflicts {
                let Some(within) = path.strip_prefix(folder) else { continue };
                let old = index.stages_of(&within);
                let is_ignored =
                    old == Stages::default() && rules.standing_within_repository(path, false) == Standing::Ignored;
                if is_ignored || old.is_unmerged() || plan.edit.unmerged.iter().any(|edit| edit.path == within) {
                    continue;
                }
                let Some(new) = stored_stages(&conversion, path, old.merged, versions)? else { continue };
                plan.edit.index.retain(|change| change.path != within);
                plan.edit.unmerged.push(StagesEdit { path: within, old, new });
                // Only uncommitted content conflicts where the commits do not.
                plan.overrides = true;
            }
        }
        Ok(())
    }

    fn staged_git_rules(&self) -> Rules {
        let staged = &self.baseline.details.rules;
        staged.git_only(staged.files.clone())
    }
}

/// The working `versions` as Git stores them. `None` if only a filter knows that form.
fn stored_stages(
    conversion: &Conversion,
    path: &RelPath,
    staged: Option<Entry>,
    versions: Versions,
) -> Result<Option<Stages>> {
    let store = |version: Option<Entry>| version.map_or(Ok(None), |working| conversion.store(path, staged, working));
    // The base of a binary file is not kept, and Git does without one.
    let base = store(versions.base).unwrap_or_default();
    let stored = Versions { base, host: store(versions.host)?, sandbox: store(versions.sandbox)? };
    let is_whole =
        stored.host.is_some() == versions.host.is_some() && stored.sandbox.is_some() == versions.sandbox.is_some();
    Ok(is_whole.then(|| unmerged(stored)))
}
