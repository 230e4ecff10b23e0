//! A result from a sandbox that was handed a conflict. The baseline counts the host's side as merged, so what the
//! sandbox left unsettled or threw away must not pass for its answer.

use std::collections::BTreeSet;

use super::{Measured, markers};
use crate::error::Result;
use crate::git::{Repo, RepoState};
use crate::merge::text::{self, Overlap};
use crate::merge::{ConflictKind, PathConflict, Plan, Policy, file};
use crate::plan::conversion::Conversion;
use crate::plan::signer::Signer;
use crate::plan::trees::TreeReader;
use crate::plan::{Contents, Planned, Planning, covers, describe};
use crate::store::{OpenMerge, RepoResult};
use crate::tree::{Change, Digest, Entry, RelPath};

/// What the sandbox has made of a merge that it was left in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MergeState {
    Committed,
    Open,
    Aborted,
}

/// A merge that `revise` began in a sandbox, as it comes back.
struct ReturnedMerge<'a> {
    merge: &'a OpenMerge,
    repo: &'a Repo,
    result: &'a RepoResult,
    state: MergeState,
}

impl RepoResult {
    /// Whether the repository is still in this merge.
    pub(crate) fn is_in(&self, merge: &OpenMerge) -> bool {
        self.state.is_mid_operation && self.state.tips().contains(&merge.host)
    }
}

impl Planning<'_> {
    /// Plans the result, with all that follows from an earlier `revise`.
    pub(in crate::plan) fn plan_revised(&self, contents: &Contents, signer: Option<&Signer>) -> Result<Planned> {
        let handback = &self.baseline.details.handback;
        if handback.marked.is_empty() && handback.unmarked.is_empty() && handback.merges.is_empty() {
            return self.plan_with(contents, signer);
        }
        let mut measured = self.without_unsettled(contents)?;
        let mut conflicts = self.settle_markers(&mut measured, contents)?;
        let has_markers = conflicts.iter().any(|conflict| matches!(conflict.policy, Policy::Hold | Policy::Markers));
        for open in self.returned_merges(contents).filter(|returned| returned.state == MergeState::Open) {
            let tip = if has_markers { None } else { self.commit_merge(&open, &measured, contents)? };
            measured.close_merge(&open, tip);
        }
        let mut planned = measured.within(self).plan_with(contents, signer)?;

        conflicts.retain(|conflict| !covers(&planned.withheld, &conflict.path));
        let rows = describe(&Plan::default(), conflicts.iter()).conflicts;
        planned.summary.conflicts.retain(|other| rows.iter().all(|row| row.path != other.path));
        planned.summary.conflicts.splice(0..0, rows);
        planned.files.conflicts.splice(0..0, conflicts);
        Ok(planned)
    }

    /// The result, with all the work that its destination lacks, measured from what the two sides last shared.
    pub(crate) fn as_destination_sees_it(&self, contents: &Contents) -> Result<Measured> {
        let measured = self.without_unsettled(contents)?;
        match &self.baseline.details.turns.in_working_files {
            Some(earlier) if self.record.settings.branch.is_none() => {
                measured.within(self).measured_from(earlier, contents)
            }
            _ => Ok(measured),
        }
    }

    /// The result, measured from the earlier baseline where the sandbox has not taken in the host's side.
    fn without_unsettled(&self, contents: &Contents) -> Result<Measured> {
        let mut measured = Measured { baseline: self.baseline.clone(), saved: self.saved.clone() };
        let mut committed = Vec::new();
        for returned in self.returned_merges(contents) {
            if returned.state == MergeState::Committed {
                committed.push(&returned.result.path);
            } else if returned.state == MergeState::Aborted {
                measured.close_merge(&returned, None);
                for (path, entry) in &returned.merge.earlier {
                    measured.measure_from(path, *entry, contents)?;
                }
            }
        }
        for (path, conflict) in &self.baseline.details.handback.unmarked {
            let is_committed = committed.iter().any(|folder| path.starts_with(folder));
            if !is_committed && measured.in_sandbox(path) == Some(conflict.sandbox) {
                measured.measure_from(path, conflict.base, contents)?;
            }
        }
        Ok(measured)
    }

    fn returned_merges<'b>(&'b self, contents: &'b Contents) -> impl Iterator<Item = ReturnedMerge<'b>> {
        self.saved.repos.iter().filter_map(|result| {
            let merge = self.baseline.details.handback.merges.get(&result.path)?;
            let repo = contents.repos.get(&result.path)?;
            let state = match result.state.head.commit {
                Some(tip) if repo.contains(tip, merge.host) => MergeState::Committed,
                _ if result.is_in(merge) => MergeState::Open,
                _ => MergeState::Aborted,
            };
            Some(ReturnedMerge { merge, repo, result, state })
        })
    }

    /// Gives a conflict for each file that still has markers, and takes them out where a policy names a side.
    fn settle_markers(&self, measured: &mut Measured, contents: &Contents) -> Result<Vec<PathConflict>> {
        let choices = self.record.settings.choices(&self.record.id)?;
        let committed = self.committed_markers(contents)?;
        let mut conflicts = Vec::new();
        for path in committed.union(&self.working_markers(contents)?) {
            let policy = match choices.policy_for(path) {
                // A commit would bring the markers along, whichever side wins in the working file.
                side @ (Policy::Host | Policy::Sandbox) if !committed.contains(path) => side,
                Policy::Markers if self.record.settings.branch.is_none() => Policy::Markers,
                _ => Policy::Hold,
            };
            if matches!(policy, Policy::Host | Policy::Sandbox)
                && let Some(entry) = measured.in_sandbox(path)
            {
                let decided = markers::decide(&text_of(path, Some(entry), contents)?, policy);
                measured.set_in_sandbox(path, Some(entry.with_content(contents.keep(decided))));
            }
            conflicts.push(PathConflict { path: path.clone(), kind: ConflictKind::Unresolved, policy });
        }
        Ok(conflicts)
    }

    /// The working files that have markers. Every changed file is read, because one with markers may have moved.
    pub(super) fn working_markers(&self, contents: &Contents) -> Result<BTreeSet<RelPath>> {
        self.gaining_markers(&RelPath::ROOT, &self.saved.changes, contents)
    }

    fn committed_markers(&self, contents: &Contents) -> Result<BTreeSet<RelPath>> {
        let mut paths = BTreeSet::new();
        for result in &self.saved.repos {
            let Some(repo) = contents.repos.get(&result.path) else { continue };
            let tree_of = |state: &RepoState| repo.tree_of(state.head.commit.filter(|tip| repo.has(*tip)));
            let Some(known) = self.baseline.details.repos.get(&result.path) else { continue };
            let changes = repo.diff(tree_of(&known.state)?, tree_of(&result.state)?, &self.record.settings.limits)?;
            paths.extend(self.gaining_markers(&result.path, &changes, contents)?);
        }
        Ok(paths)
    }

    fn gaining_markers(&self, folder: &RelPath, changes: &[Change], contents: &Contents) -> Result<BTreeSet<RelPath>> {
        let mut paths = BTreeSet::new();
        if self.baseline.details.handback.marked.is_empty() {
            return Ok(paths);
        }
        for change in changes {
            let path = folder.join(&change.path);
            let count = markers::count(&text_of(&path, change.new, contents)?);
            if count > 0 && count > markers::count(&text_of(&path, change.old, contents)?) {
                paths.insert(path);
            }
        }
        Ok(paths)
    }

    /// Commits the merge for a sandbox that did not. Where the two commits conflict, its working file decides.
    fn commit_merge(&self, open: &ReturnedMerge, measured: &Measured, contents: &Contents) -> Result<Option<Digest>> {
        let ReturnedMerge { merge, repo, result, .. } = *open;
        let Some(tip) = result.state.head.commit else { return Ok(None) };
        let limits = &self.record.settings.limits;
        let conversion = Conversion::new(self, contents, &result.path, repo);
        let own_tree = repo.tree_of(Some(tip))?;
        let own = TreeReader::new(repo, own_tree);
        let mut edits = Vec::new();
        for theirs in repo.diff_commits(merge.base, Some(merge.host), limits)? {
            let old = own.entry(&theirs.path)?;
            let path = result.path.join(&theirs.path);
            let versions @ [base, host, sandbox] = [theirs.old, theirs.new, old].map(file);
            if base == host || host == sandbox {
                continue;
            }
            let new = if base == sandbox {
                host
            } else if let Some(merged) = merged_cleanly(&path, versions, contents)? {
                let blob = repo.write_blob(&merged)?;
                old.map(|entry| entry.with_content(blob))
            } else {
                let Some(stored) = store(&path, measured.in_sandbox(&path), &conversion, repo)? else {
                    return Ok(None);
                };
                stored
            };
            edits.push(Change { path: theirs.path, old: sandbox, new });
        }
        let message = format!("Merge the host's commits into run {}", self.record.id);
        repo.write_commit(repo.edit_tree(own_tree, &edits)?, &[tip, merge.host], &message).map(Some)
    }
}

