//! File systems on which several spellings name one entry.

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::compose;

use super::Dir;
use crate::tree::{RelPath, Stat};

/// A key that is equal for names that differ only in case or in Unicode normal form.
pub(crate) fn fold_name(name: &[u8]) -> Vec<u8> {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let mut key = Vec::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        // Going through upper case joins letters that have two lower forms, such as the Greek sigma.
        let cased = chunk.valid().nfd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
        key.extend(cased.flat_map(char::to_lowercase).nfd().collect::<String>().bytes());
        key.extend(chunk.invalid());
    }
    key
}

/// `name` with each letter joined to its accents, as Git on macOS has it under `core.precomposeUnicode`.
///
/// Unlike normal form C, this replaces no single character by another, and nor does Git.
pub(super) fn precomposed(name: Vec<u8>) -> Vec<u8> {
    let Some(text) = str::from_utf8(&name).ok().filter(|text| !text.is_ascii()) else { return name };
    let mut joined = String::with_capacity(text.len());
    for next in text.chars() {
        let both = joined.chars().next_back().and_then(|last| compose(last, next));
        if both.is_some() {
            joined.pop();
        }
        joined.push(both.unwrap_or(next));
    }
    joined.into_bytes()
}

/// Looks an existing name up in the other case: one in the folder or, failing that, the folder's own.
pub(super) fn probe_folding(top: &Dir) -> bool {
    let inside = || {
        let dir = top.dir(b".").ok()?;
        let names = dir.names().ok()?;
        names.iter().find_map(|name| answers_to_other_case(&dir, &names, name))
    };
    let outside = || {
        let parent = top.dir(b"..").ok()?;
        let device = |dir: &Dir| dir.handle.file.metadata().ok().map(|metadata| metadata.dev());
        let name = top.path().file_name().filter(|_| device(&parent) == device(top))?;
        answers_to_other_case(&parent, &parent.names().ok()?, name.as_bytes())
    };
    inside().or_else(outside).unwrap_or(cfg!(target_os = "macos"))
}

/// `None` if this name cannot tell.
fn answers_to_other_case(dir: &Dir, names: &[Vec<u8>], name: &[u8]) -> Option<bool> {
    let other = [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter().find(|other| other != name)?;
    let found = dir.stat(&other).ok()?.is_some();
    dir.stat(name).ok()??;
    Some(found && names.binary_search(&other).is_err())
}

/// Folder listings, kept so that checking the spelling of every name in a folder lists it once.
#[derive(Debug, Default)]
pub(super) struct Listings(Mutex<HashMap<RelPath, Listing>>);

#[derive(Debug)]
struct Listing {
    stat: Stat,
    names: Vec<Vec<u8>>,
}

impl Listings {
    /// Whether `dir`, which is at `path`, lists exactly `name`.
    pub(super) fn holds(&self, path: &RelPath, dir: &Dir, name: &[u8]) -> io::Result<bool> {
        let lists = |listing: &Listing| listing.names.binary_search_by(|listed| listed[..].cmp(name)).is_ok();
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stat = dir.own_stat()?;
        if known().get(path).is_some_and(|listing| listing.stat == stat && lists(listing)) {
            return Ok(true);
        }
        let listing = Listing { stat, names: dir.names()? };
        let found = lists(&listing);
        known().insert(path.clone(), listing);
        Ok(found)
    }
}
