//! Giving the sandbox its repositories.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;

use super::repos::{Listed, Repos};
use crate::control::random_name;
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::git::{GitFile, GitFileContent, Repo, RepoBaseline, Seed};
use crate::job::Job;
use crate::sandbox::Sink;
use crate::store::{History, RunRecord, Scratch, own_refs};
use crate::tree::{Digest, Entry, RelPath, Snapshot, Stat};

/// Parts of a `.git` that new refs make stale.
const STALE: [&str; 7] =
    ["refs/heads", "refs/tags", "refs/remotes", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"];

/// What each of the sandbox's repositories is to become.
pub(super) struct Histories<'a> {
    root: &'a Root,
    repos: &'a Repos<'a>,
    before: &'a BTreeMap<RelPath, RepoBaseline>,
    seeds: BTreeMap<RelPath, Seed>,
    /// The repositories whose commit is pinned on the host.
    pinned: HashSet<RelPath>,
}

impl<'a> Histories<'a> {
    /// Chooses each repository's history, and pins its commit.
    pub(super) fn choose(
        job: &Job,
        record: &RunRecord,
        root: &'a Root,
        repos: &'a Repos<'a>,
        before: &'a BTreeMap<RelPath, RepoBaseline>,
    ) -> Result<Self> {
        let mut all = Self { root, repos, before, seeds: BTreeMap::new(), pinned: HashSet::new() };
        let History::Depth(depth) = record.scope.history else { return Ok(all) };
        let mut noted = record.clone();
        repos.found.keys().for_each(|folder| own_refs::note_pinned(&mut noted, &root.path().join(folder.as_path())));
        if noted.pinned != record.pinned {
            job.dir.change(|record| record.pinned = noted.pinned)?;
        }
        for (folder, listed) in &repos.found {
            let Listed::Whole(index) = listed else { continue };
            let Some(repo) = Repo::open_in(root, folder)? else { continue };
            let before = before.get(folder).filter(|shipped| shipped.is_seeded);
            let mut seed = repo.seed(index, before, depth)?;
            if before.is_none() {
                seed.files.extend(repo.seed_settings(&seed.shipped.state, record.sandbox.has_lfs));
            }
            // A repository that we may not write to has its base bytes copied instead.
            if seed.shipped.state.head.commit.is_some_and(|commit| own_refs::pin(&repo, &record.id, commit).is_ok()) {
                all.pinned.insert(folder.clone());
            }
            all.seeds.insert(folder.clone(), seed);
            job.control.check()?;
        }
        Ok(all)
    }

    pub(super) fn shipped(&self) -> BTreeMap<RelPath, RepoBaseline> {
        self.seeds.iter().map(|(folder, seed)| (folder.clone(), seed.shipped.clone())).collect()
    }

    fn outdated(&self) -> impl Iterator<Item = (&RelPath, &Seed)> {
        self.seeds.iter().filter(|(_, seed)| !seed.files.is_empty())
    }

    pub(super) fn are_current(&self) -> bool {
        self.outdated().next().is_none()
    }

    /// Whether a pinned commit holds this content for this path.
    pub(super) fn holds(&self, path: &RelPath, digest: Digest) -> bool {
        let Some((folder, Listed::Whole(index), path)) = self.repos.owner(path) else { return false };
        self.pinned.contains(folder)
            && index.get(&path).and_then(Entry::content) == Some(digest)
            && self.seeds.get(folder).is_some_and(|seed| !seed.shipped.staged.contains_key(&path))
    }

    /// What must go from the sandbox first.
    pub(super) fn stale(&self) -> Vec<RelPath> {
        let dropped = self.before.keys().filter(|folder| !self.seeds.contains_key(*folder));
        let mut stale: Vec<_> = dropped.map(|folder| folder.join(".git")).collect();
        for (folder, _) in self.outdated() {
            match self.before.get(folder) {
                Some(shipped) if shipped.is_seeded => stale.extend(STALE.map(|name| folder.join(".git").join(name))),
                _ => stale.push(folder.join(".git")),
            }
        }
        stale
    }

    /// Sends objects, refs and settings.
    pub(super) fn send(&self, sink: &dyn Sink, scratch: &Scratch) -> Result<()> {
        for (folder, seed) in self.outdated() {
            let Some(repo) = Repo::open_in(self.root, folder)? else { continue };
            let pack = repo.seed_pack(seed, &scratch.path().join(format!("history-{}", random_name(8))))?;
            send_git(sink, folder, seed.files.iter().chain(&pack))?;
        }
        Ok(())
    }

    /// Sends indexes that know the sandbox's files, so that `git status` there need not read them.
    pub(super) fn send_indexes(
        &self,
        sink: &dyn Sink,
        tree: &Snapshot,
        stats: &BTreeMap<RelPath, Option<Stat>>,
    ) -> Result<()> {
        for (folder, seed) in self.outdated() {
            let (Some(Listed::Whole(index)), Some(repo)) =
                (self.repos.found.get(folder), Repo::open_in(self.root, folder)?)
            else {
                continue;
            };
            let file = |path: &RelPath| {
                let path = folder.join(path);
                let (record, stat) = (tree.get(&path)?, (*stats.get(&path)?)?);
                (record.sandbox == stat.stamp()).then_some((record.entry, stat))
            };
            send_git(sink, folder, repo.seed_index(index, &seed.shipped, file)?.iter())?;
        }
        Ok(())
    }
}

/// Sends files into the `.git` of the repository at `folder`.
fn send_git<'a>(sink: &dyn Sink, folder: &RelPath, mut files: impl Iterator<Item = &'a GitFile>) -> Result<()> {
    let git_dir = folder.join(".git");
    sink.folder(&git_dir, 0o755)?;
    files.try_for_each(|(path, source)| match source {
        GitFileContent::Folder => sink.folder(&git_dir.join(path), 0o755),
        GitFileContent::Bytes(bytes) => sink.file(&git_dir.join(path), 0o644, bytes.len() as u64, &mut &bytes[..]),
        GitFileContent::File(source) => {
            let (size, mut file) =
                File::open(source).and_then(|file| Ok((file.metadata()?.len(), file))).doing("read", source)?;
            sink.file(&git_dir.join(path), 0o444, size, &mut file)
        }
    })
}
