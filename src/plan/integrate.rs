//! What one repository's commits do to the host's branch and index.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::conversion::Conversion;
use super::join::{Ends, JoinOutcome, Method};
use super::landing::Landing;
use super::refs::RefPlanner;
use super::signer::Signer;
use super::trees::TreeReader;
use super::{Contents, Planning};
use crate::apply::RepoEdit;
use crate::choices::HistoryStyle;
use crate::error::Result;
use crate::git::index::Index;
use crate::git::{Arrival, Head, Repo, RepoBaseline};
use crate::limits::Limits;
use crate::merge::{Choices, ConflictKind, PathConflict, Policy, Sides};
use crate::report::{RefChange, Warning};
use crate::store::RepoResult;
use crate::tree::{Change, Digest, RelPath};

/// Which of the repository's changed files go to the host's checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CheckoutChanges {
    #[default]
    All,
    /// The commits land on a branch that the host is not on.
    UncommittedOnly,
    /// The sandbox went from the commit `staged` over to the host's branch, which it had at `base`.
    Since { staged: Digest, base: Digest },
}

/// What a restore does to one of the host's repositories.
#[derive(Debug, Default)]
pub(crate) struct RepoPlan {
    pub(crate) edit: RepoEdit,
    pub(super) refs: Vec<RefChange>,
    pub(super) conflicts: Vec<PathConflict>,
    pub(super) checkout: CheckoutChanges,
    /// Where a rebase ends otherwise than a merge would.
    pub(super) departures: Vec<Change>,
    /// The host's commit afterwards.
    pub(super) head: Option<Digest>,
    /// Where the sandbox's tip is kept, if it is left for a person to merge.
    pub(super) unfinished: Option<String>,
    /// The cleanly merged paths of a merge that is left to Git, at which either side has uncommitted content.
    pub(super) staged_from_files: Vec<RelPath>,
    /// Says how to finish that merge.
    pub(super) warning: Option<Warning>,
    /// Whether content that no commit on the host holds is dropped, or would be by an abort of what is left to Git.
    pub(super) overrides: bool,
    /// The base that the next merge must use, if the commits did not reach the host's branch.
    pub(crate) unmerged_base: Option<Digest>,
    pub(crate) arrival: Arrival,
    /// The paths that the host had staged, and that the sandbox's commits have now dealt with.
    pub(crate) committed_staged: Vec<RelPath>,
    /// Whether some ref could not be kept, because part of its history is on neither side.
    pub(super) is_incomplete: bool,
    /// Whether the plan makes a commit in a repository that has its commits signed.
    pub(super) wants_signature: bool,
}

/// The plans of the repositories that were planned before this one, which include all those inside it.
pub(super) type InnerPlans = BTreeMap<RelPath, RepoPlan>;

/// One repository, as the host, the baseline and the result each have it.
pub(super) struct Integration<'a> {
    pub(super) planning: &'a Planning<'a>,
    pub(super) repo: &'a Repo,
    /// What the host has checked out now.
    pub(super) host: Head,
    pub(super) baseline: &'a RepoBaseline,
    pub(super) result: &'a RepoResult,
    pub(super) choices: &'a Choices,
    pub(super) sides: &'a dyn Sides,
    pub(super) contents: &'a Contents<'a>,
    pub(super) conversion: &'a Conversion<'a>,
    /// `None` while the plan is only for show.
    pub(super) signer: Option<&'a Signer<'a>>,
    pub(super) index: OnceCell<Index>,
}

