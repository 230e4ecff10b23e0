//! Finding the linked worktrees of a local sandbox's repository, and judging whether they hold uncommitted work.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::folder::{Folder, LocalSandbox, Stored, resolve};
use super::reflog::add_abandoned;
use super::refs::{Refs, add_operation_tips, has_operation_files};
use super::{Found, Worktree};
use crate::disk::{Disk, Root};
use crate::error::{IoContext, Result};
use crate::git::index::{Index, IndexEntry, State};
use crate::git::{Head, Repo, RepoState};
use crate::scan::{self, Outer, RuleTexts, Rules, Tracked};
use crate::tree::{Entry, RelPath, Time};

/// A larger file is not read to compare its lines.
const LARGEST_TEXT: u64 = 16 << 20;

/// One repository's linked worktrees.
pub(super) struct Worktrees<'a> {
    pub(super) sandbox: &'a LocalSandbox<'a>,
    /// The repository's own working folder.
    pub(super) work_dir: &'a RelPath,
    pub(super) stored: &'a Stored<'a>,
    pub(super) refs: &'a Refs,
    pub(super) repo: &'a Repo,
}

/// What a submodule that is checked out means for the folder around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Submodules {
    /// Nobody looks into it, so the folder is not known to be clean.
    Unseen,
    JudgedApart,
}

impl Worktrees<'_> {
    /// Adds each worktree's commits to `state`, and the verdict on its files to `found`.
    pub(super) fn read(&self, state: &mut RepoState, found: &mut Found) -> io::Result<()> {
        for (path, _) in self.stored.git_dir.child("worktrees").entries()? {
            let record = self.sandbox.folder(path);
            let own_refs = Refs::read(self.sandbox, self.stored, &record).ok();
            let is_mid_operation =
                own_refs.as_ref().map_or_else(|| has_operation_files(&record), |refs| refs.is_mid_operation(&record));
            found.is_mid_operation |= is_mid_operation;
            let head = own_refs.and_then(|refs| self.add_tips(&record, refs, state).ok()).filter(|_| !is_mid_operation);
            let is_clean = |root: &Root| {
                let judge = |head| self.is_clean(&record, head, root, &found.exclude, Submodules::Unseen);
                head.as_ref().is_some_and(|head| judge(head).unwrap_or(false))
            };
            // A worktree that has no path in the sandbox goes by that of its record.
            let stand_in = self.work_dir.join(".git/worktrees").join(record.path.name());
            let places = self.locate(&record);
            let mut verdicts: Vec<_> = places
                .iter()
                .map(|place| {
                    let path = self.sandbox.inside(place).filter(|path| !path.is_root());
                    (path.unwrap_or(stand_in.clone()), open_unlinked(place).is_some_and(|root| is_clean(&root)))
                })
                .collect();
            if places.is_empty() && head.is_none() {
                verdicts.push((stand_in, false));
            }
            for (path, is_clean) in verdicts {
                found.worktrees.insert(path, if is_clean { Worktree::Clean } else { Worktree::Unproved });
            }
        }
        Ok(())
    }

    fn add_tips(&self, record: &Folder, own_refs: Refs, state: &mut RepoState) -> io::Result<Head> {
        add_operation_tips(record, &own_refs, self.repo, state)?;
        let head = self.refs.head(&own_refs.text(record, "HEAD")?)?;
        for id in own_refs.direct.into_values().chain(head.commit) {
            if !self.repo.has(id) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            state.add_detached(id);
        }
        add_abandoned(record, self.repo, state)?;
        Ok(head)
    }

    /// The folders that belong to the worktree. There is none if it was deleted.
    fn locate(&self, record: &Folder) -> Vec<PathBuf> {
        let ending = [b"/worktrees/", record.path.name()].concat();
        let points_back = |folder: Folder| folder.git_file().is_some_and(|target| target.ends_with(&ending));
        let mut place = self.sandbox.resolve(&record.path, record.read("gitdir").unwrap_or_default().trim_ascii());
        place.pop();
        let is_there = match self.sandbox.inside(&place) {
            Some(path) => points_back(self.sandbox.folder(path)),
            None => self.is_named_by(record, &place),
        };
        if is_there {
            return vec![place];
        }
        self.search(points_back)
    }

    /// Outside the sandbox, only a folder whose `.git` names this very record is ever judged.
    fn is_named_by(&self, record: &Folder, place: &Path) -> bool {
        let Some(root) = open_unlinked(place) else { return false };
        let folder = Folder { root: &root, path: RelPath::ROOT, control: self.sandbox.control };
        let Some(written) = folder.git_file() else { return false };
        self.sandbox.inside(&resolve(place, &written)).as_ref() == Some(&record.path)
    }

    /// Finds a worktree that was moved, or was made where the sandbox has another path, as in a container.
    fn search(&self, points_back: impl Fn(Folder) -> bool) -> Vec<PathBuf> {
        let mut places = Vec::new();
        let mut waiting = vec![RelPath::ROOT];
        while let Some(folder) = waiting.pop() {
            for (path, stat) in self.sandbox.folder(folder.clone()).entries().unwrap_or_default() {
                if path.name() == b".git" {
                    let is_it = points_back(self.sandbox.folder(folder.clone()));
                    places.extend(is_it.then(|| self.sandbox.real_path.join(folder.as_path())));
                } else if stat.is_dir() {
                    waiting.push(path);
                }
            }
        }
        places
    }

    /// Whether the index and the files in `root` are those of `head`, apart from ignored ones.
    pub(super) fn is_clean(
        &self,
        record: &Folder,
        head: &Head,
        root: &Root,
        exclude: &[u8],
        submodules: Submodules,
    ) -> Result<bool> {
        let Some(written) = record.stat("index").doing("read", root.path())? else { return Ok(false) };
        let Ok(index) = Index::parse(record.read("index").doing("read", root.path())?, self.repo.object_format())
        else {
            return Ok(false);
        };
        if !self.repo.staged(&index, self.repo.tree_of(head.commit)?)?.is_empty() {
            return Ok(false);
        }
        let mut apart = Vec::new();
        for item in index.iter() {
            self.repo.check()?;
            if submodules == Submodules::JudgedApart && matches!(item.entry, Entry::Submodule(_)) {
                apart.extend(RelPath::new(item.path).ok());
            } else if !is_unchanged(root, &index, item, written.mtime).doing("read", root.path())? {
                return Ok(false);
            }
        }
        let mut rules = Rules::new(RuleTexts::default());
        rules.add_outer(RelPath::ROOT, vec![Outer { way_down: RelPath::ROOT, text: exclude.into() }]);
        let walk = scan::walk(root, &RelPath::ROOT, &mut rules, &mut NothingTracked, Some(self.sandbox.control))?;
        let is_tracked = |path: &RelPath| index.find(path).is_some() || apart.iter().any(|top| path.starts_with(top));
        let is_known = walk.entries.iter().all(|(path, stat)| stat.is_dir() || is_tracked(path));
        Ok(is_known && !walk.left_out.iter().any(|(_, reason)| reason.strands_work()))
    }
}

