//! The calls that move a run to another state folder.

use std::path::Path;
use std::time::Duration;

use super::import::{Imported, import};
use super::{Engine, Run, export};
use crate::error::Result;
use crate::job::{Contact, Job, detached};
use crate::lifecycle::Operation;
use crate::limits::{Limit, Limits};
use crate::report::Report;
use crate::store::transfer::Arrival;
use crate::store::{Clearance, RunId, own_refs};

impl Run {
    /// Writes the run, in whatever state, to one file for [`Engine::import`]. The run and its sandbox stay as they are.
    ///
    /// The file holds source code and commands. Only its owner may read it, and it appears whole or not at all.
    pub async fn export(&self, file: impl AsRef<Path>) -> Result<Report> {
        let file = file.as_ref().to_owned();
        self.look(move |job| export::export(job, &file)).await
    }

    /// Drops this copy of a run that has moved, and leaves its sandbox to the copy that was imported.
    ///
    /// It refuses unless `file` is a whole export that holds all of the run's work.
    pub async fn discard_exported(&self, file: impl AsRef<Path>) -> Result<Report> {
        let file = file.as_ref().to_owned();
        self.look(move |job| discard_exported(job, &file)).await
    }
}

impl Engine {
    /// Adds the run that [`Run::export`] wrote to `file`. It runs none of the file's commands, and gives them to be read.
    ///
    /// `workspace` is a clone or a copy of the project. Without one, it is the current folder if that is the project,
    /// and else the folder that the run was staged from. [`Self::recover`] skips the run until a call has named it.
    pub async fn import(&self, file: impl AsRef<Path>, workspace: Option<&Path>) -> Result<Imported> {
        self.import_with_limits(file, workspace, []).await
    }

    /// As [`Self::import`], with other limits on the file than the default ones.
    pub async fn import_with_limits(
        &self,
        file: impl AsRef<Path>,
        workspace: Option<&Path>,
        limits: impl IntoIterator<Item = (Limit, u64)>,
    ) -> Result<Imported> {
        let file = file.as_ref().to_owned();
        let workspace = workspace.map(Path::to_owned);
        let mut chosen = Limits::default();
        for (limit, value) in limits {
            chosen.set(limit, value);
        }
        let job = self.job(&RunId::new("import")?, Contact::default());
        let work = move |job: &Job| import(job, &file, workspace.as_deref(), &chosen);
        detached(job.control.cancel.clone(), async move { job.blocking(work).await }).await
    }
}

fn discard_exported(job: &Job, file: &Path) -> Result<Report> {
    let store = &job.dir.store;
    let (_owner, record) = job.take_over(Duration::ZERO)?;
    let _permit = job.permit(&record, Operation::ForcedDiscard)?;
    let exported = Arrival::unpack(store, file, &Limits::none(), &job.control)?;
    let clearance = Clearance::by_exported_copy(&record, &exported.record)?;
    own_refs::remove_unless_shared(&record, &clearance)?;
    store.rescued(&record.id).end_run(&clearance)?;
    job.dir.remove(&clearance)?;
    Ok(export::report(&record, Vec::new()))
}
