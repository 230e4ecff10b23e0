//! Myers' diff in linear space, for text in which no line is rare.

mod bisect;

use std::ops::Range;

use imara_diff::Token;

use self::bisect::{Bisector, Effort};
use super::budget::Budget;
use super::diff::Hunk;

/// A line with this many matches is frequent however long the text is.
const ALWAYS_FREQUENT: usize = 1024;

/// How far to look, each way, when judging the surroundings of a frequent line.
const SURROUNDINGS: usize = 100;

pub(super) struct Myers {
    /// Occurrences by token, all zero between uses.
    counts: Vec<u32>,
}

/// How often a line occurs in the other text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Matches {
    None,
    Few,
    Many,
}

impl Myers {
    pub(super) fn new(tokens: usize) -> Self {
        Self { counts: vec![0; tokens] }
    }

    /// Sets the flags of the lines that differ and clears the others. What the budget does not cover counts as
    /// replaced.
    pub(super) fn compare(
        &mut self,
        old: &[Token],
        new: &[Token],
        removed: &mut [bool],
        added: &mut [bool],
        budget: &mut Budget,
    ) {
        let middle = Hunk { old: 0..old.len(), new: 0..new.len() }.trimmed(old, new);
        removed.fill(false);
        added.fill(false);
        let removed = &mut removed[middle.old.clone()];
        let added = &mut added[middle.new.clone()];
        let old_rest = self.set_aside(old, middle.old, new, removed);
        let new_rest = self.set_aside(new, middle.new, old, added);
        let (rest_removed, rest_added) = search(&old_rest, &new_rest, budget);
        for (flags, rest) in [(removed, rest_removed), (added, rest_added)] {
            for (flag, changed) in flags.iter_mut().filter(|flag| !**flag).zip(rest) {
                *flag = changed;
            }
        }
    }

    /// Flags the lines of `middle` that are not worth matching, and returns the others.
    fn set_aside(&mut self, lines: &[Token], middle: Range<usize>, other: &[Token], flags: &mut [bool]) -> Vec<Token> {
        let frequent = rough_sqrt(lines.len()).min(ALWAYS_FREQUENT);
        let lines = &lines[middle];
        for token in other {
            self.counts[token.0 as usize] += 1;
        }
        let classify = |token: &Token| match self.counts[token.0 as usize] as usize {
            0 => Matches::None,
            count if count < frequent => Matches::Few,
            _ => Matches::Many,
        };
        let matches: Vec<Matches> = lines.iter().map(classify).collect();
        for token in other {
            self.counts[token.0 as usize] = 0;
        }

        let mut start = 0;
        for stretch in matches.split(|&matches| matches == Matches::Few) {
            flag_stretch(stretch, &mut flags[start..start + stretch.len()]);
            start += stretch.len() + 1;
        }
        lines.iter().zip(flags).filter(|(_, flag)| !**flag).map(|(&token, _)| token).collect()
    }
}

/// Flags unmatched lines, and frequent ones lost among them, such as a blank line in a rewritten paragraph.
fn flag_stretch(stretch: &[Matches], flags: &mut [bool]) {
    let unmatched = |line: usize| usize::from(stretch.get(line) == Some(&Matches::None));
    let mut above = 0;
    let mut below = (0..SURROUNDINGS.min(stretch.len())).map(unmatched).sum::<usize>();
    for (line, flag) in flags.iter_mut().enumerate() {
        below = below + unmatched(line + SURROUNDINGS) - unmatched(line);
        let around = line.min(SURROUNDINGS) + (stretch.len() - line - 1).min(SURROUNDINGS);
        // The line itself counts once for each direction.
        let frequent = around + 2 - above - below;
        *flag = unmatched(line) == 1 || (above > 0 && below > 0 && above + below > 3 * frequent);
        above = above + unmatched(line) - line.checked_sub(SURROUNDINGS).map_or(0, unmatched);
    }
}

fn search(old: &[Token], new: &[Token], budget: &mut Budget) -> (Vec<bool>, Vec<bool>) {
    let mut removed = vec![false; old.len()];
    let mut added = vec![false; new.len()];
    let mut bisector = Bisector::new(rough_sqrt(old.len() + new.len() + 3));
    let mut pending = vec![(Hunk { old: 0..old.len(), new: 0..new.len() }, Effort::Bounded)];
    while let Some((part, effort)) = pending.pop() {
        let part = part.trimmed(old, new);
        if !part.is_one_sided()
            && let Ok(cut) = bisector.cut(&old[part.old.clone()], &new[part.new.clone()], effort, budget)
        {
            let old_at = part.old.start + cut.old;
            let new_at = part.new.start + cut.new;
            pending.push((Hunk { old: old_at..part.old.end, new: new_at..part.new.end }, cut.after));
            pending.push((Hunk { old: part.old.start..old_at, new: part.new.start..new_at }, cut.before));
        } else {
            removed[part.old].fill(true);
            added[part.new].fill(true);
        }
    }
    (removed, added)
}

/// The least power of two whose square exceeds `n`, from which Git derives its thresholds.
fn rough_sqrt(n: usize) -> usize {
    1 << (usize::BITS - n.leading_zeros()).div_ceil(2)
}
