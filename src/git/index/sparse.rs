//! Sparse checkouts, and the sparse index, in which one record stands for a whole folder outside the checkout.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use gix_glob::pattern::Case;
use gix_glob::{Pattern, wildmatch};

use super::cache_tree::CacheTree;
use super::record::{CACHE_TREE, Fixed};
use super::write::Writer;
use super::{Index, IndexEntry, State};
use crate::error::Result;
use crate::git::{Repo, outside};
use crate::tree::{Entry, RelPath};

/// The patterns of `info/sparse-checkout`. Those of cone mode mean the same when they are read like any others.
pub(crate) struct SparseCheckout(Vec<Pattern>);

/// What makes a checkout sparse.
#[derive(Clone, Debug, Default)]
pub(crate) struct SparseSetup {
    pub(crate) patterns: Vec<u8>,
    pub(crate) is_cone: bool,
}

impl SparseSetup {
    /// Its part of a `config`.
    pub(crate) fn config(&self) -> String {
        format!("[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = {}\n", self.is_cone)
    }
}

impl SparseCheckout {
    pub(crate) fn parse(patterns: &[u8]) -> Self {
        Self(gix_ignore::parse(patterns, false).map(|(pattern, ..)| pattern).collect())
    }

    /// The last pattern that matches the file decides, or else the last that matches the nearest folder.
    pub(crate) fn leaves_out(&self, file: &RelPath) -> bool {
        let file = file.as_bytes();
        let folders = memchr::memrchr_iter(b'/', file).map(|end| (&file[..end], true));
        let deciding = [(file, false)].into_iter().chain(folders).find_map(|(path, is_dir)| {
            let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            self.0.iter().rfind(|pattern| {
                pattern.matches_repo_relative_path(path.as_bstr(), name_at, Some(is_dir), Case::Sensitive, mode)
            })
        });
        deciding.is_none_or(Pattern::is_negative)
    }
}

impl Repo {
    pub(crate) fn sparse_checkout(&self) -> Option<SparseCheckout> {
        let is_on = self.settings().flag("core.sparseCheckout")?;
        let text = outside::read_small(&self.git_dir().join("info/sparse-checkout"));
        is_on.then(|| SparseCheckout::parse(&text))
    }

    /// The bytes of `sparse` with a record for every file. Only trees are read, so the blobs may be missing.
    ///
    /// Git folds the folders up again when it next reads such an index.
    pub(super) fn expand(&self, sparse: &mut Index) -> Result<Vec<u8>> {
        // The cached trees count records, and so must be made anew.
        let mut trees = sparse.cache_tree.take().map(|tree| tree.ids()).unwrap_or_default();
        let mut records = BTreeMap::new();
        for slot in &sparse.slots {
            let path = sparse.path(slot);
            let fixed = sparse.fixed(slot);
            let folder = path.strip_suffix(b"/").and_then(|folder| RelPath::new(folder).ok());
            let Some(folder) = folder.filter(|_| fixed.entry() == Some(Entry::Dir)) else {
                records.insert((path.to_vec(), fixed.stage()), fixed);
                continue;
            };
            trees.insert(folder.clone(), fixed.id());
            self.visit(Some(fixed.id()), |within, node| {
                let path = folder.join(within.as_bytes());
                if let Some(id) = node.subtree() {
                    trees.insert(path, id);
                } else {
                    let fixed = Fixed::new(path.as_bytes(), node.entry, State::SkipWorktree, None, sparse.format);
                    records.insert((path.as_bytes().to_vec(), 0), fixed);
                }
                true
            })?;
        }
        let mut out = Writer::new(sparse.version, sparse.format, sparse.bytes.len());
        let mut entries = Vec::new();
        for ((path, _), fixed) in &records {
            out.record(fixed, path);
            entries.extend(fixed.entry().map(|entry| IndexEntry { path, entry, state: fixed.state() }));
        }
        out.extension(CACHE_TREE, &CacheTree::build(&entries, &trees));
        Ok(sparse.close(out, []))
    }
}
