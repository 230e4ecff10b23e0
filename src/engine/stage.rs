//! `stage`: making a run, or taking up the one that has the id already.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::Completed;
use super::{StageOptions, discard, refresh};
use crate::choices::{Existing, Unrestored};
use crate::control::random_name;
use crate::error::{Code, Error, Reason, Result};
use crate::git::Repo;
use crate::intake::IdentityEvidence;
use crate::job::{Contact, Job, workspace};
use crate::lifecycle::{Operation, Permit};
use crate::report::{Report, State};
use crate::scan::refuse_git_folder;
use crate::stage::{self, as_stage_failure};
use crate::store::{Claim, History, IdOrigin, Route, RunRecord, SandboxRecord, StoredPath};

/// How long a call waits for another one that is filling the same run's sandbox.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) fn stage(job: &Job, Completed { mut options, warning, own_copy_in, .. }: Completed) -> Result<Report> {
    options.check()?;
    let workspace = widen_to_repository(workspace::resolve(&options.workspace)?, &mut options)?;
    // A variable that is not set must show before anything is copied.
    options.variables.environment(&BTreeMap::new())?;
    for path in &mut options.scope.writable {
        *path = resolve_writable(path, &workspace, job.dir.store.home())?;
    }
    let mut record = make_or_take_up(job, &workspace, &options)?;
    let mut warnings =
        Vec::from_iter(warning.into_iter().chain(stage::warn_of_idle_patterns(job, &record, &own_copy_in)?));
    warnings.retain(|warning| !record.outcome.summary.warnings.contains(warning));
    if !warnings.is_empty() {
        let add = |record: &mut RunRecord| record.outcome.summary.warnings.extend(warnings);
        // In any other state, the stored warnings are those of a turn.
        if record.state() == State::Staged { record = job.dir.change(add)? } else { add(&mut record) }
    }
    Ok(record.report())
}

/// A mount follows links, so the path is judged and stored without them.
fn resolve_writable(path: &Path, workspace: &Path, state: &Path) -> Result<StoredPath> {
    let refuse = |why: &str| Error::new(Reason::BadOption, format!("--writable {} {why}", path.display()));
    let real = path.canonicalize().map_err(|error| refuse(&format!("cannot be found ({error}); make it first")))?;
    if real.parent().is_none() {
        return Err(refuse("would confine nothing; name the folders that the command needs"));
    }
    if real.starts_with(workspace) {
        return Err(refuse("lies in the workspace, whose copy is writable anyway; leave it out"));
    }
    if state.canonicalize().is_ok_and(|state| real.starts_with(state)) {
        return Err(refuse("lies in the state folder, which stays hidden; leave it out"));
    }
    Ok(StoredPath(real))
}

fn make_or_take_up(job: &Job, workspace: &Path, options: &StageOptions) -> Result<RunRecord> {
    job.dir.reserve()?;
    job.dir.note_named();
    // A run that is filled is returned at once, though another process may be working on it.
    if let Some(record) = find(job, workspace, options)?
        && job.permit(&record, Operation::Stage)?.keeps_state()
    {
        return job.retrying(|job| reopen(job, &record, options));
    }
    let _owner = job.own(PATIENCE)?;
    let Some(record) = find(job, workspace, options)? else { return create(job, options, workspace) };
    let permit = job.permit(&record, Operation::Stage)?;
    if permit.keeps_state() {
        return job.retrying(|job| reopen(job, &record, options));
    }
    if record.history.is_empty() {
        return resume_first_staging(job, &permit, &record, options);
    }
    job.retrying(|job| {
        reopen(job, &job.dir.read()?, options)?;
        refresh::resume(job, &permit, &job.catch_up()?, Unrestored::Protect)
    })
}

/// Under `--whole-repo`, the workspace is the repository's top, and the folder that was named is where commands start.
fn widen_to_repository(folder: PathBuf, options: &mut StageOptions) -> Result<PathBuf> {
    if !options.is_whole_repo || Repo::locate(&folder).is_some() {
        return Ok(folder);
    }
    let Some(top) = stage::enclosing_repository(&folder) else {
        let cause = format!("{} is no part of a Git repository", folder.display());
        return Err(Error::new(Reason::BadOption, format!("{cause}; leave --whole-repo out to stage it alone")));
    };
    options.scope.subfolder = folder.strip_prefix(top).ok().map(|subfolder| StoredPath(subfolder.into()));
    Ok(top.into())
}

