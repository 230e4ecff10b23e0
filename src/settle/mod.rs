//! A run from staging to its end: attempts, retry, the stop fence, holds, recovery and turns.

mod discard;
mod engine;
#[cfg(test)]
mod fault_tests;
mod fence;
mod hooks;
mod job;
mod options;
mod plan;
mod preview;
mod recover;
mod refresh;
mod restore;
mod run;
mod stage;
mod undo;
mod workspace;

pub use engine::{Engine, Sweep};
pub use hooks::{HookContext, HookError};
pub use options::{ExecOptions, Reach, RestoreOptions, Side, StageOptions, Unrestored, WorkSource};
pub use preview::{Diff, FileStat};
pub use run::Run;
