//! Telling a survey which folders to list, in bytes that do not grow with the tree.
//!
//! The sandbox keeps the folders of the baseline's manifest, which seldom changes. A request has only the edits that
//! make the baseline's own list of them, and that list's checksum. `scripts/folders.sh` is the other side.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use sha1::{Digest as _, Sha1};

use super::request::{Request, dotted};
use crate::error::{Error, Reason};
use crate::sandbox::checksum::EitherChecksum;
use crate::sandbox::script::Script;
use crate::store::Listing;
use crate::tree::{Entry, RelPath, Snapshot};

/// A list up to this size travels with each survey, so that the loss of the kept one costs no call.
const SMALL: usize = 4 << 10;

pub(super) struct FolderList {
    /// The list to keep, a folder a line.
    lines: Vec<u8>,
    /// A script for `sed` that drops the lines of the folders that are gone.
    removals: String,
    /// The folders that the lines lack. A name with a newline is always among them.
    additions: Vec<RelPath>,
    /// Of the list that all these make, with a NUL after each folder.
    checksum: EitherChecksum,
}

impl FolderList {
    pub(super) fn of(tree: &Snapshot) -> Self {
        let older = Snapshot { manifest: tree.manifest.clone(), overlay: BTreeMap::new() };
        let fits_a_line = |folder: &RelPath| !folder.as_bytes().contains(&b'\n');
        let is_folder = |tree: &Snapshot, path: &RelPath| tree.entry(path) == Some(Entry::Dir);
        let is_gone = |folder: &RelPath| tree.overlay.contains_key(folder) && !is_folder(tree, folder);
        let (kept, mut additions): (Vec<_>, Vec<_>) = older.folders().into_iter().partition(fits_a_line);
        additions.retain(|folder| !is_gone(folder));
        let new = tree.overlay.keys().filter(|path| is_folder(tree, path) && !is_folder(&older, path));
        additions.extend(new.cloned());

        let mut lines = Vec::new();
        let mut gone = Vec::new();
        for (number, folder) in (1..).zip(&kept) {
            lines.extend(dotted(folder));
            lines.push(b'\n');
            if is_gone(folder) {
                gone.push(number);
            }
        }
        let mut checksum = EitherChecksum::new();
        for folder in kept.iter().filter(|folder| !is_gone(folder)).chain(&additions) {
            checksum.update(&dotted(folder));
            checksum.update(b"\0");
        }
        Self { lines, removals: deletions(&gone), additions, checksum }
    }

    /// The name under which the sandbox keeps the list.
    pub(super) fn name(&self) -> String {
        hex::encode(&Sha1::digest(&self.lines)[..8])
    }

    /// Whether the list must travel to a sandbox that keeps this listing.
    pub(super) fn must_travel(&self, kept: Option<&Listing>) -> bool {
        self.lines.len() <= SMALL || kept.is_none_or(|kept| kept.folders != self.name())
    }

    pub(super) fn add_to_script(&self, script: Script) -> Script {
        script.set("folders_name", self.name()).set("folders_sums", self.checksum.words().join(" "))
    }

    pub(super) fn add_to_request(&self, request: Request, travels: bool) -> Request {
        let request = if travels { request.add("folder-lines", &self.lines[..]) } else { request };
        request.add("folders-gone", self.removals.as_bytes()).paths("folders-new", &self.additions)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the sandbox lacks the list of folders")]
struct NotKept;

/// What a survey ends with if it needs the list after all.
pub(in crate::sandbox) fn not_kept() -> Error {
    Error::new(Reason::TransferDropped, NotKept).caused_by(NotKept)
}

/// Whether `error` is the one of [`not_kept`].
pub(super) fn is_not_kept(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<NotKept>())
}

/// The commands that delete the lines with these rising numbers.
fn deletions(numbers: &[usize]) -> String {
    let mut script = String::new();
    for run in numbers.chunk_by(|one, next| one + 1 == *next) {
        let _ = writeln!(script, "{},{}d", run[0], run[run.len() - 1]);
    }
    script
}
