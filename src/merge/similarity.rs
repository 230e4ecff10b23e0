//! Pairs removed files with added ones as Git's merge finds renames.
//!
//! `gix-diff` compares the files. This module chooses which ones it sees.

#[cfg(test)]
mod tests;
mod tracker;

use std::collections::HashSet;

use self::tracker::File;
use crate::error::Result;
use crate::tree::Digest;

/// A file that only one of two trees has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) content: Digest,
    pub(crate) size: u64,
    pub(crate) is_link: bool,
}

impl<'a> Candidate<'a> {
    fn name(&self) -> &'a [u8] {
        &self.path[memchr::memrchr(b'/', self.path).map_or(0, |slash| slash + 1)..]
    }
}

/// The file to read, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Which {
    Removed(usize),
    Added(usize),
}

/// Returns renames as `(removed index, added index)`, sorted, with each file in at most one.
///
/// Ties go by position, so lists in path order give the choices of `git diff -M`. Where whole directories came or went,
/// Git's merge may choose otherwise among several similar files: it visits such directories in another order, and
/// guesses from where their other files moved.
///
/// A removed file for which `relevant` is false pairs only with an exact copy and is never read. `read` gives `None`
/// for a file too large to compare.
pub(crate) fn pair(
    removed: &[Candidate],
    added: &[Candidate],
    relevant: impl Fn(usize) -> bool,
    read: impl FnMut(Which) -> Result<Option<Vec<u8>>>,
) -> Result<Vec<(usize, usize)>> {
    let mut files: Vec<File> = numbered(removed, Which::Removed).chain(numbered(added, Which::Added)).collect();
    // That two files are empty says nothing about where one came from.
    files.retain(|file| file.candidate.size > 0);

    let mut pairs = tracker::pair_identical(&files)?;
    let paired: HashSet<Which> =
        pairs.iter().flat_map(|&(old, new)| [Which::Removed(old), Which::Added(new)]).collect();
    files.retain(|file| !paired.contains(&file.which));

    let is_compared = |file: &File| match file.which {
        Which::Removed(at) => relevant(at),
        Which::Added(_) => true,
    };
    let (compared, irrelevant): (Vec<File>, Vec<File>) = files.into_iter().partition(is_compared);
    pairs.extend(tracker::pair_similar(&compared, &namesakes(irrelevant, &compared), read)?);
    pairs.sort_unstable();
    Ok(pairs)
}

fn numbered<'a>(candidates: &[Candidate<'a>], which: fn(usize) -> Which) -> impl Iterator<Item = File<'a>> {
    candidates.iter().enumerate().map(move |(at, &candidate)| File { which: which(at), candidate })
}

/// One irrelevant file for each name that a compared source has too.
///
/// Git prefers a pair of one name only if no other removed file has that name, relevant or not. The other irrelevant
/// files are left out, so that they do not count towards the rename limit.
fn namesakes<'a>(mut irrelevant: Vec<File<'a>>, compared: &[File]) -> Vec<File<'a>> {
    let sources = compared.iter().filter(|file| matches!(file.which, Which::Removed(_)));
    let mut names: HashSet<&[u8]> = sources.map(|file| file.candidate.name()).collect();
    irrelevant.retain(|file| names.remove(file.candidate.name()));
    irrelevant
}
