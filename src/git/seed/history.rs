//! The commits that a sandbox gets, and where its history then ends.

use std::collections::{BTreeSet, HashSet};

use super::Depth;
use super::merge_bases::Landmarks;
use crate::error::Result;
use crate::git::history::Selection;
use crate::git::{Head, Repo, RepoState};
use crate::tree::Digest;

/// What a seed adds to a sandbox's history.
pub(super) struct NewHistory {
    pub(super) commits: Vec<Digest>,
    /// The new commits, and all that comes along with them.
    pub(super) objects: Selection,
    /// The commits that the sandbox has already.
    pub(super) known: HashSet<Digest>,
    /// The one of those that it has checked out.
    pub(super) basis: Option<Digest>,
    /// The new and the known commits together.
    pub(super) present: HashSet<Digest>,
}

impl Repo {
    /// What a sandbox in the state `old` lacks of the history within `depth` of `tips`.
    pub(super) fn history_to_send(
        &self,
        old: &RepoState,
        head: &Head,
        tips: &BTreeSet<Digest>,
        landmarks: &Landmarks,
        depth: Depth,
    ) -> Result<NewHistory> {
        let old_tips = old.tips().into_iter().filter(|tip| self.is_commit(*tip));
        let known: HashSet<_> = self.commits_from(old_tips, &old.shallow, |id| !self.has(id))?.into_iter().collect();
        let mut commits = self.window(tips, depth.commits(), &known)?;
        if let Depth::AtLeast(_) = depth {
            let within: HashSet<_> = commits.iter().copied().collect();
            let ways = self.ways_to_merge_bases(head.commit, landmarks)?;
            commits.extend(ways.into_iter().filter(|id| !within.contains(id) && !known.contains(id)));
        }
        let basis = old.head.commit.filter(|commit| known.contains(commit));
        let mut objects = Selection::default();
        self.select(&commits, |id| known.contains(&id), basis, &mut objects)?;
        let present = commits.iter().chain(&known).copied().collect();
        Ok(NewHistory { commits, objects, known, basis, present })
    }

    /// The commits whose parents the sandbox still lacks. The `old` boundary moves down where `history` deepens it.
    pub(super) fn shallow_boundary(&self, history: &NewHistory, old: BTreeSet<Digest>) -> Result<BTreeSet<Digest>> {
        let (to_check, mut shallow): (BTreeSet<_>, _) = old.into_iter().partition(|id| history.known.contains(id));
        for id in history.commits.iter().chain(&to_check) {
            if self.parents(*id)?.iter().any(|parent| !history.present.contains(parent)) {
                shallow.insert(*id);
            } else {
                shallow.remove(id);
            }
        }
        Ok(shallow)
    }
}