/// The run with the job's id, if there is one.
fn find(job: &Job, workspace: &Path, options: &StageOptions) -> Result<Option<RunRecord>> {
    let record = match job.dir.read() {
        Err(error) if error.reason() == Reason::UnknownRun => return Ok(None),
        record => record?,
    };
    if options.is_whole_repo && *record.workspace != *workspace && record.workspace.starts_with(workspace) {
        return Err(staged_otherwise(&record, "--whole-repo"));
    }
    if *record.workspace != *workspace && record.origin() != workspace {
        let theirs = record.workspace.display();
        let message = format!("run {} exists already, for the workspace {theirs}; choose another --id", record.id);
        return Err(Error::new(Reason::WrongState, message));
    }
    Ok(Some(record))
}

fn create(job: &Job, options: &StageOptions, workspace: &Path) -> Result<RunRecord> {
    let sandbox = SandboxRecord {
        route: Route::Local,
        abilities: None,
        exec_via: None,
        path: StoredPath::default(),
        token: random_name(16),
        identity: String::new(),
        claim: None,
        remains: None,
        is_unconfirmed: false,
        is_imported: false,
        is_taken: false,
        has_lfs: false,
        has_gzip: false,
        git_version: String::new(),
    };
    let mut record = RunRecord::new(job.dir.id.clone(), StoredPath(workspace.into()), Default::default(), sandbox);
    record.id_origin = if options.id.is_some() { IdOrigin::Chosen } else { IdOrigin::Generated };
    let permit = job.permit(&record, Operation::Stage)?;
    let filled = fill_first(job, &permit, record.clone(), options).map_err(as_stage_failure);
    if let Err(error) = &filled {
        // A run with the caller's own name stays, to be resumed, unless the call itself was wrong.
        let can_resume = options.id.is_some() && matches!(error.code(), Code::StageFailed | Code::RestoreLockTimeout);
        if !can_resume {
            discard::abandon(&job.uncancellable(), &record);
        }
    }
    filled
}

fn resume_first_staging(job: &Job, permit: &Permit, record: &RunRecord, options: &StageOptions) -> Result<RunRecord> {
    // The folder bears our marker by now, so it would pass for ours and be emptied.
    let may_hold_others_files = record.scope.existing == Existing::Keep
        && !matches!(record.sandbox.claim, Some(Claim::Folder | Claim::Contents));
    if may_hold_others_files && options.scope.existing == Some(Existing::Refuse) {
        return Err(staged_otherwise(record, "--existing"));
    }
    if record.has_reused_folder() && options.scope.existing.is_some_and(|existing| existing != Existing::Reuse) {
        return Err(staged_otherwise(record, "--existing"));
    }
    // What has been sent cannot be told from the folder's own files, so it cannot be taken out again.
    let is_narrowed = options.scope.exclude.iter().any(|pattern| !record.scope.exclude.contains(pattern));
    if record.sandbox.claim == Some(Claim::StagedPaths) && is_narrowed {
        return Err(staged_otherwise(record, "--exclude"));
    }
    fill_first(job, permit, record.clone(), options)
}

/// Adds this call's options to the record, and fills the sandbox for the first time.
fn fill_first(job: &Job, permit: &Permit, mut record: RunRecord, options: &StageOptions) -> Result<RunRecord> {
    if job.contact.transport.is_some() && record.sandbox.route == Route::Local {
        record.sandbox.route = Route::Custom;
    }
    let earlier_path = record.sandbox.path.clone();
    job.contact.apply_to(&mut record);
    if record.sandbox.path != earlier_path {
        // What was expected of one folder must not decide how much of another is ours.
        record.sandbox.remains = None;
    }
    options.scope.apply_to(&mut record.scope);
    take_defaults(&mut record, options);
    if !Repo::is_bare_at(&record.workspace) {
        refuse_git_folder(&record.workspace)?;
    }
    stage::settle_source(&mut record)?;
    job.check_way_is_confined(&record)?;
    job.confinement(&record).map_or(Ok(()), |confinement| confinement.check())?;
    job.dir.write(&record)?;
    check_readable(&record)?;
    job.retrying(|job| stage::fill(job, permit, &stage::clear_sandbox(job, &job.dir.read()?, Unrestored::Protect)?))
}

