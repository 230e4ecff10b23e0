//! Making a sandbox equal to the host. Staging and refreshing are the same work, from different baselines.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::cargo::{BaseBytes, Loaded, Loader, send_git};
use super::repos::{Listed, Repos};
use crate::apply::Access;
use crate::disk::Root;
use crate::error::{Error, Reason, Result};
use crate::git::{Repo, Seed};
use crate::report::Phase;
use crate::sandbox::{Removal, Sink, Stock};
use crate::scan::{self, RuleTexts, Rules, Walk};
use crate::settle::job::Job;
use crate::settle::restore::Exporter;
use crate::settle::workspace;
use crate::store::{Baseline, History, RunRecord, Scratch};
use crate::tree::{Digest, Entry, Omission, Record, RelPath, SkipReason, Snapshot, Stamp, Stat};

/// What a sandbox holds besides its baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sandboxed {
    Empty,
    /// Files that are not the run's own, and are still to be noted.
    Shared,
    /// Whatever earlier turns left.
    Used,
}

/// Parts of a `.git` that new refs make stale.
const STALE: [&str; 7] =
    ["refs/heads", "refs/tags", "refs/remotes", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"];

/// Gives the new baseline, and what was left out.
pub(super) fn ship(
    job: &Job,
    record: &RunRecord,
    old: Baseline,
    state: Sandboxed,
) -> Result<(Baseline, Vec<Omission>)> {
    let (store, root) = (&job.dir.store, workspace::open(&job.dir.store, &record.workspace)?);
    let scratch = store.scratch()?;
    let mut new = old.clone();
    new.facts.epoch += 1;
    let shell = job.shell(record, new.facts.epoch)?;
    let mut sandbox = shell.open(&scratch);

    let lock = workspace::lock(job, &root, Access::Shared, record.settings.lock_wait())?;
    let mut repos = Repos::new(&root, &old.tree, record.scope.history, store.home());
    let (exclude, include) = (record.scope.exclude.clone(), record.scope.include.clone());
    let mut rules = Rules::new(RuleTexts { exclude, include, ..RuleTexts::default() });
    rules.add_outer(RelPath::ROOT, repos.surroundings());
    let mut walk =
        tracing::debug_span!("scan").in_scope(|| scan::walk(&root, &RelPath::ROOT, &mut rules, &mut repos))?;
    (new.facts.rules, new.facts.newer_rules) = (rules.into_texts(), BTreeMap::new());

    let (changed, gone) = compare(&walk, &old.tree);
    let (seeds, pinned) =
        tracing::debug_span!("history").in_scope(|| seed(job, record, &root, &repos, &old, &scratch))?;
    let sink = sandbox.sink(if state == Sandboxed::Empty {
        Removal::default()
    } else {
        removal(&old, &changed, &gone, &seeds)
    })?;
    new.facts.repos = seeds.iter().map(|(folder, seed)| (folder.clone(), seed.shipped.clone())).collect();
    gone.iter().for_each(|path| new.set(path.clone(), None));

    let is_pinned = |path: &RelPath, digest: Digest| match repos.owner(path) {
        Some((folder, Listed::Whole(index), path)) if pinned.contains(folder) => {
            index.get(&path).and_then(Entry::content) == Some(digest)
                && !seeds[folder].shipped.staged.contains_key(&path)
        }
        _ => false,
    };
    let base = BaseBytes::new(&job.dir, &scratch);
    let meter = job
        .control
        .meter(Phase::Reading, changed.iter().filter(|(_, stat)| !stat.is_dir()).map(|(_, stat)| stat.size).sum());
    let loader = Loader { root: &root, sink: &*sink, base: &base, meter: &meter, is_pinned: &is_pinned };
    let (sent, unreadable) = tracing::debug_span!("copy").in_scope(|| send(&loader, &walk, &changed, &mut new))?;
    walk.left_out.extend(unreadable);
    let seeded: Vec<_> = seeds.iter().filter(|(_, seed)| !seed.files.is_empty()).collect();
    seeded.iter().try_for_each(|(folder, seed)| send_git(&*sink, folder, &seed.files))?;
    drop(lock);
    base.finish(&job.dir)?;
    tracing::debug_span!("deliver").in_scope(|| sink.finish())?;

    let paths: Vec<_> = sent.keys().chain(&gone).cloned().collect();
    let stock = if seeded.is_empty() && state == Sandboxed::Used { Stock::Of(&paths) } else { Stock::All };
    let survey = tracing::debug_span!("take_stock").in_scope(|| sandbox.take_stock(&new, stock))?;
    (new.facts.listing, new.facts.epoch) = (survey.listing, survey.epoch);
    let stats = survey.findings.entries;
    for (path, size) in sent {
        let arrived = stats.get(&path).copied().flatten().filter(|stat| size.is_none_or(|size| size == stat.size));
        match (arrived, new.tree.get(&path)) {
            (Some(stat), Some(record)) => {
                new.set(path, Some(Record { sandbox: stat.stamp_before(survey.start), ..record }))
            }
            _ if size.is_none() => {}
            _ => {
                return Err(Error::new(Reason::TransferDropped, format!("{path} did not arrive whole in the sandbox")));
            }
        }
    }
    // A folder that ignored files keep alive must not come back as new.
    let kept = gone.into_iter().filter(|path| stats.get(path).copied().flatten().is_some_and(|stat| stat.is_dir()));
    new.facts.foreign.extend(kept.map(|path| (path, Stamp::DIR)));

    if !seeded.is_empty() {
        let shell = job.shell(record, new.facts.epoch)?;
        let sandbox = shell.open(&scratch);
        let sink = sandbox.sink(Removal::default())?;
        seeded
            .iter()
            .try_for_each(|(folder, seed)| send_index(&*sink, &root, &repos, (folder, seed), &new.tree, &stats))?;
        sink.finish()?;
    }
    if state == Sandboxed::Shared {
        let mut files_only = record.clone();
        files_only.scope.history = History::None;
        new.facts.foreign = Exporter::new(job, &files_only, &root, &new, &scratch).unstaged()?;
        new.facts.foreign.retain(|path, _| path.name() != b".git" || !new.facts.repos.contains_key(&path.parent()));
    }
    Ok((new, walk.left_out))
}

/// The host's paths that may differ from the baseline, and the baseline's that the host no longer has.
fn compare<'a>(walk: &'a Walk, staged: &Snapshot) -> (Vec<&'a (RelPath, Stat)>, Vec<RelPath>) {
    let known: Vec<_> = walk.entries.par_iter().map(|(path, _)| staged.get(path).map(|record| record.host)).collect();
    let differs = |(entry, known): (&'a (RelPath, Stat), &Option<Stamp>)| {
        known
            .is_none_or(|known| {
                if entry.1.is_dir() { staged.entry(&entry.0) != Some(Entry::Dir) } else { known != entry.1.stamp() }
            })
            .then_some(entry)
    };
    let changed = walk.entries.iter().zip(&known).filter_map(differs).collect();
    if known.iter().flatten().count() == staged.iter().count() {
        return (changed, Vec::new());
    }
    let present: HashSet<_> = walk.entries.iter().map(|(path, _)| path.as_bytes()).collect();
    let absent =
        staged.iter().filter(|(path, _)| !present.contains(path)).filter_map(|(path, _)| RelPath::new(path).ok());
    let mut gone: Vec<_> =
        absent.filter(|path| !walk.left_out.iter().any(|(unknown, _)| path.starts_with(unknown))).collect();
    gone.sort();
    (changed, gone)
}

