//! Merging the host's side into a sandbox, so that its program can settle a conflict. The host is only read.

mod delivery;
mod host_side;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{host_scan, secrets};
use crate::apply::Access;
use crate::control::random_name;
use crate::error::Result;
use crate::git::{Arrival, Join, Joined, RepoBaseline};
use crate::intake::RESULT_BLOBS;
use crate::job::{Job, workspace};
use crate::lifecycle;
use crate::plan::{Contents, HostCommits, Measured, Planning, SandboxMerge, describe, unstamped};
use crate::report::{Warning, WarningKind, some_of};
use crate::sandbox::{Delivered, written_meanwhile};
use crate::store::{Baseline, Foreign, OpenMerge, PackWriter, Packs, ReplacedRepo, ReviseNotes, Summary, own_refs};
use crate::tree::{Change, Entry, RelPath};
use delivery::{Delivery, host_versions};
use host_side::{HostReader, HostSide};

/// What the steps of [`merge_host_side`] share.
struct Revision<'a> {
    job: &'a Job,
    planning: &'a Planning<'a>,
    contents: &'a Contents<'a>,
    commits: BTreeMap<RelPath, HostCommits>,
}

/// Merges into the sandbox that `planning` has just exported. Gives the baseline that counts next, and the conflicts.
pub(crate) fn merge_host_side(job: &Job, planning: &Planning, contents: &Contents) -> Result<(u64, Summary)> {
    let mut measured = planning.as_destination_sees_it(contents)?;
    let lock = workspace::lock(job, planning.root, Access::Shared, planning.record.settings.lock_wait())?;
    let commits = measured.within(planning).host_commits(contents)?;
    let revision = Revision { job, planning, contents, commits };
    let host = revision.read_host(&mut measured)?;
    let mut next = revision.next_baseline(&measured, &host)?;
    let joined = revision.join_commits(&measured, &mut next)?;
    drop(lock);

    // The base bytes have grown since `contents` may have opened them.
    let merging = measured.within(planning);
    let contents = &merging.contents()?;
    let merge = merging.merge_for_sandbox(&host.changes, contents)?;
    let merged_pack = revision.temp_path();
    contents.save_merged(&merge.plan.changes, merged_pack.clone())?;
    revision.keep_as_base_bytes([merged_pack, planning.folder.join(RESULT_BLOBS)])?;

    let summary = summarize(&merge, &host, &next);
    next.details.handback.marked = merge.handback.marked.clone();
    next.details.handback.unmarked = merge.handback.unmarked.clone();
    let earlier = job.dir.revise_notes(planning.record)?;
    let aside = merge.handback.unmarked.keys().filter_map(|path| Some((path.clone(), next.tree.entry(path)?)));
    let changes = changes_to_deliver(&measured, &host, &merge, &earlier);
    let delivery = Delivery { changes, aside: aside.collect(), repos: &joined, modes: &host.modes };
    revision.deliver(&delivery, &measured, earlier, next.details.epoch, contents)?;

    for removed in delivery.changes.iter().filter(|change| change.old == Some(Entry::Dir) && change.new.is_none()) {
        // A removed folder survives if it holds ignored files. It must not come back to the host as a new one.
        next.details.foreign.insert(removed.path.clone(), Foreign::Folder);
    }
    Ok((job.dir.add_baseline(next)?, summary))
}

