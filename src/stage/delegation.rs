//! Choosing what a sandbox's own Git does: it builds indexes, and writes the files whose blobs it is sent anyway.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use super::history::Histories;
use super::ship::SandboxContents;
use super::source::StagedFiles;
use crate::error::Result;
use crate::git::Seed;
use crate::sandbox::{Checkout, GitSink, OldStats, can_check_out_with};
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, Stat};

/// The work of one delivery that is left to the sandbox's Git.
pub(super) struct Delegation<'a> {
    pub(super) sink: &'a dyn GitSink,
    histories: &'a Histories<'a>,
    source: &'a StagedFiles<'a>,
    repos: BTreeMap<&'a RelPath, Delegate<'a>>,
}

/// A repository that gets a new index.
struct Delegate<'a> {
    old_stats: OldStats,
    /// The blobs that Git may be asked for. `None` if it has all that the index names.
    blobs: Option<HashSet<&'a Digest>>,
}

impl<'a> Delegation<'a> {
    pub(super) fn new(
        sink: &'a dyn GitSink,
        histories: &'a Histories<'a>,
        source: &'a StagedFiles<'a>,
        state: SandboxContents,
    ) -> Self {
        let delegate = |(folder, seed): (&'a RelPath, &'a Seed)| {
            let is_trusted = state.is_used() && histories.seeded_before(folder).is_some();
            let old_stats = if is_trusted { OldStats::Kept } else { OldStats::Dropped };
            (folder, Delegate { old_stats, blobs: seed.is_partial.then(|| seed.objects.iter().collect()) })
        };
        Self { sink, histories, source, repos: histories.in_need_of_index(state).map(delegate).collect() }
    }

    /// The repositories that get an order.
    pub(super) fn repositories(&self) -> impl Iterator<Item = (&'a RelPath, OldStats)> {
        self.repos.iter().map(|(folder, delegate)| (*folder, delegate.old_stats))
    }

    /// Whether Git could write the file at `path`, should its content turn out to be that of its blob.
    pub(super) fn may_take(&self, path: &RelPath, stat: &Stat) -> bool {
        self.blob_for(path, stat).is_some()
    }

    /// Has Git write the file at `path` if that gives exactly `entry`. Only then is `content` read.
    pub(super) fn take(&self, path: &RelPath, stat: &Stat, entry: Entry, content: &mut dyn Read) -> Result<bool> {
        let (Some((repo, indexed)), Some(digest)) = (self.blob_for(path, stat), entry.content()) else {
            return Ok(false);
        };
        let blob = match indexed.content().map(|id| id.format()) {
            Some(ObjectFormat::Sha256) => self.source.blob_id(path, digest, ObjectFormat::Sha256),
            _ => Some(digest),
        };
        if blob.map(|blob| entry.with_content(blob)) != Some(indexed) {
            return Ok(false);
        }
        self.sink.check_out(&Checkout { repo, path, mode: stat.mode & 0o777, size: stat.size }, content)?;
        Ok(true)
    }

    /// The repository that tracks `path` and its entry there, if the sandbox's Git will have the blob.
    fn blob_for(&self, path: &RelPath, stat: &Stat) -> Option<(&'a RelPath, Entry)> {
        let (folder, entry) = self.histories.settled_entry(path)?;
        let blobs = &self.repos.get(folder)?.blobs;
        let blob = entry.content()?;
        let has_blob = blobs.as_ref().is_none_or(|blobs| blobs.contains(&blob));
        (has_blob && can_check_out_with(stat.mode)).then_some((folder, entry))
    }
}
