//! Copyback's own refs, outside any transaction. libgit2 would sync none of this, not even a new `packed-refs`.
//!
//! Only one process at a time works on the refs of one run or attempt, so a lock file beside them is a dead one's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::backend::Program;
use super::user_refs::is_crowded;
use super::{RefFormat, RefLookup, RefName, Repo, packed_refs};
use crate::disk::{Dir, DiskFile, Owner, SyncRound, if_present};
use crate::error::{Error, IoContext, Reason, Result};
use crate::tree::Digest;

const PACKED: &[u8] = b"packed-refs";
const PACKED_LOCK: &[u8] = b"packed-refs.lock";
const PATIENCE: Duration = Duration::from_secs(3);
/// The folders such as `refs/copyback/pins`, which all runs share, have this many names.
const SHARED_DEPTH: usize = 3;

/// How far a search of Copyback's refs goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefSearch {
    Whole,
    /// It leaves out the folders that hold the refs of many runs.
    Quick,
}

impl Repo {
    /// Points one of Copyback's own refs at an object, durably. The ref is never seen without its content.
    pub(crate) fn set_own_ref(&self, name: &str, target: Digest) -> Result<()> {
        self.set_own_refs(BTreeMap::from([(name.into(), target)]))
    }

    /// As [`Self::set_own_ref`] for each, with the syncs shared.
    pub(crate) fn set_own_refs(&self, mut refs: BTreeMap<String, Digest>) -> Result<()> {
        refs.values().try_for_each(|target| self.require(*target))?;
        let names: Vec<_> = refs.keys().filter_map(|name| RefName::new(name.as_bytes())).collect();
        let lookup = RefLookup::new(self, &Vec::from_iter(&names))?;
        for name in &names {
            if lookup.resolve(name).is_ok_and(|id| id.as_ref() == refs.get(name.as_str())) {
                refs.remove(name.as_str());
            }
        }
        let Some(first) = refs.keys().next() else { return Ok(()) };
        if self.ref_format() == RefFormat::Reftable {
            let commands: String = refs.iter().map(|(name, target)| format!("update {name} {target}\n")).collect();
            return self.update_reftable(commands.as_bytes());
        }
        let mut drafts = Vec::new();
        let written = self.write_refs(&refs, &mut drafts);
        for draft in drafts {
            let _ = self.disk.locate(&draft).and_then(|(dir, name)| dir.remove_file(name));
        }
        written.doing("write", self.common_dir().join(first))
    }

    /// Has Git carry out the lines of an `update-ref` in one durable transaction.
    fn update_reftable(&self, commands: &[u8]) -> Result<()> {
        let arguments = ["update-ref", "--no-deref", "--stdin"];
        Program::new(self.git_dir(), None).ask("update Copyback's own refs", &arguments, commands)?;
        let tables = self.common_dir().join("reftable");
        leave_to_owner(&tables).doing("write", &tables)?;
        SyncRound::new(&self.disk).paths(vec![tables.clone()]).run().doing("sync", &tables)
    }

    /// After a failure, `drafts` has the files to remove.
    fn write_refs(&self, refs: &BTreeMap<String, Digest>, drafts: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut folders = Vec::new();
        for (name, target) in refs {
            let draft = self.common_dir().join(format!("{name}.lock"));
            drafts.push(draft.clone());
            let write = || self.draft_ref(&draft, *target);
            // Git prunes empty folders, and may take the one just made.
            folders.extend(write().or_else(|e| if e.kind() == ErrorKind::NotFound { write() } else { Err(e) })?);
        }
        SyncRound::new(&self.disk).paths(drafts.clone()).run()?;
        while let Some(draft) = drafts.last() {
            let (dir, name) = self.disk.locate(draft)?;
            dir.rename(name, &dir, name.strip_suffix(b".lock").unwrap_or(name))?;
            drafts.pop();
        }
        SyncRound::new(&self.disk).paths(folders).run()
    }

    /// Gives the folders that have gained a name.
    fn draft_ref(&self, draft: &Path, target: Digest) -> io::Result<Vec<PathBuf>> {
        let (parent, name) = draft.parent().zip(draft.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let folder = self.git_folder(parent)?;
        if_present(folder.dir.remove_file(name.as_encoded_bytes()))?;
        folder.create(name.as_encoded_bytes(), 0o666)?.write_all(format!("{target}\n").as_bytes())?;
        Ok([folder.grown, vec![parent.to_owned()]].concat())
    }

    /// Deletes Copyback's own refs whose names start with `prefix`, durably, whether they can be read or not.
    pub(crate) fn delete_own_refs(&self, prefix: &str) -> Result<()> {
        if self.ref_format() == RefFormat::Reftable {
            return self.delete_in_reftable(self.backend.refs(prefix)?.iter().map(|(name, _)| &name[..]));
        }
        let mut shrunk = Vec::new();
        for base in [self.common_dir().to_owned(), self.common_dir().join("logs")] {
            shrunk.extend(self.delete_loose(&base, prefix).doing("remove", base.join(prefix))?);
        }
        self.delete_packed(|name| name.starts_with(prefix.as_bytes()))?;
        SyncRound::new(&self.disk).paths(shrunk).run().doing("sync", self.common_dir())
    }

    /// Deletes these of Copyback's own refs, durably.
    pub(crate) fn delete_named_own_refs(&self, names: &BTreeSet<RefName>) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        if self.ref_format() == RefFormat::Reftable {
            return self.delete_in_reftable(names.iter().map(|name| name.as_str().as_bytes()));
        }
        let mut shrunk = Vec::new();
        for base in [self.common_dir().to_owned(), self.common_dir().join("logs")] {
            for path in names.iter().map(|name| base.join(name.as_str())) {
                let removed = self.disk.locate(&path).and_then(|(dir, name)| dir.remove_file(name));
                if if_present(removed).doing("remove", &path)?.is_some() {
                    shrunk.extend(path.parent().map(Path::to_owned));
                }
            }
        }
        self.delete_packed(|name| str::from_utf8(name).is_ok_and(|name| names.contains(name)))?;
        SyncRound::new(&self.disk).paths(shrunk).run().doing("sync", self.common_dir())
    }

