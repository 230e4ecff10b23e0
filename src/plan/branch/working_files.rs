//! Landing in the working files after turns that went to a branch. They never had that work, so it comes along.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::{Contents, Measured, Planning};
use crate::store::Earlier;
use crate::tree::{Change, Entry, Record, RelPath, Stamp};

impl Planning<'_> {
    /// The baseline and the result as they would be had the baseline stayed at `earlier`.
    pub(in crate::plan) fn measured_from(&self, earlier: &Earlier, contents: &Contents) -> Result<Measured> {
        let mut baseline = self.baseline.clone();
        let mut saved = self.saved.clone();
        // There may be as many paths as files, and `Measured::measure_from` would shift the sorted changes for each.
        let mut changes: BTreeMap<_, _> = saved.changes.drain(..).map(|change| (change.path.clone(), change)).collect();
        for (path, &old) in &earlier.files {
            let landed = self.baseline.tree.entry(path);
            if landed == old {
                continue;
            }
            let new = changes.get(path).map_or(landed, |change| change.new);
            if new == landed
                && let Some(content) = new.and_then(Entry::content)
            {
                contents.keep_found(path, content)?;
            }
            let record = old.map(|entry| Record { entry, sandbox: Stamp::UNKNOWN, host: Stamp::UNKNOWN });
            baseline.tree.set(path.clone(), record);
            changes.insert(path.clone(), Change { path: path.clone(), old, new });
        }
        saved.changes = changes.into_values().filter(|change| change.old != change.new).collect();

        if let Some(known) = baseline.details.repos.get_mut(&RelPath::ROOT)
            && let Some(repo) = contents.repos.get(&RelPath::ROOT)
            && let Some(result) = saved.repos.iter_mut().find(|result| result.path.is_root())
        {
            known.state = earlier.state.clone();
            let since =
                repo.commits_beyond(result.state.head.commit.as_slice(), &Vec::from_iter(known.state.tips()))?;
            result.inspection.commits.extend(since);
        }
        baseline.details.turns.in_working_files = None;
        Ok(Measured { baseline, saved })
    }
}
