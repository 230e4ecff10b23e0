//! Copying a file by sharing its blocks, as XFS, btrfs, ZFS and APFS can.

use std::fs::File;
use std::io;

use rustix::io::Errno;

use super::Dir;
use super::system::is_any;

impl Dir {
    /// Makes a file that must not exist yet and shares the blocks of `original`, and opens it for reading.
    #[cfg(not(target_vendor = "apple"))]
    pub(crate) fn clone_file(&self, name: &[u8], mode: u32, original: &File) -> io::Result<File> {
        let clone = self.create(name, mode)?.into_file();
        if let Err(error) = share_blocks(&clone, original) {
            self.remove_file(name)?;
            return Err(error);
        }
        Ok(clone)
    }

    /// Makes a file that must not exist yet and shares the blocks of `original`, and opens it for reading.
    #[cfg(target_vendor = "apple")]
    pub(crate) fn clone_file(&self, name: &[u8], mode: u32, original: &File) -> io::Result<File> {
        rustix::fs::fclonefileat(original, &self.handle.file, name, rustix::fs::CloneFlags::NOOWNERCOPY)?;
        let (clone, _) = self.open(name)?;
        rustix::fs::fchmod(&clone, super::system::permissions(mode))?;
        Ok(clone)
    }
}

#[cfg(target_os = "linux")]
fn share_blocks(clone: &File, original: &File) -> io::Result<()> {
    Ok(rustix::fs::ioctl_ficlone(clone, original)?)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn share_blocks(_: &File, _: &File) -> io::Result<()> {
    Err(Errno::NOSYS.into())
}

/// Whether a clone failed because of where the two files lie, so that the next one would fail too.
pub(crate) fn cannot_clone_here(error: &io::Error) -> bool {
    is_any(error, &[Errno::XDEV, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY])
}
