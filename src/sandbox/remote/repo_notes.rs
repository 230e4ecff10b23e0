//! Reading what `worktrees.sh` found in a repository beyond its refs.

use crate::error::Result;
use crate::git::{Found, Worktree};
use crate::sandbox::reply::corrupt;
use crate::tree::{Digest, RelPath};

/// Each note is a kind, a space and a path, and ends in a NUL. The kind of a submodule's Git folder is one of its tips.
pub(super) fn parse(notes: &[u8]) -> Result<Found> {
    let mut found = Found::default();
    for note in notes.split_inclusive(|&byte| byte == 0) {
        let note = note.strip_suffix(b"\0").ok_or_else(corrupt)?;
        let (kind, path) = note.split_at(memchr::memchr(b' ', note).ok_or_else(corrupt)?);
        let path = RelPath::normalize(&path[1..]).map_err(|_| corrupt())?;
        match kind {
            b"operation" => found.is_mid_operation = true,
            b"reftable" => found.has_reftable = true,
            b"partial" => found.is_partial = true,
            _ if path.is_root() => return Err(corrupt()),
            b"clean" => {
                found.worktrees.entry(path).or_insert(Worktree::Clean);
            }
            b"unproved" => {
                found.worktrees.insert(path, Worktree::Unproved);
            }
            b"left" => found.left_behind.push(path),
            tip => match Digest::from_hex(tip) {
                Some(tip) => found.modules.push((path, tip)),
                None => found.left_behind.push(path),
            },
        }
    }
    Ok(found)
}
