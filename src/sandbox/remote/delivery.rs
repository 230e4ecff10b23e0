//! Sending files. They gather in a tar on the host, so that the workspace's lock never waits on a transport.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use tar::{EntryType, Header};

use super::orders::{Orders, append_order};
use super::packer::{Packer, Packing};
use super::upload::{End, Upload};
use crate::control::random_name;
use crate::error::{IoContext, Result};
use crate::sandbox::reply::corrupt;
use crate::sandbox::{Checkout, Delivered, GitSink, Receipt, Removal, RepoOrder, Shell, Sink, shrank};
use crate::store::Scratch;
use crate::tree::{RelPath, SANDBOX_MARKER};

/// The room for a link's target in a tar header.
const LINK_FIELD: usize = 100;
/// A tar with more content than this starts on its way while the rest is being read.
const HEAD_START: u64 = 32 << 20;

type Archive = tar::Builder<Packer<File>>;

pub(super) struct Delivery {
    upload: Arc<Upload>,
    spool: Mutex<Spool>,
    /// Apart from the spool, so that files are read and hashed while a pack goes into that.
    orders: Mutex<Orders>,
}

struct Spool {
    archive: Archive,
    content: u64,
    sender: Option<JoinHandle<Result<Vec<u8>>>>,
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

pub(super) fn append_link(archive: &mut tar::Builder<impl Write>, path: &RelPath, target: &[u8]) -> io::Result<()> {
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
        let packing = Packing::of(&shell.channel);
        let packer = File::create(&path).and_then(|file| Packer::new(file, packing, shell.channel.is_slow));
        let spool = Spool { archive: tar::Builder::new(packer.doing("create", &path)?), content: 0, sender: None };
        let upload =
            Upload { shell: shell.clone(), removal, path, packing, seal: random_name(8), end: OnceLock::new() };
        Ok(Self { upload: Arc::new(upload), spool: Mutex::new(spool), orders: Mutex::default() })
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read_receipt(&self, reply: &[u8]) -> Result<Receipt> {
        let lines: Vec<_> = reply.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let orders = self.orders();
        let (unwritten, indexes) = match &lines[..] {
            [b"written", indexes @ ..] => (Vec::new(), indexes),
            [b"unwritten", indexes @ ..] => (orders.files(), indexes),
            _ => return Err(corrupt()),
        };
        Ok(Receipt { stale_indexes: orders.stale_indexes(indexes)?, unwritten, ..Receipt::default() })
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a member with `size` bytes of content.
    fn append<T>(&self, size: u64, write: impl FnOnce(&mut Archive) -> io::Result<T>) -> Result<T> {
        let mut spool = self.spool();
        spool.content = spool.content.saturating_add(size);
        if spool.content > HEAD_START && spool.sender.is_none() {
            let upload = self.upload.clone();
            // Without a thread, it is sent at the end.
            spool.sender = std::thread::Builder::new().spawn(move || upload.send()).ok();
        }
        let written = write(&mut spool.archive);
        if written.is_err() {
            let _ = self.upload.end.set(End::Abandoned);
        }
        written.doing("write", &self.upload.path)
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

    fn git(&self) -> Option<&dyn GitSink> {
        Some(self)
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let Upload { path, seal, end, .. } = &*self.upload;
        self.append(0, |archive| self.orders().append_lists(archive, &work_folder()))?;
        self.file(&RelPath::ROOT.join(SANDBOX_MARKER).join(seal), 0o600, 0, &mut io::empty())?;
        let tar_length = self.append(0, |archive| archive.finish().and_then(|()| archive.get_mut().finish()))?;
        let _ = end.set(End::Complete { tar_length });
        let sender = self.spool().sender.take();
        let reply = match sender {
            Some(sender) => sender.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            None => self.upload.send()?,
        };
        std::fs::remove_file(path).doing("remove", path)?;
        self.read_receipt(&reply).map(Delivered::Whole)
    }
}

impl GitSink for Delivery {
    fn repository(&self, folder: &RelPath, order: RepoOrder) -> Result<()> {
        let number = self.orders().note(folder, &order);
        self.append(order.pack.size(), |archive| append_order(archive, &work_folder(), number, &order))
    }

    fn check_out(&self, file: &Checkout, _: &mut dyn Read) -> Result<()> {
        self.orders().check_out(file);
        Ok(())
    }
}

/// Where `scripts/unpack.sh` finds the orders.
fn work_folder() -> PathBuf {
    Path::new(SANDBOX_MARKER).join("incoming")
}

impl Drop for Delivery {
    /// Waits, so that nothing is still unpacking when the sandbox is cleaned up.
    fn drop(&mut self) {
        let _ = self.upload.end.set(End::Abandoned);
        if let Some(sender) = self.spool().sender.take() {
            let _ = sender.join();
        }
    }
}

#[cfg(test)]
mod tests;
