//! Which commit a run is staged from, at first and in later turns, and what its sandbox has checked out.

use std::path::Path;

use super::repos::enclosing_repository;
use super::secrets::has_had_result;
use crate::error::{Error, Reason, Result};
use crate::git::{Head, RefName, Repo};
use crate::store::{History, RunRecord};
use crate::tree::{Digest, printable};

const HEAD: &str = "HEAD";

/// Checks the source and the destination of a run that is yet to be filled, and notes what later turns follow.
pub(crate) fn settle_source(record: &mut RunRecord) -> Result<()> {
    let Some(flag) = flag_for_commit(record) else { return refuse_bare(&record.workspace) };
    if record.scope.history == History::None {
        return Err(bad_option(format!("{flag} works with commits, and --no-git with files only; leave one out")));
    }
    let repo = open(&record.workspace, flag)?;
    match &record.defaults.branch {
        Some(name) => drop(repo.destination_branch(name)?),
        None => refuse_bare(&record.workspace)?,
    }
    record.scope.followed = Some(to_follow(&repo, record)?);
    head_to_stage(record).map(drop)
}

/// What the sandbox is to have checked out now. `None` if the run is staged from the working files.
pub(crate) fn head_to_stage(record: &RunRecord) -> Result<Option<Head>> {
    let (Some(flag), Some(followed)) = (flag_for_commit(record), &record.scope.followed) else { return Ok(None) };
    let repo = open(&record.workspace, flag)?;
    let base = repo.commit_named(followed)?;
    let Some(name) = &record.defaults.branch else {
        return head_for_working_files(&repo, base.ok_or_else(|| missing(record, followed))?).map(Some);
    };
    let branch = repo.branch_behind(name)?;
    // An explicit base wins, until the branch holds both that base and the run's own work.
    let goes_on = |tip: &Digest| has_had_result(record) && base.is_none_or(|base| repo.contains(*tip, base));
    let tip = repo.resolve(&branch)?.filter(|tip| record.scope.base.is_none() || goes_on(tip));
    let commit = tip.or(base).ok_or_else(|| missing(record, followed))?;
    Ok(Some(Head { branch: Some(branch), commit: Some(commit) }))
}

/// The branch of `head`, unless the host's branch of that name is at the same commit.
pub(super) fn borrowed_name(record: &RunRecord, head: &Head) -> Result<Option<RefName>> {
    let (Some(branch), Some(repo)) = (&head.branch, Repo::open(&record.workspace)?) else { return Ok(None) };
    Ok((repo.resolve(branch)? != head.commit).then(|| branch.clone()))
}

/// The sandbox is on the host's branch if `commit` is part of that. Else it is detached, and so claims no branch.
pub(super) fn head_for_working_files(repo: &Repo, commit: Digest) -> Result<Head> {
    let host = repo.head()?;
    let is_on_host = host.commit.is_some_and(|tip| repo.contains(tip, commit));
    Ok(Head { branch: host.branch.filter(|_| is_on_host), commit: Some(commit) })
}

/// The flag that makes a commit the run's source.
fn flag_for_commit(record: &RunRecord) -> Option<&'static str> {
    match (&record.scope.base, &record.defaults.branch) {
        (Some(_), _) => Some("--base"),
        (None, Some(_)) => Some("--branch"),
        (None, None) => None,
    }
}

/// A ref is followed as it moves. Any other revision, such as `HEAD~2`, means the commit that it names today.
fn to_follow(repo: &Repo, record: &RunRecord) -> Result<String> {
    let revision = record.scope.base.as_deref().unwrap_or(HEAD);
    if !matches!(revision, HEAD | "@") {
        let commit = repo.commit_named(revision)?.ok_or_else(|| missing(record, revision))?;
        return Ok(repo.ref_named(revision)?.map_or(commit.to_string(), |name| name.to_string()));
    }
    // Work for the working files goes wherever the checkout goes. Work for a branch does not.
    Ok(match repo.head()? {
        _ if record.defaults.branch.is_none() => HEAD.into(),
        Head { branch: Some(branch), commit: Some(_) } => branch.to_string(),
        Head { branch: None, commit: Some(commit) } => commit.to_string(),
        Head { commit: None, .. } => HEAD.into(),
    })
}

fn open(workspace: &Path, flag: &str) -> Result<Repo> {
    Repo::open(workspace)?.ok_or_else(|| {
        let folder = workspace.display();
        bad_option(match enclosing_repository(workspace) {
            Some(_) => format!("{flag} needs a whole repository, and {folder} is a subfolder of one; add --whole-repo"),
            None => format!("{flag} needs a Git repository, and {folder} is none; leave it out to stage the files"),
        })
    })
}

fn refuse_bare(workspace: &Path) -> Result<()> {
    if !Repo::is_bare_at(workspace) {
        return Ok(());
    }
    let cause = format!("the workspace {} is a bare repository, and has no working files", workspace.display());
    Err(Error::new(Reason::UnsupportedRepository, format!("{cause}; name a branch for the work with --branch")))
}

fn missing(record: &RunRecord, revision: &str) -> Error {
    let name = printable(revision.as_bytes());
    bad_option(if !record.history.is_empty() {
        format!(
            "run {} is staged from {name}, which names no commit any more; put it back, or stage a new run",
            record.id
        )
    } else if revision == HEAD {
        "HEAD has no commit yet; make one, or give --base a branch that has".into()
    } else {
        let cause = format!("the repository at {} has no revision \"{name}\"", record.workspace.display());
        format!("{cause}; give --base a branch, a tag or a commit id, and fetch it first if need be")
    })
}

fn bad_option(message: String) -> Error {
    Error::new(Reason::BadOption, message)
}
