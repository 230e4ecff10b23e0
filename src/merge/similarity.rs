//! Pairs removed files with added ones as Git's merge finds renames.

mod chunks;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use self::chunks::{Chunks, Index};

/// The score of identical files. Git's scale, because its rounding decides ties.
const FULL_SCORE: u32 = 60_000;
const RENAME_SCORE: u32 = FULL_SCORE / 2;
/// Higher, since a match by name is taken without looking for a better one.
const SAME_NAME_SCORE: u32 = FULL_SCORE / 4 * 3;

/// With more pairs than this number squared, files are not compared each with each.
const RENAME_LIMIT: usize = 7000;
/// How many identical sources are searched for one of the same name.
const IDENTICAL_SOURCES: usize = 100;
/// How many sources stay in the running for each added file.
const SHORTLIST: usize = 4;
/// How many chunk counts are held at once: 48 MiB.
const INDEXED_CHUNKS: usize = 4 << 20;

/// A file that only one of two trees has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'a, K> {
    pub(crate) path: &'a [u8],
    /// Equal for files of equal content.
    pub(crate) key: K,
    pub(crate) size: u64,
    pub(crate) is_link: bool,
}

impl<'a, K> Candidate<'a, K> {
    fn name(&self) -> &'a [u8] {
        &self.path[memchr::memrchr(b'/', self.path).map_or(0, |slash| slash + 1)..]
    }

    /// Whether kinds and sizes leave `score` within reach.
    fn could_score(&self, other: &Self, score: u32) -> bool {
        let (small, large) = (self.size.min(other.size), self.size.max(other.size));
        !self.is_link
            && !other.is_link
            && u128::from(small) * u128::from(FULL_SCORE) >= u128::from(large) * u128::from(score)
    }

    fn score(&self, other: &Self, shared_bytes: u64) -> u32 {
        let large = self.size.max(other.size).max(1);
        (shared_bytes.min(large).saturating_mul(FULL_SCORE.into()) / large) as u32
    }
}

/// The file to read, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
/// for a file too large to compare, and may be asked for a file more than once.
pub(crate) fn pair<K: Eq + Hash + Copy, E>(
    removed: &[Candidate<K>],
    added: &[Candidate<K>],
    relevant: impl Fn(usize) -> bool,
    mut read: impl FnMut(Which) -> Result<Option<Vec<u8>>, E>,
) -> Result<Vec<(usize, usize)>, E> {
    let mut chunks = |which| Ok(read(which)?.map(|bytes| Chunks::of(&bytes)).unwrap_or_default());
    let mut pairing = Pairing::new(removed, added);
    pairing.by_content();
    pairing.by_name(&relevant, &mut chunks)?;
    pairing.by_score(&relevant, &mut chunks, INDEXED_CHUNKS)?;
    pairing.pairs.sort_unstable();
    Ok(pairing.pairs)
}

struct Pairing<'a, K> {
    removed: &'a [Candidate<'a, K>],
    added: &'a [Candidate<'a, K>],
    removed_free: Vec<bool>,
    added_free: Vec<bool>,
    pairs: Vec<(usize, usize)>,
}

