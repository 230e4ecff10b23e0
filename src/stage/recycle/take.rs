//! Filling a new sandbox with what a spare has of the source, so that only the rest is sent.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::thread::{self, JoinHandle};

use rayon::prelude::*;

use super::conditions::Conditions;
use super::contents::{self, Contents};
use super::files::FileJudge;
use super::moving::{Fate, Move};
use super::{FILES, SPARE, is_new_and_recyclable, packs, users};
use crate::control::Control;
use crate::disk::{Disk, Root};
use crate::error::{IoContext, Result};
use crate::git::{Repo, Seed};
use crate::intake::Survey;
use crate::job::Job;
use crate::sandbox::{Sandbox, StatsWanted};
use crate::scan::Walk;
use crate::stage::copy_in::CopyPlan;
use crate::stage::difference::Difference;
use crate::stage::history::Histories;
use crate::stage::send_files::BaseBytes;
use crate::stage::source::StagedFiles;
use crate::stage::upload::Upload;
use crate::store::{Baseline, INVENTORY, Inventory, RunRecord, Scratch};
use crate::tree::{Entry, RelPath, SANDBOX_MARKER, Snapshot, Stamp, Stat};

/// A spare that this process has to itself. What is left of it goes with its temp folder.
struct Spare {
    scratch: Scratch,
    contents: Contents,
    sandbox: Root,
    umask: u32,
}

/// The part that recycling has in one filling.
pub(in crate::stage) struct Recycling<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    /// Whether the sandbox is new, and may become a spare.
    is_on: bool,
    /// Takes a spare and surveys it, while the host is scanned.
    search: Option<JoinHandle<Option<Spare>>>,
}

/// The stats of what a sandbox has from a spare.
pub(in crate::stage) struct Recycled(BTreeMap<RelPath, Option<Stat>>);

impl Recycled {
    /// Gives the stats of all that the sandbox holds, and takes only those of what was sent.
    pub(in crate::stage) fn survey(
        mut self,
        sandbox: &mut dyn Sandbox,
        sent: &Upload,
        new: &Baseline,
    ) -> Result<Survey> {
        let mut survey = sandbox.verify_upload(new, StatsWanted::Of(&sent.touched_paths()))?;
        self.0.extend(std::mem::take(&mut survey.findings.entries));
        survey.findings.entries = self.0;
        Ok(survey)
    }
}

impl<'a> Recycling<'a> {
    pub(in crate::stage) fn begin(job: &'a Job, record: &'a RunRecord) -> Self {
        let is_on = is_new_and_recyclable(job, record);
        // A later filling keeps the host's ignored files at home by rules that a spare was not filled by.
        let wants_spare = is_on && record.history.is_empty();
        let has_spare = wants_spare && !job.dir.store.spares().list(Some(&record.workspace)).is_empty();
        let spawn = || {
            let (job, record) = (job.clone(), record.clone());
            thread::Builder::new().spawn(move || Spare::take(&job, &record)).ok()
        };
        Self { job, record, is_on, search: has_spare.then(spawn).flatten() }
    }

    /// Moves into the sandbox what the spare has of `difference`, of `copies` and of `histories`.
    ///
    /// It takes that out of each, and enters it in `new` and in `copies.held`, which are still empty.
    pub(in crate::stage) fn fill(
        mut self,
        (source, walk): (&StagedFiles, &Walk),
        (difference, copies): (&mut Difference, &mut CopyPlan),
        histories: &mut Histories,
        new: &mut Baseline,
    ) -> Result<Option<Recycled>> {
        if !self.is_on {
            return Ok(None);
        }
        let _span = tracing::debug_span!("recycle").entered();
        let recycled = match self.waiting(|this| Ok(this.end_search()))? {
            Some(spare) => self.fill_from(spare, (source, walk), (difference, copies), histories)?,
            None => None,
        };
        for (_, repo, seed) in histories.seeds_mut()? {
            repo.set_lasting_objects_apart(seed)?;
        }
        let Some((tree, recycled)) = recycled else { return Ok(None) };
        new.tree = tree;
        Ok(Some(recycled))
    }

