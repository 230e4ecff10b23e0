//! The one error type, classified by reason and never by message.

use std::fmt;
use std::io::{self, ErrorKind};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

pub(crate) use crate::code::{Code, Reason, Step};
use crate::report::{Report, Stats};

/// The result of a Copyback call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// The message names the cause. It may hold host paths and a sandbox's (escaped) standard error: for a shared log, use
/// the events or [`Report::notice`].
///
/// Its [`source`](std::error::Error::source) is the failure behind it, if there was one: Git's, or an [`io::Error`] of
/// the host or of a [`Transport`](crate::Transport). [`io::Error::get_ref`] leads on to a transport's own type.
#[derive(Debug, Clone)]
pub struct Error(Box<Inner>);

/// A source is only ever read, so it need not cost `Error` its unwind safety.
type Source = Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.0.source.as_deref()?;
        Some(source.as_ref())
    }
}

#[derive(Debug, Clone)]
struct Inner {
    code: Code,
    reason: Reason,
    step: Option<Step>,
    message: String,
    source: Option<Source>,
    report: Option<Report>,
    stats: Stats,
}

impl Error {
    /// The class of failure, which decides the exit status and whether a restore is retried.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The cause, more exactly than [`Self::code`].
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The innermost step that failed, if the call had steps.
    pub fn step(&self) -> Option<Step> {
        self.0.step
    }

    /// The run as it stands after the failure, if the call got as far as a run.
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }

    /// What the call cost until it failed, also if it left no run to report on.
    pub fn stats(&self) -> &Stats {
        &self.0.stats
    }

    pub(crate) fn new(reason: Reason, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let stats = Stats::default();
        Self(Box::new(Inner { code: reason.code(), reason, step: None, message, source: None, report: None, stats }))
    }

    /// Keeps the failure behind this one. The message stays as it is.
    pub(crate) fn caused_by(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source.into())));
        self
    }

    /// A failure of the host's file system while doing `action`. An `Error` that crossed a `Read` comes out whole.
    pub(crate) fn io(action: impl fmt::Display, source: io::Error) -> Self {
        let source = match source.downcast::<Self>() {
            Ok(error) => return error,
            Err(source) => source,
        };
        let reason = match source.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Reason::PermissionDenied,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Reason::DiskFull,
            _ => Reason::Io,
        };
        Self::new(reason, format!("cannot {action}: {source}")).caused_by(source)
    }

    /// Names the step, unless an inner one is named already.
    pub(crate) fn at(mut self, step: Step) -> Self {
        self.0.step.get_or_insert(step);
        self
    }

    /// Puts first the failure of a transport that led to this one.
    pub(crate) fn after_transport_failure(mut self, cause: io::Error) -> Self {
        let words = crate::tree::printable(cause.to_string().as_bytes());
        self.0.message = format!("the transport failed: {words}; {}", self.0.message);
        self.caused_by(cause)
    }

    pub(crate) fn reworded(mut self, change: impl FnOnce(&str) -> String) -> Self {
        self.0.message = change(&self.0.message);
        self
    }

    pub(crate) fn costing(mut self, stats: Stats) -> Self {
        self.0.stats = stats.clone();
        self.map_report(|report| Report { stats, ..report })
    }

    pub(crate) fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    /// Attaches the run's report, which then tells of this failure.
    pub(crate) fn about(mut self, report: Report) -> Self {
        let (code, reason, message) = (Some(self.0.code), Some(self.0.reason), Some(self.0.message.clone()));
        self.0.report = Some(Report { code, reason, message, ..report });
        self
    }

    pub(crate) fn map_report(mut self, change: impl FnOnce(Report) -> Report) -> Self {
        self.0.report = self.0.report.take().map(change);
        self
    }
}

// Lets an `Error` cross a `Read` or `Write`; `Error::io` takes it out again.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Names the step of a failure, unless an inner one is named already.
pub(crate) trait AtStep {
    fn at(self, step: Step) -> Self;
}

impl<T> AtStep for Result<T> {
    fn at(self, step: Step) -> Self {
        self.map_err(|error| error.at(step))
    }
}

/// Adds what was being done to an I/O error.
pub(crate) trait IoContext<T> {
    /// The message reads "cannot `verb` `path`: cause".
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| {
            let path = crate::tree::printable(path.as_ref().as_os_str().as_encoded_bytes());
            Error::io(format_args!("{verb} {path}"), source.into())
        })
    }
}
