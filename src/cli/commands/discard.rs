//! `discard`, for one run or several.

use std::collections::HashSet;
use std::path::Path;

use copyback::{Code, Reach, Reason, Report, Run, Unrestored};

use super::Session;
use crate::failure::Failure;
use crate::flags::Contact;

impl Session<'_> {
    /// Gives the exit status.
    pub(super) async fn discard(
        &self,
        mut names: Vec<String>,
        contact: Contact,
        work: Unrestored,
    ) -> Result<u8, Failure> {
        if names.len() > 1 {
            return self.discard_several(names, contact, work).await;
        }
        let run = self.find_among_all(names.pop(), |_| true).await?.reach(contact.reach());
        self.output.discarded(run.id(), run.discard(work).await?.as_ref());
        Ok(0)
    }

    pub(super) async fn discard_exported(
        &self,
        mut names: Vec<String>,
        contact: Contact,
        file: &Path,
    ) -> Result<(), Failure> {
        if names.len() > 1 {
            return Err(Failure::usage("--exported names one run's file; discard that run by itself".into()));
        }
        let run = self.find_among_all(names.pop(), |_| true).await?.reach(contact.reach());
        self.output.discarded(run.id(), Some(&run.discard_exported(file).await?));
        Ok(())
    }

    /// Goes on past a refusal. Gives the exit status.
    async fn discard_several(&self, names: Vec<String>, contact: Contact, work: Unrestored) -> Result<u8, Failure> {
        if contact.sandbox.is_some() {
            return Err(Failure::usage("--sandbox names one run's folder; discard that run by itself".into()));
        }
        let reach = contact.reach();
        // All are looked up first, so that dropping one run cannot make a prefix fit another.
        let found: Vec<_> = names.into_iter().map(|name| (self.engine.run(&name), name)).collect();
        let mut seen = HashSet::new();
        let mut dropped = Vec::new();
        let mut refused = Vec::new();
        for (run, name) in found {
            let id = run.as_ref().map_or(name, |run| run.id().into());
            if !seen.insert(id.clone()) {
                continue;
            }
            match self.discard_unless_cancelled(run, &reach, work).await {
                Ok(report) => dropped.push((id, report)),
                Err(failure) => refused.push((id, failure)),
            }
        }
        Ok(self.output.discarded_several(&dropped, &refused))
    }

    async fn discard_unless_cancelled(
        &self,
        run: Result<Run, copyback::Error>,
        reach: &Reach,
        work: Unrestored,
    ) -> Result<Option<Report>, Failure> {
        if self.signals.cancel.is_cancelled() {
            return Err(Failure::new(Code::RestoreFailed, Reason::Cancelled, "the call was cancelled".into()));
        }
        Ok(run?.reach(reach.clone()).discard(work).await?)
    }
}
