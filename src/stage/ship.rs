//! Making a sandbox equal to the host. Staging and refreshing are the same work, from different baselines.

use std::collections::{BTreeMap, BTreeSet};

use tracing::debug_span;

use super::base::{borrowed_name, head_to_stage};
use super::committed::CommitScan;
use super::delegation::Delegation;
use super::difference::Difference;
use super::foreign::{ForeignFinder, note_lost_and_found};
use super::history::Histories;
use super::recycle::Recycling;
use super::repos::HostRepos;
use super::reuse::Leftovers;
use super::secrets::{self, AllRules, SecretFinder, Secrets};
use super::send_files::{BaseBytes, FileOutcome, FileSender};
use super::source::StagedFiles;
use super::upload::Upload;
use crate::apply::{Access, WorkspaceLock};
use crate::disk::Root;
use crate::error::Result;
use crate::git::Repo;
use crate::intake::Survey;
use crate::job::Job;
use crate::job::workspace;
use crate::report::{Phase, Warning};
use crate::sandbox::{Delivered, Receipt, Removal, Replacement, Sandbox, Sink, StatsWanted, is_git_failure};
use crate::scan::{self, RuleTexts, Rules, Walk};
use crate::store::{Baseline, BaselineDetails, History, Modes, RunRecord, ScopeNotes, Scratch, Turns};
use crate::tree::{Digest, Entry, Omission, RelPath, Time};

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
    /// The ignored paths that stayed home though the walk offered them.
    pub(super) kept_home: Vec<RelPath>,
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
    histories: &'a Histories<'a>,
    secrets: &'a Secrets,
    leftovers: &'a Leftovers,
}

/// What the steps of [`ship`] share.
struct Shipment<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    root: &'a Root,
    scratch: &'a Scratch,
    /// What the sandbox held of the host's files before.
    old: &'a Baseline,
    state: SandboxContents,
    notes: &'a ScopeNotes,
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
    Ok(Shipped { warnings: first.warnings, ..second })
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
    let notes = secrets::take_notes(job, old)?;
    let shipment = Shipment { job, record, root: &root, scratch: &scratch, old, state, notes: &notes };
    let mut new = old.clone();
    new.details.epoch += 1;
    let shell = job.shell(record, new.details.epoch)?;
    let mut sandbox = shell.open(&scratch);

    let lock = workspace::lock(job, &root, Access::Shared, record.settings.lock_wait())?;
    let recycling = Recycling::begin(job, record);
    let (walk, repos, source) = shipment.scan(&mut new)?;
    let mut difference = Difference::between(&walk, &old.tree);
    let (secrets, mut kept_home) = shipment.find_secrets(&mut difference, &source, &repos, &new)?;
    let mut histories = Histories::choose(job, record, &source, &walk, &repos, &old.details.repos)?;
    histories.leave_out(&leftovers.objects);
    new.details.repos = histories.baselines();
    let recycled = recycling.fill((&source, &walk), &mut difference, &mut histories, &mut new)?;

    let may_help =
        !shell.is_local && !record.sandbox.git_version.is_empty() && old.details.volume.modes != Modes::Fixed;
    let help = if may_help { help } else { GitHelp::None };
    let load = Load {
        help,
        is_local: shell.is_local,
        source: &source,
        difference: &difference,
        histories: &histories,
        secrets: &secrets,
        leftovers,
    };
    let (outcomes, mut receipt) = shipment.send(&*sandbox, load, lock)?;
    let mut upload = Upload::record(&difference, outcomes, &walk, &mut new);
    let stale_indexes = shipment.stale_indexes(load, &receipt, &new);
    let survey = match (recycled, receipt.survey.take()) {
        (Some(recycled), _) => recycled.survey(&mut *sandbox, &upload, &new)?,
        (None, Some(own)) if stale_indexes.is_empty() => Survey { listing: upload.earlier_listing(&own, &new), ..*own },
        (None, _) => shipment.survey(&mut *sandbox, &upload, &stale_indexes, &new)?,
    };
    let may_lack_files = help == GitHelp::Wanted && receipt.sealed.is_none();
    let lacks_files = may_lack_files && upload.give_up_missing(&receipt.unwritten, &survey, &mut new);
    upload.confirm(&survey, receipt.sealed, &mut new)?;

    // The survey may have shown that the volume keeps no modes.
    let stale_indexes = shipment.stale_indexes(load, &receipt, &new);
    if !stale_indexes.is_empty() {
        shipment.send_indexes(&histories, &stale_indexes, receipt.sealed, &new, &survey)?;
    }
    let foreign = ForeignFinder { job, record, root: &root, scratch: &scratch };
    if state.is_used() {
        foreign.open_staged_folders(&mut new)?;
    } else {
        note_lost_and_found(&survey, &mut new);
    }
    if state == SandboxContents::Shared && !lacks_files {
        foreign.note_all(&mut new)?;
    }
    kept_home.extend(upload.kept_home);
    kept_home.sort();
    Ok(Shipped { baseline: new, left_out: upload.left_out, kept_home, warnings: histories.warnings, lacks_files })
}

