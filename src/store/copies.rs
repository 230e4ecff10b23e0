//! The list of what `--copy-in` last sent to a run's sandbox. Losing it costs only sending all of that again.

use std::fs;
use std::sync::Arc;

use super::RunDir;
use crate::error::{IoContext, Result};
use crate::tree::{Manifest, Snapshot};

const FILE: &str = "copies";

impl RunDir {
    /// Each path with the stamp that it had on the host. Empty if the list is missing or damaged.
    pub(crate) fn copies(&self) -> Snapshot {
        let manifest = fs::read(self.path().join(FILE)).ok().and_then(|bytes| Manifest::from_bytes(bytes).ok());
        manifest
            .map_or_else(Snapshot::default, |manifest| Snapshot { manifest: Arc::new(manifest), ..Snapshot::default() })
    }

    /// `copies` has no overlay. The list is as unsynced as the files in it.
    pub(crate) fn write_copies(&self, copies: &Snapshot) -> Result<()> {
        let path = self.path().join(FILE);
        // A file that is overwritten is flushed by some file systems, and a new one is not.
        let _ = fs::remove_file(&path);
        fs::write(&path, copies.manifest.as_bytes()).doing("write", &path)
    }
}
