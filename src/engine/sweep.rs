//! A pass over many runs.

use super::Engine;
use crate::error::{Error, Reason, Result};
use crate::job::{Contact, Job, as_it_stands, blocking, detached};
use crate::report::Report;
use crate::store::RunId;

/// What a pass over all runs found. Trouble with one run does not stop the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// The runs that it listed, took up or dropped.
    pub runs: Vec<Report>,
    /// The runs that it could not, by id.
    pub errors: Vec<(String, Error)>,
}

impl Sweep {
    fn add(&mut self, id: &RunId, outcome: Result<Option<Report>>) {
        match outcome {
            Ok(report) => self.runs.extend(report),
            // Another process has dropped the run since the pass began.
            Err(error) if error.reason() == Reason::UnknownRun => {}
            Err(error) => self.errors.push((id.to_string(), error)),
        }
    }
}

/// The runs that the engine's sweeps cover.
fn covered(engine: &Engine) -> Vec<RunId> {
    let mut ids = engine.store.run_ids();
    if let Some(only) = &engine.only {
        ids.retain(|id| {
            engine.store.run(id).read().is_ok_and(|record| record.workspace.0 == *only || record.origin() == *only)
        });
    }
    if !engine.states.is_empty() {
        ids.retain(|id| {
            let dir = engine.store.run(id);
            dir.read().is_ok_and(|record| engine.states.contains(&as_it_stands(&dir, record).state()))
        });
    }
    ids
}

pub(super) async fn list(engine: &Engine) -> Result<Sweep> {
    let engine = engine.clone();
    blocking(move || {
        let mut sweep = Sweep::default();
        for id in covered(&engine) {
            let dir = engine.store.run(&id);
            let report = dir.read().map(|record| as_it_stands(&dir, record).report());
            sweep.add(&id, report.map(Some));
        }
        sweep.runs.sort_by_key(|report| report.history.first().map_or(u64::MAX, |row| row.at));
        sweep.runs.drain(..sweep.runs.len().saturating_sub(engine.newest.unwrap_or(usize::MAX)));
        Ok(sweep)
    })
    .await
}

/// Lets `visit` work on each run in turn. It gives a report for a run that it did something to.
pub(super) async fn visit_each<F>(engine: &Engine, visit: impl Fn(Job) -> F) -> Result<Sweep>
where
    F: Future<Output = Result<Option<Report>>> + Send + 'static,
{
    let listing = engine.clone();
    let ids = blocking(move || {
        listing.store.reap();
        Ok(covered(&listing))
    })
    .await?;
    let mut sweep = Sweep::default();
    for id in ids {
        let job = engine.job(&id, Contact::default());
        job.control.check()?;
        let outcome = detached(job.control.cancel.clone(), visit(job)).await;
        sweep.add(&id, outcome);
    }
    Ok(sweep)
}
