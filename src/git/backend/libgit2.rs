//! The back end that starts no process.

use std::io::{self, Read};
use std::path::Path;

use git2::{ObjectType, OdbLookupFlags};

use super::{Backend, Emit, RefFormat, Target};
use crate::control::Control;
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::GitContext;
use crate::tree::{Digest, ObjectFormat};

pub(super) struct Libgit2 {
    raw: git2::Repository,
    control: Option<Control>,
}

impl Libgit2 {
    pub(super) fn open(git_dir: &Path) -> Result<Self, git2::Error> {
        // Opened as bare: the working files are never libgit2's business, and it then runs no filter.
        let raw = git2::Repository::open_bare(git_dir)?;
        raw.odb()?.add_new_mempack_backend(1000)?;
        Ok(Self { raw, control: None })
    }

    fn odb(&self) -> Result<git2::Odb<'_>> {
        self.raw.odb().git("open the object database")
    }

    fn check(&self) -> Result<()> {
        self.control.as_ref().map_or(Ok(()), Control::check)
    }

    fn pack<T>(&self, ids: &[Digest], write: impl FnOnce(&mut git2::PackBuilder) -> Result<T>) -> Result<T> {
        // A packer reads every ref in search of tags, those of all runs too, so it is shown only the objects.
        let objects = git2::Repository::from_odb(self.odb()?).git("start a pack")?;
        let mut packer = objects.packbuilder().git("start a pack")?;
        let control = self.control.clone();
        packer.set_progress_callback(move |_, _, _| may_go_on(control.as_ref())).git("start a pack")?;
        for id in ids {
            self.check()?;
            packer.insert_object(oid(*id), None).git("pack an object")?;
        }
        write(&mut packer)
    }
}

impl Backend for Libgit2 {
    fn git_dir(&self) -> &Path {
        self.raw.path()
    }

    fn common_dir(&self) -> &Path {
        self.raw.commondir()
    }

    fn object_format(&self) -> ObjectFormat {
        ObjectFormat::Sha1
    }

    fn ref_format(&self) -> RefFormat {
        RefFormat::Files
    }

    fn watch(&mut self, control: &Control) {
        self.control = Some(control.clone());
    }

    fn has(&self, id: Digest) -> bool {
        self.raw.odb().is_ok_and(|odb| odb.exists_ext(oid(id), OdbLookupFlags::NO_REFRESH))
    }

    fn header(&self, id: Digest) -> Option<(u64, ObjectType)> {
        self.raw.odb().and_then(|odb| odb.read_header(oid(id))).ok().map(|(size, kind)| (size as u64, kind))
    }

    fn read(&self, id: Digest) -> Result<(ObjectType, Vec<u8>)> {
        self.odb()?.read(oid(id)).map(|object| (object.kind(), object.data().to_vec())).git("read an object")
    }

    fn expand(&self, digits: &str) -> Option<Digest> {
        let prefix = git2::Oid::from_str(digits).ok()?;
        self.raw.odb().ok()?.exists_prefix(prefix, digits.len()).ok().map(digest)
    }

    fn write(&self, kind: ObjectType, bytes: &[u8]) -> Result<Digest> {
        self.odb()?.write(kind, bytes).map(digest).git("write an object")
    }

    fn borrow_objects(&self, folder: &Path) -> Result<()> {
        let not_text = || Error::new(Reason::Io, "the state folder's path is not UTF-8; set COPYBACK_HOME");
        self.odb()?.add_disk_alternate(folder.to_str().ok_or_else(not_text)?).git("open the quarantine")
    }

    fn merge_base(&self, one: Digest, other: Digest) -> Option<Digest> {
        self.raw.merge_base(oid(one), oid(other)).ok().map(digest)
    }

    fn descends_from(&self, commit: Digest, ancestor: Digest) -> bool {
        self.raw.graph_descendant_of(oid(commit), oid(ancestor)).unwrap_or(false)
    }

    fn commits_beyond(&self, tips: &[Digest], others: &[Digest]) -> Result<Vec<Digest>> {
        let mut walk = self.raw.revwalk().git("walk the history")?;
        for tip in tips {
            walk.push(oid(*tip)).git("walk the history")?;
        }
        for other in others {
            walk.hide(oid(*other)).git("walk the history")?;
        }
        walk.map(|id| id.map(digest).git("walk the history")).collect()
    }

    fn index_pack(&self, pack: &mut dyn Read, quarantine: &Path) -> Result<()> {
        let odb = self.odb()?;
        let folder = quarantine.join("pack");
        // The caller checks the links, where a shallow boundary can be allowed for.
        let mut indexer = git2::Indexer::new(Some(&odb), &folder, 0, false).git("start to index a pack")?;
        indexer.progress(|_| may_go_on(self.control.as_ref()));
        let copied = io::copy(pack, &mut indexer);
        self.check()?;
        copied.doing("index the pack in", &folder)?;
        let completed = indexer.commit();
        self.check()?;
        completed.map(drop).git("complete the sandbox's pack")
    }

    fn write_pack(&self, ids: &[Digest], into: &Path) -> Result<()> {
        let written = self.pack(ids, |packer| Ok(packer.write(into, 0)))?;
        self.check()?;
        written.git("write a pack")
    }

    fn stream_pack(&self, ids: &[Digest], emit: Emit) -> Result<()> {
        self.pack(ids, |packer| packer.foreach(emit).git("pack the sandbox's commits"))
    }

    fn head(&self) -> Result<Target> {
        let head = self.raw.find_reference("HEAD").git("read HEAD")?;
        target(&head).ok_or_else(|| Error::new(Reason::Git, "cannot read HEAD"))
    }

    fn resolve(&self, name: &str) -> Result<Option<Digest>> {
        match self.raw.refname_to_id(name) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            found => found.map(|id| Some(digest(id))).git("read a ref"),
        }
    }

    fn revision(&self, text: &str) -> Result<Option<Digest>> {
        Ok(self.raw.revparse_single(text).ok().map(|object| digest(object.id())))
    }

    fn refs(&self, prefix: &str) -> Result<Vec<(Vec<u8>, Target)>> {
        let mut refs = Vec::new();
        for reference in self.raw.references_glob(&format!("{prefix}*")).git("list refs")? {
            self.check()?;
            let reference = reference.git("list refs")?;
            refs.extend(target(&reference).map(|target| (reference.name_bytes().to_vec(), target)));
        }
        Ok(refs)
    }

    fn stashes(&self) -> Result<Vec<Digest>> {
        let log = self.raw.reflog("refs/stash").git("read the stashes")?;
        Ok(log.iter().map(|entry| digest(entry.id_new())).collect())
    }
}

fn may_go_on(control: Option<&Control>) -> bool {
    control.is_none_or(|control| control.check().is_ok())
}

fn target(reference: &git2::Reference) -> Option<Target> {
    match reference.symbolic_target_bytes() {
        Some(name) => Some(Target::Symbolic(name.to_vec())),
        None => reference.target().map(digest).map(Target::Direct),
    }
}

/// An id of another format becomes one that no object has.
fn oid(digest: Digest) -> git2::Oid {
    git2::Oid::from_bytes(digest.as_bytes()).unwrap_or(git2::Oid::ZERO_SHA1)
}

fn digest(oid: git2::Oid) -> Digest {
    Digest::from_bytes(oid.as_bytes()).unwrap_or_default()
}
