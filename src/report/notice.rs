//! Plain words for a run that needs a person: what happened, whether files are safe, and what to type.

use std::fmt;

use serde::{Deserialize, Serialize};

open_names! {
    /// How urgent a notice is.
    pub enum Tone {
        /// Nothing is wrong.
        Info,
        /// It may clear by itself.
        Warning,
        /// A person must act.
        Error,
    }
}

/// A command that gets the run further.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Suggestion {
    /// What it is for.
    pub purpose: String,
    /// What to type.
    pub command: String,
}

/// A message for a person, made of fixed sentences: no host path, process id or output of the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Notice {
    /// How urgent it is.
    pub tone: Tone,
    /// Whether any file changed, and what happened.
    pub title: String,
    /// Where the work is, and who must do what.
    pub body: String,
    /// The commands to choose from.
    pub next: Vec<Suggestion>,
    /// The code, reason and step.
    pub details: String,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}", self.title, self.body)?;
        let width = self.next.iter().map(|next| next.purpose.len()).max().unwrap_or(0);
        self.next.iter().try_for_each(|next| writeln!(f, "  {:width$}    {}", next.purpose, next.command))?;
        write!(f, "Technical details: {}", self.details)
    }
}

/// "1 file", "2 files".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The notices of one run that were just delivered: a hash of each, and its time in milliseconds.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecentNotices(pub(crate) Vec<(u64, u64)>);

impl RecentNotices {
    const GAP: u64 = 3500;

    /// Whether a notice is to be delivered at `now`. If so, it is noted.
    pub(crate) fn admit(&mut self, hash: u64, now: u64) -> bool {
        self.0.retain(|(_, then)| now.abs_diff(*then) < Self::GAP);
        let is_news = self.0.iter().all(|(known, _)| *known != hash);
        if is_news {
            self.0.push((hash, now));
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::RecentNotices;

    #[test]
    fn the_same_notice_is_delivered_once_within_three_and_a_half_seconds() {
        let mut recent = RecentNotices::default();
        let offers = [(1, 0), (1, 1), (2, 2), (1, 3499), (1, 3500), (2, 3500), (1, 3501)];
        assert_eq!(offers.map(|(hash, at)| recent.admit(hash, at)), [true, false, true, false, true, false, false]);
    }
}
