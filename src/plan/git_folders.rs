//! Keeping plain files from bringing settings or hooks that the host's Git would obey.
//!
//! Git takes any folder for a repository's own if it holds `HEAD`, and either `objects` and `refs` or `commondir`.

use std::collections::{BTreeMap, BTreeSet};

use crate::disk::fold_name;
use crate::error::Result;
use crate::merge::Sides;
use crate::tree::{Change, Entry, RelPath};

/// The entries of a Git folder that matter here.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Head,
    Objects,
    Refs,
    /// Names another folder, whose settings and hooks then count.
    CommonDir,
    Config,
    Hooks,
}

impl Part {
    /// Any spelling counts, since the workspace may be on, or be copied to, a file system that folds names.
    fn named(name: &[u8]) -> Option<Self> {
        match &fold_name(name)[..] {
            b"head" => Some(Self::Head),
            b"objects" => Some(Self::Objects),
            b"refs" => Some(Self::Refs),
            b"commondir" => Some(Self::CommonDir),
            b"config" | b"config.worktree" => Some(Self::Config),
            b"hooks" => Some(Self::Hooks),
            _ => None,
        }
    }

    /// Whether Git would use `entry` as this part.
    fn can_be(self, entry: Entry) -> bool {
        entry != Entry::Dir || matches!(self, Self::Objects | Self::Refs | Self::Hooks)
    }

    fn steers_git(self) -> bool {
        matches!(self, Self::CommonDir | Self::Config | Self::Hooks)
    }
}

fn form_git_folder(parts: &BTreeSet<Part>) -> bool {
    let has = |part| parts.contains(&part);
    has(Part::Head) && (has(Part::CommonDir) || (has(Part::Objects) && has(Part::Refs)))
}

/// The paths among `changes` that must not land. Deletions are not counted on, since a conflict can undo them.
pub(super) fn planted_settings(changes: &[Change], sides: &dyn Sides) -> Result<BTreeSet<RelPath>> {
    let mut planted = BTreeSet::new();
    for (folder, arriving) in arriving_parts(changes) {
        let on_host = parts_on_host(&folder, sides)?;
        let merged = on_host.iter().copied().chain(arriving.iter().map(|(part, _)| *part)).collect();
        if !form_git_folder(&merged) {
            continue;
        }
        // Settings that an earlier turn brought must not come to life now, and the workspace must not turn bare.
        let must_stay_plain =
            !form_git_folder(&on_host) && (folder.is_root() || on_host.iter().any(|part| part.steers_git()));
        for (part, path) in arriving {
            if part.steers_git() || (must_stay_plain && !on_host.contains(&part)) {
                planted.insert(path);
            }
        }
    }
    Ok(planted)
}

/// For each folder, the arriving paths that are, or lie in, one of its parts.
fn arriving_parts(changes: &[Change]) -> BTreeMap<RelPath, Vec<(Part, RelPath)>> {
    let mut arriving: BTreeMap<_, Vec<_>> = BTreeMap::new();
    // What is in a `.git` was laid out by us.
    for change in changes.iter().filter(|change| change.path.names().all(|name| name != b".git")) {
        let Some(new) = change.new else { continue };
        let folders = change.path.ancestors().map(|folder| (folder, Entry::Dir));
        for (path, entry) in folders.chain([(change.path.clone(), new)]) {
            if let Some(part) = Part::named(path.name()).filter(|part| part.can_be(entry)) {
                arriving.entry(path.parent()).or_default().push((part, change.path.clone()));
            }
        }
    }
    arriving
}

fn parts_on_host(folder: &RelPath, sides: &dyn Sides) -> Result<BTreeSet<Part>> {
    let mut parts = BTreeSet::new();
    if !folder.is_root() && sides.host(folder)? != Some(Entry::Dir) {
        return Ok(parts);
    }
    for path in sides.host_children(folder)? {
        let Some(part) = Part::named(path.name()) else { continue };
        if part.can_be(Entry::Dir) || sides.host_has(&path)? {
            parts.insert(part);
        }
    }
    Ok(parts)
}