impl Measured {
    /// Ends a merge with the commit `tip`. Without one, the sandbox's commits are measured from the earlier base.
    fn close_merge(&mut self, returned: &ReturnedMerge, tip: Option<Digest>) {
        let ReturnedMerge { merge, result, .. } = *returned;
        let Some(closed) = self.saved.repos.iter_mut().find(|repo| repo.path == result.path) else { return };
        closed.state.refs.retain(|name, id| !name.is_detached() || *id != merge.host);
        if tip.is_some() {
            closed.state.move_head(tip);
            closed.state.is_mid_operation = false;
        } else if let Some(known) = self.baseline.details.repos.get_mut(&result.path) {
            known.state.move_head(merge.base);
        }
    }
}

/// The bytes of a regular file. Anything else, and a file that is too large to merge, counts as empty.
fn text_of(path: &RelPath, entry: Option<Entry>, contents: &Contents) -> Result<Vec<u8>> {
    let Some(Entry::File(content, _)) = entry else { return Ok(Vec::new()) };
    Ok(contents.read(path, content, contents.text_cap)?.unwrap_or_default())
}

/// The merge of the base's, the host's and the sandbox's version, if they are text and do not overlap.
fn merged_cleanly(path: &RelPath, versions: [Option<Entry>; 3], contents: &Contents) -> Result<Option<Vec<u8>>> {
    let [base, host, sandbox] = versions.map(|entry| text_of(path, entry, contents));
    let texts = [base?, host?, sandbox?];
    if texts.iter().any(|bytes| bytes.is_empty() || text::is_binary(bytes)) {
        return Ok(None);
    }
    let merged = text::merge(&texts[0], &texts[1], &texts[2], Overlap::Mark);
    Ok((merged.overlaps == 0).then_some(merged.bytes))
}

/// What `git add` would make of a working file. `None` if only a filter knows that.
fn store(
    path: &RelPath,
    working: Option<Entry>,
    conversion: &Conversion,
    repo: &Repo,
) -> Result<Option<Option<Entry>>> {
    let Some(content) = working.and_then(Entry::content) else { return Ok(Some(None)) };
    let Some(bytes) = conversion.stored_form(path, content) else { return Ok(None) };
    let blob = repo.write_blob(&bytes)?;
    Ok(Some(working.map(|entry| entry.with_content(blob))))
}
