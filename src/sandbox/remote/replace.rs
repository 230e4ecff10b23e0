//! Replacing files behind a transport, in one call that carries the checks and the files, and tells what became of them.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tar::EntryType;

use super::delivery::{append_link, header};
use super::orders::{Orders, append_file, append_order};
use super::packer::{Packer, Packing};
use super::parts::Parts;
use super::request::Request;
use crate::control::random_name;
use crate::error::{IoContext, Result};
use crate::intake::{Ask, CANARY, ListingBudget, Survey};
use crate::report::Phase;
use crate::sandbox::checksum::{EitherChecksum, is_checksum_of};
use crate::sandbox::git_sink::git_failure;
use crate::sandbox::listing::parse_line;
use crate::sandbox::reply::corrupt;
use crate::sandbox::script::{self, Script};
use crate::sandbox::shell::Coding;
use crate::sandbox::{
    Checkout, Delivered, GitSink, Purpose, Receipt, Replacement, RepoOrder, Shell, Sink, shrank, written_meanwhile,
};
use crate::store::Scratch;
use crate::tree::{RelPath, SANDBOX_MARKER};

type Archive = tar::Builder<BufWriter<File>>;

pub(super) struct Replacer<'a> {
    shell: &'a Shell,
    scratch: &'a Scratch,
    replacement: Replacement,
    path: PathBuf,
    /// The name of the tar's last member.
    seal: String,
    spool: Mutex<Spool>,
}

/// The tar so far, and what else is to arrive.
struct Spool {
    archive: Archive,
    folders: Vec<RelPath>,
    /// Files and links, whether they are in the tar or Git writes them.
    files: Vec<RelPath>,
    summed: SummedFiles,
    checked_out: SummedFiles,
    orders: Orders,
    /// Each with its number in `orders`.
    repositories: Vec<(usize, RepoOrder)>,
}

/// Files, and the checksum of their contents in this order.
struct SummedFiles {
    paths: Vec<RelPath>,
    checksum: EitherChecksum,
}

impl SummedFiles {
    fn new() -> Self {
        Self { paths: Vec::new(), checksum: EitherChecksum::new() }
    }

    /// Adds a file, whose content counts as it is read.
    fn reading<R>(&mut self, path: &RelPath, inner: R) -> Summing<'_, R> {
        self.paths.push(path.clone());
        Summing { inner, checksum: &mut self.checksum }
    }
}

