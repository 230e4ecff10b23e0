//! Planning around `revise`: the merge that goes into a sandbox, and the result that comes back from it.

mod commits;
mod files;
mod markers;
mod returned;

use super::{Contents, Planning};
use crate::error::Result;
use crate::merge::file;
use crate::store::{Baseline, Saved};
use crate::tree::{Change, Entry, Record, RelPath, Stamp};
pub(crate) use commits::HostCommits;
pub(crate) use files::SandboxMerge;

/// A result, and a baseline that it is measured from, which need not be the stored one.
pub(crate) struct Measured {
    pub(crate) baseline: Baseline,
    pub(crate) saved: Saved,
}

impl Measured {
    /// `planning`, for this result and baseline.
    pub(crate) fn within<'a>(&'a self, planning: &Planning<'a>) -> Planning<'a> {
        Planning { baseline: &self.baseline, saved: &self.saved, ..*planning }
    }

    /// What the sandbox holds at `path`.
    pub(crate) fn in_sandbox(&self, path: &RelPath) -> Option<Entry> {
        self.saved.change_at(path).map_or_else(|| self.baseline.tree.entry(path), |change| change.new)
    }

    /// Measures the sandbox's version of `path` from `base`.
    fn measure_from(&mut self, path: &RelPath, base: Option<Entry>, contents: &Contents) -> Result<()> {
        let new = self.in_sandbox(path);
        if new != base
            && new == self.baseline.tree.entry(path)
            && let Some(content) = file(new).and_then(Entry::content)
        {
            contents.keep_found(path, content)?;
        }
        self.baseline.tree.set(path.clone(), base.map(unstamped));
        self.set_in_sandbox(path, new);
        Ok(())
    }

    fn set_in_sandbox(&mut self, path: &RelPath, new: Option<Entry>) {
        let old = self.baseline.tree.entry(path);
        let changes = &mut self.saved.changes;
        let at = changes.partition_point(|change| change.path < *path);
        let known = usize::from(changes.get(at).is_some_and(|change| change.path == *path));
        changes.splice(at..at + known, (old != new).then(|| Change { path: path.clone(), old, new }));
    }
}

/// A record that makes both sides read the file.
pub(crate) fn unstamped(entry: Entry) -> Record {
    let stamp = if entry == Entry::Dir { Stamp::DIR } else { Stamp::UNKNOWN };
    Record { entry, sandbox: stamp, host: stamp }
}
