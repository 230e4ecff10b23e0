//! Sending files. They gather in a tar on the host, so that the workspace's lock never waits on a transport.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use tar::{EntryType, Header};

use super::upload::{End, Upload};
use crate::control::random_name;
use crate::error::{IoContext, Result};
use crate::sandbox::{Delivered, Receipt, Removal, Shell, Sink, shrank};
use crate::store::Scratch;
use crate::tree::{RelPath, SANDBOX_MARKER};

/// The room for a link's target in a tar header.
const LINK_FIELD: usize = 100;
/// A tar with more content than this starts on its way while the rest is being read.
const HEAD_START: u64 = 32 << 20;

pub(super) type Archive = tar::Builder<BufWriter<File>>;

pub(super) struct Delivery {
    upload: Arc<Upload>,
    spool: Mutex<Spool>,
}

struct Spool {
    archive: Archive,
    content: u64,
    sender: Option<JoinHandle<Result<()>>>,
}

pub(super) fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(1);
    header
}

pub(super) fn append_link(archive: &mut Archive, path: &RelPath, target: &[u8]) -> io::Result<()> {
    // The builder would tidy the target's slashes and dots.
    if target.len() > LINK_FIELD {
        let mut long = header(EntryType::GNULongLink, 0o644, target.len() as u64 + 1);
        archive.append_data(&mut long, "LongLink", target.chain(&[0][..]))?;
    }
    let mut link = header(EntryType::Symlink, 0o777, 0);
    link.set_link_name_literal(&target[..target.len().min(LINK_FIELD)])?;
    archive.append_data(&mut link, path.as_path(), io::empty())
}

impl Delivery {
    pub(super) fn new(shell: &Shell, scratch: &Scratch, removal: Removal) -> Result<Self> {
        let path = scratch.path().join(format!("delivery-{}", random_name(8)));
        let archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, File::create(&path).doing("create", &path)?));
        let upload = Upload { shell: shell.clone(), removal, path, seal: random_name(8), end: OnceLock::new() };
        Ok(Self { upload: Arc::new(upload), spool: Mutex::new(Spool { archive, content: 0, sender: None }) })
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a member with `size` bytes of content.
    fn append(&self, size: u64, write: impl FnOnce(&mut Archive) -> io::Result<()>) -> Result<()> {
        let mut spool = self.spool();
        spool.content = spool.content.saturating_add(size);
        if spool.content > HEAD_START && spool.sender.is_none() {
            let upload = self.upload.clone();
            // Without a thread, it is sent at the end.
            spool.sender = std::thread::Builder::new().spawn(move || upload.send()).ok();
        }
        write(&mut spool.archive)
            .inspect_err(|_| _ = self.upload.end.set(End::Abandoned))
            .doing("write", &self.upload.path)
    }
}

impl Sink for Delivery {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        self.append(0, |archive| {
            archive.append_data(&mut header(EntryType::Directory, mode, 0), path.as_path(), io::empty())
        })
    }

    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()> {
        let mut content = content.take(size);
        self.append(size, |archive| {
            archive.append_data(&mut header(EntryType::Regular, mode, size), path.as_path(), &mut content)?;
            if content.limit() == 0 { Ok(()) } else { Err(shrank(path).into()) }
        })
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        self.append(0, |archive| append_link(archive, path, target))
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let Upload { path, seal, end, .. } = &*self.upload;
        self.file(&RelPath::ROOT.join(SANDBOX_MARKER).join(seal), 0o600, 0, &mut io::empty())?;
        self.append(0, |archive| archive.finish().and_then(|()| archive.get_mut().flush()))?;
        let _ = end.set(End::Complete);
        let sender = self.spool().sender.take();
        match sender {
            Some(sender) => sender.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            None => self.upload.send()?,
        }
        std::fs::remove_file(path).doing("remove", path)?;
        Ok(Delivered::Whole(Receipt::default()))
    }
}

impl Drop for Delivery {
    /// Waits, so that nothing is still unpacking when the sandbox is cleaned up.
    fn drop(&mut self) {
        let _ = self.upload.end.set(End::Abandoned);
        self.spool().sender.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests;
