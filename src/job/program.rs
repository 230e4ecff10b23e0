//! Giving a program what its run asks for: variables, and confinement.

use super::Job;
use crate::error::{Error, Reason, Result};
use crate::report::{Warning, WarningKind};
use crate::sandbox::{Confinement, Program};
use crate::store::{Route, RunRecord};

impl Job {
    pub(crate) fn confinement<'a>(&'a self, record: &'a RunRecord) -> Option<Confinement<'a>> {
        Confinement::of(record, self.dir.store.home())
    }

    /// Fails if the run is isolated, and this call would start a program or Git in its copy by another way.
    pub(crate) fn check_way_is_confined(&self, record: &RunRecord) -> Result<()> {
        let has_own_transport = self.contact.transport.is_some() || !self.contact.wrappers.is_empty();
        let is_direct = record.sandbox.route == Route::Local && record.sandbox.exec_via.is_none() && !has_own_transport;
        if is_direct || record.scope.isolation.is_none() {
            return Ok(());
        }
        let cause =
            "--isolate confines a sandbox on this machine, and not one behind --via, --ssh, --exec-via or a transport";
        Err(Error::new(
            Reason::BadOption,
            format!(
                "{cause}; leave one out, and if copyback.toml sets it, pass --no-config or a profile that unsets it"
            ),
        ))
    }

    /// `program` as it must run in this sandbox. The warning names the run's variables that have no value in this call.
    pub(crate) fn equip(&self, program: Program, record: &RunRecord) -> Result<(Program, Option<Warning>)> {
        let (environment, missing) = self.variables.environment(&record.scope.variables)?;
        let program = match self.confinement(record) {
            Some(confinement) => program.within(confinement.prefix()?, environment.over(confinement.environment())),
            None => program.within(Vec::new(), environment),
        };
        let warning = missing.first().map(|first| {
            let cause = format!("The run was staged with --env {}, and values are not stored.", missing.join(", "));
            let message = format!("{cause} To set one in this call too, pass --env {first}=VALUE.");
            Warning { kind: WarningKind::VariableMissing, message }
        });
        Ok((program, warning))
    }
}
