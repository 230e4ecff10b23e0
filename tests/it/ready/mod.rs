//! A sandbox that is ready for work.

mod advice;
mod config;
mod copy_in;
#[cfg(all(feature = "system-tests", target_os = "linux"))]
mod isolate;
mod setup;
