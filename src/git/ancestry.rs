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

    /// The commits within `depth` of `tips`, nearest first.
    pub(crate) fn commits_near(&self, tips: &[Digest], depth: u32) -> Result<Vec<Digest>> {
        self.window(&self.commits_among(tips), depth, &HashSet::new())
    }

    /// The commits that `objects` are, or are tags of.
    pub(super) fn commits_among(&self, objects: &[Digest]) -> BTreeSet<Digest> {
        let targets = objects.iter().filter_map(|id| Some(self.peel(*id).ok()?.1));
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

    /// Writes `commit` with another tree and other parents. Its people, times and message stay; a signature cannot.
    pub(crate) fn recommit(&self, commit: Digest, tree: Digest, parents: &[Digest]) -> Result<Digest> {
        let bytes = self.read(commit)?;
        let (header, message) = bytes.split_once_str("\n\n").unwrap_or((&bytes, b""));
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let mut text = format!("tree {tree}\n{parents}").into_bytes();
        let stays = |line: &&[u8]| ["author ", "committer ", "encoding "].iter().any(|name| line.starts_with_str(name));
        for line in header.lines().filter(stays) {
            text.extend([line, b"\n"].concat());
        }
        text.extend([b"\n", message].concat());
        self.write(git2::ObjectType::Commit, &text)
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

    /// Tells the merge, rebase or the like that is under way from any other. It holds through all of its steps.
    pub(crate) fn operation(&self) -> Option<Digest> {
        if !self.is_busy() {
            return None;
        }
        let marks = ["rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
        let Some(mark) = marks.iter().map(|mark| self.git_dir().join(mark)).find(|mark| mark.exists()) else {
            return self.picked_in_reftable().map(|commit| Digest::of(commit.as_bytes()));
        };
        let mut facts = crate::disk::identity(&mark).unwrap_or_default().into_bytes();
        for file in [mark.join("orig-head"), mark.join("onto"), mark.join("head"), mark] {
            facts.extend(super::outside::read_small(&file));
        }
        Some(Digest::of(&facts))
    }
}
