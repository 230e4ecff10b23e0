//! Sending files. They gather in a tar on the host first, so that the workspace's lock never waits on a transport.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tar::{EntryType, Header};

use super::request::Request;
use crate::control::random_name;
use crate::error::{IoContext, Result};
use crate::report::Phase;
use crate::sandbox::shell::{Coding, short};
use crate::sandbox::{Purpose, Removal, Shell, Sink, script};
use crate::store::Scratch;
use crate::tree::{RelPath, SANDBOX_MARKER};

/// The room for a link's target in a tar header.
const LINK_FIELD: usize = 100;

pub(super) struct Delivery<'a> {
    shell: &'a Shell,
    removal: Removal,
    path: PathBuf,
    archive: Mutex<tar::Builder<BufWriter<File>>>,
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

impl<'a> Delivery<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &Scratch, removal: Removal) -> Result<Self> {
        let path = scratch.path().join(format!("delivery-{}", random_name(8)));
        let file = BufWriter::with_capacity(1 << 20, File::create(&path).doing("create", &path)?);
        Ok(Self { shell, removal, path, archive: Mutex::new(tar::Builder::new(file)) })
    }

    fn append(&self, write: impl FnOnce(&mut tar::Builder<BufWriter<File>>) -> io::Result<()>) -> Result<()> {
        write(&mut self.archive.lock().unwrap_or_else(PoisonError::into_inner)).doing("write", &self.path)
    }
}

impl Sink for Delivery<'_> {
    fn folder(&self, path: &RelPath, mode: u32) -> Result<()> {
        self.append(|archive| {
            archive.append_data(&mut header(EntryType::Directory, mode, 0), path.as_path(), io::empty())
        })
    }

    fn file(&self, path: &RelPath, mode: u32, size: u64, content: &mut dyn Read) -> Result<()> {
        let mut content = content.take(size);
        self.append(|archive| {
            archive.append_data(&mut header(EntryType::Regular, mode, size), path.as_path(), &mut content)
        })?;
        if content.limit() == 0 { Ok(()) } else { Err(crate::sandbox::shrank(path)) }
    }

    fn link(&self, path: &RelPath, target: &[u8]) -> Result<()> {
        // The builder would tidy the target's slashes and dots.
        self.append(|archive| {
            if target.len() > LINK_FIELD {
                let mut long = header(EntryType::GNULongLink, 0o644, target.len() as u64 + 1);
                archive.append_data(&mut long, "LongLink", target.chain(&[0][..]))?;
            }
            let mut link = header(EntryType::Symlink, 0o777, 0);
            link.set_link_name_literal(&target[..target.len().min(LINK_FIELD)])?;
            archive.append_data(&mut link, path.as_path(), io::empty())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let seal = random_name(8);
        self.file(&RelPath::ROOT.join(SANDBOX_MARKER).join(&seal), 0o600, 0, &mut io::empty())?;
        let Self { shell, removal, path, archive } = *self;
        let written = archive.into_inner().unwrap_or_else(PoisonError::into_inner).into_inner();
        written.and_then(|file| Ok(file.into_inner()?)).doing("write", &path)?;

        let Removal { not_folders, not_files, trees, empty_folders } = &removal;
        let lists = [
            ("not-folders", not_folders),
            ("not-files", not_files),
            ("trees", trees),
            ("empty-folders", empty_folders),
        ];
        let how = (Purpose::Stage, Coding::Plain);
        if lists.iter().any(|(_, paths)| !paths.is_empty()) {
            let request = lists.iter().fold(Request::default(), |request, (name, paths)| request.paths(name, paths));
            shell.run(shell.script(script::REMOVE), how, &request.finish()?[..], |reply| short(reply))?;
        }
        let file = File::open(&path).doing("read", &path)?;
        let meter = shell.line.control.meter(Phase::Sending, file.metadata().doing("read", &path)?.len());
        shell.run(shell.script(script::UNPACK).set("seal", seal), how, meter.reading(file), |reply| short(reply))?;
        std::fs::remove_file(&path).doing("remove", &path)
    }
}
