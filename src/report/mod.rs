//! What a call tells its caller. These types are also the JSON that the CLI prints.

mod event;
mod hold;
mod notice;
mod parts;
mod stats;

use serde::{Deserialize, Serialize};

use crate::code::{Code, Reason};
pub use event::{Event, Phase};
pub(crate) use hold::{HoldDetails, Stop};
pub use notice::{Notice, Suggestion, Tone};
pub(crate) use notice::{RecentNotices, count};
pub use parts::*;
pub use stats::Stats;

open_names! {
    /// Where a run stands.
    #[cfg_attr(test, derive(strum::VariantArray))]
    pub enum State {
        /// The sandbox is being filled, or that was cut short.
        Staging,
        /// The sandbox is ready, and may hold work.
        Staged,
        /// A command began and has no stop receipt yet.
        Running,
        /// A restore is under way, or its process died.
        Restoring,
        /// The last restore succeeded.
        Restored,
        /// A saved result waits for `accept`.
        Review,
        /// The last restore failed. The run waits for `repair`.
        Held,
        /// Restores keep meeting a live lock holder. `recover` goes on once it is gone.
        Waiting,
        /// Restores keep failing the same way. `recover` leaves the run to a person.
        Escalated,
        /// The last restore was reversed.
        Undone,
        /// A person repaired the run by hand.
        Resolved,
    }
}

impl State {
    pub(crate) fn is_held(self) -> bool {
        matches!(self, Self::Held | Self::Waiting | Self::Escalated)
    }

    /// Whether the run's last turn is over, one way or another.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Restored | Self::Resolved | Self::Undone)
    }
}

open_names! {
    /// What the last restore did to the workspace.
    #[derive(Default)]
    pub enum Effect {
        /// Nothing was written.
        #[default]
        Untouched,
        /// Everything was written.
        Applied,
        /// Writing began and was reversed.
        RolledBack,
        /// Writing was cut short. The next holder of the lock reverses it.
        Interrupted,
    }
}

/// A run as it stands, with the outcome of its latest restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Report {
    /// The version of this layout. Fields and names are added without changing it.
    pub schema: u32,
    /// The run's id.
    pub run: String,
    /// Where the run stands.
    pub state: State,
    /// The class of the failure, if there is one.
    pub code: Option<Code>,
    /// The cause of the failure, if there is one.
    pub reason: Option<Reason>,
    /// The failure in words. It may hold host paths and the sandbox's standard error.
    pub message: Option<String>,
    /// How many turns have begun.
    pub turn: u32,
    /// How many times the sandbox was reset.
    pub generation: u32,
    /// Whether the latest restore reached `before_apply`.
    pub host_written: bool,
    /// What the latest restore did to the workspace.
    pub workspace_effect: Effect,
    /// Whether this tells what a restore would do, not what one did.
    pub dry_run: bool,
    /// Whether a restore of this run changed the workspace, and can still be reversed.
    #[serde(default)]
    pub can_undo: bool,
    /// The attempts of the latest restore.
    pub attempts: Vec<Attempt>,
    /// The files that it changed or, if it wrote nothing, would change.
    pub changes: Vec<FileChange>,
    /// Its conflicts, open or decided by a policy.
    pub conflicts: Vec<Conflict>,
    /// What was left out on purpose.
    pub skipped: Vec<Skipped>,
    /// The refs that were moved, or kept aside.
    pub refs: Vec<RefChange>,
    /// How many commits the sandbox made.
    pub commits: u64,
    /// How the last command ended.
    pub command: Option<CommandOutcome>,
    /// The first 400 bytes of that command's words. It is empty if the runtime ran the command itself.
    #[serde(default)]
    pub command_line: Vec<String>,
    /// The size of the saved result that has not landed, if there is one.
    #[serde(default)]
    pub waiting: Option<WaitingWork>,
    /// The revision that was staged; `None` for the working files.
    #[serde(default)]
    pub base: Option<String>,
    /// The branch that the work lands on; `None` for the working files.
    #[serde(default)]
    pub branch: Option<String>,
    /// What the sandbox was sent, until its next turn begins.
    #[serde(default)]
    pub staging: Option<Staging>,
    /// The hooks that ran.
    pub hooks: Vec<HookOutcome>,
    /// What went wrong without failing the call.
    pub warnings: Vec<Warning>,
    /// The bytes that came from the sandbox, over all attempts.
    pub bytes_received: u64,
    /// What the call that gave this report cost.
    #[serde(default)]
    pub stats: Stats,
    /// What a person should know or do, if anything.
    pub notice: Option<Notice>,
    /// The workspace's path.
    pub workspace: String,
    /// The folder in the sandbox; `None` once it is cleaned up.
    pub sandbox: Option<String>,
    /// Everything that happened to the run, oldest first. Rows are only ever added.
    pub history: Vec<HistoryRow>,
}

/// How much work a saved result holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WaitingWork {
    /// How many files the sandbox changed.
    pub files: u64,
    /// How many commits it made.
    pub commits: u64,
}

impl Report {
    pub(crate) const SCHEMA: u32 = 1;
}

/// Lists paths in a message. Of many, it names the first few and counts the rest.
pub(crate) fn some_of(paths: &[crate::tree::RelPath]) -> String {
    const MOST_NAMED: usize = 20;
    let named: Vec<_> = paths.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
