//! A run as one file, for another state folder. `doc/formats.md` has the layout.

mod arrival;
mod container;
mod referenced;
mod vetting;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::codec::Framed;
use super::{PackWriter, RunDir, RunRecord, Scratch, children, format};
use crate::control::Control;
use crate::error::{IoContext, Result};
use crate::git::RefName;
use crate::tree::{Blobs, Digest, ObjectFormat, RelPath};
pub(crate) use arrival::Arrival;
pub(crate) use container::may_replace;
pub(crate) use referenced::Referenced;

const RECORD: &str = "run.json";
const REPOSITORIES: &str = "repositories";

/// What a run has in one of the workspace's repositories.
#[derive(Debug)]
pub(crate) struct CarriedRepo {
    pub(crate) path: RelPath,
    pub(crate) format: ObjectFormat,
    /// The run's refs under `refs/copyback/runs/`.
    pub(crate) kept: BTreeMap<RefName, Digest>,
    pub(crate) pins: BTreeSet<Digest>,
    /// Those of the baselines' commits that were part of the old workspace's checkout.
    pub(crate) checked_out: BTreeSet<Digest>,
    /// Every object that the run names, those above included.
    pub(crate) tips: BTreeSet<Digest>,
}

#[derive(Debug)]
pub(super) struct CarriedRepos {
    pub(super) repos: Vec<CarriedRepo>,
}

/// The folder, among the members of an export, with the packs of the repository at this place in the list.
fn commits_folder(number: usize) -> String {
    format!("commits-{number}")
}

/// An export that is being put together.
pub(crate) struct Departure<'a> {
    dir: &'a RunDir,
    scratch: &'a Scratch,
    repos: Vec<CarriedRepo>,
}

impl<'a> Departure<'a> {
    pub(crate) fn new(dir: &'a RunDir, scratch: &'a Scratch) -> Self {
        Self { dir, scratch, repos: Vec::new() }
    }

    /// Adds a repository, and gives the folder that its packs go into.
    pub(crate) fn add_repo(&mut self, repo: CarriedRepo) -> PathBuf {
        let folder = self.scratch.path().join(commits_folder(self.repos.len()));
        self.repos.push(repo);
        folder
    }

    /// Writes `file`, whole or not at all. It takes its place only if `confirm` passes once all is read.
    pub(crate) fn write(
        self,
        record: &RunRecord,
        referenced: &Referenced,
        file: &Path,
        control: &Control,
        confirm: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let base_pack = self.pack_base_bytes(&referenced.content)?;
        let packs = commit_packs(self.scratch.path(), self.repos.len());
        let mut out = container::Writer::create(&self.dir.store.disk, file)?;
        out.add_bytes(RECORD, &format::run::encode(record).doing("encode", file)?)?;
        out.add_bytes(REPOSITORIES, &CarriedRepos { repos: self.repos }.encode()?)?;
        for name in &referenced.files {
            out.add_file(name, &self.dir.path().join(name), control)?;
        }
        for name in &packs {
            out.add_file(name, &self.scratch.path().join(name), control)?;
        }
        if let Some(path) = base_pack {
            out.add_file(&format!("base-{}", super::Pack::open(&path)?.name()), &path, control)?;
        }
        confirm()?;
        out.finish()
    }

    /// Copies the base bytes that this run names. Its packs are shared, and may hold other projects' files too.
    fn pack_base_bytes(&self, wanted: &BTreeSet<Digest>) -> Result<Option<PathBuf>> {
        let packs = self.dir.base_packs()?;
        let mut own = PackWriter::new(&self.dir.store.disk, self.scratch.path().join("base"));
        for digest in wanted {
            if let Some(mut blob) = packs.open(*digest).doing("read", self.dir.path())? {
                own.add(blob.size, &mut blob.bytes)?;
            }
        }
        own.finish()
    }
}

/// The names, below `top`, of the packs of this many repositories.
fn commit_packs(top: &Path, repos: usize) -> Vec<String> {
    (0..repos).flat_map(|number| names_in(top, &commits_folder(number), |name| name.ends_with(".pack"))).collect()
}

/// The entries of `folder` that are `wanted`, by their names below `top`.
fn names_in(top: &Path, folder: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let paths = children(&top.join(folder));
    let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
    names.filter(|name| wanted(name)).map(|name| format!("{folder}/{name}")).collect()
}

/// Whether `name` can only ever mean one visible entry of a folder, to a shell too.
fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=128).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(is_plain)
}

impl RunDir {
    pub(super) fn unnamed_mark(&self) -> PathBuf {
        self.path().join("imported")
    }

    /// Whether the run was imported, and no call has asked for it since. Nobody may have read its commands yet.
    pub(crate) fn awaits_naming(&self) -> bool {
        self.unnamed_mark().exists()
    }

    /// Lets sweeps take the run up from now on. If the mark cannot be removed, they merely go on skipping the run.
    pub(crate) fn note_named(&self) {
        if self.awaits_naming() {
            let _ = self.store.disk.remove_tree(&self.unnamed_mark());
        }
    }
}
