//! The layout of one index record: stat data, mode, id and flags, and then the path.

use super::{IndexError, State};
use crate::tree::{Digest, Entry, ObjectFormat, Stat, Time};

pub(super) const SIGNATURE: &[u8; 4] = b"DIRC";
pub(super) const CACHE_TREE: &[u8; 4] = b"TREE";
pub(super) const RESOLVE_UNDO: &[u8; 4] = b"REUC";
pub(super) const LINK: &[u8; 4] = b"link";
/// The stage of the checked-out side of a conflict.
pub(super) const OURS: u16 = 2;
/// The length of a record with a SHA-1 id, without extended flags and path.
pub(super) const SHORT: usize = 62;

const CTIME: usize = 0;
const MTIME: usize = 8;
const INODE: usize = 20;
const MODE: usize = 24;
const UID: usize = 28;
const GID: usize = 32;
const SIZE: usize = 36;
const ID: usize = 40;
/// The longest id and both words of flags.
const LONGEST: usize = ID + 32 + 4;

const LENGTH_MASK: u16 = 0x0fff;
const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_EXTENDED_FLAGS: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    Plain = 2,
    /// Records may have a second word of flags.
    Extended = 3,
    /// Also, paths share their start with the path before, and records are not padded.
    Compressed = 4,
}

impl Version {
    pub(super) fn from_number(number: u32) -> Result<Self, IndexError> {
        let known = [Self::Plain, Self::Extended, Self::Compressed];
        known.into_iter().find(|&version| version as u32 == number).ok_or(IndexError::Unsupported)
    }
}

/// The part of a record before its path. Extended flags that are absent read as zero.
#[derive(Clone, Copy)]
pub(super) struct Fixed {
    bytes: [u8; LONGEST],
    /// Where the id ends, and the flags begin.
    flags_at: usize,
}

impl Fixed {
    pub(super) fn zeroed(format: ObjectFormat) -> Self {
        Self { bytes: [0; LONGEST], flags_at: ID + format.id_length() }
    }

    pub(super) fn read(bytes: &[u8], format: ObjectFormat) -> Option<Self> {
        let mut fixed = Self::zeroed(format);
        // A path and its terminator follow, so even a short record has these bytes.
        let length = fixed.flags_at + 4;
        fixed.bytes[..length].copy_from_slice(bytes.get(..length)?);
        if fixed.flags() & HAS_EXTENDED_FLAGS == 0 {
            fixed.put(fixed.flags_at + 2, [0; 2]);
        }
        Some(fixed)
    }

    /// A record at stage 0.
    pub(super) fn new(path: &[u8], entry: Entry, state: State, stat: Option<Stat>, format: ObjectFormat) -> Self {
        let mut fixed = Self::zeroed(format);
        let (mode, id) = entry.to_git();
        let (id, stat, extended) = match state {
            State::IntentToAdd => (format.blob_id(b""), None, INTENT_TO_ADD),
            State::SkipWorktree => (id, stat, SKIP_WORKTREE),
            State::Normal | State::AssumeUnchanged | State::Unmerged => (id, stat, 0),
        };
        let length = path.len().min(LENGTH_MASK.into()) as u16;
        let flags = if state == State::AssumeUnchanged { length | ASSUME_UNCHANGED } else { length };
        fixed.put(MODE, mode.to_be_bytes());
        for (place, byte) in fixed.bytes[ID..fixed.flags_at].iter_mut().zip(id.as_bytes()) {
            *place = *byte;
        }
        fixed.put(fixed.flags_at, (if extended == 0 { flags } else { flags | HAS_EXTENDED_FLAGS }).to_be_bytes());
        fixed.put(fixed.flags_at + 2, extended.to_be_bytes());
        if let Some(stat) = stat {
            fixed.put_stat(&stat);
        }
        fixed
    }

    /// Git keeps the low 32 bits of each field.
    fn put_stat(&mut self, stat: &Stat) {
        for (at, time) in [(CTIME, stat.ctime), (MTIME, stat.mtime)] {
            self.put(at, (time.secs as u32).to_be_bytes());
            self.put(at + 4, time.nanos.to_be_bytes());
        }
        // A size of zero means "compare the content", so Git stores a multiple of 4 GiB as 2 GiB.
        let size = if stat.size != 0 && stat.size as u32 == 0 { 1 << 31 } else { stat.size as u32 };
        for (at, value) in [(INODE, stat.inode as u32), (UID, stat.uid), (GID, stat.gid), (SIZE, size)] {
            self.put(at, value.to_be_bytes());
        }
    }

