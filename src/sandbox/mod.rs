//! Everything that touches a sandbox: the `Transport` trait, the scripts, and a local folder's short cuts.

mod armor;
mod call;
mod checksum;
mod command;
mod git_sink;
mod holdings;
mod isolation;
mod launch;
pub(crate) mod listing;
mod loader;
mod local;
mod probe;
mod provider;
mod refusal;
mod relay;
mod remote;
mod replacement;
mod reply;
mod script;
mod shell;
mod silence;
mod terminal;
mod transport;
pub(crate) mod variables;
mod wrapper;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use crate::error::{Error, Reason, Result};
use crate::intake::{Source, Survey};
use crate::store::{Baseline, Claim, Marker, Scratch};
use crate::tree::{Digest, RelPath};
pub(crate) use call::Channel;
pub(crate) use command::{Command, Launch, Streams};
pub(crate) use git_sink::{Checkout, GitSink, OldStats, RepoOrder, can_check_out_with, is_git_failure};
pub(crate) use holdings::{HashMethod, Holdings, Look, has_staged_mode};
pub(crate) use isolation::Confinement;
pub use launch::CommandTransport;
pub(crate) use local::check_local_health;
pub(crate) use probe::KnownAbilities;
pub use provider::{Provider, ProviderTransport};
pub(crate) use replacement::{Delivered, Receipt, Replacement, is_late_write, written_meanwhile};
pub(crate) use shell::Shell;
pub(crate) use terminal::owns_terminal;
pub(crate) use transport::SharedTransport;
pub use transport::{Call, Ending, Purpose, Transport};
pub(crate) use variables::{Environment, Variables};
pub(crate) use wrapper::{Program, Ready};

/// A sandbox's folder, and what shows that it is the run's own.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) marker: Marker,
    pub(crate) identity: String,
}

/// What came of an attempt to claim a folder.
pub(crate) enum Claiming {
    Done(ClaimedFolder),
    /// The folder bears this marker of another run, and nothing was changed.
    Occupied(Vec<u8>),
}

/// A folder that was claimed for a run.
pub(crate) struct ClaimedFolder {
    pub(crate) path: PathBuf,
    pub(crate) identity: String,
    /// `None` if the run had claimed it before.
    pub(crate) claim: Option<Claim>,
    /// Whether it may hold something to reuse.
    pub(crate) is_adopted: bool,
    pub(crate) has_lfs: bool,
    pub(crate) has_gzip: bool,
    /// Empty if it has no Git.
    pub(crate) git_version: String,
}

/// What must go before new files arrive, in this order.
#[derive(Debug, Default)]
pub(crate) struct Removal {
    /// Removed unless they are real folders, which are made writable; outermost first. No other path leads through a link.
    pub(crate) not_folders: Vec<RelPath>,
    /// Removed, with their content, if they are folders.
    pub(crate) not_files: Vec<RelPath>,
    /// Removed, whatever they are.
    pub(crate) trees: Vec<RelPath>,
    /// Removed if they are empty; innermost first.
    pub(crate) empty_folders: Vec<RelPath>,
}

/// What came of an attempt to share a file's blocks.
pub(crate) enum Cloned {
    /// The clone, open for reading.
    Done(File),
    NotThisFile,
    /// No file of the original's file system can be cloned into this sandbox.
    NotFromThere,
}

/// Takes files for the sandbox, from any thread. A folder comes before what is in it.
pub(crate) trait Sink: Sync {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()>;
    /// Fails unless `content` has at least `size` bytes.
    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()>;
    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()>;
    /// Makes a file that shares the blocks of the host's `original`, where that can be done.
    fn clone_file(&self, _path: &RelPath, _mode: u32, _original: &File) -> Result<Cloned> {
        Ok(Cloned::NotFromThere)
    }
    /// The way to leave work to the sandbox's Git, where that saves a transfer.
    fn git(&self) -> Option<&dyn GitSink> {
        None
    }
    /// Completes the delivery and renews the marker. Only this, and a drop, may wait on a transport.
    fn finish(self: Box<Self>) -> Result<Delivered>;
}

/// Which stats a survey after a delivery must give.
#[derive(Clone, Copy)]
pub(crate) enum StatsWanted<'a> {
    /// At least those of these paths.
    Of(&'a [RelPath]),
    /// Those of all staged paths, changed or not.
    All,
}

/// A sandbox that can be filled as well as read.
pub(crate) trait Sandbox: Source {
    fn sink(&self, removal: Removal) -> Result<Box<dyn Sink + '_>>;
    /// As [`Self::sink`], for a sandbox that is in use. Nothing there changes before the sink is finished.
    fn replacer(&self, replacement: Replacement) -> Result<Box<dyn Sink + '_>>;
    fn verify_upload(&mut self, baseline: &Baseline, wanted: StatsWanted) -> Result<Survey>;
    /// Looks at a folder that is to be reused. It may take the repositories there apart, to keep their objects.
    fn holdings(&self, look: &Look) -> Result<Holdings>;
    /// The repositories at or below `paths` that have work or cannot be judged. The host has the commits in `have`.
    fn clones_with_work(&self, paths: &[RelPath], have: &BTreeSet<Digest>) -> Result<Vec<RelPath>>;
}

impl Shell {
    /// The quickest way to the sandbox's files. Temp files go into `scratch`.
    pub(crate) fn open<'a>(&'a self, scratch: &'a Scratch) -> Box<dyn Sandbox + 'a> {
        if self.is_local {
            Box::new(local::Local::new(self, scratch))
        } else {
            Box::new(remote::Remote::new(self, scratch))
        }
    }
}

fn shrank(path: &RelPath) -> Error {
    Error::new(Reason::StillChanging, format!("{path} shrank while it was being sent; try again once it is at rest"))
}
