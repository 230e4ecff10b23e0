//! Every repository operation, behind our own types. Only this module knows git2.

mod ancestry;
mod backend;
mod baseline;
mod carry;
mod checkout;
mod descent;
mod destination;
mod export;
mod files;
mod format;
mod history;
pub(crate) mod index;
mod layout;
pub(crate) mod lfs;
mod log;
mod loose;
mod new_repo;
mod objects;
mod operation;
mod outside;
mod own_refs;
mod pack_blobs;
mod pack_index;
pub(crate) mod packed_refs;
mod partial;
mod patch;
mod plain_pack;
mod quarantine;
mod ref_lookup;
mod reflogs;
mod replay;
mod repo;
mod revision;
mod seed;
mod settings;
mod signing;
mod state;
mod submodules;
mod symbolic;
mod trees;
mod user_refs;

pub(crate) use ancestry::Authorship;
pub(crate) use backend::RefFormat;
pub(crate) use baseline::{Arrival, RepoBaseline};
pub(crate) use carry::{Borrowed, check_saved_objects, packs_in};
pub(crate) use checkout::{Recipe, Recipes};
pub(crate) use descent::Descent;
pub(crate) use export::{Export, Found, LocalSandbox, Staged, Wanted, Worktree, clones_with_work, export};
pub(crate) use format::is_too_old_for_sha256;
pub(crate) use layout::{GitFile, GitFileContent};
pub(crate) use objects::timestamp;
pub(crate) use outside::{git as host_git, tracked_by_git};
pub(crate) use own_refs::RefSearch;
pub(crate) use pack_blobs::ReceivedPack;
pub(crate) use partial::{Promised, has_promises};
pub(crate) use patch::{Version, write_patch};
pub(crate) use quarantine::Inspection;
pub(crate) use ref_lookup::RefLookup;
pub(crate) use reflogs::NewReflogs;
pub(crate) use repo::Repo;
pub(crate) use seed::{Depth, HOST_CONFIG, IndexRecipe, Join, Joined, Seed, SeedPack};
pub(crate) use settings::Settings;
pub(crate) use signing::Signed;
pub(crate) use state::{Head, RefName, RepoState, is_obstructed};
pub(crate) use submodules::add_origin;
pub(crate) use symbolic::LONGEST_CHAIN;
pub(crate) use trees::{Node, Tree};

use crate::error::{Error, Reason, Result};
use crate::tree::printable;

/// Adds what was being done to a git2 error.
trait GitContext<T> {
    fn git(self, action: &str) -> Result<T>;
}

impl<T> GitContext<T> for Result<T, git2::Error> {
    fn git(self, action: &str) -> Result<T> {
        self.map_err(|error| classify(&error, action))
    }
}

fn classify(error: &git2::Error, action: &str) -> Error {
    let action = format!("{action} ({})", printable(error.message().as_bytes()));
    let of_system = matches!(error.class(), git2::ErrorClass::Os | git2::ErrorClass::Filesystem)
        .then(|| system_error(error).map_or(Reason::Io, |cause| Error::io("", cause).reason()));
    let reason = match of_system {
        // A file that may not be opened also counts as locked in libgit2.
        None | Some(Reason::Io) if error.code() == git2::ErrorCode::Locked => Reason::GitLocked,
        reason => reason.unwrap_or(Reason::Git),
    };
    let source = git2::Error::new(error.code(), error.class(), error.message());
    Error::new(reason, format!("cannot {action}")).caused_by(source)
}

/// libgit2 appends the C library's own words for `errno` to its message, and then clears it. This gets the type back.
fn system_error(error: &git2::Error) -> Option<std::io::Error> {
    system_error_in(error.message())
}

/// The error whose words end `message`.
fn system_error_in(message: &str) -> Option<std::io::Error> {
    let (_, words) = message.rsplit_once(": ")?;
    let mut all = (1..=133).map(std::io::Error::from_raw_os_error);
    all.find(|candidate| candidate.to_string().strip_prefix(words).is_some_and(|rest| rest.starts_with(" (")))
}
