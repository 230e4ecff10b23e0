//! A repository that the sandbox created. We lay out its `.git` ourselves, so none of its hooks or settings arrive.

use std::collections::BTreeMap;

use super::{Contents, Planning, innermost};
use crate::control::random_name;
use crate::error::Result;
use crate::git::{GitFile, GitFileContent, Repo, add_origin, has_promises};
use crate::report::{Warning, WarningKind, some_of};
use crate::store::RepoResult;
use crate::tree::{Change, Entry, Mode, RelPath};

impl Planning<'_> {
    /// The changes that create the repository's `.git` on the host.
    pub(super) fn new_git_folder(&self, result: &RepoResult, contents: &Contents) -> Result<Vec<Change>> {
        let mut entries = BTreeMap::from([(RelPath::ROOT, Entry::Dir)]);
        let mut files = self.lay_out_git_files(result)?;
        if let Some(url) = submodule_url(&result.path, contents) {
            add_origin(&mut files, &url);
        }
        for (path, content) in files {
            entries.insert(path, keep_as_entry(content, contents)?);
        }
        for pointer in &result.inspection.lfs {
            if let Some(digest) = contents.lfs_content(result, pointer, self.saved) {
                let path = pointer.path();
                entries.extend(path.ancestors().map(|folder| (folder, Entry::Dir)));
                entries.insert(path, Entry::File(digest, Mode::Plain));
            }
        }
        let git_dir = result.path.join(".git");
        let creation = |(path, entry)| Change { path: git_dir.join(path), old: None, new: Some(entry) };
        Ok(entries.into_iter().map(creation).collect())
    }

    /// Names the partial clones that arrive without the remote that has the rest of their history.
    pub(super) fn partial_clone_warning(&self, contents: &Contents) -> Option<Warning> {
        let is_partial = |result: &&RepoResult| result.objects.iter().any(|name| has_promises(&self.folder.join(name)));
        let new = self.saved.repos.iter().filter(|result| !contents.repos.contains_key(&result.path));
        let folders = new.filter(is_partial).map(|result| result.path.clone());
        let folders: Vec<_> = folders.filter(|folder| submodule_url(folder, contents).is_none()).collect();
        if folders.is_empty() {
            return None;
        }
        let message = format!(
            "The partial clone at {} came back with its commits, but without the old files that only its remote has. \
             Git fetches them as needed after `git remote add origin URL` there.",
            some_of(&folders)
        );
        Some(Warning { kind: WarningKind::HistoryIncomplete, message })
    }

    fn lay_out_git_files(&self, result: &RepoResult) -> Result<Vec<GitFile>> {
        let repo = Repo::create(&self.scratch.join(format!("new-{}", random_name(8))), result.format)?;
        let quarantine = result.objects.as_ref().map(|name| self.folder.join(name));
        if let Some(quarantine) = &quarantine {
            repo.borrow_objects(quarantine)?;
        }
        let is_checked_out = |path: &RelPath| self.in_sandbox(&result.path.join(path)).is_some();
        let limits = &self.record.settings.limits;
        repo.new_repository_files(&result.state, quarantine.as_deref(), result.sparse.as_ref(), is_checked_out, limits)
    }
}

/// Where the submodule at `folder` comes from, if the host's repository around it knows of one there.
fn submodule_url(folder: &RelPath, contents: &Contents) -> Option<String> {
    let (outer_folder, outer) = innermost(&contents.repos, folder)?;
    outer.submodule_url(&folder.strip_prefix(outer_folder)?)
}

/// Makes `content` available to the apply, and gives the entry that names it.
fn keep_as_entry(content: GitFileContent, contents: &Contents) -> Result<Entry> {
    Ok(match content {
        GitFileContent::Folder => Entry::Dir,
        GitFileContent::Bytes(bytes) => Entry::File(contents.keep(bytes), Mode::Plain),
        GitFileContent::File(file) => Entry::File(contents.keep_file(file)?, Mode::Plain),
    })
}
