//! Finding the sandbox's links that would lead out of the workspace.

use std::collections::{BTreeMap, BTreeSet};

use super::{Obstacle, Sides};
use crate::error::Result;
use crate::tree::{Change, Entry, RelPath};

/// More links than any kernel follows in one path.
const MOST_HOPS: usize = 64;

/// The new or retargeted links in `changes` that resolve outside the workspace at `root`, chains followed.
pub(crate) fn escaping_links(changes: &[Change], sides: &dyn Sides, root: &[u8]) -> Result<BTreeSet<RelPath>> {
    let links: Vec<_> = changes.iter().filter(|change| matches!(change.new, Some(Entry::Link(_)))).collect();
    let mut escaping = BTreeSet::new();
    if links.is_empty() {
        return Ok(escaping);
    }
    let arriving = changes.iter().map(|change| (change.path.clone(), change.new)).collect();
    let spellings = links.iter().filter_map(|link| Some((sides.folded(&link.path)?, link.path.clone()))).collect();
    let mut overlay = Overlay { sides, root, arriving, spellings };
    // Leaving a link out uncovers what the host has there, which can send another link outside.
    loop {
        let mut found = Vec::new();
        for link in links.iter().filter(|link| !escaping.contains(&link.path)) {
            if overlay.escapes(&link.path)? {
                found.push(link.path.clone());
            }
        }
        if found.is_empty() {
            return Ok(escaping);
        }
        for path in found {
            overlay.arriving.remove(&path);
            escaping.insert(path);
        }
    }
}

/// The host with the sandbox's changes laid over it.
struct Overlay<'a> {
    sides: &'a dyn Sides,
    root: &'a [u8],
    arriving: BTreeMap<RelPath, Option<Entry>>,
    spellings: BTreeMap<Vec<u8>, RelPath>,
}

impl Overlay<'_> {
    fn escapes(&self, link: &RelPath) -> Result<bool> {
        let mut here = link.parent();
        let mut ahead = vec![link.name().to_vec()];
        let mut hops = 0;
        while let Some(name) = ahead.pop() {
            match &name[..] {
                b"" | b"." => {}
                b".." if here.is_root() => return Ok(true),
                b".." => here = here.parent(),
                _ => {
                    let path = self.respell(here.join(&name))?;
                    let Some(target) = self.target(&path)? else {
                        here = path;
                        continue;
                    };
                    hops += 1;
                    if hops > MOST_HOPS {
                        return Ok(false);
                    }
                    let mut rest = &target[..];
                    if target.starts_with(b"/") {
                        let Some(inside @ ([] | [b'/', ..])) = target.strip_prefix(self.root) else { return Ok(true) };
                        here = RelPath::ROOT;
                        rest = inside;
                    }
                    ahead.extend(rest.rsplit(|&b| b == b'/').map(<[u8]>::to_vec));
                }
            }
        }
        Ok(false)
    }

    /// The spelling under which the host will know `path`.
    fn respell(&self, path: RelPath) -> Result<RelPath> {
        let Some(key) = self.sides.folded(&path) else { return Ok(path) };
        Ok(match (self.spellings.get(&key), self.sides.obstacle(&path)?) {
            (Some(link), _) => link.clone(),
            (None, Some(Obstacle::Spelling(other))) => other,
            (None, _) => path,
        })
    }

    /// The target, if `path` will be a link. A link that the sandbox deletes may survive a conflict, so it counts.
    fn target(&self, path: &RelPath) -> Result<Option<Vec<u8>>> {
        let entry = match self.arriving.get(path) {
            Some(Some(entry)) => Some(*entry),
            _ => self.sides.host(path)?,
        };
        let Some(Entry::Link(digest)) = entry else { return Ok(None) };
        // A target that cannot be read cannot be shown to stay inside.
        Ok(Some(self.sides.read(path, digest)?.unwrap_or_else(|| b"/".to_vec())))
    }
}
