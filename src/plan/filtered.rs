//! Commits that change files whose filter stayed on the host, and that may so hold them as plain text.

use std::collections::BTreeSet;

use super::trees::TreeReader;
use super::{Contents, Planning};
use crate::error::Result;
use crate::git::{Repo, RepoBaseline};
use crate::limits::Limits;
use crate::merge::file;
use crate::report::{Warning, WarningKind, some_of};
use crate::scan::{ATTRIBUTES_FILE, FilterTexts, Filters, RULE_FILE_SIZE};
use crate::tree::{Change, Digest, Entry, RelPath};

impl Planning<'_> {
    /// The filtered files that any of the sandbox's new commits changes, on whatever branch.
    pub(crate) fn unfiltered_paths(&self, contents: &Contents) -> Result<Vec<RelPath>> {
        let mut paths = BTreeSet::new();
        for result in self.saved.repos.iter().filter(|result| !result.inspection.commits.is_empty()) {
            let baseline = self.baseline.details.repos.get(&result.path);
            let baseline = baseline.filter(|baseline| !baseline.filters.drivers.is_empty());
            let (Some(baseline), Some(repo)) = (baseline, contents.repos.get(&result.path)) else { continue };
            let check = FilterCheck::new(repo, baseline, &self.record.settings.limits);
            for commit in &result.inspection.commits {
                paths.extend(check.unfiltered_in(*commit)?.iter().map(|path| result.path.join(path)));
            }
        }
        Ok(paths.into_iter().collect())
    }

    /// Names those files in every report, since a review may give another reason, and an acceptance gives none.
    pub(super) fn unfiltered_warning(&self, contents: &Contents) -> Result<Option<Warning>> {
        let paths = self.unfiltered_paths(contents)?;
        let message = || {
            format!(
                "The sandbox's commits change {} without the filter that your Git applies, such as git-crypt or LFS. \
                 They may hold the plain content, so look before you push.",
                some_of(&paths)
            )
        };
        Ok((!paths.is_empty()).then(|| Warning { kind: WarningKind::FilterNotApplied, message: message() }))
    }
}

/// Judges the commits of one repository.
struct FilterCheck<'a> {
    repo: &'a Repo,
    baseline: &'a RepoBaseline,
    limits: &'a Limits,
    as_staged: Filters,
    staged_tips: Vec<TreeReader<'a>>,
}

impl<'a> FilterCheck<'a> {
    fn new(repo: &'a Repo, baseline: &'a RepoBaseline, limits: &'a Limits) -> Self {
        let trees = baseline.state.tips().into_iter().filter_map(|tip| repo.tree_of(Some(tip)).ok());
        let staged_tips = trees.map(|tree| TreeReader::new(repo, tree)).collect();
        Self { repo, baseline, limits, as_staged: Filters::new(&baseline.filters), staged_tips }
    }

    fn unfiltered_in(&self, commit: Digest) -> Result<Vec<RelPath>> {
        let changes = self.repo.changed_by(commit, self.limits)?;
        let is_regular = |entry| matches!(entry, Some(Entry::File(..)));
        let changes: Vec<_> =
            changes.iter().filter(|change| is_regular(change.old) || is_regular(change.new)).collect();
        let as_committed = self.filters_in(commit, &changes)?;
        let is_filtered = |path: &[u8]| self.as_staged.cover(path) || as_committed.cover(path);
        let unfiltered =
            changes.iter().filter(|change| is_filtered(change.path.as_bytes()) && !self.is_from_host(change));
        Ok(unfiltered.map(|change| change.path.clone()).collect())
    }

    /// A commit's own attributes can ask for a filter on more paths than the host's did.
    fn filters_in(&self, commit: Digest, changes: &[&Change]) -> Result<Filters> {
        let tree = TreeReader::of_commit(self.repo, Some(commit))?;
        let folders: BTreeSet<_> = changes.iter().flat_map(|change| change.path.ancestors()).collect();
        let mut texts = FilterTexts { folders: Default::default(), ..self.baseline.filters.clone() };
        texts.global.clear();
        for folder in folders.into_iter().chain([RelPath::ROOT]) {
            if let Some(Entry::File(id, _)) = tree.entry(&folder.join(ATTRIBUTES_FILE))? {
                texts.folders.insert(folder, self.repo.blob(id, RULE_FILE_SIZE)?.unwrap_or_default());
            }
        }
        Ok(Filters::new(&texts))
    }

    /// Whether the new version is one that the host had staged or committed at this path, as after a cherry-pick.
    fn is_from_host(&self, change: &Change) -> bool {
        let new = file(change.new);
        let is_in = |tree: &TreeReader| tree.entry(&change.path).is_ok_and(|entry| entry == new);
        self.baseline.staged.get(&change.path) == Some(&new) || (new.is_some() && self.staged_tips.iter().any(is_in))
    }
}
