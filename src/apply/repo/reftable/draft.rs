//! A private repository that starts with the host's tables, and in which Git writes the next ones.
//!
//! It has none of the host's settings or hooks, and a Git that dies in it leaves no lock of the host's behind.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;

use super::git::run;
use super::stack::{LIST, Stack};
use crate::apply::repo::HEAD;
use crate::apply::repo::layout::GitFolders;
use crate::apply::repo::symbolic::WayFromHead;
use crate::apply::{RefEdit, RefTarget, RepoEdit};
use crate::error::{IoContext, Result};
use crate::git::host_git;

pub(super) struct Draft<'a> {
    objects: PathBuf,
    identity: &'a str,
    /// The stand-in for each of the host's stacks. The last is the worktree's own.
    git_dirs: Vec<PathBuf>,
}

impl<'a> Draft<'a> {
    /// `stacks` must be locked. The folder is named after `token`, so that it is swept with the temporary files.
    pub(super) fn create(layout: &GitFolders, stacks: &[Stack], token: &str, edit: &'a RepoEdit) -> Result<Self> {
        let top = layout.git_dir.join(format!("{token}-refs"));
        let format = run(host_git(&layout.git_dir).args(["rev-parse", "--show-object-format"]), b"")?;
        let config = format!(
            "[core]\nrepositoryFormatVersion = 1\nlogAllRefUpdates = {}\nfsync = none\n\
             [extensions]\nrefStorage = reftable\nobjectFormat = {}",
            edit.new_reflogs.as_str(),
            format.as_bstr()
        );
        let git_dirs: Vec<_> = [top.clone(), top.join("worktrees/own")].into_iter().take(stacks.len()).collect();
        let furnish = || {
            for (stack, git_dir) in stacks.iter().zip(&git_dirs) {
                mirror(stack, git_dir)?;
            }
            for linked in &git_dirs[1..] {
                fs::write(linked.join("commondir"), "../..\n")?;
            }
            fs::write(top.join("config"), config)
        };
        furnish().doing("write", &top)?;
        Ok(Self { objects: layout.common_dir.join("objects"), identity: &edit.identity, git_dirs })
    }

    /// The folder of tables that stands in for each of the host's stacks.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.git_dirs.iter().map(|git_dir| git_dir.join("reftable"))
    }

    /// `HEAD` moves while both its old and its new branch exist, so that its log names both commits.
    pub(super) fn make(&self, edits: &[RefEdit]) -> Result<()> {
        let mut moving: Vec<_> = edits.iter().filter(|edit| edit.moves()).collect();
        moving.sort_by_key(|edit| (edit.new.is_none(), edit.name == HEAD));
        let go_together = |a: &&RefEdit, b: &&RefEdit| a.message == b.message && a.name != HEAD && b.name != HEAD;
        let way = WayFromHead::of(edits);
        for group in moving.chunk_by(go_together) {
            self.update(group, &way)?;
        }
        Ok(())
    }

    /// Makes the edits of `group`, which share a message.
    fn update(&self, group: &[&RefEdit], way: &WayFromHead) -> Result<()> {
        let message = group[0].message.replace(char::is_control, " ");
        let mut commands = Vec::new();
        for edit in group {
            if let Some(RefTarget::Branch(branch)) = &edit.new {
                let names = [&edit.name, branch].map(|name| name.to_os_str_lossy());
                run(self.git().args(["symbolic-ref", "-m", &message]).args(names), b"")?;
            } else {
                commands.extend(command(edit, way));
            }
        }
        if !commands.is_empty() {
            run(self.git().args(["update-ref", "-m", &message, "-z", "--stdin"]), &commands)?;
        }
        Ok(())
    }

    fn git(&self) -> Command {
        let (name, address) = self.identity.rsplit_once(" <").unwrap_or((self.identity, ""));
        let mut git = host_git(&self.git_dirs[self.git_dirs.len() - 1]);
        git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")]);
        git.envs([("GIT_COMMITTER_NAME", name), ("GIT_COMMITTER_EMAIL", address.trim_end_matches('>'))]);
        git.env("GIT_OBJECT_DIRECTORY", &self.objects);
        git
    }
}

/// The input of `git update-ref -z --stdin` that sets or deletes one ref.
fn command(edit: &RefEdit, way: &WayFromHead) -> Vec<u8> {
    let old = match &edit.old {
        Some(RefTarget::Commit(id)) => id.to_string(),
        _ => String::new(),
    };
    let Some(RefTarget::Commit(new)) = &edit.new else {
        return [b"option no-deref\0delete ", &edit.name[..], b"\0", old.as_bytes(), b"\0"].concat();
    };
    // Moved through `HEAD`, as by a commit, the branch gets an entry in each log on the way.
    let is_checked_out = !way.leading_to(&edit.name).is_empty();
    let (start, name) = if is_checked_out { ("update ", HEAD) } else { ("option no-deref\0update ", &edit.name[..]) };
    [start.as_bytes(), name, format!("\0{new}\0{old}\0").as_bytes()].concat()
}

fn mirror(stack: &Stack, git_dir: &Path) -> io::Result<()> {
    let folder = git_dir.join("reftable");
    fs::create_dir_all(&folder)?;
    fs::create_dir_all(git_dir.join("refs"))?;
    fs::write(git_dir.join("HEAD"), "ref: refs/heads/.invalid\n")?;
    for table in &stack.tables {
        let original = std::path::absolute(stack.folder.join(table))?;
        let copy = folder.join(table);
        std::os::unix::fs::symlink(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop))?;
        // Git compacts no table that is locked, so the host's list only grows, and a rollback can shorten it again.
        fs::write(folder.join(format!("{table}.lock")), "")?;
    }
    fs::write(folder.join(LIST), stack.list())
}
