//! From a sandbox's bundle to checked objects in quarantine.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use super::bundle::{BundleHeader, read_header};
use super::pack::check_pack;
use super::{Ask, Intake, Source, Want};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::git::{Export, Found, Inspection, Promised, RefName, Repo, RepoState, Staged, Wanted, Worktree};
use crate::merge::file;
use crate::store::{PackWriter, RepoResult, Saved, ensure_room};
use crate::tree::{Digest, Entry, ObjectFormat, RelPath, SkipReason, printable};

/// How many files of the same size an LFS object is compared with.
const MOST_LFS_GUESSES: usize = 64;

/// What a repository means for the scope of its files.
#[derive(Default)]
pub(super) struct RepoScope {
    pub(super) committed: Vec<RelPath>,
    pub(super) exclude: Option<Vec<u8>>,
    /// The linked worktrees, whose files stay behind.
    pub(super) worktrees: Vec<RelPath>,
    /// As in [`Found`], to be judged once every repository is known.
    pub(super) modules: Vec<(RelPath, Digest)>,
    /// As in [`Found`], to be judged once the working files are known.
    pub(super) staged: Vec<Staged>,
}

impl Intake<'_> {
    fn staged(&self, path: &RelPath) -> Option<&RepoState> {
        self.baseline.details.repos.get(path).map(|repo| &repo.state)
    }

    pub(super) fn wanted(&self, path: &RelPath) -> Wanted {
        let host = Repo::open_in(self.workspace, path).ok().flatten();
        let tips = self.staged(path).map(RepoState::tips).unwrap_or_default();
        let have = tips.into_iter().filter(|tip| host.as_ref().is_some_and(|host| host.has(*tip))).collect();
        Wanted { known: self.staged(path).cloned(), have }
    }

    /// The caller's own bundle. It does not carry the shallow boundary, which is therefore the staged one.
    pub(super) fn given(&self, bundle: &Path) -> Export {
        let shallow = self.staged(&RelPath::ROOT).map(|state| state.shallow.clone()).unwrap_or_default();
        Export::Found(Box::new(Found { bundle: Some(bundle.into()), shallow, ..Found::default() }))
    }

    pub(super) fn import(
        &self,
        path: &RelPath,
        export: Export,
        source: &mut dyn Source,
        saved: &mut Saved,
    ) -> Result<RepoScope> {
        // A subfolder of a repository takes files only.
        let outer = self.baseline.details.rules.outer.get(path);
        let is_subfolder = outer.is_some_and(|outer| outer.iter().any(|rules| !rules.way_down.is_root()));
        let reason = match export {
            Export::Found(found) if !is_subfolder => return self.import_found(path, *found, source, saved),
            Export::Missing => SkipReason::RepositoryRemoved,
            Export::Hollow if self.staged(path).is_none() => SkipReason::ReservedName,
            // Only the repository that it belongs to can show that it is clean.
            Export::Worktree if self.baseline.tree.entry(path) != Some(Entry::Dir) => {
                saved.left_out.entry(path.clone()).or_insert(SkipReason::UncommittedWorktree);
                return Ok(RepoScope { worktrees: vec![path.clone()], ..RepoScope::default() });
            }
            _ => SkipReason::CommitsNotRestored,
        };
        saved.left_out.insert(path.join(".git"), reason);
        Ok(RepoScope::default())
    }

    fn import_found(
        &self,
        path: &RelPath,
        found: Found,
        source: &mut dyn Source,
        saved: &mut Saved,
    ) -> Result<RepoScope> {
        let is_given = path.is_root() && self.bundle.is_some();
        let outcome = match self.check(path, &found, is_given, saved) {
            Err(error) if error.reason() == Reason::MissingPrerequisite && !is_given => {
                match self.export_whole(path, source)? {
                    Some(Export::Found(whole)) => self.check(path, &whole, false, saved),
                    _ => Err(error),
                }
            }
            outcome => outcome,
        };
        if outcome.as_ref().is_err_and(|error| is_out_of_reach(error, &found, self.staged(path))) && !is_given {
            saved.left_out.insert(path.join(".git"), SkipReason::CommitsNotRestored);
            return Ok(RepoScope::default());
        }
        let committed = outcome.map_err(|error| error.at(Step::GitImport))?;
        note_omissions(&found, saved);
        let worktrees = found.worktrees.into_keys().collect();
        let exclude = (!is_given).then_some(found.exclude);
        Ok(RepoScope { committed, exclude, worktrees, modules: found.modules, staged: found.staged })
    }

    /// Asks for the repository again, as if the host had none of its commits.
    fn export_whole(&self, path: &RelPath, source: &mut dyn Source) -> Result<Option<Export>> {
        let wanted = Wanted { have: Default::default(), ..self.wanted(path) };
        let ask = Ask { repos: vec![(path.clone(), wanted)], ..Ask::default() };
        Ok(source.explore(&ask)?.repos.remove(path))
    }

    /// Notes each submodule's Git folder that has a tip which neither came back nor is the host's.
    pub(super) fn note_stranded_modules(&self, modules: Vec<(RelPath, Digest)>, saved: &mut Saved) {
        if modules.is_empty() {
            return;
        }
        let staged = self.baseline.details.repos.values().map(|repo| &repo.state);
        let states = saved.repos.iter().map(|repo| &repo.state).chain(staged);
        let known: BTreeSet<_> = states.flat_map(RepoState::tips).collect();
        let mut unknown = BTreeMap::<_, BTreeSet<_>>::new();
        for (git_dir, tip) in modules.into_iter().filter(|(_, tip)| !known.contains(tip)) {
            unknown.entry(git_dir).or_default().insert(tip);
        }
        for (git_dir, tips) in unknown {
            let on_host = Repo::open_git_folder(self.workspace, &git_dir);
            if !on_host.is_some_and(|repo| repo.unreachable_by_user(tips).is_ok_and(|left| left.is_empty())) {
                saved.left_out.insert(git_dir, SkipReason::LeftInGitFolder);
            }
        }
    }

    /// Checks one repository's export and adds it to `saved`. Gives the paths that its new commits add.
    fn check(&self, path: &RelPath, found: &Found, is_given: bool, saved: &mut Saved) -> Result<Vec<RelPath>> {
        let staged = self.staged(path).cloned().unwrap_or_default();
        let mut result = RepoResult { path: path.clone(), state: staged.clone(), ..RepoResult::default() };
        result.has_reftable = found.has_reftable;
        result.sparse = found.sparse.clone();
        result.state.head.branch = found.branch.clone();
        set_unbundled_state(&mut result.state, found);
        let Some(bundle) = &found.bundle else {
            saved.repos.push(result);
            return Ok(Vec::new());
        };
        let unopened = |error| {
            Error::io(format_args!("open the bundle {}", printable(bundle.as_os_str().as_encoded_bytes())), error)
        };
        let (bundle, _) = &self.rereadable(bundle, "the bundle", unopened)?;
        let mut input = BufReader::with_capacity(1 << 16, File::open(bundle).doing("open the bundle", bundle)?);
        let header = read_header(&mut input, self.limits)?;
        let pack_start = input.stream_position().doing("read", bundle)?;
        let check = || {
            check_pack(BufReader::with_capacity(1 << 16, self.control.reading(&mut input)), header.format, self.limits)
        };
        let pack = self.control.waiting_on("the bundle", self.idle, check)?;
        result.state = if is_given { guess_state(&header, &staged) } else { state_of(&header, found) };
        set_unbundled_state(&mut result.state, found);

        let name = format!("git-{}", crate::control::random_name(8));
        let on_host = Repo::open_in(self.workspace, path)?;
        let promised = if on_host.is_none() && found.is_partial { Promised::Anything } else { Promised::AsStaged };
        let repo = match on_host {
            Some(repo) => repo,
            None => Repo::create(&self.scratch.path().join(&name), header.format)?,
        };
        if repo.object_format() != header.format {
            leave_out_other_format(path, header.format, is_given, saved)?;
            return Ok(Vec::new());
        }
        result.format = header.format;
        let repo = repo.watched(self.control);
        header.prerequisites.iter().try_for_each(|id| repo.require(*id))?;
        if pack.objects > 0 {
            let size = input.stream_position().and_then(|size| input.seek(SeekFrom::Start(pack_start)).map(|_| size));
            ensure_room(&self.folder(), size.doing("read", bundle)?, self.limits)?;
            let quarantine = self.folder().join(&name);
            result.inspection =
                repo.receive(&mut input, &quarantine, &result.state.shallow, &staged, promised).inspect_err(|_| {
                    let _ = std::fs::remove_dir_all(&quarantine);
                })?;
            result.objects = Some(name);
        }
        if has_lost_its_commits(&result.state, &staged) {
            saved.left_out.insert(path.join(".git"), SkipReason::CommitsNotRestored);
        }
        check_tips(&repo, &result.state, &staged, &mut result.inspection)?;
        let committed = self.committed_files(&repo, &result, &staged)?;
        saved.repos.push(result);
        Ok(committed)
    }

    /// The workspace's paths of the files that the checked-out commit adds or changes, against the staged one.
    fn committed_files(&self, repo: &Repo, result: &RepoResult, staged: &RepoState) -> Result<Vec<RelPath>> {
        let before = staged.head.commit.filter(|commit| repo.has(*commit));
        let after = result.state.head.commit.filter(|commit| repo.has(*commit));
        let changes = repo.diff(repo.tree_of(before)?, repo.tree_of(after)?, self.limits);
        let changes = changes.map_err(|error| repo.as_missing_prerequisite(error))?;
        self.control.check()?;
        let files = changes.iter().filter(|change| file(change.new).is_some());
        Ok(files.map(|change| result.path.join(&change.path)).collect())
    }

    /// Takes the LFS content that new commits point to and the host lacks. Its hash is checked when it is stored.
    pub(super) fn fetch_lfs(&self, source: &mut dyn Source, saved: &mut Saved, pack: &mut PackWriter) -> Result<()> {
        for repo in saved.repos.iter_mut().filter(|repo| !repo.inspection.lfs.is_empty()) {
            let host = Repo::open_in(self.workspace, &repo.path)?;
            let lacks = |pointer: &&_| host.as_ref().is_none_or(|host| !host.lfs_file(pointer).is_file());
            let pointers: Vec<_> = repo.inspection.lfs.iter().filter(lacks).copied().collect();
            let place = |pointer: &crate::git::lfs::Pointer| repo.path.join(".git").join(pointer.path());
            // Most of it has just come as working files.
            let mut by_size: HashMap<_, Vec<_>> = HashMap::new();
            for (content, size) in pack.sizes() {
                by_size.entry(size).or_default().push(content);
            }
            let want = |pointer: &crate::git::lfs::Pointer| Want {
                guesses: by_size.get(&pointer.size).into_iter().flatten().take(MOST_LFS_GUESSES).copied().collect(),
                ..Want::new(place(pointer), None)
            };
            let wanted: Vec<_> = pointers.iter().map(want).collect();
            if !wanted.is_empty() {
                let fetched = source.fetch(&wanted, pack)?.into_iter().map(|outcome| outcome.ok()?.content());
                repo.lfs = pointers.into_iter().zip(fetched).filter_map(|(pointer, id)| Some((pointer, id?))).collect();
            }
        }
        Ok(())
    }
}

