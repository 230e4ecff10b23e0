//! Storing a few objects as a file each, as Git does after a small fetch. A pack for each would slow every Git command.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::ObjectType;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::Repo;
use super::objects::{Commit, tag_target};
use crate::control::random_name;
use crate::disk::SyncRound;
use crate::error::{IoContext, Result};
use crate::tree::Digest;

/// Git's default for `transfer.unpackLimit`: this many objects stay a pack.
const UNPACK_LIMIT: usize = 100;
/// More content than this stays a pack too, which is copied without being held in memory or compressed anew.
const MOST_BYTES: u64 = 4 << 20;

struct Object {
    id: Digest,
    kind: ObjectType,
    bytes: Vec<u8>,
}

/// An object's file, under a name that Git does not look for yet.
struct Draft {
    path: PathBuf,
    place: PathBuf,
}

impl Repo {
    pub(super) fn are_few(&self, ids: &[Digest]) -> bool {
        let limit = self.setting("transfer.unpackLimit").and_then(|text| text.parse().ok()).unwrap_or(UNPACK_LIMIT);
        let sizes = ids.iter().map(|id| self.header(*id).map(|(size, _)| size));
        ids.len() < limit && sizes.sum::<Option<u64>>().is_some_and(|bytes| bytes <= MOST_BYTES)
    }

    /// Adds objects that this handle can read to the repository's own, durably.
    pub(super) fn write_loose(&self, ids: &[Digest]) -> Result<()> {
        let mut objects = Vec::new();
        for &id in ids {
            self.check()?;
            let (kind, bytes) = self.backend.read(id)?;
            objects.push(Object { id, kind, bytes });
        }
        let folder = self.common_dir().join("objects");
        let mut drafts = HashMap::new();
        let added = self.add_loose(&folder, &objects, &mut drafts);
        for draft in drafts.into_values() {
            let _ = self.disk.locate(&draft.path).and_then(|(dir, name)| dir.remove_file(name));
        }
        added.doing("write objects in", &folder)
    }

    /// After a failure, `drafts` has the files to remove.
    fn add_loose(&self, folder: &Path, objects: &[Object], drafts: &mut HashMap<Digest, Draft>) -> io::Result<()> {
        let mut unsynced = Vec::new();
        for object in objects {
            let place = place_of(folder, object.id);
            if !freshen(&place) {
                let path = place.with_file_name(format!("tmp_obj_{}", random_name(12)));
                drafts.insert(object.id, Draft { path: path.clone(), place });
                self.write_draft(&path, object)?;
                unsynced.push(path);
            }
        }
        SyncRound::new(&self.disk).paths(unsynced).paths([folder.to_owned()]).run()?;
        for layer in layers(objects) {
            for id in &layer {
                let Some(Draft { path, place }) = drafts.get(id) else { continue };
                let (dir, name) = self.disk.locate(path)?;
                dir.rename(name, &dir, place.file_name().unwrap_or_default().as_encoded_bytes())?;
                drafts.remove(id);
            }
            // A file that was there may be of an attempt that was killed before this sync.
            let parents = layer.iter().filter_map(|id| place_of(folder, *id).parent().map(Path::to_owned));
            SyncRound::new(&self.disk).paths(parents).run()?;
        }
        Ok(())
    }

    /// `git fsck` passes over a name that starts with `tmp_obj_`, and `git gc` clears it away once it is stale.
    fn write_draft(&self, path: &Path, object: &Object) -> io::Result<()> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let create = || self.git_folder(folder)?.create(name.as_encoded_bytes(), 0o444);
        // Git prunes empty folders, and may take the one just made.
        let mut file =
            create().or_else(|error| if error.kind() == ErrorKind::NotFound { create() } else { Err(error) })?;
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        write!(encoder, "{} {}\0", object.kind.str(), object.bytes.len())?;
        encoder.write_all(&object.bytes)?;
        file.write_all(&encoder.finish()?)
    }
}

fn place_of(folder: &Path, id: Digest) -> PathBuf {
    let digits = id.to_string();
    folder.join(&digits[..2]).join(&digits[2..])
}

/// Gives an object's file the present time, so that `git gc` does not prune it. `false` if it must be written.
fn freshen(place: &Path) -> bool {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    // A power cut can leave an empty file of an object that Git wrote.
    place.metadata().is_ok_and(|file| file.len() > 0)
        && rustix::fs::utimensat(CWD, place, &times, AtFlags::empty()).is_ok()
}

/// The order in which the objects must become durable: whoever finds a commit or a tag relies on all behind it.
fn layers(objects: &[Object]) -> impl Iterator<Item = Vec<Digest>> {
    let mut waiting = BTreeMap::new();
    let mut content = Vec::new();
    for Object { id, kind, bytes } in objects {
        let behind = match kind {
            ObjectType::Commit => Commit::parse(bytes).map(|commit| commit.parents).unwrap_or_default(),
            ObjectType::Tag => Vec::from_iter(tag_target(bytes)),
            _ => {
                content.push(*id);
                continue;
            }
        };
        waiting.insert(*id, behind);
    }
    let next_layer = move || {
        let ready = waiting.iter().filter(|(_, behind)| behind.iter().all(|id| !waiting.contains_key(id)));
        let layer: Vec<_> = ready.map(|(id, _)| *id).collect();
        for id in &layer {
            waiting.remove(id);
        }
        (!layer.is_empty()).then_some(layer)
    };
    [content].into_iter().chain(std::iter::from_fn(next_layer))
}
