//! Reading `..` in a path by its text alone.

use std::path::{Component, Path, PathBuf};

/// `path`, where each `..` has taken back the name before it. No link is looked up.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
