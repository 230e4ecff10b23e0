//! The state folder's formats, one to a file. `doc/formats.md` says how to change one.

mod applied;
mod baseline;
mod carried;
mod inventory;
mod rescued;
mod result;
pub(super) mod run;
mod shared;
#[cfg(test)]
mod tests;
mod trust;