impl Revision<'_> {
    fn temp_path(&self) -> PathBuf {
        self.planning.scratch.join(format!("revise-{}", random_name(8)))
    }

    fn keep_as_base_bytes(&self, packs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        Packs::open(packs)?.0.iter().try_for_each(|pack| self.job.dir.add_base_pack(pack))
    }

    /// Finds how the destination differs from the baseline, and keeps that content as base bytes.
    fn read_host(&self, measured: &mut Measured) -> Result<HostSide> {
        let mut pack = PackWriter::new(&self.job.dir.store.disk, self.temp_path());
        let side = match self.planning.record.settings.branch {
            Some(_) => self.read_branch(measured, &mut pack)?,
            None => self.read_working_files(measured, &mut pack)?,
        };
        self.keep_as_base_bytes(pack.finish()?)?;
        Ok(side)
    }

    fn read_branch(&self, measured: &mut Measured, pack: &mut PackWriter) -> Result<HostSide> {
        let Some(commits) = self.commits.get(&RelPath::ROOT) else { return Ok(HostSide::default()) };
        let changes = measured.meet_branch(self.planning, commits, self.contents)?;
        for change in &changes {
            let Some(content) = change.new.and_then(Entry::content) else { continue };
            if let Some(mut blob) = self.contents.open(&change.path, content)? {
                pack.add(blob.size, &mut blob.bytes)?;
            }
        }
        Ok(HostSide { changes, ..HostSide::default() })
    }

    fn read_working_files(&self, measured: &mut Measured, pack: &mut PackWriter) -> Result<HostSide> {
        let Planning { record, root, .. } = *self.planning;
        let committed = self.commits.values().flat_map(|commits| &commits.changes);
        let touched = measured.saved.changes.iter().chain(committed).map(|change| &change.path);
        let touched: BTreeSet<_> = touched.flat_map(|path| path.ancestors().chain([path.clone()])).collect();
        // A run that started from a commit is spared the host's unfinished edits, but for those that it meets.
        let is_wanted = |path: &RelPath| record.scope.base.is_none() || touched.contains(path);
        let mut reader = HostReader { root, baseline: &measured.baseline, pack, is_wanted: &is_wanted };
        let (mut side, offer) = host_scan::offer(self.job, record, root, &measured.baseline, |difference, secrets| {
            reader.read(difference, secrets)
        })?;
        side.kept_home.extend(offer.kept_home);
        side.kept_home.sort();
        measured.baseline.details = offer.details;
        Ok(side)
    }

    /// The baseline that has the host's side, so that only the sandbox's own work differs from it.
    fn next_baseline(&self, measured: &Measured, host: &HostSide) -> Result<Baseline> {
        let mut next = measured.baseline.clone();
        // The kept listing says nothing true of the paths that change here.
        next.details.listing = None;
        next.details.epoch = next.details.epoch.max(measured.saved.epoch) + 1;
        for change in &host.changes {
            next.set(change.path.clone(), change.new.map(unstamped));
        }
        let is_open = |folder: &RelPath, merge: &OpenMerge| {
            measured.saved.repos.iter().any(|result| result.path == *folder && result.is_in(merge))
        };
        next.details.handback.merges.retain(|folder, merge| is_open(folder, merge));
        if self.planning.record.settings.branch.is_none() {
            for (folder, known) in &mut next.details.repos {
                self.update_staged(folder, known, measured)?;
            }
        }
        Ok(next)
    }

    /// Forgets what the host no longer has staged. What it has staged in a file that is merged here counts as merged.
    fn update_staged(&self, folder: &RelPath, known: &mut RepoBaseline, measured: &Measured) -> Result<()> {
        let Some(repo) = self.contents.repos.get(folder) else { return Ok(()) };
        let mut staged = repo.staged(&repo.index()?, repo.tree_of(repo.head()?.commit)?)?;
        staged.retain(|path, entry| {
            let working = folder.join(path);
            known.staged.get(path) == Some(entry)
                || measured.in_sandbox(&working) != measured.baseline.tree.entry(&working)
        });
        known.staged = staged;
        Ok(())
    }

    /// Makes the files that give each repository the host's commits, and counts those as merged in `next`.
    fn join_commits(&self, measured: &Measured, next: &mut Baseline) -> Result<BTreeMap<RelPath, Joined>> {
        let record = self.planning.record;
        let mut all = BTreeMap::new();
        for result in &measured.saved.repos {
            let folder = &result.path;
            let (Some(commits), Some(repo)) = (self.commits.get(folder), self.contents.repos.get(folder)) else {
                continue;
            };
            let known = next.details.repos.entry(folder.clone()).or_default();
            let mut untouched = known.clone();
            untouched.staged.retain(|path, _| {
                let working = folder.join(path);
                measured.in_sandbox(&working) == measured.baseline.tree.entry(&working)
            });
            let limits = &record.settings.limits;
            let join =
                Join { sandbox: &result.state, baseline: &untouched, base: commits.base, host: commits.tip, limits };
            let joined = repo.join(&join, &self.temp_path())?;
            // Pinning fails in a repository that we may not write to. The base bytes are kept in any case.
            let _ = own_refs::pin(repo, &record.id, commits.tip);

            known.state.head.branch = result.state.head.branch.clone();
            known.state.move_head(Some(commits.tip));
            known.state.shallow = joined.shallow.clone();
            known.unmerged_base = None;
            known.arrival = Arrival::Whole;
            let earlier_merge = next.details.handback.merges.remove(folder);
            if joined.is_merge {
                let mut earlier = earlier_merge.map(|merge| merge.earlier).unwrap_or_default();
                for Change { path, .. } in &commits.changes {
                    earlier.entry(path.clone()).or_insert(measured.baseline.tree.entry(path));
                }
                next.details
                    .handback
                    .merges
                    .insert(folder.clone(), OpenMerge { base: commits.base, host: commits.tip, earlier });
            }
            all.insert(folder.clone(), joined);
        }
        Ok(all)
    }

    /// Notes what is about to be written, and writes it. Nothing that changed since the export is overwritten.
    fn deliver(
        &self,
        delivery: &Delivery,
        measured: &Measured,
        earlier: ReviseNotes,
        epoch: u64,
        contents: &Contents,
    ) -> Result<()> {
        let dir = &self.job.dir;
        let record = self.planning.record;
        delivery.check_spares_work(measured)?;
        let scratch = dir.store.scratch()?;
        let shell = self.job.shell(record, epoch)?;
        let sandbox = shell.open(&scratch);
        let sink = sandbox.replacer(delivery.replacement(measured, &earlier))?;
        delivery.send(&*sink, contents)?;

        dir.write_revise_notes(&self.notes(delivery, measured, earlier.clone()))?;
        dir.change(|stored| lifecycle::set_half_revised(stored, true))?;
        if let Delivered::Declined = sink.finish()? {
            dir.write_revise_notes(&earlier)?;
            dir.change(|stored| lifecycle::set_half_revised(stored, record.is_half_revised))?;
            return Err(written_meanwhile());
        }
        Ok(())
    }

    fn notes(&self, delivery: &Delivery, measured: &Measured, mut notes: ReviseNotes) -> ReviseNotes {
        delivery.note_in(&mut notes);
        for result in &measured.saved.repos {
            let Some(commits) = self.commits.get(&result.path) else { continue };
            let mut sent = notes.repos.remove(&result.path).map(|replaced| replaced.sent).unwrap_or_default();
            sent.push(commits.tip);
            notes.repos.insert(result.path.clone(), ReplacedRepo { before: result.state.clone(), sent });
        }
        notes
    }
}

