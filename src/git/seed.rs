//! The files of a sandbox's standalone repository: recent history, refs, index and harmless settings.

mod config;
mod filters;
mod join;
mod layers;
mod merge_bases;
mod recipe;
mod thin;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::format::base_config;
use super::history::Selection;
use super::index::{Index, IndexEntry, SparseCheckout, SparseSetup, State};
use super::partial::{PROMISED_BY_ORIGIN, PROMISOR};
use super::{Head, RefName, Repo, RepoState};
use crate::error::Result;
use crate::report::Warning;
use crate::scan::FilterTexts;
use crate::tree::{Digest, Entry, RelPath, Stat};
pub(crate) use config::HOST_CONFIG;
pub(crate) use join::{Join, Joined};
pub(crate) use merge_bases::Depth;
pub(crate) use recipe::IndexRecipe;
pub(crate) use thin::SeedPack;

/// The file beside a staged index that repeats its last bytes, which are its checksum or the end of that.
pub(super) const INDEX_SEAL: &str = "copyback-index";
pub(super) const SEAL_LENGTH: usize = 20;

/// What the baseline remembers of one repository in the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RepoBaseline {
    /// As staged, or as last exported.
    pub(crate) state: RepoState,
    /// The host's staged changes at that time.
    pub(crate) staged: BTreeMap<RelPath, Option<Entry>>,
    /// The base for the next merge, while the last restore's commits are not on the host's branch.
    pub(crate) unmerged_base: Option<Digest>,
    pub(crate) arrival: Arrival,
    /// Whether we laid out its `.git`, and so can add to it.
    pub(crate) is_seeded: bool,
    /// The merge or rebase that the host was in when the sandbox was filled.
    pub(crate) operation: Option<Digest>,
    /// The filters that stayed on the host when the sandbox was filled.
    pub(crate) filters: FilterTexts,
    /// The digest of each settings file and symbolic ref that the host had then, by its path below `.git`.
    pub(crate) settings: BTreeMap<String, Digest>,
    /// The branches whose upstream the first staging wrote into its `config`.
    pub(crate) tracking: BTreeSet<String>,
    /// The staged blobs whose working files held them, or a further edit, when they came back.
    pub(crate) followed_blobs: BTreeSet<Digest>,
}

/// How the commits that the sandbox has checked out last reached the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Arrival {
    #[default]
    Whole,
    /// As one commit, since the histories have nothing in common.
    Squashed,
    /// Under the run's refs only: neither their branch nor the host's files have them.
    KeptAside,
    /// Rebased or squashed: the host has their changes in other commits.
    Rewritten,
}

pub(crate) enum GitFileContent {
    Folder,
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// A path below `.git`, and its content.
pub(crate) type GitFile = (RelPath, GitFileContent);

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

/// What a sandbox's index needs to know of the commit that is checked out.
struct CommittedIds<'a> {
    trees: BTreeMap<RelPath, Digest>,
    /// The entries at the paths that are unmerged on the host.
    unmerged: HashMap<&'a [u8], Entry>,
}

fn bytes(path: &str, content: impl Into<Vec<u8>>) -> GitFile {
    (RelPath::ROOT.join(path), GitFileContent::Bytes(content.into()))
}

fn fingerprints(files: &BTreeMap<&str, Vec<u8>>, symbolic: &BTreeMap<RefName, RefName>) -> BTreeMap<String, Digest> {
    let of_files = files.iter().map(|(name, content)| (name.to_string(), Digest::of(content)));
    let of_refs = symbolic.iter().map(|(name, target)| (name.to_string(), Digest::of(target.as_str().as_bytes())));
    of_files.chain(of_refs).collect()
}

/// The symbolic refs that lead to a ref of `state` or to its unborn branch, each after its folders.
fn symbolic_ref_files(symbolic: &BTreeMap<RefName, RefName>, state: &RepoState) -> BTreeMap<RelPath, GitFileContent> {
    let mut files = BTreeMap::new();
    for (name, target) in symbolic {
        // Git follows no longer chain either.
        let mut chain = std::iter::successors(Some(name), |name| symbolic.get(*name)).take(6);
        if chain.any(|name| state.refs.contains_key(name) || state.head.branch.as_ref() == Some(name)) {
            let (path, content) = bytes(name.as_str(), format!("ref: {target}\n"));
            files.extend(path.ancestors().map(|folder| (folder, GitFileContent::Folder)));
            files.insert(path, content);
        }
    }
    files
}

fn pack_file(pack: PathBuf) -> GitFile {
    (
        RelPath::ROOT.join("objects/pack").join(pack.file_name().unwrap_or_default().as_encoded_bytes()),
        GitFileContent::File(pack),
    )
}

