//! Adding a result's objects to the host's repositories. No branch or file changes, so this is no host write.

use std::path::PathBuf;

use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::plan::{Contents, Planning};
use crate::store::{RepoResult, Scratch, own_refs};
use crate::tree::Blobs;

/// Adds the objects, under the attempt's own ref.
pub(super) fn import(planning: &Planning, contents: &Contents, scratch: &Scratch) -> Result<()> {
    let _span = tracing::debug_span!("git_import").entered();
    pin_prerequisites(planning, contents)?;
    for (result, repo) in on_both_sides(planning, contents) {
        add_lfs_content(planning, contents, result, repo)?;
        add_objects(planning, result, repo, scratch)?;
    }
    Ok(())
}

/// Keeps Git from pruning the commits that the result builds on.
pub(super) fn pin_prerequisites(planning: &Planning, contents: &Contents) -> Result<()> {
    for (result, repo) in on_both_sides(planning, contents) {
        let work_dir = work_dir(planning, result);
        if !own_refs::is_noted(planning.record, &work_dir) {
            planning.dir.change(|stored| own_refs::note_pinned(stored, &work_dir))?;
        }
        own_refs::pin_all(repo, &planning.record.id, &result.inspection.prerequisites)?;
    }
    Ok(())
}

/// The result's repositories that the host has too.
fn on_both_sides<'a>(
    planning: &Planning<'a>,
    contents: &'a Contents,
) -> impl Iterator<Item = (&'a RepoResult, &'a Repo)> {
    planning.saved.repos.iter().filter_map(|result| Some((result, contents.repos.get(&result.path)?)))
}

fn work_dir(planning: &Planning, result: &RepoResult) -> PathBuf {
    planning.root.path().join(result.path.as_path())
}

fn add_lfs_content(planning: &Planning, contents: &Contents, result: &RepoResult, repo: &Repo) -> Result<()> {
    let missing = result.inspection.lfs.iter().filter(|pointer| !repo.lfs_file(pointer).is_file());
    for pointer in missing {
        let Some(digest) = contents.lfs_content(result, pointer, planning.saved) else { continue };
        if let Some(mut blob) = contents.arriving.open(digest).doing("read", planning.folder)? {
            repo.add_lfs_file(pointer, &mut blob.bytes)?;
        }
    }
    Ok(())
}

fn add_objects(planning: &Planning, result: &RepoResult, repo: &Repo, scratch: &Scratch) -> Result<()> {
    let Some(objects) = &result.objects else { return Ok(()) };
    // With a gap in their history, only the objects that the plan needs are stored, once there is a plan.
    if !result.inspection.cut.is_empty() {
        return Ok(());
    }
    repo.admit(&planning.folder.join(objects))?;
    if let Some(tip) = result.state.head.commit {
        scratch.note_repository(&work_dir(planning, result))?;
        repo.set_own_ref(&scratch.imported_ref(), tip)?;
    }
    Ok(())
}
