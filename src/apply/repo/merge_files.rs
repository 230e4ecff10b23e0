//! The files by which Git knows that a merge is under way. The lock on the index guards them.

use super::batch::Batch;
use super::layout::GitFolders;
use crate::apply::{MergeFileEdit, host_changed};
use crate::error::Result;

fn read(layout: &GitFolders, edit: &MergeFileEdit) -> Result<Option<Vec<u8>>> {
    Ok(layout.read(&layout.git_dir.join(edit.file.name()))?.map(|(bytes, _)| bytes))
}

pub(super) fn compare(layout: &GitFolders, edits: &[MergeFileEdit]) -> Result<()> {
    for edit in edits {
        if read(layout, edit)? != edit.old {
            return Err(host_changed(edit.file.name()));
        }
    }
    Ok(())
}

pub(super) fn stage(batch: &mut Batch, edits: &[MergeFileEdit]) -> Result<()> {
    for edit in edits {
        let path = batch.layout.git_dir.join(edit.file.name());
        match &edit.new {
            Some(bytes) => batch.put(path, bytes)?,
            None => batch.delete(path),
        }
    }
    Ok(())
}

/// Takes back each file that is still as the apply left it.
pub(super) fn stage_rollback(batch: &mut Batch, edits: &[MergeFileEdit]) -> Result<()> {
    for edit in edits {
        if read(batch.layout, edit)? == edit.new {
            stage(batch, &[edit.reversed()])?;
        }
    }
    Ok(())
}
