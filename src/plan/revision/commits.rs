//! The host's commits that a sandbox must take in.

use std::collections::BTreeMap;

use super::Measured;
use crate::error::{Error, Reason, Result};
use crate::git::{RefName, Repo};
use crate::merge::file;
use crate::plan::conversion::Conversion;
use crate::plan::trees::TreeReader;
use crate::plan::{Contents, Planning};
use crate::store::RepoResult;
use crate::tree::{Change, Digest, Entry, RelPath};

/// What one of the host's repositories has committed since the commit that the sandbox's work is measured from.
pub(crate) struct HostCommits {
    pub(crate) base: Option<Digest>,
    pub(crate) tip: Digest,
    /// What `tip` has changed since `base`, or since the run last landed on it, by the workspace's paths.
    pub(crate) changes: Vec<Change>,
}

impl Planning<'_> {
    /// The repositories in which the sandbox's commits would land on a tip that they lack.
    pub(crate) fn host_commits(&self, contents: &Contents) -> Result<BTreeMap<RelPath, HostCommits>> {
        let mut all = BTreeMap::new();
        for result in &self.saved.repos {
            let Some(repo) = contents.repos.get(&result.path) else { continue };
            let Some(known) = self.baseline.details.repos.get(&result.path) else { continue };
            let Some(tip) = self.destination_tip(repo, result)? else { continue };
            let open = self.baseline.details.handback.merges.get(&result.path).filter(|merge| result.is_in(merge));
            let staged = known.state.head.commit;
            let own_tip = result.state.head.commit;
            let has_tip = own_tip.is_some_and(|own_tip| repo.contains(own_tip, tip));
            let has_host_gone_back = staged.is_some_and(|staged| staged != tip && repo.contains(staged, tip));
            let is_up_to_date = match open {
                Some(merge) => merge.host == tip,
                None if self.record.settings.branch.is_some() => has_tip,
                None => (has_tip && !has_host_gone_back) || (staged == Some(tip) && known.unmerged_base.is_none()),
            };
            if is_up_to_date {
                continue;
            }
            let has_foreign_base = self.record.scope.base.is_some()
                && self.record.settings.branch.is_none()
                && open.is_none()
                && staged != own_tip
                && staged.is_some_and(|staged| !repo.contains(tip, staged));
            self.check_can_merge(result, open.is_some(), has_foreign_base)?;
            let in_common = || repo.merge_base(own_tip?, tip);
            let base = match open {
                Some(merge) => merge.base,
                None if self.record.settings.branch.is_some() => in_common(),
                None if known.state.head.branch != result.state.head.branch => in_common(),
                None => known.unmerged_base.or(staged).filter(|base| repo.has(*base)),
            };
            let shared = self.landed_work(repo).or(base);
            let mut changes = repo.diff_commits(shared, Some(tip), &self.record.settings.limits)?;
            for change in &mut changes {
                change.path = result.path.join(&change.path);
            }
            all.insert(result.path.clone(), HostCommits { base, tip, changes });
        }
        Ok(all)
    }

    fn destination_tip(&self, repo: &Repo, result: &RepoResult) -> Result<Option<Digest>> {
        let Some(branch) = &self.record.settings.branch else {
            let head = repo.head()?;
            return Ok(head.commit.filter(|_| head.branch == result.state.head.branch));
        };
        if result.path.is_root() { repo.resolve(&RefName::of_branch(branch)?) } else { Ok(None) }
    }

    /// The commit that holds the run's work as it last landed on its branch.
    fn landed_work(&self, repo: &Repo) -> Option<Digest> {
        let branch = RefName::of_branch(self.record.settings.branch.as_ref()?).ok()?;
        let landing = self.baseline.details.turns.on_branches.iter().rfind(|landing| landing.branch == branch)?;
        Some(landing.work).filter(|work| repo.has(*work))
    }

    fn check_can_merge(&self, result: &RepoResult, is_in_our_merge: bool, has_foreign_base: bool) -> Result<()> {
        let why = if result.state.is_mid_operation && !is_in_our_merge {
            "is in the middle of a rebase, merge or the like"
        } else if has_foreign_base {
            // The merge would claim the commits behind that base, though it brought none of their changes.
            "builds on a --base that your branch lacks"
        } else if result.has_reftable {
            "keeps its refs in a reftable"
        } else {
            return Ok(());
        };
        let next = format!("settle the conflict here with `copyback repair {} --on-conflict markers`", self.record.id);
        let message =
            format!("the sandbox's repository at {} {why}, and cannot take your commits; {next}", result.path);
        Err(Error::new(Reason::WrongState, message))
    }
}

impl Measured {
    /// Gives the changes of a branch as changes of working files, and measures the sandbox's from the same base.
    pub(crate) fn meet_branch(
        &mut self,
        planning: &Planning,
        commits: &HostCommits,
        contents: &Contents,
    ) -> Result<Vec<Change>> {
        let root = RelPath::ROOT;
        let Some(repo) = contents.repos.get(&root) else { return Ok(Vec::new()) };
        let conversion = Conversion::new(planning, contents, &root, repo);
        let as_working = |entry| match entry {
            Entry::Submodule(_) => Entry::Dir,
            _ => contents.as_working(entry),
        };
        let details = &self.baseline.details;
        let staged = details.repos.get(&root).and_then(|known| known.state.head.commit).filter(|tip| repo.has(*tip));
        let staged = TreeReader::of_commit(repo, staged)?;
        let has_had_baseline = details.handback.merges.contains_key(&root) || planning.landed_work(repo).is_some();
        let mut changes = Vec::new();
        for Change { path, old, new } in &commits.changes {
            // The sandbox may have started from a commit that the branch lacks. That commit is then part of its side.
            let committed = file(staged.entry(path)?);
            let is_ahead = !has_had_baseline && committed != file(*old);
            if is_ahead && conversion.is_checkout(path, committed, file(self.baseline.tree.entry(path))) {
                self.measure_from(path, old.map(as_working), contents)?;
            }
            changes.push(Change { path: path.clone(), old: self.baseline.tree.entry(path), new: new.map(as_working) });
        }
        changes.retain(|change| change.old != change.new);
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}
