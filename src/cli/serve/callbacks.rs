//! The client's providers, hooks and listeners, as the library's own.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use copyback::{Engine, HookKind, Provider, ProviderTransport, RestoreOptions};
use serde_json::{Value, json};

use super::params::{Params, Refusal};
use super::peer::Peer;
use crate::flags::With;

type Turn = tokio::sync::Mutex<()>;

/// Makes the calls that share one of the client's providers take turns at it.
#[derive(Clone, Default)]
pub(super) struct ProviderTurns(Arc<Mutex<HashMap<String, Weak<Turn>>>>);

impl ProviderTurns {
    fn of(&self, provider: &Value) -> Arc<Turn> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turn| turn.strong_count() > 0);
        let known = all.entry(provider.to_string()).or_default();
        let turn = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&turn);
        turn
    }
}

/// The client, on behalf of one of its calls.
#[derive(Clone)]
pub(super) struct Callbacks {
    pub(super) peer: Peer,
    pub(super) call: Value,
}

pub(super) struct ClientProvider {
    client: Callbacks,
    id: Value,
    turn: Arc<Turn>,
}

impl Callbacks {
    pub(super) fn provider(
        &self,
        spec: Value,
        turns: &ProviderTurns,
    ) -> Result<ProviderTransport<ClientProvider>, Refusal> {
        let mut spec = Params::new("provider", spec)?;
        let id = spec.required("id")?;
        let provider = ClientProvider { client: self.clone(), turn: turns.of(&id), id };
        let transport = ProviderTransport::new(provider)
            .with(spec.optional("max_file")?, ProviderTransport::max_file)
            .with(spec.optional("max_command")?, ProviderTransport::max_command)
            .with(spec.duration("command_timeout")?, ProviderTransport::command_timeout)
            .with(spec.optional::<String>("scratch")?, ProviderTransport::scratch);
        spec.finish()?;
        Ok(transport)
    }

    pub(super) fn add_hook(&self, options: RestoreOptions, kind: HookKind) -> RestoreOptions {
        let Self { peer, call } = self.clone();
        options.hook(kind, move |context| {
            let peer = peer.clone();
            let workspace = context.workspace.to_string_lossy();
            let params = json!({ "call": call, "hook": kind, "run": context.run, "workspace": workspace });
            async move { peer.ask("hook", params).await.map(drop).map_err(Into::into) }
        })
    }

    pub(super) fn add_listener(&self, engine: Engine) -> Engine {
        let Self { peer, call } = self.clone();
        engine.on_event(move |run, event| peer.notify("event", json!({ "call": call, "run": run, "event": event })))
    }
}

impl ClientProvider {
    async fn ask(&self, method: &str, mut params: Value) -> io::Result<Value> {
        params["call"] = self.client.call.clone();
        params["provider"] = self.id.clone();
        let _turn = self.turn.lock().await;
        self.client.peer.ask(method, params).await.map_err(io::Error::other)
    }
}

impl Provider for ClientProvider {
    async fn exec(&self, command: &str) -> io::Result<Option<String>> {
        let output = self.ask("provider.exec", json!({ "command": command })).await?;
        serde_json::from_value(output).map_err(|_| io::Error::other("the provider's exec must give text or nothing"))
    }

    async fn upload(&self, local: &Path, remote: &str) -> io::Result<()> {
        self.ask("provider.upload", json!({ "local": local.to_string_lossy(), "remote": remote })).await.map(drop)
    }

    async fn download(&self, remote: &str, local: &Path) -> io::Result<()> {
        self.ask("provider.download", json!({ "remote": remote, "local": local.to_string_lossy() })).await.map(drop)
    }
}
