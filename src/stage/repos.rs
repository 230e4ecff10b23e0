//! The repositories that a walk of the host meets, and the paths that they track.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::disk::Root;
use crate::error::Result;
use crate::git::index::Index;
use crate::git::{self, Repo};
use crate::scan::{Case, Outer, RuleTexts, Rules, Standing, Tracked};
use crate::store::{Baseline, History};
use crate::tree::{Entry, RelPath, beneath};

/// What one repository tracks.
pub(super) enum Listed {
    /// Its commits travel.
    Whole(Index),
    /// Only its files do.
    Paths(BTreeMap<RelPath, ()>),
}

pub(super) struct Repos<'a> {
    root: &'a Root,
    baseline: &'a Baseline,
    history: History,
    /// The state folder and Git folders that lie in the workspace under another name than `.git`.
    pub(super) private: BTreeSet<RelPath>,
    pub(super) found: BTreeMap<RelPath, Listed>,
}

fn outer(way_down: &RelPath, texts: impl IntoIterator<Item = Vec<u8>>) -> Vec<Outer> {
    texts.into_iter().map(|text| Outer { way_down: way_down.clone(), text }).collect()
}

/// The tracked paths and outer ignore rules of a repository that may be beyond libgit2.
fn files_only(git_dir: &Path, work_dir: &Path) -> (Vec<RelPath>, [Vec<u8>; 2]) {
    let repo = Repo::open(work_dir).ok().flatten();
    let paths = match repo.as_ref().and_then(|repo| repo.index().ok()) {
        Some(index) => index.iter().filter_map(|item| RelPath::new(item.path).ok()).collect(),
        None => git::tracked_by_git(git_dir, work_dir),
    };
    let by_hand = || [git::global_ignore(work_dir), std::fs::read(git_dir.join("info/exclude")).unwrap_or_default()];
    (paths, repo.map_or_else(by_hand, |repo| repo.outer_ignores()))
}

impl<'a> Repos<'a> {
    pub(super) fn new(root: &'a Root, baseline: &'a Baseline, history: History, state_folder: &Path) -> Self {
        let mut repos = Self { root, baseline, history, private: BTreeSet::new(), found: BTreeMap::new() };
        repos.keep_private(state_folder);
        repos
    }

    fn keep_private(&mut self, folder: &Path) {
        let inside =
            folder.canonicalize().ok().and_then(|full| Some(full.strip_prefix(self.root.path()).ok()?.to_owned()));
        let path = inside.and_then(|path| RelPath::new(path.as_os_str().as_encoded_bytes()).ok());
        self.private.extend(path.filter(|path| !path.is_root() && path.names().all(|name| name != b".git")));
    }

    /// How the workspace's repository matches names.
    pub(super) fn case(&self) -> Case {
        let repo = self.root.path().ancestors().find_map(|top| Repo::open(top).ok().flatten());
        if repo.is_some_and(|repo| repo.ignores_case()) { Case::Folded } else { Case::Exact }
    }

    /// The rules from above a workspace that is no repository itself. If it is part of one, that one's paths are tracked.
    pub(super) fn surroundings(&mut self) -> Vec<Outer> {
        let workspace = self.root.path();
        let alone = || outer(&RelPath::ROOT, [git::global_ignore(workspace)]);
        let way_from = |top: &Path| RelPath::new(workspace.strip_prefix(top).ok()?.as_os_str().as_encoded_bytes()).ok();
        let found = workspace.ancestors().find_map(|top| Some((top, Repo::locate(top)?, way_from(top)?)));
        let Some((top, git_dir, way)) = found.filter(|(.., way)| !way.is_root()) else { return alone() };

        let (paths, texts) = files_only(&git_dir, top);
        let paths: BTreeMap<_, _> = paths.iter().filter_map(|path| Some((path.strip_prefix(&way)?, ()))).collect();
        let mut above =
            RuleTexts { outer: [(RelPath::ROOT, outer(&RelPath::ROOT, texts.clone()))].into(), ..RuleTexts::default() };
        let mut rules = outer(&way, texts);
        for folder in [RelPath::ROOT].into_iter().chain(way.ancestors()) {
            let text = std::fs::read(top.join(folder.as_path()).join(".gitignore")).unwrap_or_default();
            rules.extend(outer(&way.strip_prefix(&folder).unwrap_or_default(), [text.clone()]));
            above.files.insert(folder.join(".gitignore"), text);
        }
        for folder in [RelPath::ROOT].into_iter().chain(way.ancestors()) {
            let text = std::fs::read(top.join(folder.as_path()).join(".copybackignore")).ok();
            rules.extend(outer(&way.strip_prefix(&folder).unwrap_or_default(), text));
        }
        // A folder that the repository ignores whole, such as a project in a home folder under Git, is no part of it.
        if paths.is_empty() && Rules::new(above).standing(&way, true) == Standing::Ignored {
            return alone();
        }
        self.found.insert(RelPath::ROOT, Listed::Paths(paths));
        rules
    }

    /// The innermost repository that `path` lies in, and the path within it.
    pub(super) fn owner(&self, path: &RelPath) -> Option<(&RelPath, &Listed, RelPath)> {
        let mut innermost_first = self.found.iter().rev().filter(|(folder, _)| *folder != path);
        innermost_first.find_map(|(folder, listed)| Some((folder, listed, path.strip_prefix(folder)?)))
    }
}

impl Tracked for Repos<'_> {
    fn enter(&mut self, folder: &RelPath) -> Result<Option<Vec<Outer>>> {
        let work_dir = self.root.path().join(folder.as_path());
        let Some(git_dir) = Repo::locate(&work_dir) else { return Ok(None) };
        Repo::folders(&git_dir).iter().for_each(|folder| self.keep_private(folder));
        let repo = if self.history == History::None { None } else { Repo::open(&work_dir)? };
        let (listed, texts) = match repo {
            Some(repo) => (Listed::Whole(repo.index()?), repo.outer_ignores()),
            None => {
                let (paths, texts) = files_only(&git_dir, &work_dir);
                (Listed::Paths(paths.into_iter().map(|path| (path, ())).collect()), texts)
            }
        };
        self.found.insert(folder.clone(), listed);
        Ok(Some(outer(&RelPath::ROOT, texts)))
    }

    fn tracks(&self, path: &RelPath, is_dir: bool) -> bool {
        let is_listed = self.owner(path).is_some_and(|(_, listed, path)| match listed {
            Listed::Whole(index) if is_dir => {
                index.has_below(&path) || matches!(index.get(&path), Some(Entry::Submodule(_)))
            }
            Listed::Whole(index) => index.find(&path).is_some(),
            Listed::Paths(paths) => paths.contains_key(&path) || (is_dir && beneath(paths, &path).next().is_some()),
        });
        is_listed || (self.baseline.tree.entry(path).is_some() && !self.baseline.details.contested.contains(path))
    }

    fn is_private(&self, path: &RelPath) -> bool {
        self.private.contains(path)
    }
}
