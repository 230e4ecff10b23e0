//! The back end that asks the host's `git`, for the repositories that libgit2 cannot open.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use git2::ObjectType;

use super::cat_file::{CatFile, Detail, Object};
use super::program::{Program, complaint, succeeded};
use super::{Backend, Emit, RefFormat, Target};
use crate::control::Control;
use crate::error::{Error, IoContext, Reason, Result};
use crate::git::Repo;
use crate::git::objects::Commit;
use crate::git::plain_pack::plain_pack;
use crate::tree::{Digest, ObjectFormat};

pub(super) struct HostGit {
    git_dir: PathBuf,
    common_dir: PathBuf,
    object_format: ObjectFormat,
    ref_format: RefFormat,
    program: RefCell<Program>,
    headers: RefCell<CatFile>,
    contents: RefCell<CatFile>,
    /// The objects written through this handle that are not on disk.
    memory: RefCell<HashMap<Digest, (ObjectType, Vec<u8>)>>,
}

/// The start of a history, split where Git can take over: it does not see the commits in our memory.
#[derive(Default)]
struct Tips {
    in_memory: Vec<Digest>,
    on_disk: Vec<Digest>,
}

impl HostGit {
    /// Fails as an unsupported repository, with only the cause as its message, if Git cannot read it either.
    pub(super) fn open(git_dir: &Path) -> Result<Self> {
        let [git_dir, common_dir] = Repo::folders(git_dir).map(|folder| folder.canonicalize().doing("open", &folder));
        let git_dir = git_dir?;
        let common_dir = common_dir?;
        let program = Program::new(&git_dir, None);
        // A Git from before reftables repeats the option that it does not know.
        let probe = program.command(&["rev-parse", "--show-object-format", "--show-ref-format"]);
        let output = program.run(probe, |_| Ok(()))?;
        let mut lines = output.stdout.lines();
        let Some(object_format) = lines.next().and_then(ObjectFormat::from_name) else {
            return Err(Error::new(Reason::UnsupportedRepository, format!("that says \"{}\"", complaint(&output))));
        };
        let ref_format = if lines.next() == Some(b"reftable") { RefFormat::Reftable } else { RefFormat::Files };
        Ok(Self {
            git_dir,
            common_dir,
            object_format,
            ref_format,
            program: program.into(),
            headers: CatFile::new(Detail::Header).into(),
            contents: CatFile::new(Detail::Content).into(),
            memory: RefCell::default(),
        })
    }

    fn find(&self, with: &RefCell<CatFile>, id: Digest) -> Result<Option<Object>> {
        // Git would take a shorter id for an abbreviation.
        if id.format() != self.object_format {
            return Ok(None);
        }
        with.borrow_mut().find(&self.program.borrow(), &id.to_string())
    }

    fn ask(&self, action: &str, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.program.borrow().ask(action, arguments, input)
    }

    fn ask_whether(&self, action: &str, arguments: &[&str]) -> Result<Option<Vec<u8>>> {
        self.program.borrow().ask_whether(action, arguments)
    }

    fn split(&self, tips: &[Digest]) -> Tips {
        let memory = self.memory.borrow();
        let mut waiting = tips.to_vec();
        let mut seen = HashSet::new();
        let mut split = Tips::default();
        while let Some(id) = waiting.pop() {
            if !seen.insert(id) {
                continue;
            }
            match memory.get(&id).and_then(|(_, bytes)| Commit::parse(bytes)) {
                Some(commit) => {
                    split.in_memory.push(id);
                    waiting.extend(commit.parents);
                }
                None => split.on_disk.push(id),
            }
        }
        split
    }

    /// The best common ancestor of `one` and a merge of all `others`, which are on disk.
    fn merge_base_on_disk(&self, one: Digest, others: &[Digest]) -> Option<Digest> {
        let ids: Vec<_> = [one].iter().chain(others).map(Digest::to_string).collect();
        let arguments: Vec<_> = ["merge-base"].into_iter().chain(ids.iter().map(String::as_str)).collect();
        Digest::from_hex(&self.ask_whether("find a merge base", &arguments).ok()??)
    }

    /// Has Git store the pack that `feed` gives it, with an index, in `pack` of the object folder `into`.
    fn index(&self, action: &str, into: &Path, feed: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let program = self.program.borrow();
        let arguments = ["index-pack", "--stdin", "--fix-thin"];
        let command = program.command_into(into, &self.common_dir.join("objects"), &arguments);
        succeeded(action, program.run(command, feed)?).map(drop)
    }

