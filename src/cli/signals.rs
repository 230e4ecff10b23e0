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

/// Whether the process was told to ignore a signal, as `nohup` does. Only Linux says so without unsafe code.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}

impl Signals {
    pub(crate) fn watch() -> Self {
        let signals = Self { cancel: Cancel::new(), interrupt: Arc::default() };
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        let [Ok(mut interrupt), Ok(mut terminate)] = kinds.map(signal) else { return signals };
        signals.watch_hangups();
        let watcher = signals.clone();
        tokio::spawn(async move {
            let mut is_cancelled = false;
            loop {
                let kind = tokio::select! {
                    _ = interrupt.recv() => kinds[0],
                    _ = terminate.recv() => kinds[1],
                };
                match watcher.swap(None) {
                    Some(command) => command.cancel(),
                    // An apply that this cuts short is rolled back from its journal.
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

    /// A closing terminal may send several of these. They end the command, and never its restore.
    fn watch_hangups(&self) {
        let kind = SignalKind::hangup();
        let Some(Ok(mut hangups)) = (!is_ignored(kind)).then(|| signal(kind)) else { return };
        let watcher = self.clone();
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                if let Some(command) = watcher.swap(None) {
                    command.cancel();
                }
            }
        });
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