/// Commits cannot enter a repository whose ids are of another format, as after a `git init` anew in the sandbox.
fn leave_out_other_format(path: &RelPath, format: ObjectFormat, is_given: bool, saved: &mut Saved) -> Result<()> {
    if is_given {
        let cause = format!("the bundle has {} ids, and the workspace's repository has not", format.name());
        return Err(Error::new(Reason::BadBundle, format!("{cause}; make it from the staged repository")));
    }
    saved.left_out.insert(path.join(".git"), SkipReason::CommitsNotRestored);
    Ok(())
}

/// Whether commits cannot come back however often we try: they need objects that only a remote has, or they are
/// in a new repository that the host has no Git for.
fn is_out_of_reach(error: &Error, found: &Found, staged: Option<&RepoState>) -> bool {
    match error.reason() {
        Reason::MissingPrerequisite => found.is_partial,
        Reason::UnsupportedRepository => staged.is_none(),
        _ => false,
    }
}

/// Whether the staged branch has lost all its commits, which means that the refs are damaged or were made anew.
fn has_lost_its_commits(state: &RepoState, staged: &RepoState) -> bool {
    let is_no_orphan_branch = state.refs.is_empty() || state.head.branch == staged.head.branch;
    staged.head.commit.is_some() && state.head.commit.is_none() && is_no_orphan_branch
}

