//! What one repository's commits do to the host's branch and index.

use std::collections::BTreeMap;

use super::refs::Refs;
use super::trees::{GitSides, Lookup, Ours};
use super::{Contents, Planning};
use crate::apply::RepoEdit;
use crate::error::Result;
use crate::git::index::State;
use crate::git::{Arrival, Head, Repo, RepoBaseline};
use crate::limits::Limits;
use crate::merge::{self, Choices, ConflictKind, PathConflict, Policy, Sides, file};
use crate::report::{RefAction, RefChange};
use crate::store::RepoResult;
use crate::tree::{Change, Digest, RelPath};

/// Which of the repository's changed files go to the host's checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Files {
    #[default]
    All,
    /// The commits land on a branch that the host is not on.
    UncommittedOnly,
    /// The sandbox went from the commit `staged` over to the host's branch, which it had at `base`.
    Since { staged: Digest, base: Digest },
}

#[derive(Debug, Default)]
pub(crate) struct RepoPlan {
    pub(crate) edit: RepoEdit,
    pub(super) refs: Vec<RefChange>,
    pub(super) conflicts: Vec<PathConflict>,
    pub(super) files: Files,
    /// The host's commit afterwards.
    pub(super) head: Option<Digest>,
    /// Where the sandbox's tip is kept, if it is left for a person to merge.
    pub(super) unfinished: Option<String>,
    /// The base that the next merge must use, if the commits did not reach the host's branch.
    pub(crate) unmerged_base: Option<Digest>,
    pub(crate) arrival: Arrival,
    /// Whether some ref could not be kept, because part of its history is on neither side.
    pub(super) is_incomplete: bool,
}

/// The rows of the table in `doc/git.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Landing {
    Nothing,
    Squash(Digest),
    Follow(Digest),
    Switch,
    Merge(Digest),
    Aside,
    /// The host is in the middle of a merge or rebase.
    Blocked,
}

pub(super) struct Integration<'a> {
    pub(super) planning: &'a Planning<'a>,
    pub(super) repo: &'a Repo,
    pub(super) result: &'a RepoResult,
    pub(super) choices: &'a Choices,
    pub(super) sides: &'a dyn Sides,
    pub(super) contents: &'a Contents<'a>,
    /// The plans of the repositories inside this one.
    pub(super) inner: &'a BTreeMap<RelPath, RepoPlan>,
}

