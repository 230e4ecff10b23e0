//! Deciding which of the sandbox's paths are in scope, asking for more until all are decided.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::take;

use super::{Ask, Findings, IdentityEvidence, Intake, Source};
use crate::error::{Error, Reason, Result, Step};
use crate::scan::{CACHE_TAG, Outer, Rules, Standing, is_rule_file};
use crate::store::{Foreign, History, Saved};
use crate::tree::{Entry, FileType, RelPath, SANDBOX_MARKER, SkipReason, Stat, Time, beneath, is_reserved};

/// What differs from the baseline, before any content is read.
pub(crate) struct Sifted {
    /// Holds the repositories, rule files and omissions so far.
    pub(super) saved: Saved,
    pub(super) files: BTreeMap<RelPath, Stat>,
    pub(super) folders: Vec<RelPath>,
    pub(super) removed: Vec<RelPath>,
    pub(super) start: Time,
    pub(crate) evidence: IdentityEvidence,
    /// Every path met that is not staged, in scope or not.
    pub(crate) unstaged: BTreeMap<RelPath, Foreign>,
}

struct ScopeFilter<'a> {
    intake: &'a Intake<'a>,
    out: Sifted,
    /// The rules at staging and the sandbox's present ones. Either can leave a new path out.
    rules: Option<[Rules; 2]>,
    standings: HashMap<RelPath, [Standing; 2]>,
    known: Findings,
    /// Paths below which nothing is considered.
    closed: HashSet<RelPath>,
    /// What the sandbox's new commits add.
    committed: BTreeMap<RelPath, ()>,
    asked: BTreeSet<RelPath>,
    caches: BTreeSet<RelPath>,
    excludes: BTreeMap<RelPath, Vec<Outer>>,
}

impl Intake<'_> {
    pub(crate) fn sift(&self, source: &mut dyn Source) -> Result<Sifted> {
        self.make_folder()?;
        let details = &self.baseline.details;
        let repos =
            details.repos.keys().filter(|path| self.exports(path)).map(|path| (path.clone(), self.wanted(path)));
        let differences = details.listing.iter().flat_map(|listing| &listing.differences);
        let rule_files = differences
            .filter(|(path, stat)| stat.is_some() && is_rule_file(path.name()))
            .map(|(path, _)| path.clone());
        let ask = Ask { repos: repos.collect(), rule_files: rule_files.collect(), ..Ask::default() };
        let survey = source.survey(self.baseline, &ask)?;
        let saved = Saved { listing: survey.listing, epoch: survey.epoch, ..Saved::default() };
        let (files, folders, removed, unstaged) = Default::default();
        let (standings, known, closed, committed, caches, excludes) = Default::default();
        let out = Sifted { saved, files, folders, removed, start: survey.start, evidence: survey.evidence, unstaged };
        let asked = details
            .repos
            .keys()
            .cloned()
            .chain(self.bundle.map(|_| RelPath::ROOT))
            .map(|path| path.join(".git"))
            .collect();
        let mut filter = ScopeFilter {
            intake: self,
            out,
            rules: None,
            standings,
            known,
            closed,
            committed,
            asked,
            caches,
            excludes,
        };
        let mut findings = survey.findings;
        findings.repos.extend(self.bundle.map(|file| (RelPath::ROOT, self.given(file))));
        loop {
            self.control.check()?;
            filter.learn(findings, source)?;
            let mut ask = filter.prerequisites();
            if ask.is_empty() {
                ask = filter.decide()?;
            }
            if ask.is_empty() {
                return Ok(filter.out);
            }
            findings = source.explore(&ask)?;
            if let Some(folder) =
                ask.folders.iter().find(|f| !findings.opened.contains(*f) && !findings.withheld.contains_key(*f))
            {
                if self.on_changing_file == super::OnChangingFile::Fail {
                    let message = format!(
                        "{folder} changed in the sandbox while it was being listed; stop what is writing to it"
                    );
                    return Err(Error::new(Reason::StillChanging, message).at(Step::WorkspaceTransfer));
                }
                let lost: Vec<_> = ask.folders.into_iter().filter(|folder| !findings.opened.contains(folder)).collect();
                lost.into_iter()
                    .for_each(|folder| _ = findings.withheld.entry(folder).or_insert(SkipReason::StillChanging));
            }
        }
    }

    fn exports(&self, repo: &RelPath) -> bool {
        let replaced = repo.is_root() && self.bundle.is_some();
        self.history != History::None && !replaced && !self.skips(repo)
    }

    fn skips(&self, path: &RelPath) -> bool {
        self.skip.iter().any(|skipped| path.starts_with(skipped))
    }
}

