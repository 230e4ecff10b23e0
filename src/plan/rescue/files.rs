//! The host's uncommitted content that a plan deletes, or takes back to a committed version.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::ByteSlice;

use super::lineage::Lineage;
use super::{lines, staying_tips};
use crate::apply::{Displaced, RepoEdit};
use crate::error::{IoContext, Result};
use crate::git::Repo;
use crate::merge::{self, Plan, Policy, Sides, file, text};
use crate::plan::conversion::Conversion;
use crate::plan::integrate::RepoPlan;
use crate::plan::trees::TreeReader;
use crate::plan::{Contents, Planning, file_changes, innermost};
use crate::store::History;
use crate::store::rescued::RescuedFile;
use crate::tree::{Blobs, Change, Digest, Entry, RelPath};

/// How far below a tip a version of a file is looked for.
const DEPTH: u32 = 50;
/// The permissions of a version that was only staged, which has none of its own.
const PRIVATE: u32 = 0o600;

pub(super) fn removed(
    planning: &Planning,
    plan: &Plan,
    plans: &BTreeMap<RelPath, RepoPlan>,
    sides: &dyn Sides,
    contents: &Contents,
) -> Result<Vec<RescuedFile>> {
    let unstaged = unstaged_repos(planning, plan);
    let no_edit = RepoEdit::default();
    let lineage = OnceCell::new();
    let mut checks = BTreeMap::new();
    for (folder, repo) in contents.repos.iter().chain(&unstaged) {
        let edit = plans.get(folder).map_or(&no_edit, |plan| &plan.edit);
        checks.insert(folder.clone(), LossCheck::new(planning, contents, folder, repo, edit, &lineage));
    }
    let mut removals = working_removals(plan, &checks, sides)?;
    for check in checks.values() {
        removals.extend(check.staged_removals(plan, sides)?);
    }
    let mut files = Vec::new();
    for removal in removals {
        if let Some((_, check)) = innermost(&checks, &removal.path)
            && check.is_lost(&removal)?
        {
            files.push(check.describe(removal, sides)?);
        }
    }
    Ok(files)
}

/// The repositories around the plan's files, if the run copies files only. One that cannot be read is none.
fn unstaged_repos(planning: &Planning, plan: &Plan) -> BTreeMap<RelPath, Repo> {
    if planning.record.scope.history != History::None {
        return BTreeMap::new();
    }
    let folders: BTreeSet<_> = file_changes(plan).flat_map(|change| change.path.ancestors()).collect();
    let open = |folder: RelPath| Some((folder.clone(), Repo::open_in(planning.root, &folder).ok()??));
    folders.into_iter().chain([RelPath::ROOT]).filter_map(open).collect()
}

/// A version of the host's that the plan takes away, and what takes its place, at that path or after a rename.
struct Removal {
    path: RelPath,
    version: Entry,
    successor: Option<Entry>,
}

/// The working files that the plan displaces, but for those that are as committed or that only move.
fn working_removals(plan: &Plan, checks: &BTreeMap<RelPath, LossCheck>, sides: &dyn Sides) -> Result<Vec<Removal>> {
    let arriving: HashSet<_> = plan.changes.iter().filter_map(|change| change.new?.content()).collect();
    // What a policy overrode is kept with its run, which only `--force` then drops.
    let overridden = plan.conflicts.iter().filter(|conflict| conflict.policy == Policy::Sandbox);
    let overridden: HashSet<_> = overridden.map(|conflict| &conflict.path).collect();
    let mut removals = BTreeMap::new();
    for Change { path, old, new } in file_changes(plan) {
        if let Some(version) = *old
            && let Some(content) = version.content()
            && !arriving.contains(&content)
            && !overridden.contains(path)
            && let Some((_, check)) = innermost(checks, path)
            && !check.committed(path).is_some_and(|blob| check.contents.is_blob_of(path, blob, content))
        {
            removals.insert(path, Removal { path: path.clone(), version, successor: file(*new) });
        }
    }
    for (from, (_, entry)) in merge::find_renames(sides, &plan.changes, |path| removals.contains_key(path))? {
        if let Some(removal) = removals.get_mut(&from) {
            removal.successor = Some(entry);
        }
    }
    Ok(removals.into_values().collect())
}

