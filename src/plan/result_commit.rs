//! A result as a commit: the sandbox's tip, with its uncommitted work as one last commit.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use super::conversion::Conversion;
use super::trees::TreeReader;
use super::{Contents, Planning, Withheld, covers};
use crate::error::Result;
use crate::git::Repo;
use crate::merge::file;
use crate::scan::{ATTRIBUTES_FILE, Attributes, Filters, RULE_FILE_SIZE, Rules, Standing};
use crate::store::RepoResult;
use crate::tree::{Change, Digest, Entry, RelPath, SkipReason};

/// What a tree is to hold at some paths, which are the repository's. `None` is absence.
pub(super) type WantedEntries = BTreeMap<RelPath, Option<Entry>>;

/// The sandbox's files as `git add -A` would store them.
#[derive(Default)]
pub(super) struct StoredFiles {
    /// At every path that the sandbox has changed since it was filled, in a commit or in its files.
    pub(super) versions: WantedEntries,
    /// The result's changes that no commit may hold.
    pub(super) withheld: Withheld,
    /// The ignored files that the sandbox has committed all the same.
    pub(super) ignored: Vec<RelPath>,
}

impl Planning<'_> {
    /// The tip of `result`, with what is uncommitted of `changes` as one last commit, which is the same each time.
    ///
    /// `None` if the host lacks the repository, or there is neither a tip nor work. The new objects are in memory
    /// until [`Repo::persist`].
    pub(crate) fn result_commit(
        &self,
        result: &RepoResult,
        changes: &[Change],
        contents: &Contents,
    ) -> Result<Option<Digest>> {
        let Some(repo) = contents.repos.get(&result.path) else { return Ok(None) };
        let conversion = Conversion::of_result(self, contents, &result.path, repo)?;
        let stored = self.stored_files(result, changes, &conversion)?;
        self.commit_versions(repo, result.state.head.commit.filter(|tip| repo.has(*tip)), &stored.versions)
    }

    /// Commits `versions` on top of `parent`, unless that changes nothing.
    pub(super) fn commit_versions(
        &self,
        repo: &Repo,
        parent: Option<Digest>,
        versions: &WantedEntries,
    ) -> Result<Option<Digest>> {
        let Some(tree) = edited_tree(repo, repo.tree_of(parent)?, versions)? else { return Ok(parent) };
        let default = || format!("Add the work of run {}", self.record.id);
        let message = self.record.settings.message.clone().unwrap_or_else(default);
        repo.write_commit_at(tree, parent.as_slice(), message.trim_end(), self.time_of_result()).map(Some)
    }

    /// When the sandbox was listed. An archive does not say, so there it is when the result was stored.
    fn time_of_result(&self) -> i64 {
        match self.saved.listed_at.secs {
            0 => self.folder.metadata().map_or(0, |folder| folder.mtime()),
            listed_at => listed_at,
        }
    }

    /// Where the result changes a path and `changes` do not, the file counts as the baseline has it.
    pub(super) fn stored_files(
        &self,
        result: &RepoResult,
        changes: &[Change],
        conversion: &Conversion,
    ) -> Result<StoredFiles> {
        let repo = conversion.repo;
        let filled = self.baseline.as_filled();
        let known = self.baseline.details.repos.get(&result.path);
        let start = if result.path.is_root() { Some(&filled.state) } else { known.map(|known| &known.state) };
        let tree_of = |commit: Option<Digest>| repo.tree_of(commit.filter(|commit| repo.has(*commit)));
        let start_tree = tree_of(start.and_then(|state| state.head.commit))?;
        let tip_tree = tree_of(result.state.head.commit)?;

        let mut paths: BTreeSet<_> = changes.iter().map(|change| change.path.clone()).collect();
        paths.extend(filled.files.keys().cloned());
        let mut touched = paths.clone();
        for committed in repo.diff(start_tree, tip_tree, &self.record.settings.limits)? {
            let path = result.path.join(&committed.path);
            if file(committed.old).is_none() && self.would_have_come_back(&path, repo) {
                touched.insert(path.clone());
            }
            paths.insert(path);
        }

        let adder = Adder {
            planning: self,
            folder: &result.path,
            conversion,
            filters: known.map(|known| Filters::new(&known.filters)),
            git_rules: OnceCell::new(),
        };
        let changed: BTreeMap<_, _> = changes.iter().map(|change| (&change.path, change)).collect();
        let tip = TreeReader::new(repo, tip_tree);
        let at_start = TreeReader::new(repo, start_tree);
        let mut stored = StoredFiles::default();
        for path in paths {
            let Some(own) = path.strip_prefix(&result.path).filter(|own| !own.is_root()) else { continue };
            let change = changed.get(&path);
            let working = file(change.map_or_else(|| self.baseline.tree.entry(&path), |change| change.new));
            let committed = file(tip.entry(&own)?);
            // A file that never travelled, as one outside a sparse checkout, is not deleted for being absent.
            let is_unseen = working.is_none() && !touched.contains(&path);
            let is_left_out = change.is_none() && covers(&self.saved.left_out, &path);
            let added = if is_unseen || is_left_out { Ok(committed) } else { adder.add(&path, committed, working)? };
            if change.is_some() && committed.is_some() && at_start.entry(&own)?.is_none() && adder.is_ignored(&path) {
                stored.ignored.push(path.clone());
            }
            if let Err(reason) = added
                && change.is_some_and(|change| file(change.old) != file(change.new))
            {
                stored.withheld.insert(path, reason);
            }
            stored.versions.insert(own, added.unwrap_or(committed));
        }
        Ok(stored)
    }

    /// Whether a file that a commit adds at `path` is in the result, unless the sandbox has deleted it again.
    fn would_have_come_back(&self, path: &RelPath, repo: &Repo) -> bool {
        let details = &self.baseline.details;
        repo.settings().flag("core.sparseCheckout") != Some(true)
            && !details.is_opaque(path)
            && !details.is_copied_in(path)
    }

    /// The attributes that the sandbox's own files give, whatever the host has checked out.
    pub(super) fn attributes_of_result(&self, contents: &Contents) -> Result<Attributes<'static>> {
        let mut attributes = Attributes::without_files();
        for (folder, repo) in &contents.repos {
            attributes.add_repository(folder.clone(), repo.outer_attributes());
        }
        let in_baseline = self.baseline.tree.iter().filter(|(path, _)| path.ends_with(ATTRIBUTES_FILE.as_bytes()));
        let in_baseline = in_baseline.filter_map(|(path, record)| Some((RelPath::new(path).ok()?, Some(record.entry))));
        let in_result = self.saved.changes.iter().map(|change| (change.path.clone(), change.new));
        for (path, entry) in in_baseline.chain(in_result).filter(|(path, _)| path.name() == ATTRIBUTES_FILE.as_bytes())
        {
            let text = match entry {
                Some(Entry::File(content, _)) => contents.read(&path, content, RULE_FILE_SIZE)?,
                _ => None,
            };
            attributes.replace_file(path.parent(), text.unwrap_or_default());
        }
        Ok(attributes)
    }
}

