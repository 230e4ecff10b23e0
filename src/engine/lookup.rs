//! From a name to a run.

use crate::choices::Unrestored;
use crate::control::random_name;
use crate::error::{Error, Reason, Result};
use crate::store::{IdOrigin, RunDir, RunId, Store};

/// How the caller named a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Naming {
    WholeId,
    Prefix,
}

pub(super) fn unused_id(store: &Store) -> Result<RunId> {
    loop {
        let id = RunId::new(&random_name(6))?;
        if !store.run(&id).exists() {
            return Ok(id);
        }
    }
}

pub(super) fn by_id(store: &Store, name: &str) -> Result<RunId> {
    let id = RunId::new(name).ok().filter(|id| store.run(id).exists());
    id.ok_or_else(|| unknown(store, name))
}

pub(super) fn by_id_or_prefix(store: &Store, name: &str) -> Result<(RunId, Naming)> {
    if let Ok(id) = by_id(store, name) {
        return Ok((id, Naming::WholeId));
    }
    if name.is_empty() || store.is_retired(name) {
        return Err(unknown(store, name));
    }
    let mut ids = store.index().ids_starting_with(name);
    if ids.len() > 1 {
        let ids: Vec<_> = ids.iter().map(RunId::as_str).collect();
        let message = format!("{name:?} fits several runs ({}); type more of the id", ids.join(", "));
        return Err(Error::new(Reason::AmbiguousRun, message));
    }
    let id = ids.pop().ok_or_else(|| unknown(store, name))?;
    Ok((id, Naming::Prefix))
}

/// Refuses to drop work on the strength of a prefix such as `job-1`, which may be meant as another run's whole id.
pub(super) fn check_may_drop(dir: &RunDir, naming: Naming, work: Unrestored) -> Result<()> {
    if work == Unrestored::Protect || naming == Naming::WholeId {
        return Ok(());
    }
    if dir.read().is_ok_and(|record| record.id_origin == IdOrigin::Generated) {
        return Ok(());
    }
    let message = format!("--force needs the run's whole id, not the start of it; if you mean {}, name that", dir.id);
    Err(Error::new(Reason::AmbiguousRun, message))
}

fn unknown(store: &Store, name: &str) -> Error {
    let home = store.home().display();
    Error::new(Reason::UnknownRun, format!("there is no run {name:?} in {home}; `copyback status` lists the runs"))
}
