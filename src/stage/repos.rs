//! The repositories that a walk of the host meets, and the paths that they track.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::secrets::AllRules;
use crate::disk::Root;
use crate::error::Result;
use crate::git::index::Index;
use crate::git::{self, Head, Repo, Settings};
use crate::scan::{Case, CopyRules, Outer, RuleTexts, Rules, Standing, Tracked};
use crate::store::{Baseline, History};
use crate::tree::{Digest, Entry, RelPath, beneath};

/// What one repository tracks.
pub(super) enum TrackedPaths {
    /// Its commits travel with its files.
    WithHistory(Box<Index>),
    /// Only its files travel.
    FilesOnly(BTreeMap<RelPath, ()>),
}

impl TrackedPaths {
    /// Whether `path`, relative to the repository, is tracked or is a folder that holds a tracked path.
    fn contains(&self, path: &RelPath, is_dir: bool) -> bool {
        match self {
            Self::WithHistory(index) if is_dir => {
                index.has_below(path) || matches!(index.get(path), Some(Entry::Submodule(_)))
            }
            Self::WithHistory(index) => index.find(path).is_some(),
            Self::FilesOnly(paths) => paths.contains_key(path) || (is_dir && beneath(paths, path).next().is_some()),
        }
    }
}

/// The host's repositories, gathered as the walk enters them.
pub(super) struct HostRepos<'a> {
    root: &'a Root,
    baseline: &'a Baseline,
    history: History,
    /// Says which folders are ignored, where the sandbox may have made one look tracked.
    pub(super) doubts: Option<AllRules>,
    /// What it names exactly goes one way, even if an earlier sandbox has taken it out of the ignore files.
    pub(super) copy_rules: CopyRules,
    /// The state folder and Git folders that lie in the workspace under another name than `.git`.
    pub(super) private: BTreeSet<RelPath>,
    pub(super) found: BTreeMap<RelPath, TrackedPaths>,
    /// What the sandbox checks out, for each repository that is staged from a commit.
    pub(super) heads: BTreeMap<RelPath, Head>,
    /// The settings of each repository, by its working folder, so that each is read once.
    settings: BTreeMap<PathBuf, Settings>,
}

impl<'a> HostRepos<'a> {
    pub(super) fn new(root: &'a Root, baseline: &'a Baseline, history: History, state_folder: &Path) -> Self {
        let mut repos = Self {
            root,
            baseline,
            history,
            doubts: None,
            copy_rules: CopyRules::default(),
            private: BTreeSet::new(),
            found: BTreeMap::new(),
            heads: BTreeMap::new(),
            settings: BTreeMap::new(),
        };
        repos.keep_private(state_folder);
        repos
    }

    /// Keeps `folder` from travelling, if it lies in the workspace. What is in a `.git` stays behind anyway.
    fn keep_private(&mut self, folder: &Path) {
        let Ok(folder) = folder.canonicalize() else { return };
        let Some(path) = relative_to(self.root.path(), &folder) else { return };
        if !path.is_root() && path.names().all(|name| name != b".git") {
            self.private.insert(path);
        }
    }

    fn read_settings(&mut self, git_dir: &Path, work_dir: &Path) -> Settings {
        self.settings.entry(work_dir.into()).or_insert_with(|| Settings::of_repository(git_dir, work_dir)).clone()
    }

    pub(super) fn settings_of(&self, folder: &RelPath) -> Option<&Settings> {
        self.settings.get(&self.root.path().join(folder.as_path()))
    }

    /// Opens the repository at `folder`, with the settings that the walk read.
    pub(super) fn open(&self, folder: &RelPath) -> Result<Option<Repo>> {
        let repo = Repo::open_in(self.root, folder)?;
        Ok(match self.settings_of(folder) {
            Some(settings) => repo.map(|repo| repo.with_settings(settings)),
            None => repo,
        })
    }

    /// How the workspace's repository matches names.
    pub(super) fn case(&mut self) -> Case {
        let repo = self.root.path().ancestors().find_map(|top| Some((Repo::locate(top)?, top)));
        let is_folded = repo.is_some_and(|(git_dir, top)| self.read_settings(&git_dir, top).ignores_case());
        if is_folded { Case::Folded } else { Case::Exact }
    }