/// The tree `root` with `versions` in it. `None` if it has them already.
pub(super) fn edited_tree(repo: &Repo, root: Option<Digest>, versions: &WantedEntries) -> Result<Option<Digest>> {
    let tree = TreeReader::new(repo, root);
    let mut changes = Vec::new();
    for (path, &new) in versions {
        let old = file(tree.entry(path)?);
        if old != new {
            changes.push(Change { path: path.clone(), old, new });
        }
    }
    if changes.is_empty() { Ok(None) } else { repo.edit_tree(root, &changes).map(Some) }
}

/// Does for single files what `git add` does.
struct Adder<'a, 'b> {
    planning: &'a Planning<'a>,
    folder: &'a RelPath,
    conversion: &'a Conversion<'b>,
    filters: Option<Filters>,
    git_rules: OnceCell<Rules>,
}

impl Adder<'_, '_> {
    /// The entry that takes the place of `committed`, or why the `working` file cannot be added.
    fn add(
        &self,
        path: &RelPath,
        committed: Option<Entry>,
        working: Option<Entry>,
    ) -> Result<Result<Option<Entry>, SkipReason>> {
        if self.is_in_other_repository(path) {
            return Ok(Err(SkipReason::NestedRepository));
        }
        let Some(working) = working else {
            return Ok(Ok(committed.filter(|entry| matches!(entry, Entry::Submodule(_)))));
        };
        if committed.is_none() && self.is_ignored(path) {
            return Ok(Err(SkipReason::IgnoredByGit));
        }
        if self.conversion.is_checkout(path, committed, Some(working)) {
            return Ok(Ok(committed));
        }
        let own = path.below(self.folder).unwrap_or_default();
        if matches!(working, Entry::File(..)) && self.filters.as_ref().is_some_and(|filters| filters.cover(own)) {
            return Ok(Err(SkipReason::FilterNotApplied));
        }
        Ok(self.conversion.store(path, committed, working)?.map(Some).ok_or(SkipReason::FilterNotApplied))
    }

    fn is_in_other_repository(&self, path: &RelPath) -> bool {
        let Planning { baseline, saved, .. } = self.planning;
        let mut folders = baseline.details.repos.keys().chain(saved.repos.iter().map(|result| &result.path));
        folders.any(|folder| !self.folder.starts_with(folder) && path.starts_with(folder))
    }

    /// By Git's rules as the sandbox has them now. Our own rules, and `--include`, say only what travels.
    fn is_ignored(&self, path: &RelPath) -> bool {
        let rules = self.git_rules.get_or_init(|| {
            let details = &self.planning.baseline.details;
            let mut files = details.rules.files.clone();
            files.extend(details.newer_rules.clone());
            for change in &self.planning.saved.changes {
                files.remove(&change.path);
            }
            files.extend(self.planning.saved.rule_files.clone());
            details.rules.git_only(files)
        });
        rules.standing_within_repository(path, false) == Standing::Ignored
    }
}
