//! Making one transport call from blocking code, with an idle timeout.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;

use super::{Call, Ending, Purpose, SharedTransport};
use crate::control::{Control, block_on};
use crate::error::{Error, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::tree::printable;

const PIPE: usize = 1 << 18;
/// How long a transport gets to end after its reply has.
const GRACE: Duration = Duration::from_secs(2);
/// How much of standard error goes into a message.
const QUOTED: usize = 600;

/// A transport, and the terms on which it is used.
#[derive(Clone)]
pub(crate) struct Channel {
    pub(crate) transport: SharedTransport,
    pub(crate) control: Control,
    pub(crate) limits: Limits,
    pub(crate) idle: Duration,
    /// Whether bytes cross a network, so that compressing them pays.
    pub(crate) is_slow: bool,
    pub(crate) attempt: u32,
    pub(crate) received: Arc<AtomicU64>,
}

/// The end of standard error, up to a cap.
#[derive(Clone)]
struct Tail(Arc<Mutex<Vec<u8>>>, usize);

impl AsyncWrite for Tail {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(self.1);
        kept.drain(..excess);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// A call in flight. Reading gives the script's standard output.
pub(super) struct Connection<'a> {
    channel: &'a Channel,
    output: DuplexStream,
    task: JoinHandle<io::Result<Ending>>,
    errors: Tail,
    /// Set when input goes in, which shows that the far end is alive.
    has_fed: &'a AtomicBool,
    /// Set while the host has no input ready, which is no fault of the far end.
    is_starved: &'a AtomicBool,
}

impl Channel {
    /// Starts `script`, feeds it `input`, and lets `read` take its output.
    pub(super) fn call<T>(
        &self,
        script: String,
        purpose: Purpose,
        mut input: impl Read + Send,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let ((mut feed, far_input), (output, far_output)) = (tokio::io::duplex(PIPE), tokio::io::duplex(PIPE));
        let errors = Tail(Arc::default(), self.limits.get(Limit::StderrSize).try_into().unwrap_or(usize::MAX));
        let (input_end, output_end, errors_end) = (Box::new(far_input), Box::new(far_output), Box::new(errors.clone()));
        let call =
            Call { script, input: input_end, output: output_end, errors: errors_end, purpose, attempt: self.attempt };
        let (has_fed, is_starved) = (&AtomicBool::new(false), &AtomicBool::new(false));
        let over = tokio_util::sync::CancellationToken::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut chunk = vec![0; PIPE];
                let go_on = || if over.is_cancelled() { Err(Error::new(Reason::Cancelled, "")) } else { Ok(()) };
                let mut next = |chunk: &mut [u8]| {
                    is_starved.store(true, Relaxed);
                    let count = input.read(chunk);
                    is_starved.store(false, Relaxed);
                    count
                };
                while let Ok(count @ 1..) = next(&mut chunk) {
                    // Small writes show life more often on a slow link.
                    for part in chunk[..count].chunks(1 << 15) {
                        let Ok(Ok(())) = block_on(feed.write_all(part), go_on) else { return };
                        has_fed.store(true, Relaxed);
                    }
                }
                drop(feed);
            });
            let _stop_feeding = over.clone().drop_guard();
            let task = self.control.runtime.spawn(self.transport.start(call));
            read(&mut Connection { channel: self, output, task, errors, has_fed, is_starved })
        })
    }
}

impl Connection<'_> {
    /// Lets the transport end, and says how it did. `Err` is a transport that could not start.
    pub(super) fn close(&mut self) -> Result<String> {
        let start = Instant::now();
        let (output, task) = (&mut self.output, &mut self.task);
        let ending = async {
            let mut rest = [0; 4096];
            while matches!(output.read(&mut rest).await, Ok(1..)) && start.elapsed() < GRACE {}
            task.await
        };
        let ending = block_on(ending, || {
            if start.elapsed() < GRACE { Ok(()) } else { Err(Error::new(Reason::TransferStalled, "")) }
        });
        let how = match ending {
            Ok(Ok(Ok(Ending::Exited(status)))) => format!("the transport exited with status {status}"),
            Ok(Ok(Err(error))) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::new(Reason::TransportUnavailable, error));
            }
            Ok(Ok(Err(error))) => format!("the transport failed: {}", printable(error.to_string().as_bytes())),
            _ => "the transport gave no exit status".into(),
        };
        Ok(how + &self.complaints())
    }

    /// The end of standard error, safe to print.
    pub(super) fn complaints(&self) -> String {
        let kept = self.errors.0.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = kept[kept.len().saturating_sub(QUOTED)..].split(|&b| b == b'\n').map(<[u8]>::trim_ascii);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).map(printable).collect();
        if lines.is_empty() { String::new() } else { format!("; it said: {}", lines.join(" | ")) }
    }
}

impl Read for Connection<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.channel.control.check()?;
        let mut since = Instant::now();
        let count = block_on(self.output.read(buffer), || {
            if self.has_fed.swap(false, Relaxed) || self.is_starved.load(Relaxed) {
                since = Instant::now();
            }
            if since.elapsed() < self.channel.idle {
                return self.channel.control.check();
            }
            let message =
                format!("nothing came from the sandbox for {:?}; check it, or raise --idle-timeout", self.channel.idle);
            Err(Error::new(Reason::TransferStalled, message))
        })??;
        self.channel.received.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
