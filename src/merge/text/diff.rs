//! Two-way diff: histogram first, Myers where that finds no anchor, then hunks slid into a canonical place.

use std::ops::Range;

use imara_diff::Token;

use super::budget::{Budget, Exhausted};
use super::histogram::{Anchor, Histogram};
use super::myers::Myers;
use super::slide::slide;

/// A stretch of the old text and the stretch of the new text that stands in its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Hunk {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

impl Hunk {
    /// Drops the lines that both stretches start or end with.
    pub(super) fn trimmed(&self, old: &[Token], new: &[Token]) -> Self {
        let old = &old[self.old.clone()];
        let new = &new[self.new.clone()];
        let head = common_prefix(old, new);
        let tail = common_suffix(&old[head..], &new[head..]);
        Self { old: self.old.start + head..self.old.end - tail, new: self.new.start + head..self.new.end - tail }
    }

    pub(super) fn is_one_sided(&self) -> bool {
        self.old.is_empty() || self.new.is_empty()
    }
}

pub(super) fn common_prefix(old: &[Token], new: &[Token]) -> usize {
    old.iter().zip(new).take_while(|(old, new)| old == new).count()
}

pub(super) fn common_suffix(old: &[Token], new: &[Token]) -> usize {
    old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count()
}

/// Computes any number of diffs within one allowance of work.
///
/// A stage that runs out leaves the rest to the next, and in the end to larger hunks: the diff stays correct, but
/// edits that Git would keep apart may then overlap.
pub(super) struct Differ {
    histogram: Histogram,
    myers: Myers,
    anchoring: Budget,
    searching: Budget,
    sliding: Budget,
}

impl Differ {
    /// Every token given to [`Self::diff`] must be below `tokens`.
    pub(super) fn new(tokens: usize, budget: impl Fn() -> Budget) -> Self {
        Self {
            histogram: Histogram::new(tokens),
            myers: Myers::new(tokens),
            anchoring: budget(),
            searching: budget(),
            sliding: budget(),
        }
    }

    /// The hunks in order, with at least one unchanged line between neighbours.
    pub(super) fn diff(&mut self, old: &[Token], new: &[Token]) -> Vec<Hunk> {
        let mut removed = vec![true; old.len()];
        let mut added = vec![true; new.len()];
        let mut pending = vec![Hunk { old: 0..old.len(), new: 0..new.len() }];
        while let Some(part) = pending.pop() {
            if part.is_one_sided() {
                continue;
            }
            let old = &old[part.old.clone()];
            let new = &new[part.new.clone()];
            let removed = &mut removed[part.old.clone()];
            let added = &mut added[part.new.clone()];
            match self.histogram.anchor(old, new, &mut self.anchoring) {
                Ok(Anchor::NothingShared) => {}
                Ok(Anchor::Run(run)) => {
                    let old_at = part.old.start;
                    let new_at = part.new.start;
                    pending.extend([
                        Hunk { old: old_at + run.old.end..part.old.end, new: new_at + run.new.end..part.new.end },
                        Hunk { old: old_at..old_at + run.old.start, new: new_at..new_at + run.new.start },
                    ]);
                    removed[run.old].fill(false);
                    added[run.new].fill(false);
                }
                Ok(Anchor::TooRepetitive) | Err(Exhausted) => {
                    self.myers.compare(old, new, removed, added, &mut self.searching);
                }
            }
        }
        slide(old, &mut removed, &added, &mut self.sliding);
        slide(new, &mut added, &removed, &mut self.sliding);
        hunks(&removed, &added)
    }
}

fn hunks(removed: &[bool], added: &[bool]) -> Vec<Hunk> {
    let run = |changed: &[bool], start: usize| start..start + changed[start..].iter().take_while(|&&is| is).count();
    let mut hunks = Vec::new();
    let mut old = 0;
    let mut new = 0;
    while old <= removed.len() && new <= added.len() {
        let hunk = Hunk { old: run(removed, old), new: run(added, new) };
        old = hunk.old.end + 1;
        new = hunk.new.end + 1;
        if !hunk.old.is_empty() || !hunk.new.is_empty() {
            hunks.push(hunk);
        }
    }
    hunks
}
