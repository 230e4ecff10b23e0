//! Where work starts and lands, and what a person can do with it before it does.

mod branch;
mod defaults;
mod guide;
mod history;
mod looking;
mod partial;
mod revise;
mod source;
