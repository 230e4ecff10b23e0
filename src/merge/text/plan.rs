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
pub(super) struct Segment {
    pub(super) take: Take,
    pub(super) host: Range<usize>,
    pub(super) sandbox: Range<usize>,
}

/// The segments in order. Between them the two sides agree.
pub(super) fn plan(texts: &Texts) -> Vec<Segment> {
    let differ = |old: &[Token], new: &[Token]| {
        Differ::new(texts.lines.num_tokens() as usize, || Budget::for_lines(old.len() + new.len()))
    };
    // With a budget each, both sides are diffed alike however costly the other is.
    let [mut host, mut sandbox] =
        [&texts.host, &texts.sandbox].map(|side| Edits::new(differ(&texts.base, side).diff(&texts.base, side)));
    let mut refiner = differ(&texts.host, &texts.sandbox);
    let mut segments = Vec::new();

    while let Some(start) = host.next_start().into_iter().chain(sandbox.next_start()).min() {
        let starts = (host.locate(start), sandbox.locate(start));
        let same_place = host.next_place() == sandbox.next_place();
        // Edits that merely touch collide too: nothing says which goes first.
        let mut end = start;
        let mut by_host = false;
        let mut by_sandbox = false;
        loop {
            if host.take_touching(&mut end) {
                by_host = true;
            } else if sandbox.take_touching(&mut end) {
                by_sandbox = true;
            } else {
                break;
            }
        }
        let host = starts.0..host.locate(end);
        let sandbox = starts.1..sandbox.locate(end);
        if !(by_host && by_sandbox) {
            segments.push(Segment { take: if by_host { Take::Host } else { Take::Sandbox }, host, sandbox });
            continue;
        }
        let ours = &texts.host[host.clone()];
        let theirs = &texts.sandbox[sandbox.clone()];
        if ours != theirs {
            for Hunk { old, new } in refiner.diff(ours, theirs) {
                push_overlap(&mut segments, shifted(old, host.start), shifted(new, sandbox.start));
            }
        } else if !same_place {
            // Different edits with one outcome are clean, but Git bridges no overlaps across them.
            segments.push(Segment { take: Take::Host, host, sandbox });
        }
    }
    segments
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

fn push_overlap(segments: &mut Vec<Segment>, host: Range<usize>, sandbox: Range<usize>) {
    match segments.last_mut() {
        Some(last) if last.take == Take::Overlap && host.start - last.host.end <= MAX_BRIDGED_LINES => {
            last.host.end = host.end;
            last.sandbox.end = sandbox.end;
        }
        _ => segments.push(Segment { take: Take::Overlap, host, sandbox }),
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
