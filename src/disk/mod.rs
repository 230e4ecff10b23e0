//! The one layer through which the workspace and the state folder are changed. Tests replace what lies under it.

mod dir;
mod dots;
mod reflink;
mod remove;
mod root;
mod round;
#[cfg(test)]
pub(crate) mod sim;
mod spelling;
mod system;
#[cfg(test)]
mod tests;

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

pub(crate) use dir::{Dir, DiskFile, is_refused};
pub(crate) use dots::without_dots;
pub(crate) use reflink::cannot_clone_here;
pub(crate) use root::Root;
pub(crate) use round::SyncRound;
pub(crate) use spelling::fold_name;
pub(crate) use system::{Owner, if_present, is_absent};

use crate::tree::Stat;
use system::{FOLDER, Flush, Real, System};

/// The file system. Paths given to it are the host's own, so links among their folders are followed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Disk {
    stand_in: Option<Arc<dyn System>>,
}

impl Disk {
    fn system(&self) -> &dyn System {
        self.stand_in.as_deref().unwrap_or(&Real)
    }

    pub(crate) fn dir(&self, path: &Path) -> io::Result<Dir> {
        Ok(Dir { disk: self.clone(), handle: self.system().open_path(path, FOLDER)? })
    }

    /// Opens a folder below which no link is followed.
    pub(crate) fn root(&self, path: &Path) -> io::Result<Root> {
        self.dir(path).map(Root::new)
    }

    /// The folder that holds `path`, and its name there.
    pub(crate) fn locate<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a [u8])> {
        let name = path.file_name().ok_or(ErrorKind::InvalidInput)?;
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        Ok((self.dir(parent.unwrap_or(Path::new(".")))?, name.as_bytes()))
    }

    /// A whole file, and its stat from before the read.
    pub(crate) fn read(&self, path: &Path) -> io::Result<(Vec<u8>, Stat)> {
        let mut handle = self.system().open_path(path, dir::READING)?;
        let (mut bytes, stat) = (Vec::new(), dir::stat_of(&handle)?);
        handle.file.read_to_end(&mut bytes)?;
        Ok((bytes, stat))
    }

    /// Writes a file durably. After a crash it is wholly old or wholly new.
    pub(crate) fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (dir, name) = self.locate(path)?;
        let draft = format!(".{:016x}.tmp", fastrand::u64(..)).into_bytes();
        let mut file = dir.create(&draft, 0o666)?;
        let placed = file.write_all(bytes).and_then(|()| file.sync()).and_then(|()| dir.rename(&draft, &dir, name));
        if placed.is_err() {
            // The first error is the one to report.
            let _ = dir.remove_file(&draft);
        }
        placed.and_then(|()| dir.sync())
    }

    /// Makes a file that must not exist yet.
    pub(crate) fn create(&self, path: &Path) -> io::Result<DiskFile> {
        let (dir, name) = self.locate(path)?;
        dir.create(name, 0o666)
    }

    /// Makes a folder and those above it, durably.
    pub(crate) fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().take_while(|p| !p.as_os_str().is_empty() && !p.is_dir()).collect();
        for folder in missing.into_iter().rev() {
            let (parent, name) = self.locate(folder)?;
            match parent.make_dir(name, 0o777) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => parent.sync()?,
                Err(error) => return Err(error),
                // Left in place, the folder would pass for durable on the next call.
                Ok(()) => parent.sync().inspect_err(|_| drop(parent.remove_dir(name)))?,
            }
        }
        Ok(())
    }

    /// Renames over whatever is at `to`. It is durable once the folder of `to` is synced.
    pub(crate) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_dir, from_name), (to_dir, to_name)) = (self.locate(from)?, self.locate(to)?);
        from_dir.rename(from_name, &to_dir, to_name)
    }

    /// Makes a file's content or a folder's names durable.
    pub(crate) fn sync_path(&self, path: &Path) -> io::Result<()> {
        self.system().sync(&self.system().open_path(path, dir::READING)?, Flush::ToMedium)
    }

    /// Removes whatever is at `path`, if anything. See [`Dir::remove_tree`].
    pub(crate) fn remove_tree(&self, path: &Path) -> io::Result<()> {
        if_present(self.locate(path))?.map_or(Ok(()), |(dir, name)| dir.remove_tree(name))
    }
}

/// Tells a file or folder from its copies. It outlasts renames and reboots, which a device number would not.
pub(crate) fn identity(path: &Path) -> io::Result<String> {
    path.metadata().map(|metadata| identity_of(&metadata))
}

fn identity_of(metadata: &Metadata) -> String {
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", metadata.ino(), born.unwrap_or_default().as_nanos())
}
