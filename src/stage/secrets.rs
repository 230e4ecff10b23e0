//! Keeping the host's ignored bytes at home, whatever the sandbox did to make them pass for ordinary files.
//!
//! The walk of the host offers every path that is tracked, that is in the baseline or that today's rules admit. A
//! sandbox can bring about each of those, so what the walk offers is judged once more here.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;

use super::difference::Difference;
use super::repos::HostRepos;
use crate::disk::Root;
use crate::error::Result;
use crate::job::Job;
use crate::report::{HistoryKind, Warning, WarningKind, some_of};
use crate::scan::{RuleTexts, Rules, Standing};
use crate::store::{Baseline, RunRecord, ScopeNotes};
use crate::tree::{Entry, RelPath, Stat, beneath};

/// Adds to the run's notes what the sandbox that `baseline` describes has done to the scope.
pub(super) fn take_notes(job: &Job, baseline: &Baseline) -> Result<ScopeNotes> {
    let stored = job.dir.scope_notes()?;
    let mut notes = stored.clone();
    let details = &baseline.details;
    notes.introduced.extend(details.contested.iter().cloned());
    if has_loosened_rules(baseline) && !notes.former_rules.contains(&details.rules) {
        notes.former_rules.push(details.rules.clone());
    }
    if notes != stored {
        job.dir.write_scope_notes(&notes)?;
    }
    Ok(notes)
}

/// As [`take_notes`], before a clean sandbox takes the place of this one, and its baseline is dropped.
pub(super) fn take_last_notes(job: &Job, baseline: &Baseline) -> Result<()> {
    let mut notes = take_notes(job, baseline)?;
    let rules = AllRules::new(&baseline.details.rules, &notes);
    notes.last_rules = baseline.details.rules.clone();
    notes.held.clear();
    for (path, record) in baseline.tree.descendants(&RelPath::ROOT) {
        if record.entry != Entry::Dir && rules.ignore(&path, false) {
            notes.held.insert(path, record.entry);
        }
    }
    job.dir.write_scope_notes(&notes)
}

/// Whether the sandbox changed a rule file other than by adding rules, or made a repository, which rules do not enter.
fn has_loosened_rules(baseline: &Baseline) -> bool {
    let details = &baseline.details;
    let old_text = |path| details.rules.files.get(path).map_or(&[][..], Vec::as_slice);
    let is_new_repo = |folder: &RelPath| !folder.is_root() && !details.rules.outer.contains_key(folder);
    details.newer_rules.iter().any(|(path, text)| !only_adds_rules(old_text(path), text))
        || details.repos.keys().any(is_new_repo)
}

fn only_adds_rules(old: &[u8], new: &[u8]) -> bool {
    let mut old_lines = old.lines().peekable();
    for line in new.lines() {
        let is_new = old_lines.next_if_eq(&line).is_none();
        if is_new && line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).starts_with(b"!") {
            return false;
        }
    }
    old_lines.next().is_none()
}

/// Some rules, together with those that the sandbox loosened.
pub(super) struct AllRules(Vec<Rules>);

impl AllRules {
    pub(super) fn new(rules: &RuleTexts, notes: &ScopeNotes) -> Self {
        Self([rules].into_iter().chain(&notes.former_rules).cloned().map(Rules::new).collect())
    }

    pub(super) fn ignore(&self, path: &RelPath, is_dir: bool) -> bool {
        self.0.iter().any(|rules| rules.standing_within_repository(path, is_dir) == Standing::Ignored)
    }

    fn include_below(&self, folder: &RelPath) -> bool {
        self.0.iter().any(|rules| rules.includes_below(folder))
    }
}

/// Whether anything of the sandbox's may have reached the host.
pub(super) fn has_had_result(record: &RunRecord) -> bool {
    record.history.iter().any(|row| matches!(row.kind, HistoryKind::Restored | HistoryKind::Resolved))
}

/// The ignored files that may travel only with a content that is no secret, each with those contents.
#[derive(Default)]
pub(super) struct Secrets(BTreeMap<RelPath, Vec<Entry>>);

impl Secrets {
    pub(super) fn covers(&self, path: &RelPath) -> bool {
        self.0.contains_key(path)
    }

    pub(super) fn admits(&self, path: &RelPath, entry: Entry) -> bool {
        self.0.get(path).is_none_or(|known| known.iter().any(|known| known.content() == entry.content()))
    }

    /// The paths that the host tracks or the sandbox has, and that the next refresh must therefore doubt as well.
    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }
}