impl<'a, K: Eq + Hash + Copy> Pairing<'a, K> {
    fn new(removed: &'a [Candidate<'a, K>], added: &'a [Candidate<'a, K>]) -> Self {
        // That two files are empty says nothing about where one came from.
        let [removed_free, added_free] = [removed, added].map(|files| files.iter().map(|file| file.size > 0).collect());
        Self { removed, added, removed_free, added_free, pairs: Vec::new() }
    }

    fn join(&mut self, source: usize, target: usize) {
        if self.removed_free[source] && self.added_free[target] {
            (self.removed_free[source], self.added_free[target]) = (false, false);
            self.pairs.push((source, target));
        }
    }

    fn by_content(&mut self) {
        let mut identical: HashMap<(K, bool), VecDeque<usize>> = HashMap::new();
        for source in free(&self.removed_free) {
            let file = &self.removed[source];
            identical.entry((file.key, file.is_link)).or_default().push_back(source);
        }
        for target in free(&self.added_free) {
            let file = &self.added[target];
            let Some(sources) = identical.get_mut(&(file.key, file.is_link)) else { continue };
            let namesake =
                sources.iter().take(IDENTICAL_SOURCES).position(|&at| self.removed[at].name() == file.name());
            if let Some(source) = sources.remove(namesake.unwrap_or(0)) {
                self.join(source, target);
            }
        }
    }

    fn by_name<E>(
        &mut self,
        relevant: impl Fn(usize) -> bool,
        mut chunks: impl FnMut(Which) -> Result<Chunks, E>,
    ) -> Result<(), E> {
        let sources = unique_names(self.removed, &self.removed_free);
        let targets = unique_names(self.added, &self.added_free);
        for source in free(&self.removed_free) {
            let old = &self.removed[source];
            let (Some(Some(_)), Some(&Some(target))) = (sources.get(old.name()), targets.get(old.name())) else {
                continue;
            };
            let new = &self.added[target];
            if relevant(source) && old.could_score(new, SAME_NAME_SCORE) {
                let shared = chunks(Which::Removed(source))?.shared_bytes(&chunks(Which::Added(target))?);
                if old.score(new, shared) >= SAME_NAME_SCORE {
                    self.join(source, target);
                }
            }
        }
        Ok(())
    }

    /// Sources are indexed in batches of about `batch_chunks`, and the added files are read once for each batch.
    fn by_score<E>(
        &mut self,
        relevant: impl Fn(usize) -> bool,
        mut chunks: impl FnMut(Which) -> Result<Chunks, E>,
        batch_chunks: usize,
    ) -> Result<(), E> {
        let sources: Vec<usize> = free(&self.removed_free).into_iter().filter(|&source| relevant(source)).collect();
        let targets = free(&self.added_free);
        if sources.len().saturating_mul(targets.len()) > RENAME_LIMIT * RENAME_LIMIT {
            return Ok(());
        }
        let mut shortlists = vec![Shortlist::default(); targets.len()];
        let mut waiting = sources.as_slice();
        while !waiting.is_empty() {
            let mut index = Index::default();
            for &source in waiting {
                let wanted = targets.iter().any(|&at| self.removed[source].could_score(&self.added[at], RENAME_SCORE));
                index.push(if wanted { chunks(Which::Removed(source))? } else { Chunks::default() });
                if index.chunks() >= batch_chunks {
                    break;
                }
            }
            let (batch, rest) = waiting.split_at(index.files());
            waiting = rest;
            let batch: Vec<_> = batch.iter().map(|&at| (at, &self.removed[at], self.removed[at].name())).collect();
            for (&target, shortlist) in targets.iter().zip(&mut shortlists) {
                let (new, new_name) = (&self.added[target], self.added[target].name());
                let wanted = batch.iter().any(|(_, old, _)| old.could_score(new, RENAME_SCORE));
                let content = if wanted { chunks(Which::Added(target))? } else { Chunks::default() };
                for (&(source, old, name), shared) in batch.iter().zip(index.shared_bytes(&content)) {
                    let score = if old.could_score(new, RENAME_SCORE) { old.score(new, shared) } else { 0 };
                    shortlist.offer(Match { rank: Rank { score, same_name: name == new_name }, source, target });
                }
            }
        }
        let mut matches: Vec<Match> = shortlists.into_iter().flat_map(|shortlist| shortlist.0).flatten().collect();
        matches.retain(|found| found.rank.score >= RENAME_SCORE);
        matches.sort_by_key(|found| Reverse(found.rank));
        matches.into_iter().for_each(|found| self.join(found.source, found.target));
        Ok(())
    }
}

fn free(flags: &[bool]) -> Vec<usize> {
    (0..flags.len()).filter(|&at| flags[at]).collect()
}

/// The free file of each base name, or `None` where several have it.
fn unique_names<'a, K>(files: &[Candidate<'a, K>], flags: &[bool]) -> HashMap<&'a [u8], Option<usize>> {
    let mut names = HashMap::new();
    for at in free(flags) {
        names.entry(files[at].name()).and_modify(|only| *only = None).or_insert(Some(at));
    }
    names
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: u32,
    same_name: bool,
}

#[derive(Clone, Copy)]
struct Match {
    rank: Rank,
    source: usize,
    target: usize,
}

/// The best sources for one added file. Their slots break ties, so even hopeless sources are offered.
#[derive(Clone, Default)]
struct Shortlist([Option<Match>; SHORTLIST]);

impl Shortlist {
    fn offer(&mut self, found: Match) {
        let rank = |slot: &Option<Match>| slot.map(|held| held.rank);
        if let Some(worst) = self.0.iter_mut().min_by_key(|slot| rank(slot))
            && rank(worst) < Some(found.rank)
        {
            *worst = Some(found);
        }
    }
}
