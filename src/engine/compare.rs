//! `diff RUN OTHER`: from one run's result to another's.

use std::collections::{BTreeMap, BTreeSet};

use super::diff::{Diff, FileStat, format_around, pending, read_version, take_shown_paths, unknown_path};
use crate::error::{Error, Reason, Result};
use crate::git::{Version, write_patch};
use crate::job::Job;
use crate::merge::file;
use crate::plan::{Contents, Planning, WorkingFiles};
use crate::report::WorkspacePath;
use crate::restore::{Request, preview, preview_report};
use crate::store::{PathChoice, Summary};
use crate::tree::{Entry, ObjectFormat, RelPath};

/// All the files of one result: what was staged, with the changes that may land.
struct ResultFiles<'a> {
    entries: BTreeMap<RelPath, Entry>,
    contents: &'a Contents<'a>,
}

pub(super) fn compare(job: &Job, other_job: &Job, request: &Request) -> Result<Diff> {
    let (request, shown) = take_shown_paths(request)?;
    if request.settings.download.is_given() {
        let message = "an archive or a bundle stands for one run; leave it out to compare two";
        return Err(Error::new(Reason::BadOption, message));
    }
    let (record, replay) = pending(job, &request)?;
    let (other, other_replay) = pending(other_job, &request)?;
    if record.workspace != other.workspace {
        let [one, two] = [&record, &other].map(|run| format!("run {} is of {}", run.id, run.workspace.display()));
        let message = format!("{one}, but {two}; name two runs of one workspace, or put `--` before a path");
        return Err(Error::new(Reason::BadOption, message));
    }
    let format = format_around(&record.workspace);
    let (((patch, files), other_received), received) = preview(job, &record, replay.as_ref(), |planning, contents| {
        let old = ResultFiles::of(planning, contents, &shown)?;
        preview(other_job, &other, other_replay.as_ref(), |planning, contents| {
            let new = ResultFiles::of(planning, contents, &shown)?;
            let is_known = |named| old.entries.keys().chain(new.entries.keys()).any(|path| path.starts_with(named));
            match shown.only.iter().find(|named| !named.is_root() && !is_known(named)) {
                Some(named) => Err(unknown_path(&record, named)),
                None => write_patches(&old, &new, format),
            }
        })
    })?;
    Ok(Diff { patch, files, report: preview_report(&record, Summary::default(), received + other_received) })
}

impl<'a> ResultFiles<'a> {
    fn of(planning: &Planning, contents: &'a Contents<'a>, shown: &PathChoice) -> Result<Self> {
        let Planning { root, baseline, .. } = *planning;
        let staged = baseline.tree.descendants(&RelPath::ROOT).into_iter();
        let mut entries: BTreeMap<_, _> = staged.map(|(path, record)| (path, record.entry)).collect();
        let host = WorkingFiles::new(root, &baseline.tree, &baseline.details.rules, contents);
        for change in planning.admissible(&host)?.0 {
            match change.new {
                Some(entry) => entries.insert(change.path, entry),
                None => entries.remove(&change.path),
            };
        }
        entries.retain(|path, _| !shown.leaves_out(path));
        Ok(Self { entries, contents })
    }

    fn file(&self, path: &RelPath) -> Option<Entry> {
        file(self.entries.get(path).copied())
    }

    /// Bytes that this run did not keep may be among the `other` one's.
    fn version(&self, path: &RelPath, other: &ResultFiles, format: ObjectFormat) -> Result<Option<Version>> {
        match read_version(&[], self.contents, path, self.file(path), format)? {
            Some(Version { bytes: None, .. }) => read_version(&[], other.contents, path, self.file(path), format),
            version => Ok(version),
        }
    }
}

fn write_patches(old: &ResultFiles, new: &ResultFiles, format: ObjectFormat) -> Result<(Vec<u8>, Vec<FileStat>)> {
    let paths = old.entries.keys().chain(new.entries.keys());
    let differing: BTreeSet<_> = paths.filter(|path| old.file(path) != new.file(path)).collect();
    let mut patch = Vec::new();
    let mut files = Vec::new();
    for path in differing {
        let before = old.version(path, new, format)?;
        let after = new.version(path, old, format)?;
        let (added, removed) = write_patch(&mut patch, path, before.as_ref(), after.as_ref())?.unzip();
        files.push(FileStat { path: WorkspacePath::of(path), added, removed });
    }
    Ok((patch, files))
}
