//! Each system call as the simulator makes it: announced, bent by the quirks, and remembered until it is synced.

use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, OFlags};
use rustix::io::Errno;

use super::{Quirk, Simulator, Verb};
use crate::disk::fold_name;
use crate::disk::system::{Admit, At, FOLDER, Flush, Handle, Owner, Real, Rename, System};
use crate::tree::{RelPath, Stat};

impl Simulator {
    /// The name under which the real file system knows the entry.
    fn spell(&self, at: At) -> Vec<u8> {
        let listed = || {
            let (names, key) =
                (Real.names(&Real.open(At(at.0, b"."), FOLDER, 0).ok()?, &|_| Ok(())).ok()?, fold_name(at.1));
            names.into_iter().find(|name| fold_name(name) == key)
        };
        (self.has(&Quirk::Folding) && Real.stat(at).is_err()).then(listed).flatten().unwrap_or_else(|| at.1.to_vec())
    }

    fn on<T>(&self, verb: Verb, at: At, call: impl FnOnce(At) -> io::Result<T>) -> io::Result<T> {
        self.announce(verb, at.path(), None)?;
        let name = self.spell(at);
        let done = call(At(at.0, &name))?;
        if verb == Verb::Create {
            self.unsynced().created(At(at.0, &name));
        }
        Ok(done)
    }

    fn check_links(&self) -> io::Result<()> {
        if self.has(&Quirk::NoLinks) { Err(Errno::PERM.into()) } else { Ok(()) }
    }
}

impl System for Simulator {
    fn max_threads(&self) -> usize {
        1
    }

    fn open_path(&self, path: &Path, flags: OFlags) -> io::Result<Handle> {
        self.announce(Verb::Read, path.to_owned(), None)?;
        Real.open_path(path, flags)
    }

    fn open_beneath(&self, root: &Handle, path: &RelPath) -> io::Result<Handle> {
        if self.has(&Quirk::Folding) || self.has(&Quirk::PlainCallsOnly) {
            return Err(Errno::NOSYS.into());
        }
        self.announce(Verb::Read, root.path.join(path.as_path()), None)?;
        Real.open_beneath(root, path)
    }

    fn open(&self, at: At, flags: OFlags, mode: u32) -> io::Result<Handle> {
        let verb = if flags.contains(OFlags::CREATE) { Verb::Create } else { Verb::Read };
        self.on(verb, at, |at| Real.open(at, flags, mode))
    }

    fn stat(&self, at: At) -> io::Result<Stat> {
        self.on(Verb::Read, at, |at| Real.stat(at))
    }

    fn read_link(&self, at: At) -> io::Result<Vec<u8>> {
        self.on(Verb::Read, at, |at| Real.read_link(at))
    }

    fn names(&self, folder: &Handle, admit: Admit) -> io::Result<Vec<Vec<u8>>> {
        self.announce(Verb::Read, folder.path.clone(), None)?;
        Real.names(folder, admit)
    }

    fn make_dir(&self, at: At, mode: u32) -> io::Result<()> {
        self.on(Verb::Create, at, |at| Real.make_dir(at, mode))
    }

    fn symlink(&self, target: &[u8], at: At) -> io::Result<()> {
        self.check_links()?;
        self.on(Verb::Create, at, |at| Real.symlink(target, at))
    }

    fn hard_link(&self, from: At, to: At) -> io::Result<()> {
        self.check_links()?;
        self.on(Verb::Create, to, |to| Real.hard_link(At(from.0, &self.spell(from)), to))
    }

    fn rename(&self, from: At, to: At, how: Rename) -> io::Result<()> {
        if how != Rename::Replace && self.has(&Quirk::PlainCallsOnly) {
            return Err(Errno::INVAL.into());
        }
        self.announce(Verb::Rename, from.path(), Some(to.path()))?;
        if self.crosses_mount(&from.0.path, &to.0.path) {
            return Err(Errno::XDEV.into());
        }
        let (from_name, to_name) = (self.spell(from), self.spell(to));
        self.unsynced().rename(At(from.0, &from_name), At(to.0, &to_name), how)
    }

    fn remove(&self, at: At, flags: AtFlags) -> io::Result<()> {
        self.on(Verb::Remove, at, |at| self.unsynced().remove(at, flags))
    }

    fn write(&self, file: &Handle, bytes: &[u8]) -> io::Result<usize> {
        self.announce(Verb::Write, file.path.clone(), None)?;
        self.unsynced().about_to_write(file);
        Real.write(file, bytes)
    }

    fn truncate(&self, file: &Handle, len: u64) -> io::Result<()> {
        self.announce(Verb::Write, file.path.clone(), None)?;
        self.unsynced().about_to_write(file);
        Real.truncate(file, len)
    }

    fn set_mode(&self, file: &Handle, mode: u32) -> io::Result<()> {
        self.announce(Verb::SetAccess, file.path.clone(), None)?;
        Real.set_mode(file, mode)
    }

    fn set_owner(&self, file: &Handle, owner: Owner) -> io::Result<()> {
        self.announce(Verb::SetAccess, file.path.clone(), None)?;
        Real.set_owner(file, owner)
    }

    fn set_link_owner(&self, at: At, owner: Owner) -> io::Result<()> {
        self.on(Verb::SetAccess, at, |at| Real.set_link_owner(at, owner))
    }

    fn sync(&self, file: &Handle, _: Flush) -> io::Result<()> {
        self.announce(Verb::Sync, file.path.clone(), None)?;
        if !self.has(&Quirk::IgnoresSync(file.path.clone())) {
            self.unsynced().synced(file);
        }
        Ok(())
    }
}
