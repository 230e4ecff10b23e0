//! Brings a sandbox's files and commits back, three-way merged into a folder that kept changing.
//!
//! ```no_run
//! use copyback::{Engine, ExecOptions, RestoreOptions, StageOptions};
//!
//! # async fn example() -> copyback::Result<()> {
//! let run = Engine::open()?.stage(StageOptions::new("my-project")).await?;
//! run.exec(ExecOptions::new(["my-agent", "fix the build"])).await?;
//! let report = run.restore(RestoreOptions::new()).await?;
//! println!("{} files came back", report.changes.len());
//! # Ok(())
//! # }
//! ```
//!
//! [`Engine`] stages and finds runs, and [`Run`] does the rest. [`Reach`] says where the sandbox is, and a provider
//! plugs in by implementing [`Provider`] or [`Transport`].
//! Every call is safe to drop: it stops before its first write or finishes.
//!
//! # Features
//!
//! - `cli` (default): the `copyback` binary. Turn it off to embed the library without the binary's dependencies.
//! - `schema`: `JsonSchema` for [`Report`] and [`Event`].
//! - `testing`: the module `testing`, with transports that fail on cue and a lock holder. `cli` turns it on.

#[macro_use]
mod names;

mod apply;
mod choices;
mod code;
mod control;
mod disk;
mod engine;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod intake;
mod job;
mod lifecycle;
mod limits;
mod merge;
mod parse;
mod plan;
mod report;
mod restore;
mod sandbox;
mod scan;
mod stage;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod tree;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

pub use choices::{Existing, HistoryStyle, OnFailure, OutsideLinks, Policy, Side, Unrestored, WorkSource};
pub use code::{Code, Reason, Step};
pub use control::Cancel;
pub use engine::{
    Diff, Engine, ExecOptions, FileStat, Imported, Log, LogDetail, LoggedCommit, Reach, Rescued, RescuedRef,
    RestoreOptions, Run, StageOptions, Sweep, Trusted,
};
pub use error::{Error, Result};
pub use limits::Limit;
pub use report::{
    Action, Attempt, CommandEnding, CommandOutcome, Conflict, ConflictKind, Effect, Event, FileChange, HistoryKind,
    HistoryRow, HookKind, HookOutcome, Notice, Phase, RefAction, RefChange, Report, Skipped, Staging, State, Stats,
    Suggestion, Tone, WaitingWork, Warning, WarningKind, WorkspacePath,
};
pub use restore::{HookContext, HookError};
pub use sandbox::{Call, CommandTransport, Ending, Provider, ProviderTransport, Purpose, Transport};
pub use tree::SkipReason;
