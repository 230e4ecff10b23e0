//! What a local sandbox's index holds and its `HEAD` does not. `staged.sh` reads the same behind a transport.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};

use super::Staged;
use super::folder::{Folder, LocalSandbox};
use super::worktrees::{is_unchanged, open_unlinked};
use crate::git::index::{Index, IndexError, State};
use crate::git::seed::{INDEX_SEAL, SEAL_LENGTH};
use crate::git::{Head, Repo};
use crate::tree::{FileType, RelPath};

/// The staged files and links of the repository in `work_dir`.
pub(super) fn read(
    sandbox: &LocalSandbox,
    work_dir: &RelPath,
    git_dir: &Folder,
    repo: &Repo,
    head: &Head,
) -> io::Result<Vec<Staged>> {
    let Some(written) = git_dir.stat("index")? else { return Ok(Vec::new()) };
    if written.file_type() == FileType::File && is_as_sent(git_dir).unwrap_or(false) {
        return Ok(Vec::new());
    }
    let Some(index) = load(git_dir, repo)? else { return Ok(Vec::new()) };
    let tree = repo.tree_of(head.commit).map_err(io::Error::other)?;
    let files = open_unlinked(&sandbox.real_path.join(work_dir.as_path()));
    let mut staged = Vec::new();
    for path in repo.staged(&index, tree).map_err(io::Error::other)?.into_keys() {
        sandbox.control.check()?;
        let Some(item) = index.find(&path).filter(|item| item.state != State::IntentToAdd) else { continue };
        let Some(blob) = item.entry.content() else { continue };
        let is_in_file =
            files.as_ref().is_some_and(|files| is_unchanged(files, &index, item, written.mtime).unwrap_or(false));
        staged.push(Staged { path, blob, committed: None, is_in_file });
    }
    if !staged.is_empty() {
        add_committed(repo, head, &mut staged).map_err(io::Error::other)?;
    }
    Ok(staged)
}

/// Whether the index still ends in the checksum that it was staged with.
fn is_as_sent(git_dir: &Folder) -> io::Result<bool> {
    let (mut file, _) = git_dir.root.open(&git_dir.path.join("index"))?;
    let mut ending = [0; SEAL_LENGTH];
    file.seek(SeekFrom::End(-(SEAL_LENGTH as i64)))?;
    file.read_exact(&mut ending)?;
    Ok(git_dir.read(INDEX_SEAL)? == ending)
}

/// `None` if the index is damaged, and so names no content any more.
fn load(git_dir: &Folder, repo: &Repo) -> io::Result<Option<Index>> {
    match Index::parse(git_dir.read("index")?, repo.object_format()) {
        Ok(index) => return Ok(Some(index)),
        Err(IndexError::Damaged) => return Ok(None),
        Err(_) => {}
    }
    // A split or sparse index is completed in the Git folder of ours that `repo` was opened in.
    for (path, stat) in git_dir.entries()? {
        if path.name() == b"index" || path.name().starts_with(b"sharedindex.") {
            let copy = repo.git_dir().join(RelPath::ROOT.join(path.name()).as_path());
            fs::write(copy, git_dir.read_listed(&path, &stat)?)?;
        }
    }
    repo.index().map(Some).map_err(io::Error::other)
}

/// Notes what `head` has at each path of `staged`, which is sorted. Only the folders on their way are read.
fn add_committed(repo: &Repo, head: &Head, staged: &mut [Staged]) -> crate::error::Result<()> {
    let folders: std::collections::HashSet<_> = staged.iter().flat_map(|item| item.path.ancestors()).collect();
    repo.visit(repo.tree_of(head.commit)?, |path, node| {
        if let Ok(at) = staged.binary_search_by(|item| item.path.cmp(path)) {
            staged[at].committed = node.entry.content();
        }
        folders.contains(path)
    })
}
