//! Moves each run of changed lines to a canonical place, so that the same edit on two sides gives the same hunk.

use imara_diff::Token;

use super::budget::Budget;

/// Joins the runs in `changed` that can reach each other, and leaves each at the lowest place that faces a change in
/// the `other` text, or else as low as it goes.
pub(super) fn slide(lines: &[Token], changed: &mut [bool], other: &[bool], budget: &mut Budget) {
    // Both texts have the same unchanged lines, so the gaps between those correspond by number.
    let faces_change: Vec<bool> = other.split(|&is| !is).map(|gap| !gap.is_empty()).collect();
    let mut run = Run { lines, changed, start: 0, end: 0, gap: 0 };
    while run.advance() {
        let facing = loop {
            let length = run.end - run.start;
            while run.up() {}
            let top = run.gap;
            while run.down() {}
            if budget.spend(run.gap - top).is_err() {
                return;
            }
            // A run that has grown may move in ways that its parts could not.
            if run.end - run.start == length {
                break (top..=run.gap).rfind(|&gap| faces_change[gap]);
            }
        };
        while facing.is_some_and(|gap| gap < run.gap) && run.up() {}
    }
}

struct Run<'a> {
    lines: &'a [Token],
    changed: &'a mut [bool],
    start: usize,
    end: usize,
    /// How many unchanged lines precede the run.
    gap: usize,
}

impl Run<'_> {
    /// Turns to the next run, if there is one.
    fn advance(&mut self) -> bool {
        let Some(unchanged) = self.changed[self.end..].iter().position(|&is| is) else { return false };
        self.gap += unchanged;
        self.start = self.end + unchanged;
        self.end = self.start;
        self.absorb_neighbours();
        true
    }

    fn up(&mut self) -> bool {
        let movable = self.start > 0 && self.lines[self.start - 1] == self.lines[self.end - 1];
        if movable {
            self.start -= 1;
            self.end -= 1;
            self.gap -= 1;
            self.changed.swap(self.start, self.end);
            self.absorb_neighbours();
        }
        movable
    }

    fn down(&mut self) -> bool {
        let movable = self.lines.get(self.end) == Some(&self.lines[self.start]);
        if movable {
            self.changed.swap(self.start, self.end);
            self.start += 1;
            self.end += 1;
            self.gap += 1;
            self.absorb_neighbours();
        }
        movable
    }

    fn absorb_neighbours(&mut self) {
        self.start -= self.changed[..self.start].iter().rev().take_while(|&&is| is).count();
        self.end += self.changed[self.end..].iter().take_while(|&&is| is).count();
    }
}
