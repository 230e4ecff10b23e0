//! Nothing is destroyed without proof.

mod gate;
mod workspace;
