//! Passing a command's output on, less the exit record that its wrapper prints after it. That saves a call.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{self, Child};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use memchr::memmem;
use tokio::sync::watch;

use super::Streams;
use crate::control::TICK;

/// Opens and closes the record. It is printable, since a channel may drop control characters.
const EDGE: u8 = b'^';
const LONGEST_RECORD: usize = 32;
const CHUNK: usize = 1 << 16;
/// How long a few bytes that may begin the record are held back. The reader may be waiting for them.
const HOLD: Duration = Duration::from_millis(250);
/// More bytes than these do not match the record's opening by chance, and are held for as long as it takes.
const BY_CHANCE: usize = 8;
/// How long a pipe that a helper of the transport keeps open may be silent before the record is given up.
const SILENCE: Duration = Duration::from_secs(2);
/// No pipe holds more chunks than these, so any further ones come from a process that outlives the call.
const CHUNKS_IN_FLIGHT: u64 = 64;

/// What comes before the record of the command with this token.
pub(super) fn opening(token: &str) -> String {
    format!("{}copyback-receipt-{token}:", char::from(EDGE))
}

/// Takes the record out of a stream.
struct RecordFilter {
    opening: Vec<u8>,
    held: Vec<u8>,
    record: Option<Vec<u8>>,
}

impl RecordFilter {
    /// Gives the bytes that are surely the command's own.
    fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(bytes);
        let mut from = 0;
        while let Some(found) = memmem::find(&text[from..], &self.opening) {
            let start = from + found;
            let body = start + self.opening.len();
            let rest = &text[body..text.len().min(body + LONGEST_RECORD)];
            match memchr::memchr(EDGE, rest) {
                Some(length) => {
                    self.record = Some(rest[..length].to_vec());
                    text.drain(start..=body + length);
                    from = start;
                }
                None if rest.len() < LONGEST_RECORD => {
                    self.held = text.split_off(start);
                    return text;
                }
                None => from = body,
            }
        }
        let last_edge = memchr::memrchr(EDGE, &text).filter(|&start| self.opening.starts_with(&text[start..]));
        self.held = text.split_off(last_edge.unwrap_or(text.len()));
        text
    }
}

#[derive(Clone, Default)]
struct RelayState {
    record: Option<Vec<u8>>,
    chunks: u64,
    /// Whether the relay waits for the reader of the output, and not for the command.
    is_writing: bool,
}

/// Stands between a command and its standard output until nothing can write there any more.
pub(super) struct Relay(watch::Receiver<RelayState>);

impl Relay {
    /// Puts a pipe in the place of the output in `streams`. If the errors go to the same file, they take the pipe too,
    /// which keeps the two in order.
    pub(super) fn start(streams: &mut Streams, token: &str) -> io::Result<Self> {
        let target = streams.output.take().map_or_else(|| io::stdout().as_fd().try_clone_to_owned(), Ok)?;
        let (pipe, inlet) = io::pipe()?;
        let errors = streams.errors.as_ref().map_or(io::stderr().as_fd(), AsFd::as_fd).try_clone_to_owned()?;
        if is_same_file(target.as_fd(), errors.as_fd()) {
            streams.errors = Some(inlet.try_clone()?.into());
        }
        streams.output = Some(inlet.into());

        // Without a stand-in, only the death of this process is worse for the command.
        let stand_in = StandIn::start(&pipe, &target).ok();
        let filter = RecordFilter { opening: opening(token).into(), held: Vec::new(), record: None };
        let (sender, chunks) = sync_channel(0);
        let (progress, watched) = watch::channel(RelayState::default());
        thread::Builder::new().spawn(move || read_chunks(pipe, &sender))?;
        thread::Builder::new().spawn(move || {
            // An output that takes no more closes the pipe, so the command learns of it as it would have by itself.
            if let Err(error) = write_chunks(chunks, filter, target.into(), &progress) {
                tell_of_lost_output(&error, errors.into());
            }
            drop(stand_in);
        })?;
        Ok(Self(watched))
    }

