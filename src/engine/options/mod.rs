//! What callers choose.

mod exec;
mod restore;
mod stage;

pub use exec::ExecOptions;
pub use restore::RestoreOptions;
pub use stage::{Reach, StageOptions};
