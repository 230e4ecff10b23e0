//! Making a sandbox equal to the host. Staging and refreshing are the same work, from different baselines.

use std::collections::BTreeSet;

use tracing::debug_span;

use super::advice::{Advice, Scanned};
use super::copy_in::CopyPlan;
use super::delegation::Delegation;
use super::difference::Difference;
use super::foreign::{ForeignFinder, note_lost_and_found};
use super::history::Histories;
use super::host_scan::HostScan;
use super::recycle::{Recycled, Recycling};
use super::reuse::Leftovers;
use super::secrets::{self, Secrets};
use super::send_files::{BaseBytes, FileOutcome, FileSender};
use super::source::StagedFiles;
use super::upload::Upload;
use crate::apply::{Access, WorkspaceLock};
use crate::error::Result;
use crate::intake::Survey;
use crate::job::Job;
use crate::job::workspace;
use crate::report::{Phase, Staging, Warning};
use crate::sandbox::{Delivered, Receipt, Removal, Replacement, Sandbox, Sink, StatsWanted, is_git_failure};
use crate::store::{Baseline, Modes, RunRecord, Scratch};
use crate::tree::{Digest, Entry, Omission, RelPath, SkipReason, Snapshot, Time};

/// What a sandbox holds besides its baseline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SandboxContents {
    Empty,
    /// Files that are not the run's own, and are still to be noted.
    Shared,
    /// What the old baseline lists, in a folder that nobody is using and whose stats and indexes prove nothing.
    Adopted,
    /// Whatever earlier turns left. What was written at or after `since` must be kept.
    Used {
        since: Option<Time>,
    },
}

impl SandboxContents {
    pub(super) fn is_used(self) -> bool {
        matches!(self, Self::Used { .. })
    }
}

/// A sandbox that has been brought up to date.
pub(super) struct Shipped {
    pub(super) baseline: Baseline,
    pub(super) left_out: Vec<Omission>,
    /// What it holds of `--copy-in`.
    pub(super) copies: Snapshot,
    pub(super) staging: Staging,
    pub(super) warnings: Vec<Warning>,
    /// Whether files are missing that its Git was to write. The baseline has them with an unknown content.
    lacks_files: bool,
}

/// Whether the sandbox's own Git builds the indexes, and writes the files that it has as blobs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GitHelp {
    Wanted,
    None,
}

/// What the steps of a delivery work from.
#[derive(Clone, Copy)]
struct Load<'a> {
    help: GitHelp,
    is_local: bool,
    source: &'a StagedFiles<'a>,
    difference: &'a Difference<'a>,
    copies: &'a CopyPlan<'a>,
    histories: &'a Histories<'a>,
    secrets: &'a Secrets,
    leftovers: &'a Leftovers,
}

/// What a delivery did, with one outcome for each file of the two differences.
struct Sent {
    files: Vec<FileOutcome>,
    copies: Vec<FileOutcome>,
    receipt: Receipt,
}

/// What the steps of [`ship`] share.
struct Shipment<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    scratch: &'a Scratch,
    /// What the sandbox held of the host's files before.
    old: &'a Baseline,
    state: SandboxContents,
}

/// Sends the sandbox what it lacks of the host. What its Git fails to write follows as files.
pub(super) fn ship(
    job: &Job,
    record: &RunRecord,
    old: Baseline,
    state: SandboxContents,
    leftovers: &Leftovers,
) -> Result<Shipped> {
    let first = match ship_with(job, record, &old, state, leftovers, GitHelp::Wanted) {
        Err(error) if is_git_failure(&error) => ship_with(job, record, &old, state, leftovers, GitHelp::None)?,
        shipped => shipped?,
    };
    if !first.lacks_files {
        return Ok(first);
    }
    let state = if state == SandboxContents::Shared { state } else { SandboxContents::Adopted };
    let second = ship_with(job, record, &first.baseline, state, &Leftovers::default(), GitHelp::None)?;
    Ok(Shipped { staging: first.staging, warnings: first.warnings, ..second })
}

