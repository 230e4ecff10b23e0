//! What Ctrl-C and `kill` mean: first end the command, whose work still comes back; then stop in order; then at once.

use std::sync::{Arc, Mutex, PoisonError};

use copyback::Cancel;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone)]
pub(crate) struct Signals {
    pub(crate) cancel: Cancel,
    /// Ends the command, while there is one.
    interrupt: Arc<Mutex<Option<Cancel>>>,
}

impl Signals {
    pub(crate) fn watch() -> Self {
        let signals = Self { cancel: Cancel::new(), interrupt: Arc::default() };
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let [Ok(mut interrupt), Ok(mut terminate), Ok(mut hangup)] = kinds.map(signal) else { return signals };
        let watcher = signals.clone();
        tokio::spawn(async move {
            let mut is_cancelled = false;
            loop {
                let kind = tokio::select! {
                    _ = interrupt.recv() => kinds[0],
                    _ = terminate.recv() => kinds[1],
                    _ = hangup.recv() => kinds[2],
                };
                match watcher.swap(None) {
                    Some(command) => command.cancel(),
                    // The journal makes even this safe.
                    None if is_cancelled => std::process::exit(128 + kind.as_raw_value()),
                    None => {
                        is_cancelled = true;
                        watcher.cancel.cancel();
                    }
                }
            }
        });
        signals
    }

    fn swap(&self, interrupt: Option<Cancel>) -> Option<Cancel> {
        std::mem::replace(&mut self.interrupt.lock().unwrap_or_else(PoisonError::into_inner), interrupt)
    }

    pub(crate) fn command_starts(&self) -> Cancel {
        let interrupt = Cancel::new();
        self.swap(Some(interrupt.clone()));
        interrupt
    }

    pub(crate) fn command_ended(&self) {
        self.swap(None);
    }
}
