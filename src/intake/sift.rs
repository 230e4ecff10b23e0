//! Deciding which of the sandbox's paths are in scope, asking for more until all are decided.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::take;

use super::commits::RepoScope;
use super::{Ask, Findings, Health, IdentityEvidence, Intake, OnChangingFile, Source, Survey};
use crate::error::{Error, Reason, Result, Step};
use crate::git::Staged;
use crate::scan::{CACHE_TAG, Outer, Rules, Standing, is_rule_file};
use crate::store::{Foreign, History, Saved};
use crate::tree::{Digest, Entry, FileType, RelPath, SANDBOX_MARKER, SkipReason, Stat, Time, beneath, is_reserved};

/// What differs from the baseline, before any content is read.
pub(crate) struct Sifted {
    /// Holds the repositories, rule files and omissions so far.
    pub(super) saved: Saved,
    pub(super) files: BTreeMap<RelPath, Stat>,
    pub(super) folders: Vec<RelPath>,
    pub(super) removed: Vec<RelPath>,
    pub(super) start: Time,
    pub(crate) evidence: IdentityEvidence,
    pub(super) health: Health,
    /// What each repository has staged, by its folder.
    pub(super) staged: BTreeMap<RelPath, Vec<Staged>>,
    /// Every path met that is not staged, in scope or not.
    pub(crate) unstaged: BTreeMap<RelPath, Foreign>,
}

struct ScopeFilter<'a> {
    intake: &'a Intake<'a>,
    out: Sifted,
    /// The rules at staging and the sandbox's present ones. Either can leave a new path out.
    rules: Option<[Rules; 2]>,
    standings: HashMap<RelPath, [Standing; 2]>,
    /// What the sandbox has told so far. Its entries are the paths that wait to be judged.
    known: Findings,
    /// Paths below which nothing is considered.
    closed: HashSet<RelPath>,
    /// What the sandbox's new commits add.
    committed: BTreeMap<RelPath, ()>,
    /// The rule files and `.git` folders that were considered already.
    asked: BTreeSet<RelPath>,
    caches: BTreeSet<RelPath>,
    excludes: BTreeMap<RelPath, Vec<Outer>>,
    /// Linked worktrees, whose files stay behind.
    worktrees: BTreeSet<RelPath>,
    /// The tips in submodules' Git folders.
    modules: Vec<(RelPath, Digest)>,
}

