//! Reading a sandbox as it was before a `revise` that did not finish.

use std::collections::BTreeMap;
use std::io::Read;

use super::{Intake, NewEntries};
use crate::error::{IoContext, Result};
use crate::store::{PackWriter, Packs, ReplacedPath, ReplacedRepo, RepoResult, ReviseNotes, Saved};
use crate::tree::{Blobs, Entry, Hasher, RelPath, Stat};

/// The notes of that `revise`, with the content that they name.
pub(crate) struct HalfRevised {
    pub(crate) notes: ReviseNotes,
    pub(crate) contents: Packs,
}

impl Intake<'_> {
    /// Takes back in `entries` and `saved` what the `revise` wrote. Anything else is work, and stays.
    pub(super) fn read_through_revise(
        &self,
        stats: &BTreeMap<RelPath, Stat>,
        entries: &mut NewEntries,
        saved: &mut Saved,
        pack: &mut PackWriter,
    ) -> Result<()> {
        let Some(revise) = self.half_revised else { return Ok(()) };
        for (path, replaced) in &revise.notes.paths {
            let staged = self.baseline.tree.entry(path);
            let found = entries.get(path).copied().unwrap_or(staged);
            if found == replaced.before || !revise.explains(replaced, found, stats.get(path)) {
                continue;
            }
            revise.copy_content(path, replaced.before.filter(|before| Some(*before) != staged), pack)?;
            entries.insert(path.clone(), replaced.before);
            saved.stamps.remove(path);
            saved.rule_files.remove(path);
        }
        for repo in &mut saved.repos {
            if let Some(replaced) = revise.notes.repos.get(&repo.path) {
                take_back_merge(repo, replaced);
            }
        }
        Ok(())
    }

    /// An index that the `revise` wrote has merged content that is nowhere else, and is no one's work.
    pub(super) fn forget_revised_indexes(&self, saved: &mut Saved) {
        for folder in self.half_revised.iter().flat_map(|revise| revise.notes.repos.keys()) {
            saved.left_out.remove(&folder.join(".git/index"));
        }
    }
}

impl HalfRevised {
    fn explains(&self, replaced: &ReplacedPath, found: Option<Entry>, stat: Option<&Stat>) -> bool {
        // A file goes before its successor comes.
        let Some(found) = found else { return true };
        let is_cut_copy = |sent: &Entry| stat.is_some_and(|stat| self.is_start_of(*sent, found, stat.size));
        replaced.sent.contains(&found) || replaced.sent.iter().any(is_cut_copy)
    }

    /// Whether `found` holds the first `size` bytes of `sent`.
    fn is_start_of(&self, sent: Entry, found: Entry, size: u64) -> bool {
        let Some(Ok(Some(blob))) = sent.content().map(|digest| Blobs::open(&self.contents, digest)) else {
            return false;
        };
        let mut hasher = Hasher::content(size);
        std::io::copy(&mut blob.bytes.take(size), &mut hasher).is_ok() && found.content() == Some(hasher.finish())
    }

    fn copy_content(&self, path: &RelPath, entry: Option<Entry>, pack: &mut PackWriter) -> Result<()> {
        let Some(digest) = entry.and_then(Entry::content) else { return Ok(()) };
        let stored = Blobs::open(&self.contents, digest).doing("read the stored content of", path.as_path())?;
        if let Some(mut blob) = stored {
            pack.add(blob.size, &mut blob.bytes)?;
        }
        Ok(())
    }
}

fn take_back_merge(repo: &mut RepoResult, replaced: &ReplacedRepo) {
    let ReplacedRepo { before, sent } = replaced;
    let state = &mut repo.state;
    let is_own_commit = |tip| !sent.contains(&tip) && repo.inspection.commits.contains(&tip);
    let has_committed = state.head != before.head && state.head.commit.is_some_and(is_own_commit);
    if has_committed || state.head.branch != before.head.branch {
        return;
    }
    state.refs.retain(|name, id| !name.is_detached() || !sent.contains(id));
    for (name, id) in &before.refs {
        if name.is_detached() || before.head.branch.as_ref() == Some(name) {
            state.refs.insert(name.clone(), *id);
        }
    }
    state.head = before.head.clone();
    state.is_mid_operation = before.is_mid_operation;
}
