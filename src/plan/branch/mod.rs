//! Planning for a branch as the destination. The transaction moves that ref, and touches no working file or index.
//!
//! The sandbox's work is first made into commits that hold only what may land (`work`), and those are then joined to
//! the branch as they would be to a checkout's.

mod host_work;
mod staged_files;
mod work;
mod working_files;

use std::cell::OnceCell;

use super::conversion::Conversion;
use super::integrate::{InnerPlans, Integration, RepoPlan};
use super::join::{Ends, Method};
use super::refs::RefPlanner;
use super::signer::Signer;
use super::{Contents, Draft, Planned, Planning};
use crate::apply::RepoEdit;
use crate::error::{Error, Reason, Result, Step};
use crate::git::{Arrival, Head, RefName, Repo, RepoBaseline};
use crate::merge::{Choices, ConflictKind, Origin, PathConflict, Plan, Policy, file};
use crate::report::HistoryKind;
use crate::store::{Earlier, OnBranch, RepoResult};
use crate::tree::{Digest, RelPath, SkipReason};
use staged_files::StagedFiles;
use work::Work;

/// The workspace's own repository, for those who must borrow its path.
static ROOT: RelPath = RelPath::ROOT;

/// What a plan for a branch has beside its edits.
pub(crate) struct BranchPlan {
    /// Why the branch cannot be moved now. The rest of the plan is then only for show.
    pub(super) refusal: Option<Error>,
    /// What later turns must know. `None` if the run has nothing on the branch.
    pub(crate) landing: Option<OnBranch>,
}

/// The branch to land on, and what the run has had to do with it so far.
struct Destination<'a> {
    name: RefName,
    tip: Option<Digest>,
    /// What the sandbox was filled with.
    filled: Earlier,
    /// Whether the sandbox was filled with the branch's tip of that time.
    was_staged: bool,
    /// The run's earlier landings that the branch has had, oldest first.
    landings: Vec<&'a OnBranch>,
}

impl Destination<'_> {
    /// The commit that the sandbox was filled with.
    fn staged(&self) -> Option<Digest> {
        self.filled.state.head.commit
    }

    /// The commit that this turn's work builds on.
    fn start(&self) -> Option<Digest> {
        self.landings.last().map(|landing| landing.work).or(self.staged())
    }

    /// How the last turn's commits reached the branch.
    fn arrival(&self, repo: &Repo) -> Arrival {
        match self.landings.last() {
            Some(landing) if !repo.contains(landing.landed, landing.work) => Arrival::Rewritten,
            _ => Arrival::Whole,
        }
    }
}

impl<'a> Planning<'a> {
    pub(super) fn plan_for_branch(&self, name: &str, contents: &Contents, signer: Option<&Signer>) -> Result<Planned> {
        let (Some(repo), Some(baseline)) =
            (contents.repos.get(&RelPath::ROOT), self.baseline.details.repos.get(&RelPath::ROOT))
        else {
            return Err(needs_git());
        };
        let (branch, refusal) = match repo.destination_branch(name) {
            Ok(branch) => (branch, None),
            Err(error) if error.reason() == Reason::BadOption => (RefName::of_branch(name)?, Some(error)),
            Err(error) => return Err(error),
        };
        let destination = self.destination(repo, branch)?;
        // A result without the repository, such as an archive, is all uncommitted work.
        let unmoved = RepoResult { state: baseline.state.clone(), ..RepoResult::default() };
        let sides = StagedFiles::new(self, contents)?;
        let (changes, withheld) = self.admissible(&sides)?;
        let mut draft = Draft { changes, withheld, ..Draft::default() };
        self.withhold_nested_repositories(&mut draft);

        let integration = Integration {
            planning: self,
            repo,
            host: Head { branch: Some(destination.name.clone()), commit: destination.tip },
            baseline: &RepoBaseline { arrival: destination.arrival(repo), ..baseline.clone() },
            result: self.saved.repos.iter().find(|result| result.path.is_root()).unwrap_or(&unmoved),
            choices: &without_markers(self.record.settings.choices(&self.record.id)?),
            sides: &sides,
            contents,
            conversion: &Conversion::of_result(self, contents, &ROOT, repo)?,
            signer,
            index: OnceCell::new(),
        };
        let work = integration.gather_work(&destination, &draft.changes, &mut draft.withheld)?;
        let (mut plan, files) = integration.land_work(&destination, &work)?;
        if refusal.is_some() {
            let conflict = PathConflict { path: RelPath::ROOT, kind: ConflictKind::Destination, policy: Policy::Hold };
            plan.conflicts.insert(0, conflict);
        }
        if plan.is_incomplete {
            draft.withheld.insert(ROOT.join(".git"), SkipReason::CommitsNotRestored);
        }
        let overrode = work.overrode() || drops_work(repo, &plan, &work);
        let landing = integration.landing(&destination, &work, &plan);
        draft.repos.insert(ROOT.clone(), plan);
        self.withhold_missing_lfs(contents, &mut draft.withheld);

        let rescue = self.find_rescue(&Plan::default(), &draft.repos, &sides, contents)?;
        let mut summary = self.summarize(&files, &draft, &rescue, contents, signer)?;
        summary.warnings.extend(work.warning);
        let branch = Some(BranchPlan { refusal, landing });
        Ok(Planned { files, repos: draft.repos, withheld: draft.withheld, summary, overrode, rescue, branch })
    }

