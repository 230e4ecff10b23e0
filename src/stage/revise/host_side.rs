//! The host's changes to a baseline, as far as a refresh would send them.

use std::collections::BTreeMap;
use std::io;

use crate::disk::{Root, is_absent};
use crate::error::{IoContext, Result};
use crate::stage::difference::Difference;
use crate::stage::secrets::Secrets;
use crate::store::{Baseline, PackWriter};
use crate::tree::{Change, Entry, Mode, RelPath, Stat};

#[derive(Default)]
pub(super) struct HostSide {
    /// Sorted by path.
    pub(super) changes: Vec<Change>,
    /// The permission bits of the changed working files and folders.
    pub(super) modes: BTreeMap<RelPath, u32>,
    /// The ignored paths that the walk offered.
    pub(super) kept_home: Vec<RelPath>,
}

/// Reads the working files that differ from the baseline into a pack, so that the merge rests on one view of them.
pub(super) struct HostReader<'a> {
    pub(super) root: &'a Root,
    pub(super) baseline: &'a Baseline,
    pub(super) pack: &'a mut PackWriter,
    pub(super) is_wanted: &'a dyn Fn(&RelPath) -> bool,
}

impl HostReader<'_> {
    pub(super) fn read(&mut self, difference: &Difference, secrets: &Secrets) -> Result<HostSide> {
        let mut side = HostSide::default();
        let is_wanted = self.is_wanted;
        let mut entries: BTreeMap<_, _> = difference.gone.iter().map(|path| (path, None)).collect();
        for (path, stat) in difference.folders.iter().chain(&difference.files).filter(|(path, _)| is_wanted(path)) {
            let entry = if stat.is_dir() { Some(Entry::Dir) } else { self.read_file(path, stat, secrets, &mut side)? };
            if entry.is_some() {
                entries.insert(path, entry);
                side.modes.insert(path.clone(), stat.mode & 0o777);
            }
        }
        for (path, new) in entries {
            let old = self.baseline.tree.entry(path);
            if old != new && is_wanted(path) {
                side.changes.push(Change { path: path.clone(), old, new });
            }
        }
        Ok(side)
    }

    /// `None` if the file is unchanged, secret, unreadable or gone.
    fn read_file(
        &mut self,
        path: &RelPath,
        stat: &Stat,
        secrets: &Secrets,
        side: &mut HostSide,
    ) -> Result<Option<Entry>> {
        let place = self.root.path().join(path.as_path());
        let Some(Some(entry)) = if_readable(self.root.entry(path, stat)).doing("read", &place)? else {
            return Ok(None);
        };
        if Some(entry) == self.baseline.tree.entry(path) {
            return Ok(None);
        }
        let stored = if !secrets.admits(path, entry) {
            Some(entry)
        } else if let Entry::Link(_) = entry {
            Some(Entry::Link(self.pack.add_bytes(&self.root.read_link(path).doing("read", &place)?)?))
        } else {
            let (mut file, stat) = self.root.open(path).doing("read", &place)?;
            self.pack.add(stat.size, &mut file)?.map(|content| Entry::File(content, Mode::from_bits(stat.mode)))
        };
        // The file may have changed between the two readings, so what was stored is judged again.
        if stored.is_some_and(|stored| !secrets.admits(path, stored)) {
            side.kept_home.push(path.clone());
            return Ok(None);
        }
        Ok(stored)
    }
}

fn if_readable<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied || is_absent(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}