fn note_omissions(found: &Found, saved: &mut Saved) {
    for (path, worktree) in &found.worktrees {
        let reason = match worktree {
            Worktree::Clean => SkipReason::LinkedWorktree,
            Worktree::Unproved => SkipReason::UncommittedWorktree,
        };
        saved.left_out.insert(path.clone(), reason);
    }
    for path in &found.left_behind {
        // A `.git` that is left out whole stands for its parts.
        if !path.ancestors().any(|folder| saved.left_out.contains_key(&folder)) {
            saved.left_out.insert(path.clone(), SkipReason::LeftInGitFolder);
        }
    }
}

/// Sets the parts of `state` that no bundle carries.
fn set_unbundled_state(state: &mut RepoState, found: &Found) {
    state.is_mid_operation = found.is_mid_operation;
    let is_folder = |path: &&RelPath| path.names().all(|name| name != b".git");
    state.worktrees = found.worktrees.keys().filter(is_folder).cloned().collect();
}

/// Every ref that moved must name an object that is here, and a branch must name a commit.
fn check_tips(repo: &Repo, state: &RepoState, staged: &RepoState, inspection: &mut Inspection) -> Result<()> {
    let moved = state.refs.iter().filter(|(name, id)| staged.refs.get(*name) != Some(id));
    let head = state.head.commit.filter(|commit| staged.head.commit != Some(*commit));
    for (is_branch, id) in moved.map(|(name, id)| (name.branch().is_some(), *id)).chain(head.map(|id| (true, id))) {
        repo.require(id)?;
        if is_branch && !repo.is_commit(id) {
            return Err(Error::new(
                Reason::BadBundle,
                format!("a branch of the sandbox names {id}, which is no commit"),
            ));
        }
        if repo.is_commit(id) && !inspection.commits.contains(&id) {
            inspection.prerequisites.insert(id);
        }
    }
    Ok(())
}