fn ship_with(
    job: &Job,
    record: &RunRecord,
    old: &Baseline,
    state: SandboxContents,
    leftovers: &Leftovers,
    help: GitHelp,
) -> Result<Shipped> {
    let root = workspace::open(&job.dir.store, &record.workspace)?;
    let scratch = job.dir.store.scratch()?;
    let host = HostScan::new(job, record, &root, old, state.is_used())?;
    let shipment = Shipment { job, record, scratch: &scratch, old, state };
    let mut new = old.clone();
    new.details.epoch += 1;
    let shell = job.shell(record, new.details.epoch)?;
    let mut sandbox = shell.open(&scratch);

    let lock = workspace::lock(job, &root, Access::Shared, record.settings.lock_wait())?;
    let recycling = Recycling::begin(job, record);
    let (walk, repos, source) = host.scan(&mut new)?;
    let mut difference = Difference::between(&walk, &old.tree);
    let (secrets, mut kept_home) = host.find_secrets(&mut difference, &source, &repos, &new)?;
    let found = host.find_copies((&walk, &repos, &source), &kept_home)?;
    let mut copies = CopyPlan::new(&found, &job.dir, old, &source);
    let mut histories = Histories::choose(job, record, &source, &walk, &repos, &old.details.repos)?;
    histories.leave_out(&leftovers.objects);
    new.details.repos = histories.baselines();
    let recycled = recycling.fill((&source, &walk), (&mut difference, &mut copies), &mut histories, &mut new)?;

    let may_help =
        !shell.is_local && !record.sandbox.git_version.is_empty() && old.details.volume.modes != Modes::Fixed;
    let help = if may_help { help } else { GitHelp::None };
    let load = Load {
        help,
        is_local: shell.is_local,
        source: &source,
        difference: &difference,
        copies: &copies,
        histories: &histories,
        secrets: &secrets,
        leftovers,
    };
    let sent = shipment.send(&*sandbox, load, lock)?;
    let mut upload = Upload::record(&difference, sent.files, &walk, &mut new);
    let (held_copies, mut left_out) = copies.record(&sent.copies, &mut new);
    let lacks_files = shipment.confirm(&mut *sandbox, load, (sent.receipt, recycled), &mut upload, &mut new)?;
    if !new.details.copied_in.is_empty() {
        job.dir.write_copies(&held_copies)?;
    }
    let foreign = ForeignFinder { job, record, root: &root, scratch: &scratch };
    match state {
        SandboxContents::Used { .. } => foreign.open_staged_folders(&mut new)?,
        SandboxContents::Shared if !lacks_files => foreign.note_all(&mut new)?,
        _ => {}
    }

    let mut staging = Staging { commits: histories.commit_count(), ..Staging::default() };
    let scanned = Scanned { record, walk: &walk, repos: &repos, source: &source, copies: &found };
    let advice = Advice { scanned, old, new: &new, is_first: !state.is_used() };
    if state.is_used() {
        staging.changes = [upload.changes(old), copies.changes(old)].concat();
    } else {
        staging.stayed_home = advice.stayed_home();
    }
    kept_home.append(&mut upload.kept_home);
    kept_home.retain(|path| !new.details.is_copied_in(path));
    kept_home.sort();
    left_out.append(&mut upload.left_out);
    left_out.extend(kept_home.iter().map(|path| (path.clone(), SkipReason::Ignored)));
    let warnings =
        [histories.warnings.clone(), Vec::from_iter(secrets::warning(&kept_home)), advice.warnings()].concat();
    Ok(Shipped { baseline: new, left_out, copies: held_copies, staging, warnings, lacks_files })
}

