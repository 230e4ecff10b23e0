//! How much history a sandbox needs to compare and merge HEAD with its upstream and with the default branch.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::error::Result;
use crate::git::{Head, RefName, Repo, RepoState};
use crate::report::{Warning, WarningKind};
use crate::tree::Digest;

/// How many commits of each branch a sandbox gets.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    /// More where a merge base lies deeper.
    AtLeast(u32),
    Exactly(u32),
}

impl Depth {
    pub(crate) fn commits(self) -> u32 {
        let (Self::AtLeast(commits) | Self::Exactly(commits)) = self;
        commits
    }
}

/// The refs that work on HEAD is measured against.
pub(super) type Landmarks = BTreeMap<RefName, Digest>;

impl Repo {
    /// The ref that `branch@{upstream}` names.
    pub(super) fn upstream(&self, branch: &str) -> Option<RefName> {
        let remote = self.setting(&format!("branch.{branch}.remote"))?;
        let merged = self.setting(&format!("branch.{branch}.merge"))?;
        if remote == "." {
            return RefName::new(merged.as_bytes());
        }
        RefName::new(format!("refs/remotes/{remote}/{}", merged.strip_prefix("refs/heads/")?).as_bytes())
    }

    /// HEAD's upstream, and the default branch both here and at the remote.
    pub(super) fn landmarks(&self, head: &Head, symbolic: &BTreeMap<RefName, RefName>) -> Result<Landmarks> {
        let branch = head.branch.as_ref().and_then(RefName::branch);
        let own_remote = branch.and_then(|branch| self.setting(&format!("branch.{branch}.remote")));
        let remotes: Vec<_> = own_remote.into_iter().chain(["origin".into()]).collect();
        let named_by_remotes = remotes.iter().filter_map(|remote| {
            let folder = format!("refs/remotes/{remote}/");
            let target = symbolic.get(&RefName::new(format!("{folder}HEAD").as_bytes())?)?;
            Some(target.as_str().strip_prefix(&folder)?.to_owned())
        });
        let usual = self.setting("init.defaultBranch").into_iter().chain(["main", "master", "trunk"].map(String::from));
        let mut landmarks = Landmarks::new();
        for name in named_by_remotes.chain(usual) {
            let places = remotes.iter().map(|remote| format!("remotes/{remote}")).chain(["heads".into()]);
            for name in places.filter_map(|place| RefName::new(format!("refs/{place}/{name}").as_bytes())) {
                self.add_landmark(symbolic.get(&name).unwrap_or(&name), &mut landmarks)?;
            }
            if !landmarks.is_empty() {
                break;
            }
        }
        if let Some(name) = branch.and_then(|branch| self.upstream(branch)).filter(RefName::is_ordinary) {
            self.add_landmark(symbolic.get(&name).unwrap_or(&name), &mut landmarks)?;
        }
        Ok(landmarks)
    }

    fn add_landmark(&self, name: &RefName, landmarks: &mut Landmarks) -> Result<()> {
        if let Some(tip) = self.resolve(name)?.filter(|tip| self.is_commit(*tip)) {
            landmarks.insert(name.clone(), tip);
        }
        Ok(())
    }

    /// The commits on the ways from `head` and from each landmark to their merge base.
    pub(super) fn ways_to_merge_bases(&self, head: Option<Digest>, landmarks: &Landmarks) -> Result<BTreeSet<Digest>> {
        let mut commits = BTreeSet::new();
        let Some(head) = head else { return Ok(commits) };
        for &tip in landmarks.values().filter(|tip| **tip != head).collect::<BTreeSet<_>>() {
            let Some(base) = self.merge_base(head, tip) else { continue };
            let mut forks = self.add_with_parents(self.commits_beyond(&[head, tip], &[base])?, &mut commits)?;
            // A side branch may have forked before the base. Cut off from the base, that fork would pass for new work.
            forks.retain(|fork| *fork != base);
            let oldest = forks.into_iter().reduce(|oldest, fork| self.merge_base(oldest, fork).unwrap_or(oldest));
            if let Some(oldest) = oldest {
                self.add_with_parents(self.commits_beyond(&[base], &[oldest])?, &mut commits)?;
            }
        }
        Ok(commits)
    }

    /// Adds `commits` and all their parents to `all`, since Git hides every parent of a commit that lacks one.
    ///
    /// Gives the parents that are not among `commits`.
    fn add_with_parents(&self, commits: Vec<Digest>, all: &mut BTreeSet<Digest>) -> Result<Vec<Digest>> {
        let shallow = self.shallow();
        let commits: HashSet<_> = commits.into_iter().collect();
        let mut parents = BTreeSet::new();
        for id in commits.iter().filter(|id| !shallow.contains(id)) {
            parents.extend(self.commit(*id)?.parents.into_iter().filter(|parent| !commits.contains(parent)));
        }
        all.extend(commits.iter().chain(&parents));
        Ok(parents.into_iter().collect())
    }

    /// Names the landmarks whose merge base with HEAD the host has, and a sandbox in `state` cannot reach.
    pub(super) fn warn_of_merge_bases(
        &self,
        state: &RepoState,
        landmarks: &Landmarks,
        depth: Depth,
    ) -> Result<Option<Warning>> {
        let may_fall_short = matches!(depth, Depth::Exactly(_)) && !state.shallow.is_empty();
        let Some(head) = state.head.commit.filter(|_| may_fall_short) else { return Ok(None) };
        let mut cut_off = Vec::new();
        for (name, &tip) in landmarks.iter().filter(|(_, tip)| **tip != head) {
            let Some(base) = self.merge_base(head, tip) else { continue };
            let reaches = |tip| self.history_of([tip], &state.shallow).map(|history| history.contains(&base));
            if !reaches(head)? || !reaches(tip)? {
                cut_off.push(name.as_str().splitn(3, '/').last().unwrap_or_default());
            }
        }
        let message = format!(
            "With this --depth, the sandbox's history of {} stops short of the merge base with {}, so Git cannot \
             compare or merge them there. Stage without --depth to get it.",
            self.work_dir.components().as_path().display(),
            cut_off.join(" and ")
        );
        Ok((!cut_off.is_empty()).then_some(Warning { kind: WarningKind::MergeBaseMissing, message }))
    }
}
