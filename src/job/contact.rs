//! The way to a run's sandbox: what its record remembers, and what this call says instead.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::Job;
use crate::choices::Existing;
use crate::error::{Error, Reason, Result};
use crate::sandbox::{Channel, CommandTransport, KnownAbilities, Place, SharedTransport, Shell};
use crate::store::{Marker, Route, RunId, RunRecord, SandboxRecord, StoredPath};

/// What one call says about the way to the sandbox. What it leaves unset is as the run remembers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contact {
    pub(crate) path: Option<PathBuf>,
    pub(crate) route: Option<Route>,
    pub(crate) exec_via: Option<Vec<String>>,
    pub(crate) transport: Option<SharedTransport>,
    pub(crate) wrappers: Vec<Wrapper>,
}

/// Goes around the transport in use, whichever that is, as a test suite's faults do.
#[derive(Clone)]
pub(crate) struct Wrapper(pub(crate) Arc<dyn Fn(SharedTransport) -> SharedTransport + Send + Sync>);

impl std::fmt::Debug for Wrapper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Wrapper")
    }
}

impl Contact {
    /// What a run's record cannot hold.
    pub(crate) fn transport_only(self) -> Self {
        Self { transport: self.transport, wrappers: self.wrappers, ..Self::default() }
    }

    pub(crate) fn changes_record(&self) -> bool {
        self.path.is_some() || self.route.is_some() || self.exec_via.is_some()
    }

    pub(crate) fn apply_to(&self, record: &mut RunRecord) {
        let sandbox = &mut record.sandbox;
        let before = sandbox.clone();
        if let Some(route) = &self.route {
            sandbox.route = route.clone();
        }
        if let Some(prefix) = &self.exec_via {
            sandbox.exec_via = Some(prefix.clone());
        }
        if let Some(path) = &self.path {
            sandbox.is_imported = false;
            // A path on this machine must mean the same to a process that starts in another folder.
            let absolute = std::path::absolute(path).ok().filter(|_| sandbox.route == Route::Local);
            sandbox.path = StoredPath(absolute.unwrap_or_else(|| path.clone()));
        }
        if sandbox.route != before.route {
            sandbox.abilities = None;
        }
        let has_moved = sandbox.route != before.route || sandbox.path != before.path;
        sandbox.is_unconfirmed |= has_moved;
        // `--existing replace` and `reuse` were given for the old folder, and must not empty the new one.
        if has_moved && matches!(record.scope.existing, Existing::Replace | Existing::Reuse) {
            record.scope.existing = Existing::Refuse;
        }
    }
}

/// What one call knows of the channels that it has used, so that none is probed twice.
#[derive(Clone, Default)]
pub(super) struct Channels(Arc<Mutex<Vec<(Route, KnownAbilities)>>>);

impl Channels {
    fn known(&self, route: &Route) -> KnownAbilities {
        let mut channels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, known)) = channels.iter().find(|(used, _)| used == route) {
            return known.clone();
        }
        let known = KnownAbilities::default();
        channels.push((route.clone(), known.clone()));
        known
    }
}

impl Job {
    /// Adds what this call has found out about the channel to a record that is about to be written.
    pub(crate) fn note_channel(&self, sandbox: &mut SandboxRecord) {
        sandbox.abilities = self.channels.known(&sandbox.route).get().or(sandbox.abilities);
    }

    /// What is known of the channel, if `--via` or ssh leads to the sandbox.
    fn known_channel(&self, sandbox: &SandboxRecord) -> Option<KnownAbilities> {
        if self.contact.transport.is_some() || matches!(sandbox.route, Route::Local | Route::Custom) {
            return None;
        }
        let known = self.channels.known(&sandbox.route);
        if let Some(abilities) = sandbox.abilities {
            known.learn(abilities);
        }
        Some(known)
    }

    /// A job on the run `id`, whose sandbox has turned up at the place of `sandbox`.
    pub(crate) fn for_occupant(&self, id: &RunId, sandbox: &SandboxRecord) -> Self {
        let contact = Contact {
            path: Some(sandbox.path.to_path_buf()),
            route: Some(sandbox.route.clone()),
            exec_via: None,
            transport: self.contact.transport.clone(),
            wrappers: Vec::new(),
        };
        Self { dir: self.dir.store.run(id), contact, ..self.clone() }
    }

    /// The record, with this call's way to the sandbox.
    pub(crate) fn record(&self) -> Result<RunRecord> {
        let mut record = self.dir.read()?;
        self.contact.apply_to(&mut record);
        Ok(record)
    }

    /// As [`Self::record`], and the run remembers that way from now on.
    pub(crate) fn remember_contact(&self) -> Result<RunRecord> {
        if !self.contact.changes_record() {
            return self.dir.read();
        }
        self.dir.update(|record| {
            self.contact.apply_to(record);
            self.check_way_is_confined(record)
        })
    }

    /// The sandbox's shell. A marker with less than `epoch` is an older copy's.
    pub(crate) fn shell(&self, record: &RunRecord, epoch: u64) -> Result<Shell> {
        self.check_way_is_confined(record)?;
        let route = &record.sandbox.route;
        let wrappers = &self.contact.wrappers;
        let channel = Channel {
            transport: wrappers.iter().fold(self.transport(record)?, |inner, wrapper| wrapper.0(inner)),
            control: self.control.clone(),
            limits: record.settings.limits.clone(),
            idle: record.settings.idle_wait(),
            is_slow: matches!(route, Route::Ssh { .. } | Route::Custom),
            has_gzip: record.sandbox.has_gzip,
            known: self.known_channel(&record.sandbox),
            attempt: self.attempt,
            received: Arc::default(),
        };
        let place = Place {
            path: record.sandbox.path.to_path_buf(),
            marker: Marker::new(record, epoch),
            identity: record.sandbox.identity.clone(),
        };
        let is_local = self.contact.transport.is_none() && wrappers.is_empty() && *route == Route::Local;
        let search_path = self.confinement(record).map(|confinement| confinement.search_path());
        Ok(Shell { channel, place, is_local, search_path })
    }

    fn transport(&self, record: &RunRecord) -> Result<SharedTransport> {
        if let Some(supplied) = &self.contact.transport {
            return Ok(supplied.clone());
        }
        if record.sandbox.route != Route::Custom {
            return Ok(SharedTransport::new(CommandTransport(record.sandbox.route.clone())));
        }
        let found = self.caller.transports.as_ref().and_then(|find| find(record.id.as_str()));
        found.ok_or_else(|| {
            let cause = "this run's sandbox is reached through its runtime's own transport";
            Error::new(Reason::TransportUnavailable, format!("{cause}; supply it again, or pass --via or --ssh"))
        })
    }
}
