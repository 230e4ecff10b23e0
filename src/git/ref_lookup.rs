//! Questions about the refs of a repository, at a cost that stays the same for each however many are asked.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::backend::Target;
use super::state::is_obstructed;
use super::symbolic::LONGEST_CHAIN;
use super::{RefFormat, RefName, Repo};
use crate::error::Result;
use crate::tree::Digest;

/// For up to this many refs, asking for each costs less than a listing of all.
const FEW: usize = 4;

/// A repository's refs. It may not see what changes after it was made.
pub(crate) struct RefLookup<'a> {
    repo: &'a Repo,
    all: Option<BTreeMap<RefName, Target>>,
    /// Symbolic refs that lead nowhere, which Git leaves out of a listing.
    dangling: BTreeSet<Vec<u8>>,
    elsewhere: OnceCell<BTreeSet<Vec<u8>>>,
    busy: OnceCell<BTreeSet<Vec<u8>>>,
}

impl<'a> RefLookup<'a> {
    /// `names` are the refs that the caller expects to ask about. Others can be asked about too.
    pub(crate) fn new(repo: &'a Repo, names: &[&RefName]) -> Result<Self> {
        let mut lookup =
            Self { repo, all: None, dangling: BTreeSet::new(), elsewhere: OnceCell::new(), busy: OnceCell::new() };
        if names.len() > FEW {
            let all = list(repo, "refs/")?;
            if repo.ref_format() == RefFormat::Reftable {
                let unlisted = names.iter().filter(|name| name.branch().is_some() && !all.contains_key(name.as_str()));
                lookup.dangling = dangling_among(repo, unlisted.copied())?;
            }
            lookup.all = Some(all);
        }
        Ok(lookup)
    }

    /// Whether it was made for so many refs that it has listed all.
    pub(crate) fn is_for_many(&self) -> bool {
        self.all.is_some()
    }

    pub(crate) fn resolve(&self, name: &RefName) -> Result<Option<Digest>> {
        let Some(all) = &self.all else { return self.repo.resolve(name) };
        let mut target = all.get(name);
        for _ in 0..=LONGEST_CHAIN {
            target = match target {
                None => return Ok(None),
                Some(Target::Direct(id)) => return Ok(Some(*id)),
                Some(Target::Symbolic(next)) => RefName::new(next).and_then(|next| all.get(&next)),
            };
        }
        self.repo.resolve(name)
    }

    pub(crate) fn is_symbolic(&self, name: &RefName) -> Result<bool> {
        match &self.all {
            Some(all) if self.repo.ref_format() == RefFormat::Reftable => {
                let is_listed = matches!(all.get(name), Some(Target::Symbolic(_)));
                Ok(is_listed || self.dangling.contains(name.as_str().as_bytes()))
            }
            _ => self.repo.is_symbolic(name),
        }
    }

    /// Whether a ref is in the way of `name`, as `a` is of `a/b`. Any such ref has a name that starts with `prefix`.
    pub(crate) fn is_obstructed(&self, name: &RefName, prefix: &str) -> Result<bool> {
        Ok(match &self.all {
            Some(all) => is_obstructed(all, name),
            None => is_obstructed(&list(self.repo, prefix)?, name),
        })
    }

    /// Whether another worktree has `branch` checked out, or is rebasing it.
    pub(crate) fn is_checked_out_elsewhere(&self, branch: &RefName) -> bool {
        self.elsewhere.get_or_init(|| self.repo.branches_elsewhere()).contains(branch.as_str().as_bytes())
    }

    /// Whether `branch` is being rebased here.
    pub(crate) fn is_busy_with(&self, branch: &RefName) -> bool {
        let repo = self.repo;
        let find = || if repo.is_busy() { repo.branches_of(repo.git_dir()) } else { BTreeSet::new() };
        self.busy.get_or_init(find).contains(branch.as_str().as_bytes())
    }
}

fn list(repo: &Repo, prefix: &str) -> Result<BTreeMap<RefName, Target>> {
    let listed = repo.backend.refs(prefix)?.into_iter();
    Ok(listed.filter_map(|(name, target)| Some((RefName::new(&name)?, target))).collect())
}

/// Git warns of each such ref that it is asked to look up. Nothing else tells of many in one process.
fn dangling_among<'a>(repo: &Repo, names: impl Iterator<Item = &'a RefName>) -> Result<BTreeSet<Vec<u8>>> {
    let input: String = names.map(|name| format!("{name}\n")).collect();
    if input.is_empty() {
        return Ok(BTreeSet::new());
    }
    let warnings = repo.program().warnings("read refs", &["cat-file", "--batch-check"], input.as_bytes())?;
    Ok(warnings.lines().filter_map(|line| Some(line.split_once_str("dangling symref ")?.1.to_vec())).collect())
}