impl<'a> Replacer<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &'a Scratch, replacement: Replacement) -> Result<Self> {
        let path = scratch.path().join(format!("delivery-{}", random_name(8)));
        let spool = Spool {
            archive: tar::Builder::new(BufWriter::with_capacity(1 << 20, File::create(&path).doing("create", &path)?)),
            folders: Vec::new(),
            files: Vec::new(),
            summed: SummedFiles::new(),
            checked_out: SummedFiles::new(),
            orders: Orders::default(),
            repositories: Vec::new(),
        };
        Ok(Self { shell, scratch, replacement, path, seal: random_name(8), spool: Mutex::new(spool) })
    }

    fn spool(&self) -> MutexGuard<'_, Spool> {
        self.spool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lists(&self, spool: &Spool, touched: &[RelPath]) -> Request {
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
            .paths("summed", &spool.summed.paths)
            .paths("checked-out", &spool.checked_out.paths)
            .paths("touched", touched);
        for (number, (folder, _)) in indexes.iter().enumerate() {
            request = request.path(&format!("index-{number}"), folder);
        }
        request
    }

    /// The paths whose stats are wanted: all that arrive or go, but for those in a `.git`.
    fn touched(&self, spool: &Spool) -> Vec<RelPath> {
        let Replacement { removal, wants_survey: true, .. } = &self.replacement else { return Vec::new() };
        let all = [&spool.folders, &spool.files, &removal.trees, &removal.empty_folders].into_iter().flatten();
        let outside_git: BTreeSet<_> = all.filter(|path| path.names().all(|name| name != b".git")).collect();
        outside_git.into_iter().cloned().collect()
    }

    /// Writes the script's whole input into `file`.
    fn write_input(&self, file: &File, spool: &Spool, lists: &[u8], packing: Packing) -> io::Result<()> {
        let mut input = tar::Builder::new(Packer::new(file, packing, self.shell.channel.is_slow)?);
        append_file(&mut input, Path::new("delivery"), &self.path)?;
        for (number, order) in &spool.repositories {
            append_order(&mut input, Path::new(""), *number, order)?;
        }
        spool.orders.append_lists(&mut input, Path::new(""))?;
        // The lists are a tar of their own, which ends this one.
        input.get_mut().write_all(lists)?;
        input.get_mut().finish().map(drop)
    }

    fn script(&self, spool: &Spool, packing: Packing) -> Script {
        let canary = if self.replacement.wants_survey { format!("{CANARY}{}", random_name(8)) } else { String::new() };
        (self.shell.script(script::REPLACE))
            .set("seal", &self.seal)
            .since(self.replacement.since)
            .set("packing", packing.name())
            .set("pace", self.shell.channel.pace().to_string())
            .set("checkout_sums", spool.checked_out.checksum.words().join(" "))
            .set("canary", canary)
    }

    fn send(&self, spool: &Spool, packing: Packing) -> Result<Delivered> {
        let channel = &self.shell.channel;
        let touched = self.touched(spool);
        let path = self.path.with_extension("input");
        let lists = self.lists(spool, &touched).finish()?;
        File::create(&path).and_then(|file| self.write_input(&file, spool, &lists, packing)).doing("write", &path)?;
        let file = File::open(&path).doing("read", &path)?;
        let size = file.metadata().doing("read", &path)?.len();
        std::fs::remove_file(&path).doing("remove", &path)?;

        let meter = channel.control.meter(Phase::Sending, size);
        let mut budget = ListingBudget::new(&channel.limits);
        let ask = Ask::default();
        budget.allow(2 * touched.len());
        let mut parts = Parts::new(self.shell, self.scratch, &mut budget, &ask);
        let script = self.script(spool, packing);
        let input = meter.reading(file).take(size);
        self.shell.run(script, (Purpose::Stage, Coding::Gzip), input, |reply| parts.read_with_rules(reply))?;
        match parts.fact("verdict").trim_ascii() {
            b"replaced" => {
                let receipt = self.read_receipt(parts.fact("receipt"), spool)?;
                let survey = self.replacement.wants_survey.then(|| self.read_survey(parts, touched)).transpose()?;
                Ok(Delivered::Whole(Receipt { survey: survey.map(Box::new), ..receipt }))
            }
            b"declined" => Ok(Delivered::Declined),
            b"git-failed" => Err(git_failure()),
            b"no-gzip" if packing == Packing::Gzip => self.send(spool, Packing::Plain),
            _ => Err(corrupt()),
        }
    }

    fn read_receipt(&self, text: &[u8], spool: &Spool) -> Result<Receipt> {
        let lines: Vec<_> = text.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let [seal, checksum, indexes @ ..] = &lines[..] else { return Err(corrupt()) };
        let (read, built) = indexes.split_at_checked(self.replacement.indexes.len()).ok_or_else(corrupt)?;
        let mut stale_indexes = spool.orders.stale_indexes(built)?;
        if !spool.summed.checksum.is_in(checksum) {
            return Err(written_meanwhile());
        }
        for ((folder, listing), line) in self.replacement.indexes.iter().zip(read) {
            if *line != b"none" && !is_checksum_of(line, listing) {
                stale_indexes.push(folder.clone());
            }
        }
        Ok(Receipt { sealed: Some(parse_line(seal)?.1.ctime), stale_indexes, ..Receipt::default() })
    }

    fn read_survey(&self, parts: Parts, touched: Vec<RelPath>) -> Result<Survey> {
        let (start, evidence) = parts.start_and_identity()?;
        let health = parts.health();
        let mut findings = parts.into_findings()?;
        for path in touched {
            findings.entries.entry(path).or_insert(None);
        }
        Ok(Survey { findings, start, evidence, health, listing: None, epoch: self.shell.place.marker.epoch + 1 })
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
        let Spool { archive, files, summed, .. } = &mut *self.spool();
        files.push(path.clone());
        let mut header = header(EntryType::Regular, mode, size);
        let mut content = content.take(size);
        // The sandbox cannot take the checksum of a file that its owner may not read.
        let appended = if mode & 0o400 == 0 {
            archive.append_data(&mut header, path.as_path(), &mut content)
        } else {
            archive.append_data(&mut header, path.as_path(), summed.reading(path, &mut content))
        };
        appended.doing("write", &self.path)?;
        if content.limit() == 0 { Ok(()) } else { Err(shrank(path)) }
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        let mut spool = self.spool();
        spool.files.push(path.clone());
        append_link(&mut spool.archive, path, target).doing("write", &self.path)
    }

    fn git(&self) -> Option<&dyn GitSink> {
        Some(self)
    }

    fn finish(self: Box<Self>) -> Result<Delivered> {
        let mut spool = self.spool();
        close(&mut spool.archive, &self.seal).doing("write", &self.path)?;
        let delivered = self.send(&spool, Packing::of(&self.shell.channel))?;
        std::fs::remove_file(&self.path).doing("remove", &self.path)?;
        Ok(delivered)
    }
}

impl GitSink for Replacer<'_> {
    fn repository(&self, folder: &RelPath, order: RepoOrder) -> Result<()> {
        let mut spool = self.spool();
        let number = spool.orders.note(folder, &order);
        spool.repositories.push((number, order));
        Ok(())
    }

    fn check_out(&self, file: &Checkout, content: &mut dyn Read) -> Result<()> {
        let Spool { files, summed, checked_out, orders, .. } = &mut *self.spool();
        files.push(file.path.clone());
        orders.check_out(file);
        let mut content = summed.reading(file.path, checked_out.reading(file.path, content.take(file.size)));
        let size = io::copy(&mut content, &mut io::sink()).doing("read", file.path.as_path())?;
        if size == file.size { Ok(()) } else { Err(shrank(file.path)) }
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
    checksum: &'a mut EitherChecksum,
}

impl<R: Read> Read for Summing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.checksum.update(&buffer[..count]);
        Ok(count)
    }
}
