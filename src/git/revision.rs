//! What a revision that a person wrote names.

use super::{RefName, Repo};
use crate::error::{Error, Reason, Result};
use crate::tree::{Digest, printable};

impl Repo {
    /// The commit that `revision` names, through any tags. `None` if it names nothing.
    pub(crate) fn commit_named(&self, revision: &str) -> Result<Option<Digest>> {
        if revision.starts_with('-') || revision.contains(char::is_control) {
            return Ok(None);
        }
        let Some(id) = self.backend.revision(revision)?.filter(|id| self.has(*id)) else { return Ok(None) };
        let (_, target) = self.peel(id)?;
        if self.is_commit(target) {
            return Ok(Some(target));
        }
        let cause = format!("{} names a tree or a file, not a commit", printable(revision.as_bytes()));
        Err(Error::new(Reason::BadOption, format!("{cause}; give --base a branch, a tag or a commit id")))
    }

    /// The ref that Git takes `name` for, if it is the name of one and no more.
    pub(crate) fn ref_named(&self, name: &str) -> Result<Option<RefName>> {
        let places = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"].map(|place| format!("{place}{name}"));
        let candidates = places.into_iter().chain([format!("refs/remotes/{name}/HEAD")]);
        for candidate in candidates.filter_map(|full| RefName::new(full.as_bytes())) {
            if self.resolve(&candidate)?.is_some() {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}
