//! Recognising a Git folder that is not named `.git`, such as a bare repository.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Reason, Result};

/// The length of the shortest object id, in hexadecimal.
const ID_LENGTH: usize = 40;

/// Whether Git would take `folder` for a repository's own.
pub(super) fn is_git_folder(folder: &Path) -> bool {
    let has_content = folder.join("objects").is_dir() && folder.join("refs").is_dir();
    (has_content || folder.join("commondir").is_file()) && is_head(&folder.join("HEAD"))
}

fn is_head(path: &Path) -> bool {
    if let Ok(target) = path.read_link() {
        return target.starts_with("refs");
    }
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(ID_LENGTH as u64).read_to_end(&mut start));
    }
    start.starts_with(b"ref:") || (start.len() == ID_LENGTH && start.iter().all(u8::is_ascii_hexdigit))
}

/// Refuses a workspace that is a Git folder or lies in one: its credentials would go in, and hooks could come back.
pub(crate) fn refuse_git_folder(workspace: &Path) -> Result<()> {
    // A worktree may lie inside its bare repository, and is a workspace like any other.
    let mut above = workspace.ancestors().take_while(|folder| !folder.join(".git").exists());
    let Some(git_folder) = above.find(|folder| is_git_folder(folder)) else { return Ok(()) };
    let relation = if git_folder == workspace { "is".into() } else { format!("lies in {},", git_folder.display()) };
    let cause = format!("the workspace {} {relation} a bare repository or a Git folder", workspace.display());
    let message = format!("{cause}, which is never staged as files; stage a clone or a worktree of it");
    Err(Error::new(Reason::UnsupportedRepository, message))
}
