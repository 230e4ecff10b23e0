//! The benchmark's own binary as a remote shell: `race slow-pipe LOG HOST COMMAND...` runs the command behind a slow link.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub const WORD: &str = "slow-pipe";
const LATENCY: Duration = Duration::from_millis(150);
const BYTES_PER_SECOND: f64 = 10e6;

/// Both directions together.
static BYTES: AtomicUsize = AtomicUsize::new(0);

pub fn log_if_asked() -> Option<PathBuf> {
    let mut words = std::env::args_os().skip(1);
    words.next().filter(|word| word == WORD)?;
    words.next().map(PathBuf::from)
}

/// Runs the command, and adds a line to `log` with the number of bytes that crossed.
pub fn serve(log: &Path) -> ! {
    let words: Vec<_> = std::env::args_os().skip(4).collect();
    BYTES.store(words.iter().map(|word| word.len() + 1).sum(), Relaxed);
    sleep(LATENCY);
    let mut command = Command::new(&words[0]);
    let mut child = command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    // The command may end without reading all of its input.
    spawn(|| pass_on(unbuffered(io::stdin().as_fd()), input));
    pass_on(output, unbuffered(io::stdout().as_fd())).unwrap();
    let status = child.wait().unwrap();
    let line = format!("{}\n", BYTES.load(Relaxed));
    File::options().create(true).append(true).open(log).unwrap().write_all(line.as_bytes()).unwrap();
    std::process::exit(status.code().unwrap_or(1))
}

/// rsync hands its remote shell sockets that do not block.
fn unbuffered(stream: BorrowedFd) -> File {
    rustix::io::ioctl_fionbio(stream, false).unwrap();
    stream.try_clone_to_owned().unwrap().into()
}

fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    // A sleep that overshoots is made up for, but a longer pause earns no burst.
    const SLACK: Duration = Duration::from_millis(5);
    let mut chunk = vec![0; 64 << 10];
    let mut free_at = Instant::now();
    while let count @ 1.. = from.read(&mut chunk)? {
        free_at = free_at.max(Instant::now() - SLACK) + Duration::from_secs_f64(count as f64 / BYTES_PER_SECOND);
        sleep(free_at.saturating_duration_since(Instant::now()));
        BYTES.fetch_add(count, Relaxed);
        to.write_all(&chunk[..count])?;
    }
    Ok(())
}
