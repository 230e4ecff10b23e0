//! Every repository operation, behind our own types. Only this module knows git2.

mod export;
mod history;
pub(crate) mod index;
pub(crate) mod lfs;
mod objects;
mod outside;
mod patch;
mod quarantine;
mod repo;
mod seed;
mod state;
mod trees;

pub(crate) use export::{Export, Found, Wanted, export};
pub(crate) use outside::{global_ignore, tracked_by_git};
pub(crate) use patch::{Version, write_patch};
pub(crate) use quarantine::Inspection;
pub(crate) use repo::Repo;
pub(crate) use seed::{GitFile, Seed, Shipped, Source};
pub(crate) use state::{Head, RefName, RepoState};
pub(crate) use trees::{Node, Tree};

use crate::error::{Error, Reason, Result};
use crate::tree::{Digest, printable};

/// Adds what was being done to a git2 error.
trait GitContext<T> {
    fn git(self, action: &str) -> Result<T>;
}

impl<T> GitContext<T> for Result<T, git2::Error> {
    fn git(self, action: &str) -> Result<T> {
        // libgit2 reports a system error only as text; `errno` still has its type.
        let errno = std::io::Error::last_os_error();
        self.map_err(|error| {
            let action = format!("{action} ({})", printable(error.message().as_bytes()));
            match (error.class(), error.code()) {
                (git2::ErrorClass::Os | git2::ErrorClass::Filesystem, _) => Error::io(action, errno),
                (_, git2::ErrorCode::Locked) => Error::new(Reason::GitLocked, format!("cannot {action}")),
                _ => Error::new(Reason::Git, format!("cannot {action}")),
            }
        })
    }
}

fn oid(digest: Digest) -> git2::Oid {
    git2::Oid::from_bytes(&digest.0).unwrap_or(git2::Oid::ZERO_SHA1)
}

fn digest(oid: git2::Oid) -> Digest {
    Digest(oid.as_bytes().first_chunk().copied().unwrap_or_default())
}
