//! Where each of the sandbox's refs goes. No ref of the host is ever deleted, or moved off its own commits unasked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::integrate::{Integration, RepoPlan};
use crate::apply::{RefEdit, RefTarget};
use crate::error::Result;
use crate::git::{Descent, Head, RefLookup, RefName, Repo, RepoState, is_obstructed};
use crate::report::{RefAction, RefChange};
use crate::store::own_refs::{kept_prefix, result_name};
use crate::tree::Digest;

const HEAD: &str = "HEAD";

/// Gathers one repository's ref edits, and the rows that report them.
pub(super) struct RefPlanner<'a, 'b> {
    integration: &'a Integration<'b>,
    repo: &'a Repo,
    /// The host's refs.
    lookup: RefLookup<'a>,
    descent: Descent<'a>,
    /// The sandbox's tips of whose history a part is on neither side.
    cut_off: HashSet<Digest>,
    staged: &'a RepoState,
    sandbox: &'a RepoState,
    host: &'a Head,
    /// What the sandbox has checked out, with the tip that a rebase or squash made of its own.
    arriving: Head,
    /// The sandbox's refs whose place is decided.
    decided: BTreeSet<RefName>,
    /// Whether the host is leaving its branch, which may then move like any other.
    is_switching: bool,
    edits: BTreeMap<String, RefEdit>,
    rows: Vec<RefChange>,
    is_incomplete: bool,
}

/// What the file `HEAD` points to.
fn head_target(head: &Head) -> Option<RefTarget> {
    match &head.branch {
        Some(branch) => Some(RefTarget::Branch(branch.as_str().into())),
        None => head.commit.map(RefTarget::Commit),
    }
}

/// The ref that a commit would move: the branch, or a detached `HEAD` itself.
pub(super) fn checked_out_ref(head: &Head) -> &str {
    head.branch.as_ref().map_or(HEAD, RefName::as_str)
}

/// The refs that the sandbox made or moved.
fn moved_refs<'a>(staged: &RepoState, sandbox: &'a RepoState) -> impl Iterator<Item = (&'a RefName, Digest)> {
    sandbox.refs.iter().filter(|(name, id)| staged.refs.get(*name) != Some(id)).map(|(name, id)| (name, *id))
}

impl<'a, 'b> RefPlanner<'a, 'b> {
    pub(super) fn new(integration: &'a Integration<'b>) -> Result<Self> {
        let repo = integration.repo;
        let result = integration.result;
        let staged = &integration.baseline.state;
        let deleted = staged.refs.keys().filter(|name| !result.state.refs.contains_key(*name));
        let names: Vec<_> = moved_refs(staged, &result.state).map(|(name, _)| name).chain(deleted).collect();
        let mut planner = Self {
            integration,
            repo,
            lookup: RefLookup::new(repo, &names)?,
            descent: Descent::new(repo, []),
            cut_off: repo.incomplete_among(result.state.tips(), &result.inspection)?,
            staged,
            sandbox: &integration.result.state,
            host: &integration.host,
            arriving: integration.result.state.head.clone(),
            decided: BTreeSet::new(),
            is_switching: false,
            edits: BTreeMap::new(),
            rows: Vec::new(),
            is_incomplete: false,
        };
        if planner.lookup.is_for_many() {
            planner.descent = Descent::new(repo, planner.foreseen_questions()?);
        }
        Ok(planner)
    }

    /// The pairs of commits whose descent decides where the moved refs go.
    fn foreseen_questions(&self) -> Result<Vec<(Digest, Digest)>> {
        let mut questions = Vec::new();
        for (name, id) in moved_refs(self.staged, self.sandbox).filter(|(_, id)| !self.cut_off.contains(id)) {
            if let Some(host_tip) = self.lookup.resolve(name)?.filter(|_| name.branch().is_some()) {
                questions.extend([(host_tip, id), (id, host_tip)]);
                questions.extend(self.staged.refs.get(name).map(|staged_tip| (id, *staged_tip)));
            }
            for kept in self.kept_names(name.as_str(), id) {
                questions.extend(self.lookup.resolve(&kept)?.map(|old| (id, old)));
            }
        }
        Ok(questions)
    }

