//! Joining the sandbox's commits to one of the host's tips, in the style that the run asks for.

use super::git_merge::MergedTree;
use super::integrate::{InnerPlans, Integration};
use crate::choices::HistoryStyle;
use crate::error::Result;
use crate::git::Arrival;
use crate::merge::{PathConflict, Policy};
use crate::report::RefAction;
use crate::tree::{Change, Digest};

/// The three commits of a join.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ends {
    /// What the sandbox's work is measured from.
    pub(super) base: Option<Digest>,
    /// The host's tip, which need not be checked out.
    pub(super) onto: Option<Digest>,
    /// The sandbox's tip.
    pub(super) tip: Digest,
    /// Whether the host's working files and index belong to `onto`, so that its uncommitted work can be told apart.
    pub(super) is_checked_out: bool,
}

/// How two tips become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// The host has the commits already.
    Stay,
    /// A fast-forward.
    Follow,
    Merge,
    Rebase,
    Squash,
}

/// What came of a join.
pub(super) struct JoinOutcome {
    pub(super) method: Method,
    /// The host's tip afterwards. It is the old one if nothing is new, or if [`Self::is_unfinished`].
    pub(super) tip: Option<Digest>,
    pub(super) conflicts: Vec<PathConflict>,
    /// Where a rebase ends otherwise than a merge would: from the host's old entry to its new one.
    pub(super) departures: Vec<Change>,
    /// The merge of the two tips' trees, if the method took one.
    pub(super) merged: Option<MergedTree>,
}

impl JoinOutcome {
    pub(super) fn at(method: Method, tip: Option<Digest>) -> Self {
        Self { method, tip, conflicts: Vec::new(), departures: Vec::new(), merged: None }
    }

    /// Whether a person must still settle a conflict, so that no commit was made.
    pub(super) fn is_unfinished(&self) -> bool {
        self.conflicts.iter().any(is_left_to_user)
    }

    pub(super) fn action(&self) -> RefAction {
        match self.method {
            Method::Stay | Method::Follow => RefAction::Moved,
            Method::Merge => RefAction::Merged,
            Method::Rebase => RefAction::Rebased,
            Method::Squash => RefAction::Squashed,
        }
    }

    /// Whether the host gets commits of our making in place of the sandbox's own.
    pub(super) fn rewrites(&self) -> bool {
        matches!(self.method, Method::Rebase | Method::Squash)
    }

    /// Whether a policy dropped some of the sandbox's work, and the commits that hold it do not arrive either.
    pub(super) fn drops_work(&self) -> bool {
        self.rewrites() && self.conflicts.iter().any(|conflict| conflict.policy == Policy::Host)
    }

    /// Whether the new tip is a commit of our making.
    pub(super) fn has_made_commit(&self, ends: &Ends) -> bool {
        self.tip != ends.onto && self.method != Method::Follow
    }
}

pub(super) fn is_left_to_user(conflict: &PathConflict) -> bool {
    !matches!(conflict.policy, Policy::Host | Policy::Sandbox)
}

