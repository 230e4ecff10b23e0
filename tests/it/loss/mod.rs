//! Nothing is destroyed without proof.

mod damage;
mod gate;
mod git_folders;
mod host;
mod rescue;
mod sandbox_repos;
mod utilities;
mod workspace;