    /// Fails if the branch to land on was checked out after the plan was made, as a hook may do.
    pub(crate) fn check_branch_is_free(&self, contents: &Contents) -> Result<()> {
        let (Some(name), Some(repo)) = (&self.record.settings.branch, contents.repos.get(&ROOT)) else { return Ok(()) };
        repo.destination_branch(name).map(drop).map_err(|error| Error::new(Reason::HostChanged, &error))
    }

    fn destination(&self, repo: &Repo, name: RefName) -> Result<Destination<'a>> {
        let tip = repo.resolve(&name)?;
        let has_had = |landing: &&OnBranch| {
            let is_there = |tip| landing.branch == name || repo.contains(tip, landing.landed);
            repo.has(landing.work) && tip.is_some_and(is_there)
        };
        let landings = self.baseline.details.turns.on_branches.iter().filter(has_had).collect();
        let filled = self.baseline.as_filled();
        let was_staged = filled.state.refs.get(&name).copied() == filled.state.head.commit
            && self.baseline.details.turns.borrowed_name.as_ref() != Some(&name);
        Ok(Destination { name, tip, filled, was_staged, landings })
    }

    /// The commit that a new branch grows from, which is the one that the work builds on.
    ///
    /// If `undo` has removed the branch that the sandbox was filled from, that commit holds the undone work.
    fn root_of_new_branch(&self, repo: &Repo, destination: &Destination) -> Result<Option<Digest>> {
        let kinds = self.record.history.iter().rev().map(|row| row.kind);
        let mut since_filling = kinds.take_while(|kind| !matches!(kind, HistoryKind::Refreshed | HistoryKind::Reset));
        let is_undone = destination.was_staged && since_filling.any(|kind| kind == HistoryKind::Undone);
        match &self.record.scope.followed {
            Some(source) if is_undone => Ok(repo.commit_named(source)?.or(destination.start())),
            _ => Ok(destination.start()),
        }
    }

    /// A branch of the workspace's repository can take neither the files nor the commits of one inside it.
    fn withhold_nested_repositories(&self, draft: &mut Draft) {
        for result in self.saved.repos.iter().filter(|result| !result.path.is_root()) {
            let has_files = draft.changes.iter().any(|change| change.path.starts_with(&result.path));
            if has_files || result.has_moved_from(self.baseline) {
                draft.changes.retain(|change| !change.path.starts_with(&result.path));
                draft.withheld.insert(result.path.clone(), SkipReason::NestedRepository);
            }
        }
    }
}

