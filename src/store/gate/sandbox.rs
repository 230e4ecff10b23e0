//! The proofs that a sandbox holds nothing that is nowhere else.

use super::{Basis, Clearance, OfSandbox, unrestored};
use crate::error::Result;
use crate::report::State;
use crate::store::{Baseline, Claim, Proof, RepoResult, RunRecord, Saved};
use crate::tree::{Change, RelPath, SkipReason};

impl Clearance<OfSandbox> {
    /// The folder was cleaned up, or holds nothing of the run's yet, so no command's work is in it.
    pub(crate) fn as_unused(record: &RunRecord) -> Option<Self> {
        let sandbox = &record.sandbox;
        let is_unused = match record.state() {
            State::Staging if record.history.is_empty() => true,
            // A `--fresh` that was cut short may not have removed the old folder yet.
            State::Staging if record.baseline.is_some() => sandbox.claim.or(sandbox.remains).is_none(),
            // Without a baseline, nothing tells a shared or reused folder's own files from the run's.
            State::Staging => sandbox.claim.is_none_or(|claim| matches!(claim, Claim::StagedPaths | Claim::Marker)),
            _ => sandbox.claim.is_none(),
        };
        is_unused.then(|| Self::new(Basis::Absence))
    }

    /// There is no folder of the run's at its path. That shows nothing if the path or the way there may be mistyped.
    pub(crate) fn as_gone(record: &RunRecord) -> Result<Self> {
        if !record.sandbox.is_unconfirmed {
            return Ok(Self::new(Basis::Absence));
        }
        let path = record.sandbox.path.display();
        let what = format!("no sandbox at {path}, where it was never seen (name the right place with --sandbox)");
        Err(unrestored(record, &what))
    }

    /// An export shows no work. `changes` are those of `saved` that a restore would bring back.
    pub(crate) fn by_export(
        record: &RunRecord,
        baseline: &Baseline,
        saved: &Saved,
        changes: &[Change],
    ) -> Result<Self> {
        if let Some((path, reason)) = saved.left_out.iter().find(|(_, reason)| reason.strands_work()) {
            return Err(stranded(record, path, *reason));
        }
        // A restarted container shows an emptied folder. After the last restore, what it lacks is no one's work.
        let is_emptied = saved.proof != Proof::Proved && record.state().is_finished();
        let has_files = changes.iter().any(|change| change.new.is_some() || !is_emptied);
        if has_files || saved.repos.iter().any(|repo| repo.has_moved_from(baseline)) {
            return Err(unrestored(record, "work in its sandbox that `copyback restore` has not brought back"));
        }
        Ok(Self::new(if saved.proof == Proof::Proved { Basis::Comparison } else { Basis::Absence }))
    }

    /// The restore that has just ended exported the sandbox, and all of it landed. `None` if it took a download.
    pub(crate) fn by_restore(record: &RunRecord) -> Option<Result<Self>> {
        if record.state() != State::Restored || record.settings.download.is_given() {
            return None;
        }
        let skipped = record.outcome.summary.skipped.iter().find(|skipped| skipped.reason.strands_work());
        Some(match skipped {
            Some(skipped) => Err(stranded(record, &skipped.path, skipped.reason)),
            None => Ok(Self::new(Basis::Comparison)),
        })
    }

    /// A search of the folders that the export did not open found only these repositories with work.
    pub(crate) fn by_search(self, record: &RunRecord, clones: &[RelPath]) -> Result<Self> {
        let Some(clone) = clones.iter().min() else { return Ok(self) };
        let what = format!("commits or uncommitted work in its sandbox's ignored repository at {clone}");
        Err(unrestored(
            record,
            &format!("{what}, which no restore brings back (commit and push it there, or remove it)"),
        ))
    }
}

fn stranded(record: &RunRecord, path: &dyn std::fmt::Display, reason: SkipReason) -> crate::error::Error {
    let why = reason.to_string().replace('_', " ");
    unrestored(record, &format!("work in its sandbox that did not come back, such as {path} ({why})"))
}

impl RepoResult {
    /// Whether the repository is new, or has a ref or a checkout that `baseline` does not know.
    pub(crate) fn has_moved_from(&self, baseline: &Baseline) -> bool {
        let Some(known) = baseline.details.repos.get(&self.path) else { return true };
        let is_new = |(name, id)| known.state.refs.get(name) != Some(id);
        // A worktree that is detached at an old commit has added nothing.
        let mut refs =
            self.state.refs.iter().filter(|(name, id)| !name.is_detached() || self.inspection.commits.contains(id));
        known.state.head != self.state.head || refs.any(is_new)
    }
}