impl Integration<'_> {
    /// Fast-forwards, merges, rebases or squashes. It writes objects to memory, and plans no change of a ref.
    ///
    /// If the outcome [rewrites](JoinOutcome::rewrites), the next baseline must have [`Arrival::Rewritten`].
    pub(super) fn join(&self, ends: &Ends, inner: &InnerPlans) -> Result<JoinOutcome> {
        let joined = self.join_by(self.choose_method(ends)?, ends, inner)?;
        // Only a rebase that was asked for holds the run. One that stands in for a merge gives way to a single commit.
        if joined.method == Method::Rebase && joined.is_unfinished() && self.history_style() != HistoryStyle::Rebase {
            return self.join_by(Method::Squash, ends, inner);
        }
        Ok(joined)
    }

    pub(super) fn join_by(&self, method: Method, ends: &Ends, inner: &InnerPlans) -> Result<JoinOutcome> {
        match method {
            Method::Stay => Ok(JoinOutcome::at(method, ends.onto)),
            Method::Follow => Ok(JoinOutcome::at(method, Some(ends.tip))),
            Method::Rebase => self.rebase(ends, inner),
            Method::Merge | Method::Squash => self.join_in_one_commit(method, ends, inner),
        }
    }

    pub(super) fn history_style(&self) -> HistoryStyle {
        self.planning.record.settings.history.unwrap_or_default()
    }

    fn choose_method(&self, ends: &Ends) -> Result<Method> {
        let has_new_commits = || ends.onto.is_none_or(|onto| !self.repo.contains(onto, ends.tip));
        Ok(match (self.plain_method(ends), self.history_style()) {
            (Method::Merge, HistoryStyle::Squash) => Method::Squash,
            (Method::Follow, HistoryStyle::Squash) if has_new_commits() => Method::Squash,
            (Method::Merge, HistoryStyle::Rebase) => Method::Rebase,
            (Method::Follow, HistoryStyle::Rebase) if self.has_merged_host(ends)? => Method::Rebase,
            // A merge would bring in the originals of the commits that an earlier turn rewrote.
            (Method::Merge, _) if self.baseline.arrival == Arrival::Rewritten => Method::Rebase,
            (method, _) => method,
        })
    }

    /// The method under which the sandbox's commits keep their ids.
    pub(super) fn plain_method(&self, ends: &Ends) -> Method {
        let Ends { base, onto, tip, .. } = *ends;
        let Some(onto) = onto else { return Method::Follow };
        if Some(tip) == base {
            return Method::Stay;
        }
        if Some(onto) == base {
            return Method::Follow;
        }
        // A side that went back behind the base dropped commits on purpose, and a fast-forward would restore them.
        let builds_on_base = |commit| base.is_none_or(|base| self.repo.contains(commit, base));
        if self.repo.contains(onto, tip) && builds_on_base(tip) {
            Method::Stay
        } else if self.repo.contains(tip, onto) && builds_on_base(onto) {
            Method::Follow
        } else {
            Method::Merge
        }
    }

    fn join_in_one_commit(&self, method: Method, ends: &Ends, inner: &InnerPlans) -> Result<JoinOutcome> {
        let merged = self.merge_commits(&self.measured(ends), inner)?;
        let mut joined = JoinOutcome { conflicts: merged.conflicts.clone(), ..JoinOutcome::at(method, ends.onto) };
        let adds_nothing = method == Method::Squash && self.repo.tree_of(ends.onto)? == Some(merged.tree);
        if !joined.is_unfinished() && !adds_nothing {
            joined.tip = Some(self.signed(self.write_join(method, merged.tree, ends)?)?);
        }
        Ok(JoinOutcome { merged: Some(merged), ..joined })
    }

    /// `ends` for a merge of trees. What the sandbox has taken in from the host's tip is no part of its own work.
    pub(super) fn measured(&self, ends: &Ends) -> Ends {
        let has_taken_in = ends.onto.is_some() && self.plain_method(ends) == Method::Follow;
        Ends { base: if has_taken_in { ends.onto } else { ends.base }, ..*ends }
    }

    /// Commits `tree` as the merge or the squash of `ends`.
    pub(super) fn write_join(&self, method: Method, tree: Digest, ends: &Ends) -> Result<Digest> {
        let second_parent = (method == Method::Merge).then_some(ends.tip);
        let parents: Vec<_> = ends.onto.into_iter().chain(second_parent).collect();
        self.repo.write_commit(tree, &parents, &self.join_message(method, ends)?)
    }

    pub(super) fn join_message(&self, method: Method, ends: &Ends) -> Result<String> {
        let record = self.planning.record;
        if let Some(message) = &record.settings.message {
            return Ok(message.trim_end().into());
        }
        if method == Method::Merge {
            return Ok(format!("Merge the sandbox's commits from run {}", record.id));
        }
        let mut message = format!("Squash the sandbox's commits from run {}", record.id);
        // The originals go with the sandbox, so their messages are kept here.
        if self.history_style() == HistoryStyle::Squash && self.can_join_history(ends.tip)? {
            for commit in self.own_commits(ends)? {
                message += &format!("\n\n* {}", self.repo.message(commit)?.trim_end());
            }
        }
        Ok(message)
    }

    /// The sandbox's commits that the host's tip lacks, oldest first.
    pub(super) fn own_commits(&self, ends: &Ends) -> Result<Vec<Digest>> {
        let known: Vec<_> = ends.base.into_iter().chain(ends.onto).collect();
        self.repo.commits_in_order(ends.tip, &known)
    }

    /// The signed twin of `commit`, if the repository asks for one and the plan is to be applied.
    pub(super) fn signed(&self, commit: Digest) -> Result<Digest> {
        match self.signer {
            Some(signer) if self.repo.wants_signatures() => signer.sign(self.repo, commit),
            _ => Ok(commit),
        }
    }
}