impl Intake<'_> {
    pub(crate) fn sift(&self, source: &mut dyn Source) -> Result<Sifted> {
        self.make_folder()?;
        let mut survey = source.survey(self.baseline, &self.first_ask())?;
        let mut findings = take(&mut survey.findings);
        if let Some(bundle) = self.bundle {
            findings.repos.insert(RelPath::ROOT, self.given(bundle));
        }
        let mut filter = ScopeFilter::new(self, survey);
        loop {
            self.control.check()?;
            filter.learn(findings, source)?;
            let mut ask = filter.prerequisites();
            if ask.is_empty() {
                ask = filter.decide();
            }
            if ask.is_empty() {
                self.note_stranded_modules(filter.modules, &mut filter.out.saved);
                filter.out.saved.missing_copies = self.missing_copies(&filter.out.unstaged);
                return Ok(filter.out);
            }
            findings = source.explore(&ask)?;
            self.account_for_unlisted(ask.folders, &mut findings)?;
        }
    }

    /// Asks for the staged repositories, and for the rule files that the kept listing has in another state than
    /// the baseline.
    fn first_ask(&self) -> Ask {
        let details = &self.baseline.details;
        let repos = details.repos.keys().filter(|path| self.exports(path));
        let differences = details.listing.iter().flat_map(|listing| &listing.differences);
        let rule_files = differences.filter(|(path, stat)| stat.is_some() && is_rule_file(path.name()));
        Ask {
            repos: repos.map(|path| (path.clone(), self.wanted(path))).collect(),
            rule_files: rule_files.map(|(path, _)| path.clone()).collect(),
            ..Ask::default()
        }
    }

    /// A folder that was asked for, but was neither listed nor withheld, must have changed in the meantime.
    fn account_for_unlisted(&self, asked: Vec<RelPath>, findings: &mut Findings) -> Result<()> {
        for folder in asked {
            if findings.opened.contains(&folder) || findings.withheld.contains_key(&folder) {
                continue;
            }
            if self.on_changing_file == OnChangingFile::Fail {
                let message =
                    format!("{folder} changed in the sandbox while it was being listed; stop what is writing to it");
                return Err(Error::new(Reason::StillChanging, message).at(Step::WorkspaceTransfer));
            }
            findings.withheld.insert(folder, SkipReason::StillChanging);
        }
        Ok(())
    }

    /// The copied-in paths that are gone, as far as that shows without opening an ignored folder.
    fn missing_copies(&self, unstaged: &BTreeMap<RelPath, Foreign>) -> BTreeSet<RelPath> {
        let is_missing = |top: &&RelPath| {
            let steps = top.ancestors().chain([(*top).clone()]).filter(|step| self.baseline.tree.get(step).is_none());
            steps.map(|step| unstaged.get(&step)).find(|found| *found != Some(&Foreign::Folder)) == Some(None)
        };
        self.baseline.details.copied_in.iter().filter(is_missing).cloned().collect()
    }

    fn exports(&self, repo: &RelPath) -> bool {
        let replaced = repo.is_root() && self.bundle.is_some();
        self.history != History::None && !replaced && !self.skips(repo)
    }

    fn skips(&self, path: &RelPath) -> bool {
        self.skip.iter().any(|skipped| path.starts_with(skipped))
    }
}

impl<'a> ScopeFilter<'a> {
    fn new(intake: &'a Intake<'a>, survey: Survey) -> Self {
        let out = Sifted {
            saved: Saved { listing: survey.listing, epoch: survey.epoch, ..Saved::default() },
            files: BTreeMap::new(),
            folders: Vec::new(),
            removed: Vec::new(),
            start: survey.start,
            evidence: survey.evidence,
            health: survey.health,
            staged: BTreeMap::new(),
            unstaged: BTreeMap::new(),
        };
        let mut asked: BTreeSet<_> = intake.baseline.details.repos.keys().map(|path| path.join(".git")).collect();
        if intake.bundle.is_some() {
            asked.insert(RelPath::ROOT.join(".git"));
        }
        Self {
            intake,
            out,
            rules: None,
            standings: HashMap::new(),
            known: Findings::default(),
            closed: HashSet::new(),
            committed: BTreeMap::new(),
            asked,
            caches: BTreeSet::new(),
            excludes: BTreeMap::new(),
            worktrees: BTreeSet::new(),
            modules: Vec::new(),
        }
    }

    /// Takes in one reply of the sandbox.
    fn learn(&mut self, mut findings: Findings, source: &mut dyn Source) -> Result<()> {
        if findings.withheld.contains_key(&RelPath::ROOT) {
            let message = "the sandbox's folder cannot be read; fix its permissions";
            return Err(Error::new(Reason::SandboxFailed, message).at(Step::WorkspaceTransfer));
        }
        for (path, export) in take(&mut findings.repos) {
            // A repository whose folder is gone needs no warning, and one behind a link is not the staged one.
            if is_real_folder(&findings, &path) {
                let imported = self.intake.import(&path, export, source, &mut self.out.saved)?;
                self.learn_repo(path, imported);
            }
        }
        self.learn_rules(&findings);
        self.out.saved.rule_files.append(&mut findings.rule_files);
        self.known.entries.append(&mut findings.entries);
        self.known.opened.append(&mut findings.opened);
        self.known.withheld.append(&mut findings.withheld);
        Ok(())
    }

