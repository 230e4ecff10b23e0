//! A cap on the work of algorithms that are quadratic at worst.
//!
//! It counts steps, not time, so that a merge gives the same bytes on every machine.

/// Of the order of a second of work.
const FIXED_STEPS: usize = 1 << 28;

/// Lets a file of any length have a few whole passes.
const STEPS_PER_LINE: usize = 2;

pub(super) struct Budget {
    steps: usize,
}

pub(super) struct Exhausted;

impl Budget {
    pub(super) fn for_lines(lines: usize) -> Self {
        Self { steps: lines.saturating_mul(STEPS_PER_LINE).saturating_add(FIXED_STEPS) }
    }

    #[cfg(test)]
    pub(super) fn of_steps(steps: usize) -> Self {
        Self { steps }
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.steps = self.steps.saturating_sub(steps);
        if self.steps == 0 { Err(Exhausted) } else { Ok(()) }
    }
}