/// What a walk of the host found besides its files.
pub(super) struct Offer {
    /// The baseline's, with the host's present rules.
    pub(super) details: BaselineDetails,
    pub(super) kept_home: Vec<RelPath>,
}

/// Lends `look` the working files that a refresh from `old` would send. The caller holds the workspace's lock.
pub(super) fn offer<T>(
    job: &Job,
    record: &RunRecord,
    root: &Root,
    old: &Baseline,
    look: impl FnOnce(&Difference, &Secrets) -> Result<T>,
) -> Result<(T, Offer)> {
    // The working files are meant, even if the run was staged from a commit.
    let record = &mut record.clone();
    record.scope.followed = None;
    let scratch = &job.dir.store.scratch()?;
    let notes = &secrets::take_notes(job, old)?;
    let shipment = Shipment { job, record, root, scratch, old, state: SandboxContents::Used { since: None }, notes };
    let mut new = old.clone();
    let (walk, repos, source) = shipment.scan(&mut new)?;
    let mut difference = Difference::between(&walk, &old.tree);
    let (secrets, kept_home) = shipment.find_secrets(&mut difference, &source, &repos, &new)?;
    Ok((look(&difference, &secrets)?, Offer { details: new.details, kept_home }))
}

/// All that an empty sandbox would get.
#[derive(Clone, Copy)]
pub(super) struct Preview<'a> {
    pub(super) walk: &'a Walk,
    pub(super) rules: &'a Rules,
    pub(super) source: &'a StagedFiles<'a>,
    pub(super) difference: &'a Difference<'a>,
    pub(super) histories: &'a Histories<'a>,
    pub(super) secrets: &'a Secrets,
    pub(super) scratch: &'a Scratch,
}

/// Scans the source for `look`, which runs without the workspace's lock and so may wait on a transport.
pub(super) fn preview<T>(job: &Job, record: &RunRecord, look: impl FnOnce(Preview) -> Result<T>) -> Result<T> {
    let root = &workspace::open(&job.dir.store, &record.workspace)?;
    let (scratch, old) = (&job.dir.store.scratch()?, &Baseline::default());
    let notes = &secrets::take_notes(job, old)?;
    let shipment = Shipment { job, record, root, scratch, old, state: SandboxContents::Empty, notes };
    let mut new = Baseline::default();
    let lock = workspace::lock(job, root, Access::Shared, record.settings.lock_wait())?;
    let (walk, repos, source) = &shipment.scan(&mut new)?;
    let difference = &mut Difference::between(walk, &old.tree);
    let (secrets, _) = &shipment.find_secrets(difference, source, repos, &new)?;
    let histories = &Histories::choose(job, record, source, walk, repos, &old.details.repos)?;
    drop(lock);
    look(Preview { walk, rules: &Rules::new(new.details.rules), source, difference, histories, secrets, scratch })
}

impl<'a> Shipment<'a> {
    /// Lists the run's source. Notes in `new` the rules that applied, and the folders that never travel.
    fn scan(&self, new: &mut Baseline) -> Result<(Walk, HostRepos<'a>, StagedFiles<'a>)> {
        let _span = debug_span!("scan").entered();
        let (mut repos, mut rules) = self.begin_scan(self.record.scope.history);
        new.details.turns = Turns::default();
        let (walk, committed) = match head_to_stage(self.record)? {
            None => (self.walk_working_files(&mut repos, &mut rules)?, None),
            Some(head) => {
                new.details.turns.borrowed_name = borrowed_name(self.record, &head)?;
                let working = self.walk_for_includes(&mut repos)?;
                let scan = CommitScan::new(self.record, &self.job.control, &mut repos, &mut rules);
                let (walk, committed) = scan.run(head, working)?;
                (walk, Some(committed))
            }
        };
        new.details.private.extend(repos.private.iter().cloned());
        new.details.rules = rules.into_texts();
        new.details.newer_rules = BTreeMap::new();
        Ok((walk, repos, StagedFiles::new(self.root, committed)))
    }

    /// The repositories and the rules that are known before any folder is listed.
    fn begin_scan(&self, history: History) -> (HostRepos<'a>, Rules) {
        let scope = &self.record.scope;
        let mut repos = HostRepos::new(self.root, self.old, history, self.job.dir.store.home());
        if secrets::has_had_result(self.record) {
            let earlier = if self.state.is_used() { &self.old.details.rules } else { &self.notes.last_rules };
            repos.doubts = Some(AllRules::new(earlier, self.notes));
        }
        let rules = Rules::new(RuleTexts {
            exclude: scope.exclude.clone(),
            include: scope.include.clone(),
            unignore: scope.unignore.clone(),
            case: repos.case(),
            ..RuleTexts::default()
        });
        (repos, rules)
    }

