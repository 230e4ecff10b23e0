//! Giving the sandbox its repositories.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::delegation::Delegation;
use super::repos::{HostRepos, TrackedPaths};
use super::ship::SandboxContents;
use super::source::StagedFiles;
use crate::control::{Control, random_name};
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::index::{Index, State};
use crate::git::{Depth, GitFile, GitFileContent, HOST_CONFIG, Repo, RepoBaseline, Seed, is_too_old_for_sha256};
use crate::job::Job;
use crate::report::Warning;
use crate::sandbox::{Cloned, RepoOrder, Sink};
use crate::scan::{ATTRIBUTES_FILE, Walk};
use crate::store::{History, RunRecord, Scratch, SentNotes, own_refs};
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, Snapshot, Stat};

/// Parts of a `.git` that new refs make stale.
const STALE_GIT_PATHS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "shallow"];
/// Where Git keeps the state of an unfinished operation, which new refs end.
const OPERATION_PATHS: [&str; 18] = [
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "refs/rewritten",
    "refs/bisect",
    "REBASE_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_START",
    "BISECT_LOG",
    "BISECT_TERMS",
    "BISECT_NAMES",
    "BISECT_EXPECTED_REV",
    "BISECT_ANCESTORS_OK",
];

/// What each of the sandbox's repositories is to become.
pub(super) struct Histories<'a> {
    control: Control,
    source: &'a StagedFiles<'a>,
    repos: &'a HostRepos<'a>,
    /// The sandbox's repositories as the old baseline has them.
    before: &'a BTreeMap<RelPath, RepoBaseline>,
    seeds: BTreeMap<RelPath, Seed>,
    /// The repositories whose commit is pinned on the host.
    pinned: HashSet<RelPath>,
    with_host_built_index: HashSet<RelPath>,
    /// Where a repository falls short of what was asked for.
    pub(super) warnings: Vec<Warning>,
}

impl<'a> Histories<'a> {
    /// Chooses each repository's history, and pins its commit.
    pub(super) fn choose(
        job: &Job,
        record: &RunRecord,
        source: &'a StagedFiles<'a>,
        walk: &Walk,
        repos: &'a HostRepos<'a>,
        before: &'a BTreeMap<RelPath, RepoBaseline>,
    ) -> Result<Self> {
        let _span = tracing::debug_span!("history").entered();
        let control = job.control.clone();
        let mut histories = Self {
            control,
            source,
            repos,
            before,
            seeds: BTreeMap::new(),
            pinned: HashSet::new(),
            with_host_built_index: HashSet::new(),
            warnings: Vec::new(),
        };
        let depth = match record.scope.history {
            History::None => return Ok(histories),
            History::Recent => Depth::AtLeast(History::USUAL_DEPTH),
            History::Depth(commits) => Depth::Exactly(commits),
        };
        histories.record_pins(job, record)?;
        for (folder, tracked) in &repos.found {
            if let TrackedPaths::WithHistory(index) = tracked {
                histories.add(record, walk, folder, index, depth)?;
                job.control.check()?;
            }
        }
        Ok(histories)
    }

    /// Notes the repositories in the run's record before any is pinned, so that clean-up finds every pin.
    fn record_pins(&self, job: &Job, record: &RunRecord) -> Result<()> {
        let mut noted = record.clone();
        for folder in self.repos.found.keys() {
            own_refs::note_pinned(&mut noted, &self.source.root().path().join(folder.as_path()));
        }
        if noted.pinned != record.pinned {
            job.dir.change(|record| record.pinned = noted.pinned)?;
        }
        Ok(())
    }

    fn open(&self, folder: &RelPath) -> Result<Option<Repo>> {
        Ok(self.repos.open(folder)?.map(|repo| repo.watched(&self.control)))
    }

    fn add(&mut self, record: &RunRecord, walk: &Walk, folder: &RelPath, index: &Index, depth: Depth) -> Result<()> {
        let Some(repo) = self.open(folder)? else { return Ok(()) };
        check_format(&repo, &self.source.root().path().join(folder.as_path()), &record.sandbox.git_version)?;
        let before = self.seeded_before(folder);
        let has_lfs = record.sandbox.has_lfs;
        let head = self.repos.heads.get(folder).cloned().map_or_else(|| repo.head(), Ok)?;
        let mut seed = repo.seed(head, index, before, depth, has_lfs)?;
        seed.shipped.filters = repo.filters_on_host(index, self.attribute_files(walk, folder), has_lfs)?;
        // Pinning fails in a repository that we may not write to. Its base bytes are then copied instead.
        if let Some(commit) = seed.shipped.state.head.commit
            && own_refs::pin(&repo, &record.id, commit).is_ok()
        {
            self.pinned.insert(folder.clone());
        }
        if repo.must_build_index(index) {
            self.with_host_built_index.insert(folder.clone());
        }
        self.warnings.append(&mut seed.warnings);
        self.seeds.insert(folder.clone(), seed);
        Ok(())
    }

