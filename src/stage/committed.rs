//! Listing and reading a commit as if it were checked out, with its submodules.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Read};
use std::sync::{Mutex, PoisonError};

use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::base::head_for_working_files;
use super::repos::HostRepos;
use crate::control::Control;
use crate::error::{Error, Reason, Result};
use crate::git::index::{Index, State};
use crate::git::{Head, Recipe, Recipes, Repo};
use crate::scan::{CACHE_TAG, RULE_FILE_SIZE, Rules, Standing, Walk, is_rule_file};
use crate::store::RunRecord;
use crate::tree::{Digest, Entry, Mode, Omission, RelPath, SkipReason, Stat, is_reserved};

const FOLDER_MODE: u32 = 0o040_755;

/// The files and links of a commit, by their paths in the workspace.
#[derive(Default)]
pub(super) struct Committed {
    repos: Vec<Mutex<Repo>>,
    files: HashMap<RelPath, CommittedFile>,
}

struct CommittedFile {
    /// Its repository's place in [`Committed::repos`].
    repo: usize,
    blob: Digest,
    recipe: Recipe,
    stat: Stat,
}

impl Committed {
    pub(super) fn has(&self, path: &RelPath) -> bool {
        self.files.contains_key(path)
    }

    /// A file's bytes or a link's target.
    pub(super) fn open(&self, path: &RelPath) -> io::Result<(Box<dyn Read>, Stat)> {
        let file = self.files.get(path).ok_or(ErrorKind::NotFound)?;
        let repo = self.repos[file.repo].lock().unwrap_or_else(PoisonError::into_inner);
        let (content, size) = repo.check_out(file.blob, &file.recipe).map_err(io::Error::other)?;
        Ok((content, Stat { size, ..file.stat }))
    }

    /// The blob of `path`, if checking it out converts nothing.
    pub(super) fn verbatim_blob(&self, path: &RelPath) -> Option<Digest> {
        self.files.get(path).filter(|file| file.recipe.is_verbatim()).map(|file| file.blob)
    }
}

/// Stands in for the walk of the host. It notes the same repositories and rules, but takes them from commits.
pub(super) struct CommitScan<'a, 'b> {
    record: &'a RunRecord,
    control: &'a Control,
    repos: &'a mut HostRepos<'b>,
    rules: &'a mut Rules,
    committed: Committed,
    entries: BTreeMap<RelPath, Stat>,
    left_out: Vec<Omission>,
}

impl<'a, 'b> CommitScan<'a, 'b> {
    pub(super) fn new(
        record: &'a RunRecord,
        control: &'a Control,
        repos: &'a mut HostRepos<'b>,
        rules: &'a mut Rules,
    ) -> Self {
        let committed = Committed::default();
        Self { record, control, repos, rules, committed, entries: BTreeMap::new(), left_out: Vec::new() }
    }

    /// Lists the commit of `head`. From `working`, a walk of the host, it adds what `--include` names.
    pub(super) fn run(mut self, head: Head, working: Option<Walk>) -> Result<(Walk, Committed)> {
        let gone = || Error::new(Reason::WorkspaceMissing, "the workspace's repository is gone; put it back");
        let repo = self.repos.open(&RelPath::ROOT)?.ok_or_else(gone)?;
        self.add_repository(&RelPath::ROOT, repo, head)?;
        self.note_caches();
        let mut walk = working.unwrap_or_else(Walk::begin);
        self.add_included(&walk);
        walk.entries = self.entries.into_iter().collect();
        walk.left_out = self.left_out;
        Ok((walk, self.committed))
    }

    fn add_repository(&mut self, folder: &RelPath, repo: Repo, head: Head) -> Result<()> {
        let Some(commit) = head.commit else { return Ok(()) };
        let repo = repo.watched(self.control);
        let index = repo.index_of(commit)?;
        let submodules = self.add_entries(folder, &repo, &index)?;
        self.rules.add_outer(folder.clone(), self.repos.enter_commit(folder, &repo, index, head));
        self.committed.repos.push(Mutex::new(repo));
        for (path, commit) in submodules {
            self.add_submodule(&path, commit)?;
        }
        Ok(())
    }