/// Judges what a walk of the host offers to a sandbox that was filled before.
pub(super) struct SecretFinder<'a> {
    pub(super) root: &'a Root,
    pub(super) rules: AllRules,
    pub(super) notes: &'a ScopeNotes,
    pub(super) old: &'a Baseline,
    pub(super) repos: &'a HostRepos<'a>,
    /// Whether only the host has had a say in what it tracks.
    pub(super) trusts_index: bool,
}

impl SecretFinder<'_> {
    /// Takes out of `difference` what stays home whatever it holds, and gives those paths too.
    pub(super) fn sift(&self, difference: &mut Difference) -> (Secrets, Vec<RelPath>) {
        let mut kept_home = Vec::new();
        let mut closed = HashSet::new();
        let is_closed = |closed: &HashSet<RelPath>, path: &RelPath| {
            !closed.is_empty() && path.ancestors().any(|folder| closed.contains(&folder))
        };
        difference.folders.retain(|(path, _)| {
            if is_closed(&closed, path) {
                return false;
            }
            let stays = self.is_secret_folder(path);
            if stays {
                closed.insert(path.clone());
                kept_home.push(path.clone());
            }
            !stays
        });
        let mut secrets = Secrets::default();
        difference.files.retain(|(path, stat)| {
            if is_closed(&closed, path) {
                return false;
            }
            if !self.rules.ignore(path, false) || self.is_tracked_by_host(path) {
                return true;
            }
            let known = self.known_contents(path);
            let is_superseded = self.is_superseded(path, stat, &known);
            if is_superseded {
                difference.gone.push(path.clone());
            }
            if known.is_empty() || is_superseded {
                kept_home.push(path.clone());
                return false;
            }
            secrets.0.insert(path.clone(), known);
            true
        });
        difference.gone.sort();
        (secrets, kept_home)
    }

    /// Whether the sandbox added a file here, and the host has an untracked one of its own instead.
    fn is_superseded(&self, path: &RelPath, stat: &Stat, known: &[Entry]) -> bool {
        let is_other = |entry: Entry| known.iter().all(|known| known.content() != entry.content());
        self.notes.introduced.contains(path)
            && self.old.tree.entry(path).is_some_and(|entry| entry != Entry::Dir)
            && !self.repos.is_in_index(path, false)
            && self.root.entry(path, stat).is_ok_and(|entry| entry.is_some_and(is_other))
    }

    fn is_secret_folder(&self, path: &RelPath) -> bool {
        self.rules.ignore(path, true)
            && !self.rules.include_below(path)
            && !self.repos.is_in_index(path, true)
            && beneath(&self.notes.held, path).next().is_none()
    }

    /// Whether the file is tracked, and travelled before the sandbox could have had a say in that.
    fn is_tracked_by_host(&self, path: &RelPath) -> bool {
        let has_travelled =
            self.old.tree.entry(path).is_some_and(|entry| entry != Entry::Dir) || self.notes.held.contains_key(path);
        let is_hosts_choice = self.trusts_index || (has_travelled && !self.notes.introduced.contains(path));
        is_hosts_choice && self.repos.is_in_index(path, false)
    }

    /// What the sandbox has or had at `path`, and what the host's index gives it anyway.
    fn known_contents(&self, path: &RelPath) -> Vec<Entry> {
        let known = [self.old.tree.entry(path), self.notes.held.get(path).copied(), self.repos.index_entry(path)];
        known.into_iter().flatten().filter(|entry| entry.content().is_some()).collect()
    }
}

pub(super) fn warning(kept_home: &[RelPath]) -> Option<Warning> {
    if kept_home.is_empty() {
        return None;
    }
    let message = format!(
        "Ignored, and so not sent to the sandbox: {}. To send such a file, `git add -f` it, or stage a run with --include.",
        some_of(kept_home)
    );
    Some(Warning { kind: WarningKind::IgnoredNotSent, message })
}

#[cfg(test)]
mod tests {
    use super::only_adds_rules;

    #[test]
    fn only_new_positive_lines_keep_rules_as_strict() {
        for (new, is_as_strict) in
            [("x\na\n!b\ny", true), ("a\n", false), ("!b\na\n", false), ("a\n!b\n!a\n", false), ("", false)]
        {
            assert_eq!(only_adds_rules(b"a\n!b\n", new.as_bytes()), is_as_strict, "{new:?}");
        }
    }
}