    fn list_refs(&self, pattern: &str) -> Result<(Vec<ListedRef>, Vec<u8>)> {
        let program = self.program.borrow();
        let command = program.command(&["for-each-ref", "--format=%(objectname) %(refname) %(symref)", pattern]);
        let mut output = program.run(command, |_| Ok(()))?;
        let warnings = if output.status.success() { std::mem::take(&mut output.stderr) } else { Vec::new() };
        Ok((succeeded("list refs", output)?.lines().filter_map(ListedRef::parse).collect(), warnings))
    }
}

struct ListedRef {
    name: Vec<u8>,
    id: Digest,
    /// Empty unless the ref is symbolic.
    leads_to: Vec<u8>,
}

impl ListedRef {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.split(|&byte| byte == b' ');
        let id = Digest::from_hex(words.next()?)?;
        Some(Self { id, name: words.next()?.into(), leads_to: words.next()?.into() })
    }
}

impl Backend for HostGit {
    fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    fn object_format(&self) -> ObjectFormat {
        self.object_format
    }

    fn ref_format(&self) -> RefFormat {
        self.ref_format
    }

    fn watch(&mut self, control: &Control) {
        self.program.get_mut().control = Some(control.clone());
    }

    fn has(&self, id: Digest) -> bool {
        self.header(id).is_some()
    }

    fn header(&self, id: Digest) -> Option<(u64, ObjectType)> {
        if let Some((kind, bytes)) = self.memory.borrow().get(&id) {
            return Some((bytes.len() as u64, *kind));
        }
        self.find(&self.headers, id).ok()?.map(|object| (object.size, object.kind))
    }

    fn read(&self, id: Digest) -> Result<(ObjectType, Vec<u8>)> {
        if let Some(object) = self.memory.borrow().get(&id) {
            return Ok(object.clone());
        }
        // `cat-file` does not check that an object is what its name says.
        let is_intact = |object: &Object| self.object_format.object_id(object.kind.str(), &object.bytes) == id;
        match self.find(&self.contents, id)?.filter(is_intact) {
            Some(object) => Ok((object.kind, object.bytes)),
            None => {
                Err(Error::new(Reason::Git, format!("cannot read the Git object {id}, which is missing or damaged")))
            }
        }
    }

    fn expand(&self, digits: &str) -> Option<Digest> {
        if !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        Some(self.headers.borrow_mut().find(&self.program.borrow(), digits).ok()??.id)
    }

    fn write(&self, kind: ObjectType, bytes: &[u8]) -> Result<Digest> {
        let id = self.object_format.object_id(kind.str(), bytes);
        if !self.has(id) {
            self.memory.borrow_mut().insert(id, (kind, bytes.to_vec()));
        }
        Ok(id)
    }

    fn borrow_objects(&self, folder: &Path) -> Result<()> {
        self.program.borrow_mut().borrowed.push(folder.into());
        self.headers.replace(CatFile::new(Detail::Header));
        self.contents.replace(CatFile::new(Detail::Content));
        Ok(())
    }

    fn merge_base(&self, one: Digest, other: Digest) -> Option<Digest> {
        let one = self.split(&[one]);
        let other = self.split(&[other]);
        if let Some(shared) = one.in_memory.iter().find(|id| other.in_memory.contains(id)) {
            return Some(*shared);
        }
        let bases = one.on_disk.iter().filter_map(|tip| self.merge_base_on_disk(*tip, &other.on_disk));
        bases.reduce(|best, base| if self.descends_from(base, best) { base } else { best })
    }

    fn descends_from(&self, commit: Digest, ancestor: Digest) -> bool {
        let tips = self.split(&[commit]);
        let is_behind = |tip: &Digest| {
            let arguments = ["merge-base", "--is-ancestor", &ancestor.to_string(), &tip.to_string()];
            matches!(self.ask_whether("walk the history", &arguments), Ok(Some(_)))
        };
        tips.in_memory.contains(&ancestor) || tips.on_disk.iter().any(is_behind)
    }