    fn learn_repo(&mut self, folder: RelPath, imported: RepoScope) {
        self.committed.extend(imported.committed.into_iter().map(|path| (path, ())));
        self.closed.extend(imported.worktrees.iter().cloned());
        self.worktrees.extend(imported.worktrees);
        self.modules.extend(imported.modules);
        if !imported.staged.is_empty() {
            self.out.staged.insert(folder.clone(), imported.staged);
        }
        if let Some(text) = imported.exclude {
            let outer = vec![Outer { way_down: RelPath::ROOT, text }];
            self.change_present_rules(|rules| rules.add_outer(folder.clone(), outer.clone()));
            self.excludes.insert(folder, outer);
        }
    }

    /// Takes in the cache tags and rule files of one reply.
    fn learn_rules(&mut self, findings: &Findings) {
        let tags = findings.entries.iter().filter(|(path, stat)| stat.is_some() && path.name() == CACHE_TAG);
        for folder in tags.map(|(path, _)| path.parent()).filter(|folder| !folder.is_root()) {
            self.change_present_rules(|rules| rules.add_cache(folder.clone()));
            self.caches.insert(folder);
        }
        for (path, text) in &findings.rule_files {
            self.change_present_rules(|rules| rules.add_file(path.clone(), text.clone()));
        }
    }

    /// Changes the sandbox's present rules if they are built already, and forgets what was judged by them.
    fn change_present_rules(&mut self, change: impl FnOnce(&mut Rules)) {
        if let Some([_, present]) = &mut self.rules {
            change(present);
        }
        self.standings.clear();
    }

    /// The rule files and new repositories that must be known before the waiting paths can be judged.
    fn prerequisites(&mut self) -> Ask {
        let mut ask = Ask::default();
        for (path, stat) in self.waiting_rule_files_and_git_folders() {
            if self.out.saved.rule_files.contains_key(&path) || !self.asked.insert(path.clone()) {
                continue;
            }
            if !is_rule_file(path.name()) {
                self.ask_for_new_repo(path, &mut ask);
            } else if stat.file_type() == FileType::File {
                ask.rule_files.push(path);
            }
        }
        ask
    }

    fn waiting_rule_files_and_git_folders(&self) -> Vec<(RelPath, Stat)> {
        let entries = self.known.entries.iter().filter(|(path, _)| is_rule_file(path.name()) || path.name() == b".git");
        entries.filter_map(|(path, stat)| Some((path.clone(), (*stat)?))).collect()
    }

    /// Asks for the commits of the repository at `git_dir` if it is in scope, or notes that they may not travel.
    fn ask_for_new_repo(&mut self, git_dir: RelPath, ask: &mut Ask) {
        let details = &self.intake.baseline.details;
        let folder = git_dir.parent();
        let is_in_worktree = self.worktrees.iter().any(|worktree| folder.starts_with(worktree));
        let is_foreign = details.foreign.contains_key(&git_dir) || details.is_copied_in(&folder);
        if is_in_worktree || is_foreign || !self.is_wanted(&folder, true) {
            return;
        }
        let is_private = details.private.iter().any(|private| folder.starts_with(private));
        if self.intake.exports(&folder) && !folder.names().any(is_reserved) && !is_private {
            ask.repos.push((folder.clone(), self.intake.wanted(&folder)));
        } else {
            self.out.saved.left_out.insert(git_dir, SkipReason::ReservedName);
        }
    }

    /// Judges the waiting paths. Gives the folders that must be listed before the rest can be.
    fn decide(&mut self) -> Ask {
        let mut ask = Ask::default();
        for (path, stat) in self.take_waiting() {
            if !self.closed.is_empty() && path.ancestors().any(|folder| self.closed.contains(&folder)) {
                continue;
            }
            let staged = self.intake.baseline.tree.entry(&path);
            let verdict = self.judge(&path, stat, staged);
            if matches!(verdict, Verdict::ListFirst) {
                ask.folders.push(path.clone());
                self.known.entries.insert(path, stat);
            } else {
                self.record(path, stat, staged, verdict);
            }
        }
        self.known.withheld.clear();
        if !ask.folders.is_empty() {
            ask.stop_names = self.rules().iter().flat_map(Rules::likely_ignored_names).collect();
        }
        ask
    }