/// Decides which removals in one repository lose work. What it cannot read counts as not committed.
struct LossCheck<'a> {
    planning: &'a Planning<'a>,
    contents: &'a Contents<'a>,
    folder: &'a RelPath,
    repo: &'a Repo,
    edit: &'a RepoEdit,
    conversion: Conversion<'a>,
    lineage: &'a OnceCell<Lineage>,
    head: OnceCell<TreeReader<'a>>,
    staged_history: OnceCell<Vec<TreeReader<'a>>>,
    staying_history: OnceCell<Vec<TreeReader<'a>>>,
}

impl<'a> LossCheck<'a> {
    fn new(
        planning: &'a Planning<'a>,
        contents: &'a Contents<'a>,
        folder: &'a RelPath,
        repo: &'a Repo,
        edit: &'a RepoEdit,
        lineage: &'a OnceCell<Lineage>,
    ) -> Self {
        let conversion = Conversion::new(planning, contents, folder, repo);
        Self {
            planning,
            contents,
            folder,
            repo,
            edit,
            conversion,
            lineage,
            head: OnceCell::new(),
            staged_history: OnceCell::new(),
            staying_history: OnceCell::new(),
        }
    }

    /// The versions that only the index has, and that the plan replaces there.
    fn staged_removals(&self, plan: &Plan, sides: &dyn Sides) -> Result<Vec<Removal>> {
        let mut removals = Vec::new();
        for change in &self.edit.index {
            let path = self.folder.join(&change.path);
            let Some(version) = change.old else { continue };
            // The empty blob is also what `git add -N` leaves.
            let Some(content) = version.content().filter(|blob| *blob != blob.format().blob_id(b"")) else { continue };
            if self.committed(&path) == Some(content) {
                continue;
            }
            let working = file(sides.host(&path)?);
            let is_version = |working| self.conversion.has_content_of(&path, content, working);
            if !working.and_then(Entry::content).is_some_and(is_version) {
                let planned = plan.changes.binary_search_by(|change| change.path.cmp(&path));
                let successor = planned.map_or(working, |at| file(plan.changes[at].new));
                removals.push(Removal { path, version: self.contents.as_working(version), successor });
            }
        }
        Ok(removals)
    }

    fn is_lost(&self, Removal { path, version, successor }: &Removal) -> Result<bool> {
        let content = version.to_git().1;
        let lineage = self.lineage.get_or_init(|| Lineage::read(self.planning));
        // Most files of a later turn are the run's own or grew from a commit, which is cheap to see, so that comes first.
        let Some((first_path, original)) = lineage.origin(path, content) else { return Ok(false) };
        let has_grown = original != content;
        if has_grown && self.stays_in_git(first_path, original) {
            return Ok(false);
        }
        if !self.takes_back(path, content, *successor)? || self.stays_in_git(path, content) {
            return Ok(false);
        }
        if !has_grown {
            return Ok(true);
        }
        // What an earlier restore took back was rescued then.
        let was_still_there = !self.takes_back(first_path, original, Some(*version))?;
        Ok(was_still_there && self.takes_back(first_path, original, *successor)?)
    }

    /// Whether `successor` deletes or reverts `content`, wholly or in some of its lines, as opposed to editing it.
    fn takes_back(&self, path: &RelPath, content: Digest, successor: Option<Entry>) -> Result<bool> {
        let Some(new) = successor.and_then(Entry::content) else { return Ok(true) };
        let committed = self.committed(path);
        if new == content {
            return Ok(false);
        }
        let is_emptied = new == new.format().blob_id(b"");
        if is_emptied {
            return Ok(true);
        }
        if committed.into_iter().chain(self.staged(path)).any(|blob| self.conversion.has_content_of(path, blob, new)) {
            return Ok(true);
        }
        if let Some(new) = self.blob_id(path, new)
            && self.repo.has(new)
            && self.holds(self.staged_history(), path, |blob| blob == new)
        {
            return Ok(true);
        }
        let Some(committed) = committed else { return Ok(false) };
        let [Some(base), Some(host), Some(new)] = [committed, content, new].map(|digest| self.text(path, digest))
        else {
            return Ok(false);
        };
        Ok(lines::reverts(&base, &host, &new))
    }

