//! Making a sandbox equal to the host. Staging and refreshing are the same work, from different baselines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tracing::debug_span;

use super::history::Histories;
use super::repos::Repos;
use super::send_files::{BaseBytes, Loaded, Loader};
use crate::apply::Access;
use crate::error::{Error, Reason, Result};
use crate::intake::Survey;
use crate::job::Job;
use crate::job::workspace;
use crate::report::Phase;
use crate::restore::Exporter;
use crate::sandbox::{Removal, StatsWanted};
use crate::scan::{self, RuleTexts, Rules, Walk};
use crate::store::{Baseline, Foreign, History, RunRecord};
use crate::tree::{Entry, Omission, Record, RelPath, SkipReason, Snapshot, Stamp, Stat};

/// What a sandbox holds besides its baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sandboxed {
    Empty,
    /// Files that are not the run's own, and are still to be noted.
    Shared,
    /// Whatever earlier turns left.
    Used,
}

/// How the host differs from a baseline.
struct Difference<'a> {
    folders: Vec<&'a (RelPath, Stat)>,
    /// Files and links whose stamp is not the one remembered. Reading them tells more.
    files: Vec<&'a (RelPath, Stat)>,
    gone: Vec<RelPath>,
}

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
    new.details.epoch += 1;
    let shell = job.shell(record, new.details.epoch)?;
    let mut sandbox = shell.open(&scratch);

    let lock = workspace::lock(job, &root, Access::Shared, record.settings.lock_wait())?;
    let mut repos = Repos::new(&root, &old, record.scope.history, store.home());
    let (exclude, include) = (record.scope.exclude.clone(), record.scope.include.clone());
    let case = repos.case();
    let mut rules = Rules::new(RuleTexts { exclude, include, case, ..RuleTexts::default() });
    rules.add_outer(RelPath::ROOT, repos.surroundings());
    let mut walk = debug_span!("scan").in_scope(|| scan::walk(&root, &RelPath::ROOT, &mut rules, &mut repos))?;
    // A Git folder is known for one only once the `.git` file that points to it is met.
    walk.entries.retain(|(path, _)| !repos.private.iter().any(|private| path.starts_with(private)));
    new.details.private.extend(repos.private.iter().cloned());
    let difference = debug_span!("compare").in_scope(|| Difference::between(&walk, &old.tree));
    let histories =
        debug_span!("history").in_scope(|| Histories::choose(job, record, &root, &repos, &old.details.repos))?;
    (new.details.rules, new.details.newer_rules, new.details.repos) =
        (rules.into_texts(), BTreeMap::new(), histories.shipped());

    let removal = (state != Sandboxed::Empty).then(|| difference.removal(&old.tree, histories.stale()));
    let sink = sandbox.sink(removal.unwrap_or_default())?;
    difference.folders.iter().try_for_each(|(path, stat)| sink.folder(path, stat.mode & 0o777 | 0o700))?;
    let base = BaseBytes::new(&job.dir, &scratch);
    let meter = job.control.meter(Phase::Reading, difference.files.iter().map(|(_, stat)| stat.size).sum());
    let loader =
        Loader { root: &root, sink: &*sink, base: &base, meter: &meter, histories: &histories, staged: &old.tree };
    let loaded =
        debug_span!("copy").in_scope(|| loader.load_all(&difference.files, || histories.send(&*sink, &scratch)));
    // Also on a failure, since dropping the sink may wait on the transport.
    drop(lock);
    let loaded = loaded?;
    base.finish(&job.dir)?;
    debug_span!("deliver").in_scope(|| sink.finish())?;

    let mut left_out = walk.left_out.clone();
    let sent = difference.record(loaded, &walk, &mut new, &mut left_out);
    let paths: Vec<_> = sent.iter().map(|(path, _)| *path).chain(&difference.gone).cloned().collect();
    let stock =
        if histories.are_current() && state == Sandboxed::Used { StatsWanted::Of(&paths) } else { StatsWanted::All };
    let survey = debug_span!("verify_upload").in_scope(|| sandbox.verify_upload(&new, stock))?;
    confirm(&sent, &difference.gone, &survey, state, &mut new)?;

    if !histories.are_current() {
        let _span = debug_span!("index").entered();
        let shell = job.shell(record, new.details.epoch)?;
        let sandbox = shell.open(&scratch);
        let sink = sandbox.sink(Removal::default())?;
        histories.send_indexes(&*sink, &new.tree, &survey.findings.entries)?;
        sink.finish()?;
    }
    if state == Sandboxed::Shared {
        let mut files_only = record.clone();
        files_only.scope.history = History::None;
        new.details.foreign = Exporter::new(job, &files_only, &root, &new, &scratch).unstaged()?;
        new.details.foreign.retain(|path, _| path.name() != b".git" || !new.details.repos.contains_key(&path.parent()));
    }
    Ok((new, left_out))
}

