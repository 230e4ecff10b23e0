//! Why a command failed, and its JSON form.

use copyback::{Code, Error, Reason, Report, Stats};
use serde_json::json;

use crate::output::SCHEMA;

/// A library error, or one of the CLI's own.
pub(crate) struct Failure {
    pub(crate) code: Code,
    pub(crate) reason: Reason,
    pub(crate) message: String,
    pub(crate) report: Option<Box<Report>>,
    pub(crate) stats: Box<Stats>,
}

impl Failure {
    pub(crate) fn new(code: Code, reason: Reason, message: String) -> Self {
        Self { code, reason, message, report: None, stats: Box::default() }
    }

    pub(crate) fn usage(message: String) -> Self {
        Self::new(Code::Usage, Reason::BadOption, message)
    }

    /// Adds what an earlier part of the same command cost.
    pub(crate) fn after(mut self, earlier: &Stats) -> Self {
        *self.stats += earlier;
        if let Some(report) = &mut self.report {
            report.stats += earlier;
        }
        self
    }

    pub(crate) fn json(&self, run: Option<&str>) -> serde_json::Value {
        json!({ "schema": SCHEMA, "run": run, "state": null, "code": self.code, "reason": self.reason, "message": self.message, "stats": self.stats })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            code: error.code(),
            reason: error.reason(),
            message: error.to_string(),
            report: error.report().cloned().map(Box::new),
            stats: Box::new(error.stats().clone()),
        }
    }
}
