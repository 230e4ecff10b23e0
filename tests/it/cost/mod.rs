//! What a run costs, counted in calls, bytes, inodes and system calls.

#[cfg(feature = "system-tests")]
mod reflinks;
