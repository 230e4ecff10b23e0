//! Making one transport call from blocking code, with an idle timeout.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::probe::{KnownAbilities, Overheard};
use super::transport::{Pulse, Tail};
use super::{Call, Ending, Purpose, SharedTransport};
use crate::control::{Control, block_on, stalled};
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
    /// Whether the sandbox had `gzip` when it was claimed.
    pub(crate) has_gzip: bool,
    /// For `--via` and ssh, what the channel carries. Any other transport takes whole scripts, and passes bytes.
    pub(crate) known: Option<KnownAbilities>,
    pub(crate) attempt: u32,
    pub(crate) received: Arc<AtomicU64>,
}

/// A transport at work, and how it ended.
struct Task {
    handle: JoinHandle<io::Result<Ending>>,
    outcome: Option<io::Result<Ending>>,
}

impl Task {
    fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.outcome.is_none() {
            let joined = ready!(Pin::new(&mut self.handle).poll(context));
            self.outcome = Some(joined.unwrap_or_else(|panic| Err(io::Error::other(panic.to_string()))));
        }
        Poll::Ready(())
    }

    fn has_failed(&mut self, context: &mut Context<'_>) -> bool {
        self.poll_end(context).is_ready() && matches!(self.outcome, Some(Err(_)))
    }
}

/// A call in flight. Reading gives the script's standard output.
pub(super) struct Connection<'a> {
    channel: &'a Channel,
    output: DuplexStream,
    task: Task,
    errors: Tail,
    pub(super) overheard: Overheard,
    /// Whether the script's reply has begun.
    pub(super) has_replied: bool,
    has_answered: bool,
    /// What the script prints before its reply to show that its work advances.
    pub(super) sign_of_life: String,
    /// When the last sign of life came. Before the reply, other output does not count as one, however much there is.
    last_life: Instant,
    /// Beats when input goes in, or the transport sees otherwise that the far end is alive.
    has_fed: &'a Pulse,
    /// Set while the host has no input ready, which is no fault of the far end.
    is_starved: &'a AtomicBool,
}

impl Channel {
    pub(super) fn add_received(&self, bytes: u64) {
        self.received.fetch_add(bytes, Relaxed);
        self.control.tally.add_received(bytes);
    }

    /// The seconds between two signs of life from a script that is at work.
    pub(super) fn pace(&self) -> u64 {
        (self.idle.as_secs() / 4).clamp(1, 60)
    }

    /// Runs `work`, which reads or writes a local sandbox directly, under the idle timeout.
    pub(super) fn waiting<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.control.waiting_on("the sandbox", self.idle, work)
    }

    /// Starts `script`, feeds it `input`, and lets `read` take its output.
    pub(super) fn call<T>(
        &self,
        script: String,
        purpose: Purpose,
        mut input: impl Read + Send,
        read: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let (feed, far_input) = tokio::io::duplex(PIPE);
        let (output, far_output) = tokio::io::duplex(PIPE);
        let errors = Tail::new(self.limits.get(Limit::StderrSize).try_into().unwrap_or(usize::MAX));
        self.control.tally.add_call(&script);
        let has_fed = &Pulse::default();
        let is_starved = &AtomicBool::new(false);
        let call = Call {
            script,
            input: Box::new(far_input),
            output: Box::new(far_output),
            errors: Box::new(errors.clone()),
            purpose,
            attempt: self.attempt,
            pulse: has_fed.clone(),
        };
        let over = CancellationToken::new();
        std::thread::scope(|scope| {
            scope.spawn(|| self.feed(&mut input, feed, has_fed, is_starved, &over));
            let _stop_feeding = over.clone().drop_guard();
            let task = Task { handle: self.control.runtime.spawn(self.transport.start(call)), outcome: None };

            read(&mut Connection {
                channel: self,
                output,
                task,
                errors,
                overheard: Overheard::default(),
                has_replied: false,
                has_answered: false,
                sign_of_life: String::new(),
                last_life: Instant::now(),
                has_fed,
                is_starved,
            })
        })
    }

    /// Copies `input` into `pipe`, until it ends, the far end takes no more, or the call is `over`.
    fn feed(
        &self,
        input: &mut impl Read,
        mut pipe: DuplexStream,
        has_fed: &Pulse,
        is_starved: &AtomicBool,
        over: &CancellationToken,
    ) {
        let mut chunk = vec![0; PIPE];
        let go_on = || if over.is_cancelled() { Err(Error::new(Reason::Cancelled, "")) } else { Ok(()) };
        loop {
            is_starved.store(true, Relaxed);
            let count = input.read(&mut chunk);
            is_starved.store(false, Relaxed);
            let Ok(count @ 1..) = count else { return };
            // Small writes show life more often on a slow link.
            for part in chunk[..count].chunks(1 << 15) {
                let Ok(Ok(())) = block_on(pipe.write_all(part), go_on) else { return };
                has_fed.beat();
                self.control.tally.add_sent(part.len() as u64);
            }
        }
    }
}

