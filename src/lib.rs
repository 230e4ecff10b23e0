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
//! plugs in by implementing [`Transport`]. Every call is safe to drop: it stops before its first write or finishes.
//!
//! # Features
//!
//! - `cli` (default): the `copyback` binary. Turn it off to embed the library without the binary's dependencies.
//! - `schema`: `JsonSchema` for [`Report`] and [`Event`].
//! - `testing`: the module `testing`, with transports that fail on cue and a lock holder.

#[macro_use]
mod names;

mod apply;
mod control;
mod disk;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod intake;
mod limits;
mod merge;
mod report;
mod sandbox;
mod scan;
mod settle;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod tree;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

pub use control::Cancel;
pub use error::{Code, Error, Reason, Result, Step};
pub use limits::Limit;
pub use merge::{ConflictKind, Policy};
pub use report::{
    Action, Attempt, CommandEnding, CommandOutcome, Conflict, Effect, Event, FileChange, HistoryKind, HistoryRow,
    HookKind, HookOutcome, Notice, Phase, RefAction, RefChange, Report, Skipped, State, Suggestion, Tone, Warning,
    WarningKind, WorkspacePath,
};
pub use sandbox::{Call, CommandTransport, Ending, Purpose, Transport};
pub use settle::{
    Diff, Engine, ExecOptions, FileStat, HookContext, HookError, Reach, RestoreOptions, Run, Side, StageOptions, Sweep,
    Unrestored, WorkSource,
};
pub use store::{Existing, OutsideLinks};
pub use tree::SkipReason;