impl Shipment<'_> {
    /// Sends folders, files and history, and releases `lock` once the host has been read.
    fn send(&self, sandbox: &dyn Sandbox, load: Load, lock: WorkspaceLock) -> Result<Sent> {
        let sink = self.open_sink(sandbox, load)?;
        for (path, stat) in load.difference.folders.iter().chain(&load.copies.difference.folders) {
            // The owner needs full access to a folder in order to fill it.
            sink.folder(path, stat.mode & 0o777 | 0o700)?;
        }
        let base = BaseBytes::new(&self.job.dir, self.scratch);
        let outcomes = self.send_files_and_history(&*sink, &base, load);
        // The lock goes before a failure is returned, because dropping the sink may wait on the transport.
        drop(lock);
        let (files, copies) = outcomes?;
        base.finish(&self.job.dir)?;
        let receipt = debug_span!("deliver").in_scope(|| self.deliver(sink, load, &files))?;
        Ok(Sent { files, copies, receipt })
    }

    /// Checks what arrived, and sends the indexes that depend on that. Gives whether files must follow.
    fn confirm(
        &self,
        sandbox: &mut dyn Sandbox,
        load: Load,
        (mut receipt, recycled): (Receipt, Option<Recycled>),
        upload: &mut Upload,
        new: &mut Baseline,
    ) -> Result<bool> {
        let stale_indexes = self.stale_indexes(load, &receipt, new);
        let survey = match (recycled, receipt.survey.take()) {
            (Some(recycled), _) => recycled.survey(sandbox, upload, new)?,
            (None, Some(own)) if stale_indexes.is_empty() => {
                Survey { listing: upload.earlier_listing(&own, new), ..*own }
            }
            (None, _) => self.survey(sandbox, upload, &stale_indexes, new)?,
        };
        let may_lack_files = load.help == GitHelp::Wanted && receipt.sealed.is_none();
        let lacks_files = may_lack_files && upload.give_up_missing(&receipt.unwritten, &survey, new);
        upload.confirm(&survey, receipt.sealed, new)?;

        // The survey may have shown that the volume keeps no modes.
        let stale_indexes = self.stale_indexes(load, &receipt, new);
        if !stale_indexes.is_empty() {
            self.send_indexes(load.histories, &stale_indexes, receipt.sealed, new, &survey)?;
        }
        if !self.state.is_used() {
            note_lost_and_found(&survey, new);
        }
        Ok(lacks_files)
    }

    fn open_sink<'b>(&self, sandbox: &'b dyn Sandbox, load: Load) -> Result<Box<dyn Sink + 'b>> {
        let of_source = || load.difference.removal(&self.old.tree, load.histories.stale_paths());
        let removal = || load.leftovers.amend(load.copies.amend(of_source()));
        match self.state {
            SandboxContents::Empty => sandbox.sink(Removal::default()),
            // Behind a transport, a replacement removes and delivers in one call.
            SandboxContents::Adopted if !load.is_local => {
                sandbox.replacer(Replacement { removal: removal(), ..Replacement::default() })
            }
            SandboxContents::Shared | SandboxContents::Adopted => sandbox.sink(removal()),
            SandboxContents::Used { since } => {
                let offered = load.difference.files.iter().map(|(path, _)| path);
                let is_file = |path: &&RelPath| self.old.tree.entry(path).is_some_and(is_known_file);
                let found = offered.filter(is_file).cloned().collect();
                let indexes = load.histories.index_listings();
                let (removal, watched) = (removal(), Vec::new());
                sandbox.replacer(Replacement { removal, since, found, watched, indexes, wants_survey: true })
            }
        }
    }

    /// Completes the delivery. First it notes what is sent, so that after a cut this can be told from work.
    fn deliver(&self, sink: Box<dyn Sink + '_>, load: Load, outcomes: &[FileOutcome]) -> Result<Receipt> {
        let earlier = self.job.dir.sent_notes(self.record.baseline)?;
        if !self.record.history.is_empty() {
            let mut notes = earlier.clone();
            load.difference.note_in(&mut notes, outcomes);
            load.histories.note_in(&mut notes);
            if !notes.paths.is_empty() || !notes.repos.is_empty() {
                self.job.dir.write_sent_notes(&notes)?;
            }
        }
        let delivered = sink.finish()?;
        if matches!(delivered, Delivered::Declined) {
            self.job.dir.write_sent_notes(&earlier)?;
        }
        delivered.whole()
    }

    /// Gives the outcomes of the source's files, and those of the copies.
    fn send_files_and_history(
        &self,
        sink: &dyn Sink,
        base: &BaseBytes,
        load: Load,
    ) -> Result<(Vec<FileOutcome>, Vec<FileOutcome>)> {
        let _span = debug_span!("copy").entered();
        let Load { source, difference, copies, histories, secrets, .. } = load;
        let total_size = difference.files.iter().chain(&copies.difference.files).map(|(_, stat)| stat.size).sum();
        let meter = self.job.control.meter(Phase::Reading, total_size);
        let (staged, reflinker) = (&self.old.tree, Default::default());
        let git = sink.git().filter(|_| load.help == GitHelp::Wanted);
        let delegation = git.map(|git| Delegation::new(git, histories, source, self.state));
        let delegation = delegation.as_ref();
        let sender =
            FileSender { source, sink, base, meter: &meter, histories, secrets, staged, reflinker, delegation };
        let files = sender.send_all(&difference.files, || match delegation {
            Some(delegation) => histories.send_with_orders(sink, delegation, self.scratch),
            None => histories.send(sink, self.scratch),
        })?;
        Ok((files, copies.send(source, sink, &meter)?))
    }

    /// The repositories whose index the host has still to build and send.
    fn stale_indexes(&self, load: Load, receipt: &Receipt, new: &Baseline) -> Vec<RelPath> {
        let were_built = load.help == GitHelp::Wanted && new.details.volume.modes != Modes::Fixed;
        let needy = load.histories.in_need_of_index(self.state).map(|(folder, _)| folder);
        let unbuilt = needy.filter(|folder| !were_built || load.histories.must_send_index(folder));
        let stale: BTreeSet<_> = unbuilt.chain(&receipt.stale_indexes).collect();
        stale.into_iter().cloned().collect()
    }

    /// Asks the sandbox what it now holds.
    fn survey(
        &self,
        sandbox: &mut dyn Sandbox,
        upload: &Upload,
        stale_indexes: &[RelPath],
        new: &Baseline,
    ) -> Result<Survey> {
        let _span = debug_span!("verify_upload").entered();
        // A new index needs the stat of every file, and so does a sandbox that was never listed.
        if !stale_indexes.is_empty() || !self.state.is_used() {
            return sandbox.verify_upload(new, StatsWanted::All);
        }
        sandbox.verify_upload(new, StatsWanted::Of(&upload.touched_paths()))
    }

    /// Sends the indexes of the repositories at `folders`, unless one of them has had a commit since `sealed`.
    fn send_indexes(
        &self,
        histories: &Histories,
        folders: &[RelPath],
        sealed: Option<Time>,
        new: &Baseline,
        survey: &Survey,
    ) -> Result<()> {
        let _span = debug_span!("index").entered();
        let shell = self.job.shell(self.record, new.details.epoch)?;
        let sandbox = shell.open(self.scratch);
        let sink = match self.state {
            SandboxContents::Used { since } => sandbox.replacer(index_replacement(folders, since.and(sealed)))?,
            _ => sandbox.sink(Removal::default())?,
        };
        histories.send_indexes(&*sink, folders, &new.tree, &survey.findings.entries)?;
        if new.details.volume.modes == Modes::Fixed {
            histories.turn_off_file_modes(&*sink)?;
        }
        sink.finish()?.whole().map(drop)
    }
}

/// A file whose content was forgotten has the default id, and may not exist at all.
fn is_known_file(entry: Entry) -> bool {
    entry.content().is_some_and(|content| content != Digest::default())
}

/// An index is replaced only under the `HEAD` that it was made for.
fn index_replacement(folders: &[RelPath], sealed: Option<Time>) -> Replacement {
    let git_dirs = folders.iter().map(|folder| folder.join(".git"));
    let watched = git_dirs.flat_map(|git_dir| ["HEAD", "refs/heads", "packed-refs"].map(|name| git_dir.join(name)));
    // What the delivery itself wrote may bear the very time of its seal.
    let since = sealed.map(|sealed| Time { nanos: sealed.nanos + 1, ..sealed });
    Replacement { since, watched: watched.collect(), ..Replacement::default() }
}
