//! From a path as it was typed to the workspace's name for it.

use std::path::{Component, Path, PathBuf};

use crate::failure::Failure;

/// Reads paths as Git does: from the current folder. From outside the workspace, they start at its top.
pub(crate) struct TypedPaths {
    workspace: PathBuf,
    start: PathBuf,
}

impl TypedPaths {
    pub(crate) fn new(workspace: PathBuf, current: &Path) -> Self {
        let inside = current.canonicalize().ok().filter(|current| current.starts_with(&workspace));
        Self { start: inside.unwrap_or_else(|| workspace.clone()), workspace }
    }

    pub(crate) fn resolve_all(&self, typed: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
        typed.iter().map(|path| self.resolve(path)).collect()
    }

    pub(crate) fn resolve(&self, typed: &Path) -> Result<PathBuf, Failure> {
        if typed.as_os_str().is_empty() {
            return Err(Failure::usage("a path is empty; `.` names the current folder".into()));
        }
        let full = without_dots(&self.start.join(typed));
        // A link may lead to the workspace. Links inside it are files like any other, and are not followed.
        let tops = full.ancestors().filter(|top| top.canonicalize().is_ok_and(|real| real == self.workspace));
        let below = full.strip_prefix(&self.workspace).ok().or_else(|| full.strip_prefix(tops.last()?).ok());
        below.map(|below| Path::new(".").join(below)).ok_or_else(|| {
            let workspace = self.workspace.display();
            Failure::usage(format!("{} is outside the workspace {workspace}; name a path inside it", typed.display()))
        })
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
