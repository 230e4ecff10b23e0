//! Finding a provider's limit on a size by running into it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What is known of one limit. Clones share it.
#[derive(Clone)]
pub(super) struct SizeLimit {
    safe: Arc<AtomicUsize>,
    most: Arc<AtomicUsize>,
}

impl SizeLimit {
    pub(super) fn between(safe: usize, most: usize) -> Self {
        Self { safe: Arc::new(safe.into()), most: Arc::new(most.into()) }
    }

    /// The largest size that is known to pass.
    pub(super) fn safe(&self) -> usize {
        self.safe.load(Relaxed).min(self.most())
    }

    /// The largest size that is worth trying.
    pub(super) fn most(&self) -> usize {
        self.most.load(Relaxed)
    }

    pub(super) fn passed(&self, size: usize) {
        self.safe.fetch_max(size, Relaxed);
    }

    /// Whether its size may be why something failed. If so, the limit is lower from now on.
    pub(super) fn blame(&self, size: usize) -> bool {
        let safe = self.safe.load(Relaxed);
        if size > safe {
            self.most.fetch_min(safe.max(size / 4), Relaxed);
        }
        size > safe
    }
}
