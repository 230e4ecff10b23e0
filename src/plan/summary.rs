//! A plan as it is reported.

use std::collections::BTreeMap;

use super::integrate::RepoPlan;
use crate::git::Arrival;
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
    plan.changes
        .iter()
        .filter(|change| file(change.old) != file(change.new) && !change.path.names().any(|name| name == b".git"))
}

/// The files and conflicts of a plan.
pub(crate) fn describe<'a>(plan: &'a Plan, more: impl Iterator<Item = &'a PathConflict>) -> Summary {
    let changes = file_changes(plan).map(|Change { path, old, new }| {
        let action = match (plan.origins.get(path), file(*old), file(*new)) {
            (_, _, None) => Action::Deleted,
            (Some(Origin::Marked), ..) => Action::Marked,
            (Some(Origin::Merged), ..) => Action::Merged,
            (None, None, _) => Action::Added,
            (None, Some(_), _) => Action::Modified,
        };
        FileChange { path: WorkspacePath::of(path), action }
    });
    // Working files, commits and the index often meet the same conflict.
    let mut clashes = BTreeMap::new();
    plan.conflicts.iter().chain(more).for_each(|clash| _ = clashes.entry(&clash.path).or_insert(clash));
    let conflicts = clashes.into_values().map(|PathConflict { path, kind, policy }| Conflict {
        path: WorkspacePath::of(path),
        kind: *kind,
        resolution: Some(*policy).filter(|policy| *policy != Policy::Hold),
    });
    let skipped =
        plan.spared.iter().map(|path| Skipped { path: WorkspacePath::of(path), reason: SkipReason::KeptOnHost });
    Summary {
        changes: changes.collect(),
        conflicts: conflicts.collect(),
        skipped: skipped.collect(),
        ..Summary::default()
    }
}

pub(super) fn summarize(
    saved: &Saved,
    files: &Plan,
    repos: &BTreeMap<RelPath, RepoPlan>,
    born: &[&RepoResult],
    withheld: &BTreeMap<RelPath, SkipReason>,
) -> Summary {
    let mut summary = describe(files, repos.values().flat_map(|plan| &plan.conflicts));
    summary.commits = saved.commit_count();
    summary.refs = repos.values().flat_map(|plan| plan.refs.clone()).collect();
    for RepoResult { path, state, .. } in born {
        let name = state.head.branch.as_ref().map_or("HEAD".into(), ToString::to_string);
        let new = state.head.commit.map(|commit| commit.to_string());
        summary.refs.push(RefChange {
            repository: path.to_string(),
            name,
            action: RefAction::Created,
            old: None,
            new,
            kept_as: None,
        });
    }
    let mut warn = |kind, message| summary.warnings.push(Warning { kind, message });
    for (folder, plan) in repos {
        let Some(kept) = &plan.unfinished else { continue };
        let git =
            if folder.is_root() { "git".into() } else { format!("git -C {}", shell_words::quote(&folder.to_string())) };
        let kept = shell_words::quote(kept);
        let unrelated = if plan.arrival == Arrival::Squashed { " --allow-unrelated-histories" } else { "" };
        let finish = format!("{git} merge -s ours --no-commit{unrelated} {kept} && {git} add -A && {git} commit");
        warn(
            WarningKind::MergeUnfinished,
            format!("The branch did not move. Once the files are as you want them, finish the merge with: {finish}"),
        );
    }
    let (mut ignored, mut lfs) = (0, 0);
    for (path, reason) in saved.left_out.iter().chain(withheld) {
        let place = path.parent();
        match reason {
            SkipReason::Ignored => ignored += 1,
            SkipReason::LfsObjectMissing => lfs += 1,
            SkipReason::CommitsNotRestored => {
                warn(
                    WarningKind::CommitsNotRestored,
                    format!("The files of the repository at {place} came back, but its commits could not."),
                );
            }
            SkipReason::RepositoryRemoved => {
                warn(
                    WarningKind::CommitsNotRestored,
                    format!("The sandbox's .git at {place} was removed, so only its files came back."),
                );
            }
            _ => {}
        }
        if *reason != SkipReason::Ignored || ignored <= MOST_IGNORED {
            summary.skipped.push(Skipped { path: WorkspacePath::of(path), reason: *reason });
        }
    }
    if lfs > 0 {
        warn(
            WarningKind::LfsIncomplete,
            format!("The commits are not whole: {} did not arrive.", count(lfs, "Git LFS object")),
        );
    }
    if ignored > MOST_IGNORED {
        warn(WarningKind::ListShortened, format!("{ignored} paths were ignored; the first {MOST_IGNORED} are listed."));
    }
    summary
}
