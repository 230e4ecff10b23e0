//! Running the host's `git` on one repository, with nothing that starts another program or a fetch.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use bstr::ByteSlice;

use crate::control::{Control, TICK};
use crate::error::{Error, Reason, Result};
use crate::git::outside;
use crate::tree::{Digest, printable};

const SETTINGS: [&str; 8] = [
    "core.hooksPath=/dev/null",
    "core.fsync=reference",
    "core.fsyncMethod=fsync",
    // A commit graph may be a sandbox's, or name commits that are gone.
    "core.commitGraph=false",
    "reftable.lockTimeout=3000",
    "pack.writeReverseIndex=false",
    "pack.indexVersion=2",
    "pack.packSizeLimit=0",
];

/// The host's `git`, aimed at one Git folder.
#[derive(Clone)]
pub(in crate::git) struct Program {
    git_dir: PathBuf,
    /// Object folders that are read besides the repository's own.
    pub(super) borrowed: Vec<PathBuf>,
    pub(super) control: Option<Control>,
}

/// A process that ends when this is dropped.
pub(super) struct Running(pub(super) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Program {
    /// A program without `control` is never interrupted, as one that holds a lock must not be.
    pub(in crate::git) fn new(git_dir: &Path, control: Option<&Control>) -> Self {
        Self { git_dir: git_dir.into(), borrowed: Vec::new(), control: control.cloned() }
    }

    pub(in crate::git) fn command(&self, arguments: &[&str]) -> Command {
        let mut git = outside::git(&self.git_dir);
        // A Git that is too old for `GIT_NO_LAZY_FETCH` finds no protocol that it may fetch with.
        git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_GRAFT_FILE", "/dev/null/none"), ("LC_ALL", "C")]);
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", path_list(&self.borrowed));
        // The working folder that the settings name may be gone. Ctrl-C is ours to handle.
        git.arg("--work-tree=/").process_group(0);
        for setting in SETTINGS {
            git.args(["-c", setting]);
        }
        git.args(arguments);
        git
    }

    /// A command that writes objects into the folder `into`, and only reads those in `own`, the repository's.
    pub(super) fn command_into(&self, into: &Path, own: &Path, arguments: &[&str]) -> Command {
        let mut git = self.command(arguments);
        let readable = [&self.borrowed[..], &[own.into()]].concat();
        git.env("GIT_OBJECT_DIRECTORY", into).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", path_list(&readable));
        git
    }

    /// Runs a command that must succeed, and gives what it printed.
    pub(in crate::git) fn ask(&self, action: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(action, self.run(self.command(arguments), |pipe| pipe.write_all(input))?)
    }

    /// Runs a command that must succeed, and gives its error output.
    pub(in crate::git) fn warnings(&self, action: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.run(self.command(arguments), |pipe| pipe.write_all(input))?;
        if output.status.success() { Ok(output.stderr) } else { succeeded(action, output) }
    }

    /// Asks a question to which Git answers "no" with status 1.
    pub(in crate::git) fn ask_whether(&self, action: &str, arguments: &[&str]) -> Result<Option<Vec<u8>>> {
        let output = self.run(self.command(arguments), |_| Ok(()))?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(succeeded(action, output)?.trim_ascii_end().to_vec()))
    }

    /// Writes a pack and its index into the folder `into`, of objects that are on disk. `own` is the object folder.
    pub(in crate::git) fn pack_objects(&self, ids: &[Digest], own: &Path, into: &Path) -> Result<()> {
        let arguments = ["pack-objects", "-q", "--window=0", "--delta-base-offset", "--compression=1"];
        // Git makes its temporary pack among the objects and renames it, so they are borrowed into `into`.
        let mut command = self.command_into(into, own, &arguments);
        command.arg(into.join("pack"));
        let output = self.run(command, |pipe| ids.iter().try_for_each(|id| writeln!(pipe, "{id}")))?;
        succeeded("write a pack", output).map(drop)
    }

    /// Writes a pack without an index. `feed` names its objects, after the commits that deltas may refer to.
    pub(in crate::git) fn pack_thinly(
        &self,
        pack: File,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let limits =
            ["-c", "core.bigFileThreshold=64m", "-c", "pack.windowMemory=64m", "-c", "pack.deltaCacheSize=32m"];
        let mut command = self.command(&limits);
        command.args(["pack-objects", "-q", "--window=10", "--delta-base-offset", "--compression=6", "--stdout"]);
        succeeded("write a pack", self.run_into(command, pack.into(), feed)?).map(drop)
    }

    /// Runs `command` to its end, or until the call is cancelled.
    pub(super) fn run(&self, command: Command, feed: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Output> {
        self.run_into(command, Stdio::piped(), feed)
    }

    fn run_into(
        &self,
        mut command: Command,
        stdout: Stdio,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Output> {
        command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped());
        thread::scope(|scope| {
            // It is dropped before the scope waits for the readers, and so ends them too.
            let mut git = start(&mut command)?;
            let (alive, ended) = mpsc::channel::<()>();
            let stdout = git.0.stdout.take();
            let stderr = git.0.stderr.take();
            let unstarted = |error| Error::io("start a thread", error);
            let also_alive = alive.clone();
            let read_stdout = move || read_all(stdout, alive);
            let read_stderr = move || read_all(stderr, also_alive);
            let stdout = thread::Builder::new().spawn_scoped(scope, read_stdout).map_err(unstarted)?;
            let stderr = thread::Builder::new().spawn_scoped(scope, read_stderr).map_err(unstarted)?;
            let fed = git.0.stdin.take().map_or(Ok(()), |pipe| {
                let mut pipe = BufWriter::with_capacity(1 << 16, Checked { pipe, program: self });
                feed(&mut pipe).and_then(|()| pipe.flush())
            });
            self.check()?;
            // A Git that stopped reading says why itself.
            if let Some(error) = fed.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
                return Err(Error::io("pass data to `git`", error));
            }
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                self.check()?;
            }
            let status = git.0.wait().map_err(|error| Error::io("wait for `git`", error))?;
            Ok(Output { status, stdout: stdout.join().unwrap_or_default(), stderr: stderr.join().unwrap_or_default() })
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.control.as_ref().map_or(Ok(()), Control::check)
    }
}

/// A pipe that fails once the call is cancelled.
struct Checked<'a, W> {
    pipe: W,
    program: &'a Program,
}

