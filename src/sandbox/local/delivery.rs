//! Writing into a local sandbox.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::thread::sleep;
use std::time::Duration;

use super::write_marker;
use crate::disk::{Dir, Owner, Root, if_present};
use crate::error::{IoContext, Result};
use crate::sandbox::{Removal, Sink, shrank};
use crate::store::Marker;
use crate::tree::{RelPath, SANDBOX_MARKER};

/// Longer than the tick of any file system's clock.
const LONGEST_TICK: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(2);

pub(super) struct Delivery<'a> {
    root: Root,
    marker: &'a Marker,
}

impl<'a> Delivery<'a> {
    pub(super) fn new(root: Root, marker: &'a Marker, removal: &Removal) -> Result<Self> {
        let delivery = Self { root, marker };
        for path in &removal.not_folders {
            let stat =
                delivery.root.stat(path).ok().flatten().filter(|stat| stat.is_dir() && stat.mode & 0o700 != 0o700);
            if let (Some(stat), Ok(folder)) = (stat, delivery.root.dir(path)) {
                let _ = folder.set_access(Owner::default(), Some(stat.mode & 0o7777 | 0o700));
            }
        }
        // Whatever else is in the way goes when its path is written.
        for path in &removal.trees {
            delivery
                .at(path, |folder, name| folder.remove_tree(name))
                .or_else(|error| delivery.unless_absent(path, error))?;
        }
        for path in &removal.empty_folders {
            let _ = delivery.at(path, |folder, name| folder.remove_dir(name));
        }
        Ok(delivery)
    }

    fn unless_absent(&self, path: &RelPath, error: crate::Error) -> Result<()> {
        if matches!(self.root.stat(path), Ok(None)) { Ok(()) } else { Err(error) }
    }

    fn at<T>(&self, path: &RelPath, act: impl FnOnce(&Dir, &[u8]) -> io::Result<T>) -> Result<T> {
        match self.root.dir(&path.parent()).and_then(|folder| act(&folder, path.name())) {
            Ok(value) => Ok(value),
            error => error.doing("write", self.root.path().join(path.as_path())),
        }
    }

    /// Makes something at `path`, in place of whatever is there.
    fn make<T>(&self, path: &RelPath, make: impl Fn(&Dir, &[u8]) -> io::Result<T>) -> Result<T> {
        self.at(path, |folder, name| match make(folder, name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                folder.remove_tree(name).and_then(|()| make(folder, name))
            }
            made => made,
        })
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
        let mut file = self.make(path, |folder, name| folder.create(name, mode))?;
        let mut content = BufReader::with_capacity(size.clamp(1, 1 << 20) as usize, content.take(size));
        let copied = io::copy(&mut content, &mut file).doing("write", path.as_path())?;
        if copied == size { Ok(()) } else { Err(shrank(path)) }
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        self.make(path, |folder, name| folder.symlink(name, target, Owner::default()))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let path = RelPath::ROOT.join(SANDBOX_MARKER);
        self.folder(&path, 0o755)?;
        self.make(&path.join(".gitignore"), |folder, name| folder.create(name, 0o644)?.write_all(b"*\n"))?;
        let mark = || self.at(&path.join("id"), |folder, _| write_marker(folder, &self.marker.line(self.marker.epoch)));
        // Until the clock has ticked, a listing could not tell these files from ones edited right after it.
        let (first, mut waited) = (mark()?, Duration::ZERO);
        while waited < LONGEST_TICK && mark()? <= first {
            sleep(PAUSE);
            waited += PAUSE;
        }
        Ok(())
    }
}
