//! Runs the rename tracker of `gix-diff` on files that are in no repository.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::ops::ControlFlow;

use bstr::ByteSlice;
use gix_diff::Rewrites;
use gix_diff::blob::{Pipeline, Platform, pipeline};
use gix_diff::object::tree::{EntryKind, EntryMode};
use gix_diff::object::{Data, Find, FindHeader, Header, Kind};
use gix_diff::rewrites::Tracker;
use gix_diff::rewrites::tracker::{Change, ChangeKind, Context};
use gix_hash::{ObjectId, oid};
use gix_worktree::stack::State;
use gix_worktree::stack::state::{Attributes, attributes};

use super::{Candidate, Which};
use crate::error::{Error, Result};

/// With more pairs than this number squared, files are not compared each with each. It is Git's `merge.renameLimit`.
pub(super) const RENAME_LIMIT: usize = 7000;

/// The share of their bytes that two files must have in common.
const RENAME_THRESHOLD: f32 = 0.5;

pub(super) struct File<'a> {
    pub(super) which: Which,
    pub(super) candidate: Candidate<'a>,
}

/// Pairs files of equal content, and reads none.
pub(super) fn pair_identical(files: &[File]) -> Result<Vec<(usize, usize)>> {
    let mut first_with_content = HashMap::new();
    let items = files.iter().enumerate().map(|(position, file)| {
        let first = *first_with_content.entry(file.candidate.content).or_insert(position);
        Item { file, id: Some(id_at(first)) }
    });
    track(items, None, &Objects::new(files, |_| Ok(None)))
}

/// Pairs files by how much they share. The `namesakes` never pair: they only keep their names from being unique.
pub(super) fn pair_similar(
    files: &[File],
    namesakes: &[File],
    read: impl FnMut(Which) -> Result<Option<Vec<u8>>>,
) -> Result<Vec<(usize, usize)>> {
    let readable = files.iter().enumerate().map(|(position, file)| Item { file, id: Some(id_at(position)) });
    // Coming last, they cannot change how a tie among the others is broken.
    let unreadable = namesakes.iter().map(|file| Item { file, id: None });
    let objects = Objects::new(files, read);
    let mut pairs = track(readable.chain(unreadable), Some(RENAME_THRESHOLD), &objects)?;
    // Files that were too large to read look empty to the tracker, which pairs them with each other.
    let too_large = objects.too_large.into_inner();
    pairs.retain(|&(source, _)| !too_large.contains(&Which::Removed(source)));
    Ok(pairs)
}

/// Without a `threshold`, only items with one id pair.
fn track<'a>(
    items: impl Iterator<Item = Item<'a>>,
    threshold: Option<f32>,
    objects: &Objects<impl FnMut(Which) -> Result<Option<Vec<u8>>>>,
) -> Result<Vec<(usize, usize)>> {
    let rewrites = Rewrites { copies: None, percentage: threshold, limit: RENAME_LIMIT, track_empty: false };
    let mut tracker = Tracker::new(rewrites);
    for (position, item) in items.enumerate() {
        // The tracker breaks ties by path, so a numbered folder makes it break them by position.
        let path = [format!("{position:020}/").as_bytes(), item.file.candidate.name()].concat();
        tracker.try_push_change(item, path.as_bstr());
    }
    let mut pairs = Vec::new();
    let outcome = tracker.emit(
        |target, source| {
            let source = source.map(|source| source.change.file.which);
            if let (Some(Which::Removed(old)), Which::Added(new)) = (source, target.change.file.which) {
                pairs.push((old, new));
            }
            ControlFlow::Continue(())
        },
        &mut platform(),
        objects,
        |_| Ok::<_, Infallible>(()),
        Context::default(),
    );
    if let Some(failed_read) = objects.failed_read.take() {
        return Err(failed_read);
    }
    outcome.map_err(|error| Error::io("look for renamed files", io::Error::other(error)))?;
    Ok(pairs)
}

/// A platform with no worktree, attributes or filters, so that the tracker opens no file and runs no program.
fn platform() -> Platform {
    let filters = gix_filter::Pipeline::new(Default::default(), gix_hash::Kind::Sha1, Default::default());
    let pipeline = Pipeline::new(Default::default(), filters, Vec::new(), Default::default());
    let attributes = Attributes::new(Default::default(), None, attributes::Source::IdMapping, Default::default());
    let state = State::AttributesStack(attributes);
    let stack = gix_worktree::Stack::new("", state, Default::default(), Vec::new(), Vec::new());
    Platform::new(Default::default(), pipeline, pipeline::Mode::ToGit, stack)
}

/// The tracker asks for content by id, but we read it by path, so an id spells the position of a file.
fn id_at(position: usize) -> ObjectId {
    // The filler keeps position 0 from being the null id.
    let mut bytes = [0xff; 20];
    bytes[..size_of::<usize>()].copy_from_slice(&position.to_be_bytes());
    ObjectId::from(bytes)
}

fn position_of(id: &oid) -> Option<usize> {
    id.as_bytes().first_chunk().copied().map(usize::from_be_bytes)
}

#[derive(Clone)]
struct Item<'a> {
    file: &'a File<'a>,
    id: Option<ObjectId>,
}

impl Change for Item<'_> {
    fn id(&self) -> Option<&oid> {
        self.id.as_deref()
    }

    fn kind(&self) -> ChangeKind {
        match self.file.which {
            Which::Removed(_) => ChangeKind::Deletion,
            Which::Added(_) => ChangeKind::Addition,
        }
    }

    fn entry_mode(&self) -> EntryMode {
        if self.file.candidate.is_link { EntryKind::Link.into() } else { EntryKind::Blob.into() }
    }
}

/// The files as an object database.
struct Objects<'a, Read> {
    files: &'a [File<'a>],
    read: RefCell<Read>,
    too_large: RefCell<HashSet<Which>>,
    /// Kept here because the tracker's error type would lose our reason.
    failed_read: RefCell<Option<Error>>,
}

impl<'a, Read: FnMut(Which) -> Result<Option<Vec<u8>>>> Objects<'a, Read> {
    fn new(files: &'a [File<'a>], read: Read) -> Self {
        Self { files, read: RefCell::new(read), too_large: RefCell::default(), failed_read: RefCell::default() }
    }

    fn file(&self, id: &oid) -> Option<&File<'a>> {
        self.files.get(position_of(id)?)
    }
}

impl<Read: FnMut(Which) -> Result<Option<Vec<u8>>>> FindHeader for Objects<'_, Read> {
    fn try_header(&self, id: &oid) -> gix_error::Result<Option<Header>> {
        Ok(self.file(id).map(|file| Header { kind: Kind::Blob, size: file.candidate.size }))
    }
}

impl<Read: FnMut(Which) -> Result<Option<Vec<u8>>>> Find for Objects<'_, Read> {
    fn try_find<'a>(&self, id: &oid, buffer: &'a mut Vec<u8>) -> gix_error::Result<Option<Data<'a>>> {
        let Some(file) = self.file(id) else { return Ok(None) };
        match self.read.borrow_mut()(file.which) {
            Ok(Some(bytes)) => *buffer = bytes,
            Ok(None) => {
                self.too_large.borrow_mut().insert(file.which);
                buffer.clear();
            }
            Err(error) => {
                self.failed_read.replace(Some(error));
                // A missing object stops the tracker.
                return Ok(None);
            }
        }
        Ok(Some(Data { kind: Kind::Blob, object_hash: id.kind(), data: buffer }))
    }
}
