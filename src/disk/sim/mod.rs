//! A [`Disk`] for tests. It works on real files, but sees every operation first, and can lose what was never synced.
//!
//! ```ignore
//! let sim = Simulator::new();
//! sim.inject(Fault::From(n)); // The process dies at its nth operation...
//! let _ = work(&sim.disk());
//! sim.cut_power(Loss::Everything); // ...and takes the machine with it.
//! ```
//!
//! The files must lie in a [`folder`]. What is written by other means counts as durable.

mod calls;
mod power;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::io::Errno;

use super::Disk;
pub(crate) use power::Loss;
use power::Unsynced;

/// A temp folder, in memory where the system offers that: the power cuts are simulated, so a real disk adds only time.
pub(crate) fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Create,
    Write,
    SetAccess,
    Rename,
    Remove,
    Sync,
}

/// One system call.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    /// Counts from 0, and starts again with each [`Simulator::inject`].
    pub(crate) number: usize,
    pub(crate) verb: Verb,
    pub(crate) path: PathBuf,
    /// Where a rename leads.
    pub(crate) to: Option<PathBuf>,
}

/// Which operations fail, by number. One that fails has no effect.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Fault {
    #[default]
    None,
    Once(usize),
    /// This one and all that follow, which leaves what `kill -9` would.
    From(usize),
    /// From this one on, all that need space.
    FullFrom(usize),
}

impl Fault {
    fn strike(self, op: &Op) -> Result<(), Errno> {
        match self {
            Self::Once(number) if op.number == number => Err(Errno::IO),
            Self::From(first) if op.number >= first => Err(Errno::IO),
            Self::FullFrom(first) if op.number >= first && matches!(op.verb, Verb::Create | Verb::Write) => {
                Err(Errno::NOSPC)
            }
            _ => Ok(()),
        }
    }
}

/// A way in which some file systems differ from the one under the tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Quirk {
    /// Names that differ in case or Unicode form are one name.
    Folding,
    /// No `openat2`, and no flags for a rename, as on NFS.
    PlainCallsOnly,
    /// No symbolic or hard links can be made.
    NoLinks,
    /// This folder is a file system of its own.
    Mount(PathBuf),
    /// A sync of this path succeeds and does nothing.
    IgnoresSync(PathBuf),
}

type Hook = Arc<dyn Fn(&Op) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
struct Script {
    fault: Fault,
    hook: Option<Hook>,
    quirks: Vec<Quirk>,
    ops: Vec<Op>,
}

#[derive(Clone)]
pub(crate) struct Simulator {
    script: Arc<Mutex<Script>>,
    unsynced: Arc<Mutex<Unsynced>>,
}

impl Simulator {
    pub(crate) fn new() -> Self {
        Self { script: Arc::default(), unsynced: Arc::new(Mutex::new(Unsynced::new())) }
    }

    pub(crate) fn with(self, quirk: Quirk) -> Self {
        self.script().quirks.push(quirk);
        self
    }

    /// It runs its batches on one thread, so that an operation's number is the same each time.
    pub(crate) fn disk(&self) -> Disk {
        Disk { stand_in: Some(Arc::new(self.clone())) }
    }

    /// Replaces the fault, and forgets the operations so far.
    pub(crate) fn inject(&self, fault: Fault) {
        let mut script = self.script();
        script.fault = fault;
        script.ops.clear();
    }

    /// Runs `hook` before each operation. Its error becomes the operation's.
    pub(crate) fn before_each(&self, hook: impl Fn(&Op) -> io::Result<()> + Send + Sync + 'static) {
        self.script().hook = Some(Arc::new(hook));
    }

    pub(crate) fn ops(&self) -> Vec<Op> {
        self.script().ops.clone()
    }

    /// Takes back writes that were not synced, and clears the fault.
    pub(crate) fn cut_power(&self, loss: Loss) {
        self.unsynced().lose(loss);
        self.inject(Fault::None);
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    fn unsynced(&self) -> MutexGuard<'_, Unsynced> {
        self.unsynced.lock().unwrap()
    }

    fn has(&self, quirk: &Quirk) -> bool {
        self.script().quirks.contains(quirk)
    }

    fn crosses_mount(&self, from: &Path, to: &Path) -> bool {
        let parts = |quirk: &Quirk| matches!(quirk, Quirk::Mount(top) if from.starts_with(top) != to.starts_with(top));
        self.script().quirks.iter().any(parts)
    }

    fn announce(&self, verb: Verb, path: PathBuf, to: Option<PathBuf>) -> io::Result<()> {
        let mut script = self.script();
        let op = Op { number: script.ops.len(), verb, path, to };
        script.ops.push(op.clone());
        let (fault, hook) = (script.fault, script.hook.clone());
        drop(script);
        hook.map_or(Ok(()), |hook| hook(&op))?;
        Ok(fault.strike(&op)?)
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Simulator")
    }
}
