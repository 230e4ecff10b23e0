//! Git's packs, which are all that a spare keeps of a `.git`.

use std::cmp::Reverse;
use std::io::Read;

use super::contents::Contents;
use crate::disk::Root;
use crate::tree::{Digest, Entry, FileType, Mode, Record, RelPath, Snapshot, Stamp, Time};

/// The folders on the way to a repository's packs.
const FOLDERS: [&str; 3] = [".git", ".git/objects", ".git/objects/pack"];
/// The mode that those are sent with.
pub(super) const FOLDER_MODE: u32 = 0o755;
/// The objects of any further packs are packed again, together with the new ones.
const MOST_KEPT: usize = 4;

/// Adds to `tree` the packs of the repository at `folder`, and the folders on their way.
pub(super) fn list_in(tree: &mut Snapshot, root: &Root, folder: &RelPath, sealed: Time) {
    if tree.entry(folder) != Some(Entry::Dir) {
        return;
    }
    let folders = FOLDERS.map(|name| folder.join(name));
    for path in &folders {
        tree.set(path.clone(), Some(Record { entry: Entry::Dir, sandbox: Stamp::UNKNOWN, host: Stamp::DIR }));
    }
    let [.., packs] = folders;
    let listing = root.list(&packs).unwrap_or_default();
    // The packs of a partial clone are never used again.
    if listing.iter().any(|(name, _)| name.ends_with(b".promisor")) {
        return;
    }
    for (name, stat) in listing.into_iter().filter(|(_, stat)| stat.file_type() == FileType::File) {
        let entry = Entry::File(Digest::default(), Mode::Plain);
        tree.set(packs.join(name), Some(Record { entry, sandbox: stat.stamp_before(sealed), host: Stamp::UNKNOWN }));
    }
}

/// The largest intact packs of the repository at `folder`: the places of the two files of each, and the indexes.
pub(super) fn find(contents: &Contents, root: &Root, folder: &RelPath) -> (Vec<[usize; 2]>, Vec<Vec<u8>>) {
    let size_at = |place: usize| Some(contents.items[place].stat?.size);
    let with_pack = |index: usize| {
        let stem = contents.items[index].path.as_bytes().strip_suffix(b".idx")?;
        let pack = contents.place_of(&RelPath::new([stem, b".pack"].concat()).ok()?)?;
        size_at(index).and(size_at(pack)).map(|_| [pack, index])
    };
    let [.., packs] = FOLDERS;
    let mut found: Vec<_> = contents.children(&folder.join(packs)).filter_map(with_pack).collect();
    found.sort_by_key(|[pack, _]| Reverse(size_at(*pack)));
    let read = |places @ [_, index]: [usize; 2]| {
        let mut bytes = Vec::new();
        root.open(&contents.items[index].path).ok()?.0.read_to_end(&mut bytes).ok()?;
        Some((places, bytes))
    };
    found.into_iter().take(MOST_KEPT).filter_map(read).unzip()
}
