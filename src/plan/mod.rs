//! From a saved result and the host as it is now to one transaction.

mod checkout;
mod contents;
mod files;
mod integrate;
mod refs;
mod summary;
mod trees;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::apply::RepoEdit;
use crate::choices::OutsideLinks;
use crate::disk::Root;
use crate::error::{Error, Reason, Result, Step};
use crate::git::{GitFile, GitFileContent, Repo};
use crate::merge::{self, ConflictKind, PathConflict, Plan, Policy, Sides};
use crate::store::{Baseline, RepoResult, RunDir, RunRecord, Saved, Summary};
use crate::tree::{Change, Entry, Mode, RelPath, SkipReason};
pub(crate) use contents::Contents;
pub(crate) use files::WorkingFiles;
use integrate::{Files, Integration, RepoPlan};
pub(crate) use summary::{describe, file_changes};

/// A saved result, opened beside the workspace that it is for.
pub(crate) struct Planning<'a> {
    pub(crate) dir: &'a RunDir,
    pub(crate) record: &'a RunRecord,
    pub(crate) root: &'a Root,
    pub(crate) baseline: &'a Baseline,
    pub(crate) saved: &'a Saved,
    /// Where the result's content and objects are.
    pub(crate) folder: &'a Path,
    pub(crate) scratch: &'a Path,
}

/// What a restore would do.
pub(crate) struct Planned {
    pub(crate) files: Plan,
    pub(crate) repos: BTreeMap<RelPath, RepoPlan>,
    /// Paths that keep their old baseline entry, and why.
    pub(crate) withheld: BTreeMap<RelPath, SkipReason>,
    pub(crate) summary: Summary,
    /// Whether a policy dropped content that is in no commit.
    pub(crate) overrode: bool,
}

impl Planned {
    pub(crate) fn edits(&self) -> Vec<RepoEdit> {
        self.repos
            .values()
            .map(|plan| plan.edit.clone())
            .filter(|edit| !edit.refs.is_empty() || !edit.index.is_empty())
            .collect()
    }

    /// Fails if a conflict is open.
    pub(crate) fn check(&self) -> Result<()> {
        let is_open = |clash: &&PathConflict| clash.policy == Policy::Hold;
        let in_files = self.files.conflicts.iter().find(is_open).map(|clash| (clash, Step::DirectoryMerge));
        let in_git = || {
            self.repos
                .values()
                .flat_map(|plan| &plan.conflicts)
                .find(is_open)
                .map(|clash| (clash, Step::GitIntegration))
        };
        in_files.or_else(in_git).map_or(Ok(()), |(clash, step)| {
            let message =
                format!("host and sandbox conflict at {} ({}); choose with --on-conflict", clash.path, clash.kind);
            Err(Error::new(Reason::Conflict, message).at(step))
        })
    }
}

