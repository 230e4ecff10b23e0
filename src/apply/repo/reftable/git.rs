//! The host's `git`, as the reader and writer of reftables.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use bstr::ByteSlice;

use crate::apply::RefTarget;
use crate::apply::repo::HEAD;
use crate::apply::repo::store::{Refs, obstructs};
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::host_git;
use crate::tree::{Digest, printable};

/// All refs of one worktree, at one moment.
pub(super) struct Listing(BTreeMap<Vec<u8>, RefTarget>);

impl Listing {
    pub(super) fn read(git_dir: &Path) -> Result<Self> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let lines = run(host_git(git_dir).args(["for-each-ref", "--include-root-refs", format]), b"")?;
        let mut refs = BTreeMap::new();
        for line in lines.lines() {
            let [name, id, symbolic] = line.split_str(" ").collect::<Vec<_>>()[..] else { continue };
            // The listing gives the end of a chain, and not its next link. A remote's `HEAD` is never edited.
            let target = match symbolic {
                b"" => Digest::from_hex(id).map(RefTarget::Commit),
                _ if name.starts_with(b"refs/remotes/") => Some(RefTarget::Branch(symbolic.to_vec())),
                _ => Some(next_link(git_dir, name)?),
            };
            refs.extend(target.map(|target| (name.to_vec(), target)));
        }
        // Git does not list a `HEAD` whose branch has no commit yet.
        if !refs.contains_key(HEAD) {
            refs.insert(HEAD.to_vec(), next_link(git_dir, HEAD)?);
        }
        Ok(Self(refs))
    }
}

impl Refs for Listing {
    fn get(&self, name: &[u8]) -> Result<Option<RefTarget>> {
        Ok(self.0.get(name).cloned())
    }

    fn is_obstructed(&self, name: &[u8]) -> bool {
        obstructs(&self.0, name)
    }
}

fn next_link(git_dir: &Path, name: &[u8]) -> Result<RefTarget> {
    let target = run(host_git(git_dir).args(["symbolic-ref", "--no-recurse"]).arg(name.to_os_str_lossy()), b"")?;
    Ok(RefTarget::Branch(target.trim_ascii_end().to_vec()))
}

/// Gives what the command prints.
pub(super) fn run(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } = exchange(git, input).doing("run", Path::new("git"))?;
    if status.success() {
        return Ok(stdout);
    }
    let cause = printable(stderr.trim_ascii());
    Err(Error::new(Reason::Git, format!("Git cannot read or write the repository's reftable ({status}): {cause}")))
}

fn exchange(git: &mut Command, input: &[u8]) -> std::io::Result<Output> {
    // Ctrl-C is meant for us, and an apply that has begun runs to its end.
    std::os::unix::process::CommandExt::process_group(git, 0);
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A Git that stops reading says why by its exit status.
        let _ = stdin.write_all(input);
    }
    child.wait_with_output()
}
