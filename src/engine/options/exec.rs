//! A command to run in the sandbox.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::time::Duration;

use crate::control::Cancel;
use crate::sandbox::{Streams, Variables};

/// A command for [`Run::exec`](crate::Run::exec). By default it shares this process's standard streams and terminal.
#[derive(Debug)]
#[must_use]
pub struct ExecOptions {
    pub(crate) words: Vec<OsString>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) streams: Streams,
    pub(crate) interrupt: Cancel,
    pub(crate) keep: bool,
    pub(crate) variables: Variables,
}

impl ExecOptions {
    /// A program and its arguments. No shell reads them.
    pub fn new(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self {
            words,
            timeout: None,
            streams: Streams::default(),
            interrupt: Cancel::new(),
            keep: false,
            variables: Variables::default(),
        }
    }

    /// Stops the command after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Stops the command when `interrupt` is cancelled, and lets the call go on as if it had ended by itself.
    pub fn interrupt(mut self, interrupt: Cancel) -> Self {
        self.interrupt = interrupt;
        self
    }

    /// As [`StageOptions::env`](crate::StageOptions::env), for this command alone.
    pub fn env(mut self, setting: impl Into<OsString>) -> Self {
        self.variables.add(setting.into());
        self
    }

    /// Its standard input: a file or a pipe.
    pub fn stdin(mut self, input: impl Into<OwnedFd>) -> Self {
        self.streams.input = Some(input.into());
        self
    }

    /// Its standard output.
    pub fn stdout(mut self, output: impl Into<OwnedFd>) -> Self {
        self.streams.output = Some(output.into());
        self
    }

    /// Its standard error.
    pub fn stderr(mut self, errors: impl Into<OwnedFd>) -> Self {
        self.streams.errors = Some(errors.into());
        self
    }

    /// Has [`Run::settle`](crate::Run::settle) keep the sandbox for another turn.
    pub fn keep_sandbox(mut self) -> Self {
        self.keep = true;
        self
    }
}
