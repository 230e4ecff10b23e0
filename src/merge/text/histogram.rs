//! Finds the run of shared lines at which a histogram diff cuts two texts: a long one that holds a rare line.

use imara_diff::Token;

use super::budget::{Budget, Exhausted};
use super::diff::{Hunk, common_prefix, common_suffix};

/// A line that occurs more often than this is no evidence that two places correspond.
const MAX_OCCURRENCES: u32 = 64;

/// Ends a chain of occurrences. It is past every line.
const END: u32 = u32::MAX;

pub(super) enum Anchor {
    Run(Hunk),
    NothingShared,
    TooRepetitive,
}

#[derive(Clone, Copy)]
struct Occurrences {
    count: u32,
    first: u32,
}

const ABSENT: Occurrences = Occurrences { count: 0, first: END };

/// An index of the old text, empty between calls so that a call costs only as much as its lines.
pub(super) struct Histogram {
    by_token: Vec<Occurrences>,
    /// For each line, the next one equal to it.
    next: Vec<u32>,
}

impl Histogram {
    pub(super) fn new(tokens: usize) -> Self {
        Self { by_token: vec![ABSENT; tokens], next: Vec::new() }
    }

    pub(super) fn anchor(&mut self, old: &[Token], new: &[Token], budget: &mut Budget) -> Result<Anchor, Exhausted> {
        budget.spend(old.len() + new.len())?;
        self.next.resize(self.next.len().max(old.len()), END);
        for (line, token) in old.iter().enumerate().rev() {
            let seen = &mut self.by_token[token.0 as usize];
            self.next[line] = seen.first;
            *seen = Occurrences { count: seen.count + 1, first: line as u32 };
        }
        let anchor = self.search(old, new, budget);
        for token in old {
            self.by_token[token.0 as usize] = ABSENT;
        }
        anchor
    }

    fn search(&self, old: &[Token], new: &[Token], budget: &mut Budget) -> Result<Anchor, Exhausted> {
        let occurrences = |token: &Token| self.by_token[token.0 as usize];
        let mut best = Hunk { old: 0..0, new: 0..0 };
        let mut best_rarity = MAX_OCCURRENCES + 1;
        let mut shared = false;
        let mut line = 0;
        while let Some(seen) = new.get(line).map(occurrences) {
            shared |= seen.count > 0;
            let mut resume = line + 1;
            let mut at = if seen.count <= best_rarity { seen.first as usize } else { old.len() };
            while at < old.len() {
                let behind = common_suffix(&old[..at], &new[..line]);
                let ahead = common_prefix(&old[at..], &new[line..]);
                budget.spend(behind + ahead)?;
                let run = Hunk { old: at - behind..at + ahead, new: line - behind..line + ahead };
                resume = resume.max(run.new.end);
                while at < run.old.end {
                    at = self.next[at] as usize;
                }
                let rarity = old[run.old.clone()].iter().map(|token| occurrences(token).count).fold(END, u32::min);
                // Git lets a longer run win even when it is less rare.
                if rarity < best_rarity || run.old.len() > best.old.len().max(1) {
                    best = run;
                    best_rarity = rarity;
                }
            }
            line = resume;
        }
        Ok(match shared {
            false => Anchor::NothingShared,
            true if best_rarity > MAX_OCCURRENCES => Anchor::TooRepetitive,
            true => Anchor::Run(best),
        })
    }
}
