//! What a transaction needs of a repository's refs, whichever way Git stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::batch::Batch;
use super::layout::GitFolders;
use super::ref_files::FileStore;
use super::reftable::{self, TableStore};
use crate::apply::journal::{RepoRecord, is_ref_name};
use crate::apply::{RefEdit, RefTarget};
use crate::error::Result;
use crate::git::LONGEST_CHAIN;
use crate::tree::Digest;

pub(super) fn open<'a>(layout: &'a GitFolders<'a>) -> Box<dyn RefStore + 'a> {
    if reftable::is_used(layout) { Box::new(TableStore { layout }) } else { Box::new(FileStore { layout }) }
}

pub(super) trait RefStore {
    /// The folders that `edits` write to, whether they exist yet or not.
    fn folders(&self, edits: &[RefEdit]) -> BTreeSet<PathBuf>;

    /// The files to lock in order to make `edits`.
    fn guarded(&self, edits: &[RefEdit]) -> Vec<PathBuf>;

    /// Only the refs that are locked are sure to stay as they are read.
    fn read(&self) -> Result<Box<dyn Refs + '_>>;

    /// Adds the record's refs and reflog entries to `batch`. The locks must be held.
    fn stage(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()>;

    /// Takes back each ref and reflog entry that is still as the apply left it, by the time that `batch` is installed.
    fn stage_rollback(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()>;

    /// Removes what only a rollback would have needed.
    fn after_commit(&self, edits: &[RefEdit]) -> Result<()>;

    /// Removes what the transaction with this token left unused.
    fn tidy(&self, edits: &[RefEdit], token: &str) -> Result<()>;
}

pub(super) trait Refs {
    /// What the ref itself holds: a symbolic one is not followed.
    fn get(&self, name: &[u8]) -> Result<Option<RefTarget>>;

    /// Whether a ref that no lock would reveal has the name of one of this ref's folders, or lies below it.
    fn is_obstructed(&self, name: &[u8]) -> bool;

    /// `name`, and each ref that it leads to in turn.
    fn chain(&self, name: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut chain = vec![name.to_vec()];
        while chain.len() <= LONGEST_CHAIN
            && let Some(RefTarget::Branch(next)) = self.get(&chain[chain.len() - 1])?
            && is_ref_name(&next)
        {
            chain.push(next);
        }
        Ok(chain)
    }

    /// Follows `target` to a commit. A ref that is in `edits` has the value that `side` picks.
    fn resolve(
        &self,
        target: Option<&RefTarget>,
        edits: &[RefEdit],
        side: fn(&RefEdit) -> &Option<RefTarget>,
    ) -> Result<Option<Digest>> {
        let mut target = target.cloned();
        for _ in 0..LONGEST_CHAIN {
            target = match target {
                Some(RefTarget::Commit(id)) => return Ok(Some(id)),
                Some(RefTarget::Branch(name)) if is_ref_name(&name) => edits
                    .iter()
                    .find(|edit| edit.name == name)
                    .map_or_else(|| self.get(&name), |e| Ok(side(e).clone()))?,
                _ => break,
            };
        }
        Ok(None)
    }

    /// The reverse of each of `edits` whose ref is still as that edit left it.
    fn reversible(&self, edits: &[RefEdit]) -> Result<Vec<RefEdit>> {
        let mut reversed = Vec::new();
        for edit in edits {
            if self.get(&edit.name)? == edit.new {
                reversed.push(edit.reversed());
            }
        }
        Ok(reversed)
    }
}

/// Whether one of the keys of `refs` is in the way of `name`, as `a` and `a/b/c` are of `a/b`.
pub(super) fn obstructs<T>(refs: &BTreeMap<Vec<u8>, T>, name: &[u8]) -> bool {
    let below = [name, b"/"].concat();
    memchr::memchr_iter(b'/', name).any(|end| refs.contains_key(&name[..end]))
        || refs.range(below.clone()..).next().is_some_and(|(other, _)| other.starts_with(&below))
}
