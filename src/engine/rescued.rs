//! `rescued`: listing and giving back the host's work that restores removed.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::{Engine, Sweep};
use crate::choices::Unrestored;
use crate::disk::{Dir, Owner};
use crate::error::{Error, IoContext, Reason, Result};
use crate::job::blocking;
use crate::report::WorkspacePath;
use crate::store::rescued::{Batch, RescuedDir, RescuedFile};
use crate::store::{Packs, RunId};
use crate::tree::{Blobs, Entry, RelPath};

/// How long rescued work outlasts its run.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// This much of a name leaves room for a suffix on any common file system.
const LONGEST_STEM: usize = 230;

/// The host's work that the restores of one run removed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rescued {
    /// The run's id.
    pub id: String,
    /// The workspace of the latest of those restores.
    pub workspace: String,
    /// When that restore was, in seconds since 1970.
    pub at: u64,
    /// From when on `gc` removes the last of it, in seconds since 1970. `None` while the run exists.
    pub expires_at: Option<u64>,
    /// One path for each version of a file, newest first.
    pub files: Vec<WorkspacePath>,
    /// The refs that keep its commits.
    pub refs: Vec<RescuedRef>,
}

/// A ref that keeps rescued commits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RescuedRef {
    /// The repository's folder in the workspace; `.` is the workspace itself.
    pub repository: String,
    /// The ref that led to the commits: a branch's full name, or `HEAD`.
    pub name: String,
    /// The commit that it named.
    pub commit: String,
    /// The ref that names it now.
    pub kept_as: String,
}

impl Engine {
    /// The host's work that restores removed and kept, oldest first. Changes nothing.
    pub async fn rescued(&self) -> Result<Vec<Rescued>> {
        let engine = self.clone();
        blocking(move || {
            let only = engine.filter.workspace(&engine.store);
            let mut entries = Vec::new();
            for dir in engine.store.all_rescued() {
                let mut batches = dir.batches().unwrap_or_else(|error| {
                    tracing::warn!(%error, "the rescued work of run {} cannot be listed", dir.id);
                    Vec::new()
                });
                batches.retain(|batch| only.as_ref().is_none_or(|only| *only == batch.workspace));
                entries.extend(describe(&dir, &batches));
            }
            entries.sort_by_key(|entry| entry.at);
            Ok(entries)
        })
        .await
    }

    /// Writes the rescued files of run `id` into `folder`, and gives the entry with the paths that they have there.
    ///
    /// Nothing is overwritten: where a name is taken, by a newer version too, the file becomes `NAME.rescued-N`.
    pub async fn write_rescued(&self, id: &str, folder: impl AsRef<Path>) -> Result<Rescued> {
        let store = self.store.clone();
        let unknown = unknown(id);
        let id = RunId::new(id).map_err(|_| unknown.clone())?;
        let folder = folder.as_ref().to_owned();
        blocking(move || {
            let dir = store.rescued(&id);
            let batches = dir.batches()?;
            let entry = describe(&dir, &batches).ok_or(unknown)?;
            let packs = dir.packs(&batches)?;
            store.disk.create_dir_all(&folder).doing("create", &folder)?;
            let mut files = Vec::new();
            for file in newest_first(&batches) {
                let written = store.disk.dir(&folder).and_then(|top| write_file(top, file, &packs));
                files.push(WorkspacePath::of(&written.doing("write", folder.join(file.path.as_path()))?));
            }
            Ok(Rescued { files, ..entry })
        })
        .await
    }
}

/// Removes the rescued work that has had its time. A forced `gc` gives it no longer than anything else.
pub(super) async fn expire(
    engine: &Engine,
    mut sweep: Sweep,
    retention: Duration,
    work: Unrestored,
    only: Option<PathBuf>,
) -> Result<Sweep> {
    let engine = engine.clone();
    let kept_for = if work == Unrestored::Drop { retention } else { KEPT_FOR };
    blocking(move || {
        for dir in engine.store.all_rescued() {
            if let Err(error) = dir.expire(kept_for.as_secs(), only.as_deref()) {
                sweep.errors.push((dir.id.to_string(), error));
            }
        }
        Ok(sweep)
    })
    .await
}

fn unknown(id: &str) -> Error {
    Error::new(Reason::UnknownRun, format!("nothing is rescued under the id {id:?}; `copyback rescued` lists what is"))
}

fn newest_first(batches: &[Batch]) -> impl Iterator<Item = &RescuedFile> {
    batches.iter().rev().flat_map(|batch| &batch.files)
}

fn describe(dir: &RescuedDir, batches: &[Batch]) -> Option<Rescued> {
    let latest = batches.last()?;
    let refs = batches.iter().rev().flat_map(|batch| &batch.commits).map(|commits| RescuedRef {
        repository: commits.repository.to_string(),
        name: commits.name.clone(),
        commit: commits.tip.to_string(),
        kept_as: dir.ref_name(commits.tip),
    });
    Some(Rescued {
        id: dir.id.to_string(),
        workspace: latest.workspace.to_string_lossy().into(),
        at: latest.at,
        expires_at: latest.run_dropped_at.map(|at| at.saturating_add(KEPT_FOR.as_secs())),
        files: newest_first(batches).map(|file| WorkspacePath::of(&file.path)).collect(),
        refs: refs.collect(),
    })
}

/// Writes one version below `top`, following no link, and gives the path that holds it.
fn write_file(top: Dir, file: &RescuedFile, packs: &Packs) -> io::Result<RelPath> {
    let mut dir = top;
    let mut path = RelPath::ROOT;
    for folder in file.path.ancestors() {
        let (name, is_there) = choose_name(&dir, folder.name(), Entry::Dir)?;
        if !is_there {
            dir.make_dir(&name, 0o777)?;
        }
        dir = dir.dir(&name)?;
        path = path.join(name);
    }
    let (name, is_there) = choose_name(&dir, file.path.name(), file.entry)?;
    if !is_there {
        create(&dir, &name, file, packs)?;
    }
    Ok(path.join(name))
}

/// The first of `NAME`, `NAME.rescued-1` and so on that is free or holds `entry`, and whether it holds it.
fn choose_name(dir: &Dir, wanted: &[u8], entry: Entry) -> io::Result<(Vec<u8>, bool)> {
    let mut name = wanted.to_vec();
    let mut count = 0u64;
    while let Some(stat) = dir.stat(&name)? {
        if dir.entry(&name, &stat).is_ok_and(|found| found.is_some_and(|found| found.content() == entry.content())) {
            return Ok((name, true));
        }
        count += 1;
        name = [&wanted[..wanted.len().min(LONGEST_STEM)], format!(".rescued-{count}").as_bytes()].concat();
    }
    Ok((name, false))
}

fn create(dir: &Dir, name: &[u8], file: &RescuedFile, packs: &Packs) -> io::Result<()> {
    let missing = || io::Error::new(ErrorKind::NotFound, "its copy is missing from the state folder");
    let mut blob = Blobs::open(packs, file.entry.to_git().1)?.ok_or_else(missing)?;
    if matches!(file.entry, Entry::Link(_)) {
        let mut target = Vec::new();
        blob.bytes.read_to_end(&mut target)?;
        return dir.symlink(name, &target, Owner::default());
    }
    let mut created = dir.create(name, file.permissions)?;
    let written = io::copy(&mut blob.bytes, &mut created).and_then(|_| created.sync());
    if written.is_err() {
        // Half a file must not pass for the rescued one.
        let _ = dir.remove_file(name);
    }
    written
}
