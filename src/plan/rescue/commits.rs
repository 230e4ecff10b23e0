//! The host's commits that a restore leaves unreachable, and that no new commit is a rewrite of.

use std::collections::HashSet;

use super::{commit_of, lines, new_tips, staying_tips};
use crate::apply::RepoEdit;
use crate::error::Result;
use crate::git::{Authorship, Repo};
use crate::limits::Limits;
use crate::merge::{file, text};
use crate::plan::Contents;
use crate::plan::trees::TreeReader;
use crate::store::rescued::RescuedCommits;
use crate::tree::{Change, Digest, Entry};

/// A squash is looked for among this many of the oldest new commits, and at the new tips.
const SQUASHES_SEARCHED: usize = 20;

/// The old tips that must be kept for the sake of such commits. Those in `drafts` are not the host's work.
pub(super) fn dropped(
    repo: &Repo,
    edit: &RepoEdit,
    drafts: &[Digest],
    contents: &Contents,
    limits: &Limits,
) -> Result<Vec<RescuedCommits>> {
    let tips = new_tips(edit);
    let left_behind = left_behind(repo, edit, &tips)?;
    let mut dropped = Vec::new();
    for moved in &edit.refs {
        let Some(old_tip) = commit_of(moved.old.as_ref()).filter(|tip| left_behind.contains(tip)) else { continue };
        let mut unreachable = repo.commits_beyond(&[old_tip], &staying_tips(repo, edit)?)?;
        unreachable.retain(|commit| !drafts.contains(commit));
        if unreachable.is_empty() {
            continue;
        }
        let new_commits = repo.commits_beyond(&tips, &[old_tip])?;
        let rewrite = Rewrite { repo, limits, text_cap: contents.text_cap, old_tip, tips: &tips, new_commits };
        // Commits that cannot be compared, as where a partial clone lacks their trees, are kept.
        let count = rewrite.count_without_counterpart(&unreachable).unwrap_or(unreachable.len() as u64);
        if count > 0 {
            let name = String::from_utf8_lossy(&moved.name).into();
            dropped.push(RescuedCommits { repository: edit.work_dir.clone(), name, tip: old_tip, count });
        }
    }
    Ok(dropped)
}

/// The old tips of the edited refs that none of the new `tips` leads to.
fn left_behind(repo: &Repo, edit: &RepoEdit, tips: &[Digest]) -> Result<HashSet<Digest>> {
    let mut old_tips: Vec<_> = edit.refs.iter().filter_map(|moved| commit_of(moved.old.as_ref())).collect();
    old_tips.retain(|old_tip| tips.binary_search(old_tip).is_err());
    if old_tips.is_empty() {
        return Ok(HashSet::new());
    }
    Ok(repo.commits_beyond(&old_tips, tips)?.into_iter().collect())
}

/// A history that takes the place of the one that ends in `old_tip`.
struct Rewrite<'a> {
    repo: &'a Repo,
    limits: &'a Limits,
    text_cap: u64,
    old_tip: Digest,
    /// Sorted.
    tips: &'a [Digest],
    new_commits: Vec<Digest>,
}

/// How many of a commit's changed lines and files another commit has, and how many it lacks.
#[derive(Default)]
struct Survival {
    kept: usize,
    lost: usize,
}

impl Survival {
    fn note(&mut self, is_kept: bool) {
        if is_kept { self.kept += 1 } else { self.lost += 1 }
    }
}

