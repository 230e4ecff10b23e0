//! What a sandbox's own Git needs in order to build the host's index.

use std::collections::HashMap;

use crate::git::format::base_config;
use crate::git::index::{Index, State};
use crate::git::{Repo, RepoBaseline};
use crate::tree::Digest;

/// An index, as its difference from a commit. Each list is of paths that a NUL closes.
pub(crate) struct IndexRecipe {
    /// The settings that name the repository's format.
    pub(crate) config: String,
    pub(crate) commit: Option<Digest>,
    /// The input of `git update-index -z --index-info`.
    pub(crate) edits: Vec<u8>,
    pub(crate) skipped: Vec<u8>,
    pub(crate) assumed: Vec<u8>,
    /// The paths of `git add -N`.
    pub(crate) announced: Vec<u8>,
    /// What [`Index::listing_of`] must give for the outcome.
    pub(crate) listing: Vec<u8>,
}

impl Repo {
    /// Whether only [`Self::seed_index`] will do: it settles conflicts, and brings the content of LFS files.
    pub(crate) fn must_build_index(&self, index: &Index) -> bool {
        self.common_dir().join("lfs").exists() || index.iter().any(|item| item.state == State::Unmerged)
    }

    pub(crate) fn index_recipe(&self, index: &Index, shipped: &RepoBaseline) -> IndexRecipe {
        let hide = self.settings.hiding(&shipped.filters);
        let entries: Vec<_> = index.iter().filter_map(hide).collect();
        let list = |state| {
            let flagged = entries.iter().filter(|item| item.state == state);
            flagged.flat_map(|item| item.path.iter().copied().chain([0])).collect()
        };
        let mut staged: HashMap<_, _> = shipped.staged.keys().map(|path| (path.as_bytes(), None)).collect();
        for item in entries.iter().filter(|item| item.state != State::IntentToAdd) {
            staged.entry(item.path).and_modify(|entry| *entry = Some(item.entry.to_git()));
        }
        // Removals come first, since a file may take the place of a folder.
        let mut staged = Vec::from_iter(staged);
        staged.sort_by_key(|(path, entry)| (entry.is_some(), *path));
        let no_id = "00".repeat(self.object_format().id_length());
        let mut edits = Vec::new();
        for (path, entry) in staged {
            let fields = entry.map_or_else(|| format!("0 {no_id}\t"), |(mode, id)| format!("{mode:o} {id}\t"));
            edits.extend([fields.as_bytes(), path, b"\0"].concat());
        }
        IndexRecipe {
            config: base_config(self.object_format()),
            commit: shipped.state.head.commit,
            edits,
            skipped: list(State::SkipWorktree),
            assumed: list(State::AssumeUnchanged),
            announced: list(State::IntentToAdd),
            listing: Index::listing_of(entries.iter().copied()),
        }
    }
}
