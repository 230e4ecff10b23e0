//! What a run costs, counted in calls, bytes, inodes and system calls.

mod calls;
mod inbound;
mod outbound;
#[cfg(target_os = "linux")]
mod recycling;
#[cfg(feature = "system-tests")]
mod reflinks;
mod refs;
mod reuse;