    /// Moves what the host has checked out.
    pub(super) fn move_head(&mut self, to: Digest, action: RefAction) {
        let host = self.host;
        self.require_unchanged(HEAD, head_target(host));
        self.move_ref(checked_out_ref(host), host.commit, to, action);
        self.mark_decided(host);
    }

    pub(super) fn arriving_tip(&self) -> Option<Digest> {
        self.arriving.commit
    }

    pub(super) fn replace_arriving_tip(&mut self, tip: Option<Digest>) {
        self.arriving.commit = tip;
    }

    /// Points one of the run's own refs at `id`, with no row in the report.
    pub(super) fn set_own(&mut self, name: &str, id: Digest) -> Result<()> {
        let old = RefName::new(name.as_bytes()).map_or(Ok(None), |name| self.lookup.resolve(&name))?;
        self.add_edit(name, old.map(RefTarget::Commit), Some(RefTarget::Commit(id)));
        Ok(())
    }

    /// Sets `ORIG_HEAD` to the host's commit, which must stay as it is.
    pub(super) fn note_merge_start(&mut self) -> Result<()> {
        let host = self.host;
        let commit = self.host.commit.map(RefTarget::Commit);
        self.require_unchanged(HEAD, head_target(host));
        self.require_unchanged(checked_out_ref(host), commit.clone());
        self.add_edit("ORIG_HEAD", self.repo.orig_head()?.map(RefTarget::Commit), commit);
        Ok(())
    }

    pub(super) fn can_switch(&self) -> Result<bool> {
        let Head { branch: Some(branch), commit: Some(tip) } = &self.sandbox.head else { return Ok(true) };
        self.may_move(branch, *tip, self.staged.refs.get(branch).copied())
    }

    /// Checks out what the sandbox has checked out.
    pub(super) fn switch(&mut self) -> Result<()> {
        let host = self.host;
        let sandbox = &self.arriving.clone();
        if let Some(branch) = &host.branch {
            self.require_unchanged(branch.as_str(), host.commit.map(RefTarget::Commit));
        }
        if let Head { branch: Some(branch), commit: Some(tip) } = sandbox {
            self.move_branch(branch, *tip)?;
        }
        self.add_edit(HEAD, head_target(host), head_target(sandbox));
        self.add_row(checked_out_ref(sandbox), RefAction::CheckedOut, host.commit, sandbox.commit);
        self.is_switching = true;
        Ok(())
    }

    /// Lands what the sandbox ended on without touching the checkout. Gives `false` if it had to be kept aside.
    pub(super) fn land_without_checkout(&mut self) -> Result<bool> {
        let head = &self.arriving.clone();
        let Some(tip) = head.commit else { return Ok(true) };
        if let Some(branch) = &head.branch {
            return self.land(branch, tip);
        }
        if self.repo.is_reachable_by_user(tip)? {
            return Ok(true);
        }
        self.keep_head()?;
        Ok(false)
    }

    /// Keeps the sandbox's tip under the run's own refs, and gives that name.
    pub(super) fn keep_head(&mut self) -> Result<Option<String>> {
        let head = &self.sandbox.head;
        self.mark_decided(head);
        let Some(tip) = head.commit else { return Ok(None) };
        self.keep_aside(checked_out_ref(head), tip)
    }

    /// Keeps the history behind a squashed commit. A gap in it is no loss to report, as that commit has the work.
    pub(super) fn keep_squashed(&mut self) -> Result<()> {
        let was_incomplete = self.is_incomplete;
        self.keep_head()?;
        self.is_incomplete = was_incomplete;
        Ok(())
    }