/// The paths that were sent, each with its size unless it is a folder.
type Sent<'a> = Vec<(&'a RelPath, Option<u64>)>;

impl<'a> Difference<'a> {
    fn between(walk: &'a Walk, staged: &Snapshot) -> Self {
        let stamp = |record: Record| if record.entry == Entry::Dir { Stamp::DIR } else { record.host };
        let mut unseen = HashMap::with_capacity(staged.size_hint());
        unseen.extend(staged.iter().map(|(path, record)| (path, stamp(record))));
        let changed = walk.entries.iter().filter(|(path, stat)| unseen.remove(path.as_bytes()) != Some(stat.stamp()));
        let (folders, files) = changed.partition(|(_, stat)| stat.is_dir());
        let mut gone: Vec<_> = unseen.into_keys().filter_map(|path| RelPath::new(path).ok()).collect();
        gone.retain(|path| !walk.left_out.iter().any(|(unknown, _)| path.starts_with(unknown)));
        gone.sort();
        Self { folders, files, gone }
    }

    fn removal(&self, staged: &Snapshot, mut trees: Vec<RelPath>) -> Removal {
        let paths = |entries: &[&(RelPath, Stat)]| entries.iter().map(|(path, _)| path.clone()).collect();
        let (empty_folders, files): (_, Vec<_>) =
            self.gone.iter().rev().cloned().partition(|path| staged.entry(path) == Some(Entry::Dir));
        trees.extend(files);
        let (folders, not_files): (Vec<_>, Vec<_>) = (paths(&self.folders), paths(&self.files));
        let touched = [&folders, &not_files, &trees, &empty_folders].into_iter().flatten();
        let passed: BTreeSet<_> = touched.flat_map(RelPath::ancestors).chain(folders.iter().cloned()).collect();
        Removal { not_folders: passed.into_iter().collect(), not_files, trees, empty_folders }
    }

    /// Makes the baseline describe the bytes that were shipped.
    fn record(
        &self,
        loaded: Vec<Loaded>,
        walk: &Walk,
        baseline: &mut Baseline,
        left_out: &mut Vec<Omission>,
    ) -> Sent<'a> {
        let mut sent = Vec::new();
        self.gone.iter().for_each(|path| baseline.set(path.clone(), None));
        // Each has now been sent, or dropped as ignored.
        baseline.details.contested.clear();
        for (path, _) in &self.folders {
            baseline.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::DIR, host: Stamp::DIR }));
            sent.push((path, None));
        }
        for ((path, _), loaded) in self.files.iter().zip(loaded) {
            match loaded {
                Loaded::Sent(entry, stat) => {
                    baseline
                        .set(path.clone(), Some(Record { entry, sandbox: Stamp::UNKNOWN, host: walk.stamp(&stat) }));
                    sent.push((path, Some(stat.size)));
                }
                Loaded::Same(stat) => {
                    let record = baseline.tree.get(path).map(|record| Record { host: walk.stamp(&stat), ..record });
                    baseline.tree.set(path.clone(), record);
                }
                Loaded::Unreadable => left_out.push((path.clone(), SkipReason::Unreadable)),
                Loaded::Vanished => {}
            }
        }
        if baseline.tree.manifest.is_empty() {
            baseline.tree = baseline.tree.compacted();
        }
        sent
    }
}

/// Checks that everything arrived, and notes the stamps that it has in the sandbox.
fn confirm(sent: &Sent, gone: &[RelPath], survey: &Survey, state: Sandboxed, baseline: &mut Baseline) -> Result<()> {
    (baseline.details.listing, baseline.details.epoch) = (survey.listing.clone(), survey.epoch);
    let found = |path: &RelPath| survey.findings.entries.get(path).copied();
    for (path, size) in sent {
        match (found(path), size, baseline.tree.get(path)) {
            (Some(Some(stat)), Some(size), Some(record)) if stat.size == *size => {
                baseline.set((*path).clone(), Some(Record { sandbox: stat.stamp_before(survey.start), ..record }));
            }
            // A folder that is as the baseline says may go unmentioned.
            (stat, None, _) if stat.is_none_or(|stat| stat.is_some_and(|stat| stat.is_dir())) => {}
            _ => {
                return Err(Error::new(Reason::TransferDropped, format!("{path} did not arrive whole in the sandbox")));
            }
        }
    }
    let volume = RelPath::ROOT.join("lost+found");
    if state != Sandboxed::Used && found(&volume).is_some() && baseline.tree.get(&volume).is_none() {
        baseline.details.foreign.insert(volume, Foreign::Unopened);
    }
    // A folder that ignored files keep alive must not come back as new.
    let kept = gone.iter().filter(|path| found(path).flatten().is_some_and(|stat| stat.is_dir()));
    baseline.details.foreign.extend(kept.map(|path| (path.clone(), Foreign::Folder)));
    Ok(())
}
