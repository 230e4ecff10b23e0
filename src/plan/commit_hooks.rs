//! Warning that the host's commit hooks never saw the sandbox's commits.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{Contents, Planning};
use crate::report::{Warning, WarningKind};

/// The hooks that can refuse a commit. `post-commit` cannot, and Git LFS installs one in every repository.
const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg"];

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
