//! Bundling a local sandbox's commits. No `git` runs in its Git folder, so none of its hooks or settings apply.

mod clones;
mod folder;
mod modules;
mod reflog;
mod refs;
mod reftable;
mod staged;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::backend::declared_in;
use super::index::SparseSetup;
use super::plain_pack::plain_pack;
use super::{RefFormat, RefName, Repo, RepoState};
use crate::error::{IoContext, Result};
use crate::tree::{Digest, FileType, RelPath};
pub(crate) use clones::clones_with_work;
pub(crate) use folder::LocalSandbox;
use folder::{Folder, Stored};
use refs::Refs;
use worktrees::Worktrees;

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
    /// It is no repository, and holds no object.
    Hollow,
    /// It is damaged, or leads out of the sandbox.
    Unusable,
    /// It is a linked worktree of another repository.
    Worktree,
    /// It may hold commits, but they cannot be read: there is no `git`, or the format is one that we do not take.
    Unread,
    Found(Box<Found>),
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) branch: Option<RefName>,
    /// `None` if nothing changed.
    pub(crate) bundle: Option<PathBuf>,
    pub(crate) shallow: BTreeSet<Digest>,
    pub(crate) exclude: Vec<u8>,
    /// Whether one of its worktrees stopped in a rebase, merge or the like.
    pub(crate) is_mid_operation: bool,
    /// Whether it is a partial clone, whose bundle leaves out what it lacks.
    pub(crate) is_partial: bool,
    pub(crate) has_reftable: bool,
    /// Looked for only in a repository that the sandbox made.
    pub(crate) sparse: Option<SparseSetup>,
    /// Its linked worktrees, by their paths in the sandbox.
    pub(crate) worktrees: BTreeMap<RelPath, Worktree>,
    /// The submodules' Git folders inside its own, each with every tip that their remotes lack.
    pub(crate) modules: Vec<(RelPath, Digest)>,
    /// Parts of its Git folder that may hold work which no bundle carries.
    pub(crate) left_behind: Vec<RelPath>,
    pub(crate) staged: Vec<Staged>,
}

/// A file or link of the index that differs from `HEAD`'s.
#[derive(Debug)]
pub(crate) struct Staged {
    /// Its path in the repository.
    pub(crate) path: RelPath,
    pub(crate) blob: Digest,
    /// What `HEAD` has there.
    pub(crate) committed: Option<Digest>,
    /// Whether the working file is known to hold it, maybe through a filter.
    pub(crate) is_in_file: bool,
}

/// The verdict on a linked worktree's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Worktree {
    /// They are all committed or ignored.
    Clean,
    /// It has uncommitted changes, or cannot be judged.
    Unproved,
}

/// Bundles the repository in `work_dir` into the file `bundle`. Its Git folder must lie within `sandbox`.
pub(crate) fn export(sandbox: &LocalSandbox, work_dir: &RelPath, wanted: &Wanted, bundle: &Path) -> Result<Export> {
    let export = match locate(sandbox, work_dir) {
        Ok(git_dir) => export_git_folder(sandbox, work_dir, &git_dir, wanted, bundle)?,
        Err(export) => export,
    };
    // A read that was cancelled must not pass for damage.
    sandbox.control.check()?;
    Ok(export)
}

/// The Git folder behind `work_dir/.git`, or else what that is.
fn locate<'a>(sandbox: &'a LocalSandbox, work_dir: &RelPath) -> Result<Folder<'a>, Export> {
    let top = sandbox.folder(work_dir.clone());
    let stat = top.stat(".git").map_err(|_| Export::Unusable)?.ok_or(Export::Missing)?;
    let git_dir = match stat.file_type() {
        FileType::Dir => top.child(".git"),
        FileType::Link => return Err(Export::Unusable),
        FileType::Special => return Err(Export::Hollow),
        FileType::File => {
            let target = sandbox.resolve(work_dir, &top.git_file().ok_or(Export::Hollow)?);
            let git_dir = sandbox.inside(&target).map(|path| sandbox.folder(path));
            let is_record = target.parent().is_some_and(|parent| parent.ends_with("worktrees"));
            if is_record && git_dir.as_ref().is_none_or(|git_dir| !git_dir.has("objects")) {
                return Err(Export::Worktree);
            }
            git_dir.ok_or(Export::Unusable)?
        }
    };
    if git_dir.has("commondir") {
        return Err(Export::Worktree);
    }
    if !git_dir.has("HEAD") || !git_dir.has("objects") {
        return Err(if git_dir.is_without_objects() { Export::Hollow } else { Export::Unusable });
    }
    Ok(git_dir)
}