    fn commits_beyond(&self, tips: &[Digest], others: &[Digest]) -> Result<Vec<Digest>> {
        let tips = self.split(tips);
        let others = self.split(others);
        let mut commits = tips.in_memory;
        commits.retain(|id| !others.in_memory.contains(id));
        if !tips.on_disk.is_empty() {
            let wanted = tips.on_disk.iter().map(|id| format!("{id}\n"));
            let input: String = wanted.chain(others.on_disk.iter().map(|id| format!("^{id}\n"))).collect();
            let listing = self.ask("walk the history", &["rev-list", "--stdin"], input.as_bytes())?;
            commits.extend(listing.lines().filter_map(Digest::from_hex));
        }
        Ok(commits)
    }

    fn index_pack(&self, pack: &mut dyn Read, quarantine: &Path) -> Result<()> {
        self.index("complete the sandbox's pack", quarantine, |pipe| io::copy(pack, pipe).map(drop))
    }

    fn write_pack(&self, ids: &[Digest], into: &Path) -> Result<()> {
        if !ids.iter().any(|id| self.memory.borrow().contains_key(id)) {
            return self.program.borrow().pack_objects(ids, &self.common_dir.join("objects"), into);
        }
        let mut packed = Ok(());
        let indexed = self.index("write a pack", into, |pipe| {
            packed = plain_pack(self, ids, &mut |bytes| pipe.write_all(bytes).is_ok());
            Ok(())
        });
        packed.and(indexed)?;
        for file in crate::git::history::pack_files(&into.join("pack"))? {
            fs::rename(&file, into.join(file.file_name().unwrap_or_default())).doing("move", &file)?;
        }
        Ok(())
    }

    fn stream_pack(&self, ids: &[Digest], emit: Emit) -> Result<()> {
        plain_pack(self, ids, emit)
    }

    fn head(&self) -> Result<Target> {
        let unreadable = || Error::new(Reason::Git, "cannot read HEAD");
        if self.ref_format == RefFormat::Files {
            let path = self.git_dir.join("HEAD");
            let text = fs::read(&path).doing("read", &path)?;
            return match text.strip_prefix(b"ref:") {
                Some(name) => Ok(Target::Symbolic(name.trim_ascii().into())),
                None => Digest::from_hex(text.trim_ascii()).map(Target::Direct).ok_or_else(unreadable),
            };
        }
        match self.ask_whether("read HEAD", &["symbolic-ref", "-q", "HEAD"])? {
            Some(name) => Ok(Target::Symbolic(name)),
            None => self.resolve("HEAD")?.map(Target::Direct).ok_or_else(unreadable),
        }
    }

    fn resolve(&self, name: &str) -> Result<Option<Digest>> {
        if !name.starts_with("refs/") {
            let found = self.ask_whether("read a ref", &["rev-parse", "-q", "--verify", name])?;
            return Ok(found.and_then(|id| Digest::from_hex(&id)));
        }
        // `rev-parse` would also try the name as that of a tag or a branch.
        let (refs, warnings) = self.list_refs(name)?;
        if warnings.contains_str(format!("broken ref {name}\n")) {
            return Err(Error::new(Reason::Git, format!("cannot read the ref {name}, which is broken")));
        }
        Ok(refs.iter().find(|listed| listed.name == name.as_bytes()).map(|listed| listed.id))
    }

    fn revision(&self, text: &str) -> Result<Option<Digest>> {
        // Git has more than one status for a revision that names nothing, and prints no id for any.
        let program = self.program.borrow();
        let output = program.run(program.command(&["rev-parse", "-q", "--verify", text]), |_| Ok(()))?;
        Ok(Digest::from_hex(output.stdout.trim_ascii()).filter(|_| output.status.success()))
    }

    fn refs(&self, prefix: &str) -> Result<Vec<(Vec<u8>, Target)>> {
        // Git matches whole parts of a name only.
        let folder = prefix.rsplit_once('/').map_or("refs", |(folder, _)| folder);
        let mut refs = Vec::new();
        for ListedRef { name, id, leads_to } in self.list_refs(folder)?.0 {
            if name.starts_with(prefix.as_bytes()) {
                refs.push((name, if leads_to.is_empty() { Target::Direct(id) } else { Target::Symbolic(leads_to) }));
            }
        }
        Ok(refs)
    }

    fn stashes(&self) -> Result<Vec<Digest>> {
        let listing = self.ask("read the stashes", &["rev-list", "--walk-reflogs", "refs/stash", "--"], b"")?;
        Ok(listing.lines().filter_map(Digest::from_hex).collect())
    }
}