/// Whether the working file holds what the index does. No filter is applied, so a filtered file passes by its stat only.
pub(super) fn is_unchanged(root: &Root, index: &Index, item: IndexEntry, index_written: Time) -> io::Result<bool> {
    let Ok(path) = RelPath::new(item.path) else { return Ok(false) };
    let Some(stat) = root.stat(&path)? else { return Ok(item.state == State::SkipWorktree) };
    if item.state == State::Unmerged {
        return Ok(false);
    }
    if let Entry::Submodule(_) = item.entry {
        return Ok(root.list(&path)?.is_empty());
    }
    let has_stat = index.has_stat(&path, &stat);
    if has_stat && stat.mtime < index_written {
        return Ok(true);
    }
    Ok(root.holds(&path, &stat, item.entry)? || (has_stat && holds_with_crlf(root, &path, item.entry)?))
}

/// Whether the file is `entry` as Git checks it out with `eol=crlf`.
fn holds_with_crlf(root: &Root, path: &RelPath, entry: Entry) -> io::Result<bool> {
    let Entry::File(blob, _) = entry else { return Ok(false) };
    let mut bytes = Vec::new();
    root.open(path)?.0.take(LARGEST_TEXT).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64) < LARGEST_TEXT && blob.format().blob_id(&bytes.replace("\r\n", "\n")) == blob)
}

/// Opens a folder unless the way to it leads through a link.
pub(super) fn open_unlinked(path: &Path) -> Option<Root> {
    path.canonicalize().ok().filter(|real| real == path).and_then(|_| Disk::default().root(path).ok())
}

/// Makes a walk give all that is not ignored.
struct NothingTracked;

impl Tracked for NothingTracked {
    fn enter(&mut self, _: &RelPath) -> Result<Option<Vec<Outer>>> {
        Ok(None)
    }

    fn tracks(&self, _: &RelPath, _: bool) -> bool {
        false
    }

    fn is_private(&self, _: &RelPath) -> bool {
        false
    }
}
