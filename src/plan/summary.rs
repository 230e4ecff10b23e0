//! A plan as it is reported.

use std::collections::BTreeMap;

use super::refs::checked_out_ref;
use super::{Draft, are_commits_left_out, covers};
use crate::merge::{Origin, PathConflict, Plan, Policy, file};
use crate::report::{
    Action, Conflict, FileChange, RefAction, RefChange, Skipped, Warning, WarningKind, WorkspacePath, count,
};
use crate::store::{RepoResult, Saved, Summary};
use crate::tree::{Change, RelPath, SkipReason};

/// A build can leave any number of ignored files; the report lists this many.
const MOST_IGNORED: usize = 1000;

/// The changes to files and links, but for those inside a new repository's `.git`.
pub(crate) fn file_changes(plan: &Plan) -> impl Iterator<Item = &Change> {
    let is_in_git_folder = |change: &Change| change.path.names().any(|name| name == b".git");
    plan.changes.iter().filter(move |change| file(change.old) != file(change.new) && !is_in_git_folder(change))
}

/// The files and conflicts of a plan, with `more` conflicts from commits and the index.
pub(crate) fn describe<'a>(plan: &'a Plan, more: impl Iterator<Item = &'a PathConflict>) -> Summary {
    let kept_on_host = |path| Skipped { path: WorkspacePath::of(path), reason: SkipReason::KeptOnHost };
    Summary {
        changes: file_changes(plan).map(|change| describe_change(plan, change)).collect(),
        conflicts: describe_conflicts(plan.conflicts.iter().chain(more)),
        skipped: plan.spared.iter().map(kept_on_host).collect(),
        ..Summary::default()
    }
}

/// All that a restore reports: files, conflicts, refs, skipped paths and warnings.
pub(super) fn summarize(saved: &Saved, files: &Plan, draft: &Draft) -> Summary {
    let mut summary = describe(files, draft.repos.values().flat_map(|plan| &plan.conflicts));
    let is_left_out = |folder| covers(&draft.withheld, folder) || are_commits_left_out(&draft.withheld, folder);
    let landing = saved.repos.iter().filter(|repo| !is_left_out(&repo.path));
    summary.commits = landing.map(|repo| repo.inspection.commits.len() as u64).sum();
    summary.refs = draft.repos.values().flat_map(|plan| plan.refs.clone()).collect();
    summary.refs.extend(draft.new_repos.iter().copied().map(describe_new_repo));
    summary.refs.extend(draft.new_repos.iter().copied().flat_map(describe_refs_set_aside));
    summary.warnings.extend(draft.repos.values().filter_map(|plan| plan.warning.clone()));

    let left_out: Vec<_> = saved.left_out.iter().chain(&draft.withheld).map(|(path, reason)| (path, *reason)).collect();
    list_skipped(&left_out, &mut summary.skipped);
    warn_of_skipped(&left_out, &mut summary.warnings);
    summary
}

fn describe_change(plan: &Plan, change: &Change) -> FileChange {
    let action = match (plan.origins.get(&change.path), file(change.old), file(change.new)) {
        (_, _, None) => Action::Deleted,
        (Some(Origin::Marked), ..) => Action::Marked,
        (Some(Origin::Merged), ..) => Action::Merged,
        (None, None, _) => Action::Added,
        (None, Some(_), _) => Action::Modified,
    };
    FileChange { path: WorkspacePath::of(&change.path), action }
}

/// Working files, commits and the index often meet the same conflict, so only the first at each path is listed.
fn describe_conflicts<'a>(conflicts: impl Iterator<Item = &'a PathConflict>) -> Vec<Conflict> {
    let mut by_path = BTreeMap::new();
    for conflict in conflicts {
        let listed = by_path.entry(&conflict.path).or_insert_with(|| Conflict {
            path: WorkspacePath::of(&conflict.path),
            kind: conflict.kind,
            resolution: if conflict.policy == Policy::Hold { None } else { Some(conflict.policy) },
        });
        // It is open if any of them is.
        if conflict.policy == Policy::Hold {
            listed.resolution = None;
        }
    }
    by_path.into_values().collect()
}

fn describe_new_repo(result: &RepoResult) -> RefChange {
    let head = &result.state.head;
    RefChange {
        repository: result.path.to_string(),
        name: checked_out_ref(head).into(),
        action: RefAction::Created,
        old: None,
        new: head.commit.map(|commit| commit.to_string()),
        kept_as: None,
    }
}

/// The stashes and the like of a new repository, which arrive under other names.
fn describe_refs_set_aside(result: &RepoResult) -> impl Iterator<Item = RefChange> {
    result.state.refs.iter().filter(|(name, _)| !name.is_ordinary()).map(|(name, id)| RefChange {
        repository: result.path.to_string(),
        name: name.to_string(),
        action: RefAction::Kept,
        old: None,
        new: Some(id.to_string()),
        kept_as: name.in_new_repository().map(|name| name.to_string()),
    })
}

fn list_skipped(left_out: &[(&RelPath, SkipReason)], skipped: &mut Vec<Skipped>) {
    let mut ignored = 0;
    for &(path, reason) in left_out {
        if reason == SkipReason::Ignored {
            ignored += 1;
            if ignored > MOST_IGNORED {
                continue;
            }
        }
        skipped.push(Skipped { path: WorkspacePath::of(path), reason });
    }
}

fn warn_of_skipped(left_out: &[(&RelPath, SkipReason)], warnings: &mut Vec<Warning>) {
    warnings.extend(left_out.iter().filter_map(|&(path, reason)| missing_commits_warning(path, reason)));

    let count_of = |wanted| left_out.iter().filter(|(_, reason)| *reason == wanted).count();
    let missing_lfs = count_of(SkipReason::LfsObjectMissing);
    if missing_lfs > 0 {
        let message =
            format!("The commits are not whole: {} did not arrive.", count(missing_lfs as u64, "Git LFS object"));
        warnings.push(Warning { kind: WarningKind::LfsIncomplete, message });
    }
    let ignored = count_of(SkipReason::Ignored);
    if ignored > MOST_IGNORED {
        let message = format!("{ignored} paths were ignored; the first {MOST_IGNORED} are listed.");
        warnings.push(Warning { kind: WarningKind::ListShortened, message });
    }
}

/// The warning for a skipped `path`, if it holds a repository's work that did not come back.
fn missing_commits_warning(path: &RelPath, reason: SkipReason) -> Option<Warning> {
    let folder = path.parent();
    let message = match reason {
        SkipReason::CommitsNotRestored => {
            format!("The files of the repository at {folder} came back, but its commits could not.")
        }
        SkipReason::Requested if path.name() == b".git" => {
            let place = if folder.is_root() { String::new() } else { format!(" in {folder}") };
            format!("The sandbox's commits{place} touch a path that is left out, so they stay unrestored with it.")
        }
        SkipReason::RepositoryRemoved => {
            format!("The sandbox's .git at {folder} was removed, so only its files are in the result.")
        }
        SkipReason::UncommittedWorktree => {
            format!(
                "The worktree at {path} may hold uncommitted work, which stays in the sandbox. Commit it there, and restore again."
            )
        }
        SkipReason::LeftInGitFolder if path.as_bytes().ends_with(b".git/index") => {
            let next = "See it there with `git diff --cached`, commit or unstage it, and restore again.";
            format!("The sandbox's {path} has staged content that is in no commit and no restored file. {next}")
        }
        SkipReason::LeftInGitFolder => format!("The sandbox's {path} may hold work that could not come back."),
        _ => return None,
    };
    Some(Warning { kind: WarningKind::CommitsNotRestored, message })
}
