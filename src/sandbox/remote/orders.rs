//! What a delivery asks of the sandbox's Git, as the files that `scripts/checkout.sh` reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use tar::EntryType;

use super::delivery::header;
use super::request::dotted;
use crate::error::Result;
use crate::git::SeedPack;
use crate::sandbox::checksum::EitherChecksum;
use crate::sandbox::reply::corrupt;
use crate::sandbox::{Checkout, OldStats, RepoOrder};
use crate::tree::RelPath;

/// Git divides the files among its workers by count and not by size, so it takes more than the cores to keep those
/// busy. A large pack is mapped a part at a time.
const SETTINGS: &str = "[checkout]\n\tworkers = 8\n[pack]\n\twriteReverseIndex = false\n[core]\n\tprotectNTFS = false\n\
                        \tpackedGitWindowSize = 16m\n\tpackedGitLimit = 96m\n\tdeltaBaseCacheLimit = 32m\n";

/// The orders of one delivery. A repository's number is its position.
#[derive(Default)]
pub(super) struct Orders(Vec<Repository>);

struct Repository {
    folder: RelPath,
    /// The checksum that its index's listing must have.
    listing: EitherChecksum,
    /// The paths to check out, each closed by a NUL, by the umask that gives them their modes.
    files: BTreeMap<u32, Vec<u8>>,
}

impl Orders {
    fn number_of(&mut self, folder: &RelPath) -> usize {
        self.0.iter().position(|repo| repo.folder == *folder).unwrap_or_else(|| {
            self.0.push(Repository { folder: folder.clone(), listing: EitherChecksum::new(), files: BTreeMap::new() });
            self.0.len() - 1
        })
    }

    /// Notes an order, and gives the number under which [`append_order`] must write it.
    pub(super) fn note(&mut self, folder: &RelPath, order: &RepoOrder) -> usize {
        let number = self.number_of(folder);
        self.0[number].listing.update(&order.index.listing);
        number
    }

    pub(super) fn check_out(&mut self, file: &Checkout) {
        let number = self.number_of(file.repo);
        let list = self.0[number].files.entry(umask_for(file.mode)).or_default();
        list.extend(file.path.below(file.repo).unwrap_or_default());
        list.push(0);
    }

    /// The files that Git was to write.
    pub(super) fn files(&self) -> Vec<RelPath> {
        let mut files = Vec::new();
        for repo in &self.0 {
            let paths = repo.files.values().flat_map(|list| list.split(|&byte| byte == 0));
            files.extend(paths.filter(|path| !path.is_empty()).map(|path| repo.folder.join(path)));
        }
        files
    }

    /// Adds the lists of files to a tar, below its folder `work`.
    pub(super) fn append_lists(&self, archive: &mut tar::Builder<impl Write>, work: &Path) -> io::Result<()> {
        for (number, repo) in self.0.iter().enumerate() {
            let folder = work.join(format!("repo-{number}"));
            append_bytes(archive, &folder.join("path"), &dotted(&repo.folder))?;
            for (umask, list) in &repo.files {
                append_bytes(archive, &folder.join(format!("files-{umask:03o}")), list)?;
            }
        }
        Ok(())
    }

    /// The repositories whose index did not become the host's. `lines` has a checksum for each.
    pub(super) fn stale_indexes(&self, lines: &[&[u8]]) -> Result<Vec<RelPath>> {
        if lines.len() != self.0.len() {
            return Err(corrupt());
        }
        let stale = self.0.iter().zip(lines).filter(|(repo, line)| !repo.listing.is_in(line));
        Ok(stale.map(|(repo, _)| repo.folder.clone()).collect())
    }
}

/// Git asks for 0777 or 0666. Plain files take the umask of programs with the same readers, so that one run writes both.
fn umask_for(mode: u32) -> u32 {
    let as_program = if mode & 0o100 == 0 { mode | (mode & 0o444) >> 2 } else { mode };
    !as_program & 0o777
}

/// Adds the order of repository `number` to a tar, below its folder `work`.
pub(super) fn append_order(
    archive: &mut tar::Builder<impl Write>,
    work: &Path,
    number: usize,
    order: &RepoOrder,
) -> io::Result<()> {
    let folder = work.join(format!("repo-{number}"));
    let index = &order.index;
    let config = format!("{}{SETTINGS}", index.config);
    let commit = index.commit.map_or("--empty\n".into(), |commit| format!("{commit}\n"));
    let parts = [
        ("config", config.as_bytes()),
        ("commit", commit.as_bytes()),
        ("edits", &index.edits),
        ("skipped", &index.skipped),
        ("assumed", &index.assumed),
        ("announced", &index.announced),
    ];
    for (name, content) in parts.into_iter().filter(|(_, content)| !content.is_empty()) {
        append_bytes(archive, &folder.join(name), content)?;
    }
    if order.old_stats == OldStats::Kept {
        append_bytes(archive, &folder.join("keeps-index"), b"")?;
    }
    match &order.pack {
        SeedPack::Thin(file) => append_file(archive, &folder.join("thin"), file),
        SeedPack::Whole(files) => files.iter().try_for_each(|file| {
            append_file(archive, &folder.join("objects/pack").join(file.file_name().unwrap_or_default()), file)
        }),
    }
}

pub(super) fn append_bytes(archive: &mut tar::Builder<impl Write>, path: &Path, content: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o600, content.len() as u64), path, content)
}

/// Adds one of our own temp files, which hold still.
pub(super) fn append_file(archive: &mut tar::Builder<impl Write>, path: &Path, source: &Path) -> io::Result<()> {
    let file = File::open(source)?;
    let size = file.metadata()?.len();
    let content = io::BufReader::with_capacity(1 << 18, file).take(size);
    archive.append_data(&mut header(EntryType::Regular, 0o444, size), path, content)
}