    /// Takes out the paths that wait to be judged, with the staged ones that the sandbox could not read.
    fn take_waiting(&mut self) -> BTreeMap<RelPath, Option<Stat>> {
        let staged = &self.intake.baseline.tree;
        // Building the rules reads `known.entries` to see which staged rule files are gone. So if a new path will
        // need the rules, they are built before that map is emptied.
        if self.known.entries.keys().any(|path| staged.get(path).is_none() && !is_reserved(path.name())) {
            self.rules();
        }
        let mut entries = take(&mut self.known.entries);
        for path in self.known.withheld.keys().filter(|path| staged.get(path).is_some()) {
            entries.entry(path.clone()).or_insert(None);
        }
        entries
    }

    fn record(&mut self, path: RelPath, stat: Option<Stat>, staged: Option<Entry>, verdict: Verdict) {
        let is_or_was_folder = staged == Some(Entry::Dir) || stat.is_some_and(|stat| stat.is_dir());
        if is_or_was_folder && !matches!(verdict, Verdict::NewFolder | Verdict::ParentOnly) {
            self.closed.insert(path.clone());
        }
        if staged.is_none()
            && let Some(stat) = stat
        {
            self.note_unstaged(path.clone(), stat);
        }
        match verdict {
            Verdict::Fetch(stat) => {
                self.out.files.insert(path, stat);
            }
            Verdict::LeaveOut(reason) => {
                self.out.saved.left_out.insert(path, reason);
            }
            Verdict::NewFolder => self.out.folders.push(path),
            Verdict::Removed => self.out.removed.push(path),
            Verdict::ParentOnly | Verdict::ListFirst | Verdict::Unreported => {}
        }
    }

    fn note_unstaged(&mut self, path: RelPath, stat: Stat) {
        let found = if self.closed.contains(&path) {
            Foreign::Unopened
        } else if stat.is_dir() {
            Foreign::Folder
        } else {
            Foreign::File(stat.stamp())
        };
        self.out.unstaged.insert(path, found);
    }

    fn judge(&mut self, path: &RelPath, stat: Option<Stat>, staged: Option<Entry>) -> Verdict {
        if let Some(verdict) = self.judge_without_rules(path, stat, staged) {
            return verdict;
        }
        let is_dir = stat.is_some_and(|stat| stat.is_dir());
        let is_foreign = self.intake.baseline.details.foreign.contains_key(path);
        let leave_out = |reason| if is_foreign { Verdict::Unreported } else { Verdict::LeaveOut(reason) };
        let in_scope = staged.is_some() || self.is_wanted(path, is_dir);
        let leads_to_included = !in_scope && is_dir && self.rules()[0].includes_below(path);
        if !in_scope && !leads_to_included {
            return leave_out(SkipReason::Ignored);
        }
        if let Some(reason) = self.known.withheld.get(path) {
            return leave_out(*reason);
        }
        let Some(stat) = stat else { return Verdict::Removed };
        match stat.file_type() {
            FileType::Special => Verdict::LeaveOut(SkipReason::SpecialFile),
            FileType::File | FileType::Link => Verdict::Fetch(stat),
            FileType::Dir if !self.known.opened.contains(path) => Verdict::ListFirst,
            FileType::Dir if leads_to_included || is_foreign => Verdict::ParentOnly,
            FileType::Dir => Verdict::NewFolder,
        }
    }

