//! `import`: making a run of an exported file. Nothing outside a temp folder is written until all of it is checked.

mod commands;
mod project;
mod repos;
mod unpushed;

use std::path::Path;

use serde::Serialize;

use super::export::{left_behind, report};
use crate::choices::Existing;
use crate::error::Result;
use crate::job::Job;
use crate::limits::Limits;
use crate::report::{Report, Warning};
use crate::store::transfer::Arrival;
use crate::store::{Route, RunRecord, Starter, StoredPath, WorkspaceIdentity};

/// A run that [`Engine::import`](crate::Engine::import) added.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Imported {
    /// The run as it stands here. Its warnings tell what did not come along.
    #[serde(flatten)]
    pub report: Report,
    /// What later calls on the run will execute on this machine, each as the flag that set it, such as `--via 'env'`.
    pub commands: Vec<String>,
}

/// `job` is about no run yet: it lends the state folder, and the way to be cancelled.
pub(super) fn import(job: &Job, file: &Path, workspace: Option<&Path>, limits: &Limits) -> Result<Imported> {
    let store = &job.dir.store;
    store.reap();
    let arrival = Arrival::unpack(store, file, limits, &job.control)?;
    arrival.check_id_is_free(store)?;
    repos::check_packs(&arrival, limits, &job.control)?;
    let (root, repos) = project::find(job, &arrival, workspace)?;
    repos.check()?;
    if let Some(repo) = repos.top() {
        unpushed::owe_to_workspace(&arrival, &root, repo, limits)?;
    }
    job.control.check()?;

    let mut record = arrival.record.clone();
    let mut warnings = repos.warnings(&record.id);
    warnings.extend(settle_in(&mut record, root.path()));
    let owner = arrival.claim_id(store)?;
    repos.install(&mut record, &arrival.scratch)?;
    arrival.move_in(store, &record, &owner)?;
    Ok(Imported { report: report(&record, warnings), commands: commands::held_by(&record) })
}

/// Drops what was true only on the old machine, and what would let the file choose a place to write to.
fn settle_in(record: &mut RunRecord, workspace: &Path) -> Vec<Warning> {
    record.workspace = StoredPath(workspace.into());
    record.workspace_identity = Some(WorkspaceIdentity::of(workspace));
    record.pinned.clear();
    record.abandoned_apply = None;
    distrust_sandbox(record);
    let warnings = [forget_events_file(record), hand_over_receipt(record), warn_of_missing_sandbox(record)];
    warnings.into_iter().flatten().collect()
}

fn distrust_sandbox(record: &mut RunRecord) {
    record.sandbox.is_imported = true;
    // A folder that is not found from here may still hold the work.
    record.sandbox.is_unconfirmed |= record.sandbox.claim.is_some() && !record.state().is_finished();
    if record.sandbox.route == Route::Local {
        record.sandbox.identity.clear();
    }
    if matches!(record.scope.existing, Existing::Replace | Existing::Reuse) {
        record.scope.existing = Existing::Refuse;
    }
}

fn forget_events_file(record: &mut RunRecord) -> Option<Warning> {
    let all = [&mut record.defaults, &mut record.settings].into_iter().chain(&mut record.settings_before_replay);
    let files: Vec<_> = all.filter_map(|settings| settings.events.take()).collect();
    let cause = format!("Events no longer go to {}.", files.last()?.display());
    Some(left_behind(format!("{cause} Name a file on this machine with --events.")))
}

/// The wrapper of a local command writes its exit record into the old state folder, where this one never looks.
fn hand_over_receipt(record: &mut RunRecord) -> Option<Warning> {
    if !record.keeps_receipt_on_host() {
        return None;
    }
    let invocation = record.invocation.as_mut()?;
    invocation.starter = Starter::Caller;
    let next = format!("Report its end with `copyback stopped {} {} --exit N`.", record.id, invocation.token);
    Some(left_behind(format!("A command was still running where the run was exported. {next}")))
}

fn warn_of_missing_sandbox(record: &RunRecord) -> Option<Warning> {
    let sandbox = &record.sandbox;
    if sandbox.route != Route::Local || sandbox.claim.is_none() || sandbox.path.is_dir() {
        return None;
    }
    let cause = format!("The sandbox was the local folder {}, which is not here.", sandbox.path.display());
    Some(left_behind(format!("{cause} Saved results still land. To reach it, pass --sandbox, --via or --ssh.")))
}