/// Packs each repository's history, and pins its commit. Gives the seeds, and the repositories that took the pin.
fn seed(
    job: &Job,
    record: &RunRecord,
    root: &Root,
    repos: &Repos,
    old: &Baseline,
    scratch: &Scratch,
) -> Result<(BTreeMap<RelPath, Seed>, HashSet<RelPath>)> {
    let (mut seeds, mut pinned) = (BTreeMap::new(), HashSet::new());
    let History::Depth(depth) = record.scope.history else { return Ok((seeds, pinned)) };
    let mut noted = record.clone();
    repos.found.keys().for_each(|folder| workspace::note_pinned(&mut noted, &root.path().join(folder.as_path())));
    if noted.pinned != record.pinned {
        job.dir.change(|record| record.pinned = noted.pinned)?;
    }
    for (number, (folder, listed)) in repos.found.iter().enumerate() {
        let (Listed::Whole(index), Some(repo)) = (listed, Repo::open_in(root, folder)?) else { continue };
        let before = old.facts.repos.get(folder).filter(|shipped| shipped.is_seeded);
        let mut seed = repo.seed(index, before, depth, &scratch.path().join(format!("history-{number}")))?;
        if before.is_none() {
            seed.files.extend(repo.seed_settings(&seed.shipped.state, record.sandbox.has_lfs));
        }
        // A repository that we may not write to has its base bytes copied instead.
        if seed.shipped.state.head.commit.is_some_and(|commit| workspace::pin(&repo, &record.id, commit).is_ok()) {
            pinned.insert(folder.clone());
        }
        seeds.insert(folder.clone(), seed);
        job.control.check()?;
    }
    Ok((seeds, pinned))
}

