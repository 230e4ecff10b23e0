//! Work on many files at once.

use std::collections::BTreeSet;
use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::dir::READING;
use super::system::{Flush, Handle};
use super::{Dir, Disk, Root, if_present};
use crate::tree::RelPath;

/// Syncs that wait together share a journal commit and a cache flush. `syncfs` would share them too, but it also waits
/// for whatever other programs have written.
const SYNC_THREADS: usize = 32;
/// With fewer files than this to read or write, starting a thread costs more than it saves.
const FILES_PER_THREAD: usize = 16;

impl Disk {
    /// Maps `items` on all cores, keeping their order, and stops at the first error.
    pub(crate) fn map_files<T: Sync, U: Send, E: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<U, E> + Sync,
    ) -> Result<Vec<U>, E> {
        let threads = match items.len() / FILES_PER_THREAD {
            0 | 1 => 1,
            wanted => wanted.min(thread::available_parallelism().map_or(1, NonZero::get)).min(8),
        };
        self.map_on(threads, items, work)
    }

    fn map_on<T: Sync, U: Send, E: Send>(
        &self,
        threads: usize,
        items: &[T],
        work: impl Fn(&T) -> Result<U, E> + Sync,
    ) -> Result<Vec<U>, E> {
        let next = AtomicUsize::new(0);
        let worker = || {
            let mut done = Vec::new();
            loop {
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(at) else { return done };
                done.push((at, work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))));
            }
        };
        let mut results = thread::scope(|scope| {
            // If the system grants no more threads, those that run do all the work.
            let others: Vec<_> = (1..threads.min(items.len()).min(self.system().max_threads()))
                .map_while(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
                .collect();
            let mut results = worker();
            for other in others {
                results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        results.sort_unstable_by_key(|(at, _)| *at);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Files and folders to make durable together, in no order, at about the cost of one.
pub(crate) struct SyncRound<'a> {
    disk: &'a Disk,
    targets: Vec<Target<'a>>,
}

enum Target<'a> {
    Name(&'a Dir, Vec<u8>),
    Beneath(&'a Root, RelPath),
    Path(PathBuf),
}

impl<'a> SyncRound<'a> {
    pub(crate) fn new(disk: &'a Disk) -> Self {
        Self { disk, targets: Vec::new() }
    }

    pub(crate) fn dir(self, dir: &'a Dir) -> Self {
        self.files(dir, [b".".to_vec()])
    }

    pub(crate) fn files(mut self, dir: &'a Dir, names: impl IntoIterator<Item = Vec<u8>>) -> Self {
        self.targets.extend(names.into_iter().map(|name| Target::Name(dir, name)));
        self
    }

    /// Adds each folder once. Those that are gone are passed over.
    pub(crate) fn folders(mut self, root: &'a Root, paths: impl IntoIterator<Item = RelPath>) -> Self {
        self.targets.extend(BTreeSet::from_iter(paths).into_iter().map(|path| Target::Beneath(root, path)));
        self
    }

    /// Adds each file or folder once. Those that are gone are passed over.
    pub(crate) fn paths(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.targets.extend(BTreeSet::from_iter(paths).into_iter().map(Target::Path));
        self
    }

    pub(crate) fn run(self) -> io::Result<()> {
        let sync = |target: &Target, flush| self.open(target)?.map_or(Ok(()), |h| self.disk.system().sync(&h, flush));
        self.disk.map_on(SYNC_THREADS, &self.targets, |target| sync(target, Flush::ToDrive))?;
        if cfg!(target_os = "macos")
            && let Some(handle) = self.targets.iter().find_map(|target| self.open(target).transpose())
        {
            self.disk.system().sync(&handle?, Flush::ToMedium)?;
        }
        Ok(())
    }

    fn open(&self, target: &Target) -> io::Result<Option<Handle>> {
        match target {
            Target::Name(dir, name) => self.disk.system().open(dir.at(name), READING, 0).map(Some),
            Target::Beneath(root, path) => if_present(root.dir(path).map(|dir| dir.handle)),
            Target::Path(path) => if_present(self.disk.system().open_path(path, READING)),
        }
    }
}
