//! Finds a point on a short path through the edit graph by searching from both corners.
//!
//! A point is `(x, y)`: that many old and new lines lie before it. Its diagonal is `x - y`.

use imara_diff::Token;

use crate::merge::text::budget::{Budget, Exhausted};
use crate::merge::text::diff::{common_prefix, common_suffix};

/// Up to this many edits from each corner, the search is exact.
const EXACT_EDITS: isize = 256;

/// This many shared lines in a row suggest that a path is the right one.
const LONG_RUN: usize = 20;

/// A path is promising when it has passed more than this many lines for each edit.
const GOOD_PACE: isize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Search until the two ends meet. Used where the distance is known to be small.
    Exact,
    /// Settle for a good guess when the texts are far apart.
    Bounded,
}

pub(super) struct Cut {
    pub(super) old: usize,
    pub(super) new: usize,
    pub(super) before: Effort,
    pub(super) after: Effort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Corner {
    Start,
    End,
}

#[derive(Clone, Copy)]
struct Point {
    x: isize,
    y: isize,
}

impl Point {
    /// `guessed_from` is the corner whose search proposed the point, unless the two searches met there.
    fn cut(self, guessed_from: Option<Corner>) -> Cut {
        let bounded_if = |corner| if guessed_from == Some(corner) { Effort::Bounded } else { Effort::Exact };
        Cut {
            old: self.x as usize,
            new: self.y as usize,
            before: bounded_if(Corner::End),
            after: bounded_if(Corner::Start),
        }
    }
}

struct Graph<'a> {
    old: &'a [Token],
    new: &'a [Token],
    end: Point,
}

impl Graph<'_> {
    /// How many of the next `limit` lines are shared, going on from `point` away from `corner`.
    fn run(&self, point: Point, corner: Corner, limit: usize) -> usize {
        let (Some(old), Some(new)) =
            (self.old.split_at_checked(point.x as usize), self.new.split_at_checked(point.y as usize))
        else {
            return 0;
        };
        match corner {
            Corner::Start => common_prefix(&old.1[..old.1.len().min(limit)], new.1),
            Corner::End => common_suffix(&old.0[old.0.len().saturating_sub(limit)..], new.0),
        }
    }

    /// Pulls a point that has overshot an edge back along its diagonal.
    fn clamp(&self, Point { x, y }: Point) -> Point {
        let excess = (x - self.end.x).max(y - self.end.y).max(0) + x.min(y).min(0);
        Point { x: x - excess, y: y - excess }
    }

    fn lines_from(&self, corner: Corner, point: Point) -> isize {
        match corner {
            Corner::Start => point.x + point.y,
            Corner::End => self.end.x - point.x + self.end.y - point.y,
        }
    }

    fn is_interior(&self, point: Point) -> bool {
        (1..self.end.x).contains(&point.x) && (1..self.end.y).contains(&point.y)
    }
}

/// The farthest points that a given number of edits reaches from one corner.
struct Wave {
    corner: Corner,
    /// The diagonal of the corner.
    home: isize,
    /// The diagonal of `reach[0]`. Each later entry is two diagonals lower.
    top: isize,
    reach: Vec<isize>,
    previous: Vec<isize>,
    /// Whether the last step followed a long run of shared lines.
    sprinted: bool,
}

impl Wave {
    fn new(corner: Corner) -> Self {
        Self { corner, home: 0, top: 0, reach: Vec::new(), previous: Vec::new(), sprinted: false }
    }

    fn restart(&mut self, origin: Point) {
        self.home = origin.x - origin.y;
        self.top = self.home;
        self.reach.clear();
        self.reach.push(origin.x);
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        self.reach.iter().zip(0..).map(|(&x, index)| Point { x, y: x - (self.top - 2 * index) })
    }

