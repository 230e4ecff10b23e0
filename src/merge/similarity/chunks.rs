//! Git's measure of shared content: files are cut into short chunks, whose bytes are counted by hash.

use crate::merge::text::is_binary;

/// A chunk ends with its line, or at this length.
const MAX_CHUNK: u32 = 64;

/// Chunks that collide count as equal, so Git's scores need Git's hash and its number of buckets.
const BUCKETS: u32 = 107_927;

/// `(bucket, bytes)` for each bucket that a file uses, in bucket order.
#[derive(Default)]
pub(super) struct Chunks(Vec<(u32, u32)>);

impl Chunks {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let is_text = !is_binary(bytes);
        let mut chunks = Self::default();
        let (mut state, mut length) = (0u64, 0);
        for (at, &byte) in bytes.iter().enumerate() {
            // Converting line endings should not hide a rename.
            if is_text && byte == b'\r' && bytes.get(at + 1) == Some(&b'\n') {
                continue;
            }
            state = state.rotate_left(7);
            state = (state >> 32 << 32) | u64::from((state as u32).wrapping_add(byte.into()));
            length += 1;
            if byte == b'\n' || length == MAX_CHUNK || at + 1 == bytes.len() {
                let hash = ((state >> 32) as u32).wrapping_mul(97).wrapping_add(state as u32);
                chunks.0.push((hash % BUCKETS, length));
                (state, length) = (0, 0);
                // Keeps memory independent of the size of the file.
                if chunks.0.len() >= 4 * BUCKETS as usize {
                    chunks.total();
                }
            }
        }
        chunks.total();
        chunks
    }

    fn total(&mut self) {
        self.0.sort_unstable_by_key(|&(bucket, _)| bucket);
        self.0.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            if same {
                kept.1 = kept.1.saturating_add(later.1);
            }
            same
        });
    }

    pub(super) fn shared_bytes(&self, other: &Self) -> u64 {
        let theirs = |bucket| other.0.binary_search_by_key(&bucket, |entry| entry.0).map_or(0, |at| other.0[at].1);
        self.0.iter().map(|&(bucket, bytes)| u64::from(bytes.min(theirs(bucket)))).sum()
    }
}

/// The chunks of many files by bucket, so that comparing a file with all of them costs only what they share.
#[derive(Default)]
pub(super) struct Index {
    /// `(bucket, file, bytes)`.
    entries: Vec<(u32, u32, u32)>,
    files: u32,
    sorted: bool,
}

impl Index {
    pub(super) fn push(&mut self, chunks: Chunks) {
        self.entries.extend(chunks.0.into_iter().map(|(bucket, bytes)| (bucket, self.files, bytes)));
        self.files += 1;
        self.sorted = false;
    }

    pub(super) fn files(&self) -> usize {
        self.files as usize
    }

    pub(super) fn chunks(&self) -> usize {
        self.entries.len()
    }

    /// What `chunks` shares with each file, in the order they were pushed.
    pub(super) fn shared_bytes(&mut self, chunks: &Chunks) -> Vec<u64> {
        if !std::mem::replace(&mut self.sorted, true) {
            self.entries.sort_unstable();
        }
        let mut shared = vec![0; self.files()];
        for &(bucket, bytes) in &chunks.0 {
            let start = self.entries.partition_point(|entry| entry.0 < bucket);
            for &(_, file, theirs) in self.entries[start..].iter().take_while(|entry| entry.0 == bucket) {
                shared[file as usize] += u64::from(bytes.min(theirs));
            }
        }
        shared
    }
}
