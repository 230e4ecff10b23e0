//! Telling what a power cut did to a sandbox from what its program did.
//!
//! Nothing in a sandbox is synced, so a cut can leave files empty, filled with NUL bytes, short or missing. A program
//! can do each of these on purpose, so the look of a file proves nothing. One of three signs must come with it:
//!
//! - A canary is broken. Canaries are small files that are written, unsynced, after staging and around each command.
//! - A staged file shrank, though its inode and times say that nobody wrote to it.
//! - The file system was started again, and no command that ran to its end wrote the file.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};

use super::{Intake, RESULT_BLOBS};
use crate::error::{IoContext, Result};
use crate::store::{Packs, Saved, Volume};
use crate::tree::{Blob, Blobs, Change, Entry, RelPath, SANDBOX_MARKER, SkipReason, Stat, Time};

/// How the name of each canary in the marker's folder starts.
pub(crate) const CANARY: &str = "canary-";
/// A file that was cut while it was being written out ends at a multiple of this.
const BLOCK: u64 = 4096;

/// What a survey tells of the sandbox's file system.
#[derive(Debug, Default)]
pub(crate) struct Health {
    pub(crate) volume: Volume,
    pub(crate) has_broken_canary: bool,
    /// When each canary was written, by its name. They may be left out unless the volume was restarted.
    pub(crate) canaries: BTreeMap<Vec<u8>, Time>,
}

impl Health {
    /// The first and last moment of each command that ran to its end, and so saw no power cut.
    fn finished_commands(&self) -> impl Iterator<Item = (Time, Time)> {
        self.canaries.iter().filter_map(|(name, began)| {
            let ended = [name.strip_suffix(b".began")?, b".ended"].concat();
            Some((*began, *self.canaries.get(&ended)?))
        })
    }

    fn is_written_by_finished_command(&self, stat: &Stat) -> bool {
        self.finished_commands().any(|(began, ended)| (began..=ended).contains(&stat.ctime))
    }
}

/// Whether `path` names a canary. The marker is never synced either, and so counts as one.
pub(crate) fn is_canary(path: &RelPath) -> bool {
    let is_in_marker_folder = path.names().nth_back(1) == Some(SANDBOX_MARKER.as_bytes());
    is_in_marker_folder && (path.name() == b"id" || path.name().starts_with(CANARY.as_bytes()))
}

/// Each canary is written as one whole line.
pub(crate) fn is_broken_canary(content: &[u8]) -> bool {
    !content.contains(&b'\n')
}

/// Whether a result shows signs of a power cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Sound,
    Damaged,
}

/// What a power cut may have done to one path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Harm {
    None,
    /// It may lack its end, but what it has may be work.
    Partial,
    /// It holds nothing that the program wrote.
    Total,
}

impl Intake<'_> {
    /// Moves the changes that are only damage from `saved.changes` to `saved.left_out`. `stats` are the fetched files'.
    pub(super) fn set_damage_aside(
        &self,
        health: &Health,
        stats: &BTreeMap<RelPath, Stat>,
        saved: &mut Saved,
    ) -> Result<Condition> {
        let is_shrunk =
            |change: &Change| stats.get(&change.path).is_some_and(|stat| self.shrank_unwritten(change, stat));
        let is_cut_certain = health.has_broken_canary || saved.changes.iter().any(is_shrunk);
        if !is_cut_certain && !health.volume.was_restarted_since(&self.baseline.details.volume) {
            return Ok(Condition::Sound);
        }
        let blobs = Packs::open([self.folder().join(RESULT_BLOBS)])?;
        let mut condition = if is_cut_certain { Condition::Damaged } else { Condition::Sound };
        for change in std::mem::take(&mut saved.changes) {
            let harm = match (change.new, stats.get(&change.path)) {
                (None, _) if is_cut_certain && self.has_folder_still(&change.path, stats) => Harm::Total,
                _ if is_shrunk(&change) => Harm::Total,
                (Some(Entry::File(digest, _)), Some(stat))
                    if is_cut_certain || !health.is_written_by_finished_command(stat) =>
                {
                    let harm = blobs.open(digest).and_then(|blob| blob.map_or(Ok(Harm::None), harm_to));
                    harm.doing("read", self.folder())?
                }
                _ => Harm::None,
            };
            if harm != Harm::None {
                condition = Condition::Damaged;
            }
            // A file that took a folder's place goes with the deletions below it, and waits with them for the review.
            if harm == Harm::Total && (change.new.is_none() || change.old != Some(Entry::Dir)) {
                saved.stamps.remove(&change.path);
                saved.left_out.insert(change.path, SkipReason::Damaged);
            } else {
                saved.changes.push(change);
            }
        }
        Ok(condition)
    }

    /// Whether the file would have its staged stamp if it had the size of the host's copy.
    fn shrank_unwritten(&self, change: &Change, stat: &Stat) -> bool {
        let Some(record) = self.baseline.tree.get(&change.path) else { return false };
        let Ok(Some(on_host)) = self.workspace.stat(&change.path) else { return false };
        stat.size < on_host.size && Stat { size: on_host.size, ..*stat }.stamp() == record.sandbox
    }

    /// Whether no file or link has taken the place of a folder above `path`.
    fn has_folder_still(&self, path: &RelPath, files: &BTreeMap<RelPath, Stat>) -> bool {
        !path.ancestors().any(|folder| files.contains_key(&folder))
    }
}

fn harm_to(blob: Blob) -> io::Result<Harm> {
    let mut bytes = BufReader::new(blob.bytes);
    let mut has_content = false;
    let mut ends_in_nul = false;
    while let chunk @ [.., last] = bytes.fill_buf()? {
        has_content = has_content || chunk.iter().any(|byte| *byte != 0);
        ends_in_nul = *last == 0;
        let count = chunk.len();
        bytes.consume(count);
    }
    if !has_content {
        return Ok(Harm::Total);
    }
    Ok(if ends_in_nul || blob.size.is_multiple_of(BLOCK) { Harm::Partial } else { Harm::None })
}
