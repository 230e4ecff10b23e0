//! Changes that the sandbox's commits only inherited: the host had them uncommitted before the sandbox committed them.
//!
//! Measured from the base commit they look like the sandbox's edits, and would conflict with the host's later version.

use super::integrate::Integration;
use crate::error::Result;
use crate::git::index::State;
use crate::merge::text::{self, Overlap};
use crate::merge::{Driver, file};
use crate::tree::{Change, Entry, RelPath};

/// What a commit or an index holds at one path.
pub(super) type Version = Option<Entry>;

impl Integration<'_> {
    /// The version to measure the sandbox's `committed` change from, when it is merged into the host's version `host`.
    ///
    /// That is `usual`, unless the change holds uncommitted work which the host has since taken further or taken back.
    pub(super) fn base_for(&self, committed: &Change, usual: Version, host: Version) -> Result<Version> {
        let path = self.result.path.join(&committed.path);
        let sandbox = file(committed.new);
        if host == sandbox {
            return Ok(usual);
        }
        let is_latest = self.conversion.is_checkout(&path, host, file(self.sides.host(&path)?));
        // While the host still has more in its working file, the work is wanted, and goes in wherever it fits.
        if !is_latest && self.merges_cleanly(&path, usual, host, sandbox)? {
            return Ok(usual);
        }
        Ok(self.inherited(committed, host)?.unwrap_or(usual))
    }

    /// Measures the `changes` of the sandbox's commits for a merge into the host's commit, which `committed` reads.
    pub(super) fn discount_inherited(
        &self,
        changes: Vec<Change>,
        committed: impl Fn(&RelPath) -> Result<Version>,
    ) -> Result<Vec<Change>> {
        let staged = self.tree(self.baseline.state.head.commit)?;
        let mut own = Vec::new();
        for mut change in changes {
            let base = file(change.old);
            let host = file(committed(&change.path)?);
            // In a rebase, only the first commit that changes a path can have inherited anything there.
            let is_first_change = base != file(change.new) && base == file(staged.entry(&change.path)?);
            if is_first_change && (host != base || self.has_taken_back(&change)?) {
                let measured_from = self.base_for(&change, base, host)?;
                if measured_from == file(change.new) {
                    continue;
                }
                if measured_from != base {
                    change.old = measured_from;
                }
            }
            own.push(change);
        }
        Ok(own)
    }

    /// The paths that the host had staged and that the sandbox's commits change. A later turn starts from those commits.
    pub(super) fn committed_staged(&self) -> Result<Vec<RelPath>> {
        let before = self.tree(self.baseline.state.head.commit)?;
        let after = self.tree(self.sandbox_head().commit)?;
        let mut paths = Vec::new();
        for path in self.baseline.staged.keys() {
            if before.entry(path)? != after.entry(path)? {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }

    /// Whether the host's file or staged change differs from the baseline's, with nothing staged there now.
    fn has_taken_back(&self, committed: &Change) -> Result<bool> {
        let path = self.result.path.join(&committed.path);
        let may_differ =
            self.baseline.staged.contains_key(&committed.path) || self.sides.host(&path)? != self.sides.base(&path)?;
        Ok(may_differ && self.index()?.get(&committed.path) == file(committed.old))
    }

    /// The base with as much of the host's uncommitted work as the sandbox committed. `None` if there was no such work.
    fn inherited(&self, committed: &Change, host: Version) -> Result<Option<Version>> {
        let path = self.result.path.join(&committed.path);
        let base = file(committed.old);
        let sandbox = file(committed.new);
        let staged = self.baseline.staged.get(&committed.path).copied();
        if staged == Some(sandbox) {
            return Ok(Some(sandbox));
        }
        if let Some(Entry::Submodule(commit)) = sandbox {
            let inner = self.planning.baseline.details.repos.get(&path);
            return Ok(inner.is_some_and(|inner| inner.state.head.commit == Some(commit)).then_some(sandbox));
        }
        let working = file(self.sides.base(&path)?);
        let is_sparse = self.index()?.find(&committed.path).is_some_and(|item| item.state == State::SkipWorktree);
        if is_sparse || matches!(base, Some(Entry::Submodule(_))) || self.conversion.is_checkout(&path, base, working) {
            return Ok(None);
        }
        if self.conversion.is_checkout(&path, sandbox, working) {
            return Ok(Some(sandbox));
        }
        match self.inherited_lines(&path, base, working, sandbox)? {
            Some(entry) => Ok(Some(Some(entry))),
            None => Ok((working.is_some() && self.conversion.is_checkout(&path, host, working)).then_some(host)),
        }
    }

    /// The `working` file without those of its uncommitted lines that `sandbox` left out. `None` if any is no text.
    pub(super) fn inherited_lines(
        &self,
        path: &RelPath,
        base: Version,
        working: Version,
        sandbox: Version,
    ) -> Result<Version> {
        let Some(Entry::File(content, mode)) = working else { return Ok(None) };
        let lines = self.conversion.stored_form(path, content).filter(|bytes| !text::is_binary(bytes));
        let Some(mut lines) = lines else { return Ok(None) };
        if let Some(base) = self.text_of(base)?
            && let Some(sandbox) = self.text_of(sandbox)?
        {
            let with_all = text::merge(&base, &lines, &sandbox, Overlap::Sandbox).bytes;
            lines = text::merge(&with_all, &lines, &sandbox, Overlap::Host).bytes;
        }
        let mode = match (base, sandbox) {
            (Some(Entry::File(_, old)), Some(Entry::File(_, new))) if old == new => old,
            _ => mode,
        };
        Ok(Some(Entry::File(self.repo.write_blob(&lines)?, mode)))
    }

    fn merges_cleanly(&self, path: &RelPath, base: Version, host: Version, sandbox: Version) -> Result<bool> {
        if base == host || base == sandbox {
            return Ok(true);
        }
        if self.sides.driver(path)? == Driver::Binary {
            return Ok(false);
        }
        Ok(match (self.text_of(base)?, self.text_of(host)?, self.text_of(sandbox)?) {
            (Some(base), Some(host), Some(sandbox)) => text::merge(&base, &host, &sandbox, Overlap::Mark).overlaps == 0,
            _ => false,
        })
    }

    pub(super) fn text_of(&self, version: Version) -> Result<Option<Vec<u8>>> {
        let Some(Entry::File(blob, _)) = version else { return Ok(None) };
        Ok(self.repo.blob(blob, self.contents.text_cap)?.filter(|bytes| !text::is_binary(bytes)))
    }
}