    fn delete_in_reftable<'a>(&self, names: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let commands: Vec<u8> = names.flat_map(|name| [b"delete ", name, b"\n"].concat()).collect();
        if commands.is_empty() { Ok(()) } else { self.update_reftable(&commands) }
    }

    /// Gives the folder that lost a name, if any did.
    fn delete_loose(&self, base: &Path, prefix: &str) -> io::Result<Option<PathBuf>> {
        let (folder, start) = prefix.rsplit_once('/').unwrap_or_default();
        let path = base.join(folder);
        let Some(dir) = if_present(self.disk.dir(&path))? else { return Ok(None) };
        if start.is_empty() && folder.split('/').count() > SHARED_DEPTH {
            return self.disk.remove_tree(&path).map(|()| path.parent().map(Path::to_owned));
        }
        let mut names = dir.names()?;
        names.retain(|name| name.starts_with(start.as_bytes()));
        names.iter().try_for_each(|name| dir.remove_tree(name))?;
        Ok((!names.is_empty()).then_some(path))
    }

    fn delete_packed(&self, goes: impl Fn(&[u8]) -> bool) -> Result<()> {
        let path = self.common_dir().join("packed-refs");
        let (packed, _) = if_present(self.disk.read(&path)).doing("read", &path)?.unwrap_or_default();
        let unwanted = |line: &[u8]| line.split_once_str(" ").is_some_and(|(_, name)| goes(name.trim_ascii_end()));
        if !packed.lines().any(unwanted) {
            return Ok(());
        }
        let dir = self.disk.dir(self.common_dir()).doing("open", self.common_dir())?;
        let mut lock = lock_packed(&dir)?;
        let mut replace = || {
            let (packed, stat) = self.disk.read(&path)?;
            lock.set_access(Owner { user: Some(stat.uid), group: Some(stat.gid) }, Some(stat.mode & 0o666))?;
            lock.write_all(&packed_refs::without(&packed, unwanted))?;
            lock.sync()?;
            dir.rename(PACKED_LOCK, &dir, PACKED)
        };
        replace().inspect_err(|_| drop(dir.remove_file(PACKED_LOCK))).and_then(|()| dir.sync()).doing("write", &path)
    }

    /// Removes those of Copyback's refs, of any run, that a power cut left without content. They break `git gc`.
    ///
    /// Only version 1 wrote refs that can end so.
    pub(crate) fn drop_empty_own_refs(&self, search: RefSearch) -> Result<()> {
        let top = self.common_dir().join("refs/copyback");
        let mut folders = vec![top.clone()];
        let mut visit_all = || {
            while let Some(folder) = folders.pop() {
                if search == RefSearch::Quick && is_crowded(&folder) {
                    continue;
                }
                let Some(dir) = if_present(self.disk.dir(&folder))? else { continue };
                for name in if_present(dir.names())?.unwrap_or_default() {
                    match dir.stat(&name)? {
                        Some(stat) if stat.is_dir() => folders.push(folder.join(name.to_os_str_lossy())),
                        Some(_) if !name.ends_with(b".lock") => drop_if_empty(&dir, &name)?,
                        _ => {}
                    }
                }
            }
            io::Result::Ok(())
        };
        visit_all().doing("clean up", &top)
    }
}

/// Gives what Git wrote as root to the folder's owner, who might otherwise be unable to read any ref.
fn leave_to_owner(folder: &Path) -> io::Result<()> {
    let owner = folder.metadata()?;
    if owner.uid() == 0 || !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    for file in folder.read_dir()? {
        let file = file?;
        if if_present(file.metadata())?.is_some_and(|stat| stat.uid() == 0 && stat.nlink() == 1) {
            if_present(lchown(file.path(), Some(owner.uid()), Some(owner.gid())))?;
        }
    }
    Ok(())
}

/// Some file systems give a file whose content was lost its length, in zeros.
fn drop_if_empty(dir: &Dir, name: &[u8]) -> io::Result<()> {
    if if_present(dir.read(name))?.is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0)) {
        if_present(dir.remove_file(name))?;
        dir.sync()?;
    }
    Ok(())
}

fn lock_packed(dir: &Dir) -> Result<DiskFile> {
    let path = dir.path().join("packed-refs.lock");
    let start = Instant::now();
    loop {
        match dir.create(PACKED_LOCK, 0o666) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => return other.doing("create", &path),
        }
        if start.elapsed() > PATIENCE {
            let message = format!("Git holds {}; if no Git command is running, remove it", path.display());
            return Err(Error::new(Reason::GitLocked, message));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
