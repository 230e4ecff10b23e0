//! Everything in a local sandbox's Git folder that leads to commits. `repos.sh` reads the same behind a transport.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use super::folder::{Folder, LocalSandbox, Stored};
use super::reftable;
use crate::git::{Head, LONGEST_CHAIN, RefFormat, RefName, Repo, RepoState};
use crate::tree::Digest;

/// One of these exists while a rebase, `am`, merge, cherry-pick, revert or bisect is under way.
const OPERATION_MARKS: [&str; 7] =
    ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer", "BISECT_START"];
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];
/// The files in which such an operation names its commits.
const OPERATION_COMMITS: [&str; 10] = [
    "rebase-merge/orig-head",
    "rebase-merge/onto",
    "rebase-apply/orig-head",
    "rebase-apply/onto",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "sequencer/head",
    "sequencer/todo",
    "BISECT_START",
];

/// A repository's refs, under the names that they have in the sandbox.
#[derive(Default)]
pub(super) struct Refs {
    pub(super) direct: BTreeMap<Vec<u8>, Digest>,
    symbolic: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The loose refs that are no regular file, or that hold no id.
    pub(super) broken: Vec<Vec<u8>>,
    /// What a reftable holds in place of files such as `HEAD`, as the text of those.
    pub(super) in_tables: BTreeMap<&'static str, Vec<u8>>,
    /// The stashes that a reftable holds.
    pub(super) stashes: Vec<Digest>,
}

impl Refs {
    /// Reads the refs in `git_dir`, which is the repository's own Git folder or that of a worktree.
    pub(super) fn read(sandbox: &LocalSandbox, stored: &Stored, git_dir: &Folder) -> io::Result<Self> {
        if stored.ref_format == RefFormat::Files {
            return Self::read_files(git_dir);
        }
        let copy = sandbox.open_tables(stored, git_dir).map_err(io::Error::other)?;
        reftable::read(&copy.ok_or(ErrorKind::Unsupported)?).map_err(io::Error::other)
    }

    /// The text of a file in `git_dir`, whose refs these are, or of the ref that takes its place.
    pub(super) fn text(&self, git_dir: &Folder, name: &str) -> io::Result<Vec<u8>> {
        self.in_tables.get(name).map_or_else(|| git_dir.read(name), |text| Ok(text.clone()))
    }

    /// Whether the worktree whose refs these are, in `git_dir`, is in the middle of an operation.
    pub(super) fn is_mid_operation(&self, git_dir: &Folder) -> bool {
        has_operation_files(git_dir) || OPERATION_MARKS.iter().any(|mark| self.in_tables.contains_key(mark))
    }

    fn read_files(git_dir: &Folder) -> io::Result<Self> {
        let mut refs = Self::default();
        for line in lines(&git_dir.read("packed-refs")?).filter(|line| !matches!(line, [b'#' | b'^', ..])) {
            let (id, name) = memchr::memchr(b' ', line).map(|at| line.split_at(at)).ok_or(ErrorKind::InvalidData)?;
            let id = Digest::from_hex(id).ok_or(ErrorKind::InvalidData)?;
            refs.direct.insert(name.trim_ascii().to_vec(), id);
        }
        for (path, stat) in git_dir.child("refs").files()? {
            if !path.name().ends_with(b".lock") {
                let name = path.below(&git_dir.path).unwrap_or_default();
                refs.add_loose(name.to_vec(), &git_dir.read_listed(&path, &stat).unwrap_or_default());
            }
        }
        Ok(refs)
    }

    pub(super) fn add_loose(&mut self, name: Vec<u8>, text: &[u8]) {
        self.direct.remove(&name);
        if let Some(target) = text.strip_prefix(b"ref:") {
            self.symbolic.insert(name, target.trim_ascii().to_vec());
        } else if let Some(id) = Digest::from_hex(text.trim_ascii()) {
            self.direct.insert(name, id);
        } else {
            self.broken.push(name);
        }
    }

    /// What a `HEAD` with this text has checked out. A branch whose name cannot be used counts as none.
    pub(super) fn head(&self, text: &[u8]) -> io::Result<Head> {
        let Some(mut name) = text.strip_prefix(b"ref:").map(<[u8]>::trim_ascii) else {
            let commit = Digest::from_hex(text.trim_ascii()).ok_or(ErrorKind::InvalidData)?;
            return Ok(Head { branch: None, commit: Some(commit) });
        };
        for _ in 0..LONGEST_CHAIN {
            name = self.symbolic.get(name).map_or(name, Vec::as_slice);
        }
        if self.symbolic.contains_key(name) || self.broken.iter().any(|broken| broken == name) {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(Head { branch: RefName::new(name), commit: self.direct.get(name).copied() })
    }

    /// The head, every ref and every stash.
    pub(super) fn state(&self, git_dir: &Folder) -> io::Result<RepoState> {
        let mut refs: BTreeMap<_, _> =
            self.direct.iter().map(|(name, id)| (RefName::carrying(name, *id), *id)).collect();
        for line in lines(&git_dir.read("logs/refs/stash")?) {
            let id = words(line).nth(1).and_then(Digest::from_hex);
            refs.extend(id.map(|id| (RefName::stash(id), id)));
        }
        refs.extend(self.stashes.iter().map(|id| (RefName::stash(*id), *id)));
        let shallow = RepoState::parse_shallow(&git_dir.read("shallow")?);
        Ok(RepoState { head: self.head(&self.text(git_dir, "HEAD")?)?, refs, shallow, ..RepoState::default() })
    }
}

pub(super) fn has_operation_files(git_dir: &Folder) -> bool {
    OPERATION_MARKS.iter().any(|mark| git_dir.has(mark))
}

/// Adds one worktree's autostashes, and the commits of its unfinished operation, to `state`.
pub(super) fn add_operation_tips(git_dir: &Folder, refs: &Refs, repo: &Repo, state: &mut RepoState) -> io::Result<()> {
    for file in AUTOSTASHES {
        let stashes = commits_named_in(&refs.text(git_dir, file)?, repo);
        state.refs.extend(stashes.into_iter().map(|id| (RefName::stash(id), id)));
    }
    if refs.is_mid_operation(git_dir) {
        for file in OPERATION_COMMITS {
            for id in commits_named_in(&refs.text(git_dir, file)?, repo) {
                state.add_detached(id);
            }
        }
    }
    Ok(())
}

/// The commits that the lines of `text` begin with, after the verb of a to-do list if they have one.
fn commits_named_in(text: &[u8], repo: &Repo) -> Vec<Digest> {
    let find = |word: &[u8]| repo.backend.expand(str::from_utf8(word).ok()?);
    lines(text).filter_map(|line| words(line).take(2).find_map(find)).filter(|id| repo.is_commit(*id)).collect()
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
}
