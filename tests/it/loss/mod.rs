//! Nothing is destroyed without proof.

mod damage;
mod gate;
mod git_folders;
mod hidden_work;
mod host;
mod refresh;
mod rescue;
mod sandbox_repos;
mod secrets;
mod utilities;
mod workspace;
