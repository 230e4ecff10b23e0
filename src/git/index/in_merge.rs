//! A new index for a repository that is in a merge.

use std::collections::BTreeMap;

use super::record::{Fixed, Version};
use super::write::Writer;
use super::{Index, IndexEntry, State};
use crate::tree::{Entry, ObjectFormat, RelPath};

impl Index {
    /// Each of `conflicts` gives its stages 1 to 3. No entry has a stat, so Git compares every file once.
    pub(crate) fn build_in_merge<'a>(
        settled: impl Iterator<Item = IndexEntry<'a>>,
        conflicts: &'a BTreeMap<RelPath, [Option<Entry>; 3]>,
        format: ObjectFormat,
    ) -> Vec<u8> {
        let mut records: Vec<_> = settled.map(|item| (item, 0)).collect();
        for (path, stages) in conflicts {
            for (entry, stage) in stages.iter().zip(1..) {
                records.extend(
                    entry.map(|entry| (IndexEntry { path: path.as_bytes(), entry, state: State::Normal }, stage)),
                );
            }
        }
        records.sort_by_key(|(item, stage)| (item.path, *stage));
        let mut out = Writer::new(Version::Plain, format, 0);
        for (item, stage) in records {
            out.record(&Fixed::new(item.path, item.entry, item.state, None, format).at_stage(stage), item.path);
        }
        out.finish()
    }
}
