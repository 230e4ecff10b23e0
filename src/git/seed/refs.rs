//! The refs that a sandbox gets from the host, and those of its own that it keeps.

use std::collections::{BTreeMap, BTreeSet};

use super::history::NewHistory;
use super::merge_bases::Landmarks;
use crate::error::Result;
use crate::git::layout::git_file;
use crate::git::symbolic::LONGEST_CHAIN;
use crate::git::{GitFileContent, Head, RefName, Repo, RepoState, is_obstructed};
use crate::tree::{Digest, RelPath};

type RefTips = BTreeMap<RefName, Digest>;

/// The host's refs that decide which history a sandbox gets.
pub(super) struct HostRefs {
    pub(super) branches: RefTips,
    /// Each symbolic ref, with its target.
    pub(super) symbolic: BTreeMap<RefName, RefName>,
    pub(super) landmarks: Landmarks,
}

impl Repo {
    /// For a sandbox that is to have `head` checked out.
    pub(super) fn refs_for_sandbox(&self, head: &Head) -> Result<HostRefs> {
        let mut branches = self.refs("refs/heads/")?;
        let symbolic = self.symbolic_refs()?;
        let mut landmarks = self.landmarks(head, &symbolic)?;
        // The sandbox's branch may start elsewhere than the host's of that name, if there is one.
        if let Head { branch: Some(branch), commit: Some(commit) } = head {
            branches.insert(branch.clone(), *commit);
            landmarks.entry(branch.clone()).and_modify(|tip| *tip = *commit);
        }
        Ok(HostRefs { branches, symbolic, landmarks })
    }

    /// Those that point into `history`, to which their tag objects are added.
    pub(super) fn tags_and_remote_branches(&self, history: &mut NewHistory) -> Result<RefTips> {
        let mut refs = RefTips::new();
        for (name, id) in self.refs("refs/tags/")?.into_iter().chain(self.refs("refs/remotes/")?) {
            if let Ok((tags, target)) = self.peel(id)
                && history.present.contains(&target)
            {
                for tag in tags {
                    history.objects.add(tag);
                }
                refs.insert(name, id);
            }
        }
        Ok(refs)
    }
}

impl HostRefs {
    pub(super) fn are_all_in(&self, state: &RepoState) -> bool {
        self.branches.iter().chain(&self.landmarks).all(|(name, id)| state.refs.get(name) == Some(id))
    }

    pub(super) fn tips(&self, head: &Head) -> BTreeSet<Digest> {
        self.branches.values().chain(self.landmarks.values()).copied().chain(head.commit).collect()
    }

    /// Those of the sandbox's `own` refs whose names are free beside the `arriving` and the symbolic ones.
    pub(super) fn staying_in_sandbox(&self, mut own: RefTips, arriving: &RefTips, head: &Head) -> RefTips {
        own.retain(|name, _| {
            let is_replaced =
                arriving.contains_key(name) || self.symbolic.contains_key(name) || head.branch.as_ref() == Some(name);
            !is_replaced && !is_obstructed(arriving, name) && !is_obstructed(&self.symbolic, name)
        });
        own
    }

    /// The symbolic refs that lead to a ref of `state` or to its unborn branch, each after its folders.
    pub(super) fn symbolic_files(&self, state: &RepoState) -> BTreeMap<RelPath, GitFileContent> {
        let mut files = BTreeMap::new();
        for (name, target) in &self.symbolic {
            let mut chain = std::iter::successors(Some(name), |name| self.symbolic.get(*name)).take(LONGEST_CHAIN + 1);
            if chain.any(|name| state.refs.contains_key(name) || state.head.branch.as_ref() == Some(name)) {
                let (path, content) = git_file(name.as_str(), format!("ref: {target}\n"));
                files.extend(path.ancestors().map(|folder| (folder, GitFileContent::Folder)));
                files.insert(path, content);
            }
        }
        files
    }
}
