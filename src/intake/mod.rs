//! From an untrusted sandbox to a checked result, inside an attempt's temp folder.
//!
//! A local folder, a transport and a ready-made archive are each a [`Source`], and differ in nothing else.

mod archive;
pub(crate) mod bundle;
mod commits;
mod damage;
mod download;
mod guesses;
mod half_revised;
mod index_only;
mod modes;
mod pack;
mod restaged;
mod sift;
mod source;
pub(crate) mod tar;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::control::Control;
use crate::disk::Root;
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::limits::{Limit, Limits};
use crate::store::{Baseline, History, Modes, PackWriter, Proof, RunDir, Saved, Scratch, ensure_room};
use crate::tree::{Change, Entry, RelPath, SkipReason, Stamp, Stat, Time};
use damage::Condition;
pub(crate) use damage::{CANARY, Health, is_broken_canary, is_canary};
pub(crate) use download::Downloaded;
use guesses::Hints;
pub(crate) use half_revised::HalfRevised;
pub(crate) use pack::check_pack;
pub(crate) use sift::Sifted;
pub(crate) use source::{Ask, Fetched, Findings, IdentityEvidence, ListingBudget, Source, Survey, Want};

/// The file in a result's folder that holds its content.
pub(crate) const RESULT_BLOBS: &str = "blobs";

/// What to do with a file that changes while it is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnChangingFile {
    /// Another attempt follows, and may find it at rest.
    Fail,
    Skip,
}

/// What the sandbox now has at each path that may have changed. `None` is a deletion.
type NewEntries = BTreeMap<RelPath, Option<Entry>>;

/// One export.
pub(crate) struct Intake<'a> {
    pub(crate) dir: &'a RunDir,
    pub(crate) workspace: &'a Root,
    pub(crate) baseline: &'a Baseline,
    pub(crate) history: History,
    pub(crate) scratch: &'a Scratch,
    pub(crate) limits: &'a Limits,
    pub(crate) control: &'a Control,
    /// How long the caller's own archive or bundle may give nothing.
    pub(crate) idle: Duration,
    pub(crate) skip: &'a [RelPath],
    /// Stands in for the root repository's own export.
    pub(crate) bundle: Option<&'a Path>,
    pub(crate) on_changing_file: OnChangingFile,
    pub(crate) half_revised: Option<&'a HalfRevised>,
}

