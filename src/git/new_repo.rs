//! The `.git` of a repository that the sandbox created, as the host gets it.

use std::collections::BTreeMap;
use std::path::Path;

use super::format::base_config;
use super::history::pack_files;
use super::index::{Index, IndexEntry, SparseCheckout, SparseSetup, State};
use super::layout::{git_file, git_subfolder, pack_file};
use super::partial::PROMISED_BY_ORIGIN;
use super::{GitFile, RefName, Repo, RepoState};
use crate::error::Result;
use crate::limits::Limits;
use crate::merge::file;
use crate::tree::{Digest, RelPath};

impl Repo {
    /// The files of a repository that the sandbox created, whose objects are in `quarantine`.
    pub(crate) fn new_repository_files(
        &self,
        state: &RepoState,
        quarantine: Option<&Path>,
        sparse: Option<&SparseSetup>,
        is_checked_out: impl Fn(&RelPath) -> bool,
        limits: &Limits,
    ) -> Result<Vec<GitFile>> {
        let checkout = sparse.map(|sparse| SparseCheckout::parse(&sparse.patterns));
        let committed = self.diff(None, self.tree_of(state.head.commit)?, limits)?;
        let mut entries = Vec::new();
        for change in &committed {
            let Some(entry) = file(change.new) else { continue };
            let is_outside = checkout.as_ref().is_some_and(|checkout| checkout.leaves_out(&change.path));
            let state = if is_outside && !is_checked_out(&change.path) { State::SkipWorktree } else { State::Normal };
            entries.push((IndexEntry { path: change.path.as_bytes(), entry, state }, None));
        }
        let mut own = self.new_repository_settings(sparse);
        own.push(git_file("index", Index::build(entries, &BTreeMap::new(), self.object_format())));
        let rename = |(name, id): (&RefName, &Digest)| Some((name.in_new_repository()?, *id));
        let state = RepoState { refs: state.refs.iter().filter_map(rename).collect(), ..state.clone() };
        let packs = quarantine.map(|folder| pack_files(&folder.join("pack"))).transpose()?;
        Ok(state.files().into_iter().chain(own).chain(packs.into_iter().flatten().map(pack_file)).collect())
    }

    /// Only what keeps absent objects and files from passing for damage and deletions.
    fn new_repository_settings(&self, sparse: Option<&SparseSetup>) -> Vec<GitFile> {
        let mut config = base_config(self.object_format());
        let mut files = Vec::new();
        if self.is_partial() {
            config.push_str(PROMISED_BY_ORIGIN);
        }
        if let Some(sparse) = sparse {
            config.push_str(&sparse.config());
            files.push(git_subfolder("info"));
            files.push(git_file("info/sparse-checkout", sparse.patterns.clone()));
        }
        files.push(git_file("config", config));
        files
    }
}