/// Adds this call's restoring options to the run's defaults, and puts them in force.
fn take_defaults(record: &mut RunRecord, options: &StageOptions) {
    let given = &options.defaults.settings;
    record.defaults = given.over(&record.defaults);
    record.settings = given.over(&record.settings);
    if let Some(lasting) = &mut record.settings_before_replay {
        *lasting = given.over(lasting);
    }
}

/// Refuses a repository that cannot be restored into, before the sandbox is touched.
fn check_readable(record: &RunRecord) -> Result<()> {
    if record.scope.history != History::None
        && let Some(repo) = Repo::open(&record.workspace)?
    {
        repo.index()?;
    }
    Ok(())
}

/// Takes up a run that was filled before. Each option of this call is honoured, or refused by name.
fn reopen(job: &Job, record: &RunRecord, options: &StageOptions) -> Result<RunRecord> {
    if let Some(flag) = options.scope.flag_that_changes(&record.scope) {
        return Err(staged_otherwise(record, flag));
    }
    if changes_reuse(record, options) {
        return Err(staged_otherwise(record, "--existing"));
    }
    let branch = &options.defaults.settings.branch;
    if branch.is_some() && *branch != record.defaults.branch {
        return Err(staged_otherwise(record, "--branch"));
    }
    let place = locate_sandbox(job, record)?;
    let take_on = |record: &mut RunRecord| {
        place.apply_to(record);
        options.scope.apply_to(&mut record.scope);
        take_defaults(record, options);
    };
    let mut changed = record.clone();
    take_on(&mut changed);
    let is_same =
        changed.sandbox == record.sandbox && changed.settings == record.settings && changed.defaults == record.defaults;
    job.check_way_is_confined(&changed)?;
    if is_same && changed.scope == record.scope {
        return Ok(changed);
    }
    job.dir.change(take_on)
}

/// Whether the call would have a folder reused that the run cleans up, or the other way round.
fn changes_reuse(record: &RunRecord, options: &StageOptions) -> bool {
    let is_reusing = record.has_reused_folder() || record.scope.existing == Existing::Reuse;
    options.scope.existing.is_some_and(|existing| (existing == Existing::Reuse) != is_reusing)
}

/// This call's way to the sandbox, with its path resolved. Fails if it leads to another folder than the run's.
fn locate_sandbox(job: &Job, record: &RunRecord) -> Result<Contact> {
    let mut contact = job.contact.clone();
    // A sandbox that was cleaned up has no folder to miss. The new way is for the next one.
    if record.sandbox.claim.is_none() {
        return Ok(contact);
    }
    let mut reached = record.clone();
    contact.apply_to(&mut reached);
    if reached.sandbox.path != record.sandbox.path {
        // The record has the path as the sandbox resolved it, so the same flag may spell it otherwise.
        contact.path = Some(job.shell(&reached, 0)?.resolve_path()?);
        contact.apply_to(&mut reached);
    }
    let flag = match &reached.sandbox.route {
        _ if reached.sandbox.path != record.sandbox.path => "--sandbox",
        route if *route == record.sandbox.route => return Ok(contact),
        Route::Ssh { .. } => "--ssh",
        _ => "--via",
    };
    match job.shell(&reached, 0)?.identity_evidence() {
        Ok(evidence) if evidence != IdentityEvidence::None => Ok(contact),
        Err(error) if !matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => Err(error),
        _ => Err(staged_otherwise(record, flag)),
    }
}

fn staged_otherwise(record: &RunRecord, flag: &str) -> Error {
    let cause = format!("run {} exists already, and was staged with another {flag}", record.id);
    Error::new(Reason::BadOption, format!("{cause}; leave {flag} out to go on with it, or choose another --id"))
}
