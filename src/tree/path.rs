//! Relative paths as bytes, and the names that never travel.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::{self, Write as _};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The folder at the workspace's root that holds an apply in progress.
pub(crate) const TXN_FOLDER: &str = ".copyback-txn";
/// The folder at the sandbox's root that holds its marker, listings and exit records.
pub(crate) const SANDBOX_MARKER: &str = ".copyback-sandbox";

/// A path below some root: `/`-separated names, none empty, `.` or `..`. The empty path is the root.
///
/// Order is bytewise, so a folder sorts before everything in it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RelPath(Vec<u8>);

/// Why bytes are not a [`RelPath`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PathFault {
    #[error("is absolute")]
    Absolute,
    #[error("climbs out with `..`")]
    Climbs,
    #[error("has an empty or malformed name")]
    Malformed,
}

impl RelPath {
    pub(crate) const ROOT: Self = Self(Vec::new());

    /// Takes a path that is already in normal form.
    pub(crate) fn new(bytes: impl Into<Vec<u8>>) -> Result<Self, PathFault> {
        let bytes = bytes.into();
        Self::check(&bytes)?;
        Ok(Self(bytes))
    }

    /// Takes a path as people and `tar` write it, dropping `./` and spare slashes.
    pub(crate) fn normalize(bytes: &[u8]) -> Result<Self, PathFault> {
        if bytes.starts_with(b"/") {
            return Err(PathFault::Absolute);
        }
        let names: Vec<_> = bytes.split(|&b| b == b'/').filter(|name| !matches!(*name, b"" | b".")).collect();
        Self::new(names.join(&b'/'))
    }

    pub(super) fn check(bytes: &[u8]) -> Result<(), PathFault> {
        match bytes {
            [] => Ok(()),
            [b'/', ..] => Err(PathFault::Absolute),
            _ if bytes.contains(&0) => Err(PathFault::Malformed),
            _ => bytes.split(|&b| b == b'/').try_for_each(|name| match name {
                b".." => Err(PathFault::Climbs),
                b"" | b"." => Err(PathFault::Malformed),
                _ => Ok(()),
            }),
        }
    }

    pub(super) fn trusted(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The path for a system call; the root is `.`.
    pub(crate) fn as_path(&self) -> &Path {
        Path::new(if self.is_root() { OsStr::new(".") } else { OsStr::from_bytes(&self.0) })
    }

    pub(crate) fn name(&self) -> &[u8] {
        split(&self.0).1
    }

    /// The folder that holds this path. The root is its own parent.
    pub(crate) fn parent(&self) -> Self {
        Self::trusted(split(&self.0).0)
    }

    /// The folders above this path, outermost first, without the root.
    pub(crate) fn ancestors(&self) -> impl DoubleEndedIterator<Item = Self> + '_ {
        memchr::memchr_iter(b'/', &self.0).map(|at| Self::trusted(&self.0[..at]))
    }

    pub(crate) fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&b| b == b'/').filter(|name| !name.is_empty())
    }

    /// Appends a name from a folder listing, or another relative path. The caller vouches for its form.
    pub(crate) fn join(&self, tail: impl AsRef<[u8]>) -> Self {
        let tail = tail.as_ref();
        let slash: &[u8] = if self.is_root() || tail.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, tail].concat())
    }

    /// Whether this is `folder` or lies below it.
    pub(crate) fn starts_with(&self, folder: &Self) -> bool {
        self.below(folder).is_some()
    }

    pub(crate) fn strip_prefix(&self, folder: &Self) -> Option<Self> {
        self.below(folder).map(Self::trusted)
    }

    /// As [`Self::strip_prefix`], without a copy.
    pub(crate) fn below(&self, folder: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(folder.as_bytes())? {
            rest if folder.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }
}

/// Splits a path into its folder and its name.
pub(super) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', path).map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

/// The items of `map` that lie strictly below `folder`.
pub(crate) fn beneath<'a, V>(
    map: &'a BTreeMap<RelPath, V>,
    folder: &RelPath,
) -> impl DoubleEndedIterator<Item = (&'a RelPath, &'a V)> + use<'a, V> {
    let bound = |last: &[u8]| RelPath([folder.as_bytes(), last].concat());
    // `0` is the byte after `/`.
    map.range(if folder.is_root() {
        (Bound::Excluded(RelPath::ROOT), Bound::Unbounded)
    } else {
        (Bound::Included(bound(b"/")), Bound::Excluded(bound(b"0")))
    })
}

/// Whether some file system would take `name` for `.git`.
pub(crate) fn is_git_alias(name: &[u8]) -> bool {
    is_alias(name, ".git") || is_alias(name, "git~1")
}

/// Whether `name` belongs to Git or to Copyback, in any spelling, and so never travels as a file.
pub(crate) fn is_reserved(name: &[u8]) -> bool {
    is_git_alias(name) || is_alias(name, TXN_FOLDER) || is_alias(name, SANDBOX_MARKER)
}

fn is_alias(name: &[u8], of: &str) -> bool {
    let could_match = |first: &u8| !first.is_ascii() || of.as_bytes().starts_with(&[first.to_ascii_lowercase()]);
    if !name.first().is_some_and(could_match) {
        return false;
    }
    // HFS+ drops these code points. NTFS drops a stream name, and trailing dots and spaces.
    let invisible = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let folded: String = String::from_utf8_lossy(name)
        .chars()
        .filter(|c| !invisible(c))
        .take_while(|c| !matches!(c, ':' | '\\'))
        .collect();
    folded.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(of)
}

/// Untrusted bytes as text that cannot steer a terminal.
pub(crate) fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.is_root() { ".".into() } else { printable(&self.0) })
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_escape_are_refused() {
        assert_eq!(RelPath::normalize(b"/etc/passwd"), Err(PathFault::Absolute));
        assert_eq!(RelPath::normalize(b"a/../../b"), Err(PathFault::Climbs));
        assert_eq!(RelPath::new("a//b"), Err(PathFault::Malformed));
        assert_eq!(RelPath::normalize(b"./a//b/"), RelPath::new("a/b"));
    }

    #[test]
    fn beneath_skips_siblings_that_share_a_prefix() {
        let map: BTreeMap<_, _> =
            ["a", "a.c", "a/b", "a/b/c", "a0", "ab"].map(|p| (RelPath::new(p).unwrap(), ())).into();
        let found: Vec<_> = beneath(&map, &RelPath::new("a").unwrap()).map(|(p, ())| p.to_string()).collect();
        assert_eq!(found, ["a/b", "a/b/c"]);
    }

    #[test]
    fn git_look_alikes_are_reserved() {
        for name in
            [".git", ".GIT", ".git.", ".git ", "GIT~1", ".g\u{200c}it", "\u{feff}.git", ".git::$X", ".Copyback-txn"]
        {
            assert!(is_reserved(name.as_bytes()), "{name}");
        }
        for name in [".gitignore", ".github", "git", "a.git", ".copybackignore"] {
            assert!(!is_reserved(name.as_bytes()), "{name}");
        }
    }

    #[test]
    fn printable_text_has_no_control_bytes() {
        assert_eq!(printable(b"a\x1b[2J\n\xff\xc3\xa9"), "a\\u{1b}[2J\\n\\xff\u{e9}");
    }
}
