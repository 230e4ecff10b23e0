//! Where content ids meet Git's blob ids. The two are the same but in a SHA-256 repository.

use std::io;

use super::Contents;
use crate::git::Repo;
use crate::tree::{Digest, Entry, ObjectFormat, RelPath};

impl Contents<'_> {
    /// Whether `blob` holds exactly the bytes of `content`, which the host's file at `path` may have.
    pub(super) fn is_blob_of(&self, path: &RelPath, blob: Digest, content: Digest) -> bool {
        match self.blob_id(path, content, blob.format()) {
            Some(id) => id == blob,
            None => self.content_id(blob) == Some(content),
        }
    }

    /// The id that `content` has as a blob of `format`. `None` if its bytes are needed and are nowhere.
    pub(crate) fn blob_id(&self, path: &RelPath, content: Digest, format: ObjectFormat) -> Option<Digest> {
        if content.format() == format {
            return Some(content);
        }
        if let Some(known) = self.blob_ids.borrow().get(&content).filter(|known| known.format() == format) {
            return Some(*known);
        }
        let id = self.hash_stored(content, format).or_else(|| self.root.blob_id(path, content, format))?;
        self.blob_ids.borrow_mut().insert(content, id);
        Some(id)
    }

    /// The content id of a blob in one of the host's repositories. The blob can then be read by that id.
    pub(super) fn content_id(&self, blob: Digest) -> Option<Digest> {
        if blob.format() == ObjectFormat::Sha1 {
            return Some(blob);
        }
        let content = self.repos.values().find_map(|repo| repo.content_id(blob))?;
        self.blob_ids.borrow_mut().insert(content, blob);
        Some(content)
    }

    /// An entry of a tree or index, as the entry of a working file with the same bytes.
    pub(super) fn as_working(&self, entry: Entry) -> Entry {
        entry.content().and_then(|blob| self.content_id(blob)).map_or(entry, |content| entry.with_content(content))
    }

    /// A repository that has the bytes which `digest` names, and their id there.
    pub(super) fn in_repository(&self, digest: Digest) -> Option<(&Repo, Digest)> {
        let other_id = self.blob_ids.borrow().get(&digest).copied();
        let holder = |id: Digest| self.repos.values().find(|repo| repo.object_format() == id.format() && repo.has(id));
        [digest].into_iter().chain(other_id).find_map(|id| Some((holder(id)?, id)))
    }

    fn hash_stored(&self, content: Digest, format: ObjectFormat) -> Option<Digest> {
        let mut blob = self.stored(content).ok()??;
        let mut hasher = format.object_hasher("blob", blob.size);
        io::copy(&mut blob.bytes, &mut hasher).ok()?;
        Some(hasher.finish())
    }
}