    /// A submodule stays an empty folder unless the host has it checked out, and has the recorded commit there.
    fn add_submodule(&mut self, folder: &RelPath, commit: Digest) -> Result<()> {
        let Some(repo) = self.repos.open(folder)?.filter(|repo| repo.is_commit(commit)) else { return Ok(()) };
        let head = match self.record.defaults.branch {
            Some(_) => Head { branch: None, commit: Some(commit) },
            None => head_for_working_files(&repo, commit)?,
        };
        self.add_repository(folder, repo, head)
    }

    /// Adds what a checkout of `index` writes. Gives the submodules, each with its commit.
    fn add_entries(&mut self, folder: &RelPath, repo: &Repo, index: &Index) -> Result<Vec<(RelPath, Digest)>> {
        let mut recipes = Recipes::new(repo, index, self.record.sandbox.has_lfs)?;
        let has_links = repo.settings().flag("core.symlinks") != Some(false);
        let mut submodules = Vec::new();
        for item in index.iter().filter(|item| item.state != State::SkipWorktree) {
            let path = folder.join(item.path);
            if path.names().any(is_reserved) {
                self.left_out.push((path, SkipReason::ReservedName));
                continue;
            }
            self.add_folders_above(&path);
            match item.entry {
                Entry::File(blob, mode) => {
                    let mode = if mode == Mode::Executable { 0o100_755 } else { 0o100_644 };
                    let recipe = recipes.of(&RelPath::ROOT.join(item.path), blob);
                    if is_rule_file(path.name()) {
                        self.rules.add_file(path.clone(), repo.blob(blob, RULE_FILE_SIZE)?.unwrap_or_default());
                    }
                    self.add_file(path, repo, blob, mode, recipe)?;
                }
                Entry::Link(blob) => {
                    let mode = if has_links { 0o120_777 } else { 0o100_644 };
                    self.add_file(path, repo, blob, mode, Recipe::default())?;
                }
                Entry::Submodule(commit) => {
                    self.entries.insert(path.clone(), Stat { mode: FOLDER_MODE, ..Stat::default() });
                    submodules.push((path, commit));
                }
                Entry::Dir => {}
            }
        }
        Ok(submodules)
    }

    fn add_file(&mut self, path: RelPath, repo: &Repo, blob: Digest, mode: u32, recipe: Recipe) -> Result<()> {
        // The stamp changes only with what makes the bytes, so a refresh reads no file that is as it was.
        let inode = Xxh3DefaultBuilder::new().hash_one((blob, &recipe));
        let stat = Stat { mode, inode, size: repo.size_for_checkout(blob)?, ..Stat::default() };
        self.entries.insert(path.clone(), stat);
        self.committed.files.insert(path, CommittedFile { repo: self.committed.repos.len(), blob, recipe, stat });
        Ok(())
    }

    fn add_folders_above(&mut self, path: &RelPath) {
        for folder in path.ancestors().rev() {
            if self.entries.contains_key(&folder) {
                break;
            }
            self.entries.insert(folder, Stat { mode: FOLDER_MODE, ..Stat::default() });
        }
    }

    fn note_caches(&mut self) {
        for folder in self.entries.keys().filter(|path| path.name() == CACHE_TAG).map(RelPath::parent) {
            let is_in_scope = !folder.is_root() && self.rules.standing(&folder, true) == Standing::InScope;
            if is_in_scope && !self.rules.unignores(&folder) {
                self.rules.add_cache(folder);
            }
        }
    }

    /// Adds the host's paths that `--include` names, where the commit leaves room for them.
    fn add_included(&mut self, working: &Walk) {
        for (path, stat) in &working.entries {
            if self.rules.standing(path, stat.is_dir()) == Standing::Included && self.has_room_for(path) {
                self.add_folders_above(path);
                self.entries.insert(path.clone(), *stat);
            }
        }
        for (path, reason) in &working.left_out {
            if self.rules.standing(path, true) == Standing::Included && self.has_room_for(path) {
                self.left_out.push((path.clone(), *reason));
            }
        }
    }

    fn has_room_for(&self, path: &RelPath) -> bool {
        let is_taken = self.entries.contains_key(path) || self.repos.is_in_index(path, false);
        !is_taken && !path.ancestors().any(|folder| self.committed.has(&folder))
    }
}
