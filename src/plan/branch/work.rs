//! The sandbox's work as commits that hold only what may land, and only what the branch has not had.
//!
//! A commit keeps its id unless it holds the host's uncommitted work, or follows uncommitted work of an earlier turn.

use std::collections::HashMap;

use super::Destination;
use super::host_work::HostWork;
use crate::choices::HistoryStyle;
use crate::error::Result;
use crate::merge::{PathConflict, Policy, file};
use crate::plan::integrate::Integration;
use crate::plan::result_commit::{WantedEntries, edited_tree};
use crate::plan::{Withheld, covers};
use crate::report::{Warning, WarningKind};
use crate::store::PathChoice;
use crate::tree::{Change, Digest, SkipReason};

pub(super) struct Work {
    /// The last of the commits, or the one that they would build on if there are none.
    pub(super) tip: Option<Digest>,
    /// Where it cannot be parted from the host's uncommitted work.
    pub(super) conflicts: Vec<PathConflict>,
    /// Whether it stands for all that the sandbox's `HEAD` leads to.
    pub(super) is_history_landed: bool,
    pub(super) warning: Option<Warning>,
}

impl Work {
    /// Whether a policy dropped some of the sandbox's own changes.
    pub(super) fn overrode(&self) -> bool {
        self.conflicts.iter().any(|conflict| conflict.policy == Policy::Host)
    }
}

/// The commit that lands in place of each of the sandbox's. `None` is the state before the first commit.
type StandIns = HashMap<Digest, Option<Digest>>;

