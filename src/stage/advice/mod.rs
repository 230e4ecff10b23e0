//! What a staging tells of the things that the sandbox's programs will miss.

mod links;
mod venv;

use std::collections::BTreeSet;

use super::repos::{HostRepos, enclosing_repository};
use super::source::StagedFiles;
use crate::error::Result;
use crate::job::Job;
use crate::report::{Warning, WarningKind, WorkspacePath, some_of};
use crate::scan::{Copies, CopyRules, Rules, Standing, Walk};
use crate::store::{Baseline, History, RunRecord};
use crate::tree::RelPath;

/// What the scan of the host found.
#[derive(Clone, Copy)]
pub(super) struct Scanned<'a> {
    pub(super) record: &'a RunRecord,
    pub(super) walk: &'a Walk,
    pub(super) repos: &'a HostRepos<'a>,
    pub(super) source: &'a StagedFiles<'a>,
    pub(super) copies: &'a Copies,
}

pub(super) struct Advice<'a> {
    pub(super) scanned: Scanned<'a>,
    pub(super) old: &'a Baseline,
    pub(super) new: &'a Baseline,
    /// Whether the sandbox is new. A refresh does not repeat what has been said.
    pub(super) is_first: bool,
}

impl Advice<'_> {
    /// The ignored folders and `.env` files that were not sent, outermost first. Nobody misses what they excluded.
    pub(super) fn stayed_home(&self) -> Vec<WorkspacePath> {
        let Scanned { walk, copies, repos, .. } = self.scanned;
        let is_there = |path: &RelPath| {
            let has_own = self.new.details.foreign.contains_key(path) || self.new.tree.get(path).is_some();
            has_own || copies.tops.contains(path)
        };
        let mut missed = BTreeSet::new();
        for (path, stat) in walk.ignored.iter().filter(|(path, _)| !is_by_product(path) && !is_there(path)) {
            let hollow = path.ancestors().find(|folder| walk.hollow.contains(folder) && !is_there(folder));
            let itself = (stat.is_dir() || path.name().starts_with(b".env")).then(|| path.clone());
            missed.extend(
                hollow.or(itself).filter(|top| !is_by_product(top) && !repos.copy_rules.excludes(path, stat.is_dir())),
            );
        }
        let mut missed = Vec::from_iter(missed);
        // Other hidden folders mostly belong to editors and the like.
        let is_minor = |name: &[u8]| name.starts_with(b".") && name != b".venv" && !name.starts_with(b".env");
        missed.sort_by_key(|path| (path.names().count(), is_minor(path.name()), path.name().starts_with(b".env")));
        missed.iter().map(WorkspacePath::of).collect()
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::from_iter(self.warn_of_dangling_links());
        if self.is_first {
            let all =
                [self.warn_of_subfolder(), self.warn_of_two_way_paths(), self.warn_of_venv(), self.warn_of_rules()];
            warnings.extend(all.into_iter().flatten());
        }
        warnings
    }

    /// A workspace inside a repository gets none of its history.
    fn warn_of_subfolder(&self) -> Option<Warning> {
        let record = self.scanned.record;
        if !record.history.is_empty() || record.scope.history == History::None {
            return None;
        }
        enclosing_repository(&record.workspace)?;
        let cause = "The workspace is a subfolder of a repository, so Git stays behind and only files travel.";
        let message = format!("{cause} To work with Git, pass --whole-repo; to say nothing of this, --no-git.");
        Some(Warning { kind: WarningKind::GitStaysBehind, message })
    }

    fn warn_of_two_way_paths(&self) -> Option<Warning> {
        let Scanned { record, walk, repos, .. } = self.scanned;
        if record.scope.copy_in.is_empty() {
            return None;
        }
        let named =
            walk.entries.iter().filter(|(path, stat)| repos.copy_rules.verdict(path, stat.is_dir()) == Some(true));
        let named = named.filter(|(path, _)| !self.new.details.is_copied_in(path));
        let mut untracked = named.filter(|(path, stat)| !repos.is_in_index(path, stat.is_dir())).peekable();
        untracked.peek()?;
        let rules = Rules::new(self.new.details.rules.clone());
        let unignored =
            untracked.filter(|(path, stat)| rules.standing_within_repository(path, stat.is_dir()) == Standing::InScope);
        let paths: Vec<_> = unignored.map(|(path, _)| path.clone()).collect();
        let cause =
            format!("--copy-in matches what is not ignored, so changes to it will come back: {}.", some_of(&paths));
        let message = format!("{cause} To send it one way, ignore it, or name it without a wildcard.");
        (!paths.is_empty()).then_some(Warning { kind: WarningKind::NotOneWay, message })
    }

    /// Git finds no rule in UTF-16 either, nor in lines that end in a bare carriage return, and says nothing.
    fn warn_of_rules(&self) -> Option<Warning> {
        let files = self.new.details.rules.files.iter();
        let is_garbled =
            |text: &[u8]| text.contains(&0) || (text.trim_ascii_end().contains(&b'\r') && !text.contains(&b'\n'));
        let paths: Vec<_> = files.filter(|(_, text)| is_garbled(text)).map(|(path, _)| path.clone()).collect();
        let cause =
            format!("Not UTF-8 text with LF or CRLF line ends, so its rules ignored nothing: {}.", some_of(&paths));
        let message = format!("{cause} Save it so, and stage again.");
        (!paths.is_empty()).then_some(Warning { kind: WarningKind::RulesUnreadable, message })
    }
}

/// Whether a tool makes this again by itself, as it does `__pycache__` and `.pytest_cache`.
fn is_by_product(path: &RelPath) -> bool {
    let name = path.name();
    name == b"__pycache__" || name.ends_with(b".egg-info") || (name.starts_with(b".") && name.ends_with(b"_cache"))
}

/// Names those of `patterns` by which `--copy-in` has sent the run's sandbox nothing.
pub(crate) fn warn_of_idle_patterns(job: &Job, record: &RunRecord, patterns: &[String]) -> Result<Option<Warning>> {
    let Some(number) = record.baseline.filter(|_| !patterns.is_empty()) else { return Ok(None) };
    let details = job.dir.baseline(number)?.details;
    let is_idle = |pattern: &&String| {
        let rules = CopyRules::new(std::slice::from_ref(pattern), &[], details.rules.case);
        !pattern.starts_with('!') && !details.copied_in.iter().any(|top| rules.reach(top))
    };
    let idle: Vec<_> = patterns.iter().filter(is_idle).map(String::as_str).collect();
    let message = format!(
        "--copy-in sent nothing for {}. It takes ignored paths that no --exclude covers, by their way from the \
         workspace's top, such as build/config.json.",
        idle.join(", ")
    );
    Ok((!idle.is_empty()).then_some(Warning { kind: WarningKind::NothingCopied, message }))
}
