//! `serve`: the library as JSON-RPC, as `doc/serve.md` describes it. This file routes messages and ends in order.

mod callbacks;
mod methods;
mod params;
mod peer;

use std::collections::HashMap;
use std::time::Duration;

use copyback::{Cancel, Engine};
use serde_json::{Map, Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{self, JoinError, JoinSet};

use crate::failure::Failure;
use methods::{Call, Shared};
use params::Refusal;
use peer::Peer;

const PARENT_CHECK: Duration = Duration::from_millis(250);

struct Server {
    engine: Engine,
    peer: Peer,
    shared: Shared,
    tasks: JoinSet<Result<Value, Refusal>>,
    running: HashMap<task::Id, Running>,
    is_ending: bool,
}

struct Running {
    /// `None` for a notification, which gets no answer.
    id: Option<Value>,
    cancel: Cancel,
}

pub(crate) async fn serve(engine: Engine) -> Result<(), Failure> {
    let watch = |kind| signal(kind).map_err(|error| Failure::usage(format!("cannot watch for signals: {error}")));
    let mut terminate = watch(SignalKind::terminate())?;
    let mut hangup = watch(SignalKind::hangup())?;
    // Ctrl-C reaches the client too, which decides what it means.
    let _interrupt = watch(SignalKind::interrupt())?;
    let mut orphaned = std::pin::pin!(parent_dies());
    let mut lines = peer::incoming();
    let (peer, writer) = Peer::start();
    let mut server = Server::new(engine, peer.clone());

    let mut has_client = true;
    while !(server.is_ending && server.tasks.is_empty()) {
        let had_client = has_client;
        tokio::select! {
            biased;
            Some(ended) = server.tasks.join_next_with_id() => server.answer(ended),
            _ = terminate.recv() => server.begin_to_end(),
            _ = hangup.recv() => server.begin_to_end(),
            line = lines.recv(), if has_client => match line {
                Some(line) => server.receive(&line),
                None => has_client = false,
            },
            () = &mut orphaned, if has_client => has_client = false,
            () = peer.stops_reading(), if has_client => has_client = false,
        }
        if had_client && !has_client {
            peer.give_up_on_answers();
            server.begin_to_end();
        }
    }
    peer.finish();
    // A child that the dead client forked may hold the pipe open without reading it.
    let _ = tokio::time::timeout(Duration::from_secs(5), task::spawn_blocking(|| writer.join())).await;
    Ok(())
}

/// The input does not end with the client if one of its children has inherited the pipe.
async fn parent_dies() {
    let parent = rustix::process::getppid();
    while rustix::process::getppid() == parent {
        tokio::time::sleep(PARENT_CHECK).await;
    }
}

impl Server {
    fn new(engine: Engine, peer: Peer) -> Self {
        Self {
            engine,
            peer,
            shared: Shared::default(),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            is_ending: false,
        }
    }

    fn receive(&mut self, line: &[u8]) {
        if line.trim_ascii().is_empty() {
            return;
        }
        match serde_json::from_slice(line) {
            Ok(Value::Object(message)) => self.route(message),
            Ok(_) => self.reply(Value::Null, Err(Refusal::NoRequest)),
            Err(error) => self.reply(Value::Null, Err(Refusal::NoJson(error))),
        }
    }

    fn route(&mut self, mut message: Map<String, Value>) {
        let id = message.remove("id");
        let params = message.remove("params").unwrap_or_default();
        let answer = match message.remove("error") {
            Some(error) => Some(Err(error["message"].as_str().unwrap_or("the client gave no reason").into())),
            None => message.remove("result").map(Ok),
        };
        match (message.remove("method"), id.as_ref().and_then(Value::as_u64).zip(answer)) {
            (Some(Value::String(method)), _) if method == "cancel" => self.cancel(&params["id"]),
            (Some(Value::String(method)), _) => self.start(id, method, params),
            (None, Some((id, answer))) => self.peer.answered(id, answer),
            _ => self.reply(id.unwrap_or_default(), Err(Refusal::NoRequest)),
        }
    }

    fn start(&mut self, id: Option<Value>, method: String, params: Value) {
        let cancel = Cancel::new();
        if self.is_ending {
            cancel.cancel();
        }
        let call = Call {
            id: id.clone().unwrap_or_default(),
            engine: self.engine.clone().with_cancel(cancel.clone()),
            cancel: cancel.clone(),
            peer: self.peer.clone(),
            shared: self.shared.clone(),
        };
        let task = self.tasks.spawn(async move { call.perform(&method, params).await });
        self.running.insert(task.id(), Running { id, cancel });
    }

    fn cancel(&self, id: &Value) {
        for call in self.running.values().filter(|call| call.id.as_ref() == Some(id)) {
            call.cancel.cancel();
        }
    }

    fn answer(&mut self, ended: Result<(task::Id, Result<Value, Refusal>), JoinError>) {
        let (task, outcome) = ended.unwrap_or_else(|error| (error.id(), Err(Refusal::Broken(error))));
        if let Some(id) = self.running.remove(&task).and_then(|call| call.id) {
            self.reply(id, outcome);
        }
    }

    fn reply(&self, id: Value, outcome: Result<Value, Refusal>) {
        self.peer.send(match outcome {
            Ok(result) => json!({ "id": id, "result": result }),
            Err(refusal) => json!({ "id": id, "error": refusal.json() }),
        });
    }

    /// A call that has begun to write finishes all the same.
    fn begin_to_end(&mut self) {
        self.is_ending = true;
        for call in self.running.values() {
            call.cancel.cancel();
        }
    }
}
