//! The index that a sandbox starts with.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use rayon::prelude::*;

use crate::error::Result;
use crate::git::index::{Index, IndexEntry, State};
use crate::git::layout::git_file;
use crate::git::lfs::Pointer;
use crate::git::{GitFile, GitFileContent, Repo, RepoBaseline};
use crate::tree::{Digest, Entry, RelPath, Stat};

/// The file beside a staged index that repeats its last bytes, which are its checksum or the end of that.
pub(in crate::git) const INDEX_SEAL: &str = "copyback-index";
pub(in crate::git) const SEAL_LENGTH: usize = 20;

/// What a sandbox's index needs to know of the commit that is checked out.
struct CommittedIds<'a> {
    trees: BTreeMap<RelPath, Digest>,
    /// The entries at the paths that are unmerged on the host.
    unmerged: HashMap<&'a [u8], Entry>,
}

impl Repo {
    /// The sandbox's index: the host's, with the `stat` of each sandbox file that holds exactly its entry.
    ///
    /// LFS content for the files that it points to comes along, so that Git can check them out again.
    pub(crate) fn seed_index(
        &self,
        index: &Index,
        shipped: &RepoBaseline,
        file: impl Fn(&RelPath) -> Option<(Entry, Stat)> + Sync,
    ) -> Result<Vec<GitFile>> {
        let CommittedIds { mut trees, unmerged } = self.committed_ids(index, shipped.state.head.commit)?;
        for folder in shipped.staged.keys().flat_map(|path| path.ancestors().chain([RelPath::ROOT])) {
            trees.remove(&folder);
        }
        // The sandbox is in no merge, so an unmerged path has its committed entry there.
        let settled = unmerged.into_iter().map(|(path, entry)| IndexEntry { path, entry, state: State::Normal });
        let hide = self.settings.hiding(&shipped.filters);
        let items: Vec<_> =
            index.iter().filter(|item| item.state != State::Unmerged).chain(settled).filter_map(hide).collect();
        let look_up = |item: &IndexEntry| RelPath::new(item.path).ok().map(|path| file(&path));
        let found: Vec<_> = items.par_iter().map(look_up).collect();

        let uses_lfs = self.common_dir().join("lfs").exists();
        let mut pointers = Vec::new();
        let mut entries = Vec::with_capacity(items.len());
        for (item, found) in items.into_iter().zip(found) {
            let Some(found) = found else { continue };
            let mut is_held = found.is_some_and(|(entry, _)| entry == item.entry);
            if uses_lfs
                && found.is_some()
                && !is_held
                && let Some(pointer) = item.entry.content().and_then(|blob| self.lfs_pointer(blob))
            {
                let working = self.work_dir.join(OsStr::from_bytes(item.path));
                is_held = File::open(working).is_ok_and(|working| pointer.names(working));
                pointers.push(pointer);
            }
            entries.push((item, found.filter(|_| is_held).map(|(_, stat)| stat)));
        }

        let index = Index::build(entries, &trees, self.object_format());
        let seal = git_file(INDEX_SEAL, &index[index.len().saturating_sub(SEAL_LENGTH)..]);
        Ok(self.lfs_files(&pointers).into_iter().chain([git_file("index", index), seal]).collect())
    }

    /// The content that the host has for `pointers`, each file after its folders.
    fn lfs_files(&self, pointers: &[Pointer]) -> BTreeMap<RelPath, GitFileContent> {
        let mut files = BTreeMap::new();
        for pointer in pointers {
            let stored = self.lfs_file(pointer);
            if stored.is_file() {
                let path = pointer.path();
                files.extend(path.ancestors().map(|folder| (folder, GitFileContent::Folder)));
                files.insert(path, GitFileContent::File(stored));
            }
        }
        files
    }

    /// Reads no tree if `index` has them all cached.
    fn committed_ids<'a>(&self, index: &'a Index, commit: Option<Digest>) -> Result<CommittedIds<'a>> {
        let root = self.tree_of(commit)?;
        // An unmerged path would have emptied the cache of the top folder.
        if let Some(trees) = root.and_then(|root| index.trees_of(root)) {
            return Ok(CommittedIds { trees, unmerged: HashMap::new() });
        }
        let mut trees: BTreeMap<_, _> = root.map(|id| (RelPath::ROOT, id)).into_iter().collect();
        let unmerged: HashSet<_> =
            index.iter().filter(|item| item.state == State::Unmerged).map(|item| item.path).collect();
        let mut committed = HashMap::new();
        self.visit(root, |path, node| {
            trees.extend(node.subtree().map(|id| (path.clone(), id)));
            if node.entry != Entry::Dir
                && let Some(path) = unmerged.get(path.as_bytes())
            {
                committed.insert(*path, node.entry);
            }
            true
        })?;
        Ok(CommittedIds { trees, unmerged: committed })
    }
}
