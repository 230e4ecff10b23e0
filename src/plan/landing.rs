//! Choosing how the commits that the sandbox has checked out reach the host.

use super::Planning;
use super::integrate::Integration;
use super::join::{Ends, Method};
use super::refs::RefPlanner;
use crate::choices::HistoryStyle;
use crate::error::Result;
use crate::git::{Arrival, RefName};
use crate::store::Shelf;
use crate::tree::Digest;

/// The rows of the table in `doc/git.md`. Each commit is the sandbox's tip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Landing {
    /// The sandbox's checkout has no commit for the host.
    Nothing,
    /// The histories cannot be joined, so the work lands as one commit on top of the host's.
    Squash(Digest),
    /// Both sides are on one branch, whose two tips are joined.
    Join(Digest),
    /// The host checks out what the sandbox has checked out.
    Switch,
    /// The commits land on the sandbox's branch, and the host stays on its own.
    OtherBranch,
    /// The host is in the middle of a merge or rebase.
    HostBusy(Digest),
}

impl Integration<'_> {
    /// `base` is the commit that the sandbox's work is measured from.
    pub(super) fn choose_landing(&self, base: Option<Digest>, refs: &RefPlanner) -> Result<Landing> {
        let Some(tip) = self.sandbox_head().commit else { return Ok(self.landing_of_unborn_branch()) };
        let has_new_commits = Some(tip) != self.starting_commit() && Some(tip) != self.host.commit;
        if self.repo.is_busy() {
            return Ok(if has_new_commits { Landing::HostBusy(tip) } else { Landing::Nothing });
        }
        if !has_new_commits && (self.is_on_same_branch() || self.is_unchanged_since_squash()) {
            return Ok(Landing::Nothing);
        }
        if has_new_commits && !self.can_join_history(tip)? {
            return Ok(Landing::Squash(tip));
        }
        if self.is_detached_at_base() {
            return Ok(self.landing_from_base(tip, base));
        }
        if self.is_on_same_branch() {
            return Ok(self.landing_on_same_branch(tip, base));
        }
        Ok(if self.may_switch_host(refs)? { Landing::Switch } else { Landing::OtherBranch })
    }

    /// The sandbox is on a branch without commits. Only a host that has no commit either follows it there.
    fn landing_of_unborn_branch(&self) -> Landing {
        let sandbox_switched = !self.is_on_same_branch() && self.has_sandbox_moved();
        if sandbox_switched && self.host.commit.is_none() && !self.has_host_moved() {
            Landing::Switch
        } else {
            Landing::Nothing
        }
    }

    fn landing_on_same_branch(&self, tip: Digest, base: Option<Digest>) -> Landing {
        let is_known = Some(tip) == base || self.plain_method(&self.checkout_ends(base, tip)) == Method::Stay;
        if is_known { Landing::Nothing } else { Landing::Join(tip) }
    }

    /// The join of the sandbox's `tip` to what the host has checked out.
    pub(super) fn checkout_ends(&self, base: Option<Digest>, tip: Digest) -> Ends {
        Ends { base, onto: self.host.commit, tip, is_checked_out: true }
    }

    /// Whether the run was staged from a commit on no branch, so that its work is for whatever the host has checked out.
    fn is_detached_at_base(&self) -> bool {
        let is_detached = self.baseline.state.head.branch.is_none() && self.sandbox_head().branch.is_none();
        is_detached && self.planning.record.scope.followed.is_some()
    }

    /// A merge would claim the commits behind a `base` that the host lacks, though it brought none of their changes.
    fn landing_from_base(&self, tip: Digest, base: Option<Digest>) -> Landing {
        let is_replayed = self.history_style() == HistoryStyle::Rebase && self.host.commit.is_some();
        if Some(tip) == base || self.host_contains(base) || is_replayed {
            self.landing_on_same_branch(tip, base)
        } else {
            Landing::Squash(tip)
        }
    }

    /// The join of the sandbox's tip to the host's branch of the same name or, for a new branch, to where it starts.
    pub(super) fn other_branch_ends(&self) -> Result<Option<Ends>> {
        let head = self.sandbox_head();
        let staged = &self.baseline.state;
        let Some(tip) = head.commit else { return Ok(None) };
        let resolve = |branch: &Option<RefName>| branch.as_ref().map_or(Ok(None), |branch| self.repo.resolve(branch));
        let fork = |commit: Option<Digest>| self.repo.merge_base(commit?, tip);
        let (base, onto) = match resolve(&head.branch)? {
            Some(onto) => {
                let staged_tip = head.branch.as_ref().and_then(|branch| staged.refs.get(branch)).copied();
                let has_arrived = |_: &Digest| self.baseline.arrival != Arrival::KeptAside;
                (staged_tip.filter(has_arrived).filter(|id| self.repo.has(*id)).or(fork(Some(onto))), Some(onto))
            }
            // It starts at commits that an earlier turn rewrote, so it goes on from what became of them.
            None if self.baseline.arrival == Arrival::Rewritten && fork(staged.head.commit) == staged.head.commit => {
                (staged.head.commit, resolve(&staged.head.branch)?.or(self.host.commit))
            }
            None => (fork(self.host.commit), fork(self.host.commit)),
        };
        Ok(Some(Ends { base, onto, tip, is_checked_out: false }))
    }

    fn may_switch_host(&self, refs: &RefPlanner) -> Result<bool> {
        Ok(self.has_sandbox_moved()
            && !self.has_host_moved()
            && refs.can_switch()?
            && !self.planning.has_other_unfinished_run())
    }

    fn is_on_same_branch(&self) -> bool {
        self.sandbox_head().branch == self.host.branch
    }

    /// Whether the sandbox's branch or commit differs from the baseline's.
    pub(super) fn has_sandbox_moved(&self) -> bool {
        *self.sandbox_head() != self.baseline.state.head
    }

    /// Whether the host's branch or commit differs from the baseline's. Branches without commits count as equal.
    fn has_host_moved(&self) -> bool {
        let staged = &self.baseline.state.head;
        let are_both_unborn = self.host.commit.is_none() && staged.commit.is_none();
        self.host != *staged && !are_both_unborn
    }

    /// After a squash the host's branch holds the sandbox's work, even if the sandbox's branch has another name.
    fn is_unchanged_since_squash(&self) -> bool {
        self.baseline.arrival == Arrival::Squashed && !self.has_sandbox_moved()
    }

    pub(super) fn can_join_history(&self, tip: Digest) -> Result<bool> {
        Ok(self.repo.is_whole(tip, &self.result.inspection)? && !self.is_unrelated(tip)?)
    }

    /// Whether `tip` shares no history with the host's checkout, nor with the host's branch of the same name.
    fn is_unrelated(&self, tip: Digest) -> Result<bool> {
        let Some(host_tip) = self.host.commit else { return Ok(false) };
        let same_name_tip = match &self.sandbox_head().branch {
            Some(branch) => self.repo.resolve(branch)?,
            None => None,
        };
        let is_related = |commit| commit == tip || self.repo.merge_base(commit, tip).is_some();
        Ok(!is_related(host_tip) && !same_name_tip.is_some_and(is_related))
    }

    /// The baseline's tip of the branch that both sides are on now, or else the commit that it has checked out.
    pub(super) fn starting_commit(&self) -> Option<Digest> {
        let staged = &self.baseline.state;
        let staged_tip = match &self.host.branch {
            Some(branch) if self.is_on_same_branch() => staged.refs.get(branch),
            _ => None,
        };
        let Some(&staged_tip) = staged_tip else { return staged.head.commit };
        if staged.head.branch == self.host.branch && self.baseline.arrival != Arrival::KeptAside {
            return Some(staged_tip);
        }
        // An earlier restore may have kept that tip off the host's branch, so start from what the two have in common.
        let in_common = self.host.commit.and_then(|host_tip| self.repo.merge_base(host_tip, staged_tip));
        Some(in_common.unwrap_or(staged_tip))
    }

    /// The commit that the sandbox's work is measured from.
    pub(super) fn base_commit(&self) -> Option<Digest> {
        let start = self.starting_commit();
        // If an earlier restore left its merge to the user, its base holds until the host has finished that merge.
        let base = match self.baseline.unmerged_base {
            Some(earlier_base) if !self.host_contains(start) && !self.has_finished_squash().unwrap_or(false) => {
                Some(earlier_base)
            }
            _ => start,
        };
        match base {
            Some(base) if self.repo.has(base) => Some(base),
            _ => self.repo.merge_base(self.host.commit?, self.sandbox_head().commit?),
        }
    }

    fn host_contains(&self, commit: Option<Digest>) -> bool {
        match (self.host.commit, commit) {
            (Some(host_tip), Some(commit)) => self.repo.contains(host_tip, commit),
            _ => false,
        }
    }
}

impl Planning<'_> {
    /// Whether another run still counts on the host's checkout staying on its branch.
    fn has_other_unfinished_run(&self) -> bool {
        let mut unfinished = self.dir.store.index().runs_of(&self.record.workspace, &[Shelf::Unfinished]);
        unfinished.any(|other| other.id != self.record.id)
    }
}
