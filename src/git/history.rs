//! Choosing objects to move, and packing them.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use git2::ObjectType;

use super::{GitContext, Repo, oid, outside};
use crate::error::{IoContext, Result};
use crate::tree::{Digest, Entry};

/// From this many objects on, Git's own packer pays for its start: it copies packed data without inflating it.
const MANY_OBJECTS: usize = 200;

/// A set of objects in the order found.
#[derive(Default)]
pub(super) struct Selection {
    pub(super) ids: Vec<Digest>,
    seen: HashSet<Digest>,
}

impl Selection {
    pub(super) fn add(&mut self, id: Digest) -> bool {
        self.seen.insert(id) && {
            self.ids.push(id);
            true
        }
    }
}

impl Repo {
    /// The commits within `depth` of `tips` that are not `known`.
    pub(super) fn window(&self, tips: &BTreeSet<Digest>, depth: u32, known: &HashSet<Digest>) -> Result<Vec<Digest>> {
        let shallow = self.shallow();
        let mut next: VecDeque<_> = tips.iter().map(|tip| (*tip, 1)).collect();
        let mut found = Selection::default();
        while let Some((id, distance)) = next.pop_front() {
            if !known.contains(&id) && found.add(id) && distance < depth && !shallow.contains(&id) {
                next.extend(self.commit(id)?.parents.into_iter().map(|parent| (parent, distance + 1)));
            }
        }
        Ok(found.ids)
    }

    /// Selects `commits` and what they hold beyond their parents.
    ///
    /// A parent counts if it is among `commits` or `known`. A commit with none is compared with `basis`, a known commit.
    pub(super) fn select(
        &self,
        commits: &[Digest],
        known: impl Fn(Digest) -> bool,
        basis: Option<Digest>,
        into: &mut Selection,
    ) -> Result<()> {
        let among: HashSet<_> = commits.iter().copied().collect();
        let mut walks = Vec::new();
        for id in commits {
            into.add(*id);
            let commit = self.commit(*id)?;
            let mut others: Vec<_> = commit.parents.into_iter().filter(|p| among.contains(p) || known(*p)).collect();
            if others.is_empty() {
                others.extend(basis);
            }
            let others = others.into_iter().map(|other| Ok(self.commit(other)?.tree)).collect::<Result<Vec<_>>>()?;
            walks.push((commit.tree, others));
        }
        self.select_trees(walks, into)
    }

    /// Selects each tree, less what the trees beside it have at the same paths.
    fn select_trees(&self, mut next: Vec<(Digest, Vec<Digest>)>, into: &mut Selection) -> Result<()> {
        // A tree is walked once for each set of neighbours: after a revert, two walks would else rely on each other.
        let mut walked = HashSet::new();
        while let Some((id, others)) = next.pop() {
            if others.contains(&id) || !walked.insert((id, others.clone())) {
                continue;
            }
            into.add(id);
            let others = others.into_iter().map(|other| self.tree(Some(other))).collect::<Result<Vec<_>>>()?;
            for (name, node) in self.tree(Some(id))? {
                let mut beside = others.iter().filter_map(|other| other.get(&name));
                match node.entry {
                    Entry::Dir => next.push((node.id, beside.filter_map(|other| other.subtree()).collect())),
                    Entry::Submodule(_) => {}
                    _ if beside.any(|other| other.entry.content() == Some(node.id)) => {}
                    _ => _ = into.add(node.id),
                }
            }
        }
        Ok(())
    }

    /// Selects all that `tips` lead to, up to the commits that are `known`.
    pub(super) fn select_from(
        &self,
        tips: impl IntoIterator<Item = Digest>,
        known: impl Fn(Digest) -> bool,
    ) -> Result<Selection> {
        let (mut selection, mut commits) = (Selection::default(), Vec::new());
        for tip in tips.into_iter().filter(|tip| !known(*tip)) {
            let (tags, target) = self.peel(tip)?;
            tags.into_iter().for_each(|tag| _ = selection.add(tag));
            match self.header(target) {
                Some((_, ObjectType::Tree)) => self.select_trees(vec![(target, Vec::new())], &mut selection)?,
                Some((_, ObjectType::Blob)) => _ = selection.add(target),
                _ => commits.push(target),
            }
        }
        let shallow = self.shallow();
        let commits = self.commits_from(commits, &shallow, &known)?;
        self.select(&commits, |id| known(id) && self.has(id), None, &mut selection)?;
        Ok(selection)
    }

    pub(super) fn packer(&self, ids: &[Digest]) -> Result<git2::PackBuilder<'_>> {
        let mut packer = self.raw.packbuilder().git("start a pack")?;
        let may_go_on = self.may_go_on();
        packer.set_progress_callback(move |_, _, _| may_go_on()).git("start a pack")?;
        for id in ids {
            self.check()?;
            packer.insert_object(oid(*id), None).git("pack an object")?;
        }
        Ok(packer)
    }

    /// Writes a pack and its index into the new folder `into`, and gives the two files.
    pub(super) fn write_pack(&self, ids: &[Digest], into: &Path) -> Result<Vec<PathBuf>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        fs::create_dir_all(into).doing("create", into)?;
        if ids.len() < MANY_OBJECTS || self.pack_with_git(ids, into).is_none() {
            let written = self.packer(ids)?.write(into, 0);
            self.check()?;
            written.git("write a pack")?;
        }
        pack_files(into)
    }

    /// `None` if there is no Git, or it lacks an object that is only in our memory.
    fn pack_with_git(&self, ids: &[Digest], into: &Path) -> Option<()> {
        let list: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let mut git = outside::git(self.git_dir());
        // Git makes its temporary pack among the objects and renames it, so they are borrowed into `into`.
        git.env("GIT_OBJECT_DIRECTORY", into)
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&self.common_dir().join("objects"))?);
        git.args(["-c", "core.fsync=none", "-c", "pack.writeReverseIndex=false", "-c", "pack.packSizeLimit=0"]);
        git.args(["pack-objects", "-q", "--window=0", "--delta-base-offset", "--compression=1"]).arg(into.join("pack"));
        let mut child = git.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().ok()?;
        let sent = child.stdin.take().map(|mut input| input.write_all(list.as_bytes()));
        (self.wait_for(child)?.success() && sent?.is_ok()).then_some(())
    }

    /// Waits for Git, and ends it if the call is cancelled.
    fn wait_for(&self, mut git: Child) -> Option<ExitStatus> {
        loop {
            if let Some(status) = git.try_wait().ok()? {
                return Some(status);
            }
            if self.control.as_ref().is_some_and(|control| control.check().is_err()) {
                let _ = git.kill();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// A path as Git reads it in a list that colons separate.
fn quoted(path: &Path) -> Option<String> {
    Some(format!("\"{}\"", path.to_str()?.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// The packs in `folder`, then their indexes: Git takes a pack for whole once it has an index.
pub(super) fn pack_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let files: Vec<_> = fs::read_dir(folder).doing("list", folder)?.flatten().map(|entry| entry.path()).collect();
    let with = |extension| files.iter().filter(move |file| file.extension().is_some_and(|e| e == extension)).cloned();
    Ok(with("pack").chain(with("idx")).collect())
}