impl<'a> Planning<'a> {
    /// Opens the host's repositories that the baseline or the result names, each with the result's objects in view.
    pub(crate) fn contents(&self) -> Result<Contents<'a>> {
        let mut repos = BTreeMap::new();
        let named: BTreeSet<_> =
            self.baseline.details.repos.keys().chain(self.saved.repos.iter().map(|repo| &repo.path)).collect();
        for path in named {
            repos.extend(Repo::open_in(self.root, path)?.map(|repo| (path.clone(), repo)));
        }
        for result in &self.saved.repos {
            if let (Some(repo), Some(objects)) = (repos.get(&result.path), &result.objects) {
                repo.borrow_objects(&self.folder.join(objects))?;
            }
        }
        Contents::new(
            self.dir,
            self.root,
            [self.folder.join(crate::intake::RESULT_BLOBS)],
            repos,
            &self.record.settings.limits,
        )
    }

    /// The result's changes that may land, and the paths that may not.
    pub(crate) fn admissible(&self, sides: &dyn Sides) -> Result<(Vec<Change>, BTreeMap<RelPath, SkipReason>)> {
        let settings = &self.record.settings;
        let mut withheld: BTreeMap<_, _> =
            settings.skipped()?.into_iter().map(|path| (path, SkipReason::Requested)).collect();
        withheld.retain(|skipped, _| self.saved.changes.iter().any(|change| change.path.starts_with(skipped)));
        let without = |withheld: &BTreeMap<RelPath, SkipReason>| -> Vec<_> {
            self.saved.changes.iter().filter(|change| !covers(withheld, &change.path)).cloned().collect()
        };
        let (changes, choice) = (without(&withheld), settings.outside_links.unwrap_or_default());
        if choice == OutsideLinks::Keep {
            return Ok((changes, withheld));
        }
        let escaping = merge::escaping_links(&changes, sides, self.root.path().as_os_str().as_encoded_bytes())?;
        match escaping.first() {
            None => Ok((changes, withheld)),
            Some(link) if choice == OutsideLinks::Refuse => Err(Error::new(
                Reason::OutsideLink,
                format!("the new link {link} leads out of the workspace; see --outside-links"),
            )),
            Some(_) => {
                withheld.extend(escaping.into_iter().map(|link| (link, SkipReason::OutsideLink)));
                Ok((without(&withheld), withheld))
            }
        }
    }

    /// Reads the host, and writes nothing there.
    pub(crate) fn plan(&self, contents: &Contents) -> Result<Planned> {
        let choices = self.record.settings.choices(&self.record.id)?;
        let sides = WorkingFiles::new(self.root, &self.baseline.tree, &self.baseline.details.rules, contents);
        let (mut changes, mut withheld) = self.admissible(&sides).map_err(|error| error.at(Step::DirectoryMerge))?;
        let (mut repos, mut strays, mut born) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut rebased = None;
        // Inner repositories come first: an outer one's merge may need their new commits.
        let mut results: Vec<_> = self.saved.repos.iter().filter(|result| !covers(&withheld, &result.path)).collect();
        results.sort_by(|a, b| b.path.cmp(&a.path));
        for result in results {
            let _span = tracing::debug_span!("git_integration").entered();
            let shipped = self.baseline.details.repos.get(&result.path);
            match contents.repos.get(&result.path) {
                Some(repo) => {
                    let integration = Integration {
                        planning: self,
                        repo,
                        result,
                        choices: &choices,
                        sides: &sides,
                        contents,
                        inner: &repos,
                    };
                    let plan = integration
                        .plan(&shipped.cloned().unwrap_or_default())
                        .map_err(|error| error.at(Step::GitIntegration))?;
                    match plan.files {
                        Files::All => Ok(()),
                        Files::UncommittedOnly => integration.keep_uncommitted(&mut changes).map(|p| strays.extend(p)),
                        Files::Since { staged, base } => {
                            let tree = rebased.get_or_insert_with(|| self.baseline.tree.clone());
                            integration.measure_from(staged, base, tree, &mut changes)
                        }
                    }
                    .and_then(|()| checkout::unlink_submodules(&plan.edit, &sides, &mut changes))
                    .map_err(|error| error.at(Step::GitIntegration))?;
                    withheld
                        .extend(plan.is_incomplete.then(|| (result.path.join(".git"), SkipReason::CommitsNotRestored)));
                    repos.insert(result.path.clone(), plan);
                }
                None if shipped.is_none() => {
                    changes
                        .extend(self.new_repository(result, contents).map_err(|error| error.at(Step::GitIntegration))?);
                    born.push(result);
                }
                None if shipped.is_some_and(|shipped| shipped.state.tips() == result.state.tips()) => {}
                None => _ = withheld.insert(result.path.join(".git"), SkipReason::CommitsNotRestored),
            }
        }
        let sides = rebased
            .as_ref()
            .map_or(sides, |tree| WorkingFiles::new(self.root, tree, &self.baseline.details.rules, contents));
        let files = tracing::debug_span!("directory_merge").in_scope(|| merge::plan(&changes, &sides, &choices));
        let mut files = files.map_err(|error| error.at(Step::DirectoryMerge))?;
        let stray =
            |path: RelPath| PathConflict { policy: choices.policy_for(&path), path, kind: ConflictKind::OtherBranch };
        files.conflicts.splice(0..0, strays.into_iter().map(stray));
        for result in &self.saved.repos {
            let missing = result.inspection.lfs.iter().filter(|pointer| !contents.has_lfs(result, pointer, self.saved));
            withheld.extend(
                missing.map(|pointer| (result.path.join(".git").join(pointer.path()), SkipReason::LfsObjectMissing)),
            );
        }
        let overrode = files.conflicts.iter().any(|clash| self.drops_uncommitted(clash, &sides, contents));
        let summary = summary::summarize(self.saved, &files, &repos, &born, &withheld);
        Ok(Planned { files, repos, withheld, summary, overrode })
    }

    /// Whether the side that a policy overrode had content at that path which no commit has.
    fn drops_uncommitted(&self, clash: &PathConflict, sides: &dyn Sides, contents: &Contents) -> bool {
        let sandbox = self
            .saved
            .changes
            .binary_search_by(|change| change.path.cmp(&clash.path))
            .map(|at| self.saved.changes[at].new);
        let loser = match clash.policy {
            Policy::Host => sandbox.ok().flatten(),
            Policy::Sandbox => sides.host(&clash.path).ok().flatten(),
            _ => return false,
        };
        let committed = |digest| {
            contents.repos.iter().any(|(folder, repo)| {
                let result = self.saved.repos.iter().find(|result| result.path == *folder);
                let tip = if clash.policy == Policy::Host {
                    result.and_then(|result| result.state.head.commit)
                } else {
                    repo.head().ok().and_then(|head| head.commit)
                };
                let path = clash.path.strip_prefix(folder);
                let found = repo
                    .tree_of(tip)
                    .ok()
                    .zip(path)
                    .and_then(|(tree, path)| trees::Lookup::new(repo, tree).entry(&path).ok());
                found.flatten().and_then(Entry::content) == Some(digest)
            })
        };
        !loser.and_then(Entry::content).is_some_and(committed)
    }

    /// A repository that the sandbox created arrives as files that we make: none of its own hooks or settings.
    fn new_repository(&self, result: &RepoResult, contents: &Contents) -> Result<Vec<Change>> {
        let repo = Repo::create(&self.scratch.join(format!("new-{}", crate::control::random_name(8))))?;
        let quarantine = result.objects.as_ref().map(|name| self.folder.join(name));
        quarantine.iter().try_for_each(|quarantine| repo.borrow_objects(quarantine))?;
        let mut files: Vec<GitFile> =
            repo.new_repository_files(&result.state, quarantine.as_deref(), &self.record.settings.limits)?;
        let mut entries = BTreeMap::from([(RelPath::ROOT, Entry::Dir)]);
        for pointer in &result.inspection.lfs {
            if let Some(digest) = contents.lfs_content(result, pointer, self.saved) {
                entries.insert(pointer.path(), Entry::File(digest, Mode::Plain));
                files.extend(pointer.path().ancestors().map(|folder| (folder, GitFileContent::Folder)));
            }
        }
        for (path, source) in files {
            let digest = match source {
                GitFileContent::Folder => None,
                GitFileContent::Bytes(bytes) => Some(contents.keep(bytes)),
                GitFileContent::File(file) => Some(contents.keep_file(file)?),
            };
            entries.insert(path, digest.map_or(Entry::Dir, |digest| Entry::File(digest, Mode::Plain)));
        }
        let git_dir = result.path.join(".git");
        Ok(entries
            .into_iter()
            .map(|(path, entry)| Change { path: git_dir.join(path), old: None, new: Some(entry) })
            .collect())
    }
}

/// Whether `path` is one of `paths`, or lies below one.
pub(crate) fn covers<T>(paths: &BTreeMap<RelPath, T>, path: &RelPath) -> bool {
    let is_listed = |path: &RelPath| paths.contains_key(path);
    !paths.is_empty()
        && (is_listed(path) || is_listed(&RelPath::ROOT) || path.ancestors().any(|folder| is_listed(&folder)))
}
