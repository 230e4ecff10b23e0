//! What callers choose.

mod exec;
mod restore;
mod stage;

pub use exec::ExecOptions;
pub use restore::{RestoreOptions, Side, WorkSource};
pub use stage::{Reach, StageOptions};

open_names! {
    /// What a call does when it would drop work that was never restored.
    pub enum Unrestored {
        /// Refuse.
        Protect,
        /// Drop it, as `--force` does.
        Drop,
    }
}
