//! A folder that `--existing` lets us overwrite, and that is or holds another run's sandbox.

use std::time::Duration;

use super::clear_sandbox;
use crate::choices::{Existing, Unrestored};
use crate::error::{Error, Reason, Result};
use crate::intake::IdentityEvidence;
use crate::job::Job;
use crate::store::{Marker, Owner, Route, RunRecord, SandboxRecord};

/// Another run, which has no work in the folder and can start none while this value lives.
pub(super) struct Occupant {
    job: Job,
    _owner: Owner,
}

impl Occupant {
    /// The run whose `marker` the folder bears. Fails if it has work there that is nowhere else.
    ///
    /// A run of another state folder cannot be asked. For its files, `--existing` is the caller's word.
    pub(super) fn by_marker(job: &Job, record: &RunRecord, marker: &[u8]) -> Result<Option<Self>> {
        let Some(id) = Marker::run_in(marker) else { return Ok(None) };
        let other = job.for_occupant(&id, &record.sandbox);
        let Ok(theirs) = other.record() else { return Ok(None) };
        // The id may have been used again since.
        if Marker::new(&theirs, 0).age_of(marker).is_err() {
            return Ok(None);
        }
        Self::without_work(other, &theirs).map(Some)
    }

    /// The run that has lost its marker in the folder, as after `git clean -x`. Fails as [`Self::by_marker`] does, and
    /// also for a run whose sandbox lies further down and would be removed.
    pub(super) fn by_record(job: &Job, record: &RunRecord) -> Result<Option<Self>> {
        let ours = &record.sandbox;
        // Two runtimes' own transports may lead anywhere, so the same path says nothing there.
        if record.existing() == Existing::Refuse || ours.route == Route::Custom || !ours.path.is_absolute() {
            return Ok(None);
        }
        let real_path = (ours.route == Route::Local).then(|| ours.path.canonicalize().ok()).flatten();
        let path = real_path.as_deref().unwrap_or(&ours.path);
        let mut occupant = None;
        for theirs in job.dir.store.index().open_runs() {
            let place = &theirs.sandbox;
            let is_same = *place.path == *path;
            let is_removed = place.path.starts_with(path) && record.existing() != Existing::Keep;
            if theirs.id == record.id || place.route != ours.route || place.claim.is_none() || !(is_same || is_removed)
            {
                continue;
            }
            let other = job.for_occupant(&theirs.id, place);
            match identity_evidence(&other, &theirs)? {
                IdentityEvidence::None | IdentityEvidence::Inode => {}
                IdentityEvidence::Identity if is_same => occupant = Some(Self::without_work(other, &theirs)?),
                // Claiming the folder finds this marker.
                _ if is_same => {}
                _ => drop(Self::without_work(other, &theirs)?),
            }
        }
        Ok(occupant)
    }

    fn without_work(job: Job, theirs: &RunRecord) -> Result<Self> {
        let cleared = job.own(Duration::ZERO).and_then(|owner| {
            if theirs.is_fenced_off() && !theirs.state().is_finished() {
                crate::job::fence::check(&job, theirs)?;
            }
            clear_sandbox(&job, theirs, Unrestored::Protect).map(|_| owner)
        });
        cleared.map(|_owner| Self { job, _owner }).map_err(|error| {
            let (id, path) = (&theirs.id, theirs.sandbox.path.display());
            let next = format!("restore it, drop it with `copyback discard {id} --force`, or choose another --sandbox");
            let message = format!("{path} is the sandbox of run {id}, and may hold its only copy of some work; {next}");
            Error::new(Reason::SandboxNotEmpty, message).caused_by(error)
        })
    }

    /// Tells it that `folder` is ours now. It would otherwise take our files there for its own work.
    pub(super) fn evict(self, folder: &SandboxRecord) -> Result<()> {
        self.job.dir.change(|theirs| {
            // Its marker may have come with a copy of its sandbox.
            if theirs.sandbox.identity == folder.identity {
                theirs.sandbox.is_taken = true;
                theirs.sandbox.identity.clear();
            }
        })?;
        Ok(())
    }
}

fn identity_evidence(job: &Job, record: &RunRecord) -> Result<IdentityEvidence> {
    match job.shell(record, 0)?.identity_evidence() {
        Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => {
            Ok(IdentityEvidence::None)
        }
        evidence => evidence,
    }
}