    fn waiting<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let job = self.job;
        job.control.waiting_on("the sandbox", self.record.settings.idle_wait(), || work(self))
    }

    fn end_search(&mut self) -> Option<Spare> {
        self.search.take()?.join().ok()?
    }

    fn fill_from(
        &mut self,
        mut spare: Spare,
        (source, walk): (&StagedFiles, &Walk),
        (difference, copies): (&mut Difference, &mut CopyPlan),
        histories: &mut Histories,
    ) -> Result<Option<(Snapshot, Recycled)>> {
        let job = self.job;
        let mut fates = vec![Fate::Dropped; spare.contents.items.len()];
        let base = BaseBytes::new(&job.dir, &spare.scratch);
        let judge = FileJudge { source, walk, histories, base: &base, umask: spare.umask };
        let kept_files = spare.choose_files(&judge, difference, &job.control)?;
        let kept_copies = spare.choose_copies(&judge, &copies.difference);
        base.finish(&job.dir)?;
        for (place, host) in kept_files.iter().flatten() {
            fates[*place] = Fate::Kept;
            spare.contents.items[*place].record.host = *host;
        }
        for place in kept_copies.iter().flatten() {
            fates[*place] = Fate::Kept;
        }
        let mut seeds = histories.seeds_mut()?;
        let all_objects: Vec<_> = seeds.iter().map(|(.., seed)| seed.objects.clone()).collect();
        let pack_places = spare.choose_packs(&mut seeds);
        for place in &pack_places {
            fates[*place] = Fate::Kept;
        }
        let all_folders = difference.folders.iter().chain(&copies.difference.folders).copied();
        let mut kept_folders = spare.choose_folders(all_folders, &mut fates);
        let kept_copied_folders = kept_folders.split_off(difference.folders.len());

        if let Err(error) = self.waiting(|_| spare.move_in(&fates, &job.control)) {
            tracing::debug!(%error, "the spare is given up");
            job.control.check()?;
            spare.empty_sandbox()?;
            for ((.., seed), objects) in seeds.into_iter().zip(all_objects) {
                seed.objects = objects;
            }
            return Ok(None);
        }
        remove_kept(&mut difference.files, &kept_files);
        remove_kept(&mut difference.folders, &kept_folders);
        remove_kept(&mut copies.difference.files, &kept_copies);
        remove_kept(&mut copies.difference.folders, &kept_copied_folders);
        let mut copy_places: Vec<_> = kept_copies.into_iter().chain(kept_copied_folders).flatten().collect();
        copy_places.sort_unstable();
        copies.held = Snapshot::of(copy_places.iter().map(|place| spare.contents.items[*place].as_row()).collect());
        for place in pack_places.into_iter().chain(copy_places) {
            fates[place] = Fate::Dropped;
        }
        Ok(Some(spare.into_recycled(&fates)))
    }
}

impl Drop for Recycling<'_> {
    fn drop(&mut self) {
        // A process that ended during the search would leave the spare in its temp folder.
        self.end_search();
    }
}

impl Spare {
    /// `None` if there is none, or if there is any doubt about it.
    fn take(job: &Job, record: &RunRecord) -> Option<Self> {
        let sandbox = Disk::default().root(&record.sandbox.path).ok()?;
        let conditions = Conditions::of(record, &sandbox)?;
        let scratch = job.dir.store.scratch().ok()?;
        let path = scratch.path().join(SPARE);
        if !job.dir.store.spares().take(&record.workspace, &path) {
            return None;
        }
        let inventory = Inventory::load(&path.join(INVENTORY)).ok()?;
        if inventory.conditions != conditions.text || !users::is_unused(&scratch, u64::MAX) {
            return None;
        }
        let files = open_files(&path).ok()?;
        // The scan of the host has all the cores to itself at times. Half of them fill the gaps that it leaves.
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().ok()?;
        let contents = pool.install(|| Contents::survey(&files, &inventory.tree, &job.control)).ok()?;
        Some(Self { scratch, contents, sandbox, umask: conditions.umask })
    }

    /// For each of `difference.files` that is kept, its item's place and the host's stamp.
    fn choose_files(
        &self,
        judge: &FileJudge,
        difference: &Difference,
        control: &Control,
    ) -> Result<Vec<Option<(usize, Stamp)>>> {
        let choose = |(path, host): &&(RelPath, Stat)| {
            control.check()?;
            let Some(place) = self.contents.place_of(path) else { return Ok(None) };
            Ok(judge.accept(&self.contents.items[place], host)?.map(|stamp| (place, stamp)))
        };
        difference.files.par_iter().map(choose).collect()
    }

