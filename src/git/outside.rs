//! What comes from outside libgit2: the user's own files, and the host's `git` program.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::tree::RelPath;

/// Reads a small settings file. One that is absent, unreadable or no regular file is empty.
pub(super) fn read_small(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(16 << 20).read_to_end(&mut text));
    }
    text
}

/// The host's `git`, aimed at one repository, with nothing that starts a program or a fetch.
pub(crate) fn git(git_dir: &Path) -> Command {
    let mut git = Command::new("git");
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        git.env_remove(name);
    }
    git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_OPTIONAL_LOCKS", "0")]);
    git.arg("--git-dir").arg(git_dir).args(["-c", "core.fsmonitor=false"]).stdin(Stdio::null()).stderr(Stdio::null());
    git
}

/// The tracked paths of a repository that only Git itself can read. Empty if there is no Git.
pub(crate) fn tracked_by_git(git_dir: &Path, work_dir: &Path) -> Vec<RelPath> {
    let listing = git(git_dir).current_dir(work_dir).args(["--work-tree=.", "ls-files", "-z"]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    listing.split(|&b| b == 0).filter_map(|path| RelPath::new(path).ok()).collect()
}