fn state_of(header: &BundleHeader, found: &Found) -> RepoState {
    let mut state = RepoState { shallow: found.shallow.clone(), ..RepoState::default() };
    state.head.branch = found.branch.clone();
    for (name, id) in &header.refs {
        match &name[..] {
            b"HEAD" => state.head.commit = Some(*id),
            name if name.starts_with(b"refs/") => {
                state.refs.insert(RefName::carrying(name, *id), *id);
            }
            // `git bundle create --all` lists the heads of linked worktrees too.
            _ => state.add_detached(*id),
        }
    }
    state
}

/// A bundle may list only some refs, and does not say which branch is checked out. The staged one is the best guess.
fn guess_state(header: &BundleHeader, staged: &RepoState) -> RepoState {
    let listed = state_of(header, &Found::default());
    let branches: Vec<_> = listed.refs.iter().filter(|(name, _)| name.branch().is_some()).collect();
    let at_head = |id| listed.head.commit.is_none_or(|head| head == id);
    let mut fitting = branches.iter().filter(|(_, id)| at_head(**id)).map(|(name, _)| *name);
    let same = fitting.clone().find(|name| Some(*name) == staged.head.branch.as_ref());
    let branch = match (same, listed.head.commit) {
        (Some(same), _) => Some(same.clone()),
        (None, None) if branches.len() != 1 => staged.head.branch.clone(),
        (None, _) => {
            fitting.next().cloned().or(staged.head.branch.clone().filter(|name| !listed.refs.contains_key(name)))
        }
    };
    let mut state = staged.clone();
    state.refs.extend(listed.refs.clone());
    state.refs.extend(branch.clone().zip(listed.head.commit));
    state.head.commit = listed.head.commit.or_else(|| state.refs.get(branch.as_ref()?).copied()).or(staged.head.commit);
    state.head.branch = branch;
    state
}
