//! A folder of tables, and the list that says which of them count.

use std::path::PathBuf;

use bstr::ByteSlice;
use xxhash_rust::xxh3::xxh3_64;

use crate::apply::repo::layout::GitFolders;
use crate::error::Result;

pub(super) const LIST: &str = "tables.list";

pub(super) struct Stack {
    pub(super) folder: PathBuf,
    /// File names, oldest first. A later table overrides an earlier one.
    pub(super) tables: Vec<String>,
}

impl Stack {
    pub(super) fn read(layout: &GitFolders, folder: PathBuf) -> Result<Self> {
        let (list, _) = layout.read(&folder.join(LIST))?.unwrap_or_default();
        let names = list.lines().filter(|name| !name.is_empty());
        Ok(Self { folder, tables: names.map(|name| name.to_str_lossy().into_owned()).collect() })
    }

    pub(super) fn list(&self) -> String {
        self.tables.iter().map(|table| format!("{table}\n")).collect()
    }
}

/// How the names of a transaction's tables end. Git puts eight random digits there.
pub(super) fn signature(token: &str) -> String {
    format!("-{:08x}.ref", xxh3_64(token.as_bytes()) as u32)
}