    /// The attributes files of the repository at `folder`, by their paths in it, each with its text.
    fn attribute_files(&self, walk: &Walk, folder: &RelPath) -> impl Iterator<Item = (RelPath, Vec<u8>)> {
        let walked = walk.entries.iter().map(|(path, _)| path);
        let files = walked.filter(|path| path.name() == ATTRIBUTES_FILE.as_bytes()).cloned();
        // The host's Git heeds the one at the top even if it is ignored.
        let top = folder.join(ATTRIBUTES_FILE);
        let is_on_host = !self.source.is_commit() && matches!(self.source.root().stat(&top), Ok(Some(_)));
        let files = files.chain(is_on_host.then_some(top));
        files.filter_map(|path| Some((path.strip_prefix(folder)?, self.source.rule_file(&path))))
    }

    /// The old baseline of the repository at `folder`, if we laid out its `.git` and so can add to it.
    pub(super) fn seeded_before(&self, folder: &RelPath) -> Option<&'a RepoBaseline> {
        self.before.get(folder).filter(|baseline| baseline.is_seeded)
    }

    /// What the new baseline remembers of each repository.
    pub(super) fn baselines(&self) -> BTreeMap<RelPath, RepoBaseline> {
        self.seeds.iter().map(|(folder, seed)| (folder.clone(), seed.shipped.clone())).collect()
    }

    /// Each repository with its seed, for a caller that has another way to give the sandbox some of the objects.
    pub(super) fn seeds_mut(&mut self) -> Result<Vec<(&RelPath, Repo, &mut Seed)>> {
        let repos: Vec<_> = self.seeds.keys().map(|folder| self.open(folder)).collect::<Result<_>>()?;
        Ok(self.seeds.iter_mut().zip(repos).filter_map(|((folder, seed), repo)| Some((folder, repo?, seed))).collect())
    }

    /// How many commits the sandbox gains.
    pub(super) fn commit_count(&self) -> u64 {
        self.seeds.values().map(|seed| seed.commits.len() as u64).sum()
    }

    fn outdated(&self) -> impl Iterator<Item = (&RelPath, &Seed)> {
        self.seeds.iter().filter(|(_, seed)| !seed.files.is_empty())
    }

    /// The objects that each repository gets, but for a partial clone, whose packs need a mark.
    pub(super) fn objects(&self) -> BTreeMap<&RelPath, &[Digest]> {
        let is_whole = |folder: &RelPath| matches!(self.open(folder), Ok(Some(repo)) if !repo.is_partial());
        let seeds = self.seeds.iter().filter(|(folder, seed)| !seed.objects.is_empty() && is_whole(folder));
        seeds.map(|(folder, seed)| (folder, &seed.objects[..])).collect()
    }

    /// Sends none of the objects that the sandbox's repositories have `kept`.
    pub(super) fn leave_out(&mut self, kept: &BTreeMap<RelPath, HashSet<Digest>>) {
        for (folder, seed) in &mut self.seeds {
            if let Some(kept) = kept.get(folder) {
                seed.objects.retain(|id| !kept.contains(id));
            }
        }
    }

    /// The repositories whose index is of no more use: those that get new refs, and all in a folder that is new to us.
    pub(super) fn in_need_of_index(&self, state: SandboxContents) -> impl Iterator<Item = (&RelPath, &Seed)> {
        self.seeds.iter().filter(move |(_, seed)| !state.is_used() || !seed.files.is_empty())
    }

    /// Whether the sandbox's Git cannot build the index of the repository at `folder` by itself.
    pub(super) fn must_send_index(&self, folder: &RelPath) -> bool {
        self.with_host_built_index.contains(folder)
    }

    /// The repository that tracks `path`, and the entry that it has in the sandbox's index from the start.
    pub(super) fn settled_entry(&self, path: &RelPath) -> Option<(&'a RelPath, Entry)> {
        let (folder, TrackedPaths::WithHistory(index), path) = self.repos.owner(path)? else { return None };
        let item = index.find(&path).filter(|item| !matches!(item.state, State::IntentToAdd | State::Unmerged))?;
        Some((folder, item.entry))
    }

    /// The repositories that get no new refs, each with the listing of the host's index.
    pub(super) fn index_listings(&self) -> Vec<(RelPath, Vec<u8>)> {
        let current = self.seeds.iter().filter(|(_, seed)| seed.files.is_empty());
        let listing = |(folder, seed): (&RelPath, &Seed)| {
            let TrackedPaths::WithHistory(index) = self.repos.found.get(folder)? else { return None };
            let hide = self.repos.settings_of(folder)?.hiding(&seed.shipped.filters);
            Some((folder.clone(), Index::listing_of(index.iter().filter_map(hide))))
        };
        current.filter_map(listing).collect()
    }

    /// Notes the repositories that are about to be replaced or removed.
    pub(super) fn note_in(&self, notes: &mut SentNotes) {
        for folder in self.before.keys().filter(|folder| !self.seeds.contains_key(*folder)) {
            notes.repos.entry(folder.clone()).or_default();
        }
        for (folder, seed) in self.outdated() {
            notes.repos.entry(folder.clone()).or_default().push(seed.shipped.clone());
        }
    }

    /// Whether a pinned commit holds this content for this path, under this id. A SHA-256 commit never does.
    pub(super) fn is_in_pinned_commit(&self, path: &RelPath, digest: Digest) -> bool {
        let Some((folder, TrackedPaths::WithHistory(index), path)) = self.repos.owner(path) else { return false };
        // The index has the commit's content at each path that has no staged change.
        self.pinned.contains(folder)
            && index.get(&path).and_then(Entry::content) == Some(digest)
            && self.seeds.get(folder).is_some_and(|seed| !seed.shipped.staged.contains_key(&path))
    }

    /// What must be removed from the sandbox before the history is sent.
    pub(super) fn stale_paths(&self) -> Vec<RelPath> {
        let dropped = self.before.keys().filter(|folder| !self.seeds.contains_key(*folder));
        let mut stale: Vec<_> = dropped.map(|folder| folder.join(".git")).collect();
        for (folder, _) in self.outdated() {
            let git_dir = folder.join(".git");
            if self.seeded_before(folder).is_some() {
                stale.extend(STALE_GIT_PATHS.iter().chain(&OPERATION_PATHS).map(|name| git_dir.join(name)));
            } else {
                stale.push(git_dir);
            }
        }
        stale.extend(self.stale_worktrees());
        stale
    }

    /// The linked worktrees whose repository is replaced, or whose branch may move under their files.
    fn stale_worktrees(&self) -> Vec<RelPath> {
        let mut stale = Vec::new();
        for (folder, before) in self.before.iter().filter(|(_, before)| !before.state.worktrees.is_empty()) {
            let seed = self.seeds.get(folder).filter(|_| before.is_seeded);
            if seed.is_none_or(|seed| before.state.has_side_branch_moved_in(&seed.shipped.state)) {
                stale.extend(before.state.worktrees.iter().cloned());
                stale.extend(seed.map(|_| folder.join(".git/worktrees")));
            }
        }
        stale
    }

    /// Sends objects, refs and settings.
    pub(super) fn send(&self, sink: &dyn Sink, scratch: &Scratch) -> Result<()> {
        for (folder, seed) in self.outdated() {
            let Some(repo) = self.open(folder)? else { continue };
            let pack = |objects| repo.seed_pack(objects, &pack_folder(scratch));
            let packs = [pack(&seed.lasting_objects)?, pack(&seed.objects)?];
            send_git_files(sink, folder, seed.files.iter().chain(packs.iter().flatten()))?;
        }
        Ok(())
    }

    /// As [`Self::send`], and has the sandbox's Git build the indexes.
    pub(super) fn send_with_orders(&self, sink: &dyn Sink, delegation: &Delegation, scratch: &Scratch) -> Result<()> {
        for (folder, old_stats) in delegation.repositories() {
            let (Some(repo), Some(seed), Some(TrackedPaths::WithHistory(index))) =
                (self.open(folder)?, self.seeds.get(folder), self.repos.found.get(folder))
            else {
                let message = format!("the repository at {folder} vanished while it was being sent; try again");
                return Err(Error::new(Reason::StillChanging, message));
            };
            send_git_files(sink, folder, seed.files.iter())?;
            let pack = repo.smallest_seed_pack(seed, &pack_folder(scratch))?;
            let index = repo.index_recipe(index, &seed.shipped);
            delegation.sink.repository(folder, RepoOrder { old_stats, pack, index })?;
        }
        Ok(())
    }

    /// Sends the settings again, so that Git does not commit the exec bits that a volume makes up.
    pub(super) fn turn_off_file_modes(&self, sink: &dyn Sink) -> Result<()> {
        for (folder, seed) in self.outdated() {
            for (path, content) in seed.files.iter().filter(|(path, _)| path.as_bytes() == HOST_CONFIG.as_bytes()) {
                let GitFileContent::Bytes(text) = content else { continue };
                let text = [text, &b"[core]\n\tfilemode = false\n"[..]].concat();
                send_git_files(sink, folder, [(path.clone(), GitFileContent::Bytes(text))].iter())?;
            }
        }
        Ok(())
    }

    /// Sends indexes that know the sandbox's files, so that `git status` there need not read them.
    pub(super) fn send_indexes(
        &self,
        sink: &dyn Sink,
        folders: &[RelPath],
        tree: &Snapshot,
        stats: &BTreeMap<RelPath, Option<Stat>>,
    ) -> Result<()> {
        for (folder, seed) in self.seeds.iter().filter(|(folder, _)| folders.contains(folder)) {
            let Some(repo) = self.open(folder)? else { continue };
            let Some(TrackedPaths::WithHistory(index)) = self.repos.found.get(folder) else { continue };
            let blob_ids = self.blob_ids(folder, index, repo.object_format(), tree);
            let in_sandbox = |path: &RelPath| {
                let (entry, stat) = verified_file(&folder.join(path), tree, stats)?;
                Some((blob_ids.get(path).map_or(entry, |id| entry.with_content(*id)), stat))
            };
            let files = repo.seed_index(index, &seed.shipped, in_sandbox)?;
            send_git_files(sink, folder, files.iter())?;
        }
        Ok(())
    }

    /// The blob ids of the files in `index`, as `tree` has them, if those are not their content ids.
    fn blob_ids(
        &self,
        folder: &RelPath,
        index: &Index,
        format: ObjectFormat,
        tree: &Snapshot,
    ) -> HashMap<RelPath, Digest> {
        if format == ObjectFormat::Sha1 {
            return HashMap::new();
        }
        let (source, control) = (self.source, &self.control);
        let paths: Vec<_> = index.iter().filter_map(|item| RelPath::new(item.path).ok()).collect();
        let blob_id = |path: RelPath| {
            control.check().ok()?;
            let in_workspace = folder.join(&path);
            Some((path, source.blob_id(&in_workspace, tree.entry(&in_workspace)?.content()?, format)?))
        };
        paths.into_par_iter().filter_map(blob_id).collect()
    }
}

