//! Sending a tar that may still be growing on disk. Whoever writes it never waits for the transport.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::OnceLock;

use super::request::Request;
use crate::control::{Meter, TICK};
use crate::error::{IoContext, Result};
use crate::report::Phase;
use crate::sandbox::loader::Input;
use crate::sandbox::shell::{Coding, short};
use crate::sandbox::{Purpose, Removal, Shell, script};

/// How the writing of the tar ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Complete,
    /// Nothing that is written from now on may be sent: it could follow a short member, and be read as a header.
    Abandoned,
}

pub(super) struct Upload {
    pub(super) shell: Shell,
    pub(super) removal: Removal,
    pub(super) path: PathBuf,
    /// The name of the tar's last member.
    pub(super) seal: String,
    pub(super) end: OnceLock<End>,
}

impl Upload {
    /// Clears the way in the sandbox, and unpacks the tar there. Returns only once `end` is set, or on a failure.
    pub(super) fn send(&self) -> Result<()> {
        let Self { shell, removal: Removal { not_folders, not_files, trees, empty_folders }, path, .. } = self;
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
        let tar = Follower { upload: self, file: File::open(path).doing("read", path)?, meter: None };
        shell.run(shell.script(script::UNPACK).set("seal", &self.seal), how, tar, |reply| short(reply)).map(drop)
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
            End::Complete => Ok(self.file.metadata()?.len()),
            End::Abandoned => Ok(0),
        }
    }
}

impl Read for Follower<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.meter.is_none() && self.upload.end.get() == Some(&End::Complete) {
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
