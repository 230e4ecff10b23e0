//! All that a record leads to: the files of its folder, the content that they name, and the Git objects.

use std::collections::{BTreeMap, BTreeSet};

use super::names_in;
use crate::apply::{RefTarget, Transaction};
use crate::error::Result;
use crate::git::RepoBaseline;
use crate::store::baseline::BaselineFile;
use crate::store::codec::Framed;
use crate::store::{Baseline, ResultRef, RunDir, RunRecord, Saved, notes};
use crate::tree::{Change, Digest, Entry, RelPath};

#[derive(Debug, Default)]
pub(crate) struct Referenced {
    /// By their names in the run's folder. The record and the base bytes are not among them.
    pub(super) files: BTreeSet<String>,
    /// The ids of all content that a merge may ask for.
    pub(super) content: BTreeSet<Digest>,
    /// The objects that the run names in each repository. The host need not have all of them.
    pub(crate) objects: BTreeMap<RelPath, BTreeSet<Digest>>,
    /// The commits that the baselines take the working files to have.
    pub(crate) heads: BTreeSet<Digest>,
}

impl RunRecord {
    /// Every saved result: the latest, the earlier ones, and those that landed.
    pub(in crate::store) fn all_results(&self) -> impl Iterator<Item = &ResultRef> {
        let landed = self.applies.iter().map(|apply| &apply.result);
        self.result.iter().chain(&self.earlier_results).chain(landed)
    }

    pub(crate) fn all_baselines(&self) -> BTreeSet<u64> {
        self.baseline.into_iter().chain(self.all_results().map(|result| result.baseline)).collect()
    }
}

impl Referenced {
    /// Reads each stored file, and so fails if one is damaged.
    pub(crate) fn of(dir: &RunDir, record: &RunRecord) -> Result<Self> {
        let mut all = Self::default();
        for number in record.all_baselines() {
            let name = format!("baseline-{number}");
            all.files.insert(format!("manifest-{:016x}", BaselineFile::load(&dir.path().join(&name))?.manifest));
            all.files.insert(name);
            all.add_baseline(&dir.baseline(number)?);
        }
        for result in record.all_results() {
            all.add_result(dir, &format!("result-{}", result.name), &dir.result(&result.name)?);
        }
        for apply in &record.applies {
            all.add_apply(dir, &apply.name, &dir.applied(&apply.name)?.transaction);
        }
        all.add_notes(dir, record)?;
        let followed = record.scope.followed.as_ref().and_then(|text| Digest::from_hex(text.as_bytes()));
        all.add_objects(&RelPath::ROOT, followed);
        Ok(all)
    }

    fn add_if_present(&mut self, dir: &RunDir, name: String) {
        if dir.path().join(&name).exists() {
            self.files.insert(name);
        }
    }

    fn add_content(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.content.extend(entries.into_iter().filter_map(Entry::content));
    }

    fn add_objects(&mut self, repo: &RelPath, ids: impl IntoIterator<Item = Digest>) {
        for id in ids {
            self.objects.entry(repo.clone()).or_default().insert(id);
        }
    }

    /// The blobs of index entries, which no commit need hold.
    fn add_index_entries(&mut self, repo: &RelPath, entries: impl Iterator<Item = Entry> + Clone) {
        self.add_content(entries.clone());
        self.add_objects(repo, entries.filter_map(Entry::content));
    }

    fn add_repo(&mut self, path: &RelPath, repo: &RepoBaseline) {
        self.add_objects(path, repo.state.tips().into_iter().chain(repo.unmerged_base));
        self.add_index_entries(path, repo.staged.values().flatten().copied());
    }

    fn add_baseline(&mut self, baseline: &Baseline) {
        let details = &baseline.details;
        self.heads.extend(baseline.as_in_working_files().state.head.commit);
        self.add_content(baseline.tree.iter().map(|(_, record)| record.entry));
        for (path, repo) in &details.repos {
            self.heads.extend(repo.state.head.commit.filter(|_| !path.is_root()));
            self.add_repo(path, repo);
        }
        for earlier in details.turns.filled.iter().chain(&details.turns.in_working_files) {
            self.add_content(earlier.files.values().flatten().copied());
            self.add_objects(&RelPath::ROOT, earlier.state.tips());
        }
        for landing in &details.turns.on_branches {
            self.add_objects(&RelPath::ROOT, [landing.landed, landing.work].into_iter().chain(landing.sandbox_tip));
        }
        for conflict in details.handback.unmarked.values() {
            self.add_content(conflict.base.into_iter().chain([conflict.sandbox]));
        }
        for (path, merge) in &details.handback.merges {
            self.add_content(merge.earlier.values().flatten().copied());
            self.add_objects(path, merge.base.into_iter().chain([merge.host]));
        }
    }

    fn add_result(&mut self, dir: &RunDir, folder: &str, saved: &Saved) {
        self.files.insert(format!("{folder}/result"));
        self.add_if_present(dir, format!("{folder}/blobs"));
        self.add_content(both_sides(&saved.changes));
        for repo in &saved.repos {
            self.add_objects(&repo.path, repo.state.tips().into_iter().chain(repo.inspection.prerequisites.clone()));
            self.add_content(repo.restaged.values().flatten().copied());
            if let Some(objects) = &repo.objects {
                // A pack's index could lie about its objects, so the other side makes its own.
                let is_carried = |name: &str| name.ends_with(".pack") || name.ends_with(".promisor");
                self.files.extend(names_in(dir.path(), &format!("{folder}/{objects}/pack"), is_carried));
            }
        }
    }

    fn add_apply(&mut self, dir: &RunDir, name: &str, done: &Transaction) {
        self.files.insert(format!("apply-{name}"));
        self.add_if_present(dir, format!("merged-{name}"));
        let mut displaced = names_in(dir.path(), &format!("displaced-{name}"), crate::apply::is_needed_for_undo);
        displaced.retain(|name| dir.path().join(name).symlink_metadata().is_ok_and(|meta| !meta.is_dir()));
        self.files.extend(displaced);
        self.add_content(both_sides(&done.changes));
        for edit in &done.repos {
            for target in edit.refs.iter().flat_map(|edit| [&edit.old, &edit.new]) {
                if let Some(RefTarget::Commit(id)) = target {
                    self.add_objects(&edit.work_dir, [*id]);
                }
            }
            let stages = edit.unmerged.iter().flat_map(|edit| [edit.old, edit.new]);
            let unmerged = stages.flat_map(|stages| [stages.merged, stages.base, stages.host, stages.sandbox]);
            self.add_index_entries(&edit.work_dir, both_sides(&edit.index).chain(unmerged.flatten()));
        }
    }

    fn add_notes(&mut self, dir: &RunDir, record: &RunRecord) -> Result<()> {
        for name in notes::FILES {
            self.add_if_present(dir, name.into());
        }
        let sent = dir.sent_notes(record.baseline)?;
        self.add_content(sent.paths.into_values().flatten());
        for (path, repos) in &sent.repos {
            for repo in repos {
                self.add_repo(path, repo);
            }
        }
        let revised = dir.revise_notes(record)?;
        for replaced in revised.paths.into_values() {
            self.add_content(replaced.sent.into_iter().chain(replaced.before));
        }
        for (path, repo) in revised.repos {
            self.add_objects(&path, repo.before.tips().into_iter().chain(repo.sent));
        }
        Ok(())
    }
}

fn both_sides(changes: &[Change]) -> impl Iterator<Item = Entry> + Clone {
    changes.iter().flat_map(|change| [change.old, change.new]).flatten()
}
