//! Gathering a call's input into pieces, without waiting for input that may never come.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};

const READ: usize = 1 << 18;

pub(super) struct PendingInput {
    /// `None` once it has ended.
    source: Option<Box<dyn AsyncRead + Send + Unpin>>,
    /// Read, and not sent yet.
    pub(super) gathered: Vec<u8>,
}

impl PendingInput {
    pub(super) fn new(source: Box<dyn AsyncRead + Send + Unpin>) -> Self {
        Self { source: Some(source), gathered: Vec::new() }
    }

    /// Reads until `wanted` bytes are gathered, the input ends, or `patience` runs out.
    pub(super) async fn gather(&mut self, wanted: usize, patience: Duration) -> io::Result<()> {
        let deadline = Instant::now() + patience;
        while self.gathered.len() < wanted {
            let Some(source) = &mut self.source else { break };
            self.gathered.reserve(READ);
            let Ok(count) = timeout_at(deadline, source.read_buf(&mut self.gathered)).await else { break };
            if count? == 0 {
                self.source = None;
            }
        }
        Ok(())
    }

    pub(super) fn is_spent(&self) -> bool {
        self.source.is_none() && self.gathered.is_empty()
    }
}
