//! The content that the host has without asking the sandbox: what came in bundles, and what was staged.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::{self, Cursor};

use crate::git::{ReceivedPack, Repo};
use crate::intake::Intake;
use crate::store::{Packs, RepoResult, Saved};
use crate::tree::{Blob, Blobs, Digest, Entry, FileType, Hasher, ObjectFormat, RelPath};

/// A blob that cannot be streamed is fetched, and not read into memory, if it is larger than this.
const LARGEST_IN_MEMORY: u64 = 32 << 20;

/// Where the host has some content.
#[derive(Clone)]
pub(super) enum Holder {
    /// The repository in this folder, or its bundle, has it as this blob.
    Repo(RelPath, Digest),
    BaseBytes(Digest),
    /// The working file at this path had it at staging.
    File(RelPath, Digest),
}

/// Nothing here fails: what cannot be read is fetched.
pub(super) struct HostContent<'a> {
    intake: &'a Intake<'a>,
    repos: BTreeMap<RelPath, (Repo, ReceivedPack)>,
    base: OnceCell<Packs>,
}

impl<'a> HostContent<'a> {
    pub(super) fn new(intake: &'a Intake<'a>, saved: &Saved) -> Self {
        let repos = saved.repos.iter().filter_map(|result| Some((result.path.clone(), open_repo(intake, result)?)));
        Self { intake, repos: repos.collect(), base: OnceCell::new() }
    }

    /// The files in which the sandbox's checkout differs from the staged one.
    pub(super) fn committed(&self, result: &RepoResult) -> Option<Vec<(RelPath, Digest)>> {
        let (repo, _) = self.repos.get(&result.path)?;
        let known = self.intake.baseline.details.repos.get(&result.path);
        let before = known.and_then(|known| known.state.head.commit);
        let after = result.state.head.commit.filter(|after| Some(*after) != before)?;
        let [before, after] = [before, Some(after)].map(|commit| repo.tree_of(commit.filter(|id| repo.has(*id))).ok());
        let changes = repo.diff(before?, after?, self.intake.limits).ok()?;
        Some(changes.into_iter().filter_map(|change| Some((change.path, change.new?.content()?))).collect())
    }

    /// A blob of the repository in `folder`, and its size.
    pub(super) fn blob(&self, folder: &RelPath, id: Digest) -> Option<(u64, Holder)> {
        let (repo, _) =
            self.repos.get(folder).filter(|(repo, _)| repo.object_format() == id.format() && repo.has(id))?;
        Some((repo.blob_size(id)?, Holder::Repo(folder.clone(), id)))
    }

    /// Every blob that came in a bundle.
    pub(super) fn received(&self) -> impl Iterator<Item = (u64, Holder)> {
        self.repos.iter().flat_map(|(folder, (_, pack))| pack.ids().filter_map(|id| self.blob(folder, id)))
    }

    /// The content of the baseline's file at `path`, and its size.
    pub(super) fn staged(&self, path: &RelPath) -> Option<(u64, Holder)> {
        let record = self.intake.baseline.tree.get(path)?;
        let Entry::File(content, _) = record.entry else { return None };
        let stat = self.intake.workspace.stat(path).ok().flatten().filter(|stat| stat.file_type() == FileType::File);
        let in_file = stat.map(|stat| (stat.size, Holder::File(path.clone(), content)));
        if stat.is_some_and(|stat| stat.stamp() == record.host) {
            return in_file;
        }
        let in_base = self.base_bytes(content).map(|blob| (blob.size, Holder::BaseBytes(content)));
        in_base.or_else(|| self.repos.keys().find_map(|folder| self.blob(folder, content))).or(in_file)
    }

    fn base_bytes(&self, content: Digest) -> Option<Blob<'_>> {
        Blobs::open(self.base.get_or_init(|| self.intake.dir.base_packs().unwrap_or_default()), content).ok()?
    }

    pub(super) fn content_id(&self, holder: &Holder) -> Option<Digest> {
        match holder {
            Holder::Repo(_, blob) if blob.format() == ObjectFormat::Sha256 => {
                let mut blob = self.open(holder)?;
                let mut hasher = Hasher::content(blob.size);
                io::copy(&mut blob.bytes, &mut hasher).ok().map(|_| hasher.finish())
            }
            Holder::Repo(_, content) | Holder::BaseBytes(content) | Holder::File(_, content) => Some(*content),
        }
    }

    /// The bytes are not checked. A working file may hold others by now.
    pub(super) fn open(&self, holder: &Holder) -> Option<Blob<'_>> {
        match holder {
            Holder::Repo(folder, id) => {
                let (repo, pack) = self.repos.get(folder)?;
                pack.whole_blob(*id).or_else(|| {
                    let bytes = repo.blob(*id, LARGEST_IN_MEMORY).ok()??;
                    Some(Blob { size: bytes.len() as u64, bytes: Box::new(Cursor::new(bytes)) })
                })
            }
            Holder::BaseBytes(content) => self.base_bytes(*content),
            Holder::File(path, _) => {
                let (file, stat) = self.intake.workspace.open(path).ok()?;
                Some(Blob { size: stat.size, bytes: Box::new(file) })
            }
        }
    }
}

/// The host's repository, or an empty one for a new repository, with the result's objects in view.
fn open_repo(intake: &Intake, result: &RepoResult) -> Option<(Repo, ReceivedPack)> {
    let on_host = Repo::open_in(intake.workspace, &result.path).ok()?;
    let Some(objects) = &result.objects else { return Some((on_host?, ReceivedPack::default())) };
    let empty = || Repo::create(&intake.scratch.path().join(format!("read-{objects}")), result.format).ok();
    let repo = on_host.or_else(empty)?.watched(intake.control);
    let quarantine = intake.folder().join(objects);
    repo.borrow_objects(&quarantine).ok()?;
    Some((repo, ReceivedPack::open(&quarantine, result.format)?))
}
