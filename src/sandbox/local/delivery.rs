//! Writing into a local sandbox.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::Duration;

use super::write_marker;
use crate::disk::{Dir, Owner, Root, cannot_clone_here, if_present};
use crate::error::{IoContext, Result};
use crate::sandbox::{Channel, Cloned, Delivered, Receipt, Removal, Shell, Sink, shrank};
use crate::store::Marker;
use crate::tree::{RelPath, SANDBOX_MARKER, Time};

/// Longer than the tick of any file system's clock.
const LONGEST_TICK: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Delivery<'a> {
    pub(super) root: Root,
    marker: &'a Marker,
    channel: &'a Channel,
}

impl<'a> Delivery<'a> {
    pub(super) fn new(root: Root, shell: &'a Shell, removal: &Removal) -> Result<Self> {
        let delivery = Self { root, marker: &shell.place.marker, channel: &shell.channel };
        for path in &removal.not_folders {
            delivery.make_writable(path)?;
        }
        // Whatever else is in the way goes when its path is written.
        for path in &removal.trees {
            delivery.remove(path)?;
        }
        delivery.remove_empty_folders(&removal.empty_folders)?;
        Ok(delivery)
    }

    pub(super) fn remove_empty_folders(&self, paths: &[RelPath]) -> Result<()> {
        for path in paths {
            // A folder that is not empty stays.
            let _ = self.try_at(path, |folder, name| folder.remove_dir(name))?;
        }
        Ok(())
    }

    /// Writes at `place` the file that is meant for `path`.
    pub(super) fn file_for(
        &self,
        path: &RelPath,
        place: &RelPath,
        mode: u32,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<()> {
        let mut file = self.make(place, |folder, name| folder.create(name, mode))?;
        let content = self.channel.control.reading(content.take(size));
        let mut content = BufReader::with_capacity(size.clamp(1, 1 << 20) as usize, content);
        // Closing can block as well, so the file moves into the wait.
        let copied = self.channel.waiting(move || io::copy(&mut content, &mut file).doing("write", path.as_path()))?;
        self.channel.control.tally.add_sent(copied);
        if copied == size { Ok(()) } else { Err(shrank(path)) }
    }

    pub(super) fn make_marker_folder(&self) -> Result<()> {
        let path = RelPath::ROOT.join(SANDBOX_MARKER);
        self.folder(&path, 0o755)?;
        self.make(&path.join(".gitignore"), |folder, name| folder.create(name, 0o644)?.write_all(b"*\n"))
    }

    /// Renews the marker until the clock has ticked, and gives the time before that.
    ///
    /// Until then, a listing could not tell the files written so far from ones edited right after it.
    pub(super) fn await_tick(&self) -> Result<Time> {
        let path = RelPath::ROOT.join(SANDBOX_MARKER).join("id");
        let mark = || self.at(&path, |folder, _| write_marker(folder, &self.marker.line(self.marker.epoch)));
        let first = mark()?;
        let mut waited = Duration::ZERO;
        while waited < LONGEST_TICK && mark()? <= first {
            sleep(PAUSE);
            waited += PAUSE;
        }
        Ok(first)
    }

    /// If this does not succeed, the write that needs it says so.
    pub(super) fn make_writable(&self, path: &RelPath) -> Result<()> {
        self.channel.waiting(|| {
            let stat = self.root.stat(path).ok().flatten().filter(|stat| stat.is_dir() && stat.mode & 0o700 != 0o700);
            if let (Some(stat), Ok(folder)) = (stat, self.root.dir(path)) {
                let _ = folder.set_access(Owner::default(), Some(stat.mode & 0o7777 | 0o700));
            }
            Ok(())
        })
    }

    /// Removes whatever is at `path`.
    pub(super) fn remove(&self, path: &RelPath) -> Result<()> {
        let idle = match self.channel.waiting(|| Ok(self.root.stat(path)))? {
            Ok(None) => return Ok(()),
            // Removing a tree gives no heartbeat, and a large one is no stall.
            Ok(Some(stat)) if stat.is_dir() => Duration::MAX,
            _ => self.channel.idle,
        };
        self.channel.control.waiting_on("the sandbox", idle, || {
            match self.root.dir(&path.parent()).and_then(|folder| folder.remove_tree(path.name())) {
                Err(_) if matches!(self.root.stat(path), Ok(None)) => Ok(()),
                removed => self.named(path, removed),
            }
        })
    }

    /// The outer error is a stall or a cancellation.
    fn try_at<T>(&self, path: &RelPath, act: impl FnOnce(&Dir, &[u8]) -> io::Result<T>) -> Result<io::Result<T>> {
        self.channel.waiting(|| Ok(self.root.dir(&path.parent()).and_then(|folder| act(&folder, path.name()))))
    }

    fn at<T>(&self, path: &RelPath, act: impl FnOnce(&Dir, &[u8]) -> io::Result<T>) -> Result<T> {
        self.named(path, self.try_at(path, act)?)
    }

    fn named<T>(&self, path: &RelPath, outcome: io::Result<T>) -> Result<T> {
        match outcome {
            Ok(value) => Ok(value),
            error => error.doing("write", self.root.path().join(path.as_path())),
        }
    }

    /// Makes something at `path`, in place of whatever is there.
    fn make<T>(&self, path: &RelPath, make: impl Fn(&Dir, &[u8]) -> io::Result<T>) -> Result<T> {
        match self.try_at(path, &make)? {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.remove(path)?;
                self.at(path, make)
            }
            made => self.named(path, made),
        }
    }
}

impl Sink for Delivery<'_> {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        self.make(path, |folder, name| match folder.make_dir(name, mode) {
            Err(_) if if_present(folder.dir(name)).is_ok_and(|folder| folder.is_some()) => Ok(()),
            made => made,
        })
    }

    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()> {
        self.file_for(path, path, mode, size, content)
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        self.make(path, |folder, name| folder.symlink(name, target, Owner::default()))
    }

    fn clone_file(&self, path: &RelPath, mode: u32, original: &File) -> Result<Cloned> {
        self.make(path, |folder, name| match folder.clone_file(name, mode, original) {
            Ok(clone) => Ok(Cloned::Done(clone)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(error),
            Err(error) if cannot_clone_here(&error) => Ok(Cloned::NotFromThere),
            // A fault that is not about cloning shows again when the bytes are written.
            Err(_) => Ok(Cloned::NotThisFile),
        })
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        self.make_marker_folder()?;
        self.await_tick()?;
        Ok(Delivered::Whole(Receipt::default()))
    }
}
