//! Reading and writing single objects, and walking commits.

use std::collections::{BTreeSet, HashSet};

use git2::ObjectType;

use super::{GitContext, Repo};
use crate::error::{Error, Reason, Result};
use crate::tree::Digest;

/// The links of a commit, as written: a shallow boundary does not hide its parents here.
pub(super) struct Commit {
    pub(super) tree: Digest,
    pub(super) parents: Vec<Digest>,
}

impl Commit {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.split(|&b| b == b'\n');
        let tree = Digest::from_hex(lines.next()?.strip_prefix(b"tree ")?)?;
        let parents = lines.map_while(|line| line.strip_prefix(b"parent ")).map(Digest::from_hex);
        Some(Self { tree, parents: parents.collect::<Option<_>>()? })
    }
}

/// The object that an annotated tag names.
pub(super) fn tag_target(bytes: &[u8]) -> Option<Digest> {
    Digest::from_hex(bytes.strip_prefix(b"object ")?.split(|&b| b == b'\n').next()?)
}

pub(super) fn malformed(id: Digest) -> Error {
    Error::new(Reason::Git, format!("the Git object {id} is malformed"))
}

/// The present time and the local zone, as a commit or a reflog has them.
pub(crate) fn timestamp() -> Result<String> {
    let now = git2::Signature::now("any", "any").git("read the time")?.when();
    let offset = now.offset_minutes().abs();
    Ok(format!("{} {}{:02}{:02}", now.seconds(), now.sign(), offset / 60, offset % 60))
}

impl Repo {
    pub(crate) fn has(&self, id: Digest) -> bool {
        self.beat();
        self.backend.has(id)
    }

    pub(super) fn header(&self, id: Digest) -> Option<(u64, ObjectType)> {
        self.beat();
        self.backend.header(id)
    }

    pub(crate) fn is_commit(&self, id: Digest) -> bool {
        matches!(self.header(id), Some((_, ObjectType::Commit)))
    }

    pub(crate) fn blob_size(&self, id: Digest) -> Option<u64> {
        self.header(id).filter(|(_, kind)| *kind == ObjectType::Blob).map(|(size, _)| size)
    }

    /// A blob's bytes; `None` if it is absent or larger than `cap`.
    pub(crate) fn blob(&self, id: Digest, cap: u64) -> Result<Option<Vec<u8>>> {
        self.blob_size(id).filter(|size| *size <= cap).map(|_| self.read(id)).transpose()
    }

    pub(super) fn read(&self, id: Digest) -> Result<Vec<u8>> {
        self.check()?;
        match self.backend.read(id) {
            Err(error) if error.reason() == Reason::Git && self.is_left_out(id) => Err(self.not_fetched(id)),
            outcome => Ok(outcome?.1),
        }
    }

    pub(super) fn write(&self, kind: ObjectType, bytes: &[u8]) -> Result<Digest> {
        self.backend.write(kind, bytes)
    }

    pub(crate) fn write_blob(&self, bytes: &[u8]) -> Result<Digest> {
        self.write(ObjectType::Blob, bytes)
    }

    pub(super) fn commit(&self, id: Digest) -> Result<Commit> {
        Commit::parse(&self.read(id)?).ok_or_else(|| malformed(id))
    }

    /// The tree of a commit; `None` stands for no commit and for the empty tree.
    pub(crate) fn tree_of(&self, commit: Option<Digest>) -> Result<Option<Digest>> {
        commit.map(|id| Ok(self.commit(id)?.tree)).transpose()
    }

    /// Follows annotated tags. Gives the tag objects passed, and what they name.
    pub(super) fn peel(&self, mut id: Digest) -> Result<(Vec<Digest>, Digest)> {
        let mut tags = Vec::new();
        while let Some((_, ObjectType::Tag)) = self.header(id) {
            tags.push(id);
            id = tag_target(&self.read(id)?).ok_or_else(|| malformed(id))?;
        }
        Ok((tags, id))
    }

    pub(crate) fn write_commit(&self, tree: Digest, parents: &[Digest], message: &str) -> Result<Digest> {
        self.write_commit_with(tree, parents, message, &timestamp()?)
    }

    /// As [`Self::write_commit`], at a time in seconds that is the same in every zone.
    pub(crate) fn write_commit_at(&self, tree: Digest, parents: &[Digest], message: &str, time: i64) -> Result<Digest> {
        self.write_commit_with(tree, parents, message, &format!("{} +0000", time.max(0)))
    }

    fn write_commit_with(&self, tree: Digest, parents: &[Digest], message: &str, time: &str) -> Result<Digest> {
        let (name, email) = self.user();
        let (author, author_email) = self.settings.person(super::settings::Role::Author);
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let people = format!("author {author} <{author_email}> {time}\ncommitter {name} <{email}> {time}");
        let text = format!("tree {tree}\n{parents}{people}\n\n{message}\n");
        self.write(ObjectType::Commit, text.as_bytes())
    }

    /// A recent commit in the history of both, if there is one to be found.
    pub(crate) fn merge_base(&self, one: Digest, other: Digest) -> Option<Digest> {
        match self.shallow_history(one) {
            Some(history) => {
                let history: HashSet<_> = history.into_iter().collect();
                self.shallow_history(other)?.into_iter().find(|id| history.contains(id))
            }
            None => self.backend.merge_base(one, other),
        }
    }

    /// Whether `commit` is `ancestor`, or has it in its history.
    pub(crate) fn contains(&self, commit: Digest, ancestor: Digest) -> bool {
        commit == ancestor
            || self
                .shallow_history(commit)
                .map_or_else(|| self.backend.descends_from(commit, ancestor), |history| history.contains(&ancestor))
    }

    /// The history of `tip`, if this is a shallow repository: libgit2's own walks fail at the boundary of a bare one.
    fn shallow_history(&self, tip: Digest) -> Option<Vec<Digest>> {
        let shallow = Some(self.shallow()).filter(|shallow| !shallow.is_empty())?;
        self.commits_from([tip], &shallow, |id| !self.is_commit(id)).ok()
    }

    /// The commits that are here of those that `tips`, which may be tags, lead to.
    pub(super) fn history_of(
        &self,
        tips: impl IntoIterator<Item = Digest>,
        shallow: &BTreeSet<Digest>,
    ) -> Result<HashSet<Digest>> {
        let targets = tips.into_iter().filter_map(|tip| Some(self.peel(tip).ok()?.1));
        let commits = self.commits_from(targets.filter(|id| self.is_commit(*id)), shallow, |id| !self.has(id))?;
        Ok(commits.into_iter().collect())
    }

    /// The commits that `tips` lead to, stopping before those that are `known`, and at `shallow` ones.
    pub(super) fn commits_from(
        &self,
        tips: impl IntoIterator<Item = Digest>,
        shallow: &BTreeSet<Digest>,
        known: impl Fn(Digest) -> bool,
    ) -> Result<Vec<Digest>> {
        let mut next = Vec::from_iter(tips);
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(id) = next.pop() {
            if seen.insert(id) && !known(id) {
                found.push(id);
                next.extend(self.commit(id)?.parents.into_iter().filter(|_| !shallow.contains(&id)));
            }
        }
        Ok(found)
    }
}
