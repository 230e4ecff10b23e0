//! `log`: the sandbox's new commits.

use std::collections::{BTreeSet, HashMap, HashSet};

use bstr::ByteSlice;
use serde::Serialize;

use super::diff::{FileStat, LARGEST_SHOWN, pending, read_version};
use crate::error::Result;
use crate::git::{Repo, RepoState, Version, write_patch};
use crate::job::Job;
use crate::merge::file;
use crate::plan::{Contents, Planned, Planning, are_commits_left_out, covers};
use crate::report::{Report, Warning, WarningKind, WorkspacePath, some_of};
use crate::restore::{Request, preview, preview_report};
use crate::store::{RepoResult, Summary};
use crate::tree::{Change, Digest, Entry, RelPath};

/// The commits that the sandbox has made since its work last came back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Log {
    /// By repository, and each commit before its parents.
    pub commits: Vec<LoggedCommit>,
    /// Where the run stands.
    pub report: Report,
}

/// How much a [`Log`] tells of each commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogDetail {
    /// Its author and message.
    #[default]
    Messages,
    /// Also what it changes.
    Patches,
}

/// One commit. Its text is the sandbox's, and may hold control characters.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LoggedCommit {
    /// The repository's folder in the workspace; `.` is the workspace itself.
    pub repository: String,
    /// Its full id.
    pub id: String,
    /// The ids of its parents.
    pub parents: Vec<String>,
    /// The sandbox's refs that point to it, and `HEAD`.
    pub refs: Vec<String>,
    /// The name, and the address in angle brackets.
    pub author: String,
    /// The author's time, in seconds since 1970.
    pub at: u64,
    /// The whole message.
    pub message: String,
    /// The size of each file's change, with [`LogDetail::Patches`].
    pub files: Vec<FileStat>,
    /// Its changes, with [`LogDetail::Patches`]. A merge shows the files that differ from all of its parents.
    #[serde(skip)]
    pub patch: Vec<u8>,
}

pub(super) fn log(job: &Job, request: &Request, detail: LogDetail) -> Result<Log> {
    let (record, replay) = pending(job, request)?;
    let (commits, received) = preview(job, &record, replay.as_ref(), |planning, contents| {
        let mut commits = Vec::new();
        for result in planning.saved.repos.iter().filter(|result| !result.inspection.commits.is_empty()) {
            commits.extend(planning.read_repo(result, contents, |repo| list(planning, result, repo, detail))?);
        }
        Ok(commits)
    })?;
    let summary = Summary { commits: commits.len() as u64, ..Summary::default() };
    Ok(Log { commits, report: preview_report(&record, summary, received) })
}

fn list(planning: &Planning, result: &RepoResult, repo: &Repo, detail: LogDetail) -> Result<Vec<LoggedCommit>> {
    let mut names = names_by_commit(&result.state);
    let mut commits = Vec::new();
    for id in repo.children_first(&result.inspection.commits, result.state.head.commit)? {
        let mut commit = describe(result, repo, id, names.remove(&id).unwrap_or_default())?;
        if detail == LogDetail::Patches {
            for change in repo.changed_by(id, &planning.record.settings.limits)? {
                add_patch(&mut commit, repo, &result.path.join(&change.path), &change)?;
            }
        }
        commits.push(commit);
    }
    Ok(commits)
}

/// `HEAD` and the refs that point to each commit.
fn names_by_commit(state: &RepoState) -> HashMap<Digest, Vec<String>> {
    let mut names: HashMap<_, _> = state.head.commit.map(|id| (id, vec!["HEAD".to_owned()])).into_iter().collect();
    for (name, id) in state.refs.iter().filter(|(name, _)| !name.is_stand_in()) {
        names.entry(*id).or_default().push(name.to_string());
    }
    names
}