    fn walk_working_files(&self, repos: &mut HostRepos, rules: &mut Rules) -> Result<Walk> {
        rules.add_outer(RelPath::ROOT, repos.enter_from_above());
        let mut walk = scan::walk(self.root, &RelPath::ROOT, rules, repos, Some(&self.job.control))?;
        // The walk may have listed a Git folder before it met the `.git` file that shows it to be one.
        walk.entries.retain(|(path, _)| !repos.private.iter().any(|private| path.starts_with(private)));
        Ok(walk)
    }

    /// Walks the working files beside a commit, if `--include` may name some. Their repositories stay behind.
    fn walk_for_includes(&self, staged: &mut HostRepos) -> Result<Option<Walk>> {
        if self.record.scope.include.is_empty() || Repo::is_bare_at(self.root.path()) {
            return Ok(None);
        }
        let (mut repos, mut rules) = self.begin_scan(History::None);
        let walk = self.walk_working_files(&mut repos, &mut rules)?;
        staged.private.append(&mut repos.private);
        Ok(Some(walk))
    }

    /// Finds the ignored files among `difference`. Gives those that stay home whatever they hold, too.
    fn find_secrets(
        &self,
        difference: &mut Difference,
        source: &StagedFiles,
        repos: &HostRepos,
        new: &Baseline,
    ) -> Result<(Secrets, Vec<RelPath>)> {
        if self.record.history.is_empty() {
            return Ok(Default::default());
        }
        let rules = AllRules::new(&new.details.rules, self.notes);
        // A commit's files reach the sandbox with its history in any case.
        let trusts_index = source.is_commit() || !secrets::has_had_result(self.record);
        let finder = SecretFinder { root: self.root, rules, notes: self.notes, old: self.old, repos, trusts_index };
        let (secrets, kept_home) = finder.sift(difference);
        // Once such a file is in the baseline, nothing else would tell it from one that the host has always tracked.
        let doubted: Vec<_> = secrets.paths().filter(|path| !self.notes.introduced.contains(*path)).collect();
        if !doubted.is_empty() {
            let mut notes = self.notes.clone();
            notes.introduced.extend(doubted.into_iter().cloned());
            self.job.dir.write_scope_notes(&notes)?;
        }
        Ok((secrets, kept_home))
    }

    /// Sends folders, files and history, and releases `lock` once the host has been read.
    fn send(&self, sandbox: &dyn Sandbox, load: Load, lock: WorkspaceLock) -> Result<(Vec<FileOutcome>, Receipt)> {
        let sink = self.open_sink(sandbox, load)?;
        for (path, stat) in &load.difference.folders {
            // The owner needs full access to a folder in order to fill it.
            sink.folder(path, stat.mode & 0o777 | 0o700)?;
        }
        let base = BaseBytes::new(&self.job.dir, self.scratch);
        let outcomes = self.send_files_and_history(&*sink, &base, load);
        // The lock goes before a failure is returned, because dropping the sink may wait on the transport.
        drop(lock);
        let outcomes = outcomes?;
        base.finish(&self.job.dir)?;
        let receipt = debug_span!("deliver").in_scope(|| self.deliver(sink, load, &outcomes))?;
        Ok((outcomes, receipt))
    }

    fn open_sink<'b>(&self, sandbox: &'b dyn Sandbox, load: Load) -> Result<Box<dyn Sink + 'b>> {
        let removal = || load.leftovers.amend(load.difference.removal(&self.old.tree, load.histories.stale_paths()));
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

    fn send_files_and_history(&self, sink: &dyn Sink, base: &BaseBytes, load: Load) -> Result<Vec<FileOutcome>> {
        let _span = debug_span!("copy").entered();
        let Load { source, difference, histories, secrets, .. } = load;
        let total_size = difference.files.iter().map(|(_, stat)| stat.size).sum();
        let meter = self.job.control.meter(Phase::Reading, total_size);
        let (staged, reflinker) = (&self.old.tree, Default::default());
        let git = sink.git().filter(|_| load.help == GitHelp::Wanted);
        let delegation = git.map(|git| Delegation::new(git, histories, source, self.state));
        let delegation = delegation.as_ref();
        let sender =
            FileSender { source, sink, base, meter: &meter, histories, secrets, staged, reflinker, delegation };
        sender.send_all(&difference.files, || match delegation {
            Some(delegation) => histories.send_with_orders(sink, delegation, self.scratch),
            None => histories.send(sink, self.scratch),
        })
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
