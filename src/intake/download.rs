//! A ready-made archive, answering as a sandbox would.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::archive::{Archive, Listed};
use super::{Ask, Fetched, Findings, Health, IdentityEvidence, Intake, Source, Survey, Want};
use crate::control::{Control, random_name};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::git::Export;
use crate::limits::{Limit, Limits};
use crate::scan::is_rule_file;
use crate::store::{Baseline, Download, Marker, PackWriter, ensure_room};
use crate::tree::{Digest, Entry, Mode, RelPath, SkipReason, Stat, Time, beneath};

const ARCHIVE: &str = "the archive";

pub(crate) struct Downloaded {
    archive: Archive,
    /// Whether the caller vouches that what the archive lacks was deleted.
    is_complete: bool,
    evidence: IdentityEvidence,
    limits: Limits,
    scratch: PathBuf,
    control: Control,
    idle: Duration,
}

impl Downloaded {
    /// Reads `file` once through. Gives its size too.
    pub(crate) fn open(file: &Path, download: &Download, marker: &Marker, intake: &Intake) -> Result<(Self, u64)> {
        let Intake { baseline, limits, control, idle, .. } = *intake;
        let unopened = |error: io::Error| {
            let message = format!("cannot open the archive {}: {error}; check its path", file.display());
            Error::new(Reason::BadArchive, message).caused_by(error)
        };
        let (file, size) = intake.rereadable(file, ARCHIVE, unopened)?;
        let root =
            download.root.as_ref().map(|root| RelPath::normalize(root.as_os_str().as_encoded_bytes())).transpose();
        let root = root.map_err(|fault| Error::new(Reason::BadOption, format!("--archive-root {fault}")))?;
        let survey = || Archive::survey(&file, root.as_ref(), &baseline.tree, limits, Some(control), is_rule_file);
        let archive = control.waiting_on(ARCHIVE, idle, survey)?;
        // The caller vouches for an archive that has no marker.
        let evidence = marker
            .age_of(archive.marker.as_deref().unwrap_or_default())?
            .map_or(IdentityEvidence::Marker, IdentityEvidence::from);
        let downloaded = Self {
            archive,
            is_complete: download.complete,
            evidence,
            limits: limits.clone(),
            scratch: intake.scratch.path().into(),
            control: control.clone(),
            idle,
        };
        Ok((downloaded, size))
    }

    fn entry(&self, path: &RelPath) -> Option<Entry> {
        match self.archive.entries.get(path)? {
            Listed::Dir => Some(Entry::Dir),
            Listed::File(digest, mode) => Some(Entry::File(*digest, *mode)),
            Listed::Link(target) => Some(Entry::Link(Digest::of(target))),
            Listed::Pipe => None,
        }
    }
}

impl Intake<'_> {
    /// A regular file with the content of `path`, and its size. A download is read twice, which a pipe does not allow.
    pub(super) fn rereadable(
        &self,
        path: &Path,
        awaited: &'static str,
        unopened: impl FnOnce(io::Error) -> Error,
    ) -> Result<(PathBuf, u64)> {
        self.control.waiting_on(awaited, self.idle, || {
            let file = File::open(path).map_err(unopened)?;
            let meta = file.metadata().doing("read", path)?;
            if meta.is_file() {
                return Ok((path.into(), meta.len()));
            }
            let copy = self.scratch.path().join(format!("download-{}", random_name(8)));
            let size = spool(self.control.reading(file), &copy, self.limits)?;
            Ok((copy, size))
        })
    }
}

/// Copies a stream of unknown length, for as long as the limits and the disk allow.
fn spool(mut input: impl Read, to: &Path, limits: &Limits) -> Result<u64> {
    const PIECE: u64 = 1 << 20;
    let mut out = File::create(to).doing("create", to)?;
    let mut piece = Vec::new();
    let mut size = 0;
    while let count @ 1.. = input.by_ref().take(PIECE).read_to_end(&mut piece).doing("copy the download to", to)? {
        size += count as u64;
        limits.check(Limit::TotalBytes, size)?;
        ensure_room(to, count as u64, limits)?;
        out.write_all(&piece).doing("write", to)?;
        piece.clear();
    }
    Ok(size)
}

/// An archive has no inodes or change times, so its stamps are never trusted.
fn stat_of(listed: &Listed) -> Stat {
    let mode = match listed {
        Listed::Dir => 0o040_755,
        Listed::File(_, Mode::Plain) => 0o100_644,
        Listed::File(_, Mode::Executable) => 0o100_755,
        Listed::Link(_) => 0o120_777,
        Listed::Pipe => 0o010_644,
    };
    Stat { mode, ..Stat::default() }
}

impl Source for Downloaded {
    fn survey(&mut self, baseline: &Baseline, _: &Ask) -> Result<Survey> {
        let mut findings = Findings { rule_files: std::mem::take(&mut self.archive.kept), ..Findings::default() };
        for (path, listed) in &self.archive.entries {
            let staged = baseline.tree.entry(path);
            if (staged.is_none() || staged != self.entry(path))
                && baseline.tree.entry(&path.parent()) == Some(Entry::Dir)
            {
                findings.entries.insert(path.clone(), Some(stat_of(listed)));
            }
        }
        let is_missing = |(path, _): &(&[u8], _)| !self.archive.entries.contains_key(*path);
        for path in baseline.tree.iter().filter(is_missing).filter_map(|(path, _)| RelPath::new(path).ok()) {
            if self.is_complete {
                findings.entries.insert(path, None);
            } else {
                findings.withheld.insert(path, SkipReason::MissingFromArchive);
            }
        }
        for folder in &self.archive.repositories {
            if baseline.details.repos.contains_key(folder) {
                findings.repos.insert(folder.clone(), Export::Unread);
            } else {
                findings.entries.insert(folder.join(".git"), Some(stat_of(&Listed::Dir)));
            }
        }
        let epoch = baseline.details.epoch;
        let health = Health { has_broken_canary: self.archive.has_broken_canary, ..Health::default() };
        Ok(Survey { findings, start: Time::default(), evidence: self.evidence, health, listing: None, epoch })
    }

    fn explore(&mut self, ask: &Ask) -> Result<Findings> {
        let mut findings = Findings::default();
        for folder in &ask.folders {
            let children = beneath(&self.archive.entries, folder).filter(|(path, _)| path.parent() == *folder);
            findings.entries.extend(children.map(|(path, listed)| (path.clone(), Some(stat_of(listed)))));
            findings.opened.insert(folder.clone());
        }
        findings.repos.extend(ask.repos.iter().map(|(path, _)| (path.clone(), Export::Unread)));
        Ok(findings)
    }

    fn fetch(&mut self, wanted: &[Want], pack: &mut PackWriter) -> Result<Vec<Fetched>> {
        let fetched: Vec<_> =
            wanted.iter().map(|want| self.entry(&want.path).ok_or(SkipReason::MissingFromArchive)).collect();
        for want in wanted {
            if let Some(Listed::Link(target)) = self.archive.entries.get(&want.path) {
                pack.add_bytes(target)?;
            }
        }
        let contents: HashSet<_> = fetched.iter().filter_map(|outcome| outcome.ok()?.content()).collect();
        let store = |size, content: &mut dyn Read| {
            ensure_room(&self.scratch, size, &self.limits)?;
            pack.add(size, content)?
                .ok_or_else(|| Error::new(Reason::BadArchive, "the archive changed while it was read"))
        };
        let extracted = self.control.waiting_on(ARCHIVE, self.idle, || self.archive.extract(&contents, store));
        extracted.map_err(|error| error.at(Step::WorkspaceExtract))?;
        Ok(fetched)
    }
}