    /// Gives the rules from above the workspace. If it is a subfolder of a repository, notes what that one tracks.
    pub(super) fn enter_from_above(&mut self) -> Vec<Outer> {
        let workspace = self.root.path();
        let enclosing = EnclosingRepo::find(workspace, |git_dir, top| self.read_settings(git_dir, top));
        if let Some(enclosing) = enclosing.filter(EnclosingRepo::holds_workspace) {
            self.found.insert(RelPath::ROOT, TrackedPaths::FilesOnly(enclosing.paths_in_workspace()));
            return enclosing.rules();
        }
        let settings = self.settings.get(workspace).cloned().unwrap_or_else(|| Settings::of_folder(workspace));
        let [global, _] = settings.outer_ignores();
        outer_rules(&RelPath::ROOT, [global])
    }

    /// Learns of a repository that is staged from the commit of `head`, whose `index` this is. Gives its outer rules.
    pub(super) fn enter_commit(&mut self, folder: &RelPath, repo: &Repo, index: Index, head: Head) -> Vec<Outer> {
        for git_folder in Repo::folders(repo.git_dir()) {
            self.keep_private(&git_folder);
        }
        self.settings.insert(self.root.path().join(folder.as_path()), repo.settings().clone());
        self.found.insert(folder.clone(), TrackedPaths::WithHistory(index.for_many_lookups().into()));
        self.heads.insert(folder.clone(), head);
        outer_rules(&RelPath::ROOT, repo.settings().outer_ignores())
    }

    pub(super) fn is_in_index(&self, path: &RelPath, is_dir: bool) -> bool {
        self.owner(path).is_some_and(|(_, tracked, path)| tracked.contains(&path, is_dir))
    }

    /// The entry of `path` in an index that travels, with the content id of its bytes.
    pub(super) fn index_entry(&self, path: &RelPath) -> Option<Entry> {
        let (folder, TrackedPaths::WithHistory(index), path) = self.owner(path)? else { return None };
        let entry = index.get(&path)?;
        match entry.content() {
            Some(blob @ Digest::Sha256(_)) => Some(entry.with_content(self.open(folder).ok()??.content_id(blob)?)),
            _ => Some(entry),
        }
    }

    /// The innermost repository that `path` lies in: its folder, what it tracks, and the path within it.
    pub(super) fn owner(&self, path: &RelPath) -> Option<(&RelPath, &TrackedPaths, RelPath)> {
        let mut innermost_first = self.found.iter().rev().filter(|(folder, _)| *folder != path);
        innermost_first.find_map(|(folder, tracked)| Some((folder, tracked, path.strip_prefix(folder)?)))
    }
}

impl Tracked for HostRepos<'_> {
    fn enter(&mut self, folder: &RelPath) -> Result<Option<Vec<Outer>>> {
        let work_dir = self.root.path().join(folder.as_path());
        let Some(git_dir) = Repo::locate(&work_dir) else { return Ok(None) };
        for git_folder in Repo::folders(&git_dir) {
            self.keep_private(&git_folder);
        }
        // An ignored repository of the host's stays ignored, though the sandbox has committed a path in it.
        let is_known = self.baseline.details.repos.contains_key(folder) || folder.is_root();
        if !is_known && self.doubts.as_ref().is_some_and(|rules| rules.ignore(folder, true)) {
            return Ok(None);
        }
        let settings = self.read_settings(&git_dir, &work_dir);
        if self.history != History::None
            && let Some(repo) = Repo::open(&work_dir)?
        {
            self.found.insert(folder.clone(), TrackedPaths::WithHistory(repo.index()?.for_many_lookups().into()));
            return Ok(Some(outer_rules(&RelPath::ROOT, settings.outer_ignores())));
        }
        let repo = FilesOnlyRepo::read(&git_dir, &work_dir, &settings);
        let paths = repo.tracked.into_iter().map(|path| (path, ())).collect();
        self.found.insert(folder.clone(), TrackedPaths::FilesOnly(paths));
        Ok(Some(outer_rules(&RelPath::ROOT, repo.outer_ignores)))
    }

    fn tracks(&self, path: &RelPath, is_dir: bool) -> bool {
        // Whether the host's bytes at such a path may travel is for `secrets` to say.
        self.is_in_index(path, is_dir) || self.baseline.tree.entry(path).is_some()
    }

    fn is_private(&self, path: &RelPath) -> bool {
        self.private.contains(path)
    }

    fn is_set_aside(&self, path: &RelPath, is_dir: bool) -> bool {
        self.copy_rules.names_exactly(path, is_dir)
    }
}

/// The top of the repository that `workspace` is a part of, unless it is that top itself.
pub(crate) fn enclosing_repository(workspace: &Path) -> Option<&Path> {
    let enclosing = EnclosingRepo::find(workspace, Settings::of_repository)?;
    enclosing.holds_workspace().then_some(enclosing.top)
}

