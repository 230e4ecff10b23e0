//! Judging whether a spare's file is the one that would be sent.

use std::io::Read;

use super::contents::Item;
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::merge::text::is_binary;
use crate::scan::Walk;
use crate::stage::history::Histories;
use crate::stage::send_files::BaseBytes;
use crate::stage::source::StagedFiles;
use crate::tree::{Digest, Entry, FileType, RelPath, Stamp, Stat};

/// Enough of a file's start to tell whether it is binary.
const HEAD_LENGTH: u64 = 8192;

pub(super) struct FileJudge<'a> {
    pub(super) source: &'a StagedFiles<'a>,
    pub(super) walk: &'a Walk,
    pub(super) histories: &'a Histories<'a>,
    pub(super) base: &'a BaseBytes,
    pub(super) umask: u32,
}

impl FileJudge<'_> {
    /// If `item` equals the host's file with the stat `host`, sees to its base bytes and gives the host's stamp.
    pub(super) fn accept(&self, item: &Item, host: &Stat) -> Result<Option<Stamp>> {
        let (path, entry) = (&item.path, item.record.entry);
        let (Some(ours), Some(content)) = (item.stat, entry.content()) else { return Ok(None) };
        let is_unchanged = item.record.host == host.stamp();
        // What was copied in was never hashed.
        if content == Digest::default() || !self.is_alike(&ours, host) || (!is_unchanged && ours.size != host.size) {
            return Ok(None);
        }
        let is_equal = if host.file_type() == FileType::Link {
            is_unchanged || self.source.read_link(path).is_ok_and(|target| Digest::of(&target) == content)
        } else if ours.size > Limits::default().get(Limit::TextMergeSize) {
            is_unchanged || self.source.file_entry(path, host).is_ok_and(|found| found == Some(entry))
        } else {
            (is_unchanged && self.has_base(path, content)) || self.read_and_compare(path, entry, ours.size)?
        };
        Ok(is_equal.then(|| self.walk.stamp(host)))
    }

    /// Whether `item` was made from the host's file as it still is, which is all that a copied-in one needs.
    pub(super) fn accepts_copy(&self, item: &Item, host: &Stat) -> bool {
        item.record.host == host.stamp() && item.stat.is_some_and(|ours| self.is_alike(&ours, host))
    }

    fn is_alike(&self, ours: &Stat, host: &Stat) -> bool {
        let has_mode = host.file_type() == FileType::Link || ours.mode & 0o7777 == host.mode & 0o777 & !self.umask;
        ours.file_type() == host.file_type() && has_mode
    }

    /// Whether the run has the base bytes that it needs of a file, without a reading of all of it.
    fn has_base(&self, path: &RelPath, content: Digest) -> bool {
        self.histories.is_in_pinned_commit(path, content)
            || self.base.find_shared(content)
            || self.read(path, HEAD_LENGTH).is_some_and(|head| is_binary(&head))
    }

    /// Whether the host's file holds `entry`. If so, its bytes are kept as they would be on sending it.
    fn read_and_compare(&self, path: &RelPath, entry: Entry, size: u64) -> Result<bool> {
        let Some(bytes) = self.read(path, size + 1) else { return Ok(false) };
        let content = Digest::of(&bytes);
        if entry.content() != Some(content) {
            return Ok(false);
        }
        if !is_binary(&bytes) && !self.histories.is_in_pinned_commit(path, content) {
            self.base.keep(content, &bytes)?;
        }
        Ok(true)
    }

    /// A file that cannot be read is left to the sender, which says why.
    fn read(&self, path: &RelPath, most: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(most as usize);
        self.source.open(path).ok()?.0.take(most).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}