    /// Lets the output drain after the way to the command has closed, and gives the record if one came.
    pub(super) async fn finish(mut self) -> Option<Vec<u8>> {
        let last_chunk = self.0.borrow().chunks + CHUNKS_IN_FLIGHT;
        loop {
            let RelayState { record, chunks, is_writing } = self.0.borrow_and_update().clone();
            let patience = if record.is_some() { TICK } else { SILENCE };
            match tokio::time::timeout(patience, self.0.changed()).await {
                Ok(Ok(())) if chunks < last_chunk => {}
                Err(_) if is_writing => {}
                _ => return self.0.borrow().record.clone(),
            }
        }
    }
}

/// A command whose last write went into the pipe cannot tell of it by itself. A reader that left has lost nothing.
fn tell_of_lost_output(error: &io::Error, mut errors: File) {
    if error.kind() != ErrorKind::BrokenPipe {
        let _ = writeln!(errors, "copyback: the command's output is incomplete, since it cannot be written: {error}");
    }
}

fn is_same_file(one: BorrowedFd, other: BorrowedFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    identity(one).is_ok_and(|one| identity(other) == Ok(one))
}

fn read_chunks(mut pipe: PipeReader, chunks: &SyncSender<Vec<u8>>) {
    let mut chunk = vec![0; CHUNK];
    loop {
        match pipe.read(&mut chunk) {
            Ok(count @ 1..) if chunks.send(chunk[..count].to_vec()).is_ok() => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

fn write_chunks(
    chunks: Receiver<Vec<u8>>,
    mut filter: RecordFilter,
    mut target: File,
    progress: &watch::Sender<RelayState>,
) -> io::Result<()> {
    loop {
        let may_be_output = (1..=BY_CHANCE).contains(&filter.held.len());
        let output = match chunks.recv_timeout(if may_be_output { HOLD } else { Duration::MAX }) {
            Ok(chunk) => filter.pass(&chunk),
            Err(RecvTimeoutError::Timeout) => std::mem::take(&mut filter.held),
            Err(RecvTimeoutError::Disconnected) => return write_all(&mut target, &filter.held),
        };
        progress.send_modify(|progress| {
            progress.record.clone_from(&filter.record);
            progress.chunks += 1;
            progress.is_writing = true;
        });
        write_all(&mut target, &output)?;
        progress.send_modify(|progress| progress.is_writing = false);
    }
}

/// Another process that shares the file may have made it non-blocking.
fn write_all(target: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match target.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(1)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A process that takes over the relay when this one ends. The command outlives us, and a broken pipe would kill it.
struct StandIn {
    child: Child,
    /// The stand-in waits for this pipe to close.
    _lifeline: PipeWriter,
}

impl StandIn {
    fn start(pipe: &PipeReader, target: &OwnedFd) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let mut command = process::Command::new("/bin/sh");
        command.args(["-c", "read -r line <&2; exec cat 2>/dev/null"]).current_dir("/").process_group(0);
        let child = command.stdin(pipe.try_clone()?).stdout(target.try_clone()?).stderr(watched).spawn()?;
        Ok(Self { child, _lifeline: lifeline })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_record_is_taken_out_wherever_the_stream_is_split() {
        let ours = opening("t1");
        let before = format!("a^^copyback- {}exited 1 end^ {ours}{} ^", opening("t2"), "x".repeat(LONGEST_RECORD));
        let stream = format!("{before}{ours}exited 7 end^logout^co");
        for size in 1..=stream.len() {
            let mut filter = RecordFilter { opening: ours.clone().into(), held: Vec::new(), record: None };
            let mut output: Vec<_> = stream.as_bytes().chunks(size).flat_map(|chunk| filter.pass(chunk)).collect();
            output.extend(&filter.held);
            assert_eq!(String::from_utf8(output).unwrap(), format!("{before}logout^co"), "{size}");
            assert_eq!(filter.record.as_deref(), Some(&b"exited 7 end"[..]), "{size}");
        }
    }
}
