//! Telling work from what a refresh left in the sandbox when it was cut short or refused.

use std::collections::BTreeSet;
use std::io::Read;

use crate::error::Result;
use crate::git::{Repo, RepoBaseline};
use crate::limits::{Limit, Limits};
use crate::plan::{Contents, Planning};
use crate::store::{Baseline, Proof, RepoResult, Saved, SentNotes};
use crate::tree::{Change, Digest, Entry, RelPath, SkipReason};

/// How far the unfinished refresh may have got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// It touched at most what its notes name.
    Noted,
    /// It was emptying the folder or filling it anew, so anything may be missing.
    Everything,
}

pub(super) struct Unfinished {
    pub(super) notes: SentNotes,
    pub(super) extent: Extent,
}

/// An export without what the refresh did.
pub(super) struct Remainder {
    /// The old baseline, with what the refresh did.
    pub(super) baseline: Baseline,
    pub(super) saved: Saved,
    pub(super) changes: Vec<Change>,
}

impl Unfinished {
    pub(super) fn subtract(&self, planning: &Planning, contents: &Contents, changes: &[Change]) -> Result<Remainder> {
        let Planning { baseline: old, saved, .. } = *planning;
        let mut ours = BTreeSet::new();
        for change in changes {
            if self.explains(planning, contents, change)? {
                ours.insert(&change.path);
            }
        }
        let mut baseline = old.clone();
        baseline.advance(saved, |path| !ours.contains(path));
        baseline.details.repos = old.details.repos.clone();
        for result in &saved.repos {
            let known = old.details.repos.get(&result.path);
            if let Some(base) = self.repo_baseline(result, known, contents.repos.get(&result.path)) {
                baseline.details.repos.insert(result.path.clone(), RepoBaseline { is_seeded: false, ..base });
            }
        }
        let mut saved = saved.clone();
        saved.left_out.retain(|path, reason| !self.has_dismantled(path, *reason));
        let changes = changes.iter().filter(|change| !ours.contains(&change.path)).cloned().collect();
        Ok(Remainder { baseline, saved, changes })
    }

    /// Whether the refresh made this change, or else the host has the same, so that nothing is lost with it.
    fn explains(&self, planning: &Planning, contents: &Contents, change: &Change) -> Result<bool> {
        let path = &change.path;
        let sent = self.notes.paths.get(path);
        let on_host = planning.root.stat(path).ok().flatten();
        let Some(new) = change.new else {
            // A file goes before its successor comes.
            let is_dismantled = self.extent == Extent::Everything || planning.saved.proof != Proof::Proved;
            return Ok(is_dismantled || sent.is_some() || on_host.is_none());
        };
        if sent.is_some_and(|sent| sent.contains(&new)) {
            return Ok(true);
        }
        let Some(on_host) = on_host else { return Ok(false) };
        if planning.root.entry(path, &on_host).is_ok_and(|entry| entry == Some(new)) {
            return Ok(true);
        }
        match new {
            Entry::File(digest, _) if sent.is_some() || self.extent == Extent::Everything => {
                is_cut_copy(planning, contents, path, digest)
            }
            _ => Ok(false),
        }
    }

    /// What the sandbox's work in a repository, if it has any, builds on.
    fn repo_baseline(
        &self,
        result: &RepoResult,
        known: Option<&RepoBaseline>,
        host: Option<&Repo>,
    ) -> Option<RepoBaseline> {
        let sent = self.notes.repos.get(&result.path).map_or(&[][..], Vec::as_slice);
        let states = || known.into_iter().chain(sent).map(|baseline| &baseline.state);
        // A local folder that is filled anew gets its refs before the notes are taken.
        let judge = host.filter(|_| sent.is_empty() && self.extent == Extent::Everything);
        let unreachable = judge.and_then(|host| host.unreachable_by_user(result.state.tips()).ok());
        let is_the_hosts = |id: Digest| unreachable.as_ref().is_some_and(|unreachable| !unreachable.contains(&id));
        let on_host = host.and_then(|host| Some((host.head().ok()?, host.user_refs().ok()?)));
        let head = &result.state.head;
        let is_head_ours = states().any(|state| state.head == *head)
            || on_host.as_ref().is_some_and(|(on_host, _)| on_host == head)
            || head.commit.map_or(!sent.is_empty() || self.extent == Extent::Everything, is_the_hosts);
        let are_refs_ours = result.state.refs.iter().all(|(name, id)| {
            states().any(|state| state.refs.get(name) == Some(id))
                || on_host.as_ref().is_some_and(|(_, refs)| refs.get(name) == Some(id))
                || is_the_hosts(*id)
        });
        if is_head_ours && are_refs_ours {
            let same = known.into_iter().chain(sent).rfind(|baseline| baseline.state == result.state);
            return Some(RepoBaseline { state: result.state.clone(), ..same.or(known).cloned().unwrap_or_default() });
        }
        let has_arrived = |sent: &&RepoBaseline| {
            known.zip(host).is_none_or(|(known, host)| builds_on(host, head.commit, sent, known))
        };
        sent.iter().rfind(has_arrived).or(known).cloned()
    }

    /// Whether this is a `.git` that cannot be read because the refresh was replacing it.
    fn has_dismantled(&self, path: &RelPath, reason: SkipReason) -> bool {
        reason == SkipReason::CommitsNotRestored
            && (self.extent == Extent::Everything || self.notes.repos.contains_key(&path.parent()))
    }
}

/// Whether `tip` was made on top of the commit that was `sent`, and not on top of the `known` one.
fn builds_on(host: &Repo, tip: Option<Digest>, sent: &RepoBaseline, known: &RepoBaseline) -> bool {
    let (Some(tip), Some(sent)) = (tip, sent.state.head.commit) else { return false };
    let is_newer =
        known.state.head.commit.is_none_or(|known| !host.contains(tip, known) || !host.contains(known, sent));
    host.contains(tip, sent) && is_newer
}

/// Whether the sandbox's file holds the start of the host's, as one does that was being written at the cut.
fn is_cut_copy(planning: &Planning, contents: &Contents, path: &RelPath, digest: Digest) -> Result<bool> {
    let Some(start) = contents.read(path, digest, Limits::default().get(Limit::TextMergeSize))? else {
        return Ok(false);
    };
    let mut on_host = Vec::new();
    let read = planning.root.open(path).and_then(|(file, _)| file.take(start.len() as u64).read_to_end(&mut on_host));
    Ok(read.is_ok() && on_host == start)
}