impl Integration<'_> {
    pub(super) fn limits(&self) -> &Limits {
        &self.planning.record.settings.limits
    }

    pub(super) fn plan(&self, shipped: &RepoBaseline) -> Result<RepoPlan> {
        let (repo, sandbox, host) = (self.repo, &self.result.state.head, self.repo.head()?);
        let mut refs = Refs::new(self, &shipped.state, &host);
        let base = self.base(shipped, &host);
        let landing = self.landing(shipped, &host, base, &refs)?;
        let mut plan = RepoPlan { head: host.commit, unmerged_base: shipped.unmerged_base, ..RepoPlan::default() };
        plan.arrival = match landing {
            Landing::Squash(_) => Arrival::Squashed,
            Landing::Nothing | Landing::Aside if *sandbox == shipped.state.head => shipped.arrival,
            _ => Arrival::Whole,
        };
        let message = |verb| format!("{verb} the sandbox's commits from run {}", self.planning.record.id);
        match landing {
            Landing::Nothing => {}
            Landing::Follow(tip) => plan.head = Some(refs.move_head(tip, RefAction::Moved)),
            Landing::Switch => plan.head = refs.switch()?,
            Landing::Squash(tip) | Landing::Merge(tip) => {
                let (tree, conflicts) = self.merge_trees(base, host.commit, tip)?;
                plan.conflicts = conflicts;
                if plan.conflicts.iter().any(|clash| matches!(clash.policy, Policy::Hold | Policy::Markers)) {
                    plan.unfinished = refs.keep_head()?;
                } else if landing == Landing::Merge(tip) {
                    let parents: Vec<_> = host.commit.into_iter().chain([tip]).collect();
                    plan.head =
                        Some(refs.move_head(repo.write_commit(tree, &parents, &message("Merge"))?, RefAction::Merged));
                } else {
                    if repo.tree_of(host.commit)? != Some(tree) {
                        let commit = repo.write_commit(tree, host.commit.as_slice(), &message("Squash"))?;
                        plan.head = Some(refs.move_head(commit, RefAction::Squashed));
                    }
                    refs.keep_squashed()?;
                }
            }
            Landing::Blocked => {
                plan.conflicts.push(self.clash(&RelPath::ROOT, ConflictKind::HostBusy));
                plan.unfinished = refs.keep_head()?;
            }
            Landing::Aside => {
                plan.files = Files::UncommittedOnly;
                if sandbox != &shipped.state.head && !refs.land_aside()? {
                    plan.conflicts.push(self.clash(&RelPath::ROOT, ConflictKind::Branch));
                    plan.arrival = Arrival::KeptAside;
                }
            }
        }
        if let (Some(staged), Some(base)) = (shipped.state.head.commit, self.last(shipped, &host))
            && staged != base
            && repo.has(staged)
            && repo.has(base)
        {
            plan.files = Files::Since { staged, base };
        }
        if landing != Landing::Nothing {
            plan.unmerged_base = base.filter(|_| plan.unfinished.is_some());
        }
        refs.land_others()?;
        refs.note_deletions()?;
        (plan.edit.refs, plan.refs, plan.is_incomplete) = refs.finish();
        if plan.head != host.commit {
            let (index, conflicts) = self.merge_index(shipped, host.commit, plan.head)?;
            plan.edit.index = index;
            plan.conflicts.extend(conflicts);
        }
        let (git_dir, common_dir) = (repo.git_dir().into(), repo.common_dir().into());
        plan.edit = RepoEdit {
            work_dir: self.result.path.clone(),
            git_dir,
            common_dir,
            identity: repo.identity(),
            ..plan.edit
        };
        Ok(plan)
    }

    /// Where the sandbox last had the branch that it shares with the host, or else what it had checked out.
    fn last(&self, shipped: &RepoBaseline, host: &Head) -> Option<Digest> {
        let staged = &shipped.state;
        let shared = self.result.state.head.branch.as_ref().filter(|branch| Some(*branch) == host.branch.as_ref());
        let Some(&tip) = shared.and_then(|branch| staged.refs.get(branch)) else { return staged.head.commit };
        if staged.head.branch == host.branch && shipped.arrival != Arrival::KeptAside {
            return Some(tip);
        }
        // An earlier restore may have kept that tip aside. Only what the host's branch has of it is common ground.
        host.commit.and_then(|ours| self.repo.merge_base(ours, tip)).or(Some(tip))
    }

    /// The commit that the sandbox's work is measured from.
    fn base(&self, shipped: &RepoBaseline, host: &Head) -> Option<Digest> {
        let last = self.last(shipped, host);
        let is_merged = || host.commit.zip(last).is_some_and(|(tip, last)| self.repo.contains(tip, last));
        let base = shipped.unmerged_base.filter(|_| !is_merged()).or(last).filter(|base| self.repo.has(*base));
        base.or_else(|| self.repo.merge_base(host.commit?, self.result.state.head.commit?))
    }

    /// Whether `tip` shares no history with the host's checkout, nor with the host's branch of the same name.
    fn is_unrelated(&self, host: &Head, tip: Digest) -> Result<bool> {
        let Some(ours) = host.commit else { return Ok(false) };
        let namesake = self.result.state.head.branch.as_ref().map(|branch| self.repo.resolve(branch)).transpose()?;
        let mut known = [ours].into_iter().chain(namesake.flatten());
        Ok(known.all(|commit| commit != tip && self.repo.merge_base(commit, tip).is_none()))
    }

    fn landing(&self, shipped: &RepoBaseline, host: &Head, base: Option<Digest>, refs: &Refs) -> Result<Landing> {
        let (repo, staged, sandbox) = (self.repo, &shipped.state.head, &self.result.state.head);
        let is_same_branch = sandbox.branch == host.branch;
        let is_still = host == staged || (host.commit.is_none() && staged.commit.is_none());
        let Some(tip) = sandbox.commit else {
            let follows = !is_same_branch && is_still && host.commit.is_none() && sandbox != staged;
            return Ok(if follows { Landing::Switch } else { Landing::Nothing });
        };
        let has_commits = Some(tip) != self.last(shipped, host) && Some(tip) != host.commit;
        if repo.is_busy() {
            return Ok(if has_commits { Landing::Blocked } else { Landing::Nothing });
        }
        // A squashed history goes on standing for the host's branch, whatever the sandbox calls it.
        if !has_commits && (is_same_branch || (shipped.arrival == Arrival::Squashed && sandbox == staged)) {
            return Ok(Landing::Nothing);
        }
        if has_commits && (!repo.is_whole(tip, &self.result.inspection)? || self.is_unrelated(host, tip)?) {
            return Ok(Landing::Squash(tip));
        }
        if !is_same_branch {
            let switches =
                sandbox != staged && is_still && refs.can_switch()? && !self.planning.has_other_unfinished_run();
            return Ok(if switches { Landing::Switch } else { Landing::Aside });
        }
        let after_base = |commit| base.is_none_or(|base| repo.contains(commit, base));
        Ok(match host.commit {
            _ if Some(tip) == base => Landing::Nothing,
            Some(ours) if Some(ours) != base && repo.contains(ours, tip) && after_base(tip) => Landing::Nothing,
            Some(ours) if Some(ours) != base && !(repo.contains(tip, ours) && after_base(ours)) => Landing::Merge(tip),
            _ => Landing::Follow(tip),
        })
    }

    fn clash(&self, path: &RelPath, kind: ConflictKind) -> PathConflict {
        let path = self.result.path.join(path);
        PathConflict { policy: self.choices.policy_for(&path), path, kind }
    }

    fn merge_trees(
        &self,
        base: Option<Digest>,
        host: Option<Digest>,
        sandbox: Digest,
    ) -> Result<(Digest, Vec<PathConflict>)> {
        let repo = self.repo;
        let (base, ours) = (repo.tree_of(base)?, repo.tree_of(host)?);
        let changes = repo.diff(base, repo.tree_of(Some(sandbox))?, self.limits())?;
        let sides =
            GitSides { within: self, base: Lookup::new(repo, base), ours: Ours::Commit(Lookup::new(repo, ours)) };
        let plan = merge::plan(&changes, &sides, &self.choices.inside(&self.result.path))?;
        let conflicts = plan.conflicts.iter().map(|clash| self.clash(&clash.path, clash.kind)).collect();
        Ok((repo.edit_tree(ours, &plan.changes)?, conflicts))
    }

    /// Takes the index from one commit to another, keeping what the host has staged since the run began.
    fn merge_index(
        &self,
        shipped: &RepoBaseline,
        from: Option<Digest>,
        to: Option<Digest>,
    ) -> Result<(Vec<Change>, Vec<PathConflict>)> {
        let (repo, index) = (self.repo, self.repo.index()?);
        let from = repo.tree_of(from)?;
        let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
        for Change { path, old, new } in repo.diff(from, repo.tree_of(to)?, self.limits())? {
            let (old, new) = (file(old), file(new));
            if index.find(&path).is_some_and(|item| item.state == State::Unmerged) {
                conflicts.push(self.clash(&path, ConflictKind::Index));
            } else if old != new {
                let staged_then = shipped.staged.get(&path).copied().filter(|_| index.get(&path) != old);
                changes.push(Change { old: staged_then.unwrap_or(old), path, new });
            }
        }
        // An index cannot hold markers, so there the host's side stays.
        let mut choices = self.choices.inside(&self.result.path);
        for policy in
            choices.by_path.values_mut().chain([&mut choices.policy]).filter(|policy| **policy == Policy::Markers)
        {
            *policy = Policy::Host;
        }
        let plan = merge::plan(
            &changes,
            &GitSides { within: self, base: Lookup::new(repo, from), ours: Ours::Index(&index) },
            &choices,
        )?;
        conflicts.extend(plan.conflicts.iter().map(|clash| self.clash(&clash.path, ConflictKind::Index)));
        let entries =
            plan.changes.into_iter().map(|change| Change { old: file(change.old), new: file(change.new), ..change });
        Ok((entries.filter(|change| change.old != change.new).collect(), conflicts))
    }
}

impl Planning<'_> {
    /// Whether another run still counts on the host's checkout staying on its branch.
    fn has_other_unfinished_run(&self) -> bool {
        let store = &self.dir.store;
        let mut others =
            store.run_ids().into_iter().filter(|id| *id != self.record.id).filter_map(|id| store.run(&id).read().ok());
        others.any(|other| other.workspace == self.record.workspace && !other.state.is_finished())
    }
}