fn export_git_folder(
    sandbox: &LocalSandbox,
    work_dir: &RelPath,
    git_dir: &Folder,
    wanted: &Wanted,
    bundle: &Path,
) -> Result<Export> {
    let Some(stored) = &Stored::find(git_dir) else { return Ok(Export::Unread) };
    let Ok(refs) = git_dir.read("config").and_then(|_| Refs::read(sandbox, stored, git_dir)) else {
        return Ok(Export::Unusable);
    };
    let Ok(mut state) = refs.state(git_dir) else { return Ok(Export::Unusable) };
    let Some(repo) = sandbox.open_objects(stored, &state)? else { return Ok(Export::Unusable) };
    if state.head.commit.is_some_and(|tip| !repo.is_commit(tip)) {
        return Ok(Export::Unusable);
    }
    let worktrees = Worktrees { sandbox, work_dir, stored, refs: &refs, repo: &repo };
    let Ok(mut found) = look_beyond_refs(&worktrees, &mut state) else { return Ok(Export::Unusable) };
    if wanted.known.is_none() {
        found.sparse = sparse_setup(git_dir);
    }
    match staged::read(sandbox, work_dir, git_dir, &repo, &state.head) {
        Ok(staged) => found.staged = staged,
        Err(_) => found.left_behind.push(work_dir.join(".git/index")),
    }
    if wanted.known.as_ref().is_some_and(|known| (&known.head, &known.refs) == (&state.head, &state.refs)) {
        return Ok(Export::Found(Box::new(found)));
    }
    write_bundle(&repo, &state, wanted, bundle, found)
}

/// Adds to `state` the commits that no ref leads to, and describes the rest of the repository.
fn look_beyond_refs(worktrees: &Worktrees, state: &mut RepoState) -> io::Result<Found> {
    let Worktrees { sandbox, work_dir, stored, refs, repo } = *worktrees;
    let git_dir = stored.git_dir;
    let mut found = Found {
        branch: state.head.branch.clone(),
        shallow: state.shallow.clone(),
        exclude: git_dir.read("info/exclude").unwrap_or_default(),
        is_mid_operation: refs.is_mid_operation(git_dir),
        is_partial: repo.is_partial(),
        has_reftable: stored.ref_format == RefFormat::Reftable,
        ..Found::default()
    };
    if !refs.broken.is_empty() {
        found.left_behind.push(work_dir.join(".git/refs"));
    }
    // The patches that `git am` has yet to apply are in no commit.
    if git_dir.has("rebase-apply/applying") {
        found.left_behind.push(work_dir.join(".git/rebase-apply"));
    }
    refs::add_operation_tips(git_dir, refs, repo, state)?;
    worktrees.read(state, &mut found)?;
    reflog::add_abandoned(git_dir, repo, state)?;
    modules::read(sandbox, work_dir, git_dir, &mut found);
    Ok(found)
}

/// `None` unless the checkout is sparse. `git sparse-checkout disable` leaves the patterns in place.
fn sparse_setup(git_dir: &Folder) -> Option<SparseSetup> {
    let configs = ["config", "config.worktree"].map(|name| git_dir.read(name).unwrap_or_default());
    let settings: BTreeMap<_, _> = configs.iter().flat_map(|config| declared_in("core", config)).collect();
    let is_on = |key: &str| settings.get(key).is_some_and(|value| git2::Config::parse_bool(value.as_str()) == Ok(true));
    if !is_on("sparsecheckout") || !git_dir.has("info/sparse-checkout") {
        return None;
    }
    Some(SparseSetup { patterns: git_dir.read("info/sparse-checkout").ok()?, is_cone: is_on("sparsecheckoutcone") })
}

fn write_bundle(repo: &Repo, state: &RepoState, wanted: &Wanted, bundle: &Path, mut found: Found) -> Result<Export> {
    let Ok(ids) = select(repo, state, wanted) else { return Ok(Export::Unusable) };
    let mut out = BufWriter::new(File::create(bundle).doing("create", bundle)?);
    let mut written = writeln!(out, "{}{}", super::format::bundle_opening(repo.object_format()), state.ref_lines());
    let mut emit = |bytes: &[u8]| {
        if written.is_ok() {
            written = out.write_all(bytes);
        }
        written.is_ok() && repo.check().is_ok()
    };
    let packed = match ids.len() {
        ..LONG_HISTORY => plain_pack(&*repo.backend, &ids, &mut emit),
        _ => repo.backend.stream_pack(&ids, &mut emit),
    };
    repo.check()?;
    written.and_then(|()| out.flush()).doing("write", bundle)?;
    found.bundle = Some(bundle.into());
    Ok(packed.map_or(Export::Unusable, |()| Export::Found(Box::new(found))))
}

fn select(repo: &Repo, state: &RepoState, wanted: &Wanted) -> Result<Vec<Digest>> {
    let mut known = repo.history_of(wanted.have.iter().copied(), &state.shallow)?;
    known.extend(&wanted.have);
    // The staged commit is the base of any merge, so it comes along if the host lost it.
    let staged = wanted.known.as_ref().and_then(|known| known.head.commit).filter(|commit| repo.has(*commit));
    Ok(repo.select_from(state.tips().into_iter().chain(staged), |id| known.contains(&id))?.ids)
}
