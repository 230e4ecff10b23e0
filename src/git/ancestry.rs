//! Which commits a set of refs leads to, and where a commit came from.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;

use super::Repo;
use crate::error::Result;
use crate::tree::Digest;

/// What a rewrite of a commit carries over.
pub(crate) struct Authorship {
    /// The author's name, address and time.
    pub(crate) author: Vec<u8>,
    pub(crate) subject: Vec<u8>,
    /// Whether it was committed at another time than it was written, as an amended or rebased commit is.
    pub(crate) is_recommitted: bool,
    pub(crate) first_parent: Option<Digest>,
}

impl Repo {
    /// The commits that `tips` lead to and `others` do not, roughly newest first. `others` may be any objects.
    pub(crate) fn commits_beyond(&self, tips: &[Digest], others: &[Digest]) -> Result<Vec<Digest>> {
        let tips = self.commits_among(tips);
        let shallow = self.shallow();
        if !shallow.is_empty() {
            let known = self.history_of(others.iter().copied(), &shallow)?;
            return self.commits_from(tips, &shallow, |id| known.contains(&id) || !self.has(id));
        }
        self.backend.commits_beyond(&Vec::from_iter(tips), &Vec::from_iter(self.commits_among(others)))
    }

    /// Those of `ids` that neither `HEAD` nor a ref outside `refs/copyback/` leads to, or that cannot be judged.
    pub(crate) fn unreachable_by_user(&self, mut ids: BTreeSet<Digest>) -> Result<BTreeSet<Digest>> {
        if ids.is_empty() {
            return Ok(ids);
        }
        let tips: Vec<_> = self.user_refs()?.into_values().chain(self.head()?.commit).collect();
        for tip in &tips {
            ids.remove(tip);
        }
        let commits: Vec<_> = ids.iter().copied().filter(|id| self.is_commit(*id)).collect();
        if commits.is_empty() {
            return Ok(ids);
        }
        match self.commits_beyond(&commits, &tips) {
            Ok(beyond) => {
                let beyond = HashSet::<_>::from_iter(beyond);
                ids.retain(|id| beyond.contains(id) || commits.binary_search(id).is_err());
            }
            // One damaged history spoils the walk of all, and another ref may lead there all the same.
            Err(_) => ids.retain(|id| !tips.iter().any(|tip| self.contains(*tip, *id))),
        }
        Ok(ids)
    }

    /// Whether `HEAD` or a ref outside `refs/copyback/` leads to `id`.
    pub(crate) fn is_reachable_by_user(&self, id: Digest) -> Result<bool> {
        Ok(self.unreachable_by_user(BTreeSet::from([id]))?.is_empty())
    }

    /// The commits within `depth` of `tips`, nearest first.
    pub(crate) fn commits_near(&self, tips: &[Digest], depth: u32) -> Result<Vec<Digest>> {
        self.window(&self.commits_among(tips), depth, &HashSet::new())
    }

    /// The commits that `objects` are, or are tags of.
    pub(super) fn commits_among(&self, objects: &[Digest]) -> BTreeSet<Digest> {
        let targets = BTreeSet::from_iter(objects).into_iter().filter_map(|id| Some(self.peel(*id).ok()?.1));
        targets.filter(|id| self.is_commit(*id)).collect()
    }

    /// What HEAD, the stashes and the refs outside `refs/copyback/` point to, but for those that are `excepted`.
    pub(crate) fn user_tips(&self, excepted: impl Fn(&[u8]) -> bool) -> Result<Vec<Digest>> {
        let state = self.state()?;
        let mut tips = Vec::new();
        if state.head.branch.is_none() && !excepted(b"HEAD") {
            tips.extend(state.head.commit);
        }
        for (name, id) in state.refs {
            if !excepted(name.as_str().as_bytes()) {
                tips.push(id);
            }
        }
        Ok(tips)
    }

    pub(crate) fn authorship(&self, commit: Digest) -> Result<Authorship> {
        let bytes = self.read(commit)?;
        let (header, message) = bytes.split_once_str("\n\n").unwrap_or((&bytes, b""));
        let field = |name: &[u8]| header.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let seconds = |name| field(name).rsplit_str(" ").nth(1);
        Ok(Authorship {
            author: field(b"author ").into(),
            subject: message.lines().next().unwrap_or_default().into(),
            is_recommitted: seconds(b"author ") != seconds(b"committer "),
            first_parent: Digest::from_hex(field(b"parent ")).filter(|parent| self.has(*parent)),
        })
    }
}