impl RepoState {
    /// `HEAD`, the refs and the shallow boundary, as files.
    pub(crate) fn files(&self) -> Vec<GitFile> {
        let listed = self.refs.iter().filter(|(name, _)| !name.is_stand_in());
        let packed: String = listed.map(|(name, id)| format!("{id} {name}\n")).collect();
        let folders = ["objects", "objects/pack", "refs", "refs/heads", "refs/tags"];
        let mut files: Vec<_> =
            folders.into_iter().map(|name| (RelPath::ROOT.join(name), GitFileContent::Folder)).collect();
        files.extend([bytes("HEAD", self.head.file()), bytes("packed-refs", packed)]);
        files.extend((!self.shallow.is_empty()).then(|| bytes("shallow", self.shallow_file())));
        files
    }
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
        let mut branches = self.refs("refs/heads/")?;
        let symbolic = self.symbolic_refs()?;
        let mut landmarks = self.landmarks(&head, &symbolic)?;
        // The sandbox's branch may start elsewhere than the host's of that name, if there is one.
        if let Head { branch: Some(branch), commit: Some(commit) } = &head {
            branches.insert(branch.clone(), *commit);
            landmarks.entry(branch.clone()).and_modify(|tip| *tip = *commit);
        }
        let branch = head.branch.as_ref().and_then(RefName::branch);
        let new_branch = branch.filter(|branch| before.is_some_and(|before| !before.tracking.contains(*branch)));
        let settings_files = self.settings_files(new_branch, sandbox_has_lfs);
        let settings = fingerprints(&settings_files, &symbolic);
        if let Some(before) = before
            && (&before.state.head, &before.staged) == (&head, &staged)
            && !before.state.is_mid_operation
            && before.settings == settings
            && branches.iter().chain(&landmarks).all(|(name, id)| before.state.refs.get(name) == Some(id))
        {
            let shipped = RepoBaseline { operation: self.operation(), ..before.clone() };
            let warnings = Vec::from_iter(self.warn_of_merge_bases(&shipped.state, &landmarks, depth)?);
            return Ok(Seed { shipped, warnings, ..Seed::default() });
        }
        let old = before.map(|before| before.state.clone()).unwrap_or_default();
        let old_tips = old.tips().into_iter().filter(|tip| self.is_commit(*tip));
        let known: HashSet<_> = self.commits_from(old_tips, &old.shallow, |id| !self.has(id))?.into_iter().collect();

        branches.retain(|_, tip| self.is_commit(*tip));
        let tips: BTreeSet<_> = branches.values().chain(landmarks.values()).copied().chain(head.commit).collect();
        let mut commits = self.window(&tips, depth.commits(), &known)?;
        if let Depth::AtLeast(_) = depth {
            let within: HashSet<_> = commits.iter().copied().collect();
            let ways = self.ways_to_merge_bases(head.commit, &landmarks)?;
            commits.extend(ways.into_iter().filter(|id| !within.contains(id) && !known.contains(id)));
        }
        let present: HashSet<_> = commits.iter().chain(&known).copied().collect();
        let mut objects = Selection::default();
        let basis = old.head.commit.filter(|commit| known.contains(commit));
        self.select(&commits, |id| known.contains(&id), basis, &mut objects)?;
        staged
            .values()
            .filter_map(|entry| (*entry)?.content())
            .filter(|id| self.has(*id))
            .for_each(|id| _ = objects.add(id));

        let mut refs = branches;
        for (name, id) in self.refs("refs/tags/")?.into_iter().chain(self.refs("refs/remotes/")?) {
            if let Ok((tags, target)) = self.peel(id)
                && present.contains(&target)
            {
                tags.into_iter().for_each(|tag| _ = objects.add(tag));
                refs.insert(name, id);
            }
        }
        let own: Vec<_> = old
            .refs
            .into_iter()
            .filter(|(name, _)| !refs.contains_key(name) && Some(name) != head.branch.as_ref())
            .collect();
        let own: Vec<_> = own.into_iter().filter(|(name, _)| !super::is_obstructed(&refs, name)).collect();
        let is_in_the_way = |name: &RefName| symbolic.contains_key(name) || super::is_obstructed(&symbolic, name);
        refs.extend(own.into_iter().filter(|(name, _)| !is_in_the_way(name)));
        // The old boundary moves down where the history has been deepened.
        let (mut shallow, to_check): (BTreeSet<_>, _) = old.shallow.into_iter().partition(|id| !known.contains(id));
        for id in commits.iter().chain(&to_check) {
            if self.commit(*id)?.parents.iter().any(|parent| !present.contains(parent)) {
                shallow.insert(*id);
            } else {
                shallow.remove(id);
            }
        }

