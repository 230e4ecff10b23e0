//! Nothing is destroyed without proof.

mod damage;
mod gate;
mod git_folders;
mod utilities;
mod workspace;