impl<W: Write> Write for Checked<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.program.check().map_err(io::Error::other)?;
        self.pipe.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pipe.flush()
    }
}

pub(super) fn start(command: &mut Command) -> Result<Running> {
    command.spawn().map(Running).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new(Reason::UnsupportedRepository, "there is no `git` on the PATH"),
        _ => Error::io("start `git`", error),
    })
}

/// The sender is dropped at the end, which tells its receiver that the pipe is read.
fn read_all(pipe: Option<impl Read>, _alive: mpsc::Sender<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        // A pipe fails only with its writer, whose status then tells.
        let _ = pipe.read_to_end(&mut bytes);
    }
    bytes
}

/// What Git printed, or else its complaint as an error of the fitting reason.
pub(super) fn succeeded(action: &str, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = complaint(&output);
    let reason = match crate::git::system_error_in(&complaint) {
        _ if complaint.contains("cannot lock references") || complaint.contains(".lock': File exists") => {
            Reason::GitLocked
        }
        Some(cause) => Error::io("", cause).reason(),
        None => Reason::Git,
    };
    Err(Error::new(reason, format!("cannot {action} ({complaint})")))
}

/// Git's error output as one line.
pub(super) fn complaint(output: &Output) -> String {
    let lines: Vec<_> = output.stderr.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() {
        return format!("git ended with {}", output.status);
    }
    printable(&lines.join(&b' ')).to_string()
}

/// Paths as Git reads them in a list that colons separate.
fn path_list(paths: &[PathBuf]) -> OsString {
    let quote = |path: &PathBuf| {
        let escaped = path.as_os_str().as_bytes().replace("\\", "\\\\").replace("\"", "\\\"");
        [b"\"", &escaped[..], b"\""].concat()
    };
    OsString::from_vec(paths.iter().map(quote).collect::<Vec<_>>().join(&b':'))
}
