//! Whether work can land on a branch without touching any checkout.

use std::collections::BTreeMap;

use super::state::obstacle;
use super::symbolic::LONGEST_CHAIN;
use super::{RefName, Repo};
use crate::error::{Error, Reason, Result};
use crate::tree::printable;

impl RefName {
    /// The branch that `--branch` names, by its short name or its full one.
    pub(crate) fn of_branch(name: &str) -> Result<Self> {
        let short = name.strip_prefix("refs/heads/").unwrap_or(name);
        // Git makes no branch of these names either: they would pass for an option or for the checkout.
        let is_misleading = short.starts_with('-') || matches!(short, "HEAD" | "@");
        Self::new(format!("refs/heads/{short}").as_bytes()).filter(|_| !is_misleading).ok_or_else(|| {
            let cause = format!("\"{}\" is not a valid branch name", printable(name.as_bytes()));
            Error::new(Reason::BadOption, format!("{cause}; give --branch one that `git branch` would take"))
        })
    }
}

impl Repo {
    /// The branch that `--branch` names or, for a symbolic one, the branch behind it.
    pub(crate) fn branch_behind(&self, name: &str) -> Result<RefName> {
        follow(name, &self.symbolic_refs()?)
    }

    /// As [`Self::branch_behind`], but fails unless the branch, which need not exist, can be made or moved.
    pub(crate) fn destination_branch(&self, name: &str) -> Result<RefName> {
        let symbolic = self.symbolic_refs()?;
        let branch = follow(name, &symbolic)?;
        let refuse = |cause: String| Err(Error::new(Reason::BadOption, cause));
        let has_checkout = self.git_dir() != self.common_dir() || self.settings.flag("core.bare") != Some(true);
        if has_checkout && self.branches_of(self.git_dir()).contains(branch.as_str().as_bytes()) {
            let next = "switch away from it, or choose another --branch";
            return refuse(format!(
                "the branch {name} is checked out in {}; {next}",
                self.work_dir.components().as_path().display()
            ));
        }
        if self.branches_elsewhere().contains(branch.as_str().as_bytes()) {
            let cause = format!("the branch {name} is checked out in another worktree (see `git worktree list`)");
            return refuse(format!("{cause}; choose another --branch"));
        }
        let branches = self.refs("refs/heads/")?;
        if let Some(other) = obstacle(&branches, &branch).or_else(|| obstacle(&symbolic, &branch)) {
            let other = other.branch().unwrap_or(other.as_str());
            return refuse(format!(
                "Git cannot have a branch {name} beside the branch {other}; choose another --branch"
            ));
        }
        Ok(branch)
    }
}

fn follow(name: &str, symbolic: &BTreeMap<RefName, RefName>) -> Result<RefName> {
    let mut branch = RefName::of_branch(name)?;
    for _ in 0..LONGEST_CHAIN {
        branch = symbolic.get(&branch).cloned().unwrap_or(branch);
    }
    if branch.branch().is_none() || symbolic.contains_key(&branch) {
        let message = format!("{name} is a symbolic ref that leads to no branch; choose another --branch");
        return Err(Error::new(Reason::BadOption, message));
    }
    Ok(branch)
}
