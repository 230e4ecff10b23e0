//! The Git folders of submodules, which outlive `git rm` and `git submodule deinit` inside their parent's.

use std::collections::BTreeSet;

use super::Found;
use super::folder::{Folder, LocalSandbox, Stored};
use super::refs::Refs;
use crate::tree::{Digest, RelPath};

/// Notes in `found` each submodule's Git folder below `git_dir`, which belongs to the repository in `work_dir`.
pub(super) fn read(sandbox: &LocalSandbox, work_dir: &RelPath, git_dir: &Folder, found: &mut Found) {
    let worktrees = git_dir.child("worktrees").entries().unwrap_or_default();
    let mut waiting: Vec<_> = worktrees.into_iter().map(|(path, _)| sandbox.folder(path.join("modules"))).collect();
    waiting.push(git_dir.child("modules"));
    while let Some(folder) = waiting.pop() {
        let name = work_dir.join(".git").join(folder.path.below(&git_dir.path).unwrap_or_default());
        if folder.has("HEAD") || folder.has("objects/pack") {
            match unpublished_tips(sandbox, &folder) {
                Some(tips) => found.modules.extend(tips.into_iter().map(|tip| (name.clone(), tip))),
                None => found.left_behind.push(name),
            }
            waiting.extend(folder.stat("modules").ok().flatten().map(|_| folder.child("modules")));
            continue;
        }
        // A submodule's name may have slashes.
        match folder.entries() {
            Ok(entries) => {
                let folders = entries.into_iter().filter(|(_, stat)| stat.is_dir());
                waiting.extend(folders.map(|(path, _)| sandbox.folder(path)));
            }
            Err(_) => found.left_behind.push(name),
        }
    }
}

/// The tips that no remote-tracking branch leads to. `None` if the repository cannot be read.
fn unpublished_tips(sandbox: &LocalSandbox, git_dir: &Folder) -> Option<BTreeSet<Digest>> {
    let stored = Stored::find(git_dir)?;
    let refs = Refs::read(sandbox, &stored, git_dir).ok().filter(|refs| refs.broken.is_empty())?;
    let state = refs.state(git_dir).ok()?;
    let repo = sandbox.open_objects(&stored, &state).ok()??;
    let remote = state.refs.iter().filter(|(name, _)| name.as_str().starts_with("refs/remotes/"));
    let published = repo.history_of(remote.map(|(_, id)| *id), &state.shallow).ok()?;
    let is_published = |tip: &Digest| repo.peel(*tip).is_ok_and(|(_, commit)| published.contains(&commit));
    Some(state.tips().into_iter().filter(|tip| !is_published(tip)).collect())
}
