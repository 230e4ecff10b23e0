//! The commands on what the state folder holds: its runs, its rescued work and the settings that it trusts.

use std::path::Path;
use std::time::Duration;

use copyback::{Code, Engine, Limit, Reason, Rescued, State, Unrestored};

use super::Session;
use crate::failure::Failure;
use crate::flags::{Restoring, With};
use crate::output::Swept;

impl Session<'_> {
    pub(super) async fn status(&self, name: &str) -> Result<(), Failure> {
        self.output.status(&self.engine.run(name)?.status().await?);
        Ok(())
    }

    pub(super) async fn list(&self, here: bool, states: Vec<State>, limit: Option<usize>) -> Result<(), Failure> {
        let engine = self.narrowed(here).only_states(states).with(limit, Engine::newest);
        self.output.swept(&engine.runs().await?, Swept::Listed);
        Ok(())
    }

    pub(super) async fn recover(&self, here: bool, restoring: Restoring) -> Result<(), Failure> {
        self.output.swept(&self.narrowed(here).recover(restoring.options()).await?, Swept::Recovered);
        Ok(())
    }

    pub(super) async fn gc(
        &self,
        older_than: Option<Duration>,
        work: Unrestored,
        here: bool,
        dry_run: bool,
    ) -> Result<(), Failure> {
        let engine = self.narrowed(here).with(self.workspace.as_ref().filter(|_| !here), Engine::only_workspace);
        let retention = older_than.unwrap_or(Engine::RETENTION);
        if dry_run {
            self.output.swept(&engine.gc_dry_run(retention, work).await?, Swept::WouldDrop);
        } else {
            self.output.swept(&engine.gc(retention, work).await?, Swept::Dropped);
        }
        Ok(())
    }

    pub(super) async fn export(&self, name: &str, file: &Path) -> Result<(), Failure> {
        self.output.exported(&self.engine.run(name)?.export(file).await?, file);
        Ok(())
    }

    pub(super) async fn import(&self, file: &Path, limits: Vec<(Limit, u64)>) -> Result<(), Failure> {
        self.output.imported(&self.engine.import_with_limits(file, self.workspace.as_deref(), limits).await?);
        Ok(())
    }

    pub(super) async fn trust(&self) -> Result<(), Failure> {
        self.output.trusted(&self.engine.trust(self.workspace()).await?);
        Ok(())
    }

    pub(super) async fn write_rescued(&self, id: &str, folder: &Path) -> Result<(), Failure> {
        self.output.rescued_to(&self.engine.write_rescued(id, folder).await?, folder);
        Ok(())
    }

    pub(super) async fn list_rescued(&self, id: Option<String>) -> Result<(), Failure> {
        self.output.rescued(&self.find_rescued(id).await?);
        Ok(())
    }

    /// The rescued work with this id, or else all of it; with `-C`, only that workspace's.
    async fn find_rescued(&self, id: Option<String>) -> Result<Vec<Rescued>, Failure> {
        let mut entries = self.engine.clone().with(self.workspace.as_ref(), Engine::only_workspace).rescued().await?;
        let Some(id) = id else { return Ok(entries) };
        entries.retain(|entry| entry.id == id);
        if entries.is_empty() {
            let message = format!("nothing is rescued under the id {id:?}; `copyback rescued` lists what is");
            return Err(Failure::new(Code::UnknownRun, Reason::UnknownRun, message));
        }
        Ok(entries)
    }
}
