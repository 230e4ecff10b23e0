//! Commits, refs and the index, from the sandbox to the host.

mod bad_input;
mod branches;
mod filters;
mod formats;
mod host_settings;
mod hosts;
mod index;
mod landing;
mod nested;
mod policies;
mod reach;
mod reflogs;
mod reftable;
mod settings;
mod sha256;