impl ScopeFilter<'_> {
    fn learn(&mut self, mut findings: Findings, source: &mut dyn Source) -> Result<()> {
        if findings.withheld.contains_key(&RelPath::ROOT) {
            let message = "the sandbox's folder cannot be read; fix its permissions";
            return Err(Error::new(Reason::SandboxFailed, message).at(Step::WorkspaceTransfer));
        }
        for (path, export) in take(&mut findings.repos) {
            // A repository whose folder is gone is not missed, and one behind a link is not the staged one.
            let is_folder =
                |path: &RelPath| findings.entries.get(path).is_none_or(|stat| stat.is_some_and(|stat| stat.is_dir()));
            if path.ancestors().all(|folder| is_folder(&folder)) && is_folder(&path) {
                let imported = self.intake.import(&path, export, source, &mut self.out.saved)?;
                self.committed.extend(imported.committed.into_iter().map(|path| (path, ())));
                if let Some(text) = imported.exclude {
                    let outer = vec![Outer { way_down: RelPath::ROOT, text }];
                    self.rules.iter_mut().for_each(|[_, present]| present.add_outer(path.clone(), outer.clone()));
                    self.excludes.insert(path, outer);
                    self.standings.clear();
                }
            }
        }
        let tags = findings.entries.iter().filter(|(path, stat)| stat.is_some() && path.name() == CACHE_TAG);
        for folder in tags.map(|(path, _)| path.parent()).filter(|folder| !folder.is_root()) {
            self.rules.iter_mut().for_each(|[_, present]| present.add_cache(folder.clone()));
            self.caches.insert(folder);
            self.standings.clear();
        }
        for (path, text) in &findings.rule_files {
            self.rules.iter_mut().for_each(|[_, present]| present.add_file(path.clone(), text.clone()));
        }
        if !findings.rule_files.is_empty() {
            self.standings.clear();
        }
        self.out.saved.rule_files.append(&mut findings.rule_files);
        self.known.entries.append(&mut findings.entries);
        self.known.opened.append(&mut findings.opened);
        self.known.withheld.append(&mut findings.withheld);
        Ok(())
    }

    /// The rule files and new repositories that must be known before the waiting paths can be judged.
    fn prerequisites(&mut self) -> Ask {
        let mut ask = Ask::default();
        let telling = self.known.entries.iter().filter(|(path, _)| is_rule_file(path.name()) || path.name() == b".git");
        let telling: Vec<_> = telling.filter_map(|(path, stat)| Some((path.clone(), (*stat)?))).collect();
        for (path, stat) in telling {
            if self.out.saved.rule_files.contains_key(&path) || !self.asked.insert(path.clone()) {
                continue;
            }
            let folder = path.parent();
            if is_rule_file(path.name()) {
                ask.rule_files.extend((stat.file_type() == FileType::File).then_some(path));
            } else if !self.intake.baseline.details.foreign.contains_key(&path) && self.is_wanted(&folder, true) {
                let is_private = self.intake.baseline.details.private.iter().any(|private| folder.starts_with(private));
                if self.intake.exports(&folder) && !folder.names().any(is_reserved) && !is_private {
                    ask.repos.push((folder.clone(), self.intake.wanted(&folder)));
                } else {
                    self.out.saved.left_out.insert(path, SkipReason::ReservedName);
                }
            }
        }
        ask
    }

    /// Judges the waiting paths. Gives the folders that must be listed before the rest can be.
    fn decide(&mut self) -> Result<Ask> {
        let baseline = self.intake.baseline;
        let mut ask = Ask::default();
        // The rules depend on which staged rule files are gone, so they are built while that is in view.
        if self.known.entries.keys().any(|path| baseline.tree.get(path).is_none() && !is_reserved(path.name())) {
            self.rules();
        }
        let mut entries = take(&mut self.known.entries);
        for path in self.known.withheld.keys().filter(|path| baseline.tree.get(path).is_some()) {
            entries.entry(path.clone()).or_insert(None);
        }
        for (path, stat) in entries {
            if !self.closed.is_empty() && path.ancestors().any(|folder| self.closed.contains(&folder)) {
                continue;
            }
            let staged = baseline.tree.entry(&path);
            match self.judge(&path, stat, staged) {
                Verdict::Open => {
                    ask.folders.push(path.clone());
                    self.known.entries.insert(path, stat);
                    continue;
                }
                Verdict::Folder => self.out.folders.push(path.clone()),
                Verdict::Passage => {}
                verdict => {
                    if staged == Some(Entry::Dir) || stat.is_some_and(|stat| stat.is_dir()) {
                        self.closed.insert(path.clone());
                    }
                    match verdict {
                        Verdict::Take(stat) => _ = self.out.files.insert(path.clone(), stat),
                        Verdict::Removed => self.out.removed.push(path.clone()),
                        Verdict::Leave(reason) => _ = self.out.saved.left_out.insert(path.clone(), reason),
                        _ => {}
                    }
                }
            }
            if let (None, Some(stat)) = (staged, stat) {
                let found = match stat.file_type() {
                    _ if self.closed.contains(&path) => Foreign::Unopened,
                    FileType::Dir => Foreign::Folder,
                    _ => Foreign::File(stat.stamp()),
                };
                self.out.unstaged.insert(path, found);
            }
        }
        self.known.withheld.clear();
        if !ask.folders.is_empty() {
            ask.stop_names = self.rules().iter().flat_map(Rules::likely_ignored_names).collect();
        }
        Ok(ask)
    }

    fn judge(&mut self, path: &RelPath, stat: Option<Stat>, staged: Option<Entry>) -> Verdict {
        let is_dir = stat.is_some_and(|stat| stat.is_dir());
        let details = &self.intake.baseline.details;
        let foreign = details.foreign.get(path).copied();
        match path.name() {
            b".git" => return Verdict::Silent,
            _ if path.as_bytes() == SANDBOX_MARKER.as_bytes() => return Verdict::Silent,
            name if is_reserved(name) || details.private.contains(path) => {
                return Verdict::Leave(SkipReason::ReservedName);
            }
            _ if self.intake.skips(path) => return Verdict::Leave(SkipReason::Requested),
            _ if foreign.is_some() && !is_dir && stat.map(|stat| Foreign::File(stat.stamp())) == foreign => {
                return Verdict::Silent;
            }
            _ if staged.is_none() && details.is_opaque(path) && !self.is_committed(path) => return Verdict::Silent,
            _ if matches!(foreign, Some(Foreign::File(_))) => {
                return Verdict::Leave(SkipReason::Preexisting);
            }
            _ => {}
        }
        let in_scope = staged.is_some() || self.is_wanted(path, is_dir);
        let is_passage = !in_scope && is_dir && self.rules()[0].includes_below(path);
        match (self.known.withheld.get(path), stat) {
            _ if !in_scope && !is_passage && foreign.is_some() => Verdict::Silent,
            _ if !in_scope && !is_passage => Verdict::Leave(SkipReason::Ignored),
            (Some(_), _) if foreign.is_some() => Verdict::Silent,
            (Some(reason), _) => Verdict::Leave(*reason),
            (None, None) => Verdict::Removed,
            (None, Some(stat)) => match stat.file_type() {
                FileType::Special => Verdict::Leave(SkipReason::SpecialFile),
                FileType::File | FileType::Link => Verdict::Take(stat),
                FileType::Dir if !self.known.opened.contains(path) => Verdict::Open,
                FileType::Dir if is_passage || foreign.is_some() => Verdict::Passage,
                FileType::Dir => Verdict::Folder,
            },
        }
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
        let (mut unknown, mut folder) = (Vec::new(), folder.clone());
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

enum Verdict {
    /// A file or link whose content is needed.
    Take(Stat),
    /// A new folder.
    Folder,
    /// A folder that comes only if something in it does.
    Passage,
    /// A folder that must be listed first.
    Open,
    Removed,
    Leave(SkipReason),
    Silent,
}
