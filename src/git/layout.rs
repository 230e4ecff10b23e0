//! The files of a `.git` that we lay out, in a sandbox or on the host.

use std::path::PathBuf;

use super::RepoState;
use crate::tree::RelPath;

pub(crate) enum GitFileContent {
    Folder,
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// A path below `.git`, and its content.
pub(crate) type GitFile = (RelPath, GitFileContent);

pub(super) fn git_file(path: &str, content: impl Into<Vec<u8>>) -> GitFile {
    (RelPath::ROOT.join(path), GitFileContent::Bytes(content.into()))
}

pub(super) fn git_subfolder(path: &str) -> GitFile {
    (RelPath::ROOT.join(path), GitFileContent::Folder)
}

/// The file at `pack`, in `objects/pack` under the same name.
pub(super) fn pack_file(pack: PathBuf) -> GitFile {
    let name = pack.file_name().unwrap_or_default().as_encoded_bytes();
    (RelPath::ROOT.join("objects/pack").join(name), GitFileContent::File(pack))
}

/// `value` as a string in a `config`.
pub(super) fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl RepoState {
    /// `HEAD`, the refs and the shallow boundary, as files.
    pub(crate) fn files(&self) -> Vec<GitFile> {
        let listed = self.refs.iter().filter(|(name, _)| !name.is_stand_in());
        let packed: String = listed.map(|(name, id)| format!("{id} {name}\n")).collect();
        let folders = ["objects", "objects/pack", "refs", "refs/heads", "refs/tags"];
        let mut files = Vec::from(folders.map(git_subfolder));
        files.extend([git_file("HEAD", self.head.file()), git_file("packed-refs", packed)]);
        files.extend((!self.shallow.is_empty()).then(|| git_file("shallow", self.shallow_file())));
        files
    }
}
