//! The file itself: a header, named members and a checksum. It has no links, modes or compression to abuse.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::is_plain_name;
use crate::control::{Control, random_name};
use crate::disk::{Disk, DiskFile};
use crate::error::{Error, IoContext, Reason, Result};
use crate::limits::{Limit, Limits};
use crate::store::codec::newer;
use crate::store::ensure_room;
use crate::tree::printable;

const MAGIC: &[u8; 6] = b"CBEXPT";
const VERSION: u16 = 1;
const CHECKSUM: u64 = 8;
/// As in `result-NAME/git-NAME/pack/FILE`.
const DEEPEST: usize = 4;
const BUFFER: usize = 1 << 16;

/// Whether the file is empty or an earlier export, and so is nobody's work.
pub(crate) fn may_replace(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
    read.is_ok() && (start.is_empty() || start == MAGIC)
}

/// A reader or writer that hashes what passes.
struct Summed<T> {
    inner: T,
    sum: Xxh3,
}

impl<T> Summed<T> {
    fn new(inner: T) -> Self {
        Self { inner, sum: Xxh3::new() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.sum.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.sum.update(&buffer[..count]);
        Ok(count)
    }
}

/// Writes a draft beside the file, and removes it unless it is finished.
pub(super) struct Writer {
    disk: Disk,
    path: PathBuf,
    draft: PathBuf,
    out: Summed<BufWriter<DiskFile>>,
}

impl Writer {
    pub(super) fn create(disk: &Disk, path: &Path) -> Result<Self> {
        let draft = path.with_file_name(format!(".copyback-export-{}", random_name(12)));
        let file = disk.locate(&draft).and_then(|(dir, name)| dir.create(name, 0o600)).doing("write", path)?;
        let out = Summed::new(BufWriter::with_capacity(BUFFER, file));
        let mut writer = Self { disk: disk.clone(), path: path.into(), draft, out };
        writer.out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat()).doing("write", path)?;
        Ok(writer)
    }

    pub(super) fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, bytes.len() as u64, bytes)
    }

    /// A link, which an apply may have displaced, travels as a file that holds its target.
    pub(super) fn add_file(&mut self, name: &str, path: &Path, control: &Control) -> Result<()> {
        if path.is_symlink() {
            return self.add_bytes(name, fs::read_link(path).doing("read", path)?.as_os_str().as_bytes());
        }
        let file = File::open(path).doing("read", path)?;
        self.add(name, file.metadata().doing("read", path)?.len(), control.reading(file))
    }

    fn add(&mut self, name: &str, size: u64, content: impl Read) -> Result<()> {
        let header = [&(name.len() as u16).to_le_bytes()[..], name.as_bytes(), &size.to_le_bytes()].concat();
        let copied = self.out.write_all(&header).and_then(|()| io::copy(&mut content.take(size), &mut self.out));
        if copied.doing("write", &self.path)? < size {
            return Err(Error::new(Reason::StillChanging, format!("{name} shrank during the export; try again")));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let mut place = || {
            self.out.write_all(&0u16.to_le_bytes())?;
            let sum = self.out.sum.digest();
            self.out.write_all(&sum.to_le_bytes())?;
            self.out.flush()?;
            self.out.inner.get_ref().sync()?;
            self.disk.rename(&self.draft, &self.path)?;
            self.disk.locate(&self.path)?.0.sync()
        };
        place().doing("write", &self.path)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.disk.remove_tree(&self.draft);
    }
}

/// An export of a known version.
pub(super) struct Reader<'a> {
    path: &'a Path,
    control: &'a Control,
    input: Summed<BufReader<File>>,
}

impl<'a> Reader<'a> {
    /// A file is checked to its end here, before anything is made of it. A pipe can be checked only as it is unpacked.
    pub(super) fn open(path: &'a Path, control: &'a Control) -> Result<Self> {
        let unopened = |error| Error::new(Reason::BadOption, format!("cannot open {}: {error}", path.display()));
        let file = File::open(path).map_err(unopened)?;
        let meta = file.metadata().doing("read", path)?;
        if meta.is_dir() {
            return Err(unopened(ErrorKind::IsADirectory.into()));
        }
        let mut reader = Self { path, control, input: Summed::new(BufReader::with_capacity(BUFFER, file)) };
        reader.check_header()?;
        if meta.is_file() {
            let rest = meta.len().saturating_sub(MAGIC.len() as u64 + 2 + CHECKSUM);
            reader.copy(rest, &mut io::sink()).doing("read", path)?;
            reader.check_end()?;
            reader.input.inner.rewind().doing("read", path)?;
            reader.input.sum.reset();
            reader.check_header()?;
        }
        Ok(reader)
    }

    /// Writes each member below `folder`, and gives their names.
    pub(super) fn unpack(mut self, disk: &Disk, folder: &Path, limits: &Limits) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut total = 0u64;
        while let Some(name) = self.next_name()? {
            let size = u64::from_le_bytes(self.array()?);
            total = total.saturating_add(size);
            limits.check(Limit::Entries, names.len() as u64 + 1)?;
            limits.check(Limit::TotalBytes, total)?;
            let path = folder.join(&name);
            let created = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| disk.create(&path));
            let mut file = match created {
                Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
                    return Err(damaged(self.path));
                }
                created => created.doing("write", &path)?,
            };
            ensure_room(folder, size, limits)?;
            self.copy(size, &mut file).doing("write", &path)?;
            names.push(name);
        }
        self.check_end()?;
        Ok(names)
    }

    fn check_header(&mut self) -> Result<()> {
        if self.array()? != *MAGIC {
            let message = format!("{} is not a file that `copyback export` wrote", self.path.display());
            return Err(Error::new(Reason::DamagedRecord, message));
        }
        match u16::from_le_bytes(self.array()?) {
            VERSION => Ok(()),
            0 => Err(damaged(self.path)),
            _ => Err(newer(self.path)),
        }
    }

    fn next_name(&mut self) -> Result<Option<String>> {
        let length = u16::from_le_bytes(self.array()?);
        if length == 0 {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        self.copy(length.into(), &mut bytes).doing("read", self.path)?;
        let is_safe = |name: &&str| name.split('/').count() <= DEEPEST && name.split('/').all(is_plain_name);
        match str::from_utf8(&bytes).ok().filter(is_safe) {
            Some(name) => Ok(Some(name.into())),
            None => Err(unsafe_content(self.path, &format!("the member `{}`", printable(&bytes)))),
        }
    }

    fn check_end(&mut self) -> Result<()> {
        let expected = self.input.sum.digest();
        let found = u64::from_le_bytes(self.array()?);
        let has_more = self.input.read(&mut [0]).doing("read", self.path)? > 0;
        if found != expected || has_more { Err(damaged(self.path)) } else { Ok(()) }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.copy(N as u64, &mut &mut bytes[..]).doing("read", self.path)?;
        Ok(bytes)
    }

    fn copy(&mut self, size: u64, out: &mut impl Write) -> io::Result<()> {
        let copied = io::copy(&mut self.control.reading((&mut self.input).take(size)), out)?;
        if copied < size { Err(damaged(self.path).into()) } else { Ok(()) }
    }
}

pub(super) fn damaged(file: &Path) -> Error {
    let next = "nothing was changed, so copy it again, or export the run anew";
    Error::new(Reason::DamagedRecord, format!("{} is cut off or damaged; {next}", file.display()))
}

pub(super) fn unsafe_content(file: &Path, what: &str) -> Error {
    let cause = format!("{} holds {what}, which no export of a sound run does", file.display());
    Error::new(Reason::UnsafeMember, format!("{cause}; nothing was changed, so export the run anew"))
}
