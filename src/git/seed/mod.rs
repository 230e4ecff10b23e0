//! The files of a sandbox's standalone repository: recent history, refs, index and harmless settings.

mod config;
mod filters;
mod history;
mod index;
mod join;
mod layers;
mod merge_bases;
mod recipe;
mod refs;
mod thin;

use std::collections::BTreeMap;
use std::path::Path;

use super::index::Index;
use super::layout::{git_file, git_subfolder, pack_file};
use super::partial::PROMISOR;
use super::{GitFile, GitFileContent, Head, RefName, Repo, RepoBaseline, RepoState};
use crate::error::Result;
use crate::report::Warning;
use crate::tree::Digest;
pub(crate) use config::HOST_CONFIG;
pub(super) use index::{INDEX_SEAL, SEAL_LENGTH};
pub(crate) use join::{Join, Joined};
pub(crate) use merge_bases::Depth;
pub(crate) use recipe::IndexRecipe;
pub(crate) use thin::SeedPack;

/// How to bring a sandbox's repository up to date with the host's.
#[derive(Default)]
pub(crate) struct Seed {
    pub(crate) shipped: RepoBaseline,
    /// Empty if it is up to date.
    pub(crate) files: Vec<GitFile>,
    /// What [`Repo::seed_pack`] packs.
    pub(crate) objects: Vec<Digest>,
    /// The commits among `objects`.
    pub(crate) commits: Vec<Digest>,
    /// Commits that the sandbox has, and whose files are likely to resemble the new ones.
    bases: Vec<Digest>,
    /// Whether the sandbox may lack blobs that its index names.
    pub(crate) is_partial: bool,
    /// Further objects, which get a pack of their own because later sandboxes are likely to need them too.
    pub(crate) lasting_objects: Vec<Digest>,
    /// For the report of the staging.
    pub(crate) warnings: Vec<Warning>,
}

fn fingerprints(files: &BTreeMap<&str, Vec<u8>>, symbolic: &BTreeMap<RefName, RefName>) -> BTreeMap<String, Digest> {
    let of_files = files.iter().map(|(name, content)| (name.to_string(), Digest::of(content)));
    let of_refs = symbolic.iter().map(|(name, target)| (name.to_string(), Digest::of(target.as_str().as_bytes())));
    of_files.chain(of_refs).collect()
}

/// A file that the host has not changed since `before` is left out, so that it keeps what the sandbox added to it.
fn settings_to_send(
    files: BTreeMap<&str, Vec<u8>>,
    fingerprints: &BTreeMap<String, Digest>,
    before: Option<&RepoBaseline>,
) -> Vec<GitFile> {
    let is_sent = |name: &str| before.is_some_and(|before| before.settings.get(name) == fingerprints.get(name));
    let to_send = files.into_iter().filter(|(name, _)| *name == HOST_CONFIG || !is_sent(name));
    to_send.map(|(name, content)| git_file(name, content)).collect()
}

impl Repo {
    /// What to send to a sandbox that holds `before`, so that it has `head` checked out, and `index`.
    pub(crate) fn seed(
        &self,
        head: Head,
        index: &Index,
        before: Option<&RepoBaseline>,
        depth: Depth,
        sandbox_has_lfs: bool,
    ) -> Result<Seed> {
        let staged = self.staged(index, self.tree_of(head.commit)?)?;
        let mut host_refs = self.refs_for_sandbox(&head)?;
        let branch = head.branch.as_ref().and_then(RefName::branch);
        let new_branch = branch.filter(|branch| before.is_some_and(|before| !before.tracking.contains(*branch)));
        let settings_files = self.settings_files(new_branch, sandbox_has_lfs);
        let settings = fingerprints(&settings_files, &host_refs.symbolic);
        if let Some(before) = before
            && before.state.head == head
            && before.staged == staged
            && !before.state.is_mid_operation
            && before.settings == settings
            && host_refs.are_all_in(&before.state)
        {
            let shipped = RepoBaseline { operation: self.operation(), ..before.clone() };
            let warnings = Vec::from_iter(self.warn_of_merge_bases(&shipped.state, &host_refs.landmarks, depth)?);
            return Ok(Seed { shipped, warnings, ..Seed::default() });
        }

        let old = before.map(|before| before.state.clone()).unwrap_or_default();
        host_refs.branches.retain(|_, tip| self.is_commit(*tip));
        let tips = host_refs.tips(&head);
        let mut history = self.history_to_send(&old, &head, &tips, &host_refs.landmarks, depth)?;
        for blob in staged.values().filter_map(|entry| (*entry)?.content()).filter(|blob| self.has(*blob)) {
            history.objects.add(blob);
        }
        let mut refs = host_refs.branches.clone();
        refs.extend(self.tags_and_remote_branches(&mut history)?);
        refs.extend(host_refs.staying_in_sandbox(old.refs, &refs, &head));
        let shallow = self.shallow_boundary(&history, old.shallow)?;
        let state = RepoState { head, refs, shallow, is_mid_operation: false, worktrees: old.worktrees };

        let tracking = before.map_or_else(|| self.tracking_branches(&state), |before| before.tracking.clone());
        let mut files = state.files();
        files.extend(host_refs.symbolic_files(&state));
        files.push(git_subfolder("info"));
        files.extend(before.is_none().then(|| git_file("config", self.seed_config(&tracking, index))));
        files.extend(settings_to_send(settings_files, &settings, before));

        let mut warnings = Vec::from_iter(self.warn_of_merge_bases(&state, &host_refs.landmarks, depth)?);
        warnings.extend(self.warn_of_depth(&tips, depth, &history.objects)?);
        let operation = self.operation();
        Ok(Seed {
            shipped: RepoBaseline {
                state,
                staged,
                is_seeded: true,
                operation,
                settings,
                tracking,
                ..Default::default()
            },
            files,
            bases: self.delta_bases(&history.commits, history.basis, &history.known)?,
            objects: history.objects.ids,
            commits: history.commits,
            is_partial: self.is_partial(),
            lasting_objects: Vec::new(),
            warnings,
        })
    }

    /// Packs a seed's history in the new folder `scratch`.
    pub(crate) fn seed_pack(&self, objects: &[Digest], scratch: &Path) -> Result<Vec<GitFile>> {
        let pack = self.write_pack(objects, scratch)?;
        // The mark tells Git that what the pack's objects name may be absent.
        let mark = pack.first().filter(|_| self.is_partial()).map(|file| file.with_extension(PROMISOR));
        let mark = mark.map(|file| (pack_file(file).0, GitFileContent::Bytes(Vec::new())));
        Ok(mark.into_iter().chain(pack.into_iter().map(pack_file)).collect())
    }
}
