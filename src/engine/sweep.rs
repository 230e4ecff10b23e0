//! A pass over many runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::task::JoinSet;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::{Engine, measured};
use crate::error::{Error, Reason, Result};
use crate::job::{Contact, Job, as_it_stands, blocking, detached, lost};
use crate::report::{Report, State};
use crate::store::{RunId, RunRecord, Shelf, Store};

/// What a pass over all runs found. Trouble with one run does not stop the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sweep {
    /// The runs that it listed, took up or dropped.
    pub runs: Vec<Report>,
    /// The runs that it could not, by id.
    pub errors: Vec<(String, Error)>,
    /// How many spare sandboxes a `gc` removed, or would remove.
    pub spares: usize,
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

/// Which runs an engine's sweeps cover.
#[derive(Clone, Default)]
pub(super) struct Filter {
    pub(super) place: Option<Place>,
    /// If there are any, a run must be in one of them.
    pub(super) states: Vec<State>,
    pub(super) is_open_only: bool,
    pub(super) newest: Option<usize>,
}

#[derive(Clone)]
pub(super) enum Place {
    Workspace(PathBuf),
    /// The innermost workspace that has runs, and holds this folder.
    Around(PathBuf),
}

impl Filter {
    /// The one workspace that is covered, if it is not all of them.
    pub(super) fn workspace(&self, store: &Store) -> Option<PathBuf> {
        let has_runs = |folder: &&Path| store.index().runs_of(folder, Shelf::ALL).next().is_some();
        Some(match self.place.as_ref()? {
            Place::Workspace(workspace) => workspace.clone(),
            Place::Around(folder) => folder.ancestors().find(has_runs).unwrap_or(folder).into(),
        })
    }

    fn shelves(&self) -> &'static [Shelf] {
        if self.is_open_only { Shelf::OPEN } else { Shelf::ALL }
    }

    /// The runs of the place that is covered, in whatever state.
    fn candidates(&self, store: &Store) -> BTreeSet<RunId> {
        let Some(workspace) = self.workspace(store) else { return store.run_ids().into_iter().collect() };
        // A run that was staged from a subfolder with `--whole-repo` is that folder's too.
        let depth = if matches!(self.place, Some(Place::Workspace(_))) { usize::MAX } else { 1 };
        let records = workspace.ancestors().take(depth).flat_map(|top| store.index().runs_of(top, self.shelves()));
        let is_there = |record: &RunRecord| *record.workspace == *workspace || record.origin() == workspace;
        records.filter(is_there).map(|record| record.id).collect()
    }

    fn admits(&self, record: &RunRecord) -> bool {
        self.shelves().contains(&Shelf::of(record)) && (self.states.is_empty() || self.states.contains(&record.state()))
    }

    /// The runs that are covered. One that cannot be read is among them, so that the sweep tells of it.
    fn covered(&self, store: &Store) -> BTreeSet<RunId> {
        let mut ids = self.candidates(store);
        if self.is_open_only || !self.states.is_empty() {
            ids.retain(|id| {
                let dir = store.run(id);
                dir.read().map_or(true, |record| self.admits(&as_it_stands(&dir, record)))
            });
        }
        ids
    }
}

pub(super) async fn list(engine: &Engine) -> Result<Sweep> {
    let Engine { store, filter, .. } = engine.clone();
    blocking(move || {
        let mut sweep = Sweep::default();
        let mut by_age = BTreeMap::new();
        for id in filter.candidates(&store) {
            let dir = store.run(&id);
            match dir.read().map(|record| as_it_stands(&dir, record)) {
                Ok(record) if filter.admits(&record) => {
                    // The history counts whole seconds, in which many runs can begin.
                    let began = (record.history.first().map_or(u64::MAX, |row| row.at), dir.first_owned_at());
                    by_age.insert((began, id), record.report());
                }
                Ok(_) => {}
                Err(error) => sweep.add(&id, Err(error)),
            }
        }
        let older = by_age.len().saturating_sub(filter.newest.unwrap_or(usize::MAX));
        sweep.runs = by_age.into_values().skip(older).collect();
        Ok(sweep)
    })
    .await
}

/// Removes what dead processes left in the state folder.
pub(super) async fn reap(engine: &Engine) -> Result<()> {
    let store = engine.store.clone();
    blocking(move || {
        store.reap();
        Ok(())
    })
    .await
}

/// Lets `visit` work on each run, on up to `at_once` at a time. It gives a report for a run that it did something to.
pub(super) async fn visit_each<F>(engine: &Engine, at_once: usize, visit: impl Fn(Job) -> F) -> Result<Sweep>
where
    F: Future<Output = Result<Option<Report>>> + Send + 'static,
{
    let mut engine = engine.clone();
    engine.caller.siblings = Some(Arc::default());
    let Engine { store, filter, .. } = engine.clone();
    let mut waiting = blocking(move || Ok(filter.covered(&store))).await?;
    let mut visits = JoinSet::new();
    let mut outcomes = BTreeMap::new();
    loop {
        while visits.len() < at_once
            && !engine.caller.cancel.is_cancelled()
            && let Some(id) = waiting.pop_first()
        {
            let job = engine.job(&id, Contact::default());
            let work = detached(job.control.cancel.clone(), visit(job.clone()));
            visits.spawn(async move { (id, measured(&job, work.await)) }.in_current_span().with_current_subscriber());
        }
        // After a cancellation too, each visit that has begun gets to end in order.
        let Some(ended) = visits.join_next().await else { break };
        outcomes.extend([ended.map_err(lost)?]);
    }
    if !waiting.is_empty() {
        return Err(crate::control::cancelled());
    }
    let mut sweep = Sweep::default();
    for (id, outcome) in outcomes {
        sweep.add(&id, outcome);
    }
    Ok(sweep)
}
