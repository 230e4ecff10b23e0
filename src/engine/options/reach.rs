//! Where a sandbox is.

use std::path::PathBuf;

use crate::job::Contact;
use crate::sandbox::{CommandTransport, SharedTransport, Transport};

/// Where a sandbox is. By default it is a scratch folder on this machine, which is a copy and no security boundary.
///
/// Given to [`Run::reach`](crate::Run::reach), what is set replaces what the run remembers.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reach(pub(crate) Contact);

impl Reach {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder in the sandbox.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// Goes through a program on the host. The run remembers it, so any process can go the same way.
    pub fn command(mut self, command: CommandTransport) -> Self {
        self.0.route = Some(command.0);
        self
    }

    /// Goes through the runtime's own transport, which it must supply again whenever it reopens the run.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.0.transport = Some(SharedTransport::new(transport));
        self
    }

    /// A prefix for the caller's command alone, such as `docker exec -it box`.
    pub fn exec_via(mut self, prefix: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.exec_via = Some(prefix.into_iter().map(Into::into).collect());
        self
    }

    /// This, with `weaker` for what is not set.
    pub(super) fn over(self, Self(weaker): Self) -> Self {
        let Self(own) = self;
        let route = own.route.or(weaker.route.filter(|_| own.transport.is_none()));
        Self(Contact { path: own.path.or(weaker.path), route, exec_via: own.exec_via.or(weaker.exec_via), ..own })
    }
}
