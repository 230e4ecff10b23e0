//! Finding content that only a sandbox's index holds.

use std::collections::{BTreeMap, HashSet};

use super::Intake;
use crate::git::{Repo, RepoBaseline, Staged};
use crate::store::Saved;
use crate::tree::{Digest, Entry, RelPath, SkipReason};

impl Intake<'_> {
    /// Notes each index that has such content. `staged` has each repository's staged files, by its folder.
    pub(super) fn note_index_only(&self, staged: BTreeMap<RelPath, Vec<Staged>>, saved: &mut Saved) {
        for (folder, mut items) in staged {
            let known = self.baseline.details.repos.get(&folder).cloned().unwrap_or_default();
            let host = Repo::open_in(self.workspace, &folder).ok().flatten();
            items.retain(|item| !is_the_hosts(item, &known, host.as_ref()));
            let (followed, stranded): (Vec<_>, Vec<_>) =
                items.into_iter().partition(|item| self.is_followed_by_file(&folder, item, &known, saved));
            if !self.are_in_files(&stranded, saved) {
                saved.left_out.insert(folder.join(".git/index"), SkipReason::LeftInGitFolder);
            }
            if let Some(repo) = saved.repos.iter_mut().find(|repo| repo.path == folder) {
                repo.followed_blobs = followed.iter().map(|item| item.blob).collect();
            }
        }
    }

    /// Whether the working file comes back, and holds the staged content or a further edit of it.
    fn is_followed_by_file(&self, folder: &RelPath, item: &Staged, known: &RepoBaseline, saved: &Saved) -> bool {
        let path = folder.join(&item.path);
        let details = &self.baseline.details;
        // A shared folder's own files stay where they are, and so do those that were copied in.
        let stays = details.foreign.contains_key(&path) || details.is_opaque(&path) || details.is_copied_in(&path);
        if item.is_in_file && stays {
            return true;
        }
        let before = self.baseline.tree.entry(&path).and_then(Entry::content);
        let change = saved.change_at(&path);
        let Some(now) = change.map_or(before, |change| change.new.and_then(Entry::content)) else {
            return false;
        };
        if now == item.blob {
            return true;
        }
        let staged_by_host = staged_by_host(item, known);
        if [item.committed, staged_by_host].contains(&Some(now)) {
            return false;
        }
        // An edit that an earlier restore brought back is part of the baseline by now.
        item.is_in_file || Some(now) != before || known.followed_blobs.contains(&item.blob)
    }

    /// Whether files that come back hold all of this content at other paths, as after `git add a; mv a b`.
    fn are_in_files(&self, items: &[Staged], saved: &Saved) -> bool {
        if items.is_empty() {
            return true;
        }
        let changed: HashSet<_> = saved.changes.iter().map(|change| change.path.as_bytes()).collect();
        let unchanged = self.baseline.tree.iter().filter(|(path, _)| !changed.contains(path));
        let entries =
            unchanged.map(|(_, record)| record.entry).chain(saved.changes.iter().filter_map(|change| change.new));
        let contents: HashSet<Digest> = entries.filter_map(Entry::content).collect();
        items.iter().all(|item| contents.contains(&item.blob))
    }
}

/// Whether nothing is lost with the entry: it has no content of its own, or the host has that.
fn is_the_hosts(item: &Staged, known: &RepoBaseline, host: Option<&Repo>) -> bool {
    let format = item.blob.format();
    let staged_by_host = staged_by_host(item, known);
    [item.committed, staged_by_host, Some(format.blob_id(b""))].contains(&Some(item.blob))
        || host.is_some_and(|host| host.object_format() == format && host.has(item.blob))
}

/// The blob that the host's index had at the item's path, if that was a staged change.
fn staged_by_host(item: &Staged, known: &RepoBaseline) -> Option<Digest> {
    known.staged.get(&item.path).and_then(|entry| (*entry)?.content())
}