    /// Lands each remaining ref that the sandbox made or moved.
    pub(super) fn land_others(&mut self) -> Result<()> {
        for (name, id) in moved_refs(self.staged, self.sandbox) {
            self.land(name, id)?;
        }
        Ok(())
    }

    /// Keeps each ref that the sandbox made or moved under the run's own, but for the branches whose commits have landed.
    pub(super) fn keep_all_but_landed(&mut self, has_head_landed: bool) -> Result<()> {
        let head = &self.sandbox.head;
        if has_head_landed {
            self.mark_decided(head);
        } else if *head != self.staged.head {
            self.keep_squashed()?;
        }
        let is_behind_head = |id| has_head_landed && head.commit.is_some_and(|tip| self.descent.contains(tip, id));
        let mut others = self.sandbox.refs.clone();
        others.retain(|name, id| {
            let is_left_behind = self.staged.head.branch.as_ref() == Some(name) && is_behind_head(*id);
            self.staged.refs.get(name) != Some(id) && !self.decided.contains(name) && !is_left_behind
        });
        for (name, id) in others {
            self.keep_aside(name.as_str(), id)?;
        }
        Ok(())
    }

    /// Reports the host's branches and tags that the sandbox deleted.
    pub(super) fn note_deletions(&mut self) -> Result<()> {
        for name in self.staged.refs.keys() {
            let is_deleted = name.is_ordinary() && !self.sandbox.refs.contains_key(name);
            if is_deleted
                && let Some(id) = self.lookup.resolve(name)?
                && !self.decided.contains(name)
            {
                self.add_row(name.as_str(), RefAction::Spared, Some(id), Some(id));
            }
        }
        Ok(())
    }

    pub(super) fn write_into(self, plan: &mut RepoPlan) {
        plan.edit.refs = self.edits.into_values().collect();
        plan.refs = self.rows;
        plan.is_incomplete = self.is_incomplete;
    }

    /// Moves a ref that the host is not on, or else keeps it aside and gives `false`.
    fn land(&mut self, name: &RefName, id: Digest) -> Result<bool> {
        let staged_tip = self.staged.refs.get(name).copied();
        let was_decided = !self.decided.insert(name.clone());
        if was_decided || staged_tip == Some(id) || self.host_has_already(name, id, staged_tip)? {
            return Ok(true);
        }
        let is_checked_out = self.host.branch.as_ref() == Some(name);
        let is_free_branch =
            name.branch().is_some() && !self.lookup.is_busy_with(name) && (!is_checked_out || self.is_switching);
        let rewritable_tip = if is_checked_out { staged_tip } else { None };
        if is_free_branch && self.may_move(name, id, rewritable_tip)? {
            self.move_branch(name, id)?;
            return Ok(true);
        }
        self.keep_aside(name.as_str(), id)?;
        Ok(false)
    }

    /// Whether the host's ref is at `id`, or is a branch that has gone past it while the sandbox only added commits.
    fn host_has_already(&self, name: &RefName, id: Digest, staged_tip: Option<Digest>) -> Result<bool> {
        let Some(host_tip) = self.lookup.resolve(name)? else { return Ok(false) };
        if host_tip == id {
            return Ok(true);
        }
        Ok(name.branch().is_some()
            && self.descent.contains(host_tip, id)
            && staged_tip.is_none_or(|staged_tip| self.descent.contains(id, staged_tip)))
    }

    /// Whether the host's branch `name` may go to `to`: it is new, it fast-forwards, or it is at `rewritable_tip`.
    fn may_move(&self, name: &RefName, to: Digest, rewritable_tip: Option<Digest>) -> Result<bool> {
        if self.cut_off.contains(&to) || self.lookup.is_checked_out_elsewhere(name) || self.lookup.is_symbolic(name)? {
            return Ok(false);
        }
        Ok(match self.lookup.resolve(name)? {
            Some(tip) => Some(tip) == rewritable_tip || self.descent.contains(to, tip),
            None => !self.is_obstructed(name, "refs/heads/")?,
        })
    }

