//! Showing that work is going on: bars on a terminal, and a line for each wait anywhere.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use copyback::{Code, Event, Phase};
use indicatif::{ProgressBar, ProgressStyle};

#[derive(Clone)]
pub(crate) struct ProgressBars {
    is_quiet: bool,
    bar: Arc<Mutex<Option<(Phase, ProgressBar)>>>,
}

impl ProgressBars {
    pub(crate) fn new(is_quiet: bool) -> Self {
        Self { is_quiet, bar: Arc::default() }
    }

    fn bar(&self) -> MutexGuard<'_, Option<(Phase, ProgressBar)>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn clear(&self) {
        if let Some((_, bar)) = self.bar().take() {
            bar.finish_and_clear();
        }
    }

    pub(crate) fn show(&self, event: &Event) {
        let say = |line: String| {
            self.clear();
            let _ = writeln!(std::io::stderr(), "{line}");
        };
        match *event {
            _ if self.is_quiet => {}
            Event::Progress { phase, bytes, total, .. } if std::io::stderr().is_terminal() => {
                self.advance(phase, bytes, total)
            }
            Event::SetupStarted { .. } => say("Running the set-up...".into()),
            Event::WaitingForLock { timeout_ms, .. } => {
                say(format!("Waiting up to {:.1?} for another process's lock...", Duration::from_millis(timeout_ms)));
            }
            Event::RetryScheduled { attempt, code, reason, delay_ms, .. } => {
                let effect = if code == Code::StageFailed { "nothing was lost" } else { "nothing was changed" };
                let reason = crate::human::words(reason);
                say(format!(
                    "Attempt {attempt} failed ({reason}); {effect}. Trying again in {:?}...",
                    Duration::from_millis(delay_ms)
                ));
            }
            _ => {}
        }
    }

    fn advance(&self, phase: Phase, bytes: u64, total: u64) {
        let mut shown = self.bar();
        if let Some((_, bar)) = shown.take_if(|(current, _)| *current != phase) {
            bar.finish_and_clear();
        }
        let (_, bar) = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix:9} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}");
            let bar = ProgressBar::new(total)
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
            (phase, bar.with_prefix(phase.to_string()))
        });
        bar.set_length(total);
        bar.set_position(bytes);
    }
}
