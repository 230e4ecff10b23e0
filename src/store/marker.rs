//! The line in a sandbox that says whose it is, and how recent.

use super::{RunId, RunRecord};
use crate::error::{Error, Reason, Result};
use crate::tree::printable;

/// What a run expects to find.
#[derive(Clone, Debug)]
pub(crate) struct Marker {
    /// The line up to its epoch.
    pub(crate) owner: String,
    /// Rises with each restore and refresh, so that an older copy of the sandbox shows.
    pub(crate) epoch: u64,
    /// Whether a folder without it is known to be another run's.
    pub(crate) is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Age {
    Current,
    Older,
}

impl Marker {
    pub(crate) fn new(record: &RunRecord, epoch: u64) -> Self {
        Self {
            owner: format!("copyback-1 {} {}", record.id, record.sandbox.token),
            epoch,
            is_required: record.sandbox.is_taken,
        }
    }

    /// The run that a marker's text names.
    pub(crate) fn run_in(text: &[u8]) -> Option<RunId> {
        let rest = str::from_utf8(text).ok()?.strip_prefix("copyback-1 ")?;
        RunId::new(rest.split(' ').next()?).ok()
    }

    pub(crate) fn line(&self, epoch: u64) -> String {
        format!("{} {epoch}\n", self.owner)
    }

    /// Judges a marker's text. `None` if it is no marker; an error if it is another run's.
    pub(crate) fn age_of(&self, text: &[u8]) -> Result<Option<Age>> {
        let age = self.read(text)?;
        if age.is_none() && self.is_required {
            let message = "another run has used the sandbox's folder since; `copyback refresh --fresh` fills it anew";
            return Err(Error::new(Reason::ForeignSandbox, message));
        }
        Ok(age)
    }

    fn read(&self, text: &[u8]) -> Result<Option<Age>> {
        let Some((owner, epoch)) = str::from_utf8(text).ok().and_then(|text| text.trim_end().rsplit_once(' ')) else {
            return Ok(None);
        };
        match (owner.strip_prefix("copyback-1 "), epoch.parse::<u64>()) {
            (Some(_), Ok(epoch)) if owner == self.owner => {
                Ok(Some(if epoch < self.epoch { Age::Older } else { Age::Current }))
            }
            (Some(other), Ok(_)) => {
                let other = printable(other.split(' ').next().unwrap_or_default().as_bytes());
                let message =
                    format!("the sandbox's folder belongs to another run ({other}); name the right one with --sandbox");
                Err(Error::new(Reason::ForeignSandbox, message))
            }
            _ => Ok(None),
        }
    }
}
