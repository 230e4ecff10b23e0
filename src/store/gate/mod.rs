//! The one gate before every deletion or overwrite of a sandbox, a saved result, displaced files or our refs.
//!
//! Whatever destroys one of these takes a [`Clearance`], and only this module makes one: for `--force`, or for proof
//! that the content is elsewhere or is ignored output. What cannot be judged gets none.

mod results;
mod run;
mod sandbox;

use std::marker::PhantomData;

use super::RunRecord;
use crate::choices::Unrestored;
use crate::error::{Error, Reason};
pub(crate) use results::Superseded;

/// Leave to destroy what `T` names.
#[derive(Debug)]
pub(crate) struct Clearance<T> {
    basis: Basis,
    subject: PhantomData<T>,
}

/// What a run's sandbox holds.
#[derive(Debug)]
pub(crate) enum OfSandbox {}

/// A run's saved results, displaced files and refs.
#[derive(Debug)]
pub(crate) enum OfRun {}

/// The refs that keep a run's base commits from being pruned.
#[derive(Debug)]
pub(crate) enum OfPins {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Basis {
    Force,
    /// The content was looked at, and is elsewhere too.
    Comparison,
    /// There is nothing there to lose.
    Absence,
}

impl<T> Clearance<T> {
    fn new(basis: Basis) -> Self {
        Self { basis, subject: PhantomData }
    }

    pub(super) fn is_forced(&self) -> bool {
        self.basis == Basis::Force
    }

    /// The caller's own word, if it gave it.
    pub(crate) fn by_force(work: Unrestored) -> Option<Self> {
        (work == Unrestored::Drop).then(|| Self::new(Basis::Force))
    }
}

/// The refusal to drop `what`.
pub(crate) fn unrestored(record: &RunRecord, what: &str) -> Error {
    let id = &record.id;
    let next = format!("see `copyback status {id}` and `copyback diff {id}`, or drop it with --force");
    Error::new(Reason::UnrestoredWork, format!("run {id} has {what}; {next}"))
}
