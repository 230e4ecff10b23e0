//! The `copyback` command: arguments and output around the library's public API.

mod args;
mod commands;
mod failure;
mod flags;
mod human;
mod log;
mod output;
mod pager;
mod paths;
mod progress;
mod schema;
mod serve;
mod signals;
mod status;

use std::io::{ErrorKind, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use clap::Parser;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use args::Cli;
use failure::Failure;
use output::Output;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return output::usage(&error),
    };
    shed_unreadable_home();
    start_logging(cli.verbose);
    let output = Output::new(&cli);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(error) => return ExitCode::from(output.fail(&Failure::usage(format!("cannot start: {error}")))),
    };
    let status = runtime.block_on(commands::execute(cli, &output));
    // All work has been awaited; a read of standard input must not hold the exit up.
    runtime.shutdown_background();
    ExitCode::from(status)
}

/// `sudo -u` can leave another user's home in the environment. Git shrugs at that, but libgit2 then opens no repository.
fn shed_unreadable_home() {
    let is_off_limits = |name: &&str| {
        let probe = std::env::var_os(name).map(|folder| Path::new(&folder).join(".").metadata());
        probe.is_some_and(|probe| probe.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied))
    };
    if let Some(name) = ["HOME", "XDG_CONFIG_HOME"].into_iter().find(is_off_limits)
        && let Ok(program) = std::env::current_exe()
    {
        // This returns only if it fails, and then the library's own error names the cause.
        let _ = Command::new(program).args(std::env::args_os().skip(1)).env_remove(name).exec();
    }
}

fn start_logging(verbosity: u8) {
    // The notice tells a person all that the diagnostics would.
    let default = ["warn,copyback::diagnostic=off", "info", "debug"].get(usize::from(verbosity)).unwrap_or(&"trace");
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    let is_coloured =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_span_events(FmtSpan::CLOSE).with_target(false);
    logger.with_writer(std::io::stderr).with_ansi(is_coloured).log_internal_errors(false).init();
}
