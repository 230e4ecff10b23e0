//! Writing a merge into the sandbox. What is about to be written is noted first, so that a cut does no harm.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, IoContext, Reason, Result};
use crate::git::Joined;
use crate::plan::{Contents, Measured};
use crate::sandbox::{Removal, Replacement, Sink};
use crate::stage::history::send_git_files;
use crate::store::{ReplacedPath, ReviseNotes};
use crate::tree::{Change, Entry, Mode, RelPath, SANDBOX_MARKER};

/// The sandbox's folder for the host's versions that have no place among its files. Neither Git nor a restore sees it.
pub(super) fn host_versions() -> RelPath {
    RelPath::ROOT.join(SANDBOX_MARKER).join("host")
}

pub(super) struct Delivery<'a> {
    /// From what the sandbox holds to the merge, sorted by path.
    pub(super) changes: Vec<Change>,
    /// The files for [`host_versions`].
    pub(super) aside: Vec<(RelPath, Entry)>,
    pub(super) repos: &'a BTreeMap<RelPath, Joined>,
    pub(super) modes: &'a BTreeMap<RelPath, u32>,
}

impl Delivery<'_> {
    /// Fails if a path that would be replaced holds work that the export could not take.
    pub(super) fn check_spares_work(&self, measured: &Measured) -> Result<()> {
        let indexes: Vec<_> = self.repos.keys().map(|folder| folder.join(".git/index")).collect();
        let replaced = self.changes.iter().filter(|change| change.new != Some(Entry::Dir)).map(|change| &change.path);
        let stranded: Vec<_> = measured.saved.left_out.iter().filter(|(_, reason)| reason.strands_work()).collect();
        for path in replaced.chain(&indexes) {
            if let Some((held, _)) = stranded.iter().find(|(held, _)| path.starts_with(held) || held.starts_with(path))
            {
                let cause = format!("the sandbox's {held} holds work that cannot come back, and would be overwritten");
                return Err(Error::new(Reason::UnrestoredWork, format!("{cause}; save it there, and revise again")));
            }
        }
        Ok(())
    }

    pub(super) fn note_in(&self, notes: &mut ReviseNotes) {
        for change in &self.changes {
            let new = ReplacedPath { before: change.old, sent: Vec::new() };
            let replaced = notes.paths.entry(change.path.clone()).or_insert(new);
            replaced.before = change.old;
            replaced.sent.extend(change.new);
        }
    }

    /// What must go, and what must not have changed since the export. `earlier` are the notes of a cut delivery.
    pub(super) fn replacement(&self, measured: &Measured, earlier: &ReviseNotes) -> Replacement {
        let mut removal = Removal::default();
        let mut folders = BTreeSet::new();
        let mut found = Vec::new();
        for Change { path, old, new } in self.changes.iter().rev() {
            let sent = earlier.paths.get(path).map(|replaced| &replaced.sent);
            let is_folder = *old == Some(Entry::Dir) || sent.is_some_and(|sent| sent.contains(&Entry::Dir));
            match new {
                None if is_folder => removal.empty_folders.push(path.clone()),
                None => removal.trees.push(path.clone()),
                Some(Entry::Dir) => _ = folders.insert(path.clone()),
                Some(_) if old.is_some() && !is_folder && sent.is_none() => found.push(path.clone()),
                Some(_) => {}
            }
            folders.extend(path.ancestors());
        }
        let mut watched = Vec::new();
        for (folder, joined) in self.repos {
            let git_dir = folder.join(".git");
            watched.extend(["HEAD", "refs/heads", "packed-refs"].map(|name| git_dir.join(name)));
            if !joined.is_merge {
                removal.trees.extend(["MERGE_HEAD", "MERGE_MSG"].map(|name| git_dir.join(name)));
            }
        }
        // Each folder on the way to a touched path must be a real one, so that nothing is reached through a link.
        removal.not_folders = folders.into_iter().filter(|folder| self.has_folder(folder, measured)).collect();
        Replacement { removal, since: Some(measured.saved.listed_at), found, watched, ..Replacement::default() }
    }

    /// Whether `path` is a folder before the delivery or after it, and never a file that has yet to go.
    fn has_folder(&self, path: &RelPath, measured: &Measured) -> bool {
        let change = self.changes.binary_search_by(|change| change.path.cmp(path)).ok().map(|at| &self.changes[at]);
        measured.in_sandbox(path) == Some(Entry::Dir) || change.is_some_and(|change| change.new == Some(Entry::Dir))
    }

    pub(super) fn send(&self, sink: &dyn Sink, contents: &Contents) -> Result<()> {
        for change in &self.changes {
            if let Some(entry) = change.new {
                self.send_entry(sink, &change.path, &change.path, entry, contents)?;
            }
        }
        let places: Vec<_> = self.aside.iter().map(|(path, _)| host_versions().join(path)).collect();
        for folder in places.iter().flat_map(|place| place.ancestors().skip(1)).collect::<BTreeSet<_>>() {
            sink.folder(&folder, 0o755)?;
        }
        for ((path, entry), place) in self.aside.iter().zip(&places) {
            self.send_entry(sink, path, place, *entry, contents)?;
        }
        for (folder, joined) in self.repos {
            send_git_files(sink, folder, joined.files.iter())?;
        }
        Ok(())
    }

    /// Writes at `place` the `entry` that belongs to `path`.
    fn send_entry(
        &self,
        sink: &dyn Sink,
        path: &RelPath,
        place: &RelPath,
        entry: Entry,
        contents: &Contents,
    ) -> Result<()> {
        let on_host = self.modes.get(path).copied();
        let Some(content) = entry.content() else { return sink.folder(place, on_host.unwrap_or(0o755) | 0o700) };
        let mut blob = contents.open(path, content)?.ok_or_else(|| {
            Error::new(Reason::HostChanged, format!("{path} changed while it was being merged; revise again"))
        })?;
        let Entry::File(_, mode) = entry else {
            return sink.link(place, &blob.read_up_to(u64::MAX).doing("read", path.as_path())?.unwrap_or_default());
        };
        let usual = if mode == Mode::Executable { 0o755 } else { 0o644 };
        let bits = on_host.filter(|bits| Mode::from_bits(*bits) == mode).unwrap_or(usual);
        sink.file(place, bits, blob.size, &mut blob.bytes)
    }
}