impl Integration<'_> {
    pub(super) fn plan(&self, inner: &InnerPlans) -> Result<RepoPlan> {
        let mut refs = RefPlanner::new(self)?;
        let base = self.base_commit();
        let landing = self.choose_landing(base, &refs)?;
        let mut plan = self.initial_plan(landing);

        self.land_head(landing, base, inner, &mut refs, &mut plan)?;
        if landing != Landing::Nothing {
            plan.unmerged_base = if plan.unfinished.is_some() { base } else { None };
        }
        refs.land_others()?;
        refs.note_deletions()?;
        refs.write_into(&mut plan);
        // Only a reflog needs a name, and reading the settings starts a process.
        if !plan.edit.refs.is_empty() {
            plan.edit.identity = self.repo.identity();
            plan.edit.new_reflogs = self.repo.new_reflogs();
        }

        let resets = self.index_resets(&plan)?;
        if plan.head != self.host.commit || !resets.is_empty() {
            let index = self.merge_index(plan.head, resets, inner)?;
            plan.edit.index = index.changes;
            plan.committed_staged = self.committed_staged()?;
            plan.conflicts.extend(index.conflicts);
        }
        Ok(plan)
    }

    /// A plan that changes no ref yet.
    fn initial_plan(&self, landing: Landing) -> RepoPlan {
        let edit = RepoEdit {
            work_dir: self.result.path.clone(),
            git_dir: self.repo.git_dir().into(),
            common_dir: self.repo.common_dir().into(),
            ..RepoEdit::default()
        };
        let arrival = match landing {
            Landing::Squash(_) => Arrival::Squashed,
            Landing::Nothing | Landing::OtherBranch if !self.has_sandbox_moved() => self.baseline.arrival,
            _ => Arrival::Whole,
        };
        RepoPlan {
            edit,
            arrival,
            checkout: self.checkout_changes(landing),
            head: self.host.commit,
            unmerged_base: self.baseline.unmerged_base,
            ..RepoPlan::default()
        }
    }

    fn checkout_changes(&self, landing: Landing) -> CheckoutChanges {
        if let Some(staged) = self.baseline.state.head.commit
            && let Some(base) = self.starting_commit()
            && staged != base
            && self.repo.has(staged)
            && self.repo.has(base)
        {
            CheckoutChanges::Since { staged, base }
        } else if landing == Landing::OtherBranch {
            CheckoutChanges::UncommittedOnly
        } else {
            CheckoutChanges::All
        }
    }

    /// Lands the commits that the sandbox has checked out.
    fn land_head(
        &self,
        landing: Landing,
        base: Option<Digest>,
        inner: &InnerPlans,
        refs: &mut RefPlanner,
        plan: &mut RepoPlan,
    ) -> Result<()> {
        match landing {
            Landing::Nothing => {}
            Landing::Join(tip) => {
                let ends = self.checkout_ends(base, tip);
                let joined = self.join(&ends, inner)?;
                if joined.rewrites() {
                    plan.arrival = Arrival::Rewritten;
                }
                self.land_joined(joined, &ends, inner, refs, plan)?;
            }
            Landing::Switch => {
                self.restyle_other_branch(inner, refs, plan)?;
                refs.switch()?;
                plan.head = refs.arriving_tip();
            }
            Landing::Squash(tip) => {
                let ends = self.checkout_ends(base, tip);
                self.land_joined(self.join_by(Method::Squash, &ends, inner)?, &ends, inner, refs, plan)?;
                if plan.unfinished.is_none() {
                    refs.keep_squashed()?;
                }
            }
            Landing::HostBusy(tip) => {
                let conflict = self.conflict(&RelPath::ROOT, ConflictKind::HostBusy);
                // A rebase cannot be left for a person to finish.
                let is_rebase = self.history_style() == HistoryStyle::Rebase;
                let policy = if is_rebase { Policy::Hold } else { conflict.policy };
                plan.conflicts.push(PathConflict { policy, ..conflict });
                self.leave_unfinished(&self.checkout_ends(base, tip), None, inner, refs, plan)?;
            }
            Landing::OtherBranch => {
                self.restyle_other_branch(inner, refs, plan)?;
                self.land_on_other_branch(refs, plan)?;
            }
        }
        Ok(())
    }

    /// Moves the host's checkout to the outcome of a join, or else keeps the sandbox's tip for a person to merge.
    fn land_joined(
        &self,
        joined: JoinOutcome,
        ends: &Ends,
        inner: &InnerPlans,
        refs: &mut RefPlanner,
        plan: &mut RepoPlan,
    ) -> Result<()> {
        if joined.is_unfinished() {
            plan.conflicts = joined.conflicts;
            return self.leave_unfinished(ends, joined.merged, inner, refs, plan);
        }
        if let Some(tip) = joined.tip.filter(|tip| Some(*tip) != ends.onto) {
            refs.move_head(tip, joined.action());
        } else if plan.arrival == Arrival::Rewritten {
            refs.mark_decided(self.sandbox_head());
        }
        plan.head = joined.tip;
        plan.overrides = joined.drops_work();
        plan.wants_signature = joined.has_made_commit(ends) && self.repo.wants_signatures();
        plan.conflicts = joined.conflicts;
        plan.departures = joined.departures;
        Ok(())
    }

    /// The tree of `commit`, which is empty if the repository lacks that.
    pub(super) fn tree(&self, commit: Option<Digest>) -> Result<TreeReader<'_>> {
        TreeReader::of_commit(self.repo, commit.filter(|commit| self.repo.has(*commit)))
    }

    /// The host's index, which is read once.
    pub(super) fn index(&self) -> Result<&Index> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = self.repo.index()?;
        Ok(self.index.get_or_init(|| index))
    }

    /// Rebases or squashes the commits of a sandbox that ended on another branch than the host's, if the run asks for it.
    fn restyle_other_branch(&self, inner: &InnerPlans, refs: &mut RefPlanner, plan: &mut RepoPlan) -> Result<()> {
        let is_plain = self.history_style() == HistoryStyle::Merge && self.baseline.arrival != Arrival::Rewritten;
        if is_plain || !self.has_sandbox_moved() {
            return Ok(());
        }
        let Some(ends) = self.other_branch_ends()? else { return Ok(()) };
        let joined = self.join(&ends, inner)?;
        if joined.rewrites() && !joined.is_unfinished() {
            refs.replace_arriving_tip(joined.tip);
            plan.arrival = Arrival::Rewritten;
            plan.overrides = joined.drops_work();
            plan.wants_signature = joined.has_made_commit(&ends) && self.repo.wants_signatures();
            plan.conflicts = joined.conflicts;
        }
        Ok(())
    }

    fn land_on_other_branch(&self, refs: &mut RefPlanner, plan: &mut RepoPlan) -> Result<()> {
        if !self.has_sandbox_moved() {
            return Ok(());
        }
        let has_landed = refs.land_without_checkout()?;
        if !has_landed {
            plan.conflicts.push(self.conflict(&RelPath::ROOT, ConflictKind::Branch));
            plan.arrival = Arrival::KeptAside;
        }
        Ok(())
    }

    /// A conflict at `path` within this repository, with the policy that the user chose for it.
    pub(super) fn conflict(&self, path: &RelPath, kind: ConflictKind) -> PathConflict {
        let path = self.result.path.join(path);
        PathConflict { policy: self.choices.policy_for(&path), path, kind }
    }

    pub(super) fn sandbox_head(&self) -> &Head {
        &self.result.state.head
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.planning.record.settings.limits
    }
}
