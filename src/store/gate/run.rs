//! The proofs that a run's own data and refs hold nothing that is nowhere else.

use super::{Basis, Clearance, OfPins, OfRun, OfSandbox, unrestored};
use crate::error::{Error, Reason, Result};
use crate::git::Repo;
use crate::report::{CommandEnding, State};
use crate::store::{ApplyRef, ResultRef, RunRecord, own_refs};

impl Clearance<OfRun> {
    /// The run was never filled, so it has no result, no displaced file and no ref but pins.
    pub(crate) fn as_unused(record: &RunRecord) -> Option<Self> {
        record.history.is_empty().then(|| Self::new(Basis::Absence))
    }

    /// All that the run stores has landed. `sandbox` is what the gate said of its sandbox.
    pub(crate) fn by_record(record: &RunRecord, sandbox: Option<&Clearance<OfSandbox>>) -> Result<Self> {
        let replay = format!("`copyback repair {} --from saved`", record.id);
        if record.waiting_result().is_some() || !record.earlier_results.is_empty() {
            return Err(unrestored(record, &format!("a saved result that {replay} would restore")));
        }
        if record.applies.iter().any(|apply| apply.overrode) {
            return Err(unrestored(record, "uncommitted content that a conflict policy overrode"));
        }
        // While the sandbox can be compared, it shows what is still to come back.
        let was_compared = sandbox.is_none_or(|sandbox| sandbox.basis == Basis::Comparison);
        if !was_compared && record.applies.last().is_some_and(ApplyRef::holds_unlanded_work) {
            let next = format!("{replay} brings them");
            return Err(unrestored(record, &format!("changes that were left out, and no sandbox with them ({next})")));
        }
        for repo in own_refs::pinned(record) {
            if has_stranded_commits(&repo, record)? {
                return Err(unrestored(record, "commits that only its refs under refs/copyback/runs lead to"));
            }
        }
        Ok(Self::new(Basis::Comparison))
    }

    /// A whole export has `exported` as its record. This says nothing of the sandbox, which must stay.
    pub(crate) fn by_exported_copy(record: &RunRecord, exported: &RunRecord) -> Result<Self> {
        if record.holds_no_more_than(exported) {
            return Ok(Self::new(Basis::Comparison));
        }
        let id = &record.id;
        let cause = format!("the file does not hold run {id} as it is now");
        Err(Error::new(Reason::UnrestoredWork, format!("{cause}; write it again with `copyback export {id} FILE`")))
    }

    /// A run whose sandbox cannot be looked at has nothing more to expect from it: its last command is known to have
    /// stopped, and the restore after that left no work out. `stored` is what [`Self::by_record`] gave.
    ///
    /// This is no leave to remove the sandbox.
    pub(crate) fn without_sandbox(record: &RunRecord, stored: Self) -> Option<Self> {
        let receipt = record.invocation.as_ref().and_then(|invocation| invocation.receipt.as_ref());
        let has_stopped = receipt.is_some_and(|receipt| receipt.ending != CommandEnding::Unknown);
        let has_skipped = record.outcome.summary.skipped.iter().any(|skipped| skipped.reason.strands_work())
            || record.applies.last().is_some_and(ApplyRef::holds_unlanded_work);
        (record.state() == State::Restored && has_stopped && !has_skipped).then_some(stored)
    }
}

impl Clearance<OfPins> {
    /// With the sandbox gone and no result waiting, nothing will be merged against the pinned commits again.
    pub(crate) fn after_sandbox(record: &RunRecord, sandbox: &Clearance<OfSandbox>) -> Option<Self> {
        let is_needed = record.waiting_result().is_some() || !record.earlier_results.is_empty();
        (!is_needed).then(|| Self::new(sandbox.basis))
    }

    pub(crate) fn with_run(run: &Clearance<OfRun>) -> Self {
        Self::new(run.basis)
    }
}

fn has_stranded_commits(repo: &Repo, record: &RunRecord) -> Result<bool> {
    let mut kept = repo.refs(&own_refs::kept_prefix(&record.id))?;
    let views = [own_refs::result_name(&record.id), own_refs::draft_ref(&record.id)];
    kept.retain(|name, _| !views.iter().any(|view| view == name.as_str()));
    Ok(!repo.unreachable_by_user(kept.into_values().collect()).is_ok_and(|stranded| stranded.is_empty()))
}

impl ApplyRef {
    /// Whether its result has changes that did not land, and that no forced refresh has given up since.
    fn holds_unlanded_work(&self) -> bool {
        self.withheld && !self.refreshed_since
    }
}

impl RunRecord {
    /// Whether `copy` is this run, and names the same baseline, results and undo data.
    pub(crate) fn holds_no_more_than(&self, copy: &Self) -> bool {
        let is_same_run = self.id == copy.id && self.sandbox.token == copy.sandbox.token;
        let has_apply = |apply: &ApplyRef| copy.applies.iter().any(|other| other.name == apply.name);
        let has_results = self.result == copy.result && self.earlier_results == copy.earlier_results;
        is_same_run && self.baseline == copy.baseline && has_results && self.applies.iter().all(has_apply)
    }

    /// The last result that landed, as measured from the baseline that it led to, if part of it was left out.
    pub(crate) fn left_out_result(&self) -> Option<ResultRef> {
        let apply = self.applies.last().filter(|apply| apply.holds_unlanded_work())?;
        Some(ResultRef { baseline: self.baseline?, ..apply.result.clone() })
    }

    /// How many of the oldest applies may go: those that are `old`, and hold nothing but the way back.
    ///
    /// Each undo builds on the one after it, so none goes from the middle.
    pub(crate) fn expired_applies(&self, is_old: impl Fn(u64) -> bool) -> usize {
        let is_expendable = |apply: &&ApplyRef| is_old(apply.at) && !apply.overrode && !apply.holds_unlanded_work();
        self.applies.iter().take_while(is_expendable).count()
    }

    pub(crate) fn drop_expired_applies(&mut self, is_old: impl Fn(u64) -> bool) {
        self.applies.drain(..self.expired_applies(is_old));
    }
}
