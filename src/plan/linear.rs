//! Lining up the sandbox's commits for a rebase, so that what it resolved in a merge of the host's commits stays resolved.

use super::git_merge::Trees;
use super::integrate::{InnerPlans, Integration};
use super::join::Ends;
use crate::error::Result;
use crate::merge::{Choices, Policy};
use crate::tree::Digest;

/// A commit to replay.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    /// The commit that its change is measured from.
    pub(super) parent: Option<Digest>,
    pub(super) commit: Digest,
}

/// The sandbox's commits, oldest first.
#[derive(Default)]
pub(super) struct RebaseList {
    pub(super) picks: Vec<Pick>,
    /// The merges that no pick stands for.
    pub(super) merges: Vec<Digest>,
}

impl Integration<'_> {
    pub(super) fn line_up(&self, ends: &Ends, inner: &InnerPlans) -> Result<RebaseList> {
        let mut list = RebaseList::default();
        let commits = self.own_commits(ends)?;
        for (at, &commit) in commits.iter().enumerate() {
            let holds_all_earlier = || commits[..at].iter().all(|earlier| self.repo.contains(commit, *earlier));
            if let Some(host) = self.merged_host_commit(commit, ends)?.filter(|_| holds_all_earlier()) {
                list = RebaseList { picks: self.flatten(&list.picks, commit, host, ends, inner)?, merges: Vec::new() };
                continue;
            }
            match self.repo.parents(commit)?[..] {
                [] => list.picks.push(Pick { parent: None, commit }),
                [parent] => list.picks.push(Pick { parent: Some(parent), commit }),
                _ => list.merges.push(commit),
            }
        }
        Ok(list)
    }

    /// Whether the sandbox has merged the host's commits into its own, as `revise` has it do.
    pub(super) fn has_merged_host(&self, ends: &Ends) -> Result<bool> {
        for commit in self.own_commits(ends)? {
            if self.merged_host_commit(commit, ends)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The host's commit that `commit` merges into the sandbox's own, if it is such a merge.
    fn merged_host_commit(&self, commit: Digest, ends: &Ends) -> Result<Option<Digest>> {
        let [own, merged] = self.repo.parents(commit)?[..] else { return Ok(None) };
        let is_on_host = |commit| ends.onto.is_some_and(|onto| self.repo.contains(onto, commit));
        let builds_on_base = ends.base.is_none_or(|base| self.repo.contains(ends.tip, base));
        Ok((builds_on_base && is_on_host(merged) && !is_on_host(own)).then_some(merged))
    }

    /// Replays `picks` on `host`, where they win each conflict, and ends with the tree and the message of `merge`.
    fn flatten(
        &self,
        picks: &[Pick],
        merge: Digest,
        host: Digest,
        ends: &Ends,
        inner: &InnerPlans,
    ) -> Result<Vec<Pick>> {
        let repo = self.repo;
        let choices =
            Choices { policy: Policy::Sandbox, by_path: Default::default(), beside: self.choices.beside.clone() };
        let mut flat = Vec::new();
        let mut tip = host;
        for &Pick { parent, commit } in picks {
            let trees = Trees::of_commits(repo, parent, Some(tip), commit)?;
            let merged = self.merge_trees_by(&choices, trees, ends, inner)?;
            if !trees.has_become_empty(merged.tree) {
                let replayed = repo.rewrite_commit(commit, merged.tree, Some(tip))?;
                flat.push(Pick { parent: Some(tip), commit: replayed });
                tip = replayed;
            }
        }
        if repo.tree_of(Some(tip))? != repo.tree_of(Some(merge))? {
            flat.push(Pick { parent: Some(tip), commit: merge });
        }
        Ok(flat)
    }
}