    /// Whether the file is as new as the index that was `written` then, so that its stat proves nothing.
    ///
    /// Whole seconds count, since most builds of Git look no closer.
    pub(super) fn is_suspect(&self, written: Time) -> bool {
        self.word(MTIME) >= written.secs as u32 && !matches!(self.entry(), Some(Entry::Submodule(_)))
    }

    /// Makes Git compare the content.
    pub(super) fn distrust(&mut self) {
        self.put(SIZE, [0; 4]);
    }

    pub(super) fn has_stat(&self, stat: &Stat) -> bool {
        let mut with = *self;
        with.put_stat(stat);
        with.bytes == self.bytes
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        let flags = if self.flags() & HAS_EXTENDED_FLAGS == 0 { 2 } else { 4 };
        &self.bytes[..self.flags_at + flags]
    }

    /// This record, with the length of `path` in its flags.
    pub(super) fn for_path(mut self, path: &[u8]) -> Self {
        let length = path.len().min(LENGTH_MASK.into()) as u16;
        self.put(self.flags_at, (self.flags() & !LENGTH_MASK | length).to_be_bytes());
        self
    }

    /// This record of stage 0, moved to `stage`.
    pub(super) fn at_stage(mut self, stage: u16) -> Self {
        self.put(self.flags_at, (self.flags() | (stage << 12)).to_be_bytes());
        self
    }

    pub(super) fn is_extended(&self) -> bool {
        self.flags() & HAS_EXTENDED_FLAGS != 0
    }

    pub(super) fn id(&self) -> Digest {
        Digest::from_bytes(&self.bytes[ID..self.flags_at]).unwrap_or_default()
    }

    pub(super) fn entry(&self) -> Option<Entry> {
        Entry::from_git(self.word(MODE), self.id())
    }

    pub(super) fn stage(&self) -> u16 {
        (self.flags() >> 12) & 3
    }

    pub(super) fn state(&self) -> State {
        match self.extended_flags() {
            _ if self.stage() != 0 => State::Unmerged,
            flags if flags & INTENT_TO_ADD != 0 => State::IntentToAdd,
            flags if flags & SKIP_WORKTREE != 0 => State::SkipWorktree,
            _ if self.flags() & ASSUME_UNCHANGED != 0 => State::AssumeUnchanged,
            _ => State::Normal,
        }
    }

    pub(super) fn has_unknown_flags(&self) -> bool {
        self.extended_flags() & !(SKIP_WORKTREE | INTENT_TO_ADD) != 0
    }

    /// Whether the flags give this length for the path. They saturate for a long one.
    pub(super) fn fits_path(&self, length: usize) -> bool {
        usize::from(self.flags() & LENGTH_MASK) == length.min(LENGTH_MASK.into())
    }

    /// The length of the whole record in versions 2 and 3, where one to eight NULs follow the path.
    pub(super) fn padded_length(&self, path_length: usize) -> usize {
        (self.as_bytes().len() + path_length + 1).next_multiple_of(8)
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        self.bytes[at..].first_chunk().copied().unwrap_or([0; N])
    }

    fn word(&self, at: usize) -> u32 {
        u32::from_be_bytes(self.field(at))
    }

    fn flags(&self) -> u16 {
        u16::from_be_bytes(self.field(self.flags_at))
    }

    fn extended_flags(&self) -> u16 {
        u16::from_be_bytes(self.field(self.flags_at + 2))
    }

    fn put<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        self.bytes[at..at + N].copy_from_slice(&value);
    }
}

/// Takes a number of version 4 off `rest`: seven bits a byte, high bits first, each continuation adding one.
pub(super) fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

pub(super) fn push_varint(out: &mut Vec<u8>, mut value: usize) {
    let start = out.len();
    out.push(value as u8 & 0x7f);
    while value >= 0x80 {
        value = (value >> 7) - 1;
        out.push(value as u8 | 0x80);
    }
    out[start..].reverse();
}

/// Takes the bytes before `end` off `rest`, and drops `end`.
pub(super) fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = rest.split_off(..memchr::memchr(end, rest)?)?;
    rest.split_off_first();
    Some(taken)
}
