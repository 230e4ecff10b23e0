//! Brings a sandbox's files and commits back, three-way merged into a folder that kept changing.

#[macro_use]
mod names;

mod error;
mod limits;
mod report;
mod tree;

pub use error::{Code, Error, Reason, Result, Step};
pub use limits::Limit;
pub use report::Report;
