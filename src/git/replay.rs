//! What it takes to make a run of commits anew.

use std::collections::HashMap;

use bstr::ByteSlice;
use git2::ObjectType;

use super::{Repo, timestamp};
use crate::error::Result;
use crate::tree::Digest;

/// The value of the header `name` in a commit's text.
pub(super) fn header<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut headers = text.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
    headers.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b" "))
}

/// The message in a commit's text.
pub(super) fn message(text: &[u8]) -> &[u8] {
    text.split_once_str("\n\n").map_or(&[], |(_, message)| message)
}

impl Repo {
    pub(crate) fn parents(&self, commit: Digest) -> Result<Vec<Digest>> {
        Ok(self.commit(commit)?.parents)
    }

    pub(crate) fn message(&self, commit: Digest) -> Result<String> {
        Ok(message(&self.read(commit)?).to_str_lossy().into())
    }

    /// The commits that `tip` leads to and `known` do not, in the order in which `git rebase` takes them.
    pub(crate) fn commits_in_order(&self, tip: Digest, known: &[Digest]) -> Result<Vec<Digest>> {
        let commits = self.commits_beyond(&[tip], known)?;
        let mut children: HashMap<_, usize> = commits.iter().map(|commit| (*commit, 0)).collect();
        for commit in &commits {
            for parent in self.parents(*commit)? {
                children.entry(parent).and_modify(|count| *count += 1);
            }
        }
        let mut ready = Vec::from_iter(children.contains_key(&tip).then_some(tip));
        let mut newest_first = Vec::new();
        while let Some(commit) = ready.pop() {
            newest_first.push(commit);
            for parent in self.parents(commit)? {
                let Some(waiting) = children.get_mut(&parent) else { continue };
                *waiting -= 1;
                if *waiting == 0 {
                    ready.push(parent);
                }
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    /// Writes a commit with the author and the message of `original`, which the user commits now.
    pub(crate) fn rewrite_commit(&self, original: Digest, tree: Digest, parent: Option<Digest>) -> Result<Digest> {
        let (name, email) = self.user();
        let committer = format!("{name} <{email}> {}", timestamp()?);
        self.write_like(&self.read(original)?, tree, parent.as_slice(), committer.as_bytes())
    }

    /// Writes `commit` with another tree and other parents. Its people, times and message stay.
    pub(crate) fn recommit(&self, commit: Digest, tree: Digest, parents: &[Digest]) -> Result<Digest> {
        let old = self.read(commit)?;
        self.write_like(&old, tree, parents, header(&old, "committer").unwrap_or_default())
    }

    /// Takes the author and the message from the text `old`. A signature would no longer hold, and is dropped.
    fn write_like(&self, old: &[u8], tree: Digest, parents: &[Digest], committer: &[u8]) -> Result<Digest> {
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let author = header(old, "author").unwrap_or(committer);
        let mut text = format!("tree {tree}\n{parents}").into_bytes();
        text.extend([b"author ", author, b"\ncommitter ", committer, b"\n"].concat());
        if let Some(encoding) = header(old, "encoding") {
            text.extend([b"encoding ", encoding, b"\n"].concat());
        }
        text.push(b'\n');
        text.extend(message(old));
        self.write(ObjectType::Commit, &text)
    }
}
