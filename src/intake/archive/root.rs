//! Decides which folder of an archive is the sandbox's root.

use super::catalog::{Catalog, Node};
use super::is_marker;
use crate::error::{Error, Reason, Result};
use crate::tree::{Entry, RelPath, Snapshot, beneath, is_reserved};

/// A wrong guess would move every file, so a candidate must match more than this many times its rival's files.
const CLEAR_LEAD: usize = 2;

pub(super) fn locate(catalog: &Catalog, given: Option<&RelPath>, staged: &Snapshot) -> Result<RelPath> {
    if let Some(root) = given {
        if root.is_root() || catalog.nodes.get(root) == Some(&Node::Dir) {
            return Ok(root.clone());
        }
        return Err(Error::new(
            Reason::BadOption,
            format!("--archive-root names {root}, which is no folder of the archive"),
        ));
    }
    match outermost_markers(catalog).as_slice() {
        [] if catalog.nodes.contains_key(&RelPath::ROOT) => Ok(RelPath::ROOT),
        [] => by_staged_paths(catalog, staged),
        [root] => Ok(root.clone()),
        [first, second, ..] => Err(ambiguous(first, second)),
    }
}

/// The least deep folders that hold a marker. Deeper ones are sandboxes that the program made or copied.
fn outermost_markers(catalog: &Catalog) -> Vec<RelPath> {
    let markers = catalog.nodes.iter().filter(|(path, node)| matches!(node, Node::File(..)) && is_marker(path));
    let roots = markers.map(|(path, _)| path.parent().parent()).filter(|root| !root.names().any(is_reserved));
    let depth = roots.clone().map(|root| root.names().count()).min();
    roots.filter(|root| Some(root.names().count()) == depth).take(2).collect()
}

fn by_staged_paths(catalog: &Catalog, staged: &Snapshot) -> Result<RelPath> {
    let is_top = |path: &RelPath| path.name() == path.as_bytes();
    let tops = catalog.nodes.iter().filter(|(path, node)| is_top(path) && !node.is_litter(path, &catalog.contents));
    let mut folders = tops.clone().filter(|(path, node)| **node == Node::Dir && !is_reserved(path.name()));
    let at_top = staged_files(catalog, &RelPath::ROOT, staged);
    if tops.count() != 1 {
        // The sandbox's folder may have been packed along with others.
        return match folders.find(|(folder, _)| at_top == 0 && staged_files(catalog, folder, staged) > 0) {
            Some((folder, _)) => Err(ambiguous(&RelPath::ROOT, folder)),
            None => Ok(RelPath::ROOT),
        };
    }
    let Some((folder, _)) = folders.next() else { return Ok(RelPath::ROOT) };
    match staged_files(catalog, folder, staged) {
        inside if inside > at_top * CLEAR_LEAD => Ok(folder.clone()),
        inside if at_top > inside * CLEAR_LEAD => Ok(RelPath::ROOT),
        _ => Err(ambiguous(&RelPath::ROOT, folder)),
    }
}

/// How many staged files and links the archive holds, if `root` is its root.
fn staged_files(catalog: &Catalog, root: &RelPath, staged: &Snapshot) -> usize {
    let files = beneath(&catalog.nodes, root).filter(|(_, node)| **node != Node::Dir);
    files.filter_map(|(path, _)| staged.entry(&path.strip_prefix(root)?)).filter(|&entry| entry != Entry::Dir).count()
}

fn ambiguous(first: &RelPath, second: &RelPath) -> Error {
    let message = format!(
        "cannot tell whether the sandbox's folder is `{first}` or `{second}` in the archive; \
         pass --archive-root DIR (`.` for the top level)"
    );
    Error::new(Reason::AmbiguousArchiveRoot, message)
}
