//! Taking back the refs and index entries of a restore, as far as they are still as it left them.

use super::git_merge;
use crate::apply::{ORIG_HEAD, RefEdit, RefTarget, RepoEdit};
use crate::error::{Error, Reason, Result};
use crate::git::{Head, RefLookup, RefName, Repo};
use crate::report::{RefAction, RefChange, Warning, WarningKind};
use crate::store::{RunId, Summary};
use crate::tree::{Change, RelPath};

/// The edit that reverses `done`. What it moves, and what it has to leave, goes into `summary`.
pub(super) fn reverse(run: &RunId, done: &RepoEdit, repo: &Repo, summary: &mut Summary) -> Result<RepoEdit> {
    let head = repo.head()?;
    let lookup = lookup_for(done, repo)?;
    // HEAD, the branches that it named and the index go back together or not at all.
    let checkout = checkout_refs(done);
    let mut is_checkout_still = !repo.is_busy() || git_merge::is_under_way(done, repo);
    for edit in done.refs.iter().filter(|edit| checkout.contains(&&edit.name)) {
        is_checkout_still &= is_as_left(&lookup, &head, edit, done)?;
    }
    let mut refs = Vec::new();
    for edit in done.refs.iter().filter(|edit| edit.name != ORIG_HEAD) {
        let goes_back = if checkout.contains(&&edit.name) {
            is_checkout_still
        } else {
            is_as_left(&lookup, &head, edit, done)? && !is_checked_out(repo, &lookup, &head, &edit.name)
        };
        if goes_back {
            let message = format!("copyback: undo run {run}");
            refs.push(RefEdit { name: edit.name.clone(), old: edit.new.clone(), new: edit.old.clone(), message });
        }
        if edit.old != edit.new {
            tell_of(summary, &done.work_dir, edit, goes_back);
        }
    }
    let mut undo = RepoEdit {
        work_dir: done.work_dir.clone(),
        git_dir: repo.git_dir().into(),
        common_dir: repo.common_dir().into(),
        identity: repo.identity(),
        new_reflogs: repo.new_reflogs(),
        refs,
        index: if is_checkout_still { reverse_index(repo, &done.index)? } else { Vec::new() },
        ..RepoEdit::default()
    };
    if is_checkout_still {
        git_merge::reverse(done, repo, &mut undo)?;
    }
    Ok(undo)
}

fn lookup_for<'a>(done: &RepoEdit, repo: &'a Repo) -> Result<RefLookup<'a>> {
    let names: Vec<_> = done.refs.iter().filter_map(|edit| RefName::new(&edit.name)).collect();
    RefLookup::new(repo, &Vec::from_iter(&names))
}

pub(super) fn leaves_checkout(done: &RepoEdit) -> bool {
    checkout_refs(done).is_empty()
}

/// Fails if a branch that `done` moved would keep the work, so that nothing would be undone.
pub(super) fn check_branches_can_go_back(done: &RepoEdit, repo: &Repo) -> Result<()> {
    let head = repo.head()?;
    let lookup = lookup_for(done, repo)?;
    for edit in &done.refs {
        let Some(name) = edit.name.strip_prefix(b"refs/heads/").map(String::from_utf8_lossy) else { continue };
        let obstacle = if has_later_commits(repo, &lookup, edit)? {
            "has moved on since the restore; undo the later runs first, or use `git revert` on that branch"
        } else if is_as_left(&lookup, &head, edit, done)? && is_checked_out(repo, &lookup, &head, &edit.name) {
            "is checked out; switch to another one first"
        } else {
            continue;
        };
        return Err(Error::new(Reason::WrongState, format!("nothing was changed: the branch {name} {obstacle}")));
    }
    Ok(())
}

/// Whether the ref has commits that it lacked when `edit` was made. One that was deleted or set back has none.
fn has_later_commits(repo: &Repo, lookup: &RefLookup, edit: &RefEdit) -> Result<bool> {
    let (Some(name), Some(RefTarget::Commit(landed))) = (RefName::new(&edit.name), &edit.new) else { return Ok(false) };
    Ok(lookup.resolve(&name)?.is_some_and(|tip| tip != *landed && !repo.contains(*landed, tip)))
}

/// `HEAD`, and the branches that it named before and after the restore.
fn checkout_refs(done: &RepoEdit) -> Vec<&Vec<u8>> {
    let Some(head) = done.refs.iter().find(|edit| edit.name == b"HEAD") else { return Vec::new() };
    let mut names = vec![&head.name];
    for target in [&head.old, &head.new] {
        names.extend(way_from(target.as_ref(), done));
    }
    names
}

/// The branch that `target` names and, if that is a symbolic ref, those that it led to at the restore.
fn way_from<'a>(mut target: Option<&'a RefTarget>, done: &'a RepoEdit) -> Vec<&'a Vec<u8>> {
    let mut way = Vec::new();
    while let Some(RefTarget::Branch(name)) = target
        && !way.contains(&name)
    {
        way.push(name);
        target = done.refs.iter().find(|edit| edit.name == *name).and_then(|edit| edit.new.as_ref());
    }
    way
}

fn is_as_left(lookup: &RefLookup, head: &Head, edit: &RefEdit, done: &RepoEdit) -> Result<bool> {
    let named = way_from(edit.new.as_ref(), done).pop().and_then(|name| RefName::new(name));
    Ok(match (RefName::new(&edit.name), named) {
        (Some(name), Some(named)) => lookup.resolve(&name)? == lookup.resolve(&named)?,
        (Some(name), None) => lookup.resolve(&name)?.map(RefTarget::Commit) == edit.new,
        (None, Some(named)) => head.branch == Some(named),
        (None, None) => head.branch.is_none() && head.commit.map(RefTarget::Commit) == edit.new,
    })
}

fn is_checked_out(repo: &Repo, lookup: &RefLookup, head: &Head, name: &[u8]) -> bool {
    let Some(name) = RefName::new(name) else { return false };
    (head.branch.as_ref() == Some(&name) && !repo.is_bare()) || lookup.is_checked_out_elsewhere(&name)
}

fn tell_of(summary: &mut Summary, repository: &RelPath, edit: &RefEdit, goes_back: bool) {
    let name = String::from_utf8_lossy(&edit.name).into_owned();
    if !goes_back {
        let message = format!("{name} has moved on since the restore, so it stays where it is.");
        summary.warnings.push(Warning { kind: WarningKind::BranchMovedOn, message });
        return;
    }
    summary.refs.push(RefChange {
        repository: repository.to_string(),
        name,
        action: RefAction::Reverted,
        old: commit_of(edit.new.as_ref()),
        new: commit_of(edit.old.as_ref()),
        kept_as: None,
    });
}

fn commit_of(target: Option<&RefTarget>) -> Option<String> {
    match target? {
        RefTarget::Commit(id) => Some(id.to_string()),
        RefTarget::Branch(_) => None,
    }
}

/// An entry that was staged since the restore stays, and so do those that it would collide with.
fn reverse_index(repo: &Repo, done: &[Change]) -> Result<Vec<Change>> {
    let index = repo.index()?;
    let (untouched, staged_since): (Vec<_>, Vec<_>) =
        done.iter().partition(|change| index.get(&change.path) == change.new);
    let collides = |change: &Change| {
        staged_since.iter().any(|other| other.path.starts_with(&change.path) || change.path.starts_with(&other.path))
    };
    Ok(untouched.into_iter().filter(|change| !collides(change)).map(Change::reversed).collect())
}
