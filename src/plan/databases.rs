//! A database and its logs are one thing: a log only fits the version of the main file that it was written beside.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use super::Contents;
use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::merge::{Choices, ConflictKind, PathConflict, Plan, Policy, Sides, file};
use crate::tree::{Blobs, Change, Entry, FileType, RelPath};

const LOGS: [&str; 2] = ["-wal", "-journal"];
/// The main file, its logs, and the index of its write-ahead log.
const MEMBERS: [&str; 4] = ["", "-wal", "-journal", "-shm"];
/// SQLite retires a journal that it keeps by zeroing this many bytes.
const HEADER: u64 = 28;

fn with_suffix(path: &RelPath, suffix: &str) -> RelPath {
    path.parent().join([path.name(), suffix.as_bytes()].concat())
}

/// The main file that `path` is a log of, or else `path` itself.
fn main_file(path: &RelPath) -> RelPath {
    let stem = LOGS.iter().find_map(|suffix| path.as_bytes().strip_suffix(suffix.as_bytes()));
    stem.and_then(|stem| RelPath::new(stem).ok()).filter(|main| !main.is_root()).unwrap_or_else(|| path.clone())
}

/// The first bytes of a regular file on the host. Anything else has none.
fn header(root: &Root, path: &RelPath) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // A folder that cannot be searched holds no log that a write could reach either.
    if root.stat(path).ok().flatten().is_some_and(|stat| stat.file_type() == FileType::File) {
        let read = root.open(path).and_then(|(file, _)| file.take(HEADER).read_to_end(&mut bytes));
        read.doing("read", path.as_path())?;
    }
    Ok(bytes)
}

/// Whether `log` is the start of a log of `main` that holds data. Two texts such as `a` and `a-journal` are no database.
fn holds_data(root: &Root, main: &RelPath, log: &[u8]) -> Result<bool> {
    if log.iter().all(|byte| *byte == 0) {
        return Ok(false);
    }
    let mut extensions = main.name().split(|byte| *byte == b'.').skip(1);
    let is_named_so = extensions.any(|extension| extension.starts_with(b"db") || extension.starts_with(b"sqlite"));
    Ok(is_named_so || log.contains(&0) || header(root, main)?.contains(&0))
}

/// The logs of `main` that hold data on the host.
pub(crate) fn live_logs(root: &Root, main: &RelPath) -> Result<Vec<RelPath>> {
    let mut logs = Vec::new();
    for log in LOGS.map(|suffix| with_suffix(main, suffix)) {
        if holds_data(root, main, &header(root, &log)?)? {
            logs.push(log);
        }
    }
    Ok(logs)
}

pub(super) struct Databases<'a> {
    pub(super) root: &'a Root,
    pub(super) sides: &'a dyn Sides,
    pub(super) contents: &'a Contents<'a>,
    pub(super) choices: &'a Choices,
}

/// One file of a database.
struct Member {
    suffix: &'static str,
    path: RelPath,
    base: Option<Entry>,
    host: Option<Entry>,
    sandbox: Option<Entry>,
}

