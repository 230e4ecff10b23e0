//! Finding out what became, in the sandbox's index, of the changes that the host had staged.

use super::{Intake, Source, Want};
use crate::error::{IoContext, Result};
use crate::git::index::Index;
use crate::store::{PackWriter, Packs, Saved};
use crate::tree::{Blobs, ObjectFormat, RelPath};

/// A larger index is not read, and so changes nothing.
const LARGEST_INDEX: u64 = 1 << 28;

impl Intake<'_> {
    /// Notes which of the host's staged entries the sandbox has changed. An index is fetched only if there are any.
    pub(super) fn fetch_restaged(&self, source: &mut dyn Source, saved: &mut Saved) -> Result<()> {
        for repo in &mut saved.repos {
            let Some(baseline) = self.baseline.details.repos.get(&repo.path) else { continue };
            // A staged deletion has no id of its own to tell the format by, but then there is a commit.
            let Some(first) = baseline.staged.values().next() else { continue };
            let Some(id) = first.map(|entry| entry.to_git().1).or(baseline.state.head.commit) else { continue };
            let Some(index) = self.fetch_index(source, &repo.path, id.format())? else { continue };
            for (path, staged) in &baseline.staged {
                let now = index.find(path).map(|item| item.entry);
                if now != *staged {
                    repo.restaged.insert(path.clone(), now);
                }
            }
        }
        Ok(())
    }

    /// `None` if it is absent or cannot be read.
    fn fetch_index(&self, source: &mut dyn Source, folder: &RelPath, format: ObjectFormat) -> Result<Option<Index>> {
        let path = self.scratch.path().join(format!("index-{}", crate::control::random_name(8)));
        let mut pack = PackWriter::new(self.workspace.disk(), path.clone());
        let fetched = source.fetch(&[Want::new(folder.join(".git").join("index"), None)], &mut pack)?;
        let packs = Packs::open(pack.finish()?)?;
        let Some(content) = fetched.into_iter().find_map(|outcome| outcome.ok()?.content()) else { return Ok(None) };
        let Some(blob) = Blobs::open(&packs, content).doing("read", &path)? else { return Ok(None) };
        let bytes = blob.read_up_to(LARGEST_INDEX).doing("read", &path)?;
        Ok(bytes.and_then(|bytes| Index::parse(bytes, format).ok()))
    }
}