impl Integration<'_> {
    /// Plans the refs, and gives the changes to the branch's tree beside them.
    fn land_work(&self, destination: &Destination, work: &Work) -> Result<(RepoPlan, Plan)> {
        let repo = self.repo;
        let mut refs = RefPlanner::new(self)?;
        let mut plan = RepoPlan {
            edit: RepoEdit {
                git_dir: repo.git_dir().into(),
                common_dir: repo.common_dir().into(),
                identity: repo.identity(),
                new_reflogs: repo.new_reflogs(),
                ..RepoEdit::default()
            },
            head: destination.tip,
            conflicts: work.conflicts.clone(),
            ..RepoPlan::default()
        };
        let mut files = Plan::default();
        if let Some(tip) = work.tip.filter(|_| work.tip != destination.start()) {
            let onto = match destination.tip {
                None => self.planning.root_of_new_branch(repo, destination)?,
                on_branch => on_branch,
            };
            let ends = Ends { base: self.base_on(destination, tip), onto, tip, is_checked_out: false };
            let after = self.join_work(destination, &ends, &mut refs, &mut plan)?;
            files.changes = repo.diff(repo.tree_of(onto)?, after, self.limits())?;
            self.note_merged_files(tip, &mut files)?;
            plan.wants_signature = plan.head != destination.tip && repo.wants_signatures();
        }
        refs.keep_all_but_landed(work.is_history_landed)?;
        refs.write_into(&mut plan);
        Ok((plan, files))
    }

    /// Moves the branch so that it has the work. Gives the tree that it then has, or would but for conflicts.
    fn join_work(
        &self,
        destination: &Destination,
        ends: &Ends,
        refs: &mut RefPlanner,
        plan: &mut RepoPlan,
    ) -> Result<Option<Digest>> {
        let repo = self.repo;
        let Ends { onto, tip, .. } = *ends;
        let no_inner = InnerPlans::new();
        let is_unrelated = onto.is_some_and(|onto| onto != tip && repo.merge_base(onto, tip).is_none());
        let joined =
            if is_unrelated { self.join_by(Method::Squash, ends, &no_inner)? } else { self.join(ends, &no_inner)? };
        plan.conflicts.extend(joined.conflicts.iter().cloned());
        if joined.is_unfinished() {
            let merged = joined.merged.map_or_else(|| self.merge_commits(ends, &no_inner), Ok)?;
            return Ok(Some(merged.tree));
        }
        let is_held = plan.conflicts.iter().any(|conflict| conflict.policy == Policy::Hold);
        if let Some(new) = joined.tip.filter(|new| Some(*new) != destination.tip && !is_held) {
            refs.move_ref(destination.name.as_str(), destination.tip, new, joined.action());
        }
        plan.head = joined.tip;
        repo.tree_of(joined.tip)
    }

    /// The commit that the work at `tip` is measured from. The branch must have had all that it holds.
    fn base_on(&self, destination: &Destination, tip: Digest) -> Option<Digest> {
        let repo = self.repo;
        let start = destination.start().filter(|start| repo.has(*start));
        let Some(common) = destination.tip.and_then(|on_branch| repo.merge_base(on_branch, tip)) else { return start };
        let Some(start) = start.filter(|start| !repo.contains(common, *start)) else { return Some(common) };
        let has_had_start = !destination.landings.is_empty()
            || destination.was_staged
            || destination.tip.is_some_and(|on_branch| repo.contains(on_branch, start));
        // A sandbox that went over to another branch has not given up the commits that it left behind.
        let has_left = self.sandbox_head().branch != self.baseline.state.head.branch && !repo.contains(tip, start);
        Some(if has_had_start && !has_left { start } else { common })
    }

    /// Marks the files that end as neither side has them.
    fn note_merged_files(&self, tip: Digest, files: &mut Plan) -> Result<()> {
        let in_work = self.tree(Some(tip))?;
        for change in &files.changes {
            if file(change.old).is_some() && file(change.new).is_some() && in_work.entry(&change.path)? != change.new {
                files.origins.insert(change.path.clone(), Origin::Merged);
            }
        }
        Ok(())
    }

    fn landing(&self, destination: &Destination, work: &Work, plan: &RepoPlan) -> Option<OnBranch> {
        let has_work = work.tip != destination.start() || !destination.landings.is_empty();
        let sandbox_tip = self.sandbox_head().commit;
        has_work.then_some(OnBranch {
            branch: destination.name.clone(),
            landed: plan.head?,
            sandbox_tip,
            work: work.tip?,
        })
    }
}

/// Whether a policy dropped some of the work, and the branch's history does not hold it either.
fn drops_work(repo: &Repo, plan: &RepoPlan, work: &Work) -> bool {
    let is_in_history = || plan.head.zip(work.tip).is_some_and(|(head, tip)| repo.contains(head, tip));
    plan.conflicts.iter().any(|conflict| conflict.policy == Policy::Host) && !is_in_history()
}

/// Markers are for a person to edit, and must not be committed. Such conflicts stay open.
fn without_markers(mut choices: Choices) -> Choices {
    for policy in choices.by_path.values_mut().chain([&mut choices.policy]) {
        if !matches!(policy, Policy::Host | Policy::Sandbox) {
            *policy = Policy::Hold;
        }
    }
    choices
}

impl BranchPlan {
    /// Fails if the branch cannot move, or one of the `conflicts` is open.
    pub(super) fn check<'a>(&self, mut conflicts: impl Iterator<Item = &'a PathConflict>) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            return Err(Error::new(Reason::Conflict, refusal).at(Step::GitIntegration));
        }
        let Some(PathConflict { path, kind, .. }) = conflicts.find(|conflict| conflict.policy == Policy::Hold) else {
            return Ok(());
        };
        let cause = match kind {
            ConflictKind::Uncommitted => {
                format!("the sandbox's change to {path} builds on your uncommitted work, which stays off the branch")
            }
            _ => format!("the branch and the sandbox conflict at {path} ({kind}), and markers cannot be committed"),
        };
        let message = format!("{cause}; choose with --on-conflict host or sandbox");
        Err(Error::new(Reason::Conflict, message).at(Step::GitIntegration))
    }
}

pub(crate) fn needs_git() -> Error {
    let cause = "--branch needs a run that was staged with Git, from the top of a repository that is still there";
    Error::new(Reason::BadOption, format!("{cause}; leave it out to land in the working files"))
}
