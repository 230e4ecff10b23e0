//! Signing the commits that a plan makes, as the host's Git would have.

use std::cell::RefCell;
use std::path::Path;

use crate::control::Control;
use crate::error::Result;
use crate::git::{Repo, Signed};
use crate::report::{Warning, WarningKind};
use crate::tree::Digest;

/// Signs the commits of a plan that is about to be applied.
pub(super) struct Signer<'a> {
    control: &'a Control,
    scratch: &'a Path,
    /// Why a commit stayed unsigned. No later one is tried, so that a restore waits for a signer only once.
    failure: RefCell<Option<String>>,
}

impl<'a> Signer<'a> {
    pub(super) fn new(control: &'a Control, scratch: &'a Path) -> Self {
        Self { control, scratch, failure: RefCell::default() }
    }

    /// Gives the signed twin of `commit`, or else `commit` itself.
    pub(super) fn sign(&self, repo: &Repo, commit: Digest) -> Result<Digest> {
        if self.failure.borrow().is_some() {
            return Ok(commit);
        }
        match repo.sign(commit, self.scratch, self.control)? {
            Signed::As(signed) => Ok(signed),
            Signed::Not(cause) => {
                self.failure.replace(Some(cause));
                Ok(commit)
            }
        }
    }

    pub(super) fn warning(&self) -> Option<Warning> {
        let cause = self.failure.take()?;
        let message = format!(
            "commit.gpgSign is set, but the commit that Copyback made is not signed: {cause}. Sign it with \
             `git commit --amend --no-edit -S`."
        );
        Some(Warning { kind: WarningKind::CommitUnsigned, message })
    }
}
