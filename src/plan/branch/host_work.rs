//! Taking the host's own uncommitted changes, with which the sandbox was filled, out of the sandbox's files.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Destination, ROOT};
use crate::error::Result;
use crate::merge::text::{self, Overlap};
use crate::merge::{self, ConflictKind, PathConflict, Policy, file};
use crate::plan::conversion::Conversion;
use crate::plan::inherited::Version;
use crate::plan::integrate::Integration;
use crate::plan::result_commit::WantedEntries;
use crate::plan::trees::TreeReader;
use crate::store::Earlier;
use crate::tree::{Change, Entry, RelPath};

pub(super) struct HostWork<'a, 'b> {
    integration: &'a Integration<'b>,
    filled: &'a Earlier,
    /// Goes by the host's attributes too, under which the files were checked out.
    on_host: Conversion<'a>,
    staged: TreeReader<'a>,
    /// The newest of the sandbox's commits that the branch has. What that changed is uncommitted no longer.
    shared: TreeReader<'a>,
    /// Where each file that the sandbox has renamed came from.
    renamed_from: BTreeMap<RelPath, RelPath>,
    /// The paths at which the sandbox's own change does not stand without the host's.
    entangled: RefCell<BTreeSet<RelPath>>,
}

impl<'a, 'b> HostWork<'a, 'b> {
    /// `None` if the sandbox was filled from a commit.
    pub(super) fn find(
        integration: &'a Integration<'b>,
        destination: &'a Destination,
        changes: &[Change],
    ) -> Result<Option<Self>> {
        let Integration { planning, repo, contents, .. } = *integration;
        if planning.record.scope.base.is_some() || planning.record.defaults.branch.is_some() {
            return Ok(None);
        }
        let staged = destination.staged();
        let tips = destination.tip.zip(integration.sandbox_head().commit);
        let common = tips.and_then(|(on_branch, in_sandbox)| repo.merge_base(on_branch, in_sandbox));
        let shared = common.filter(|common| staged.is_none_or(|staged| repo.contains(*common, staged)));
        let mut found = Self {
            integration,
            filled: &destination.filled,
            on_host: Conversion::new(planning, contents, &ROOT, repo),
            staged: integration.tree(staged)?,
            shared: integration.tree(shared.or(staged))?,
            renamed_from: BTreeMap::new(),
            entangled: RefCell::default(),
        };
        found.renamed_from = found.find_renames(changes)?;
        Ok(Some(found))
    }

    fn find_renames(&self, changes: &[Change]) -> Result<BTreeMap<RelPath, RelPath>> {
        let baseline = self.integration.planning.baseline;
        let mut now: WantedEntries =
            self.filled.files.keys().map(|path| (path.clone(), baseline.tree.entry(path))).collect();
        now.extend(changes.iter().map(|change| (change.path.clone(), change.new)));
        let since_filling = |(path, new)| Change { old: self.filled.entry(baseline, &path), new, path };
        let changes: Vec<_> = now.into_iter().map(since_filling).collect();
        let has_host_work = |path: &RelPath| self.uncommitted_at(path).is_ok_and(|found| found.is_some());
        let renames = merge::find_renames(self.integration.sides, &changes, has_host_work)?;
        Ok(renames.into_iter().map(|(from, (to, _))| (to, from)).collect())
    }

    /// The committed version of `path` and the working one that the sandbox was given, if they differ.
    fn uncommitted_at(&self, path: &RelPath) -> Result<Option<(Version, Version)>> {
        let committed = file(self.staged.entry(path)?);
        let working = file(self.filled.entry(self.integration.planning.baseline, path));
        let is_clean = matches!(committed, Some(Entry::Submodule(_)))
            || committed != file(self.shared.entry(path)?)
            || self.is_checkout(path, committed, working);
        Ok((!is_clean).then_some((committed, working)))
    }

    fn is_checkout(&self, path: &RelPath, committed: Version, working: Version) -> bool {
        self.integration.conversion.is_checkout(path, committed, working)
            || self.on_host.is_checkout(path, committed, working)
    }

    /// The `sandbox`'s version of `path`, as it would be had the host had nothing uncommitted.
    pub(super) fn take_out(&self, path: &RelPath, sandbox: Version) -> Result<Version> {
        if self.integration.baseline.staged.get(path) == Some(&sandbox) {
            return Ok(file(self.shared.entry(path)?));
        }
        let origin = self.renamed_from.get(path).filter(|_| sandbox.is_some()).unwrap_or(path);
        let Some((committed, working)) = self.uncommitted_at(origin)? else { return Ok(sandbox) };
        // A file that only the host's working files have would be lost from its new place.
        let is_moved_and_new = origin != path && committed.is_none();
        if self.is_checkout(origin, sandbox, working) && !is_moved_and_new {
            return Ok(committed);
        }
        if sandbox == committed || sandbox.is_none() || working.is_none() {
            return Ok(sandbox);
        }
        let policy = self.integration.choices.policy_for(path);
        let (own, is_clean) = match self.own_lines(origin, [committed, working, sandbox], policy)? {
            Some(merged) => merged,
            None if policy == Policy::Host => (committed, false),
            None => (sandbox, false),
        };
        if !is_clean {
            self.entangled.borrow_mut().insert(path.clone());
        }
        Ok(own)
    }

    /// The committed text with the sandbox's own edits, and whether they all fit. `None` if any version is no text.
    fn own_lines(&self, path: &RelPath, versions: [Version; 3], policy: Policy) -> Result<Option<(Version, bool)>> {
        let integration = self.integration;
        let [committed, working, sandbox] = versions;
        let inherited = integration.inherited_lines(path, committed, working, sandbox)?;
        let [Some(Entry::File(_, committed_mode)), Some(Entry::File(_, inherited_mode)), Some(Entry::File(_, mode))] =
            [committed, inherited, sandbox]
        else {
            return Ok(None);
        };
        let texts = (integration.text_of(inherited)?, integration.text_of(committed)?, integration.text_of(sandbox)?);
        let (Some(inherited), Some(committed), Some(sandbox)) = texts else { return Ok(None) };
        let overlap = if policy == Policy::Host { Overlap::Host } else { Overlap::Sandbox };
        let mut merged = text::merge(&inherited, &committed, &sandbox, overlap);
        // The sandbox saw the host's lines, so an edit right next to them is no conflict.
        if merged.overlaps > 0
            && let Some(bytes) = text::merge_touching(&inherited, &committed, &sandbox)
        {
            merged = text::Merged { bytes, overlaps: 0 };
        }
        let mode = if mode == inherited_mode { committed_mode } else { mode };
        Ok(Some((Some(Entry::File(integration.repo.write_blob(&merged.bytes)?, mode)), merged.overlaps == 0)))
    }

    pub(super) fn conflicts(&self) -> Vec<PathConflict> {
        self.entangled.take().iter().map(|path| self.integration.conflict(path, ConflictKind::Uncommitted)).collect()
    }
}
