//! Deciding one file from its three versions.

use super::text::{self, Overlap};
use super::{ConflictKind, Driver, Origin, Planner, Policy, Versions};
use crate::error::Result;
use crate::tree::{Digest, Entry, RelPath};

/// The three-way rule for values that do not blend: the side that changed wins.
fn pick<T: PartialEq + Copy>(base: Option<T>, host: T, sandbox: T) -> Option<T> {
    if host == sandbox || base == Some(sandbox) { Some(host) } else { (base == Some(host)).then_some(sandbox) }
}

/// Where the versions of a file are. The two paths differ after a rename.
#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub(super) on_host: &'a RelPath,
    pub(super) result: &'a RelPath,
}

impl Planner<'_> {
    pub(super) fn decide(&mut self, path: &RelPath, versions: Versions) -> Result<()> {
        let Versions { base, host, sandbox } = versions;
        let result = match (pick(Some(base), host, sandbox), host, sandbox) {
            (Some(result), ..) => result,
            (None, Some(host), Some(sandbox)) => {
                Some(self.blend(Places { on_host: path, result: path }, base, host, sandbox)?)
            }
            (None, Some(_), None) => match self.conflict(path, ConflictKind::DeletedInSandbox) {
                Policy::Sandbox => None,
                _ => host,
            },
            (None, None, _) => match self.conflict(path, ConflictKind::DeletedOnHost) {
                Policy::Sandbox => sandbox,
                Policy::Host => None,
                Policy::Hold | Policy::Markers | Policy::Git => {
                    self.beside.extend(sandbox.map(|entry| (path.clone(), entry)));
                    None
                }
            },
        };
        if result != host {
            self.files.insert(path.clone(), result);
        }
        Ok(())
    }

    /// Combines two versions that both exist.
    pub(super) fn blend(&mut self, at: Places, base: Option<Entry>, host: Entry, sandbox: Entry) -> Result<Entry> {
        if let Some(entry) = pick(base, host, sandbox) {
            return Ok(entry);
        }
        self.plan.versions.insert(at.result.clone(), Versions { base, host: Some(host), sandbox: Some(sandbox) });
        let kind = match (host, sandbox) {
            (Entry::File(ours, our_mode), Entry::File(theirs, their_mode)) => {
                let (old, old_mode) = match base {
                    Some(Entry::File(digest, mode)) => (Some(digest), Some(mode)),
                    _ => (None, None),
                };
                let mode = pick(old_mode, our_mode, their_mode).unwrap_or_else(|| {
                    let policy = self.conflict(at.result, ConflictKind::BothAdded);
                    if policy == Policy::Sandbox { their_mode } else { our_mode }
                });
                self.plan.origins.insert(at.result.clone(), Origin::Merged);
                let digest = match pick(old, ours, theirs) {
                    Some(digest) => Some(digest),
                    None => self.merge_lines(at, old, ours, theirs)?,
                };
                if let Some(digest) = digest {
                    return Ok(Entry::File(digest, mode));
                }
                let kind = if old.is_some() { ConflictKind::Binary } else { ConflictKind::BothAdded };
                return Ok(self.choose(at.result, kind, Entry::File(ours, mode), Entry::File(theirs, mode)));
            }
            (Entry::Submodule(ours), Entry::Submodule(theirs)) => {
                match self.sides.newer_submodule(at.result, ours, theirs) {
                    Some(newer) => return Ok(Entry::Submodule(newer)),
                    None => ConflictKind::Submodule,
                }
            }
            _ if base.is_none() => ConflictKind::BothAdded,
            _ => ConflictKind::Link,
        };
        Ok(self.choose(at.result, kind, host, sandbox))
    }

    /// Decides a conflict that markers cannot express.
    fn choose(&mut self, path: &RelPath, kind: ConflictKind, host: Entry, sandbox: Entry) -> Entry {
        self.plan.origins.remove(path);
        match self.conflict(path, kind) {
            Policy::Sandbox => return sandbox,
            Policy::Host => {}
            Policy::Hold | Policy::Markers | Policy::Git => self.beside.push((path.clone(), sandbox)),
        }
        host
    }

    /// Gives `None` if the file is not one to merge by line.
    fn merge_lines(
        &mut self,
        at: Places,
        base: Option<Digest>,
        host: Digest,
        sandbox: Digest,
    ) -> Result<Option<Digest>> {
        let driver = self.sides.driver(at.result)?;
        if driver == Driver::Binary {
            return Ok(None);
        }
        let read = |digest| -> Result<_> { Ok(self.sides.read(at.on_host, digest)?.filter(|b| !text::is_binary(b))) };
        let Some(ours) = read(host)? else { return Ok(None) };
        let Some(theirs) = read(sandbox)? else { return Ok(None) };
        let Some(old) = base.map_or(Ok(Some(Vec::new())), read)? else { return Ok(None) };
        let overlap = match (driver, self.choices.policy_for(at.result)) {
            (Driver::Union, _) => Overlap::Union,
            (_, Policy::Host) => Overlap::Host,
            (_, Policy::Sandbox) => Overlap::Sandbox,
            (_, Policy::Hold | Policy::Markers | Policy::Git) => Overlap::Mark,
        };
        let merged = text::merge(&old, &ours, &theirs, overlap);
        if overlap != Overlap::Union && (merged.overlaps > 0 || base.is_none()) {
            self.conflict(at.result, if base.is_some() { ConflictKind::Content } else { ConflictKind::BothAdded });
            if overlap == Overlap::Mark && merged.overlaps > 0 {
                self.plan.origins.insert(at.result.clone(), Origin::Marked);
            }
        }
        self.sides.keep(merged.bytes).map(Some)
    }
}
