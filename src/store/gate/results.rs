//! The proofs that an earlier saved result is needless.

use crate::report::HistoryKind;
use crate::store::{Proof, RepoResult, ResultRef, RunDir, RunRecord, Saved};
use crate::tree::SkipReason;

/// The names of the earlier results that may go. It can be stored, for the process that finds an apply committed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Superseded(pub(in crate::store) Vec<String>);

impl Superseded {
    /// Those that hold no more than `newest` does. Kept, they would fill a disk one failed restore at a time.
    pub(crate) fn as_repeats(dir: &RunDir, record: &RunRecord, newest: &ResultRef) -> Self {
        Self::matching(record, |earlier| {
            let is_alike = earlier.baseline == newest.baseline && earlier.files == newest.files;
            is_alike && load_both(dir, newest, earlier).is_some_and(|(newest, earlier)| newest.repeats(&earlier))
        })
    }

    /// Those that are needless once `landing` has landed: it repeats them, or shows what their writer made of them.
    pub(crate) fn by_landing(dir: &RunDir, record: &RunRecord, landing: &ResultRef) -> Self {
        let download = &record.settings.download;
        let shows_all = download.archive.is_none() || download.complete;
        Self::matching(record, |earlier| {
            let Some((new, old)) = load_both(dir, landing, earlier) else { return false };
            let is_repeat = earlier.baseline == landing.baseline && new.repeats(&old);
            is_repeat || (shows_all && is_later_state(record, landing, earlier) && accounts_for(&new, &old))
        })
    }

    /// Those that a person's repair by hand speaks for: the exports of the sandbox as it is now.
    pub(crate) fn by_resolution(record: &RunRecord) -> Self {
        let was_revised = |earlier: &ResultRef| {
            let mut since = record.history.iter().skip(earlier.history_rows as usize);
            since.any(|row| row.kind == HistoryKind::Revised)
                && record.waiting_result().is_some_and(|newest| is_later_state(record, newest, earlier))
        };
        Self::matching(record, |earlier| Some(earlier.baseline) == record.baseline || was_revised(earlier))
    }

    fn matching(record: &RunRecord, is_needless: impl Fn(&ResultRef) -> bool) -> Self {
        let needless = record.earlier_results.iter().filter(|earlier| is_needless(earlier));
        Self(needless.map(|earlier| earlier.name.clone()).collect())
    }
}

fn load_both(dir: &RunDir, one: &ResultRef, other: &ResultRef) -> Option<(Saved, Saved)> {
    Some((dir.result(&one.name).ok()?, dir.result(&other.name).ok()?))
}

/// Whether `new` was exported after `old`, with no refresh between them to wipe the work of `old`.
fn is_later_state(record: &RunRecord, new: &ResultRef, old: &ResultRef) -> bool {
    let Some(between) = record.history.get(old.history_rows as usize..new.history_rows as usize) else { return false };
    let was_refilled = between.iter().any(|row| matches!(row.kind, HistoryKind::Refreshed | HistoryKind::Reset));
    // A result from version 1 does not know its place in the history.
    new.baseline == old.baseline || (old.history_rows > 0 && !was_refilled)
}

/// Whether `new` is a trustworthy view of every path and repository that `old` has work in.
fn accounts_for(new: &Saved, old: &Saved) -> bool {
    let is_unseen = |reason: &SkipReason| reason.strands_work() || *reason == SkipReason::MissingFromArchive;
    let mut unseen = new.left_out.iter().filter(|(_, reason)| is_unseen(reason));
    let misses_files = unseen.any(|(path, _)| old.changes.iter().any(|change| change.path.starts_with(path)));
    let is_missed = |repo: &RepoResult| repo.objects.is_some() && new.repos.iter().all(|seen| seen.path != repo.path);
    new.proof == Proof::Proved && !misses_files && !old.repos.iter().any(is_missed)
}

impl RunRecord {
    /// The unrestored results of earlier restores, oldest first.
    pub(crate) fn earlier_results(&self) -> &[ResultRef] {
        &self.earlier_results
    }

    pub(crate) fn keep_as_earlier(&mut self, result: ResultRef) {
        self.earlier_results.push(result);
    }

    /// Makes `result` the one that is being restored, so that it is an earlier one no longer.
    pub(crate) fn take_up(&mut self, result: ResultRef) {
        self.earlier_results.retain(|earlier| earlier.name != result.name);
        self.result = Some(result);
    }

    pub(crate) fn forget_results(&mut self, superseded: &Superseded) {
        self.earlier_results.retain(|earlier| !superseded.0.contains(&earlier.name));
    }
}
