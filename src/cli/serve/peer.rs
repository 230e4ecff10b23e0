//! The client at the other end of standard input and output: the messages to it, and the answers that it owes.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// What the client answered to a call back, or the message of its error.
pub(super) type Answer = Result<Value, String>;
type Waiting = HashMap<u64, oneshot::Sender<Answer>>;

const GONE: &str = "the client has gone";

enum Outgoing {
    Line(String),
    End,
}

#[derive(Clone)]
pub(super) struct Peer {
    outgoing: mpsc::UnboundedSender<Outgoing>,
    /// `None` once no answer can come any more.
    waiting: Arc<Mutex<Option<Waiting>>>,
    last_id: Arc<AtomicU64>,
}

/// The lines of standard input. They are read on a thread of their own, since that read cannot be interrupted.
pub(super) fn incoming() -> mpsc::UnboundedReceiver<Vec<u8>> {
    let (sender, lines) = mpsc::unbounded_channel();
    thread::spawn(move || {
        for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let _ = sender.send(line);
        }
    });
    lines
}

fn write_all(mut lines: mpsc::UnboundedReceiver<Outgoing>) -> io::Result<()> {
    while let Some(Outgoing::Line(line)) = lines.blocking_recv() {
        let mut output = io::stdout().lock();
        output.write_all(line.as_bytes())?;
        output.flush()?;
    }
    Ok(())
}

impl Peer {
    /// Also gives the thread that writes, so that a client which is slow to read blocks no work.
    pub(super) fn start() -> (Self, JoinHandle<io::Result<()>>) {
        let (outgoing, lines) = mpsc::unbounded_channel();
        let peer = Self { outgoing, waiting: Arc::new(Mutex::new(Some(Waiting::new()))), last_id: Arc::default() };
        (peer, thread::spawn(move || write_all(lines)))
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outgoing.send(Outgoing::Line(format!("{message}\n")));
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// Calls the client back. If the future is dropped first, the client is told that no answer is wanted.
    pub(super) async fn ask(&self, method: &str, params: Value) -> Answer {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        self.waiting().as_mut().ok_or(GONE)?.insert(id, sender);
        let _question = Question { peer: self, id };
        self.send(json!({ "id": id, "method": method, "params": params }));
        answer.await.unwrap_or(Err(GONE.into()))
    }

    /// Hands an answer to whoever asked, unless they have given up.
    pub(super) fn answered(&self, id: u64, answer: Answer) {
        if let Some(asker) = self.forget(id) {
            let _ = asker.send(answer);
        }
    }

    /// Fails every call back, now and from now on.
    pub(super) fn give_up_on_answers(&self) {
        self.waiting().take();
    }

    /// Waits until standard output can no longer be written.
    pub(super) async fn stops_reading(&self) {
        self.outgoing.closed().await;
    }

    /// Ends the thread that writes, after all that was sent.
    pub(super) fn finish(&self) {
        let _ = self.outgoing.send(Outgoing::End);
    }

    fn forget(&self, id: u64) -> Option<oneshot::Sender<Answer>> {
        self.waiting().as_mut()?.remove(&id)
    }

    fn waiting(&self) -> MutexGuard<'_, Option<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Question<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        if self.peer.forget(self.id).is_some() {
            self.peer.notify("cancel", json!({ "id": self.id }));
        }
    }
}
