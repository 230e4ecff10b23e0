//! What one call cost.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one call cost, over all its attempts. It is never stored, so a later `status` shows zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Stats {
    /// How many scripts and commands were started in the sandbox.
    pub calls: u64,
    /// The bytes that went to the sandbox, scripts included.
    pub bytes_sent: u64,
    /// The bytes that came from the sandbox.
    pub bytes_received: u64,
    /// The milliseconds spent in each step that was reached. No time is counted twice.
    pub steps_ms: BTreeMap<String, u64>,
}

impl AddAssign<&Self> for Stats {
    fn add_assign(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.bytes_received = self.bytes_received.saturating_add(other.bytes_received);
        for (step, more) in &other.steps_ms {
            let spent = self.steps_ms.entry(step.clone()).or_default();
            *spent = spent.saturating_add(*more);
        }
    }
}
