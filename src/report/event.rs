//! What is happening now.

use serde::{Deserialize, Serialize};

use super::{HookKind, Notice, State};
use crate::code::{Code, Reason, Step};

open_names! {
    /// The direction of a transfer.
    pub enum Phase {
        /// Reading the host's files.
        Reading,
        /// Sending to the sandbox.
        Sending,
        /// Receiving from the sandbox.
        Receiving,
    }
}

/// A step in a run. Events hold only fixed sentences, codes and numbers, so they are safe for a shared log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// An attempt began. A staging or a refresh tells only of its second and third.
    #[non_exhaustive]
    AttemptStarted {
        /// Its number, from 1.
        attempt: u32,
    },
    /// An attempt failed, and another follows.
    #[non_exhaustive]
    RetryScheduled {
        /// The number of the one that failed.
        attempt: u32,
        /// The class of its failure.
        code: Code,
        /// Its cause.
        reason: Reason,
        /// The step that failed.
        step: Option<Step>,
        /// The wait before the next.
        delay_ms: u64,
    },
    /// A lock is taken, and the wait for it began.
    #[non_exhaustive]
    WaitingForLock {
        /// The longest that it will last.
        timeout_ms: u64,
    },
    /// Bytes are moving. At most ten of these come in a second.
    #[non_exhaustive]
    Progress {
        /// Which way.
        phase: Phase,
        /// How many so far.
        bytes: u64,
        /// How many are expected.
        total: u64,
    },
    /// One of the caller's hooks ended.
    #[non_exhaustive]
    HookFinished {
        /// Which one.
        hook: HookKind,
        /// Whether it succeeded.
        ok: bool,
    },
    /// One step failed in a restore that failed in the end. It comes once for each step, not for each attempt.
    #[non_exhaustive]
    Diagnostic {
        /// The step.
        step: Option<Step>,
        /// The class of its last failure.
        code: Code,
        /// Its cause.
        reason: Reason,
    },
    /// Something for a person. The same notice is not repeated within 3.5 seconds.
    Notice(Notice),
    /// The restore is over.
    #[non_exhaustive]
    Finished {
        /// Where the run stands.
        state: State,
        /// `None` if it succeeded.
        code: Option<Code>,
    },
    /// A staging or a refresh began.
    #[non_exhaustive]
    StagingStarted {},
    /// The sandbox is filled, and its `--setup` command begins.
    #[non_exhaustive]
    SetupStarted {},
    /// The staging or refresh is over.
    #[non_exhaustive]
    StagingFinished {
        /// `None` if it succeeded.
        code: Option<Code>,
        /// The cause of its failure.
        reason: Option<Reason>,
    },
}
