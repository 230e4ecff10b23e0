//! The commits that were made on a detached `HEAD` and then left, so that only its reflog leads to them.

use std::io;

use bstr::ByteSlice;

use super::folder::Folder;
use crate::git::{Repo, RepoState};
use crate::tree::Digest;

/// Adds the commits that one worktree abandoned to `state`, unless its tips lead to them.
pub(super) fn add_abandoned(git_dir: &Folder, repo: &Repo, state: &mut RepoState) -> io::Result<()> {
    let mut left = left_while_detached(&git_dir.read("logs/HEAD").unwrap_or_default());
    left.retain(|id| repo.is_commit(*id));
    if left.is_empty() {
        return Ok(());
    }
    let reached = repo.history_of(state.tips(), &state.shallow).map_err(io::Error::other)?;
    for id in left.into_iter().filter(|id| !reached.contains(id)) {
        state.add_detached(id);
    }
    Ok(())
}

/// Where a detached `HEAD` stood when a checkout left it, if it had moved since the checkout before.
fn left_while_detached(log: &[u8]) -> Vec<Digest> {
    let mut left = Vec::new();
    let mut arrived = None;
    for (old, new, message) in log.lines().filter_map(parse) {
        let start = *arrived.get_or_insert(old);
        let Some(way) = message.strip_prefix(b"checkout: moving from ") else { continue };
        // Git names the commit where there is no branch to name.
        let was_detached = way.starts_with(format!("{old} ").as_bytes());
        if was_detached && old == new {
            continue;
        }
        if was_detached && old != start {
            left.push(old);
        }
        arrived = Some(new);
    }
    left
}

fn parse(line: &[u8]) -> Option<(Digest, Digest, &[u8])> {
    let (header, message) = line.split_once_str("\t")?;
    let mut ids = header.split_str(" ").map(Digest::from_hex);
    Some((ids.next()??, ids.next()??, message))
}