    /// The verdict on a path that stays behind whatever the ignore rules say.
    fn judge_without_rules(&self, path: &RelPath, stat: Option<Stat>, staged: Option<Entry>) -> Option<Verdict> {
        let details = &self.intake.baseline.details;
        if path.name() == b".git" || path.as_bytes() == SANDBOX_MARKER.as_bytes() || self.worktrees.contains(path) {
            return Some(Verdict::Unreported);
        }
        if staged.is_none() && details.copied_in.contains(path) {
            return Some(Verdict::Unreported);
        }
        if is_reserved(path.name()) || details.private.contains(path) {
            return Some(Verdict::LeaveOut(SkipReason::ReservedName));
        }
        if self.intake.skips(path) {
            return Some(Verdict::LeaveOut(SkipReason::Requested));
        }
        if staged.is_none() && details.is_opaque(path) && !self.is_committed(path) {
            return Some(Verdict::Unreported);
        }
        // A file that was in the sandbox before staging is reported only if it has changed since.
        let Some(Foreign::File(old_stamp)) = details.foreign.get(path) else { return None };
        let is_unchanged = stat.is_some_and(|stat| !stat.is_dir() && stat.stamp() == *old_stamp);
        Some(if is_unchanged { Verdict::Unreported } else { Verdict::LeaveOut(SkipReason::Preexisting) })
    }

    fn is_committed(&self, path: &RelPath) -> bool {
        self.committed.contains_key(path) || beneath(&self.committed, path).next().is_some()
    }

    /// Whether a path that was not staged is in scope.
    fn is_wanted(&mut self, path: &RelPath, is_dir: bool) -> bool {
        if path.is_root() || self.is_committed(path) {
            return true;
        }
        let above = self.standing(&path.parent());
        !self.judge_by_rules(above, path, is_dir).contains(&Standing::Ignored)
    }

    /// A folder's standing under both sets of rules. It is kept, since judging from the root is costly in a deep tree.
    fn standing(&mut self, folder: &RelPath) -> [Standing; 2] {
        let mut unknown = Vec::new();
        let mut folder = folder.clone();
        while !folder.is_root() && !self.standings.contains_key(&folder) {
            let parent = folder.parent();
            unknown.push(std::mem::replace(&mut folder, parent));
        }
        let mut standing = self.standings.get(&folder).copied().unwrap_or([Standing::InScope; 2]);
        for folder in unknown.into_iter().rev() {
            standing = self.judge_by_rules(standing, &folder, true);
            self.standings.insert(folder, standing);
        }
        standing
    }

    fn judge_by_rules(&mut self, above: [Standing; 2], path: &RelPath, is_dir: bool) -> [Standing; 2] {
        let rules = self.rules();
        [0, 1].map(|side| rules[side].judge(above[side], path, is_dir))
    }

    fn rules(&mut self) -> &[Rules; 2] {
        self.rules.get_or_insert_with(|| {
            let baseline = self.intake.baseline;
            let mut present = baseline.details.rules.clone();
            present.files.extend(baseline.details.newer_rules.clone());
            present.files.retain(|path, _| baseline.tree.get(path).is_some() && !self.known.entries.contains_key(path));
            present.files.extend(self.out.saved.rule_files.clone());
            present.caches.extend(self.caches.iter().cloned());
            present.outer.append(&mut self.excludes);
            [Rules::new(baseline.details.rules.clone()), Rules::new(present)]
        })
    }
}

/// Whether `findings` show no deletion, file or link at `path` or on the way to it.
fn is_real_folder(findings: &Findings, path: &RelPath) -> bool {
    let is_folder = |path: &RelPath| match findings.entries.get(path) {
        Some(stat) => stat.is_some_and(|stat| stat.is_dir()),
        None => true,
    };
    path.ancestors().all(|folder| is_folder(&folder)) && is_folder(path)
}

/// What to do with one of the sandbox's paths.
enum Verdict {
    /// A file or link whose content is needed.
    Fetch(Stat),
    NewFolder,
    /// A folder that comes only if something in it does.
    ParentOnly,
    /// A folder that must be listed before it can be judged.
    ListFirst,
    Removed,
    /// It stays behind, and the report says why.
    LeaveOut(SkipReason),
    /// It stays behind, and the report does not mention it.
    Unreported,
}
