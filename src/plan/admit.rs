//! Which of a result's changes may land: not those that the user skips, nor links that lead out of the workspace, nor
//! settings for Git.

use std::collections::{BTreeMap, BTreeSet};

use super::git_folders::planted_settings;
use super::partial::spare_folders;
use super::{Planning, Withheld};
use crate::choices::OutsideLinks;
use crate::error::{Error, Reason, Result};
use crate::merge::{self, Sides};
use crate::tree::{Change, RelPath, SkipReason};

impl Planning<'_> {
    /// The result's changes that may land, and the paths that may not.
    pub(crate) fn admissible(&self, sides: &dyn Sides) -> Result<(Vec<Change>, Withheld)> {
        let mut withheld = self.left_out_files(sides)?;
        let mut changes = self.saved.changes.clone();
        changes.retain(|change| !covers(&withheld, &change.path));
        spare_folders(&self.saved.changes, &withheld, &mut changes);
        for link in self.links_to_withhold(&changes, sides)? {
            withheld.insert(link, SkipReason::OutsideLink);
        }
        changes.retain(|change| !covers(&withheld, &change.path));
        withhold_git_settings(&mut changes, sides, &mut withheld)?;
        Ok((changes, withheld))
    }

    /// The new links that lead out of the workspace, unless the user keeps such links. Fails if they are refused.
    fn links_to_withhold(&self, changes: &[Change], sides: &dyn Sides) -> Result<BTreeSet<RelPath>> {
        let choice = self.record.settings.outside_links.unwrap_or_default();
        if choice == OutsideLinks::Keep {
            return Ok(BTreeSet::new());
        }
        let workspace = self.root.path().as_os_str().as_encoded_bytes();
        let links = merge::escaping_links(changes, sides, workspace)?;
        if choice == OutsideLinks::Refuse
            && let Some(link) = links.first()
        {
            let message = format!("the new link {link} leads out of the workspace; see --outside-links");
            return Err(Error::new(Reason::OutsideLink, message));
        }
        Ok(links)
    }
}

/// Moves the changes that would give a Git folder new settings or hooks to `withheld`.
pub(super) fn withhold_git_settings(
    changes: &mut Vec<Change>,
    sides: &dyn Sides,
    withheld: &mut Withheld,
) -> Result<()> {
    let mut planted = Withheld::new();
    for path in planted_settings(changes, sides)? {
        if !covers(&planted, &path) {
            planted.insert(path, SkipReason::GitFolder);
        }
    }
    changes.retain(|change| !covers(&planted, &change.path));
    withheld.append(&mut planted);
    Ok(())
}

/// Whether `path` is one of `paths`, or lies below one.
pub(crate) fn covers<T>(paths: &BTreeMap<RelPath, T>, path: &RelPath) -> bool {
    if paths.is_empty() {
        return false;
    }
    paths.contains_key(path)
        || paths.contains_key(&RelPath::ROOT)
        || path.ancestors().any(|folder| paths.contains_key(&folder))
}
