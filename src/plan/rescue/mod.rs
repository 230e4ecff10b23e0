//! Finding the host's work that a plan removes, and of which nothing else keeps a copy.

mod commits;
mod files;
mod lineage;
mod lines;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;

use super::integrate::RepoPlan;
use super::{Contents, Planning};
use crate::apply::{RefTarget, RepoEdit};
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::Repo;
use crate::merge::{Plan, Sides};
use crate::report::{Warning, WarningKind, count};
use crate::store::rescued::{RescuedCommits, RescuedFile};
use crate::store::{RunId, ensure_room};
use crate::tree::{Blob, Digest, Entry, RelPath};

/// The host's work that must be stored before a plan is applied.
#[derive(Default)]
pub(crate) struct Rescue {
    files: Vec<RescuedFile>,
    commits: Vec<RescuedCommits>,
}

impl Rescue {
    fn is_empty(&self) -> bool {
        self.files.is_empty() && self.commits.is_empty()
    }

    /// The words fit a plan that is only shown as well as one that was applied.
    pub(super) fn warning(&self, run: &RunId) -> Option<Warning> {
        let mut lost = Vec::new();
        if let Some(first) = self.files.first() {
            let others = self.files.len() as u64 - 1;
            let more = if others > 0 { format!(" and {}", count(others, "more file")) } else { String::new() };
            lost.push(format!("your uncommitted work in {}{more}", first.path));
        }
        if !self.commits.is_empty() {
            let number = self.commits.iter().map(|commits| commits.count).sum();
            lost.push(format!("{} that no branch leads to any more", count(number, "commit")));
        }
        let message = format!(
            "The sandbox removed {}. The restore keeps a copy, which `copyback rescued {run} --to DIR` gives back.",
            lost.join(", and ")
        );
        (!self.is_empty()).then_some(Warning { kind: WarningKind::HostWorkRescued, message })
    }
}

impl Planning<'_> {
    pub(super) fn find_rescue(
        &self,
        plan: &Plan,
        repos: &BTreeMap<RelPath, RepoPlan>,
        sides: &dyn Sides,
        contents: &Contents,
    ) -> Result<Rescue> {
        let mut rescue = Rescue { files: files::removed(self, plan, repos, sides, contents)?, commits: Vec::new() };
        for (folder, RepoPlan { edit, .. }) in repos {
            if let Some(repo) = contents.repos.get(folder) {
                let limits = &self.record.settings.limits;
                rescue.commits.extend(commits::dropped(repo, edit, &self.own_drafts(repo), contents, limits)?);
            }
        }
        Ok(rescue)
    }

    /// The commits in which earlier turns landed the sandbox's uncommitted work. This run wrote all that they hold.
    fn own_drafts(&self, repo: &Repo) -> Vec<Digest> {
        let landings = self.baseline.details.turns.on_branches.iter();
        let drafts =
            landings.filter(|it| repo.parents(it.work).is_ok_and(|parents| parents == it.sandbox_tip.as_slice()));
        drafts.map(|landing| landing.work).collect()
    }

    /// Makes the rescued work durable, apart from the run's own data.
    pub(crate) fn store_rescue(&self, rescue: &Rescue, contents: &Contents) -> Result<()> {
        if rescue.is_empty() {
            return Ok(());
        }
        let store = &self.dir.store;
        ensure_room(store.home(), rescue.files.iter().map(|file| file.size).sum(), &self.record.settings.limits)?;
        store.rescued(&self.record.id).add(self.record, &rescue.files, &rescue.commits, |file, pack| {
            let mut blob = self.open_rescued(file, contents)?;
            if pack.add(blob.size, &mut blob.bytes)? == file.entry.content() {
                return Ok(());
            }
            Err(Error::new(Reason::HostChanged, format!("{} was edited while it was being restored", file.path)))
        })
    }

    /// A version that was only staged is in the repository. Any other is streamed from the workspace.
    fn open_rescued(&self, file: &RescuedFile, contents: &Contents) -> Result<Blob<'static>> {
        let digest = file.entry.to_git().1;
        if matches!(file.entry, Entry::File(..)) && contents.in_repository(digest).is_none() {
            let (opened, stat) = self.root.open(&file.path).doing("read", file.path.as_path())?;
            return Ok(Blob { size: stat.size, bytes: Box::new(opened) });
        }
        let bytes = contents.read(&file.path, digest, u64::MAX)?.unwrap_or_default();
        Ok(Blob { size: bytes.len() as u64, bytes: Box::new(Cursor::new(bytes)) })
    }
}

fn commit_of(target: Option<&RefTarget>) -> Option<Digest> {
    match target? {
        RefTarget::Commit(id) => Some(*id),
        RefTarget::Branch(_) => None,
    }
}

/// What the refs of `edit` point to afterwards, sorted.
fn new_tips(edit: &RepoEdit) -> Vec<Digest> {
    let tips = edit.refs.iter().filter_map(|moved| commit_of(moved.new.as_ref()));
    BTreeSet::from_iter(tips).into_iter().collect()
}

/// What all refs point to once `edit` is applied.
fn staying_tips(repo: &Repo, edit: &RepoEdit) -> Result<Vec<Digest>> {
    let edited: BTreeSet<_> = edit.refs.iter().map(|moved| &moved.name[..]).collect();
    let mut tips = repo.user_tips(|name| edited.contains(name))?;
    tips.extend(new_tips(edit));
    Ok(tips)
}
