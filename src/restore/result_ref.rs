//! `refs/copyback/runs/RUN/result`: the waiting result, for any Git tool to read.

use std::collections::BTreeSet;

use super::preview;
use super::workspace_proof::is_same_project;
use crate::choices::OutsideLinks;
use crate::error::Result;
use crate::job::Job;
use crate::plan::{Contents, Planning};
use crate::store::{RunRecord, own_refs};

/// Points the ref at the result that waits, or removes it if none does.
///
/// The ref is only a view of the saved result, so a failure here fails nothing.
pub(crate) fn update_result_ref(job: &Job, record: &RunRecord) {
    let Some(result) = record.waiting_result() else {
        // A restore that failed before it saved anything leaves the earlier result, and so its ref.
        if record.state().is_finished() {
            own_refs::drop_result(record);
        }
        return;
    };
    let mut record = record.clone();
    // A link that is refused must not keep the rest from being shown.
    record.settings.outside_links.take_if(|choice| *choice == OutsideLinks::Refuse);
    if let Err(error) = preview(job, &record, Some(result), write_refs) {
        tracing::info!(%error, "the waiting result could not be given its ref");
        own_refs::drop_result(&record);
    }
}

fn write_refs(planning: &Planning, contents: &Contents) -> Result<()> {
    let Planning { dir, record, root, baseline, .. } = *planning;
    if !is_same_project(root, record, baseline) {
        return Ok(());
    }
    let commits = planning.waiting_commits(contents)?;
    let name = own_refs::result_name(&record.id);
    for (folder, repo) in &contents.repos {
        if commits.iter().all(|(with_work, ..)| with_work != folder) {
            own_refs::drop_result_in(repo, &record.id)?;
        }
    }
    for (folder, repo, commit) in commits {
        let work_dir = root.path().join(folder.as_path());
        if !own_refs::is_noted(record, &work_dir) {
            dir.change(|stored| own_refs::note_pinned(stored, &work_dir))?;
        }
        repo.persist(&BTreeSet::from([commit]), planning.scratch)?;
        repo.set_own_ref(&name, commit)?;
    }
    Ok(())
}
