//! Bundling a local sandbox's commits. Nothing of the sandbox's runs: no `git`, so none of its hooks or settings.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{GitContext, RefName, Repo, RepoState, outside};
use crate::control::Control;
use crate::error::{IoContext, Result};
use crate::tree::Digest;

/// From this many objects on, as in a cloned project, deltas save enough space to be worth their search.
const LONG_HISTORY: usize = 20_000;

/// What to leave out of a repository's bundle.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    /// No bundle is made while the repository's refs are these.
    pub(crate) known: Option<RepoState>,
    /// Tips whose history the host has.
    pub(crate) have: BTreeSet<Digest>,
}

/// What became of a `.git` in the sandbox.
#[derive(Debug)]
pub(crate) enum Export {
    Missing,
    /// It is damaged, or no repository.
    Unusable,
    /// It is a linked worktree of another repository.
    Worktree,
    /// It may hold commits, but they cannot be read: there is no `git`, or the format is one that we do not take.
    Unread,
    Found(Found),
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) branch: Option<RefName>,
    /// `None` if nothing changed.
    pub(crate) bundle: Option<PathBuf>,
    pub(crate) shallow: BTreeSet<Digest>,
    pub(crate) exclude: Vec<u8>,
}

/// Bundles the repository in `work_dir` into the file `bundle`. Its Git folder must lie within `sandbox`.
pub(crate) fn export(
    sandbox: &Path,
    work_dir: &Path,
    wanted: &Wanted,
    bundle: &Path,
    control: &Control,
) -> Result<Export> {
    if work_dir.join(".git").symlink_metadata().is_err() {
        return Ok(Export::Missing);
    }
    let Some(git_dir) = Repo::locate(work_dir).filter(|git_dir| git_dir.starts_with(sandbox)) else {
        return Ok(Export::Unusable);
    };
    if git_dir.join("commondir").exists() {
        return Ok(Export::Worktree);
    }
    // Opening a pipe would block for good.
    let pipe = |name: &str| git_dir.join(name).metadata().is_ok_and(|meta| !meta.is_file());
    if ["config", "packed-refs", "shallow", "info/grafts", "logs/refs/stash"].into_iter().any(pipe) {
        return Ok(Export::Unusable);
    }
    // Borrowed objects may be anywhere on the host.
    if git_dir.join("objects/info/alternates").exists() {
        return Ok(Export::Unread);
    }
    let Ok(repo) = Repo::open_at(&git_dir, work_dir) else { return Ok(Export::Unread) };
    let repo = repo.watched(control);
    let Some(state) = repo.state().ok().filter(|state| state.head.commit.is_none_or(|tip| repo.is_commit(tip))) else {
        return Ok(Export::Unusable);
    };
    let exclude = outside::read_small(&git_dir.join("info/exclude"));
    let mut found = Found { branch: state.head.branch.clone(), bundle: None, shallow: state.shallow.clone(), exclude };
    if wanted.known.as_ref().is_some_and(|known| (&known.head, &known.refs) == (&state.head, &state.refs)) {
        return Ok(Export::Found(found));
    }
    let Ok(ids) = select(&repo, &state, wanted) else { return Ok(Export::Unusable) };
    let mut out = BufWriter::new(File::create(bundle).doing("create", bundle)?);
    let mut written = write!(out, "# v2 git bundle\n{}\n", state.ref_lines());
    let emit = |bytes: &[u8]| {
        written = std::mem::replace(&mut written, Ok(())).and_then(|()| out.write_all(bytes));
        written.is_ok() && control.check().is_ok()
    };
    let packed = match ids.len() {
        ..LONG_HISTORY => repo.plain_pack(&ids, emit),
        _ => repo.packer(&ids).and_then(|mut packer| packer.foreach(emit).git("pack the sandbox's commits")),
    };
    control.check()?;
    written.and_then(|()| out.flush()).doing("write", bundle)?;
    found.bundle = Some(bundle.into());
    Ok(packed.map_or(Export::Unusable, |()| Export::Found(found)))
}

fn select(repo: &Repo, state: &RepoState, wanted: &Wanted) -> Result<Vec<Digest>> {
    let mut known = repo.history_of(wanted.have.iter().copied(), &state.shallow)?;
    known.extend(&wanted.have);
    // The staged commit is the base of any merge, so it comes along if the host lost it.
    let staged = wanted.known.as_ref().and_then(|known| known.head.commit).filter(|commit| repo.has(*commit));
    Ok(repo.select_from(state.tips().into_iter().chain(staged), |id| known.contains(&id))?.ids)
}
