//! Staged commits that the new workspace never had. They are work to come back, and not work that the host has removed.

use crate::disk::Root;
use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::limits::Limits;
use crate::store::transfer::Arrival;
use crate::store::{Baseline, Earlier, Pack, PackWriter, Packs};
use crate::tree::{Change, Digest, Entry, ObjectFormat, RelPath};

/// Makes each baseline measure a restore from the last commit that this clone shares with it.
///
/// Otherwise the merge would have those commits in its history, and revert all that they changed.
pub(super) fn owe_to_workspace(arrival: &Arrival, root: &Root, repo: &Repo, limits: &Limits) -> Result<()> {
    let Some(carried) = arrival.repos.iter().find(|carried| carried.path.is_root()) else { return Ok(()) };
    let Some(head) = repo.head()?.commit else { return Ok(()) };
    let dir = &arrival.dir;
    let old_bytes = PackWriter::new(&dir.store.disk, arrival.scratch.path().join("old-bytes"));
    let mut rewinder = Rewinder { root, repo, stored: dir.base_packs()?, old_bytes };
    for number in arrival.record.all_baselines() {
        let mut baseline = dir.baseline(number)?;
        let mut earlier = baseline.as_in_working_files();
        let Some(tip) = earlier.state.head.commit.filter(|tip| carried.checked_out.contains(tip)) else { continue };
        if !repo.has(tip) || repo.is_reachable_by_user(tip)? {
            continue;
        }
        let Some(shared) = repo.merge_base(head, tip) else { continue };
        for change in repo.diff(repo.tree_of(Some(shared))?, repo.tree_of(Some(tip))?, limits)? {
            rewinder.rewind(&baseline, &mut earlier, change)?;
        }
        earlier.state.move_head(Some(shared));
        baseline.details.turns.in_working_files = Some(earlier);
        dir.write_baseline(number, baseline)?;
    }
    rewinder.old_bytes.finish()?.map_or(Ok(()), |path| dir.add_base_pack(&Pack::open(&path)?))
}

struct Rewinder<'a> {
    root: &'a Root,
    repo: &'a Repo,
    stored: Packs,
    /// Base bytes that Git has under another id than their content id.
    old_bytes: PackWriter,
}

impl Rewinder<'_> {
    /// Takes one change of those commits out of what the working files are known to have.
    fn rewind(&mut self, baseline: &Baseline, earlier: &mut Earlier, change: Change) -> Result<()> {
        let is_submodule = [change.old, change.new].iter().any(|entry| matches!(entry, Some(Entry::Submodule(_))));
        let staged = earlier.entry(baseline, &change.path);
        let can_be_written =
            staged == change.new || staged.and_then(Entry::content).is_some_and(|id| self.is_stored(id));
        // A new file that the workspace has all the same was copied from the old one.
        if is_submodule || !can_be_written || (change.old.is_none() && self.is_in_workspace(&change.path)?) {
            return Ok(());
        }
        let old = match change.old.and_then(Entry::content).filter(|id| id.format() != ObjectFormat::Sha1) {
            Some(id) => {
                let Some(bytes) = self.repo.blob(id, u64::MAX)? else { return Ok(()) };
                let content = self.old_bytes.add_bytes(&bytes)?;
                change.old.map(|entry| entry.with_content(content))
            }
            None => change.old,
        };
        earlier.files.insert(change.path, old);
        Ok(())
    }

    fn is_stored(&self, content: Digest) -> bool {
        self.stored.0.iter().any(|pack| pack.find(content).is_some())
    }

    fn is_in_workspace(&self, path: &RelPath) -> Result<bool> {
        Ok(self.root.stat(path).doing("read", self.root.path().join(path.as_path()))?.is_some())
    }
}
