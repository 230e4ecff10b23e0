//! The public `Engine` and `Run`, their options, and one file for each operation.

pub(crate) mod discard;
mod engine;
#[cfg(test)]
mod fault_tests;
mod options;
pub(crate) mod preview;
pub(crate) mod recover;
mod refresh;
mod run;
mod undo;

pub use engine::{Engine, Sweep};
pub use options::{ExecOptions, Reach, RestoreOptions, StageOptions};
pub use preview::{Diff, FileStat};
pub use run::Run;
