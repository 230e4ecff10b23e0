//! Sending a tar that may still be growing on disk. Whoever writes it never waits for the transport.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::OnceLock;

use flate2::read::GzDecoder;

use super::packer::Packing;
use super::request::Request;
use crate::control::{Meter, TICK};
use crate::error::{IoContext, Result};
use crate::report::Phase;
use crate::sandbox::loader::Input;
use crate::sandbox::shell::{Coding, short};
use crate::sandbox::{Purpose, Removal, Shell, script};
use crate::tree::RelPath;

/// How the writing of the tar ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Complete {
        /// Before compression.
        tar_length: u64,
    },
    /// Nothing that is written from now on may be sent: it could follow a short member, and be read as a header.
    Abandoned,
}

pub(super) struct Upload {
    pub(super) shell: Shell,
    pub(super) removal: Removal,
    pub(super) path: PathBuf,
    pub(super) packing: Packing,
    /// The name of the tar's last member.
    pub(super) seal: String,
    pub(super) end: OnceLock<End>,
}

impl Upload {
    /// Clears the way in the sandbox, unpacks the tar there, and gives the reply. That is once `end` is set.
    pub(super) fn send(&self) -> Result<Vec<u8>> {
        let Self { shell, path, .. } = self;
        if self.has_removals() {
            let lists = self.removals().into_iter();
            let request = lists.fold(Request::default(), |request, (name, paths)| request.paths(name, paths));
            let how = (Purpose::Stage, Coding::Plain);
            shell.run(shell.script(script::REMOVE), how, &request.finish()?[..], |reply| short(reply))?;
        }
        let open = || File::open(path).doing("read", path);
        let reply = self.unpack(Follower { upload: self, file: open()?, meter: None }, self.packing)?;
        match self.end.wait() {
            // The sandbox has lost its gzip since it was claimed.
            End::Complete { tar_length } if reply == b"no-gzip" => {
                self.unpack(GzDecoder::new(open()?).take(*tar_length), Packing::Plain)
            }
            _ => Ok(reply),
        }
    }

    fn removals(&self) -> [(&str, &[RelPath]); 4] {
        let Removal { not_folders, not_files, trees, empty_folders } = &self.removal;
        [("not-folders", not_folders), ("not-files", not_files), ("trees", trees), ("empty-folders", empty_folders)]
    }

    fn has_removals(&self) -> bool {
        self.removals().iter().any(|(_, paths)| !paths.is_empty())
    }

    fn unpack(&self, tar: impl Input, packing: Packing) -> Result<Vec<u8>> {
        let script = (self.shell.script(script::UNPACK))
            .set("seal", &self.seal)
            .set("packing", packing.name())
            .set("pace", self.shell.channel.pace().to_string())
            .set("is_occupied", if self.has_removals() { "yes" } else { "" });
        self.shell.run(script, (Purpose::Stage, Coding::Plain), tar, |reply| short(reply))
    }
}

/// Reads the tar to its real end.
struct Follower<'a> {
    upload: &'a Upload,
    file: File,
    /// Progress is shown once the size is known.
    meter: Option<Meter<'a>>,
}

impl Input for Follower<'_> {
    fn length(&mut self) -> io::Result<u64> {
        match self.upload.end.wait() {
            End::Complete { .. } => Ok(self.file.metadata()?.len()),
            End::Abandoned => Ok(0),
        }
    }
}

impl Read for Follower<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.meter.is_none() && matches!(self.upload.end.get(), Some(End::Complete { .. })) {
                let meter = self.upload.shell.channel.control.meter(Phase::Sending, self.file.metadata()?.len());
                meter.add(self.file.stream_position()?.try_into().unwrap_or(usize::MAX))?;
                self.meter = Some(meter);
            }
            match (self.file.read(buffer)?, &self.meter) {
                (count, Some(meter)) => return Ok(meter.add(count).map(|()| count)?),
                _ if self.upload.end.get() == Some(&End::Abandoned) => return Ok(0),
                (0, None) => std::thread::sleep(TICK),
                (count, None) => return Ok(count),
            }
        }
    }
}
