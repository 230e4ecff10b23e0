//! Whether the folder at the workspace's path is still the project that was staged.

use crate::disk::Root;
use crate::error::{Code, Error, Reason, Result};
use crate::git::Repo;
use crate::job::workspace;
use crate::store::{Baseline, RunDir, RunRecord, WorkspaceIdentity};
use crate::tree::{Entry, RelPath};

/// How many staged files are compared, where nothing cheaper tells.
const SAMPLE: usize = 200;

pub(super) const OTHER_PROJECT: &str =
    "the folder at the workspace's path does not look like the project that was staged";

/// For an operation that has no review to wait in. `next` is its way out.
pub(crate) fn check_same_project(dir: &RunDir, record: &RunRecord, next: &str) -> Result<()> {
    let Some(number) = record.baseline else { return Ok(()) };
    let root = workspace::open(&dir.store, &record.workspace)?;
    if is_very_folder(&root, record) || is_same_project(&root, record, &dir.baseline(number)?) {
        return Ok(());
    }
    Err(Error::new(Reason::UnprovedWorkspace, format!("{OTHER_PROJECT}; {next}")).with_code(Code::BadWorkspace))
}

/// It is the very folder, a clone or a copy. Another project is none of these, and nor is an empty mount point.
pub(super) fn is_same_project(root: &Root, record: &RunRecord, baseline: &Baseline) -> bool {
    is_very_folder(root, record)
        || shares_history(root, baseline)
        || shares_files(root, baseline, has_same_inode(root, record))
}

/// How well a folder on another machine shows that it is the project, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    None,
    /// Nothing was staged that a folder could differ from.
    Untested,
    Files,
    History,
    VeryFolder,
}

/// For an imported run. An inode alone shows nothing here, as it is another disk's.
pub(crate) fn likeness(root: &Root, record: &RunRecord, baseline: &Baseline) -> Likeness {
    if is_very_folder(root, record) {
        Likeness::VeryFolder
    } else if shares_history(root, baseline) {
        Likeness::History
    } else if baseline.tree.iter().all(|(_, record)| record.entry == Entry::Dir) {
        Likeness::Untested
    } else if shares_files(root, baseline, false) {
        Likeness::Files
    } else {
        Likeness::None
    }
}

fn is_very_folder(root: &Root, record: &RunRecord) -> bool {
    has_same_inode(root, record) && record.workspace_identity.as_ref().is_some_and(WorkspaceIdentity::has_birth_time)
}

/// A run that recorded no identity gets the benefit of the doubt.
fn has_same_inode(root: &Root, record: &RunRecord) -> bool {
    let Some(staged) = &record.workspace_identity else { return true };
    staged.matches(&WorkspaceIdentity::of(root.path()))
}

fn shares_history(root: &Root, baseline: &Baseline) -> bool {
    // A nested repository, such as a library, may be part of any project.
    let Some(staged) = baseline.details.repos.get(&RelPath::ROOT) else { return false };
    let Ok(Some(repo)) = Repo::open_in(root, &RelPath::ROOT) else { return false };
    staged.state.tips().iter().chain(&staged.state.shallow).any(|commit| repo.has(*commit))
}

/// Projects have names and licences in common, so it takes half of the names, and some content.
fn shares_files(root: &Root, baseline: &Baseline, has_same_inode: bool) -> bool {
    let files: Vec<_> = baseline.tree.iter().filter(|(_, record)| record.entry != Entry::Dir).collect();
    let mut sampled = 0;
    let mut named = 0;
    let mut equal = 0;
    for (path, record) in files.iter().step_by(files.len().div_ceil(SAMPLE).max(1)) {
        let Ok(path) = RelPath::new(*path) else { continue };
        sampled += 1;
        let Ok(Some(stat)) = root.stat(&path) else { continue };
        named += 1;
        let found = root.entry(&path, &stat).ok().flatten();
        if found.and_then(Entry::content) == record.entry.content() {
            equal += 1;
        }
    }
    // A new folder often gets the old one's inode, but then hardly its names as well.
    sampled == 0 || (has_same_inode && named > 0) || (named * 2 >= sampled && equal * 4 >= named)
}
