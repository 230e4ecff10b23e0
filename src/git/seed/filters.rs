//! Filters that stay on the host. Their files are hidden from the sandbox's Git, which would commit them unfiltered.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::git::index::{Index, IndexEntry, State};
use crate::git::{Repo, Settings};
use crate::scan::{Case, FilterTexts, Filters};
use crate::tree::{Entry, RelPath};

impl Repo {
    /// The filters that the host's settings give a program for. LFS alone can travel.
    pub(in crate::git) fn drivers_on_host(&self, sandbox_has_lfs: bool) -> BTreeSet<String> {
        let has_program = |name: &String| {
            let programs = ["clean", "smudge", "process"].map(|step| self.setting(&format!("filter.{name}.{step}")));
            programs.iter().flatten().any(|program| !program.is_empty())
        };
        let mut drivers = self.settings.subsections("filter");
        drivers.retain(|name| has_program(name) && !(name == "lfs" && sandbox_has_lfs));
        drivers
    }

    /// What hides files of this repository. `working` gives the attributes files that travel, each with its text.
    pub(crate) fn filters_on_host(
        &self,
        index: &Index,
        working: impl Iterator<Item = (RelPath, Vec<u8>)>,
        sandbox_has_lfs: bool,
    ) -> Result<FilterTexts> {
        let drivers = self.drivers_on_host(sandbox_has_lfs);
        if drivers.is_empty() {
            return Ok(FilterTexts::default());
        }
        // Git reads the index where the working file is missing, as it is outside a sparse checkout.
        let files = self.attribute_files(index)?.into_iter().chain(working);
        let folders = files.map(|(file, text)| (file.parent(), text)).collect();
        let [global, info] = self.outer_attributes();
        let case = if self.settings.ignores_case() { Case::Folded } else { Case::Exact };
        Ok(FilterTexts { drivers, global, folders, info, case }.in_use())
    }
}

impl Settings {
    /// Turns an entry of the host's index into the sandbox's, if it has one there.
    pub(crate) fn hiding(&self, texts: &FilterTexts) -> impl Fn(IndexEntry) -> Option<IndexEntry> + use<> {
        let filters = (!texts.drivers.is_empty()).then(|| Filters::new(texts));
        // `git stash` and `git reset --hard` respect only the skip bit, but a sparse checkout has its own use for that.
        let is_sparse = self.flag("core.sparseCheckout") == Some(true);
        let hidden = if is_sparse { State::AssumeUnchanged } else { State::SkipWorktree };
        move |item| {
            let is_file = matches!(item.entry, Entry::File(..));
            match item.state {
                _ if !is_file || !filters.as_ref().is_some_and(|filters| filters.cover(item.path)) => Some(item),
                State::Normal | State::AssumeUnchanged => Some(IndexEntry { state: hidden, ..item }),
                State::IntentToAdd => None,
                State::SkipWorktree | State::Unmerged => Some(item),
            }
        }
    }
}
