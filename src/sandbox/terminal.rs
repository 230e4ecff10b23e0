//! Lending the terminal to a command, and getting it back as it was.

use std::io::{self, IsTerminal};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::io::Errno;
use rustix::process::{getpgrp, test_kill_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

/// Whether standard input is a terminal, and this process is in its foreground.
pub(crate) fn owns_terminal() -> bool {
    io::stdin().is_terminal() && tcgetpgrp(io::stdin()).is_ok_and(|group| group == getpgrp())
}

/// When dropped, puts back the terminal's modes, which a killed program or transport leaves raw.
pub(super) struct Loan(Termios);

impl Loan {
    pub(super) fn begin() -> Option<Self> {
        tcgetattr(io::stdin()).ok().map(Self)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A shell in another pid namespace cannot name our group, so it leaves the foreground to its own dead one.
        if tcgetpgrp(io::stdin()).is_ok_and(|group| test_kill_process_group(group) == Err(Errno::SRCH)) {
            take_foreground();
        }
        if owns_terminal() {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
        }
    }
}

fn take_foreground() {
    // Unless this signal is blocked, asking from the background stops the process.
    if let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) {
        let _ = tcsetpgrp(io::stdin(), getpgrp());
        let _ = mask.thread_set_mask();
    }
}