fn describe(result: &RepoResult, repo: &Repo, id: Digest, refs: Vec<String>) -> Result<LoggedCommit> {
    let text = repo.commit_text(id)?;
    Ok(LoggedCommit {
        repository: result.path.to_string(),
        id: id.to_string(),
        parents: text.parents.iter().map(ToString::to_string).collect(),
        refs,
        author: text.author,
        at: text.at,
        message: text.message,
        files: Vec::new(),
        patch: Vec::new(),
    })
}

fn add_patch(commit: &mut LoggedCommit, repo: &Repo, path: &RelPath, change: &Change) -> Result<()> {
    let old = committed_version(repo, change.old)?;
    let new = committed_version(repo, change.new)?;
    if old.is_some() || new.is_some() {
        let (added, removed) = write_patch(&mut commit.patch, path, old.as_ref(), new.as_ref())?.unzip();
        commit.files.push(FileStat { path: WorkspacePath::of(path), added, removed });
    }
    Ok(())
}

fn committed_version(repo: &Repo, entry: Option<Entry>) -> Result<Option<Version>> {
    let Some(entry) = file(entry) else { return Ok(None) };
    let bytes = match entry.content() {
        Some(blob) => repo.blob(blob, LARGEST_SHOWN)?,
        None => Some(format!("Subproject commit {}\n", entry.to_git().1).into_bytes()),
    };
    Ok(Some(Version { entry, bytes }))
}

/// Names the files in which the commits that would land add or remove a line that the plan's patch does not.
pub(super) fn unshown_warning(planning: &Planning, contents: &Contents, planned: &Planned) -> Result<Option<Warning>> {
    let mut paths = BTreeSet::new();
    let withheld = &planned.withheld;
    let lands = |repo: &&RepoResult| !covers(withheld, &repo.path) && !are_commits_left_out(withheld, &repo.path);
    for result in planning.saved.repos.iter().filter(lands).filter(|repo| !repo.inspection.commits.is_empty()) {
        planning.read_repo(result, contents, |repo| {
            for commit in &result.inspection.commits {
                for change in repo.changed_by(*commit, &planning.record.settings.limits)? {
                    let path = result.path.join(&change.path);
                    if !paths.contains(&path) && !is_shown(repo, &change, &path, contents, planned)? {
                        paths.insert(path);
                    }
                }
            }
            Ok(())
        })?;
    }
    if paths.is_empty() {
        return Ok(None);
    }
    let message = format!(
        "The sandbox's commits hold changes to {} that this diff does not show. `copyback log {} -p` shows them.",
        some_of(&Vec::from_iter(paths)),
        planning.record.id
    );
    Ok(Some(Warning { kind: WarningKind::CommitsHoldMore, message }))
}

fn is_shown(repo: &Repo, committed: &Change, path: &RelPath, contents: &Contents, planned: &Planned) -> Result<bool> {
    if [committed.old, committed.new].iter().flatten().all(|entry| entry.content().is_none()) {
        return Ok(true);
    }
    let changes = &planned.files.changes;
    let Ok(at) = changes.binary_search_by(|change| change.path.cmp(path)) else { return Ok(false) };
    let shown = &changes[at];
    if (shown.old, shown.new) == (committed.old, committed.new) {
        return Ok(true);
    }
    let read = |entry| read_version(changes, contents, path, entry, repo.object_format());
    let versions = [
        committed_version(repo, committed.old)?,
        committed_version(repo, committed.new)?,
        read(shown.old)?,
        read(shown.new)?,
    ];
    if versions.iter().flatten().any(|version| version.bytes.is_none()) {
        return Ok(false);
    }
    let [old, new, before, after] = versions.each_ref().map(lines);
    let shows_added = new.difference(&old).all(|line| after.contains(line) && !before.contains(line));
    Ok(shows_added && old.difference(&new).all(|line| !after.contains(line)))
}

fn lines(version: &Option<Version>) -> HashSet<&[u8]> {
    version.iter().flat_map(|version| &version.bytes).flat_map(|bytes| bytes.lines()).collect()
}
