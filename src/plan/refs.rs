//! Where each of the sandbox's refs goes. No ref of the host is ever deleted, or moved off its own commits unasked.

use std::collections::{BTreeMap, BTreeSet};

use super::integrate::Integration;
use crate::apply::{RefEdit, RefTarget};
use crate::error::Result;
use crate::git::{Head, RefName, RepoState};
use crate::report::{RefAction, RefChange};
use crate::store::own_refs::kept_prefix;
use crate::tree::Digest;

const HEAD: &str = "HEAD";

pub(super) struct Refs<'a> {
    within: &'a Integration<'a>,
    staged: &'a RepoState,
    host: &'a Head,
    /// The sandbox's refs that have been seen to.
    settled: BTreeSet<RefName>,
    /// Whether the host is leaving its branch, which may then move like any other.
    is_switching: bool,
    edits: BTreeMap<String, RefEdit>,
    rows: Vec<RefChange>,
    is_incomplete: bool,
}

fn target(head: &Head) -> Option<RefTarget> {
    head.branch.as_ref().map(|branch| RefTarget::Branch(branch.as_str().into())).or(head.commit.map(RefTarget::Commit))
}

impl<'a> Refs<'a> {
    pub(super) fn new(within: &'a Integration<'a>, staged: &'a RepoState, host: &'a Head) -> Self {
        let (settled, edits, rows) = Default::default();
        Self { within, staged, host, settled, is_switching: false, edits, rows, is_incomplete: false }
    }

