//! Lines up the two sides' diffs and decides which stretches of the host's text have to change.

use std::iter::Peekable;
use std::ops::Range;
use std::vec;

use imara_diff::Token;

use super::Texts;
use super::budget::Budget;
use super::diff::{Differ, Hunk};

/// Overlaps with no more lines than this between them read better as one.
const MAX_BRIDGED_LINES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Take {
    Host,
    Sandbox,
    Overlap,
}

/// Corresponding lines of the two sides, and whose belong in the result.
pub(super) struct Step {
    pub(super) take: Take,
    pub(super) host: Range<usize>,
    pub(super) sandbox: Range<usize>,
}

/// The steps in order. Between them the two sides agree.
pub(super) fn plan(texts: &Texts) -> Vec<Step> {
    let differ = |old: &[Token], new: &[Token]| {
        Differ::new(texts.lines.num_tokens() as usize, || Budget::for_lines(old.len() + new.len()))
    };
    // With a budget each, both sides are diffed alike however costly the other is.
    let [mut host, mut sandbox] =
        [&texts.host, &texts.sandbox].map(|side| Edits::new(differ(&texts.base, side).diff(&texts.base, side)));
    let mut refiner = differ(&texts.host, &texts.sandbox);
    let mut steps = Vec::new();

    while let Some(start) = host.next_start().into_iter().chain(sandbox.next_start()).min() {
        let starts = (host.locate(start), sandbox.locate(start));
        let same_place = host.next_place() == sandbox.next_place();
        // Edits that merely touch collide too: nothing says which goes first.
        let mut end = start;
        let (mut by_host, mut by_sandbox) = (false, false);
        loop {
            if host.take_touching(&mut end) {
                by_host = true;
            } else if sandbox.take_touching(&mut end) {
                by_sandbox = true;
            } else {
                break;
            }
        }
        let (host, sandbox) = (starts.0..host.locate(end), starts.1..sandbox.locate(end));
        if !(by_host && by_sandbox) {
            steps.push(Step { take: if by_host { Take::Host } else { Take::Sandbox }, host, sandbox });
            continue;
        }
        let (ours, theirs) = (&texts.host[host.clone()], &texts.sandbox[sandbox.clone()]);
        if ours != theirs {
            for Hunk { old, new } in refiner.diff(ours, theirs) {
                push_overlap(&mut steps, shifted(old, host.start), shifted(new, sandbox.start));
            }
        } else if !same_place {
            // Different edits with one outcome are clean, but Git bridges no overlaps across them.
            steps.push(Step { take: Take::Host, host, sandbox });
        }
    }
    steps
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

fn push_overlap(steps: &mut Vec<Step>, host: Range<usize>, sandbox: Range<usize>) {
    match steps.last_mut() {
        Some(last) if last.take == Take::Overlap && host.start - last.host.end <= MAX_BRIDGED_LINES => {
            (last.host.end, last.sandbox.end) = (host.end, sandbox.end);
        }
        _ => steps.push(Step { take: Take::Overlap, host, sandbox }),
    }
}

/// One side's hunks against the base, consumed from the top.
struct Edits {
    hunks: Peekable<vec::IntoIter<Hunk>>,
    /// Where the last consumed hunk ended, in the base and in the side.
    passed: (usize, usize),
}

impl Edits {
    fn new(hunks: Vec<Hunk>) -> Self {
        Self { hunks: hunks.into_iter().peekable(), passed: (0, 0) }
    }

    fn next_place(&mut self) -> Option<Range<usize>> {
        self.hunks.peek().map(|hunk| hunk.old.clone())
    }

    fn next_start(&mut self) -> Option<usize> {
        self.next_place().map(|place| place.start)
    }

    /// The side's line number for a base line between the consumed hunks and the others.
    fn locate(&self, base_line: usize) -> usize {
        self.passed.1 + (base_line - self.passed.0)
    }

    /// Consumes the next hunk if it starts by `end`, and extends `end` over it.
    fn take_touching(&mut self, end: &mut usize) -> bool {
        let Some(hunk) = self.hunks.next_if(|hunk| hunk.old.start <= *end) else { return false };
        self.passed = (hunk.old.end, hunk.new.end);
        *end = hunk.old.end.max(*end);
        true
    }
}
