//! The files that bring a commit of the host's into a sandbox's repository, as `git merge` would.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use crate::error::Result;
use crate::git::history::Selection;
use crate::git::index::{Index, IndexEntry, State};
use crate::git::layout::git_file;
use crate::git::{GitFile, GitFileContent, Repo, RepoBaseline, RepoState};
use crate::limits::{Limit, Limits};
use crate::merge::file;
use crate::merge::text::{self, Overlap};
use crate::tree::{Digest, Entry, RelPath, beneath};

/// A commit of the host's, and the sandbox's repository that is to take it in.
pub(crate) struct Join<'a> {
    pub(crate) sandbox: &'a RepoState,
    pub(crate) baseline: &'a RepoBaseline,
    pub(crate) base: Option<Digest>,
    pub(crate) host: Digest,
    pub(crate) limits: &'a Limits,
}

pub(crate) struct Joined {
    pub(crate) files: Vec<GitFile>,
    pub(crate) shallow: BTreeSet<Digest>,
    /// `false` if the sandbox had no commit of its own, and only follows the host.
    pub(crate) is_merge: bool,
}

/// An index in the making. A conflict has the base's, the sandbox's and the host's entry.
#[derive(Default)]
struct Entries {
    settled: BTreeMap<RelPath, Entry>,
    conflicts: BTreeMap<RelPath, [Option<Entry>; 3]>,
}

impl Repo {
    /// The pack is written in the new folder `scratch`.
    pub(crate) fn join(&self, join: &Join, scratch: &Path) -> Result<Joined> {
        let own_tip = join.sandbox.head.commit.filter(|tip| Some(*tip) != join.base && !self.contains(join.host, *tip));
        let (mut objects, shallow) = self.missing_history(join)?;
        let index = self.joined_index(join, own_tip, &mut objects)?;

        let mut files = self.seed_pack(&objects.ids, scratch)?;
        if shallow != join.sandbox.shallow {
            files.push(git_file(
                "shallow",
                RepoState { shallow: shallow.clone(), ..RepoState::default() }.shallow_file(),
            ));
        }
        files.push(git_file("index", index));
        let tip = format!("{}\n", join.host);
        match (own_tip, &join.sandbox.head.branch) {
            (Some(_), _) => {
                files.extend([git_file("MERGE_MSG", "Merge the host's commits\n"), git_file("MERGE_HEAD", tip)])
            }
            (None, Some(branch)) => files.push(git_file(branch.as_str(), tip)),
            (None, None) => files.push(git_file("HEAD", tip)),
        }
        let folders: BTreeSet<_> = files.iter().flat_map(|(path, _)| path.ancestors()).collect();
        files.splice(0..0, folders.into_iter().map(|folder| (folder, GitFileContent::Folder)));
        Ok(Joined { files, shallow, is_merge: own_tip.is_some() })
    }

    /// The objects that the sandbox lacks of the host's commit, and its shallow boundary once it has them.
    fn missing_history(&self, join: &Join) -> Result<(Selection, BTreeSet<Digest>)> {
        let tips: Vec<_> = join.sandbox.tips().into_iter().filter(|tip| self.is_commit(*tip)).collect();
        let mut shallow = join.sandbox.shallow.clone();
        let known: HashSet<_> = self.commits_from(tips.clone(), &shallow, |id| !self.has(id))?.into_iter().collect();
        let mut commits = self.commits_beyond(&[join.host], &tips)?;
        if commits.is_empty() && !known.contains(&join.host) {
            commits.push(join.host);
        }
        let present: HashSet<_> = commits.iter().chain(&known).copied().collect();
        for id in &commits {
            if self.commit(*id)?.parents.iter().any(|parent| !present.contains(parent)) {
                shallow.insert(*id);
            }
        }
        let mut objects = Selection::default();
        self.select(&commits, |id| known.contains(&id), join.sandbox.head.commit, &mut objects)?;
        Ok((objects, shallow))
    }