impl Intake<'_> {
    /// Where the result's content and objects gather.
    pub(crate) fn folder(&self) -> PathBuf {
        self.scratch.path().join("result")
    }

    /// Lists the sandbox, and takes the content and commits that differ from the baseline.
    pub(crate) fn export(&self, source: &mut dyn Source) -> Result<Saved> {
        let Sifted { mut saved, files, folders, removed, start, evidence, health, staged, .. } = self.sift(source)?;
        self.check_room(&files).map_err(|error| error.at(Step::WorkspaceExtract))?;

        let mut pack = PackWriter::new(self.workspace.disk(), self.folder().join(RESULT_BLOBS));
        let hints = Hints { files: &files, removed: &removed, staged: &staged };
        let fetched = self.fetch_files(source, &hints, start, &mut saved, &mut pack)?;
        self.fetch_lfs(source, &mut saved, &mut pack)?;
        self.fetch_restaged(source, &mut saved)?;

        let mut entries: NewEntries = removed.into_iter().map(|path| (path, None)).collect();
        entries.extend(fetched);
        self.delete_below_former_folders(&mut entries);
        entries.extend(folders.into_iter().map(|folder| (folder, Some(Entry::Dir))));
        self.add_missing_parents(&mut entries);
        if [&health.volume, &self.baseline.details.volume].iter().any(|volume| volume.modes == Modes::Fixed) {
            self.keep_staged_modes(&mut entries);
        }

        self.read_through_revise(&files, &mut entries, &mut saved, &mut pack)?;
        pack.finish().map_err(|error| error.at(Step::SaveResult))?;

        saved.changes = self.changes_from_baseline(entries);
        self.note_index_only(staged, &mut saved);
        self.forget_revised_indexes(&mut saved);
        saved.listed_at = start;
        saved.proof = self.proof(evidence, &saved);
        let condition = self.set_damage_aside(&health, &files, &mut saved)?;
        if condition == Condition::Damaged && saved.proof == Proof::Proved {
            saved.proof = Proof::Damaged;
        }
        saved.volume = health.volume;
        Ok(saved)
    }

    fn check_room(&self, files: &BTreeMap<RelPath, Stat>) -> Result<()> {
        let total = files.values().fold(0u64, |sum, stat| sum.saturating_add(stat.size));
        self.limits.check(Limit::TotalBytes, total)?;
        ensure_room(&self.folder(), total, self.limits)
    }

    /// Copies the changed files into `pack`, and gives their entries. Notes their stamps, or why they are left out, in `saved`.
    fn fetch_files(
        &self,
        source: &mut dyn Source,
        hints: &Hints,
        survey_start: Time,
        saved: &mut Saved,
        pack: &mut PackWriter,
    ) -> Result<NewEntries> {
        let mut entries = NewEntries::new();
        if hints.files.is_empty() {
            return Ok(entries);
        }
        let outcomes = self.fetch_once(source, hints, saved, pack)?;
        for ((path, stat), outcome) in hints.files.iter().zip(outcomes) {
            match outcome {
                Ok(entry) => {
                    saved.stamps.insert(path.clone(), stat.stamp_before(survey_start));
                    entries.insert(path.clone(), Some(entry));
                }
                Err(SkipReason::StillChanging) if self.on_changing_file == OnChangingFile::Fail => {
                    let message =
                        format!("{path} changed in the sandbox while it was being copied; stop what is writing to it");
                    return Err(Error::new(Reason::StillChanging, message).at(Step::WorkspaceTransfer));
                }
                Err(reason) => {
                    saved.left_out.insert(path.clone(), reason);
                }
            }
        }
        Ok(entries)
    }

    /// A staged folder that is gone, or is now a file, takes with it all that was staged below it.
    fn delete_below_former_folders(&self, entries: &mut NewEntries) {
        let tree = &self.baseline.tree;
        let former_folders: Vec<_> =
            entries.keys().filter(|path| tree.entry(path) == Some(Entry::Dir)).cloned().collect();
        for folder in &former_folders {
            for (path, _) in tree.descendants(folder) {
                entries.insert(path, None);
            }
        }
    }

    /// Adds the folders that are out of scope themselves, but hold something that comes back.
    fn add_missing_parents(&self, entries: &mut NewEntries) {
        let present = entries.iter().filter(|(_, entry)| entry.is_some());
        let parents: Vec<_> = present.map(|(path, _)| path.parent()).collect();
        for mut folder in parents {
            while self.baseline.tree.entry(&folder) != Some(Entry::Dir) {
                let was_listed = entries.insert(folder.clone(), Some(Entry::Dir)).is_some();
                if was_listed {
                    break;
                }
                folder = folder.parent();
            }
        }
    }

    fn changes_from_baseline(&self, entries: NewEntries) -> Vec<Change> {
        let changes = entries.into_iter().map(|(path, new)| Change { old: self.baseline.tree.entry(&path), path, new });
        changes.filter(|change| change.old != change.new).collect()
    }

    /// Whether the folder that was exported is known to be the one that was staged.
    fn proof(&self, evidence: IdentityEvidence, saved: &Saved) -> Proof {
        let is_proved = match evidence {
            IdentityEvidence::Marker => true,
            // A restarted container can show the same folder with nothing in it, so deletions alone prove nothing.
            IdentityEvidence::Identity => {
                saved.changes.is_empty() || !saved.stamps.is_empty() || self.has_untouched_file(saved)
            }
            // A new folder often gets the old one's inode, but its files never get the old stamps.
            IdentityEvidence::Inode => self.has_untouched_file(saved),
            IdentityEvidence::OlderMarker | IdentityEvidence::None => false,
        };
        if is_proved { Proof::Proved } else { Proof::Unproved }
    }

    /// Whether the baseline has a file that the result neither changes nor gives a new stamp.
    fn has_untouched_file(&self, saved: &Saved) -> bool {
        let is_touched = |path: &[u8]| {
            saved.stamps.contains_key(path)
                || saved.changes.binary_search_by(|change| change.path.as_bytes().cmp(path)).is_ok()
        };
        self.baseline.tree.iter().any(|(path, record)| record.sandbox != Stamp::DIR && !is_touched(path))
    }

    fn make_folder(&self) -> Result<()> {
        fs::create_dir_all(self.folder()).doing("create", self.folder())
    }
}