    /// Allows one more edit.
    fn step(&mut self, graph: &Graph, budget: &mut Budget) -> Result<(), Exhausted> {
        std::mem::swap(&mut self.reach, &mut self.previous);
        self.reach.clear();
        self.sprinted = false;
        let bottom = self.top - 2 * (self.previous.len() as isize - 1);
        let first = usize::from(self.top >= graph.end.x);
        let last = self.previous.len() - usize::from(bottom <= -graph.end.y);
        for index in first..=last {
            let higher = self.previous.get(index.wrapping_sub(1)).copied();
            let lower = self.previous.get(index).copied();
            let x = match self.corner {
                Corner::Start => higher.unwrap_or(0).max(lower.map_or(0, |x| x + 1)),
                Corner::End => higher.map_or(isize::MAX, |x| x - 1).min(lower.unwrap_or(isize::MAX)),
            };
            let diagonal = self.top + 1 - 2 * index as isize;
            let run = graph.run(Point { x, y: x - diagonal }, self.corner, usize::MAX);
            budget.spend(run + 1)?;
            self.sprinted |= run > LONG_RUN;
            self.reach.push(if self.corner == Corner::Start { x + run as isize } else { x - run as isize });
        }
        self.top += 1 - 2 * first as isize;
        Ok(())
    }

    /// The first point that has reached or passed the `other` wave.
    fn meets(&self, other: &Self) -> Option<Point> {
        let offset = self.top - other.top;
        if offset % 2 != 0 {
            return None;
        }
        let ours = self.points().skip((offset / 2).max(0) as usize);
        let theirs = other.reach.iter().skip((-offset / 2).max(0) as usize);
        let passed = |point: Point, x: isize| if self.corner == Corner::Start { point.x >= x } else { point.x <= x };
        ours.zip(theirs).find(|&(point, &x)| passed(point, x)).map(|(point, _)| point)
    }

    /// The best point that got far with few edits and has just come through a long run.
    fn promising(&self, graph: &Graph, edits: isize) -> Option<Point> {
        let opposite = if self.corner == Corner::Start { Corner::End } else { Corner::Start };
        let merit = |point: Point| graph.lines_from(self.corner, point) - (point.x - point.y - self.home).abs();
        self.points()
            .filter(|&point| merit(point) > GOOD_PACE * edits && graph.is_interior(point))
            .filter(|&point| graph.run(point, opposite, LONG_RUN) == LONG_RUN)
            .min_by_key(|&point| -merit(point))
    }

    fn farthest(&self, graph: &Graph) -> Option<(isize, Point)> {
        let points = self.points().map(|point| graph.clamp(point));
        points.map(|point| (graph.lines_from(self.corner, point), point)).min_by_key(|&(lines, _)| -lines)
    }
}

pub(super) struct Bisector {
    forward: Wave,
    backward: Wave,
    max_edits: isize,
}

impl Bisector {
    /// A bounded search takes its farthest point after `max_edits`.
    pub(super) fn new(max_edits: usize) -> Self {
        Self {
            forward: Wave::new(Corner::Start),
            backward: Wave::new(Corner::End),
            max_edits: EXACT_EDITS.max(max_edits as isize),
        }
    }

    /// The texts must not be empty, and must differ in their first lines and in their last.
    pub(super) fn cut(
        &mut self,
        old: &[Token],
        new: &[Token],
        effort: Effort,
        budget: &mut Budget,
    ) -> Result<Cut, Exhausted> {
        let graph = Graph { old, new, end: Point { x: old.len() as isize, y: new.len() as isize } };
        self.forward.restart(Point { x: 0, y: 0 });
        self.backward.restart(graph.end);
        let mut edits = 0;
        loop {
            edits += 1;
            self.forward.step(&graph, budget)?;
            if let Some(point) = self.forward.meets(&self.backward) {
                return Ok(graph.clamp(point).cut(None));
            }
            self.backward.step(&graph, budget)?;
            if let Some(point) = self.backward.meets(&self.forward) {
                return Ok(graph.clamp(point).cut(None));
            }
            if effort == Effort::Bounded
                && let Some(cut) = self.guess(&graph, edits)
            {
                return Ok(cut);
            }
        }
    }

    fn guess(&self, graph: &Graph, edits: isize) -> Option<Cut> {
        if edits > EXACT_EDITS && (self.forward.sprinted || self.backward.sprinted) {
            for wave in [&self.forward, &self.backward] {
                if let Some(point) = wave.promising(graph, edits) {
                    return Some(point.cut(Some(wave.corner)));
                }
            }
        }
        if edits < self.max_edits {
            return None;
        }
        let (ahead, forward) = self.forward.farthest(graph)?;
        let (behind, backward) = self.backward.farthest(graph)?;
        Some(if ahead > behind { forward.cut(Some(Corner::Start)) } else { backward.cut(Some(Corner::End)) })
    }
}
