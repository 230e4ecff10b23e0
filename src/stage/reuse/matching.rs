//! Finding the paths of a reused folder that equal the source's.

use std::io::{self, Read};

use rayon::prelude::*;

use crate::control::Control;
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::merge::text::is_binary;
use crate::sandbox::{Holdings, has_staged_mode};
use crate::stage::host_scan::Preview;
use crate::stage::send_files::BaseBytes;
use crate::tree::{Digest, Entry, FileType, Hasher, Mode, Record, RelPath, Snapshot, Stamp, Stat};

const CHUNK: u64 = 1 << 20;

/// The folders and regular files that need not be sent. Keeps the base bytes of those files.
pub(super) fn equal_paths(
    preview: Preview,
    holdings: &Holdings,
    base: &BaseBytes,
    control: &Control,
) -> Result<Snapshot> {
    let mut tree = Snapshot::default();
    for (path, stat) in &preview.difference.folders {
        if holdings.entries.get(path).is_some_and(|held| held.is_dir() && has_staged_mode(held, stat.mode)) {
            tree.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::DIR, host: Stamp::DIR }));
        }
    }
    let matcher = Matcher { preview, holdings, base, control };
    let files = preview.difference.files.par_iter().filter(|(_, stat)| stat.file_type() == FileType::File);
    let records = files.map_init(Vec::new, |buffer, (path, _)| Ok((path, matcher.record(path, buffer)?)));
    for (path, record) in records.collect::<Result<Vec<_>>>()? {
        tree.set(path.clone(), record);
    }
    Ok(tree.compacted())
}

struct Matcher<'a> {
    preview: Preview<'a>,
    holdings: &'a Holdings,
    base: &'a BaseBytes,
    control: &'a Control,
}

impl Matcher<'_> {
    /// `None` unless the folder's file has the source's mode and bytes. Sending it then reports any trouble in reading.
    fn record(&self, path: &RelPath, buffer: &mut Vec<u8>) -> Result<Option<Record>> {
        self.control.check()?;
        let Preview { source, secrets, histories, walk, .. } = self.preview;
        let (Some(held), Some(hash)) = (self.holdings.entries.get(path), self.holdings.hashes.get(path)) else {
            return Ok(None);
        };
        let Ok((file, stat)) = source.open(path) else { return Ok(None) };
        let is_alike = held.file_type() == FileType::File && held.size == stat.size && has_staged_mode(held, stat.mode);
        if !is_alike || secrets.covers(path) {
            return Ok(None);
        }
        let Ok(Some(digest)) = self.content_id_if(*hash, file, &stat, buffer) else { return Ok(None) };
        if is_mergeable(&stat) && !is_binary(buffer) && !histories.is_in_pinned_commit(path, digest) {
            self.base.keep(digest, buffer)?;
        }
        let entry = Entry::File(digest, Mode::from_bits(stat.mode));
        Ok(Some(Record { entry, sandbox: held.stamp_before(self.holdings.start), host: walk.stamp(&stat) }))
    }

    /// The content id of `file`, if it has this `hash`. A file that is small enough to merge is left whole in `buffer`.
    fn content_id_if(
        &self,
        hash: Digest,
        file: impl Read,
        stat: &Stat,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<Digest>> {
        let (mut content, mut plain) = (Hasher::content(stat.size), self.holdings.method.hasher());
        let mut file = self.control.reading(file);
        let mut left = stat.size;
        buffer.clear();
        while left > 0 {
            let size = if is_mergeable(stat) { left } else { left.min(CHUNK) };
            buffer.resize(size as usize, 0);
            file.read_exact(buffer)?;
            content.update(buffer);
            if let Some(plain) = &mut plain {
                plain.update(buffer);
            }
            left -= size;
        }
        let digest = content.finish();
        Ok((plain.map_or(digest, Hasher::finish) == hash).then_some(digest))
    }
}

fn is_mergeable(stat: &Stat) -> bool {
    stat.size <= Limits::default().get(Limit::TextMergeSize)
}