        let state = RepoState { head, refs, shallow, is_mid_operation: false, worktrees: old.worktrees };
        let mut files = state.files();
        files.extend(symbolic_ref_files(&symbolic, &state));
        files.push((RelPath::ROOT.join("info"), GitFileContent::Folder));
        let tracking = before.map_or_else(|| self.tracking_branches(&state), |before| before.tracking.clone());
        files.extend(before.is_none().then(|| bytes("config", self.seed_config(&tracking, index))));
        // A file that the host has not changed stays, with what the sandbox added to it.
        let is_sent = |name: &str| before.is_some_and(|before| before.settings.get(name) == settings.get(name));
        let to_send = settings_files.into_iter().filter(|(name, _)| *name == HOST_CONFIG || !is_sent(name));
        files.extend(to_send.map(|(name, content)| bytes(name, content)));
        let mut warnings = Vec::from_iter(self.warn_of_merge_bases(&state, &landmarks, depth)?);
        warnings.extend(self.warn_of_depth(&tips, depth, &objects)?);
        Ok(Seed {
            shipped: RepoBaseline {
                state,
                staged,
                is_seeded: true,
                operation: self.operation(),
                settings,
                tracking,
                ..RepoBaseline::default()
            },
            files,
            objects: objects.ids,
            bases: self.delta_bases(&commits, basis, &known)?,
            commits,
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

    /// The sandbox's index: the host's, with the `stat` of each sandbox file that holds exactly its entry.
    ///
    /// LFS content for the files that it points to comes along, so that Git can check them out again.
    pub(crate) fn seed_index(
        &self,
        index: &Index,
        shipped: &RepoBaseline,
        file: impl Fn(&RelPath) -> Option<(Entry, Stat)> + Sync,
    ) -> Result<Vec<GitFile>> {
        let CommittedIds { mut trees, unmerged: committed } = self.committed_ids(index, shipped.state.head.commit)?;
        for folder in shipped.staged.keys().flat_map(|path| path.ancestors().chain([RelPath::ROOT])) {
            trees.remove(&folder);
        }
        // The sandbox is in no merge, so an unmerged path has its committed entry there.
        let settled = committed.into_iter().map(|(path, entry)| IndexEntry { path, entry, state: State::Normal });
        let (mut entries, mut files) = (Vec::new(), BTreeMap::new());
        let uses_lfs = self.common_dir().join("lfs").exists();
        let hide = self.settings.hiding(&shipped.filters);
        let items: Vec<_> =
            index.iter().filter(|item| item.state != State::Unmerged).chain(settled).filter_map(hide).collect();
        let look_up = |item: &IndexEntry| RelPath::new(item.path).ok().map(|path| file(&path));
        let found: Vec<_> = items.par_iter().map(look_up).collect();
        entries.reserve(items.len());
        for (item, found) in items.into_iter().zip(found) {
            let Some(found) = found else { continue };
            let stat = found.filter(|(entry, _)| {
                *entry == item.entry
                    || item.entry.content().filter(|_| uses_lfs).and_then(|id| self.lfs_pointer(id)).is_some_and(
                        |pointer| {
                            let stored = self.lfs_file(&pointer);
                            files.extend(stored.is_file().then(|| (pointer.path(), GitFileContent::File(stored))));
                            std::fs::File::open(self.work_dir.join(OsStr::from_bytes(item.path)))
                                .is_ok_and(|file| pointer.names(file))
                        },
                    )
            });
            entries.push((item, stat.map(|(_, stat)| stat)));
        }
        let folders: Vec<_> = files.keys().flat_map(RelPath::ancestors).collect();
        files.extend(folders.into_iter().map(|folder| (folder, GitFileContent::Folder)));
        let index = Index::build(entries, &trees, self.object_format());
        let seal = bytes(INDEX_SEAL, &index[index.len().saturating_sub(SEAL_LENGTH)..]);
        Ok(files.into_iter().chain([bytes("index", index), seal]).collect())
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
            committed.extend(
                unmerged.get(path.as_bytes()).filter(|_| node.entry != Entry::Dir).map(|path| (*path, node.entry)),
            );
            true
        })?;
        Ok(CommittedIds { trees, unmerged: committed })
    }

    /// The files of a repository that the sandbox created, whose objects are in `quarantine`.
    pub(crate) fn new_repository_files(
        &self,
        state: &RepoState,
        quarantine: Option<&Path>,
        sparse: Option<&SparseSetup>,
        is_checked_out: impl Fn(&RelPath) -> bool,
        limits: &crate::limits::Limits,
    ) -> Result<Vec<GitFile>> {
        let checkout = sparse.map(|sparse| SparseCheckout::parse(&sparse.patterns));
        let committed = self.diff(None, self.tree_of(state.head.commit)?, limits)?;
        let mut entries = Vec::new();
        for change in &committed {
            let Some(entry) = crate::merge::file(change.new) else { continue };
            let is_outside = checkout.as_ref().is_some_and(|checkout| checkout.leaves_out(&change.path));
            let state = if is_outside && !is_checked_out(&change.path) { State::SkipWorktree } else { State::Normal };
            entries.push((IndexEntry { path: change.path.as_bytes(), entry, state }, None));
        }
        let mut own = self.new_repository_settings(sparse);
        own.push(bytes("index", Index::build(entries, &BTreeMap::new(), self.object_format())));
        let rename = |(name, id): (&RefName, &Digest)| Some((name.in_new_repository()?, *id));
        let state = RepoState { refs: state.refs.iter().filter_map(rename).collect(), ..state.clone() };
        let packs = quarantine.map(|folder| super::history::pack_files(&folder.join("pack"))).transpose()?;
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
            files.push((RelPath::ROOT.join("info"), GitFileContent::Folder));
            files.push(bytes("info/sparse-checkout", sparse.patterns.clone()));
        }
        files.push(bytes("config", config));
        files
    }
}

pub(super) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