fn removal(old: &Baseline, changed: &[&(RelPath, Stat)], gone: &[RelPath], seeds: &BTreeMap<RelPath, Seed>) -> Removal {
    let mut removal = Removal::default();
    for (path, stat) in changed {
        if stat.is_dir() { &mut removal.not_folders } else { &mut removal.not_files }.push(path.clone());
    }
    for path in gone.iter().rev() {
        if old.tree.entry(path) == Some(Entry::Dir) { &mut removal.empty_folders } else { &mut removal.trees }
            .push(path.clone());
    }
    let dropped = old.facts.repos.keys().filter(|folder| !seeds.contains_key(*folder));
    removal.trees.extend(dropped.map(|folder| folder.join(".git")));
    for (folder, _) in seeds.iter().filter(|(_, seed)| !seed.files.is_empty()) {
        match old.facts.repos.get(folder) {
            Some(shipped) if shipped.is_seeded => {
                removal.trees.extend(STALE.map(|name| folder.join(".git").join(name)))
            }
            _ => removal.trees.push(folder.join(".git")),
        }
    }
    removal
}

/// What was sent, with the size of each file or link.
type Sent = BTreeMap<RelPath, Option<u64>>;

fn send(
    loader: &Loader,
    walk: &Walk,
    changed: &[&(RelPath, Stat)],
    baseline: &mut Baseline,
) -> Result<(Sent, Vec<Omission>)> {
    let (folders, files): (Vec<&&(RelPath, Stat)>, Vec<_>) = changed.iter().partition(|(_, stat)| stat.is_dir());
    let (mut sent, mut unreadable) = (Vec::new(), Vec::new());
    for (path, stat) in folders {
        loader.sink.folder(path, stat.mode & 0o777 | 0o700)?;
        baseline.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::DIR, host: Stamp::DIR }));
        sent.push((path.clone(), None));
    }
    let load = |buffer: &mut Vec<u8>, (path, stat): &&&(RelPath, Stat)| {
        loader.load(path, stat, baseline.tree.entry(path), buffer)
    };
    let loaded = files.par_iter().map_init(Vec::new, load).collect::<Result<Vec<_>>>()?;
    for ((path, _), loaded) in files.into_iter().zip(loaded) {
        match loaded {
            Loaded::Sent(entry, stat) => {
                baseline.set(path.clone(), Some(Record { entry, sandbox: Stamp::UNKNOWN, host: walk.stamp(&stat) }));
                sent.push((path.clone(), Some(stat.size)));
            }
            Loaded::Same(stat) => {
                let record = baseline.tree.get(path).map(|record| Record { host: walk.stamp(&stat), ..record });
                baseline.tree.set(path.clone(), record);
            }
            Loaded::Unreadable => unreadable.push((path.clone(), SkipReason::Unreadable)),
            Loaded::Vanished => {}
        }
    }
    if baseline.tree.manifest.is_empty() {
        baseline.tree = baseline.tree.compacted();
    }
    Ok((sent.into_iter().collect(), unreadable))
}

/// Sends an index that knows the sandbox's files, so that `git status` there need not read them.
fn send_index(
    sink: &dyn Sink,
    root: &Root,
    repos: &Repos,
    (folder, seed): (&RelPath, &Seed),
    tree: &Snapshot,
    stats: &BTreeMap<RelPath, Option<Stat>>,
) -> Result<()> {
    let (Some(Listed::Whole(index)), Some(repo)) = (repos.found.get(folder), Repo::open_in(root, folder)?) else {
        return Ok(());
    };
    let file = |path: &RelPath| {
        let path = folder.join(path);
        let (record, stat) = (tree.get(&path)?, (*stats.get(&path)?)?);
        (record.sandbox == stat.stamp()).then_some((record.entry, stat))
    };
    send_git(sink, folder, &repo.seed_index(index, &seed.shipped, file)?)
}