    /// Whether a commit or stash that outlasts the restore has `content` at `path`.
    fn stays_in_git(&self, path: &RelPath, content: Digest) -> bool {
        if self.committed(path).is_some_and(|blob| self.conversion.has_content_of(path, blob, content)) {
            return true;
        }
        let normalized = self.conversion.stored_form(path, content).map(|bytes| self.conversion.blob_id(&bytes));
        let blobs: Vec<_> =
            normalized.into_iter().chain(self.blob_id(path, content)).filter(|blob| self.repo.has(*blob)).collect();
        !blobs.is_empty() && self.holds(self.staying_history(), path, |blob| blobs.contains(&blob))
    }

    fn blob_id(&self, path: &RelPath, content: Digest) -> Option<Digest> {
        self.contents.blob_id(path, content, self.repo.object_format())
    }

    /// Text with plain line ends, from wherever it is stored, the files that earlier restores displaced included.
    fn text(&self, path: &RelPath, digest: Digest) -> Option<Vec<u8>> {
        let cap = self.contents.text_cap;
        let displaced = || self.planning.displaced_earlier(digest, cap);
        let bytes = self.contents.read(path, digest, cap).ok().flatten().or_else(displaced)?;
        (!text::is_binary(&bytes)).then(|| bytes.replace("\r\n", "\n"))
    }

    fn committed(&self, path: &RelPath) -> Option<Digest> {
        let head = self.head.get_or_init(|| self.tree(self.repo.head().ok().and_then(|head| head.commit)));
        self.blob_in(head, path)
    }

    /// What the host had staged at `path` when the sandbox was filled.
    fn staged(&self, path: &RelPath) -> Option<Digest> {
        let baseline = self.planning.baseline.details.repos.get(self.folder)?;
        (*baseline.staged.get(&path.strip_prefix(self.folder)?)?)?.content()
    }

    /// The commits that the sandbox can have taken an older version from: its branches' tips, and its checkout's past.
    fn staged_history(&self) -> &[TreeReader<'a>] {
        self.staged_history.get_or_init(|| {
            let Some(baseline) = self.planning.baseline.details.repos.get(self.folder) else { return Vec::new() };
            let mut trees = self.trees_near(baseline.state.head.commit.as_slice(), DEPTH);
            trees.extend(self.trees_near(&Vec::from_iter(baseline.state.tips()), 1));
            trees
        })
    }

    fn staying_history(&self) -> &[TreeReader<'a>] {
        let tips = || staying_tips(self.repo, self.edit).unwrap_or_default();
        self.staying_history.get_or_init(|| self.trees_near(&tips(), DEPTH))
    }

    fn trees_near(&self, tips: &[Digest], depth: u32) -> Vec<TreeReader<'a>> {
        let commits = self.repo.commits_near(tips, depth).unwrap_or_default();
        commits.into_iter().map(|commit| self.tree(Some(commit))).collect()
    }

    fn tree(&self, commit: Option<Digest>) -> TreeReader<'a> {
        TreeReader::new(self.repo, self.repo.tree_of(commit).ok().flatten())
    }

    fn holds(&self, trees: &[TreeReader], path: &RelPath, is_wanted: impl Fn(Digest) -> bool) -> bool {
        trees.iter().filter_map(|tree| self.blob_in(tree, path)).any(is_wanted)
    }

    fn blob_in(&self, tree: &TreeReader, path: &RelPath) -> Option<Digest> {
        tree.entry(&path.strip_prefix(self.folder)?).ok()??.content()
    }

    fn describe(&self, Removal { path, version, .. }: Removal, sides: &dyn Sides) -> Result<RescuedFile> {
        let stat = self.planning.root.stat(&path).doing("read", path.as_path())?;
        let permissions = stat.filter(|stat| !stat.is_dir()).map_or(PRIVATE, |stat| stat.mode & 0o777);
        let size = sides.size(&path, version.to_git().1)?.unwrap_or_default();
        Ok(RescuedFile { path, entry: version, size, permissions })
    }
}

impl Planning<'_> {
    pub(in crate::plan) fn displaced_earlier(&self, digest: Digest, cap: u64) -> Option<Vec<u8>> {
        self.record.applies.iter().find_map(|apply| {
            let displaced = Displaced::open(&self.dir.displaced_path(&apply.name));
            Blobs::open(&displaced, digest).ok()??.read_up_to(cap).ok()?
        })
    }
}
