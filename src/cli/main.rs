//! The `copyback` command: arguments and output around the library's public API.

mod args;
mod commands;
mod flags;
mod human;
mod output;
mod progress;
mod schema;
mod signals;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::FmtSpan;

use args::Cli;
use output::{Failure, Output};

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return output::usage(&error),
    };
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

fn start_logging(verbosity: u8) {
    // The notice tells a person all that the diagnostics would.
    let default = ["warn,copyback::diagnostic=off", "info", "debug"].get(usize::from(verbosity)).unwrap_or(&"trace");
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    let is_coloured =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_span_events(FmtSpan::CLOSE).with_target(false);
    logger.with_writer(std::io::stderr).with_ansi(is_coloured).log_internal_errors(false).init();
}
