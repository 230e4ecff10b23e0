//! Finding out what the host offers a sandbox: its source, less the ignored bytes that must stay home.

use std::collections::BTreeMap;

use tracing::debug_span;

use super::base::{borrowed_name, head_to_stage};
use super::committed::CommitScan;
use super::difference::Difference;
use super::history::Histories;
use super::repos::HostRepos;
use super::secrets::{self, AllRules, SecretFinder, Secrets};
use super::source::StagedFiles;
use crate::apply::Access;
use crate::disk::Root;
use crate::error::Result;
use crate::git::Repo;
use crate::job::{Job, workspace};
use crate::scan::{self, Copies, CopyFinder, CopyRules, RuleTexts, Rules, Standing, Tracked, Walk};
use crate::store::{Baseline, BaselineDetails, History, RunRecord, ScopeNotes, Scratch, Turns};
use crate::tree::{RelPath, Stat};

/// One look at the host. The caller holds the workspace's lock.
pub(super) struct HostScan<'a> {
    job: &'a Job,
    record: &'a RunRecord,
    root: &'a Root,
    /// What the sandbox held of the host's files before.
    old: &'a Baseline,
    /// Whether turns have run in that very sandbox.
    is_used: bool,
    notes: ScopeNotes,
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
    let host = HostScan::new(job, record, root, old, true)?;
    let mut new = old.clone();
    let (walk, repos, source) = host.scan(&mut new)?;
    let mut difference = Difference::between(&walk, &old.tree);
    let (secrets, kept_home) = host.find_secrets(&mut difference, &source, &repos, &new)?;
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
    let host = HostScan::new(job, record, root, old, false)?;
    let mut new = Baseline::default();
    let lock = workspace::lock(job, root, Access::Shared, record.settings.lock_wait())?;
    let (walk, repos, source) = &host.scan(&mut new)?;
    let difference = &mut Difference::between(walk, &old.tree);
    let (secrets, _) = &host.find_secrets(difference, source, repos, &new)?;
    let histories = &Histories::choose(job, record, source, walk, repos, &old.details.repos)?;
    drop(lock);
    look(Preview { walk, rules: &Rules::new(new.details.rules), source, difference, histories, secrets, scratch })
}

impl<'a> HostScan<'a> {
    pub(super) fn new(
        job: &'a Job,
        record: &'a RunRecord,
        root: &'a Root,
        old: &'a Baseline,
        is_used: bool,
    ) -> Result<Self> {
        Ok(Self { job, record, root, old, is_used, notes: secrets::take_notes(job, old)? })
    }