    /// Whether a planned ref, or an existing one under `prefix`, is in the way of `name`, as `a` is of `a/b`.
    fn is_obstructed(&self, name: &RefName, prefix: &str) -> Result<bool> {
        Ok(is_obstructed(&self.edits, name) || self.lookup.is_obstructed(name, prefix)?)
    }

    /// Keeps the sandbox's ref `name` under the run's own refs, and gives the name that it has there.
    fn keep_aside(&mut self, name: &str, id: Digest) -> Result<Option<String>> {
        if !self.cut_off.contains(&id)
            && let Some((kept, old)) = self.choose_kept_name(name, id)?
        {
            self.add_edit(kept.as_str(), old.map(RefTarget::Commit), Some(RefTarget::Commit(id)));
            let row = self.add_row(name, RefAction::Kept, None, Some(id));
            row.kept_as = Some(kept.to_string());
            return Ok(Some(kept.to_string()));
        }
        self.is_incomplete = true;
        Ok(None)
    }

    /// One of the run's own refs that can take `id`, and what that ref points to now.
    fn choose_kept_name(&self, name: &str, id: Digest) -> Result<Option<(RefName, Option<Digest>)>> {
        let prefix = kept_prefix(&self.integration.planning.record.id);
        for kept in self.kept_names(name, id) {
            let old = self.lookup.resolve(&kept)?;
            // What an earlier turn kept under this name must stay reachable.
            let fast_forwards = old.is_none_or(|old| self.descent.contains(id, old));
            let is_reserved = kept.as_str().starts_with(&result_name(&self.integration.planning.record.id));
            if fast_forwards && !is_reserved && !self.is_obstructed(&kept, &prefix)? {
                return Ok(Some((kept, old)));
            }
        }
        Ok(None)
    }

    /// The names under which the sandbox's ref `name` may be kept, the best first.
    fn kept_names(&self, name: &str, id: Digest) -> Vec<RefName> {
        let prefix = kept_prefix(&self.integration.planning.record.id);
        let endings = [name.strip_prefix("refs/").unwrap_or(name), &format!("by-id/{id}")];
        endings.iter().filter_map(|ending| RefName::new(format!("{prefix}{ending}").as_bytes())).collect()
    }

    pub(super) fn mark_decided(&mut self, head: &Head) {
        if let Some(branch) = &head.branch {
            self.decided.insert(branch.clone());
        }
    }

    fn move_branch(&mut self, name: &RefName, to: Digest) -> Result<()> {
        self.decided.insert(name.clone());
        let old = self.lookup.resolve(name)?;
        if old != Some(to) {
            self.move_ref(name.as_str(), old, to, RefAction::Moved);
        }
        Ok(())
    }

    pub(super) fn move_ref(&mut self, name: &str, old: Option<Digest>, new: Digest, action: RefAction) {
        let action = if old.is_none() { RefAction::Created } else { action };
        self.add_edit(name, old.map(RefTarget::Commit), Some(RefTarget::Commit(new)));
        self.add_row(name, action, old, Some(new));
    }

    /// Makes the transaction fail unless the host's ref `name` still points to `target`.
    fn require_unchanged(&mut self, name: &str, target: Option<RefTarget>) {
        self.add_edit(name, target.clone(), target);
    }

    fn add_edit(&mut self, name: &str, old: Option<RefTarget>, new: Option<RefTarget>) {
        let message = format!("copyback: restore run {}", self.integration.planning.record.id);
        self.edits.insert(name.into(), RefEdit { name: name.into(), old, new, message });
    }

    fn add_row(&mut self, name: &str, action: RefAction, old: Option<Digest>, new: Option<Digest>) -> &mut RefChange {
        self.rows.push_mut(RefChange {
            repository: self.integration.result.path.to_string(),
            name: name.into(),
            action,
            old: old.map(|id| id.to_string()),
            new: new.map(|id| id.to_string()),
            kept_as: None,
        })
    }
}
