//! The ids of the runs that were dropped. A script that repeats `discard job-1` must never reach `job-12`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use super::{RunId, Store};

impl Store {
    fn retired_path(&self) -> PathBuf {
        self.home.join("retired-ids-1")
    }

    pub(super) fn retire(&self, id: &RunId) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(self.retired_path())?;
        // The line break comes first, so that a line which a crash tore does not run into this one.
        file.write_all(format!("\n{id}").as_bytes())?;
        self.disk.sync_path(&self.retired_path())?;
        self.disk.sync_path(&self.home)
    }

    /// Whether `name` was once a run's whole id.
    pub(crate) fn is_retired(&self, name: &str) -> bool {
        let mut ids = fs::read(self.retired_path()).unwrap_or_default();
        ids.push(b'\n');
        memchr::memmem::find(&ids, format!("\n{name}\n").as_bytes()).is_some()
    }
}