/// Where the merge differs from the sandbox, and wherever an `earlier` delivery may have written.
fn changes_to_deliver(
    measured: &Measured,
    host: &HostSide,
    merge: &SandboxMerge,
    earlier: &ReviseNotes,
) -> Vec<Change> {
    let changed = [&host.changes, &measured.saved.changes, &merge.plan.changes].into_iter().flatten();
    let paths: BTreeSet<_> = changed.map(|change| &change.path).chain(earlier.paths.keys()).collect();
    let change =
        |path: &RelPath| Change { path: path.clone(), old: measured.in_sandbox(path), new: merge.tree.entry(path) };
    paths
        .into_iter()
        .map(change)
        .filter(|change| change.old != change.new || earlier.paths.contains_key(&change.path))
        .collect()
}

fn summarize(merge: &SandboxMerge, host: &HostSide, next: &Baseline) -> Summary {
    let conflicts = describe(&merge.plan, [].iter()).conflicts;
    let mut warnings = Vec::from_iter(secrets::warning(&host.kept_home));
    let mut warn = |message| warnings.push(Warning { kind: WarningKind::HandedBack, message });
    let unmarked: Vec<_> = merge.handback.unmarked.keys().cloned().collect();
    if !unmarked.is_empty() {
        let (paths, folder) = (some_of(&unmarked), host_versions());
        warn(format!(
            "The sandbox keeps its own {paths}, and has the host's under {folder}/. Left as it is, that conflicts again."
        ));
    }
    for folder in next.details.handback.merges.keys() {
        let place = if folder.is_root() { String::new() } else { format!(" at {folder}") };
        warn(format!(
            "The sandbox's repository{place} is in a merge with the host's commits, which `git commit -a` finishes."
        ));
    }
    Summary { conflicts, warnings, ..Summary::default() }
}