impl Databases<'_> {
    /// Decides each database in conflict as a whole, and rewrites the sandbox's `changes` to match.
    pub(super) fn settle(&self, changes: &mut Vec<Change>) -> Result<Vec<PathConflict>> {
        let files = changes.iter().filter(|change| file(change.old) != file(change.new));
        let changed: BTreeMap<_, _> = files.map(|change| (change.path.clone(), change.new)).collect();
        let mut conflicts = Vec::new();
        let mains = Vec::from_iter(changed.keys().map(main_file).collect::<BTreeSet<_>>());
        let root = self.root;
        let logs = root.disk().map_files(&mains, |main| live_logs(root, main))?;
        for (main, logs) in mains.into_iter().zip(logs) {
            let has_live_log = !logs.is_empty();
            if !has_live_log && !self.has_log_in_sandbox(&main, &changed)? {
                continue;
            }
            let members = self.members(&main, &changed)?;
            let has_host_changed = members.iter().any(|member| member.host != member.base);
            let differ = members.iter().any(|member| member.host != member.sandbox);
            if differ && (has_live_log || has_host_changed) {
                changes.retain(|change| members.iter().all(|member| member.path != change.path));
                conflicts.push(self.conflict(&main));
                changes.extend(self.decide(&main, &members)?);
            }
        }
        Ok(conflicts)
    }

    /// Deals with the sandbox's edits that followed the host's rename of a database, and only there met a log.
    pub(super) fn settle_renamed(&self, plan: &mut Plan, changes: &[Change]) -> Result<()> {
        let named: BTreeSet<_> = changes.iter().map(|change| &change.path).collect();
        for change in std::mem::take(&mut plan.changes) {
            let is_carried = file(change.old).is_some() && !named.contains(&change.path);
            if !is_carried || live_logs(self.root, &change.path)?.is_empty() {
                plan.changes.push(change);
                continue;
            }
            plan.conflicts.push(self.conflict(&change.path));
            let changed = BTreeMap::from([(change.path.clone(), change.new)]);
            plan.changes.extend(self.decide(&change.path, &self.members(&change.path, &changed)?)?);
        }
        plan.changes.sort_by(|a, b| a.path.cmp(&b.path));
        plan.changes.dedup();
        Ok(())
    }

    fn conflict(&self, main: &RelPath) -> PathConflict {
        PathConflict { path: main.clone(), kind: ConflictKind::Database, policy: self.choices.policy_for(main) }
    }

    fn has_log_in_sandbox(&self, main: &RelPath, changed: &BTreeMap<RelPath, Option<Entry>>) -> Result<bool> {
        for log in LOGS.map(|suffix| with_suffix(main, suffix)) {
            let Some(digest) = self.in_sandbox(&log, changed)?.and_then(Entry::content) else { continue };
            let mut start = Vec::new();
            if let Some(blob) = self.contents.arriving.open(digest).doing("read", log.as_path())? {
                blob.bytes.take(HEADER).read_to_end(&mut start).doing("read", log.as_path())?;
            }
            if holds_data(self.root, main, &start)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn in_sandbox(&self, path: &RelPath, changed: &BTreeMap<RelPath, Option<Entry>>) -> Result<Option<Entry>> {
        changed.get(path).map_or_else(|| self.sides.base(path), |entry| Ok(*entry)).map(file)
    }

    fn members(&self, main: &RelPath, changed: &BTreeMap<RelPath, Option<Entry>>) -> Result<Vec<Member>> {
        let member = |suffix| {
            let path = with_suffix(main, suffix);
            let base = file(self.sides.base(&path)?);
            let host = file(self.sides.host(&path)?);
            Ok(Member { suffix, base, host, sandbox: self.in_sandbox(&path, changed)?, path })
        };
        MEMBERS.into_iter().map(member).collect()
    }

    /// The changes to the host. Where the sandbox's version cannot be had whole, it never replaces the host's.
    fn decide(&self, main: &RelPath, members: &[Member]) -> Result<Vec<Change>> {
        let policy = self.choices.policy_for(main);
        if policy == Policy::Host {
            return Ok(Vec::new());
        }
        let mut at_hand = Vec::new();
        for member in members {
            if self.provide(member)? {
                at_hand.push(member);
            }
        }
        let mut changes = Vec::new();
        if policy == Policy::Sandbox && at_hand.len() == members.len() {
            for member in members {
                changes.push(Change { path: member.path.clone(), old: member.host, new: member.sandbox });
            }
        } else {
            let beside = self.free_name(main)?;
            for member in at_hand {
                changes.push(Change { path: with_suffix(&beside, member.suffix), old: None, new: member.sandbox });
            }
        }
        changes.retain(|change| change.old != change.new);
        Ok(changes)
    }

    /// Makes the sandbox's version available to the apply, if it can be had. The result lacks an unchanged one.
    fn provide(&self, member: &Member) -> Result<bool> {
        let Some(digest) = member.sandbox.and_then(Entry::content) else { return Ok(true) };
        if self.contents.arriving.open(digest).doing("read", member.path.as_path())?.is_some() {
            return Ok(true);
        }
        self.contents.keep_found(&member.path, digest)
    }

    /// A name beside `main` under which no file of a database exists.
    fn free_name(&self, main: &RelPath) -> Result<RelPath> {
        let mut name = with_suffix(main, &self.choices.beside);
        let mut count = 1u64;
        while self.is_taken(&name)? {
            count += 1;
            name = with_suffix(main, &format!("{}-{count}", self.choices.beside));
        }
        Ok(name)
    }

    fn is_taken(&self, main: &RelPath) -> Result<bool> {
        for suffix in MEMBERS {
            if self.sides.host(&with_suffix(main, suffix))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
