//! What callers choose.

mod exec;
mod reach;
mod restore;
mod scope;
mod stage;
pub(super) mod values;
mod wire;

pub use exec::ExecOptions;
pub use reach::Reach;
pub use restore::RestoreOptions;
pub(super) use restore::absolute;
pub(super) use stage::ConfigUse;
pub use stage::StageOptions;
pub(super) use wire::{check_staging_option, staging_keys};