    /// Lists the run's source. Notes in `new` the rules that applied, and the folders that never travel.
    pub(super) fn scan(&self, new: &mut Baseline) -> Result<(Walk, HostRepos<'a>, StagedFiles<'a>)> {
        let _span = debug_span!("scan").entered();
        let (mut repos, mut rules) = self.begin_scan(self.record.scope.history);
        new.details.turns = Turns::default();
        let (walk, committed) = match head_to_stage(self.record)? {
            None => (self.walk_working_files(&mut repos, &mut rules)?, None),
            Some(head) => {
                new.details.turns.borrowed_name = borrowed_name(self.record, &head)?;
                let working = self.walk_for_includes(&mut repos)?;
                let scan = CommitScan::new(self.record, &self.job.control, &mut repos, &mut rules);
                let has_seen_host = working.is_some();
                let (mut walk, committed) = scan.run(head, working)?;
                if !has_seen_host {
                    walk.ignored = self.ignored_at_top(&rules, &repos);
                }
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
            let earlier = if self.is_used { &self.old.details.rules } else { &self.notes.last_rules };
            repos.doubts = Some(AllRules::new(earlier, &self.notes));
        }
        let rules = Rules::new(RuleTexts {
            exclude: scope.exclude.clone(),
            include: scope.include.clone(),
            unignore: scope.unignore.clone(),
            case: repos.case(),
            ..RuleTexts::default()
        });
        repos.copy_rules = CopyRules::new(&scope.copy_in, &scope.exclude, repos.case());
        (repos, rules)
    }

    fn walk_working_files(&self, repos: &mut HostRepos, rules: &mut Rules) -> Result<Walk> {
        rules.add_outer(RelPath::ROOT, repos.enter_from_above());
        let mut walk = scan::walk(self.root, &RelPath::ROOT, rules, repos, Some(&self.job.control))?;
        // The walk may have listed a Git folder before it met the `.git` file that shows it to be one.
        walk.entries.retain(|(path, _)| !repos.private.iter().any(|private| path.starts_with(private)));
        let start = self.record.scope.subfolder.as_deref();
        walk.drop_hollow_folders(|folder| {
            let is_start = start.is_some_and(|start| start.starts_with(folder.as_path()));
            is_start || repos.tracks(folder, true) || repos.found.contains_key(folder)
        });
        Ok(walk)
    }

    /// Walks the working files beside a commit, if `--include` or `--copy-in` may name some. Their repositories stay behind.
    fn walk_for_includes(&self, staged: &mut HostRepos) -> Result<Option<Walk>> {
        let scope = &self.record.scope;
        if (scope.include.is_empty() && scope.copy_in.is_empty()) || Repo::is_bare_at(self.root.path()) {
            return Ok(None);
        }
        let (mut repos, mut rules) = self.begin_scan(History::None);
        let walk = self.walk_working_files(&mut repos, &mut rules)?;
        staged.private.append(&mut repos.private);
        Ok(Some(walk))
    }

    /// The ignored folders that show without a walk. They are enough to tell what a commit's sandbox lacks.
    fn ignored_at_top(&self, rules: &Rules, repos: &HostRepos) -> Vec<(RelPath, Stat)> {
        if Repo::is_bare_at(self.root.path()) {
            return Vec::new();
        }
        let listing = self.root.list(&RelPath::ROOT).unwrap_or_default();
        let mut top: Vec<_> = listing.into_iter().map(|(name, stat)| (RelPath::ROOT.join(name), stat)).collect();
        top.retain(|(path, stat)| {
            let is_ordinary = stat.is_dir() && path.name() != b".git" && !repos.is_private(path);
            is_ordinary && !repos.tracks(path, true) && rules.standing(path, true) == Standing::Ignored
        });
        top
    }

    /// Lists what `--copy-in` names of the ignored paths: those that `walk` left out, and those that are `kept_home`.
    pub(super) fn find_copies(
        &self,
        (walk, repos, source): (&Walk, &HostRepos, &StagedFiles),
        kept_home: &[RelPath],
    ) -> Result<Copies> {
        let _span = debug_span!("scan_copies").entered();
        let is_home = |path: &RelPath| kept_home.iter().any(|top| path.starts_with(top));
        let folders = walk.entries.iter().filter(|(path, stat)| stat.is_dir() && !is_home(path));
        let staged_folders = &folders.map(|(path, _)| path).collect();
        let is_taken = &|path: &RelPath| source.is_committed(path) || repos.is_private(path);
        let unstaged = kept_home.iter().filter(|path| self.old.tree.get(path).is_none());
        let also_ignored: Vec<_> =
            unstaged.filter_map(|path| Some((path.clone(), self.root.stat(path).ok()??))).collect();
        let rules = &repos.copy_rules;
        let finder = CopyFinder { root: self.root, rules, control: &self.job.control, staged_folders, is_taken };
        finder.find(walk.ignored.iter().chain(&also_ignored))
    }

    /// Finds the ignored files among `difference`. Gives those that stay home whatever they hold, too.
    pub(super) fn find_secrets(
        &self,
        difference: &mut Difference,
        source: &StagedFiles,
        repos: &HostRepos,
        new: &Baseline,
    ) -> Result<(Secrets, Vec<RelPath>)> {
        if self.record.history.is_empty() {
            return Ok(Default::default());
        }
        let rules = AllRules::new(&new.details.rules, &self.notes);
        // A commit's files reach the sandbox with its history in any case.
        let trusts_index = source.is_commit() || !secrets::has_had_result(self.record);
        let finder = SecretFinder { root: self.root, rules, notes: &self.notes, old: self.old, repos, trusts_index };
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
}
