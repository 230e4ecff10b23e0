//! Counting what one call costs, from any of its threads.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Control, millis};
use crate::report::Stats;

#[derive(Default)]
pub(crate) struct Tally {
    calls: AtomicU64,
    sent: AtomicU64,
    received: AtomicU64,
    clock: Mutex<Clock>,
}

#[derive(Default)]
struct Clock {
    /// The steps that have begun and not ended, by key. Time goes to the innermost.
    open: BTreeMap<u64, String>,
    next_key: u64,
    since: Option<Instant>,
    spent: BTreeMap<String, Duration>,
}

impl Clock {
    fn book(&mut self) {
        let now = Instant::now();
        if let (Some(since), Some((_, step))) = (self.since.replace(now), self.open.last_key_value()) {
            *self.spent.entry(step.clone()).or_default() += now - since;
        }
    }
}

impl Tally {
    pub(crate) fn add_call(&self, script: &str) {
        self.calls.fetch_add(1, Relaxed);
        self.add_sent(script.len() as u64);
    }

    pub(crate) fn add_sent(&self, bytes: u64) {
        self.sent.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn add_received(&self, bytes: u64) {
        self.received.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut clock = self.clock();
        clock.book();
        Stats {
            calls: self.calls.load(Relaxed),
            bytes_sent: self.sent.load(Relaxed),
            bytes_received: self.received.load(Relaxed),
            steps_ms: clock.spent.iter().map(|(step, spent)| (step.clone(), millis(*spent))).collect(),
        }
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a step when it is dropped.
#[must_use]
pub(crate) struct Timing {
    tally: Arc<Tally>,
    key: u64,
}

impl Drop for Timing {
    fn drop(&mut self) {
        let mut clock = self.tally.clock();
        clock.book();
        clock.open.remove(&self.key);
    }
}

impl Control {
    /// Counts the time from now on towards `step`, but for that of the steps within it.
    pub(crate) fn timing(&self, step: impl Display) -> Timing {
        let mut clock = self.tally.clock();
        clock.book();
        let key = clock.next_key;
        clock.next_key += 1;
        clock.open.insert(key, step.to_string());
        Timing { tally: self.tally.clone(), key }
    }
}
