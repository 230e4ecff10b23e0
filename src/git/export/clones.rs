//! Searching ignored folders of a local sandbox for repositories with work. `clones.sh` does so behind a transport.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::folder::{Folder, LocalSandbox, Stored};
use super::refs::Refs;
use super::worktrees::{Submodules, Worktrees, open_unlinked};
use super::{Export, Worktree, locate, look_beyond_refs};
use crate::error::Result;
use crate::git::{Repo, RepoState};
use crate::tree::{Digest, RelPath};

/// The repositories at or below `paths` that have work or cannot be judged. The host has the commits in `have`.
pub(crate) fn clones_with_work(
    sandbox: &LocalSandbox,
    paths: &[RelPath],
    have: &BTreeSet<Digest>,
) -> Result<Vec<RelPath>> {
    let mut clones = Vec::new();
    let mut waiting = paths.to_vec();
    while let Some(folder) = waiting.pop() {
        sandbox.control.beat();
        for (path, stat) in sandbox.folder(folder.clone()).entries().unwrap_or_default() {
            if path.name() == b".git" {
                clones.extend(has_work(sandbox, &folder, have).then(|| folder.clone()));
            } else if stat.is_dir() {
                waiting.push(path);
            }
        }
    }
    // A search that was cancelled has shown nothing.
    sandbox.control.check()?;
    Ok(clones)
}

fn has_work(sandbox: &LocalSandbox, work_dir: &RelPath, have: &BTreeSet<Digest>) -> bool {
    let git_dir = match locate(sandbox, work_dir) {
        Ok(git_dir) => git_dir,
        // A linked worktree is judged with its repository.
        Err(Export::Worktree) => return false,
        Err(_) => return has_remote(&sandbox.folder(work_dir.join(".git"))),
    };
    judge(sandbox, work_dir, &git_dir, have).unwrap_or_else(|| has_remote(&git_dir))
}

fn has_remote(git_dir: &Folder) -> bool {
    git_dir.read("config").is_ok_and(|config| config.lines().any(|line| line.starts_with(b"[remote ")))
}

/// Whether the repository has work. `None` if its refs or objects cannot be read.
fn judge(sandbox: &LocalSandbox, work_dir: &RelPath, git_dir: &Folder, have: &BTreeSet<Digest>) -> Option<bool> {
    let stored = &Stored::find(git_dir)?;
    let refs = &Refs::read(sandbox, stored, git_dir).ok()?;
    let mut state = refs.state(git_dir).ok()?;
    let repo = &sandbox.open_objects(stored, &state).ok()??;
    let shared: Vec<_> =
        have.iter().copied().filter(|id| id.format() == stored.object_format && repo.has(*id)).collect();
    // What has no tie to any other repository is a program's output, such as a test's fixture.
    if shared.is_empty() && !has_remote(git_dir) {
        return Some(false);
    }
    let worktrees = Worktrees { sandbox, work_dir, stored, refs, repo };
    let Ok(found) = look_beyond_refs(&worktrees, &mut state) else { return Some(true) };
    let has_unproved_worktree = found.worktrees.values().any(|worktree| *worktree == Worktree::Unproved);
    if found.is_mid_operation || has_unproved_worktree || !found.left_behind.is_empty() {
        return Some(true);
    }
    let is_clean = open_unlinked(&sandbox.real_path.join(work_dir.as_path())).is_some_and(|root| {
        worktrees.is_clean(git_dir, &state.head, &root, &found.exclude, Submodules::JudgedApart).unwrap_or(false)
    });
    Some(!is_clean || !is_published(git_dir, repo, &state, shared).unwrap_or(false))
}

/// Whether a remote-tracking branch, a tag, the last fetch or one of `shared` leads to every tip.
fn is_published(git_dir: &Folder, repo: &Repo, state: &RepoState, shared: Vec<Digest>) -> Result<bool> {
    let is_public = |name: &str| name.starts_with("refs/remotes/") || name.starts_with("refs/tags/");
    let public = state.refs.iter().filter(|(name, _)| is_public(name.as_str())).map(|(_, id)| *id);
    let mut published: BTreeSet<_> = public.chain(shared).chain(state.shallow.iter().copied()).collect();
    let fetched = git_dir.read("FETCH_HEAD").unwrap_or_default();
    published.extend(fetched.lines().filter_map(|line| Digest::from_hex(line.split_str("\t").next()?)));
    let own: Vec<_> = state.tips().difference(&published).copied().collect();
    if own.is_empty() {
        return Ok(true);
    }
    let history = repo.history_of(published, &state.shallow)?;
    Ok(own.iter().all(|tip| history.contains(tip)))
}
