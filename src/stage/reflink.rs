//! Giving a local sandbox a file that shares its blocks with the host's.
//!
//! The baseline must describe the clone's bytes, which are the host's of the moment when it was made.

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::source::StagedFiles;
use crate::error::Result;
use crate::sandbox::{Cloned, Sink};
use crate::store::now;
use crate::tree::{Digest, Hasher, RelPath, Stat};

/// Longer than the tick of any file system's clock, in seconds.
const LONGEST_TICK: i64 = 3;

/// Makes the clones of one delivery, until it turns out that there can be none.
#[derive(Default)]
pub(super) struct Reflinker {
    has_given_up: AtomicBool,
}

impl Reflinker {
    /// Gives `None` if the file must be sent by its bytes. Sending them replaces any clone.
    pub(super) fn make(
        &self,
        source: &StagedFiles,
        sink: &dyn Sink,
        path: &RelPath,
        stat: &Stat,
    ) -> Result<Option<Reflink>> {
        if stat.size == 0 || self.has_given_up.load(Relaxed) {
            return Ok(None);
        }
        let Some(original) = source.working_file(path) else { return Ok(None) };
        match sink.clone_file(path, stat.mode & 0o777, &original)? {
            Cloned::Done(clone) if clone.metadata().is_ok_and(|meta| meta.len() == stat.size) => {
                return Ok(Some(Reflink { clone, original, stat: *stat }));
            }
            Cloned::Done(_) | Cloned::NotThisFile => {}
            Cloned::NotFromThere => self.has_given_up.store(true, Relaxed),
        }
        Ok(None)
    }
}

/// A file in the sandbox, and the host's file whose blocks it shares.
pub(super) struct Reflink {
    pub(super) clone: File,
    original: File,
    /// What the host's file was like before it was read.
    stat: Stat,
}

impl Reflink {
    /// Whether the clone has `content`, which was read from the host's file.
    ///
    /// A clone shares no cached pages, so it is read only if the host's file may have changed meanwhile.
    pub(super) fn holds(&self, content: Digest) -> bool {
        if self.is_original_at_rest() {
            return true;
        }
        let mut hasher = Hasher::content(self.stat.size);
        let read = io::copy(&mut (&self.clone).take(self.stat.size), &mut hasher);
        read.is_ok() && hasher.finish() == content
    }

    fn is_original_at_rest(&self) -> bool {
        let is_old = self.stat.ctime.secs < now().as_secs() as i64 - LONGEST_TICK;
        is_old && rustix::fs::fstat(&self.original).is_ok_and(|raw| Stat::from(&raw) == self.stat)
    }
}
