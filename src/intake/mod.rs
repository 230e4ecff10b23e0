//! From an untrusted sandbox to a checked result, inside an attempt's temp folder.
//!
//! A local folder, a transport and a ready-made archive are each a [`Source`], and differ in nothing else.

mod archive;
pub(crate) mod bundle;
mod commits;
mod download;
mod pack;
mod sift;
mod source;
pub(crate) mod tar;

use std::fs;
use std::path::{Path, PathBuf};

use crate::control::Control;
use crate::disk::Root;
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::limits::{Limit, Limits};
use crate::store::{Baseline, History, PackWriter, Proof, Saved, Scratch, ensure_room};
use crate::tree::{Change, Entry, RelPath, SkipReason, Stamp};
pub(crate) use download::Downloaded;
pub(crate) use sift::Sifted;
pub(crate) use source::{Ask, Fetched, Findings, IdentityEvidence, Source, Survey, Tally, Want};

/// The file in a result's folder that holds its content.
pub(crate) const RESULT_BLOBS: &str = "blobs";

/// What to do with a file that changes while it is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnChangingFile {
    /// Another attempt follows, and may find it at rest.
    Fail,
    Skip,
}

/// One export.
pub(crate) struct Intake<'a> {
    pub(crate) workspace: &'a Root,
    pub(crate) baseline: &'a Baseline,
    pub(crate) history: History,
    pub(crate) scratch: &'a Scratch,
    pub(crate) limits: &'a Limits,
    pub(crate) control: &'a Control,
    pub(crate) skip: &'a [RelPath],
    /// Stands in for the root repository's own export.
    pub(crate) bundle: Option<&'a Path>,
    pub(crate) on_changing_file: OnChangingFile,
}

impl Intake<'_> {
    /// Where the result's content and objects gather.
    pub(crate) fn folder(&self) -> PathBuf {
        self.scratch.path().join("result")
    }

    /// Lists the sandbox, and takes the content and commits that differ from the baseline.
    pub(crate) fn export(&self, source: &mut dyn Source) -> Result<Saved> {
        let Sifted { mut saved, files, folders, removed, start, evidence, .. } = self.sift(source)?;
        let tree = &self.baseline.tree;
        let total = files.values().fold(0u64, |sum, stat| sum.saturating_add(stat.size));
        let fits = || {
            self.limits.check(Limit::TotalBytes, total).and_then(|()| ensure_room(&self.folder(), total, self.limits))
        };
        fits().map_err(|error| error.at(Step::WorkspaceExtract))?;

        let wanted: Vec<_> = files.iter().map(|(path, stat)| Want { path: path.clone(), stat: Some(*stat) }).collect();
        let mut pack = PackWriter::new(self.workspace.disk(), self.folder().join(RESULT_BLOBS));
        let fetched = if wanted.is_empty() { Vec::new() } else { source.fetch(&wanted, &mut pack)? };
        let mut entries: std::collections::BTreeMap<_, _> = removed.into_iter().map(|path| (path, None)).collect();
        for ((path, stat), outcome) in files.into_iter().zip(fetched) {
            match outcome {
                Ok(entry) => {
                    saved.stamps.insert(path.clone(), stat.stamp_before(start));
                    entries.insert(path, Some(entry));
                }
                Err(SkipReason::StillChanging) if self.on_changing_file == OnChangingFile::Fail => {
                    let message =
                        format!("{path} changed in the sandbox while it was being copied; stop what is writing to it");
                    return Err(Error::new(Reason::StillChanging, message).at(Step::WorkspaceTransfer));
                }
                Err(reason) => _ = saved.left_out.insert(path, reason),
            }
        }
        self.fetch_lfs(source, &mut saved, &mut pack)?;
        pack.finish().map_err(|error| error.at(Step::SaveResult))?;

        let were_folders: Vec<_> =
            entries.keys().filter(|path| tree.entry(path) == Some(Entry::Dir)).cloned().collect();
        entries.extend(were_folders.iter().flat_map(|folder| tree.descendants(folder)).map(|(path, _)| (path, None)));
        entries.extend(folders.into_iter().map(|folder| (folder, Some(Entry::Dir))));
        // Folders that are out of scope themselves come only with something in them.
        let holders: Vec<_> =
            entries.iter().filter(|(_, entry)| entry.is_some()).map(|(path, _)| path.parent()).collect();
        for mut folder in holders {
            while tree.entry(&folder) != Some(Entry::Dir) && entries.insert(folder.clone(), Some(Entry::Dir)).is_none()
            {
                folder = folder.parent();
            }
        }
        let changes = entries.into_iter().map(|(path, new)| Change { old: tree.entry(&path), path, new });
        saved.changes = changes.filter(|change| change.old != change.new).collect();
        saved.proof = self.proof(evidence, &saved);
        Ok(saved)
    }

    fn proof(&self, evidence: IdentityEvidence, saved: &Saved) -> Proof {
        let touched = |path: &[u8]| {
            saved.stamps.contains_key(path)
                || saved.changes.binary_search_by(|change| change.path.as_bytes().cmp(path)).is_ok()
        };
        let survivor =
            || self.baseline.tree.iter().any(|(path, record)| record.sandbox != Stamp::DIR && !touched(path));
        let proved = match evidence {
            IdentityEvidence::Marker => true,
            // A restarted container can show the very folder, emptied.
            IdentityEvidence::Identity => saved.changes.is_empty() || !saved.stamps.is_empty() || survivor(),
            // A new folder often gets the old one's inode, but its files never get the old stamps.
            IdentityEvidence::Inode => survivor(),
            IdentityEvidence::OlderMarker | IdentityEvidence::None => false,
        };
        if proved { Proof::Proved } else { Proof::Unproved }
    }

    fn make_folder(&self) -> Result<()> {
        fs::create_dir_all(self.folder()).doing("create", self.folder())
    }
}