    /// Renames are not followed: the working files have them, and `git commit -a` takes them from there.
    fn joined_index(&self, join: &Join, own_tip: Option<Digest>, objects: &mut Selection) -> Result<Vec<u8>> {
        let mut entries = Entries::default();
        self.visit(self.tree_of(own_tip.or(Some(join.host)))?, |path, node| {
            entries.settled.extend(file(Some(node.entry)).map(|entry| (path.clone(), entry)));
            true
        })?;
        if own_tip.is_some() {
            self.merge_entries(join, &mut entries, objects)?;
        }
        for (path, staged) in &join.baseline.staged {
            if !entries.conflicts.contains_key(path) && staged.is_none_or(|entry| self.add_blob_of(entry, objects)) {
                entries.set(path, *staged);
            }
        }
        let on_host = self.index().ok();
        let hide = self.settings.hiding(&join.baseline.filters);
        let items = entries.settled.iter().filter_map(|(path, entry)| {
            let state = on_host.as_ref().and_then(|index| index.find(path)).map(|item| item.state);
            let state = state.filter(|state| matches!(state, State::SkipWorktree | State::AssumeUnchanged));
            hide(IndexEntry { path: path.as_bytes(), entry: *entry, state: state.unwrap_or(State::Normal) })
        });
        Ok(Index::build_in_merge(items, &entries.conflicts, self.object_format()))
    }

    /// Adds the blob of `entry` to `objects`, if it has one. Gives `false` if the blob is missing.
    fn add_blob_of(&self, entry: Entry, objects: &mut Selection) -> bool {
        let Some(blob) = entry.content() else { return true };
        let is_here = self.has(blob);
        if is_here {
            objects.add(blob);
        }
        is_here
    }

    fn merge_entries(&self, join: &Join, entries: &mut Entries, objects: &mut Selection) -> Result<()> {
        for change in self.diff_commits(join.base, Some(join.host), join.limits)? {
            let [base, ours, theirs] = [file(change.old), entries.settled.get(&change.path).copied(), file(change.new)];
            if base == theirs || ours == theirs {
                continue;
            }
            if ours == base {
                entries.set(&change.path, theirs);
            } else if let Some(merged) = self.merge_blobs([base, ours, theirs], join.limits)? {
                self.add_blob_of(merged, objects);
                entries.set(&change.path, Some(merged));
            } else {
                entries.settled.remove(&change.path);
                entries.conflicts.insert(change.path, [base, ours, theirs]);
            }
        }
        Ok(())
    }

    /// `None` unless all three are text that merges cleanly.
    fn merge_blobs(&self, versions: [Option<Entry>; 3], limits: &Limits) -> Result<Option<Entry>> {
        let [Some(Entry::File(base, base_mode)), Some(Entry::File(ours, our_mode)), Some(Entry::File(theirs, mode))] =
            versions
        else {
            return Ok(None);
        };
        let read = |blob| -> Result<_> {
            Ok(self.blob(blob, limits.get(Limit::TextMergeSize))?.filter(|bytes| !text::is_binary(bytes)))
        };
        let (Some(base), Some(ours), Some(theirs)) = (read(base)?, read(ours)?, read(theirs)?) else { return Ok(None) };
        let merged = text::merge(&base, &theirs, &ours, Overlap::Mark);
        if merged.overlaps > 0 {
            return Ok(None);
        }
        Ok(Some(Entry::File(self.write_blob(&merged.bytes)?, if mode == base_mode { our_mode } else { mode })))
    }
}

impl Entries {
    /// An index cannot hold a file and a folder of one name, so a new entry displaces the other.
    fn set(&mut self, path: &RelPath, entry: Option<Entry>) {
        self.settled.remove(path);
        let Some(entry) = entry else { return };
        let below: Vec<_> = beneath(&self.settled, path).map(|(below, _)| below.clone()).collect();
        for other in below.into_iter().chain(path.ancestors()) {
            self.settled.remove(&other);
        }
        self.settled.insert(path.clone(), entry);
    }
}
