//! One interface over a repository's objects and refs.
//!
//! libgit2 is behind it wherever it can open the repository, because it starts no process. The host's `git` is behind
//! it everywhere else.

mod cat_file;
mod host_git;
mod libgit2;
mod program;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use git2::ObjectType;

use super::repo::unsupported;
use super::{Repo, Settings};
use crate::control::Control;
use crate::error::{Reason, Result};
use crate::tree::{Digest, ObjectFormat, printable};
use host_git::HostGit;
use libgit2::Libgit2;
pub(super) use program::Program;

/// What a ref holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Direct(Digest),
    /// The name of another ref.
    Symbolic(Vec<u8>),
}

/// How a repository stores its refs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RefFormat {
    Files,
    Reftable,
}

/// Takes the next piece of a pack, and answers whether to go on.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

/// A repository's objects and refs. Nothing here fetches an object, or changes the repository on disk.
pub(super) trait Backend: Send {
    /// Holds `HEAD` and the index.
    fn git_dir(&self) -> &Path;
    /// Holds objects and refs, shared between worktrees.
    fn common_dir(&self) -> &Path;
    fn object_format(&self) -> ObjectFormat;
    fn ref_format(&self) -> RefFormat;
    /// Makes long work give heartbeats, and fail once the call is cancelled.
    fn watch(&mut self, control: &Control);

    fn has(&self, id: Digest) -> bool;
    /// An object's size and kind.
    fn header(&self, id: Digest) -> Option<(u64, ObjectType)>;
    fn read(&self, id: Digest) -> Result<(ObjectType, Vec<u8>)>;
    /// The one object whose id starts with these hexadecimal digits.
    fn expand(&self, digits: &str) -> Option<Digest>;
    /// Adds an object that only this handle sees. It stays in memory.
    fn write(&self, kind: ObjectType, bytes: &[u8]) -> Result<Digest>;
    /// Lets this handle read the objects in another object folder.
    fn borrow_objects(&self, folder: &Path) -> Result<()>;

    /// The history questions need the whole history, and so are not for a shallow repository.
    fn merge_base(&self, one: Digest, other: Digest) -> Option<Digest>;
    /// Whether `ancestor`, which is another commit, is in the history of `commit`.
    fn descends_from(&self, commit: Digest, ancestor: Digest) -> bool;
    /// The commits that the commits `tips` lead to and the commits `others` do not, roughly newest first.
    fn commits_beyond(&self, tips: &[Digest], others: &[Digest]) -> Result<Vec<Digest>>;

    /// Completes a thin pack, and stores it with its index in `pack` of the object folder `quarantine`.
    fn index_pack(&self, pack: &mut dyn Read, quarantine: &Path) -> Result<()>;
    /// Writes a pack and its index into the folder `into`.
    fn write_pack(&self, ids: &[Digest], into: &Path) -> Result<()>;
    /// Gives a pack to `emit`, with deltas if the back end can stream those.
    fn stream_pack(&self, ids: &[Digest], emit: Emit) -> Result<()>;

    fn head(&self) -> Result<Target>;
    /// Where a ref leads. `name` is a full name, or one such as `CHERRY_PICK_HEAD`.
    fn resolve(&self, name: &str) -> Result<Option<Digest>>;
    /// The object that a revision such as `main~2` names. It does not start with a dash.
    fn revision(&self, text: &str) -> Result<Option<Digest>>;
    /// The refs whose names start with `prefix`.
    fn refs(&self, prefix: &str) -> Result<Vec<(Vec<u8>, Target)>>;
    /// The commits in the log of `refs/stash`, which must exist.
    fn stashes(&self) -> Result<Vec<Digest>>;
}

/// Opens `git_dir` with the first back end that can read it.
pub(super) fn open(git_dir: &Path, work_dir: &Path, settings: &Settings) -> Result<Box<dyn Backend>> {
    let refusal = match Libgit2::open(git_dir) {
        Ok(backend) => return Ok(Box::new(backend)),
        Err(error) if super::system_error(&error).is_some() => {
            return Err(super::classify(&error, "open the repository; it and $HOME must be readable"));
        }
        Err(error) => error,
    };
    let refuse = |why: &str| {
        let what = describe(git_dir, &refusal);
        unsupported(work_dir, &format!("{what}, which takes the host's `git` to read, and {why}"))
    };
    let backend = HostGit::open(git_dir).map_err(|error| match error.reason() {
        Reason::UnsupportedRepository => refuse(&error.to_string()),
        _ => error,
    })?;
    // Git does not check the owner of a repository that is named to it, as ours are.
    if !is_ours(git_dir) && !settings.are_trusted() {
        return Err(refuse("that refuses its owner (see `safe.directory` in `git help config`)"));
    }
    Ok(Box::new(backend))
}

fn is_ours(git_dir: &Path) -> bool {
    git_dir.metadata().is_ok_and(|folder| folder.uid() == rustix::process::geteuid().as_raw())
}

/// Says what keeps libgit2 from opening a repository.
fn describe(git_dir: &Path, refusal: &git2::Error) -> String {
    let [_, common_dir] = Repo::folders(git_dir);
    let config = super::outside::read_small(&common_dir.join("config"));
    match declared_formats(&config) {
        Some((_, RefFormat::Reftable)) => "stores its refs in a reftable".into(),
        Some((ObjectFormat::Sha256, _)) => "uses SHA-256 object names".into(),
        _ => format!("is of an unusual kind ({})", printable(refusal.message().as_bytes())),
    }
}

/// The formats that the text of a repository's `config` names. `None` if one of them is unknown.
pub(super) fn declared_formats(config: &[u8]) -> Option<(ObjectFormat, RefFormat)> {
    let mut formats = (ObjectFormat::Sha1, RefFormat::Files);
    for (key, value) in declared_in("extensions", config) {
        match (key.as_str(), value.as_str()) {
            ("objectformat", name) => formats.0 = ObjectFormat::from_name(name.as_bytes())?,
            ("refstorage", "reftable") => formats.1 = RefFormat::Reftable,
            ("refstorage", "files") => formats.1 = RefFormat::Files,
            ("refstorage", _) => return None,
            _ => {}
        }
    }
    Some(formats)
}

/// The one-word settings of `section` in the text of a `config`, in lower case. No include is followed.
pub(super) fn declared_in(section: &str, config: &[u8]) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let mut is_in_section = false;
    for line in String::from_utf8_lossy(config).to_ascii_lowercase().lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().replace([' ', '\t', '"'], "");
        let mut setting = line.as_str();
        if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_in_section = name == section;
            setting = rest;
        }
        if let Some((key, value)) = setting.split_once('=').filter(|_| is_in_section) {
            settings.push((key.into(), value.into()));
        }
    }
    settings
}
