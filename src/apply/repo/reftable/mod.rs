//! Refs in reftables. Git writes the new tables aside, and we put them in place as we do any other file.
//!
//! Tables never change, and one rename of their list moves refs and reflogs together. The lock on that list is ours
//! and signed, so recovery can tell it from the lock of a running Git.

mod draft;
mod git;
mod stack;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::batch::Batch;
use super::layout::GitFolders;
use super::store::{RefStore, Refs};
use crate::apply::journal::RepoRecord;
use crate::apply::{RefEdit, RepoEdit};
use crate::disk::{SyncRound, if_present};
use crate::error::{IoContext, Result};
use draft::Draft;
use git::Listing;
use stack::{LIST, Stack, signature};

/// Git puts a file in place of `refs/heads` there, to keep older programs out.
pub(super) fn is_used(layout: &GitFolders) -> bool {
    layout.common_dir.join("reftable").is_dir() && !layout.common_dir.join("refs/heads").is_dir()
}

pub(super) struct TableStore<'a> {
    pub(super) layout: &'a GitFolders<'a>,
}

impl TableStore<'_> {
    /// The shared stack and then, for a linked worktree, its own.
    fn stack_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.layout.common_dir.join("reftable"), self.layout.git_dir.join("reftable")];
        folders.dedup();
        folders
    }

    fn stacks(&self) -> Result<Vec<Stack>> {
        self.stack_folders().into_iter().map(|folder| Stack::read(self.layout, folder)).collect()
    }

    fn stage_edits(&self, batch: &mut Batch, edits: &[RefEdit], repo: &RepoEdit) -> Result<()> {
        if !edits.iter().any(RefEdit::moves) {
            return Ok(());
        }
        let stacks = self.stacks()?;
        let draft = Draft::create(self.layout, &stacks, batch.token, repo)?;
        draft.make(edits)?;
        let mut tables = Batch::new(self.layout, batch.token);
        let mut grown = Vec::new();
        for (mut stack, drafted) in stacks.into_iter().zip(draft.folders()) {
            if adopt(&mut tables, &mut stack, &Stack::read(self.layout, drafted)?)? {
                grown.push(stack);
            }
        }
        // No list may name a table that a power cut could still take away.
        self.install(tables)?;
        grown.iter().try_for_each(|stack| batch.put(stack.folder.join(LIST), stack.list().as_bytes()))
    }

    /// Takes this transaction's tables off the end of each list, which also takes back their reflog entries.
    fn drop_last_tables(&self, token: &str) -> Result<()> {
        let mut lists = Batch::new(self.layout, token);
        let signature = signature(token);
        for mut stack in self.stacks()? {
            let kept = stack.tables.iter().rposition(|table| !table.ends_with(&signature)).map_or(0, |last| last + 1);
            if kept < stack.tables.len() {
                stack.tables.truncate(kept);
                lists.put(stack.folder.join(LIST), stack.list().as_bytes())?;
            }
        }
        self.install(lists)
    }

    fn install(&self, batch: Batch) -> Result<()> {
        batch.install(SyncRound::new(self.layout.disk))?;
        SyncRound::new(self.layout.disk).paths(self.stack_folders()).run().doing("sync", &self.layout.common_dir)
    }
}

/// Copies the tables that only `drafted` has into `stack`, under signed names. Gives whether there were any.
fn adopt(batch: &mut Batch, stack: &mut Stack, drafted: &Stack) -> Result<bool> {
    let mut tables = Vec::new();
    for table in &drafted.tables {
        if stack.tables.contains(table) {
            tables.push(table.clone());
            continue;
        }
        let path = drafted.folder.join(table);
        let (bytes, _) = batch.layout.disk.read(&path).doing("read", &path)?;
        let range = table.rsplit_once('-').map_or(&table[..], |(range, _)| range);
        let name = format!("{range}{}", signature(batch.token));
        batch.put(stack.folder.join(&name), &bytes)?;
        tables.push(name);
    }
    let has_grown = tables != stack.tables;
    stack.tables = tables;
    Ok(has_grown)
}

impl RefStore for TableStore<'_> {
    fn folders(&self, edits: &[RefEdit]) -> BTreeSet<PathBuf> {
        if edits.is_empty() { BTreeSet::new() } else { self.stack_folders().into_iter().collect() }
    }

    fn guarded(&self, edits: &[RefEdit]) -> Vec<PathBuf> {
        self.folders(edits).into_iter().map(|folder| folder.join(LIST)).collect()
    }

    fn read(&self) -> Result<Box<dyn Refs + '_>> {
        Ok(Box::new(Listing::read(&self.layout.git_dir)?))
    }

    fn stage(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()> {
        self.stage_edits(batch, &record.edit.refs, &record.edit)
    }

    fn stage_rollback(&self, batch: &mut Batch, record: &RepoRecord) -> Result<()> {
        if !record.edit.refs.iter().any(RefEdit::moves) {
            return Ok(());
        }
        self.drop_last_tables(batch.token)?;
        // Something is left only if our lock was removed by hand, and Git has written since.
        let mut left = self.read()?.reversible(&record.edit.refs)?;
        for edit in &mut left {
            edit.message = "copyback: roll back".into();
        }
        self.stage_edits(batch, &left, &record.edit)
    }

    /// A deleted ref's log goes with the table that deletes it.
    fn after_commit(&self, _: &[RefEdit]) -> Result<()> {
        Ok(())
    }

    fn tidy(&self, _: &[RefEdit], token: &str) -> Result<()> {
        let signature = signature(token);
        for Stack { folder, tables } in self.stacks()? {
            let names = if_present(self.layout.disk.dir(&folder).and_then(|dir| dir.names())).doing("read", &folder)?;
            for name in names.into_iter().flatten().filter_map(|name| String::from_utf8(name).ok()) {
                if name.ends_with(&signature) && !tables.contains(&name) {
                    self.layout.remove(&folder.join(name))?;
                }
            }
        }
        Ok(())
    }
}