impl Integration<'_> {
    /// Adds to `withheld` the `changes` that no commit may hold.
    pub(super) fn gather_work(
        &self,
        destination: &Destination,
        changes: &[Change],
        withheld: &mut Withheld,
    ) -> Result<Work> {
        let mut stored = self.planning.stored_files(self.result, changes, self.conversion)?;
        withheld.append(&mut stored.withheld);
        let host_work = HostWork::find(self, destination, changes)?;
        let host_work = host_work.as_ref();

        let joinable = self.joinable_tip(destination)?;
        let commits = self.new_commits(destination, joinable)?;
        let choice = self.planning.record.settings.path_choice()?;
        let touches_left_out = self.touch_left_out(&commits, &choice, withheld)?;
        let mut unfit: Withheld = stored.ignored.into_iter().map(|path| (path, SkipReason::IgnoredByGit)).collect();
        let unfiltered = self.planning.unfiltered_paths(self.contents)?;
        unfit.extend(unfiltered.into_iter().map(|path| (path, SkipReason::FilterNotApplied)));
        let would_squash_unfit = self.history_style() == HistoryStyle::Squash && !unfit.is_empty();
        let parent = match joinable.filter(|_| !touches_left_out && !would_squash_unfit) {
            Some(tip) => self.replay(destination, tip, &commits, host_work)?,
            None => {
                // What the sandbox's own commits may hold, one of ours may not.
                withheld.append(&mut unfit);
                destination.start()
            }
        };
        stored.versions.retain(|path, _| !covers(withheld, path) && !choice.leaves_out(path));
        let tip = self.commit_last(parent, &own_versions(stored.versions, host_work)?)?;
        let message = "The sandbox's commits touch a path that is left out, so the rest lands as one commit.";
        Ok(Work {
            tip,
            conflicts: host_work.map(HostWork::conflicts).unwrap_or_default(),
            is_history_landed: joinable.is_some(),
            warning: touches_left_out
                .then(|| Warning { kind: WarningKind::CommitsNotRestored, message: message.into() }),
        })
    }

    /// The sandbox's tip, if all its history is here and has something in common with what was staged.
    fn joinable_tip(&self, destination: &Destination) -> Result<Option<Digest>> {
        let Some(tip) = self.sandbox_head().commit.filter(|tip| self.repo.has(*tip)) else { return Ok(None) };
        if !self.repo.is_whole(tip, &self.result.inspection)? {
            return Ok(None);
        }
        let is_related = |other| other == tip || self.repo.merge_base(other, tip).is_some();
        Ok((destination.staged().is_none_or(is_related) || destination.tip.is_some_and(is_related)).then_some(tip))
    }

    /// The commits behind `tip` that the sandbox made, and that the branch has not had in any form. Oldest first.
    fn new_commits(&self, destination: &Destination, tip: Option<Digest>) -> Result<Vec<Digest>> {
        let mut known = Vec::from_iter(destination.filled.state.tips());
        known.extend(destination.tip);
        known.extend(destination.landings.iter().filter_map(|landing| landing.sandbox_tip));
        tip.map_or(Ok(Vec::new()), |tip| self.repo.commits_in_order(tip, &known))
    }

    /// Whether any of the `commits` changes a path that is withheld. One that the caller leaves out is added to those.
    fn touch_left_out(&self, commits: &[Digest], choice: &PathChoice, withheld: &mut Withheld) -> Result<bool> {
        if withheld.is_empty() && choice.is_everything() {
            return Ok(false);
        }
        let mut is_touched = false;
        for commit in commits {
            let changes = self.repo.changed_by(*commit, self.limits())?;
            for change in changes.into_iter().filter(|change| file(change.old) != file(change.new)) {
                if choice.leaves_out(&change.path) && !covers(withheld, &change.path) {
                    withheld.insert(change.path.clone(), SkipReason::Requested);
                }
                is_touched |= covers(withheld, &change.path);
            }
        }
        Ok(is_touched)
    }

    /// Gives the commit that lands in place of `tip`, having made one for each of `commits`.
    fn replay(
        &self,
        destination: &Destination,
        tip: Digest,
        commits: &[Digest],
        host_work: Option<&HostWork>,
    ) -> Result<Option<Digest>> {
        let earlier =
            destination.landings.iter().filter_map(|landing| Some((landing.sandbox_tip?, Some(landing.work))));
        let mut stand_ins: StandIns = earlier.collect();
        for &commit in commits {
            let stand_in = self.stand_in_for(commit, &stand_ins, host_work)?;
            stand_ins.insert(commit, stand_in);
        }
        Ok(stand_ins.get(&tip).copied().unwrap_or(Some(tip)))
    }

    /// `commit` on top of its parents' stand-ins, without the host's work. It is dropped if that leaves nothing of it.
    fn stand_in_for(
        &self,
        commit: Digest,
        stand_ins: &StandIns,
        host_work: Option<&HostWork>,
    ) -> Result<Option<Digest>> {
        let repo = self.repo;
        let parents = repo.parents(commit)?;
        let new_parents: Vec<_> =
            parents.iter().filter_map(|parent| stand_ins.get(parent).copied().unwrap_or(Some(*parent))).collect();
        if new_parents == parents && host_work.is_none() {
            return Ok(Some(commit));
        }
        let mut changes = repo.diff_commits(parents.first().copied(), Some(commit), self.limits())?;
        changes.retain(|change| file(change.old) != file(change.new));
        let versions: WantedEntries = changes.into_iter().map(|change| (change.path, file(change.new))).collect();
        let own = own_versions(versions.clone(), host_work)?;
        if new_parents == parents && own == versions {
            return Ok(Some(commit));
        }
        let before = repo.tree_of(new_parents.first().copied())?;
        let tree = match edited_tree(repo, before, &own)? {
            Some(tree) => tree,
            None if new_parents.len() < 2 && !versions.is_empty() => return Ok(new_parents.first().copied()),
            None => repo.edit_tree(before, &[])?,
        };
        repo.recommit(commit, tree, &new_parents).map(Some)
    }

    /// Commits what `parent` lacks of `versions`.
    fn commit_last(&self, parent: Option<Digest>, versions: &WantedEntries) -> Result<Option<Digest>> {
        let last = self.planning.commit_versions(self.repo, parent, versions)?;
        if last == parent { Ok(parent) } else { last.map(|commit| self.signed(commit)).transpose() }
    }
}

fn own_versions(mut versions: WantedEntries, host_work: Option<&HostWork>) -> Result<WantedEntries> {
    if let Some(host_work) = host_work {
        for (path, version) in &mut versions {
            *version = host_work.take_out(path, *version)?;
        }
    }
    Ok(versions)
}
