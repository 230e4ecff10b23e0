//! Replacing files behind a transport, in one call that carries the checks and the files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tar::EntryType;

use super::delivery::{Archive, append_link, header};
use super::request::Request;
use crate::control::random_name;
use crate::error::{IoContext, Result};
use crate::report::Phase;
use crate::sandbox::listing::parse_line;
use crate::sandbox::reply::{EitherChecksum, corrupt, is_checksum_of};
use crate::sandbox::shell::{Coding, short};
use crate::sandbox::{Delivered, Purpose, Receipt, Replacement, Shell, Sink, script, shrank, written_meanwhile};
use crate::store::Scratch;
use crate::tree::{RelPath, SANDBOX_MARKER};

pub(super) struct Replacer<'a> {
    shell: &'a Shell,
    replacement: Replacement,
    path: PathBuf,
    spool: Mutex<Spool>,
}

/// The tar so far, and what is in it.
struct Spool {
    archive: Archive,
    folders: Vec<RelPath>,
    /// Files and links.
    files: Vec<RelPath>,
    /// The files whose content, in this order, makes `checksum`.
    summed: Vec<RelPath>,
    checksum: EitherChecksum,
}

impl<'a> Replacer<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &Scratch, replacement: Replacement) -> Result<Self> {
        let path = scratch.path().join(format!("delivery-{}", random_name(8)));
        let archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, File::create(&path).doing("create", &path)?));
        let checksum = EitherChecksum::new();
        let spool = Spool { archive, folders: Vec::new(), files: Vec::new(), summed: Vec::new(), checksum };
        Ok(Self { shell, replacement, path, spool: Mutex::new(spool) })
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn request(&self, spool: &Spool) -> Request {
        let Replacement { removal, found, watched, indexes, .. } = &self.replacement;
        let sent: HashSet<_> = spool.files.iter().collect();
        let expected: Vec<_> = found.iter().filter(|path| sent.contains(path)).cloned().collect();
        let mut not_folders = [&removal.not_folders[..], &spool.folders].concat();
        not_folders.sort();
        not_folders.dedup();
        let mut request = Request::default()
            .paths("not-folders", &not_folders)
            .paths("trees", &[&removal.trees[..], &spool.files].concat())
            .paths("empty-folders", &removal.empty_folders)
            .paths("expected", &expected)
            .paths("watched", watched)
            .paths("summed", &spool.summed);
        for (number, (folder, _)) in indexes.iter().enumerate() {
            request = request.path(&format!("index-{number}"), folder);
        }
        request
    }

    fn send(&self, spool: &Spool, seal: &str) -> Result<Vec<u8>> {
        let file = File::open(&self.path).doing("read", &self.path)?;
        let size = file.metadata().doing("read", &self.path)?.len();
        let meter = self.shell.channel.control.meter(Phase::Sending, size);
        let input = self.request(spool).finish_with("delivery", size, meter.reading(file))?;
        let script = self.shell.script(script::REPLACE).set("seal", seal).since(self.replacement.since);
        self.shell.run(script, (Purpose::Stage, Coding::Plain), input, |reply| short(reply))
    }

    fn read_receipt(&self, reply: &[u8], sent: &EitherChecksum) -> Result<Receipt> {
        let lines: Vec<_> = reply.split(|&byte| byte == b'\n').collect();
        let [seal, checksum, indexes @ ..] = &lines[..] else { return Err(corrupt()) };
        if indexes.len() != self.replacement.indexes.len() {
            return Err(corrupt());
        }
        if !sent.is_in(checksum) {
            return Err(written_meanwhile());
        }
        let mut receipt = Receipt { sealed: Some(parse_line(seal)?.1.ctime), stale_indexes: Vec::new() };
        for ((folder, listing), line) in self.replacement.indexes.iter().zip(indexes) {
            if *line != b"none" && !is_checksum_of(line, listing) {
                receipt.stale_indexes.push(folder.clone());
            }
        }
        Ok(receipt)
    }
}

impl Sink for Replacer<'_> {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        let mut spool = self.spool();
        spool.folders.push(path.clone());
        let mut header = header(EntryType::Directory, mode, 0);
        spool.archive.append_data(&mut header, path.as_path(), io::empty()).doing("write", &self.path)
    }

    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()> {
        let spool = &mut *self.spool();
        spool.files.push(path.clone());
        // The sandbox cannot take the checksum of a file that its owner may not read.
        let is_readable = mode & 0o400 != 0;
        if is_readable {
            spool.summed.push(path.clone());
        }
        let mut content = Summing { inner: content.take(size), checksum: is_readable.then_some(&mut spool.checksum) };
        let mut header = header(EntryType::Regular, mode, size);
        spool.archive.append_data(&mut header, path.as_path(), &mut content).doing("write", &self.path)?;
        if content.inner.limit() == 0 { Ok(()) } else { Err(shrank(path)) }
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        let mut spool = self.spool();
        spool.files.push(path.clone());
        append_link(&mut spool.archive, path, target).doing("write", &self.path)
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let mut spool = self.spool();
        let seal = random_name(8);
        close(&mut spool.archive, &seal).doing("write", &self.path)?;
        let reply = self.send(&spool, &seal)?;
        std::fs::remove_file(&self.path).doing("remove", &self.path)?;
        if reply == b"declined" {
            return Ok(Delivered::Declined);
        }
        self.read_receipt(&reply, &spool.checksum).map(Delivered::Whole)
    }
}

fn close(archive: &mut Archive, seal: &str) -> io::Result<()> {
    let path = RelPath::ROOT.join(SANDBOX_MARKER).join(seal);
    archive.append_data(&mut header(EntryType::Regular, 0o600, 0), path.as_path(), io::empty())?;
    archive.finish()?;
    archive.get_mut().flush()
}

struct Summing<'a, R> {
    inner: R,
    checksum: Option<&'a mut EitherChecksum>,
}

impl<R: Read> Read for Summing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if let Some(checksum) = &mut self.checksum {
            checksum.update(&buffer[..count]);
        }
        Ok(count)
    }
}