impl Rewrite<'_> {
    fn count_without_counterpart(&self, old_commits: &[Digest]) -> Result<u64> {
        let describe = |commits: &[Digest]| -> Result<Vec<_>> {
            commits.iter().map(|id| Ok((*id, self.repo.authorship(*id)?))).collect()
        };
        let mut old = describe(old_commits)?;
        let mut new = describe(&self.new_commits)?;
        // Several commits can share an author's time, so those that also share a subject are paired first.
        self.remove_pairs(&mut old, &mut new, |one, other| one.subject == other.subject)?;
        self.remove_pairs(&mut old, &mut new, |_, _| true)?;
        let mut count = 0;
        for (id, authorship) in &old {
            count += u64::from(!self.is_absorbed(&self.changes(*id, authorship)?)?);
        }
        Ok(count)
    }

    /// Takes out each old commit together with the new one that an amend or a rebase made of it.
    fn remove_pairs(
        &self,
        old: &mut Vec<(Digest, Authorship)>,
        new: &mut Vec<(Digest, Authorship)>,
        may_pair: impl Fn(&Authorship, &Authorship) -> bool,
    ) -> Result<()> {
        'old: for before in std::mem::take(old) {
            for (at, after) in new.iter().enumerate() {
                if before.1.author == after.1.author
                    && may_pair(&before.1, &after.1)
                    && self.is_amended(&before, after)?
                {
                    new.remove(at);
                    continue 'old;
                }
            }
            old.push(before);
        }
        Ok(())
    }

    /// Two commits have one author and time. That can be chance, and an amend can drop all, so their changes decide.
    fn is_amended(&self, before: &(Digest, Authorship), after: &(Digest, Authorship)) -> Result<bool> {
        let changes = self.changes(before.0, &before.1)?;
        if changes.is_empty() || self.survival(&changes, after.0)?.kept > 0 {
            return Ok(true);
        }
        let new_changes = self.changes(after.0, &after.1)?;
        if after.1.is_recommitted {
            return Ok(!self.is_undone(&changes, after.0, &new_changes)?);
        }
        let shares_a_path = changes.iter().any(|change| new_changes.iter().any(|new| new.path == change.path));
        Ok(shares_a_path && before.1.subject == after.1.subject)
    }

    /// Whether `commit` has each path of `changes` as it was before them, and their content at no other path.
    fn is_undone(&self, changes: &[Change], commit: Digest, its_changes: &[Change]) -> Result<bool> {
        let tree = TreeReader::of_commit(self.repo, Some(commit))?;
        for change in changes {
            let has_moved = change.new.is_some() && its_changes.iter().any(|other| other.new == change.new);
            if has_moved || file(tree.entry(&change.path)?) != file(change.old) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a new commit holds all of `changes`, as a squash does.
    fn is_absorbed(&self, changes: &[Change]) -> Result<bool> {
        let new_tips = self.new_commits.iter().filter(|commit| self.tips.binary_search(commit).is_ok());
        for commit in new_tips.chain(self.new_commits.iter().rev().take(SQUASHES_SEARCHED)) {
            let is_whole = match changes {
                [] => self.repo.tree_of(Some(*commit))? == self.repo.tree_of(Some(self.old_tip))?,
                _ => self.survival(changes, *commit)?.lost == 0,
            };
            if is_whole {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn changes(&self, commit: Digest, authorship: &Authorship) -> Result<Vec<Change>> {
        let before = self.repo.tree_of(authorship.first_parent)?;
        let mut changes = self.repo.diff(before, self.repo.tree_of(Some(commit))?, self.limits)?;
        changes.retain(|change| file(change.old) != file(change.new));
        Ok(changes)
    }

    /// What the old history itself took back later counts neither way.
    fn survival(&self, changes: &[Change], commit: Digest) -> Result<Survival> {
        let old_tree = TreeReader::of_commit(self.repo, Some(self.old_tip))?;
        let new_tree = TreeReader::of_commit(self.repo, Some(commit))?;
        let mut survival = Survival::default();
        for change in changes {
            let at_old_tip = file(old_tree.entry(&change.path)?);
            let now = file(new_tree.entry(&change.path)?);
            if at_old_tip == file(change.old) {
                continue;
            }
            if now == at_old_tip || now == file(change.old) {
                survival.note(now == at_old_tip);
                continue;
            }
            match [self.text(change.old)?, self.text(change.new)?, self.text(at_old_tip)?, self.text(now)?] {
                [Some(before), Some(after), Some(at_old_tip), Some(now)] => {
                    note_lines([&before, &after, &at_old_tip, &now], &mut survival);
                }
                _ => survival.note(false),
            }
        }
        Ok(survival)
    }

    /// No file reads as empty text. `None` is content that has no lines to compare.
    fn text(&self, entry: Option<Entry>) -> Result<Option<Vec<u8>>> {
        let Some(entry) = file(entry) else { return Ok(Some(Vec::new())) };
        Ok(self.repo.blob(entry.to_git().1, self.text_cap)?.filter(|bytes| !text::is_binary(bytes)))
    }
}

/// Notes each line that a commit added or removed. The texts are those before it, after it, at the old tip and now.
fn note_lines(texts: [&[u8]; 4], survival: &mut Survival) {
    for [before, after, at_old_tip, now] in lines::counts(texts) {
        if after > before && at_old_tip > before {
            survival.note(now > before);
        } else if after < before && at_old_tip < before && now >= before {
            // A line that is back counts as lost. One that stays removed is not counted, as any edit of it removes it.
            survival.note(false);
        }
    }
}
