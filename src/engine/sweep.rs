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
use crate::store::{RunDir, RunId, RunRecord, Shelf, Store};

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

    /// The runs of the place that is covered, in whatever state, each once.
    fn candidates<'a>(&self, store: &'a Store) -> Box<dyn Iterator<Item = Candidate> + 'a> {
        let Some(workspace) = self.workspace(store) else {
            return Box::new(BTreeSet::from_iter(store.run_ids()).into_iter().map(Candidate::Unread));
        };
        // A run that was staged from a subfolder with `--whole-repo` is that folder's too.
        let depth = if matches!(self.place, Some(Place::Workspace(_))) { usize::MAX } else { 1 };
        let tops: Vec<_> = workspace.ancestors().take(depth).map(Path::to_owned).collect();
        let shelves = self.shelves();
        let records = tops.into_iter().flat_map(move |top| store.index().runs_of(&top, shelves));
        let is_there = move |record: &RunRecord| *record.workspace == *workspace || record.origin() == workspace;
        // The index may have a run on two shelves.
        let mut seen = BTreeSet::new();
        let distinct = records.filter(is_there).filter(move |record| seen.insert(record.id.clone()));
        Box::new(distinct.map(|record| Candidate::Read(Box::new(record))))
    }

    fn admits(&self, record: &RunRecord) -> bool {
        self.shelves().contains(&Shelf::of(record)) && (self.states.is_empty() || self.states.contains(&record.state()))
    }

    /// The runs that are covered. One that cannot be read is among them, so that the sweep tells of it.
    fn covered(&self, store: &Store) -> BTreeSet<RunId> {
        let admits_all = !self.is_open_only && self.states.is_empty();
        let mut ids = BTreeSet::new();
        for candidate in self.candidates(store) {
            let dir = store.run(candidate.id());
            if admits_all || candidate.into_record(&dir).map_or(true, |record| self.admits(&record)) {
                ids.insert(dir.id);
            }
        }
        ids
    }
}

/// A run that a sweep may cover. Finding it by its workspace has read its record already.
enum Candidate {
    Unread(RunId),
    Read(Box<RunRecord>),
}

impl Candidate {
    fn id(&self) -> &RunId {
        match self {
            Self::Unread(id) => id,
            Self::Read(record) => &record.id,
        }
    }

    /// The record as the run's next owner will find it.
    fn into_record(self, dir: &RunDir) -> Result<RunRecord> {
        let record = match self {
            Self::Unread(_) => dir.read()?,
            Self::Read(record) => *record,
        };
        Ok(as_it_stands(dir, record))
    }
}

pub(super) async fn list(engine: &Engine) -> Result<Sweep> {
    let Engine { store, filter, .. } = engine.clone();
    blocking(move || {
        let mut sweep = Sweep::default();
        let mut by_age = BTreeMap::new();
        for candidate in filter.candidates(&store) {
            let dir = store.run(candidate.id());
            match candidate.into_record(&dir) {
                Ok(record) if filter.admits(&record) => {
                    // The history counts whole seconds, in which many runs can begin.
                    let began = (record.history.first().map_or(u64::MAX, |row| row.at), dir.first_owned_at());
                    by_age.insert((began, dir.id), record.report());
                }
                Ok(_) => {}
                Err(error) => sweep.add(&dir.id, Err(error)),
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
        let (id, outcome) = ended.map_err(lost)?;
        outcomes.insert(id, outcome);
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
