//! Looking at a local folder that is to be reused.
//!
//! No Git object is kept: copying the host's costs less than verifying the folder's.

use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;

use rayon::prelude::*;

use super::write_marker;
use crate::control::Control;
use crate::disk::{Owner, Root};
use crate::error::{IoContext, Result};
use crate::sandbox::{Holdings, Look, Shell, has_staged_mode};
use crate::tree::{Digest, FileType, Hasher, RelPath, SANDBOX_MARKER, Stat};

pub(super) fn look(root: &Root, shell: &Shell, look: &Look) -> Result<Holdings> {
    let (marker, control) = (&shell.place.marker, &shell.channel.control);
    let marker_folder = root.dir(&RelPath::ROOT.join(SANDBOX_MARKER));
    let start = marker_folder.and_then(|folder| write_marker(&folder, &marker.line(marker.epoch)));
    let mut holdings = Holdings { start: start.doing("write", root.path())?, ..Holdings::default() };

    let mut level = vec![RelPath::ROOT];
    while !level.is_empty() {
        let listings = level.par_iter().map(|folder| control.check().and_then(|()| list(root, folder, look)));
        let entries = listings.collect::<Result<Vec<_>>>()?.concat();
        let needed = entries.iter().filter(|(path, stat)| stat.is_dir() && (look.needs_entries)(path));
        level = needed.map(|(path, _)| path.clone()).collect();
        holdings.entries.extend(entries);
    }

    let files = holdings.entries.par_iter().filter(|(_, stat)| stat.file_type() == FileType::File);
    let wanted = files.filter(|(path, _)| look.source.contains_key(path));
    holdings.hashes = wanted.filter_map(|(path, _)| Some((path.clone(), content_id(root, path, control)?))).collect();
    // A read that was cancelled must not pass for a file that differs.
    control.check()?;
    Ok(holdings)
}

/// Lists `folder`, and makes the folders in it that are needed ready to be listed in turn.
fn list(root: &Root, folder: &RelPath, look: &Look) -> Result<Vec<(RelPath, Stat)>> {
    let listing = root.list(folder).doing("list", root.path().join(folder.as_path()))?;
    let entries: Vec<_> = listing.into_iter().map(|(name, stat)| (folder.join(name), stat)).collect();
    for (path, stat) in entries.iter().filter(|(path, stat)| stat.is_dir() && (look.needs_entries)(path)) {
        let mode = match look.source.get(path).filter(|source| source.is_dir()) {
            // A delivery leaves the mode of a folder that exists.
            Some(source) if !has_staged_mode(stat, source.mode) => source.mode & 0o755 | 0o700,
            _ if stat.mode & 0o500 != 0o500 => stat.mode & 0o777 | 0o700,
            _ => continue,
        };
        // If this does not succeed, the read or write that needs it says so.
        let _ = set_folder_mode(root, path, mode);
    }
    Ok(entries)
}

fn set_folder_mode(root: &Root, path: &RelPath, mode: u32) -> io::Result<()> {
    root.dir(&path.parent())?.force_open(path.name())?.set_access(Owner::default(), Some(mode))
}

/// `None` if the file cannot be read, or has a second name through which it could be changed.
fn content_id(root: &Root, path: &RelPath, control: &Control) -> Option<Digest> {
    let (file, stat) = root.open(path).ok()?;
    if file.metadata().ok()?.nlink() != 1 {
        return None;
    }
    let mut hasher = Hasher::content(stat.size);
    let mut content = BufReader::with_capacity(stat.size.clamp(1, 256 << 10) as usize, control.reading(file));
    io::copy(&mut content, &mut hasher).ok()?;
    Some(hasher.finish())
}