/// What staging needs of a repository whose commits do not travel.
struct FilesOnlyRepo {
    tracked: Vec<RelPath>,
    /// The user's global ignore file, and the repository's `info/exclude`.
    outer_ignores: [Vec<u8>; 2],
}

impl FilesOnlyRepo {
    /// Works also on a repository that libgit2 cannot open.
    fn read(git_dir: &Path, work_dir: &Path, settings: &Settings) -> Self {
        let repo = Repo::open(work_dir).ok().flatten();
        let tracked = match repo.as_ref().and_then(|repo| repo.index().ok()) {
            Some(index) => index.iter().filter_map(|item| RelPath::new(item.path).ok()).collect(),
            None => git::tracked_by_git(git_dir, work_dir),
        };
        Self { tracked, outer_ignores: settings.outer_ignores() }
    }
}

/// The repository that the workspace is a subfolder of.
struct EnclosingRepo<'a> {
    top: &'a Path,
    /// The workspace's path from `top`.
    workspace: RelPath,
    repo: FilesOnlyRepo,
    /// The text of `.gitignore` in each folder from `top` down to the workspace's parent.
    gitignores: Vec<(RelPath, Vec<u8>)>,
}

impl<'a> EnclosingRepo<'a> {
    /// `None` if the workspace is in no repository, or is one itself.
    fn find(workspace: &'a Path, settings: impl FnOnce(&Path, &Path) -> Settings) -> Option<Self> {
        let (top, git_dir, workspace) =
            workspace.ancestors().find_map(|top| Some((top, Repo::locate(top)?, relative_to(top, workspace)?)))?;
        if workspace.is_root() {
            return None;
        }
        let mut gitignores = Vec::new();
        for folder in folders_above(&workspace) {
            let text = fs::read(top.join(folder.as_path()).join(".gitignore")).unwrap_or_default();
            gitignores.push((folder, text));
        }
        let repo = FilesOnlyRepo::read(&git_dir, top, &settings(&git_dir, top));
        Some(Self { top, workspace, repo, gitignores })
    }

    /// The tracked paths in the workspace, relative to it.
    fn paths_in_workspace(&self) -> BTreeMap<RelPath, ()> {
        let paths = self.repo.tracked.iter().filter_map(|path| path.strip_prefix(&self.workspace));
        paths.map(|path| (path, ())).collect()
    }

    /// A folder that the repository ignores whole, such as a project in a home folder under Git, is no part of it.
    fn holds_workspace(&self) -> bool {
        self.repo.tracked.iter().any(|path| path.starts_with(&self.workspace)) || !self.ignores_workspace()
    }

    fn ignores_workspace(&self) -> bool {
        let mut texts = RuleTexts::default();
        texts.outer.insert(RelPath::ROOT, outer_rules(&RelPath::ROOT, self.repo.outer_ignores.clone()));
        for (folder, text) in &self.gitignores {
            texts.files.insert(folder.join(".gitignore"), text.clone());
        }
        Rules::new(texts).standing(&self.workspace, true) == Standing::Ignored
    }

    /// The ignore rules that reach the workspace from above: Git's first, then those of `.copybackignore` files.
    fn rules(self) -> Vec<Outer> {
        let way_down = |folder: &RelPath| self.workspace.strip_prefix(folder).unwrap_or_default();
        let mut rules = outer_rules(&self.workspace, self.repo.outer_ignores);
        for (folder, text) in self.gitignores {
            rules.push(Outer { way_down: way_down(&folder), text });
        }
        for folder in folders_above(&self.workspace) {
            if let Ok(text) = fs::read(self.top.join(folder.as_path()).join(".copybackignore")) {
                rules.push(Outer { way_down: way_down(&folder), text });
            }
        }
        rules
    }
}

fn folders_above(path: &RelPath) -> impl Iterator<Item = RelPath> {
    [RelPath::ROOT].into_iter().chain(path.ancestors())
}

fn relative_to(folder: &Path, path: &Path) -> Option<RelPath> {
    let relative = path.strip_prefix(folder).ok()?;
    RelPath::new(relative.as_os_str().as_encoded_bytes()).ok()
}

fn outer_rules(way_down: &RelPath, texts: impl IntoIterator<Item = Vec<u8>>) -> Vec<Outer> {
    texts.into_iter().map(|text| Outer { way_down: way_down.clone(), text }).collect()
}
