//! Where a repository's refs point.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;

use crate::tree::{Digest, RelPath};

/// A full, valid name below `refs/`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RefName(String);

impl RefName {
    /// Stashes are listed as refs under this prefix, one for each.
    const STASHES: &str = "refs/stashes/";
    /// So are the commits that only a worktree's `HEAD` or an unfinished operation leads to.
    const DETACHED: &str = "refs/detached/";
    /// And the refs whose own names cannot be used.
    const RENAMED: &str = "refs/renamed/";

    pub(crate) fn new(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        // Each part becomes a file name, with room for `.lock`.
        let fits = name.len() <= 1024 && name.split('/').all(|part| part.len() <= 240);
        let valid = fits && name.starts_with("refs/") && !name.contains(char::is_control);
        (valid && git2::Reference::is_valid_name(name)).then(|| Self(name.into()))
    }

    pub(crate) fn stash(commit: Digest) -> Self {
        Self(format!("{}{commit}", Self::STASHES))
    }

    /// The name under which the sandbox's ref `name` travels. One that cannot be used is escaped, or else gives way to `id`.
    pub(crate) fn carrying(name: &[u8], id: Digest) -> Self {
        if name == b"refs/stash" {
            return Self::stash(id);
        }
        let escape = |&byte: &u8| match byte {
            b'/' | b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let escaped = || {
            let tail: String = name.strip_prefix(b"refs/").unwrap_or(name).iter().map(escape).collect();
            Self::new(format!("{}{tail}", Self::RENAMED).as_bytes())
        };
        Self::new(name).or_else(escaped).unwrap_or_else(|| Self(format!("{}{id}", Self::RENAMED)))
    }

    /// Whether this stands for a commit that no ref of the sandbox points to.
    pub(crate) fn is_detached(&self) -> bool {
        self.0.starts_with(Self::DETACHED)
    }

    /// Whether this is a name of ours, which no ref has in the sandbox.
    pub(crate) fn is_stand_in(&self) -> bool {
        [Self::STASHES, Self::DETACHED, Self::RENAMED].iter().any(|prefix| self.0.starts_with(prefix))
    }

    /// The name that this has in a repository which the sandbox created.
    ///
    /// A ref that is not ordinary, such as a replacement, could change what Git shows, and so is set aside.
    pub(crate) fn in_new_repository(&self) -> Option<Self> {
        if self.is_ordinary() {
            return Some(self.clone());
        }
        Self::new(self.0.replacen("refs/", "refs/copyback/", 1).as_bytes())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The short name, if this is a branch.
    pub(crate) fn branch(&self) -> Option<&str> {
        self.0.strip_prefix("refs/heads/")
    }

    /// Whether this is a branch, tag or remote-tracking branch.
    pub(crate) fn is_ordinary(&self) -> bool {
        ["refs/heads/", "refs/tags/", "refs/remotes/"].iter().any(|prefix| self.0.starts_with(prefix))
    }
}

/// One of the keys of `refs` that cannot exist beside `name`, because one would be the other's folder.
pub(super) fn obstacle<'a, K: Borrow<str> + Ord, V>(refs: &'a BTreeMap<K, V>, name: &RefName) -> Option<&'a K> {
    let below = format!("{name}/");
    let above = name.0.match_indices('/').find_map(|(end, _)| refs.get_key_value(&name.0[..end]));
    let next = refs.range::<str, _>((Bound::Included(below.as_str()), Bound::Unbounded)).next();
    above.or(next.filter(|(other, _)| (*other).borrow().starts_with(&below))).map(|(other, _)| other)
}

/// Whether one of the keys of `refs` is in the way of `name`, as `a` and `a/b/c` are of `a/b`.
pub(crate) fn is_obstructed<K: Borrow<str> + Ord, V>(refs: &BTreeMap<K, V>, name: &RefName) -> bool {
    obstacle(refs, name).is_some()
}

impl Borrow<str> for RefName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RefName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What is checked out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    /// `None` when detached.
    pub(crate) branch: Option<RefName>,
    /// `None` before the first commit.
    pub(crate) commit: Option<Digest>,
}

impl Head {
    /// The content of a `HEAD` file.
    pub(crate) fn file(&self) -> String {
        match (&self.branch, self.commit) {
            (Some(branch), _) => format!("ref: {branch}\n"),
            (None, Some(commit)) => format!("{commit}\n"),
            (None, None) => "ref: refs/heads/main\n".into(),
        }
    }
}

/// A sandbox repository's refs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RepoState {
    pub(crate) head: Head,
    pub(crate) refs: BTreeMap<RefName, Digest>,
    /// Commits whose parents the repository lacks.
    pub(crate) shallow: BTreeSet<Digest>,
    /// Whether one of its worktrees stopped in a rebase, merge or the like.
    pub(crate) is_mid_operation: bool,
    /// The folders of its linked worktrees, by their paths in the sandbox.
    pub(crate) worktrees: BTreeSet<RelPath>,
}

impl RepoState {
    /// Gives a commit a ref, unless one points to it already.
    pub(crate) fn add_detached(&mut self, commit: Digest) {
        if !self.refs.values().any(|id| *id == commit) {
            self.refs.insert(RefName(format!("{}{commit}", RefName::DETACHED)), commit);
        }
    }

    /// Moves what is checked out, as a commit or a reset does.
    pub(crate) fn move_head(&mut self, commit: Option<Digest>) {
        self.head.commit = commit;
        if let Some(branch) = &self.head.branch {
            self.refs.remove(branch);
            self.refs.extend(commit.map(|commit| (branch.clone(), commit)));
        }
    }

    /// Whether `newer` moves a branch that a linked worktree may have checked out.
    pub(crate) fn has_side_branch_moved_in(&self, newer: &Self) -> bool {
        let is_side_branch = |name: &RefName| name.branch().is_some() && Some(name) != self.head.branch.as_ref();
        self.refs.iter().any(|(name, id)| is_side_branch(name) && newer.refs.get(name) != Some(id))
    }

    pub(crate) fn tips(&self) -> BTreeSet<Digest> {
        self.refs.values().copied().chain(self.head.commit).collect()
    }

    /// The refs as a bundle's header lists them, sorted.
    pub(crate) fn ref_lines(&self) -> String {
        let head = self.head.commit.map(|commit| format!("{commit} HEAD\n"));
        let lines: BTreeSet<_> = self.refs.iter().map(|(name, id)| format!("{id} {name}\n")).chain(head).collect();
        lines.into_iter().collect()
    }

    /// The content of a `shallow` file.
    pub(crate) fn shallow_file(&self) -> String {
        self.shallow.iter().map(|commit| format!("{commit}\n")).collect()
    }

    pub(crate) fn parse_shallow(text: &[u8]) -> BTreeSet<Digest> {
        text.split(|&b| b == b'\n').filter_map(Digest::from_hex).collect()
    }
}
