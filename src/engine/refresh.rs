//! Another turn in the same sandbox, or in a clean one.

use crate::choices::Unrestored;
use crate::engine::discard;
use crate::engine::preview::with_result;
use crate::error::{Error, Reason, Result};
use crate::job::fence;
use crate::job::{Job, check_ready};
use crate::plan::{WorkingFiles, covers};
use crate::report::{HistoryKind, State};
use crate::stage::{self, Sandboxed, as_stage_failure};
use crate::store::{Baseline, Proof, RunRecord};
use crate::tree::SkipReason;

/// A sandbox as it is.
pub(crate) struct Standing {
    /// What it holds, but for links that a restore leaves out.
    baseline: Baseline,
    pub(crate) proof: Proof,
    /// Whether it holds work that was never restored.
    pub(crate) has_work: bool,
}

pub(crate) fn inspect(job: &Job, record: &RunRecord) -> Result<Standing> {
    let mut record = record.clone();
    record.settings.start_turn();
    record.settings.outside_links.take_if(|choice| *choice == crate::OutsideLinks::Refuse);
    let standing = with_result(job, &record, None, |planning, contents| {
        let (old, saved) = (planning.baseline, planning.saved);
        let (changes, withheld) =
            planning.admissible(&WorkingFiles::new(planning.root, &old.tree, &old.details.rules, contents))?;
        let has_commits = saved.repos.iter().any(|repo| {
            let known = old.details.repos.get(&repo.path).map(|shipped| &shipped.state);
            known.is_none_or(|known| {
                known.head != repo.state.head
                    || repo.state.refs.iter().any(|(name, id)| known.refs.get(name) != Some(id))
            })
        });
        let has_work =
            !changes.is_empty() || has_commits || saved.left_out.values().any(|reason| reason.strands_work());
        let mut baseline = old.clone();
        baseline.advance(saved, |path| covers(&withheld, path));
        // What stands at a path that could not come back is not what the baseline says, so it is sent again.
        for path in withheld.keys().chain(saved.left_out.keys()).filter(|path| old.tree.get(path).is_some()) {
            old.tree.descendants(path).into_iter().for_each(|(below, _)| baseline.set(below, None));
            baseline.set(path.clone(), None);
        }
        for (path, shipped) in &mut baseline.details.repos {
            let is_lost = matches!(
                saved.left_out.get(&path.join(".git")),
                Some(SkipReason::RepositoryRemoved | SkipReason::CommitsNotRestored)
            );
            shipped.is_seeded &= !is_lost && !has_commits && record.state != State::Staging;
        }
        Ok(Standing { baseline, proof: saved.proof, has_work })
    });
    Ok(standing?.0)
}

pub(crate) fn unrestored(record: &RunRecord, what: &str) -> Error {
    let id = &record.id;
    Error::new(
        Reason::UnrestoredWork,
        format!("run {id} has {what}; see `copyback status {id}` and `copyback diff {id}`, or drop it with --force"),
    )
}

pub(crate) const IN_SANDBOX: &str = "work in its sandbox that `copyback restore` has not brought back";

fn take_over(job: &Job) -> Result<(crate::store::Owner, RunRecord)> {
    let (owner, record) = job.take_over(std::time::Duration::ZERO)?;
    check_ready(&record)?;
    // A restore that the caller vouched for has closed that turn.
    if record.state == State::Running {
        fence::check(job, &record, false)?;
    }
    if record.history.is_empty() {
        crate::job::check_staged(&record)?;
    }
    Ok((owner, job.dir.read()?))
}

/// Marks the sandbox as half filled, so that nothing reads it as work if this process dies.
fn start(job: &Job, change: impl FnOnce(&mut RunRecord)) -> Result<RunRecord> {
    job.dir.change(|record| {
        record.earlier_results.extend(record.result.take().filter(|_| record.state == State::Undone));
        record.state = State::Staging;
        change(record);
    })
}

pub(crate) fn refresh(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, record) = take_over(job)?;
    if record.baseline.is_none() {
        return fill_anew(job, record);
    }
    let gone = |what| {
        Error::new(
            Reason::WrongState,
            format!("the sandbox of run {0} {what}; use `copyback refresh {0} --fresh`", record.id),
        )
    };
    if record.sandbox.claim.is_none() {
        return Err(gone("was cleaned up"));
    }
    let standing = inspect(job, &record).map_err(as_stage_failure)?;
    if standing.proof == Proof::Unproved {
        return Err(gone("cannot show that it is the one staged"));
    }
    if standing.has_work && work == Unrestored::Protect && record.state != State::Staging {
        return Err(unrestored(&record, IN_SANDBOX));
    }
    let record = start(job, |_| ())?;
    stage::update(job, &record, standing.baseline, Sandboxed::Used, HistoryKind::Refreshed).map_err(as_stage_failure)
}

pub(crate) fn reset(job: &Job, work: Unrestored) -> Result<RunRecord> {
    let (_owner, record) = take_over(job)?;
    if work == Unrestored::Protect && discard::sandbox_has_work(job, &record).map_err(as_stage_failure)? {
        return Err(unrestored(&record, IN_SANDBOX));
    }
    let record = start(job, |_| ())?;
    // A folder that cannot be shown to be ours is left, and staging then refuses it unless it is empty.
    discard::clean(job, &record).map_err(as_stage_failure)?;
    fill_anew(job, start(job, |record| record.baseline = None)?)
}

fn fill_anew(job: &Job, record: RunRecord) -> Result<RunRecord> {
    stage::fill(job, record, HistoryKind::Reset).map_err(as_stage_failure)
}