    fn sandbox(&self) -> &'a RepoState {
        &self.within.result.state
    }

    fn edit(&mut self, name: &str, old: Option<RefTarget>, new: Option<RefTarget>) {
        let message = format!("copyback: restore run {}", self.within.planning.record.id);
        self.edits.insert(name.into(), RefEdit { name: name.into(), old, new, message });
    }

    fn row(&mut self, name: &str, action: RefAction, old: Option<Digest>, new: Option<Digest>) -> &mut RefChange {
        let (repository, [old, new]) =
            (self.within.result.path.to_string(), [old, new].map(|id| id.map(|id| id.to_string())));
        self.rows.push_mut(RefChange { repository, name: name.into(), action, old, new, kept_as: None })
    }

    fn point(&mut self, name: &str, old: Option<Digest>, new: Digest, action: RefAction) {
        self.edit(name, old.map(RefTarget::Commit), Some(RefTarget::Commit(new)));
        self.row(name, if old.is_none() { RefAction::Created } else { action }, old, Some(new));
    }

    /// Moves what the host has checked out.
    pub(super) fn move_head(&mut self, to: Digest, action: RefAction) -> Digest {
        let host = self.host;
        // The move holds only while the host is still on that branch.
        self.edit(HEAD, target(host), target(host));
        self.point(host.branch.as_ref().map_or(HEAD, RefName::as_str), host.commit, to, action);
        self.settled.extend(host.branch.clone());
        to
    }

    /// Whether the host's branch `name` may go to `to`: it is new, fast-forwards, or is where the sandbox `may_leave` it from.
    fn may_move(&self, name: &RefName, to: Digest, may_leave: Option<Digest>) -> Result<bool> {
        let repo = self.within.repo;
        if !repo.is_whole(to, &self.within.result.inspection)? || repo.is_checked_out_elsewhere(name) {
            return Ok(false);
        }
        Ok(match repo.resolve(name)? {
            Some(tip) => Some(tip) == may_leave || repo.contains(to, tip),
            None => !self.is_obstructed(name, "refs/heads/")?,
        })
    }

    fn is_obstructed(&self, name: &RefName, prefix: &str) -> Result<bool> {
        let planned = self.edits.keys().filter_map(|planned| RefName::new(planned.as_bytes()));
        Ok(self.within.repo.refs(prefix)?.into_keys().chain(planned).any(|other| other.obstructs(name)))
    }

    pub(super) fn can_switch(&self) -> Result<bool> {
        match &self.sandbox().head {
            Head { branch: Some(branch), commit: Some(tip) } => {
                self.may_move(branch, *tip, self.staged.refs.get(branch).copied())
            }
            _ => Ok(true),
        }
    }

    /// Checks out what the sandbox has checked out. Gives its commit.
    pub(super) fn switch(&mut self) -> Result<Option<Digest>> {
        let (host, sandbox) = (self.host, &self.sandbox().head);
        if let Some(branch) = &host.branch {
            let tip = host.commit.map(RefTarget::Commit);
            self.edit(branch.as_str(), tip.clone(), tip);
        }
        if let Head { branch: Some(branch), commit: Some(tip) } = sandbox {
            self.move_branch(branch, *tip)?;
        }
        self.edit(HEAD, target(host), target(sandbox));
        self.row(
            sandbox.branch.as_ref().map_or(HEAD, RefName::as_str),
            RefAction::CheckedOut,
            host.commit,
            sandbox.commit,
        );
        self.is_switching = true;
        Ok(sandbox.commit)
    }

    fn move_branch(&mut self, name: &RefName, to: Digest) -> Result<()> {
        self.settled.insert(name.clone());
        match self.within.repo.resolve(name)? {
            Some(tip) if tip == to => {}
            old => self.point(name.as_str(), old, to, RefAction::Moved),
        }
        Ok(())
    }

    /// Lands what the sandbox ended on without touching the checkout. `false` if it had to be kept aside.
    pub(super) fn land_aside(&mut self) -> Result<bool> {
        let repo = self.within.repo;
        match &self.sandbox().head {
            Head { branch: Some(branch), commit: Some(tip) } => self.land(branch, *tip),
            Head { commit: Some(tip), .. } if !repo.is_reachable_by_user(*tip)? => self.keep_head().map(|_| false),
            _ => Ok(true),
        }
    }

    /// Keeps the sandbox's tip under the run's own refs, and gives that name.
    pub(super) fn keep_head(&mut self) -> Result<Option<String>> {
        let Head { branch, commit } = &self.sandbox().head;
        self.settled.extend(branch.clone());
        commit.map_or(Ok(None), |tip| self.keep(branch.as_ref().map_or(HEAD, RefName::as_str), tip))
    }

    /// Keeps the history that a squashed commit stands for, if all of it is here.
    pub(super) fn keep_squashed(&mut self) -> Result<()> {
        let was_incomplete = self.is_incomplete;
        self.keep_head()?;
        self.is_incomplete = was_incomplete;
        Ok(())
    }

    fn keep(&mut self, name: &str, id: Digest) -> Result<Option<String>> {
        let (repo, prefix) = (self.within.repo, kept_prefix(&self.within.planning.record.id));
        if !repo.is_whole(id, &self.within.result.inspection)? {
            self.is_incomplete = true;
            return Ok(None);
        }
        // What an earlier turn kept under this name must stay reachable.
        for candidate in [name.strip_prefix("refs/").unwrap_or(name), &format!("by-id/{id}")] {
            let Some(kept) = RefName::new(format!("{prefix}{candidate}").as_bytes()) else { continue };
            let old = repo.resolve(&kept)?;
            if old.is_none_or(|old| repo.contains(id, old)) && !self.is_obstructed(&kept, &prefix)? {
                self.edit(kept.as_str(), old.map(RefTarget::Commit), Some(RefTarget::Commit(id)));
                self.row(name, RefAction::Kept, None, Some(id)).kept_as = Some(kept.to_string());
                return Ok(Some(kept.to_string()));
            }
        }
        self.is_incomplete = true;
        Ok(None)
    }

    /// Moves a ref that the host is not on, or else keeps it aside and gives `false`.
    fn land(&mut self, name: &RefName, id: Digest) -> Result<bool> {
        let (repo, before) = (self.within.repo, self.staged.refs.get(name).copied());
        let is_hosts = self.host.branch.as_ref() == Some(name);
        let has_it = |tip| {
            tip == id
                || (name.branch().is_some()
                    && repo.contains(tip, id)
                    && before.is_none_or(|before| repo.contains(id, before)))
        };
        if !self.settled.insert(name.clone()) || before == Some(id) || repo.resolve(name)?.is_some_and(has_it) {
            return Ok(true);
        }
        let is_free = name.branch().is_some() && !repo.is_busy_with(name) && (!is_hosts || self.is_switching);
        if is_free && self.may_move(name, id, before.filter(|_| is_hosts))? {
            return self.move_branch(name, id).map(|()| true);
        }
        self.keep(name.as_str(), id).map(|_| false)
    }

    pub(super) fn land_others(&mut self) -> Result<()> {
        let moved = self.sandbox().refs.iter().filter(|(name, id)| self.staged.refs.get(name) != Some(id));
        moved.collect::<Vec<_>>().into_iter().try_for_each(|(name, id)| self.land(name, *id).map(drop))
    }

    /// Reports the host's branches and tags that the sandbox deleted.
    pub(super) fn note_deletions(&mut self) -> Result<()> {
        let (staged, sandbox) = (self.staged, self.sandbox());
        for name in staged.refs.keys().filter(|name| name.is_ordinary() && !sandbox.refs.contains_key(name)) {
            if let Some(id) = self.within.repo.resolve(name)?.filter(|_| !self.settled.contains(name)) {
                self.row(name.as_str(), RefAction::Spared, Some(id), Some(id));
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> (Vec<RefEdit>, Vec<RefChange>, bool) {
        (self.edits.into_values().collect(), self.rows, self.is_incomplete)
    }
}
