//! Long text for a terminal.

use std::io::{IsTerminal, Write};
use std::process::{Command, Stdio};

use anstream::{AutoStream, ColorChoice};

/// What `sh` exits with when it cannot start a command.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Prints styled `text`, through the pager if standard output is a terminal. A reader that quits is no error.
pub(crate) fn show(text: &str) {
    let stdout = std::io::stdout();
    let text = match AutoStream::choice(&stdout) {
        ColorChoice::Never => anstream::adapter::strip_str(text).to_string(),
        _ => text.to_owned(),
    };
    if text.is_empty() || (stdout.is_terminal() && page(&text)) {
        return;
    }
    let _ = stdout.lock().write_all(text.as_bytes());
}

/// Gives `false` if there is no pager.
fn page(text: &str) -> bool {
    let mut command = match std::env::var_os("PAGER") {
        Some(pager) if pager.is_empty() => return false,
        Some(pager) => {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(pager);
            shell
        }
        None => {
            let mut less = Command::new("less");
            less.arg("-FRX");
            less
        }
    };
    // A plain `PAGER=less` would show the colours as escape codes.
    if std::env::var_os("LESS").is_none() {
        command.env("LESS", "FRX");
    }
    let Ok(mut pager) = command.stdin(Stdio::piped()).spawn() else { return false };
    if let Some(mut input) = pager.stdin.take() {
        let _ = input.write_all(text.as_bytes());
    }
    let status = pager.wait().ok().and_then(|status| status.code());
    !status.is_some_and(|status| NOT_STARTED.contains(&status))
}
