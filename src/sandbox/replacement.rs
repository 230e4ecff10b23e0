//! A delivery into a sandbox that is in use. It overwrites nothing that was written after the host's look.

use super::Removal;
use crate::error::{Error, Reason, Result};
use crate::intake::Survey;
use crate::tree::{RelPath, Time};

/// What a delivery removes and checks, besides the paths that it is given.
#[derive(Debug, Default)]
pub(crate) struct Replacement {
    /// Its `not_files` are not needed: whatever stands at a delivered path goes.
    pub(crate) removal: Removal,
    /// When the look began, on the sandbox's clock. `None` overwrites whatever is there.
    pub(crate) since: Option<Time>,
    /// The paths that the look found, and that must still exist if they are delivered.
    pub(crate) found: Vec<RelPath>,
    /// Paths that are not replaced, but at and below which nothing may have changed.
    pub(crate) watched: Vec<RelPath>,
    /// Repositories, each with the listing that its index should have.
    pub(crate) indexes: Vec<(RelPath, Vec<u8>)>,
    /// Whether the receipt should have a survey, if that saves a call.
    pub(crate) wants_survey: bool,
}

/// How a delivery ended.
pub(crate) enum Delivered {
    Whole(Receipt),
    /// A path had changed since the look, and nothing was touched.
    Declined,
}

impl Delivered {
    pub(crate) fn whole(self) -> Result<Receipt> {
        match self {
            Self::Whole(receipt) => Ok(receipt),
            Self::Declined => Err(written_meanwhile()),
        }
    }
}

/// What a delivery found out.
#[derive(Default)]
pub(crate) struct Receipt {
    /// A delivered file whose change time is no later than this holds what was sent.
    pub(crate) sealed: Option<Time>,
    /// The repositories whose index has another listing than it should.
    pub(crate) stale_indexes: Vec<RelPath>,
    /// The files that the sandbox's Git was to write, if it failed.
    pub(crate) unwritten: Vec<RelPath>,
    /// Of the touched paths alone. It has no listing: the one that was kept before stays.
    pub(crate) survey: Option<Box<Survey>>,
}

#[derive(Debug, thiserror::Error)]
#[error("a path changed after it was checked")]
struct LateWrite;

/// The failure of a delivery that met a write, which it left in place.
pub(crate) fn written_meanwhile() -> Error {
    let cause = "the sandbox was written to while it was being refreshed, and the write was kept";
    Error::new(Reason::UnrestoredWork, format!("{cause}; stop what is writing there and refresh again"))
        .caused_by(LateWrite)
}

/// Whether `error` is the one of [`written_meanwhile`].
pub(crate) fn is_late_write(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<LateWrite>())
}