    /// For each of `copies.files` that is kept, its item's place.
    fn choose_copies(&self, judge: &FileJudge, copies: &Difference) -> Vec<Option<usize>> {
        let choose = |(path, host): &&(RelPath, Stat)| {
            self.contents.place_of(path).filter(|place| judge.accepts_copy(&self.contents.items[*place], host))
        };
        copies.files.par_iter().map(choose).collect()
    }

    /// Takes the objects of the packs that serve out of `seeds`, and gives the places of their files.
    fn choose_packs(&self, seeds: &mut [(&RelPath, Repo, &mut Seed)]) -> Vec<usize> {
        let Ok(files) = open_files(&self.scratch.path().join(SPARE)) else { return Vec::new() };
        let mut chosen = Vec::new();
        for (folder, repo, seed) in seeds {
            let (places, indexes) = packs::find(&self.contents, &files, folder);
            let serves = repo.subtract_packs(seed, &indexes);
            chosen.extend(places.into_iter().zip(serves).filter(|(_, serves)| *serves).flat_map(|(places, _)| places));
        }
        chosen
    }

    /// Keeps the folders that are as new ones would be, and remakes the others that lead to something kept.
    ///
    /// Gives, for each of `folders` that is kept, its item's place.
    fn choose_folders<'f>(
        &self,
        folders: impl Iterator<Item = &'f (RelPath, Stat)>,
        fates: &mut [Fate],
    ) -> Vec<Option<usize>> {
        let items = &self.contents.items;
        let mut modes = BTreeMap::new();
        let mut kept_places = Vec::new();
        for (path, host) in folders {
            let mode = host.mode & 0o777 | 0o700;
            let place = self.contents.place_of(path);
            modes.extend(place.map(|place| (place, mode)));
            let is_as_new = |stat: Stat| stat.is_dir() && stat.mode & 0o777 == mode & !self.umask;
            let kept = place.filter(|place| items[*place].stat.is_some_and(is_as_new));
            if let Some(place) = kept {
                fates[place] = Fate::Kept;
            }
            kept_places.push(kept);
        }
        // A folder's item comes before those of its entries.
        for (place, item) in items.iter().enumerate().rev().filter(|(_, item)| item.record.entry == Entry::Dir) {
            let is_needed = || fates[self.contents.children(&item.path)].iter().any(|fate| *fate != Fate::Dropped);
            if fates[place] == Fate::Dropped && is_needed() {
                fates[place] = Fate::Remade(modes.get(&place).copied().unwrap_or(packs::FOLDER_MODE));
            }
        }
        kept_places
    }

    fn move_in(&mut self, fates: &[Fate], control: &Control) -> Result<()> {
        let path = self.scratch.path().join(SPARE);
        let spare = Disk::default().root(&path).doing("open", &path)?;
        let beat = || {
            control.beat();
            control.check().map_err(io::Error::from)
        };
        Move { spare: &spare, sandbox: &self.sandbox, fates }.run(&mut self.contents, beat).doing("move", &path)
    }

    /// Takes back a move that failed.
    fn empty_sandbox(&self) -> Result<()> {
        let empty = || {
            let top = self.sandbox.dir(&RelPath::ROOT)?;
            let mut moved = top.names()?.into_iter().filter(|name| name != SANDBOX_MARKER.as_bytes());
            moved.try_for_each(|name| top.remove_tree(&name))
        };
        empty().doing("empty", self.sandbox.path())
    }

    /// The stamps are safe to trust, since the delivery that follows waits for the clock to tick.
    fn into_recycled(self, fates: &[Fate]) -> (Snapshot, Recycled) {
        let mut items = self.contents.items;
        remove_where(&mut items, fates.iter().map(|fate| *fate != Fate::Kept));
        let records = items.iter().map(contents::Item::as_row);
        let stats = || Recycled(items.iter().map(|item| (item.path.clone(), item.stat)).collect());
        rayon::join(|| Snapshot::of(records.collect()), stats)
    }
}

/// Opens the old sandbox in `spare`, if both are real folders.
fn open_files(spare: &Path) -> io::Result<Root> {
    let files = spare.join(FILES);
    if !spare.symlink_metadata()?.is_dir() || !files.symlink_metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Disk::default().root(&files)
}

fn remove_kept<T, K>(items: &mut Vec<T>, kept: &[Option<K>]) {
    remove_where(items, kept.iter().map(Option::is_some));
}

/// Removes the items for which `is_removed`, which has one answer for each, says so.
fn remove_where<T>(items: &mut Vec<T>, mut is_removed: impl Iterator<Item = bool>) {
    items.retain(|_| is_removed.next() != Some(true));
}
