//! What callers choose.

mod exec;
mod restore;
mod scope;
mod stage;
mod values;
mod wire;

pub use exec::ExecOptions;
pub use restore::RestoreOptions;
pub(super) use restore::absolute;
pub use stage::{Reach, StageOptions};
