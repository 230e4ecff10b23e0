//! The refs of a local sandbox's repository that stores them in a reftable. The host's `git` reads a copy of its tables.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use bstr::ByteSlice;

use super::folder::Folder;
use super::refs::Refs;
use crate::error::Result;
use crate::git::Repo;
use crate::git::backend::Target;

/// What a repository without a reftable keeps in files of these names.
const OPERATION_REFS: [&str; 3] = ["CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_AUTOSTASH"];

/// Copies the tables in `git_dir` into the Git folder `into`.
pub(super) fn copy_tables(git_dir: &Folder, into: &Path) -> io::Result<()> {
    let tables = git_dir.child("reftable");
    let into = into.join("reftable");
    let list = tables.read("tables.list")?;
    fs::create_dir_all(&into)?;
    for name in list.lines() {
        // Git would follow a path in the list wherever it leads.
        let is_plain = |name: &&str| name.ends_with(".ref") && !name.contains('/');
        let name = str::from_utf8(name).ok().filter(is_plain).ok_or(ErrorKind::InvalidData)?;
        fs::write(into.join(name), tables.read(name)?)?;
    }
    fs::write(into.join("tables.list"), list)
}

/// The refs of `copy`, a repository of ours with the copied tables.
pub(super) fn read(copy: &Repo) -> Result<Refs> {
    let mut refs = Refs::default();
    for (name, target) in copy.backend.refs("refs/")? {
        refs.add_loose(name, &as_file(&target));
    }
    refs.in_tables.insert("HEAD", as_file(&copy.backend.head()?));
    for name in OPERATION_REFS {
        refs.in_tables.extend(copy.backend.resolve(name)?.map(|id| (name, as_file(&Target::Direct(id)))));
    }
    if refs.direct.contains_key(&b"refs/stash"[..]) {
        refs.stashes = copy.backend.stashes()?;
    }
    Ok(refs)
}

fn as_file(target: &Target) -> Vec<u8> {
    match target {
        Target::Direct(id) => id.to_string().into_bytes(),
        Target::Symbolic(name) => [b"ref: ", &name[..]].concat(),
    }
}
