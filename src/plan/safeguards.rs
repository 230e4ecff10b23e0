//! What the host's Git would have done for a commit made there: sign it, and run hooks.

use std::cell::RefCell;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Contents, Planning};
use crate::control::Control;
use crate::error::Result;
use crate::git::{Repo, Signed};
use crate::report::{Warning, WarningKind};
use crate::tree::Digest;

/// The hooks that can refuse a commit. `post-commit` cannot, and Git LFS installs one in every repository.
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg"];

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

impl Planning<'_> {
    /// One warning for all the repositories that have commit hooks and get new commits.
    pub(super) fn hooks_warning(&self, contents: &Contents) -> Option<Warning> {
        let with_commits = self.saved.repos.iter().filter(|result| !result.inspection.commits.is_empty());
        let folders: Vec<_> =
            with_commits.filter_map(|result| Some(contents.repos.get(&result.path)?.hooks())).collect();
        let is_installed = |name: &&str| folders.iter().any(|folder| is_executable(&folder.join(name)));
        let installed: Vec<_> = COMMIT_HOOKS.into_iter().filter(is_installed).collect();
        if installed.is_empty() {
            return None;
        }
        let message = format!(
            "Your commit hooks ({}) did not run for the sandbox's commits. Run their checks before you push.",
            installed.join(", ")
        );
        Some(Warning { kind: WarningKind::HooksNotRun, message })
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
