//! Commits as a person reads them.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;

use super::Repo;
use super::replay::{header, message};
use crate::error::Result;
use crate::tree::Digest;

/// What a commit says of itself. Bytes that are not UTF-8 are replaced.
pub(crate) struct CommitText {
    pub(crate) parents: Vec<Digest>,
    /// The name, and the address in angle brackets.
    pub(crate) author: String,
    /// The author's time, in seconds since 1970.
    pub(crate) at: u64,
    pub(crate) message: String,
}

impl Repo {
    pub(crate) fn commit_text(&self, id: Digest) -> Result<CommitText> {
        let bytes = self.read(id)?;
        let author = header(&bytes, "author").unwrap_or_default().to_str_lossy();
        let (person, time) = author.split_at(author.rfind('>').map_or(author.len(), |end| end + 1));
        Ok(CommitText {
            parents: self.commit(id)?.parents,
            author: person.into(),
            at: time.split_whitespace().next().and_then(|seconds| seconds.parse().ok()).unwrap_or_default(),
            message: message(&bytes).to_str_lossy().into(),
        })
    }

    /// `commits`, each before its parents. Those that only other refs than `head` lead to come first.
    pub(crate) fn children_first(&self, commits: &BTreeSet<Digest>, head: Option<Digest>) -> Result<Vec<Digest>> {
        let mut order = Vec::new();
        let mut entered = HashSet::new();
        let mut listed = HashSet::new();
        let mut next: Vec<_> = commits.iter().copied().chain(head.filter(|id| commits.contains(id))).collect();
        while let Some(&id) = next.last() {
            if entered.insert(id) {
                let parents = self.commit(id)?.parents.into_iter().rev();
                next.extend(parents.filter(|parent| commits.contains(parent) && !entered.contains(parent)));
                continue;
            }
            next.pop();
            if listed.insert(id) {
                order.push(id);
            }
        }
        order.reverse();
        Ok(order)
    }
}
