//! What differs between SHA-1 and SHA-256 repositories, apart from the ids.

use super::Repo;
use crate::tree::{Digest, ObjectFormat};

/// The first Git that reads SHA-256 repositories, as its major and minor version.
const FIRST_WITH_SHA256: (u32, u32) = (2, 29);

/// Whether a Git that calls itself `version`, such as `2.25.1`, is known to be too old for SHA-256.
pub(crate) fn is_too_old_for_sha256(version: &str) -> bool {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    let major = numbers.next().flatten();
    let minor = numbers.next().flatten();
    major.zip(minor).is_some_and(|version| version < FIRST_WITH_SHA256)
}

/// The `config` of a repository that we lay out. Its refs are files, which any Git reads.
pub(super) fn base_config(format: ObjectFormat) -> String {
    let (version, extensions) = match format {
        ObjectFormat::Sha1 => (0, ""),
        ObjectFormat::Sha256 => (1, "[extensions]\n\tobjectformat = sha256\n"),
    };
    format!("[core]\n\trepositoryformatversion = {version}\n\tbare = false\n\tlogallrefupdates = true\n{extensions}")
}

/// The lines of a bundle that come before its refs.
pub(super) fn bundle_opening(format: ObjectFormat) -> &'static str {
    match format {
        ObjectFormat::Sha1 => "# v2 git bundle\n",
        ObjectFormat::Sha256 => "# v3 git bundle\n@object-format=sha256\n",
    }
}

impl Repo {
    /// The content id of a blob's bytes. Only a SHA-256 blob has to be read for that; `None` if it cannot be.
    pub(crate) fn content_id(&self, blob: Digest) -> Option<Digest> {
        match blob.format() {
            ObjectFormat::Sha1 => Some(blob),
            ObjectFormat::Sha256 => Some(Digest::of(&self.blob(blob, u64::MAX).ok()??)),
        }
    }
}