fn pack_folder(scratch: &Scratch) -> PathBuf {
    scratch.path().join(format!("history-{}", random_name(8)))
}

/// Fails if the sandbox's Git could not read `repo`.
fn check_format(repo: &Repo, work_dir: &Path, git_version: &str) -> Result<()> {
    if repo.object_format() == ObjectFormat::Sha1 || !is_too_old_for_sha256(git_version) {
        return Ok(());
    }
    let message = format!(
        "the sandbox's Git {git_version} is too old for the repository at {}, which uses SHA-256 object names; install \
         Git 2.29 or newer in the sandbox, or pass --no-git to copy files only",
        work_dir.display()
    );
    Err(Error::new(Reason::UnsupportedRepository, message))
}

/// The entry and stat of the sandbox's file at `path`, if its stamp shows that it is the file that was sent.
fn verified_file(path: &RelPath, tree: &Snapshot, stats: &BTreeMap<RelPath, Option<Stat>>) -> Option<(Entry, Stat)> {
    let record = tree.get(path)?;
    let stat = stats.get(path).copied().flatten()?;
    if record.sandbox == stat.stamp() { Some((record.entry, stat)) } else { None }
}

/// Sends files into the `.git` of the repository at `folder`.
pub(super) fn send_git_files<'a>(
    sink: &dyn Sink,
    folder: &RelPath,
    files: impl Iterator<Item = &'a GitFile>,
) -> Result<()> {
    let git_dir = folder.join(".git");
    sink.folder(&git_dir, 0o755)?;
    for (path, content) in files {
        let path = git_dir.join(path);
        match content {
            GitFileContent::Folder => sink.folder(&path, 0o755)?,
            GitFileContent::Bytes(bytes) => sink.file(&path, 0o644, bytes.len() as u64, &mut &bytes[..])?,
            GitFileContent::File(source) => send_read_only_copy(sink, &path, source)?,
        }
    }
    Ok(())
}

fn send_read_only_copy(sink: &dyn Sink, path: &RelPath, source: &Path) -> Result<()> {
    let mut file = File::open(source).doing("read", source)?;
    let size = file.metadata().doing("read", source)?.len();
    if let Cloned::Done(_) = sink.clone_file(path, 0o444, &file)? {
        return Ok(());
    }
    sink.file(path, 0o444, size, &mut file)
}
