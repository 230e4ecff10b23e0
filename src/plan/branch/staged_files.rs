//! The baseline in place of the host's working files, which have no say in what lands on a branch.

use crate::error::Result;
use crate::merge::{Driver, Sides};
use crate::plan::{Contents, Planning, WorkingFiles};
use crate::scan::Attributes;
use crate::tree::{Change, Digest, Entry, RelPath};

/// A host that has not changed since the baseline.
pub(super) struct StagedFiles<'a> {
    files: WorkingFiles<'a>,
    attributes: Attributes<'static>,
}

impl<'a> StagedFiles<'a> {
    pub(super) fn new(planning: &'a Planning, contents: &'a Contents) -> Result<Self> {
        let files = planning.working_files(&planning.baseline.tree, contents);
        Ok(Self { files, attributes: planning.attributes_of_result(contents)? })
    }
}

impl Sides for StagedFiles<'_> {
    fn base(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.files.base(path)
    }

    fn base_children(&self, folder: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        self.files.base_children(folder)
    }

    fn host(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.base(path)
    }

    fn host_children(&self, folder: &RelPath) -> Result<Vec<RelPath>> {
        Ok(self.base_children(folder)?.into_iter().map(|(path, _)| path).collect())
    }

    fn host_changes(&self, _: &RelPath) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }

    fn size(&self, path: &RelPath, content: Digest) -> Result<Option<u64>> {
        self.files.size(path, content)
    }

    fn read(&self, path: &RelPath, content: Digest) -> Result<Option<Vec<u8>>> {
        self.files.read(path, content)
    }

    fn keep(&self, bytes: Vec<u8>) -> Result<Digest> {
        self.files.keep(bytes)
    }

    fn driver(&self, path: &RelPath) -> Result<Driver> {
        Ok(self.attributes.driver(path))
    }
}
