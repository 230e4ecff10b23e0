//! An imported run's word for where its sandbox is. It counts only once the folder there has proved itself.

use super::Job;
use crate::choices::Existing;
use crate::error::{Error, Reason, Result};
use crate::intake::IdentityEvidence;
use crate::store::{Claim, RunRecord, StoredPath};

impl Job {
    /// Fails if the sandbox's path came with an import, and the folder there is not this run's.
    pub(crate) fn prove_place(&self, record: &RunRecord) -> Result<()> {
        if !record.sandbox.is_imported || self.find_proof(record)? {
            return Ok(());
        }
        let (id, path) = (&record.id, record.sandbox.path.display());
        let cause = format!("run {id} was imported, and nothing at {path} shows that it is its sandbox");
        Err(Error::new(Reason::BadSandboxPath, format!("{cause}; if that is the place, name it with --sandbox")))
    }

    /// As [`Self::prove_place`], before a new sandbox is made. One that was a scratch folder needs no old place.
    pub(crate) fn prove_place_to_fill(&self, record: &RunRecord) -> Result<()> {
        if record.sandbox.is_imported && has_scratch_sandbox(record) {
            return self.find_proof(record).map(drop);
        }
        self.prove_place(record)
    }

    fn find_proof(&self, record: &RunRecord) -> Result<bool> {
        if record.sandbox.path.as_os_str().is_empty() {
            return Ok(false);
        }
        match self.shell(record, 0)?.identity_evidence() {
            Ok(IdentityEvidence::Marker | IdentityEvidence::OlderMarker | IdentityEvidence::Identity) => {
                self.dir.change(|stored| stored.sandbox.is_imported = false)?;
                Ok(true)
            }
            Ok(IdentityEvidence::Inode | IdentityEvidence::None) => Ok(false),
            Err(error) if matches!(error.reason(), Reason::SandboxVanished | Reason::ForeignSandbox) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl RunRecord {
    /// Gives up an imported path that never proved itself, so that the next sandbox is a new scratch folder.
    pub(crate) fn forget_unproved_place(&mut self) {
        let sandbox = &mut self.sandbox;
        if sandbox.is_imported {
            sandbox.is_imported = false;
            sandbox.path = StoredPath::default();
            sandbox.claim = None;
            sandbox.remains = None;
            self.scope.existing = Existing::Refuse;
        }
    }

    /// What `--existing` means for this run. A scratch folder is the run's alone, so it has nothing to reuse.
    pub(crate) fn existing(&self) -> Existing {
        match self.scope.existing {
            Existing::Reuse if has_scratch_sandbox(self) => Existing::Refuse,
            existing => existing,
        }
    }

    /// Whether the run has claimed a folder under `--existing reuse`, or may have.
    pub(crate) fn has_reused_folder(&self) -> bool {
        self.sandbox.claim.or(self.sandbox.remains) == Some(Claim::Marker)
    }

    /// The name of a scratch folder that a sandbox's own shell places.
    pub(crate) fn scratch_name(&self) -> String {
        format!("copyback-{}-{}", self.id, &self.sandbox.token[..6])
    }
}

fn has_scratch_sandbox(record: &RunRecord) -> bool {
    let path = &record.sandbox.path;
    let is_in_state_folder = path.ends_with(format!("sandboxes/{}", record.id));
    path.as_os_str().is_empty() || is_in_state_folder || path.ends_with(record.scratch_name())
}