impl Connection<'_> {
    /// Lets the transport end, and gives what it returned. One that takes too long counts as lost.
    pub(super) fn close(&mut self) -> io::Result<Ending> {
        let start = Instant::now();
        let (output, task, overheard) = (&mut self.output, &mut self.task, &mut self.overheard);
        // A transport cannot end while it waits to write what follows the reply.
        let mut drain = pin!(async {
            let mut rest = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut rest).await
                && start.elapsed() < GRACE
            {
                overheard.hear(&rest[..count]);
            }
            std::future::pending::<()>().await;
        });
        let ending = poll_fn(|context| {
            // The transport's last output may come with its end.
            let ended = task.poll_end(context);
            let _ = drain.as_mut().poll(context);
            ended
        });
        let _ =
            block_on(ending, || if start.elapsed() < GRACE { Ok(()) } else { Err(stalled("the transport", GRACE)) });
        task.outcome.replace(Ok(Ending::Lost)).unwrap_or(Ok(Ending::Lost))
    }

    /// The transport's own error, as the failure of this call.
    pub(super) fn failure(&self, error: io::Error) -> Error {
        // One of our own transports may know the reason exactly.
        let error = match error.downcast::<Error>() {
            Ok(exact) => return exact,
            Err(error) => error,
        };
        let reason = match error.kind() {
            ErrorKind::TimedOut => Reason::TransferStalled,
            _ if self.has_answered => Reason::TransferDropped,
            ErrorKind::NotFound
            | ErrorKind::PermissionDenied
            | ErrorKind::ConnectionRefused
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkUnreachable => Reason::TransportUnavailable,
            _ => Reason::TransferDropped,
        };
        let cause = printable(error.to_string().as_bytes());
        Error::new(reason, format!("the transport failed: {cause}{}", self.complaints())).caused_by(error)
    }

    /// The end of standard output and of standard error. A terminal mixes the two.
    pub(super) fn last_words(&self) -> String {
        String::from_utf8_lossy(&[self.overheard.text(), b"\n", &self.errors.bytes()].concat()).into()
    }

    /// The end of standard error, safe to print.
    pub(super) fn complaints(&self) -> String {
        let kept = self.errors.bytes();
        let lines = kept[kept.len().saturating_sub(QUOTED)..].split(|&b| b == b'\n').map(<[u8]>::trim_ascii);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).map(printable).collect();
        if lines.is_empty() { String::new() } else { format!("; it said: {}", lines.join(" | ")) }
    }
}

impl Read for Connection<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.channel.control.check()?;
        let mut since = if self.has_replied { Instant::now() } else { self.last_life };
        let has_noise = self.has_answered && !self.has_replied;
        let mut go_on = || {
            if self.has_fed.take() || self.is_starved.load(Relaxed) {
                since = Instant::now();
            }
            if since.elapsed() < self.channel.idle {
                return self.channel.control.check();
            }
            Err(stalled(if has_noise { "the sandbox but noise" } else { "the sandbox" }, self.channel.idle))
        };
        // Noise may never leave a pause in which to look at the clock.
        if has_noise {
            go_on()?;
        }
        let mut reading = pin!(self.output.read(buffer));
        // A transport that failed may have left its output open, as in a task of its own.
        let next = poll_fn(|context| {
            let has_failed = self.task.has_failed(context);
            match reading.as_mut().poll(context) {
                Poll::Pending if has_failed => Poll::Ready(Ok(0)),
                polled => polled,
            }
        });
        let count = block_on(next, go_on)??;
        let is_sign = || memchr::memmem::find(&buffer[..count], self.sign_of_life.as_bytes()).is_some();
        let has_advanced = !self.has_replied && !self.sign_of_life.is_empty() && is_sign();
        self.last_life = if has_advanced { Instant::now() } else { since };
        self.overheard.hear(&buffer[..count]);
        self.has_answered |= count > 0;
        self.channel.add_received(count as u64);
        Ok(count)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.task.handle.abort();
    }
}
