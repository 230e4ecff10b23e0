//! Where the bytes that are staged come from: the working files, or a commit.

use std::fs::File;
use std::io::{self, Read};

use super::committed::Committed;
use crate::disk::Root;
use crate::scan::RULE_FILE_SIZE;
use crate::tree::{Digest, Entry, FileType, Hasher, Mode, ObjectFormat, RelPath, Stat};

/// Reads the paths that a scan offered. Those that no commit provides are read from the working files.
pub(super) struct StagedFiles<'a> {
    root: &'a Root,
    /// `None` if the source is the working files.
    committed: Option<Committed>,
}

impl<'a> StagedFiles<'a> {
    pub(super) fn new(root: &'a Root, committed: Option<Committed>) -> Self {
        Self { root, committed }
    }

    pub(super) fn root(&self) -> &'a Root {
        self.root
    }

    pub(super) fn is_commit(&self) -> bool {
        self.committed.is_some()
    }

    /// Whether a commit has a file or link at `path`.
    pub(super) fn is_committed(&self, path: &RelPath) -> bool {
        self.commit_with(path).is_some()
    }

    fn commit_with(&self, path: &RelPath) -> Option<&Committed> {
        self.committed.as_ref().filter(|committed| committed.has(path))
    }

    pub(super) fn open(&self, path: &RelPath) -> io::Result<(Box<dyn Read>, Stat)> {
        if let Some(committed) = self.commit_with(path) {
            return committed.open(path);
        }
        let (file, stat) = self.root.open(path)?;
        Ok((Box::new(file), stat))
    }

    /// Opens the regular file at `path`, unless a commit provides it.
    pub(super) fn working_file(&self, path: &RelPath) -> Option<File> {
        if self.commit_with(path).is_some() {
            return None;
        }
        self.root.open(path).ok().map(|(file, _)| file)
    }

    pub(super) fn read_link(&self, path: &RelPath) -> io::Result<Vec<u8>> {
        let Some(committed) = self.commit_with(path) else { return self.root.read_link(path) };
        let mut target = Vec::new();
        committed.open(path)?.0.read_to_end(&mut target)?;
        Ok(target)
    }

    /// Hashes the regular file at `path`.
    pub(super) fn file_entry(&self, path: &RelPath, stat: &Stat) -> io::Result<Option<Entry>> {
        let Some(committed) = self.commit_with(path) else { return self.root.entry(path, stat) };
        let (mut content, stat) = committed.open(path)?;
        let mut hasher = Hasher::content(stat.size);
        io::copy(&mut content, &mut hasher)?;
        Ok(Some(Entry::File(hasher.finish(), Mode::from_bits(stat.mode))))
    }

    /// The text of a rule file that the sandbox gets. As in Git, one that is a link or cannot be read has no rules.
    pub(super) fn rule_file(&self, path: &RelPath) -> Vec<u8> {
        let mut text = Vec::new();
        if let Some((content, _)) = self.open(path).ok().filter(|(_, stat)| stat.file_type() == FileType::File) {
            let _ = content.take(RULE_FILE_SIZE).read_to_end(&mut text);
        }
        text
    }

    /// The id that `content`, which was sent for `path`, has as a blob of `format`, if that is known.
    pub(super) fn blob_id(&self, path: &RelPath, content: Digest, format: ObjectFormat) -> Option<Digest> {
        match self.commit_with(path) {
            Some(committed) => committed.verbatim_blob(path),
            None => self.root.blob_id(path, content, format),
        }
    }
}
