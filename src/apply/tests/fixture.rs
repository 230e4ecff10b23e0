//! A workspace with two repositories, and a transaction that makes every kind of change to it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Cursor};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Once};
use std::time::{Duration, SystemTime};

use bstr::BString;
use tempfile::TempDir;

use crate::apply::*;
use crate::disk::sim::{Op, Simulator};
use crate::disk::{Disk, Root};
use crate::git::index::Index;
use crate::tree::{Blob, Change, Digest, Entry, Mode, RelPath};

const SETUP: &str = r#"
    git init -q -b main --template= . && git init -q -b main --template= nested
    mkdir -p src old/deep to-file && chmod 750 old/deep
    for name in src/edit gone tool to-dir to-link to-file/inner old/deep/file nested/file
    do echo "$name" > "$name"; done
    ln -s gone link
    git add src gone tool link && git commit -qm first && git branch doomed && git tag -am note v1
    git pack-refs --all
    git update-ref refs/heads/doomed "$(git commit-tree -m loose HEAD^{tree})"
    git -C nested add file && git -C nested commit -qm first

    echo edited > src/edit && echo added > added && chmod +x tool
    GIT_INDEX_FILE=next git add src tool link added
    git commit-tree -p HEAD -m second "$(GIT_INDEX_FILE=next git write-tree)"
    rm next added && git checkout -q src tool
    git rev-parse HEAD doomed && git -C nested rev-parse HEAD && git -C nested commit-tree -p HEAD -m second HEAD^{tree}
"#;

/// The workspace and the transaction, made once. Git is too slow to run for each of a thousand cases.
static TEMPLATE: LazyLock<(Tree, Transaction)> = LazyLock::new(|| {
    let top = crate::disk::sim::folder();
    let ids = shell(top.path(), SETUP);
    let ids: Vec<_> = ids.lines().map(|id| RefTarget::Commit(Digest::from_hex(id.as_bytes()).unwrap())).collect();
    let [second, first, doomed, nested_first, nested_second] = &ids[..] else { panic!("{ids:?}") };
    let staged = vec![
        change("src/edit", file("src/edit\n"), file("edited\n")),
        change("added", None, file("added\n")),
        change("gone", file("gone\n"), None),
        change("tool", file("tool\n"), Some(Entry::File(Digest::of(b"tool\n"), Mode::Executable))),
    ];
    let unstaged = [
        change("link", link("gone"), link("added")),
        change("to-link", file("to-link\n"), link("added")),
        change("to-dir", file("to-dir\n"), DIR),
        change("to-dir/inner", None, file("added\n")),
        change("to-file", DIR, file("added\n")),
        change("to-file/inner", file("to-file/inner\n"), None),
        change("old", DIR, None),
        change("old/deep", DIR, None),
        change("old/deep/file", file("old/deep/file\n"), None),
        change("fresh", None, DIR),
        change("fresh/.git", None, DIR),
        change("fresh/.git/HEAD", None, file("added\n")),
    ];
    let refs = vec![
        ref_edit("refs/heads/main", Some(first), Some(second)),
        ref_edit("refs/heads/doomed", Some(doomed), None),
        ref_edit("refs/copyback/runs/r/side", None, Some(second)),
    ];
    let nested_refs = vec![
        ref_edit("HEAD", Some(&branch("main")), Some(&branch("topic"))),
        ref_edit("refs/heads/main", Some(nested_first), Some(nested_first)),
        ref_edit("refs/heads/topic", None, Some(nested_second)),
    ];
    let repos = vec![repo_edit("", refs, staged.clone()), repo_edit("nested", nested_refs, Vec::new())];
    (read_tree(top.path()), Transaction { repos, ..transaction([&staged[..], &unstaged].concat()) })
});

pub(super) const DIR: Option<Entry> = Some(Entry::Dir);

pub(super) fn file(text: &str) -> Option<Entry> {
    Some(Entry::File(Digest::of(text.as_bytes()), Mode::Plain))
}

pub(super) fn link(target: &str) -> Option<Entry> {
    Some(Entry::Link(Digest::of(target.as_bytes())))
}

pub(super) fn change(path: &str, old: Option<Entry>, new: Option<Entry>) -> Change {
    Change { path: RelPath::new(path).unwrap(), old, new }
}

pub(super) fn transaction(changes: Vec<Change>) -> Transaction {
    Transaction { run: "run".into(), id: "apply-1".into(), changes, repos: Vec::new() }
}

pub(super) fn branch(name: &str) -> RefTarget {
    RefTarget::Branch(format!("refs/heads/{name}").into())
}

pub(super) fn ref_edit(name: &str, old: Option<&RefTarget>, new: Option<&RefTarget>) -> RefEdit {
    RefEdit { name: name.into(), old: old.cloned(), new: new.cloned(), message: "copyback:\nrestore".into() }
}

fn repo_edit(work_dir: &str, refs: Vec<RefEdit>, index: Vec<Change>) -> RepoEdit {
    let (git_dir, identity) = (Path::new(work_dir).join(".git"), "Ada <ada@example.com>".into());
    RepoEdit {
        work_dir: RelPath::new(work_dir).unwrap(),
        common_dir: git_dir.clone(),
        git_dir,
        identity,
        refs,
        index,
        ..RepoEdit::default()
    }
}

/// Runs a script where no configuration of the machine reaches Git, and returns its output.
pub(super) fn shell(dir: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_OPTIONAL_LOCKS", "0");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Host").env(format!("GIT_{role}_EMAIL"), "host@example.com");
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(super) struct Contents(HashMap<Digest, &'static str>);

impl Contents {
    pub(super) fn usual() -> Self {
        Self(["edited\n", "added\n", "added"].map(|text| (Digest::of(text.as_bytes()), text)).into())
    }

    pub(super) fn with(digest: Digest, text: &'static str) -> Self {
        Self([(digest, text)].into())
    }
}

impl Blobs for Contents {
    fn open(&self, digest: Digest) -> io::Result<Option<Blob<'_>>> {
        Ok(self.0.get(&digest).map(|text| Blob { size: text.len() as u64, bytes: Box::new(Cursor::new(text)) }))
    }
}

/// Each path's `st_mode` and content.
pub(super) type Tree = BTreeMap<PathBuf, (u32, BString)>;

fn read_tree(top: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).unwrap();
            let content = if metadata.is_dir() {
                folders.push(path.clone());
                Vec::new()
            } else if metadata.is_symlink() {
                fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes()
            } else {
                fs::read(&path).unwrap()
            };
            tree.insert(path.strip_prefix(top).unwrap().to_owned(), (metadata.mode(), content.into()));
        }
    }
    tree
}

fn write_tree<'a>(top: &Path, tree: impl Iterator<Item = (&'a PathBuf, &'a (u32, BString))>) {
    for (path, (mode, content)) in tree {
        let path = top.join(path);
        let set_mode = |()| fs::set_permissions(&path, fs::Permissions::from_mode(*mode));
        match mode & 0o170_000 {
            0o040_000 => fs::create_dir(&path).and_then(set_mode),
            0o120_000 => symlink(content.to_string(), &path),
            _ => fs::write(&path, content).and_then(set_mode),
        }
        .unwrap();
        // Entries as new as their index cost extra reads, and every scene must make the same operations.
        if path.ends_with(".git/index") {
            fs::File::open(&path).unwrap().set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
        }
    }
}

pub(super) struct Scene {
    pub(super) top: TempDir,
    pub(super) workspace: PathBuf,
    pub(super) keep_in: PathBuf,
    pub(super) txn: Transaction,
    pub(super) sim: Simulator,
}

impl Scene {
    /// A workspace made by `script`.
    pub(super) fn scripted(script: &str, changes: Vec<Change>) -> Self {
        let scene = Self::empty(transaction(changes));
        scene.shell(script);
        scene
    }

    fn empty(mut txn: Transaction) -> Self {
        let top = crate::disk::sim::folder();
        let (workspace, keep_in) = (top.path().join("workspace"), top.path().join("state/undo"));
        fs::create_dir(&workspace).and_then(|()| fs::create_dir(top.path().join("state"))).unwrap();
        for repo in &mut txn.repos {
            (repo.git_dir, repo.common_dir) = (workspace.join(&repo.git_dir), workspace.join(&repo.common_dir));
        }
        Self { top, workspace, keep_in, txn, sim: Simulator::new() }
    }

    /// The workspace and transaction with every kind of change.
    pub(super) fn full() -> Self {
        let scene = Self::empty(TEMPLATE.1.clone());
        write_tree(&scene.workspace, TEMPLATE.0.iter());
        scene
    }

    /// As [`Self::full`] without Git's objects, which the applier never reads.
    pub(super) fn lean() -> Self {
        let scene = Self::empty(TEMPLATE.1.clone());
        write_tree(&scene.workspace, TEMPLATE.0.iter().filter(|(path, _)| !path.iter().any(|name| name == "objects")));
        scene
    }

    /// As [`Self::lean`], with enough of a Git folder to keep the journal in.
    pub(super) fn sheltered() -> Self {
        let scene = Self::lean();
        fs::create_dir(scene.workspace.join(".git/objects")).unwrap();
        scene
    }

    pub(super) fn shell(&self, script: &str) -> String {
        shell(&self.workspace, script)
    }

    /// Runs `script` just before the first operation that `when` picks.
    pub(super) fn interfere(&self, when: impl Fn(&Op) -> bool + Send + Sync + 'static, script: impl Into<String>) {
        let (workspace, script, once) = (self.workspace.clone(), script.into(), Once::new());
        self.sim.before_each(move |op| {
            if when(op) {
                once.call_once(|| drop(shell(&workspace, &script)));
            }
            Ok(())
        });
    }

    pub(super) fn lock(&self) -> WorkspaceLock {
        WorkspaceLock::try_acquire(&self.workspace, self.top.path(), Access::Exclusive).unwrap().unwrap()
    }

    /// The workspace on the real disk.
    pub(super) fn root(&self) -> Root {
        Disk::default().root(&self.workspace).unwrap()
    }

    pub(super) fn apply(&self) -> Result<(), Failed> {
        self.apply_on(&self.sim.disk(), &Contents::usual())
    }

    pub(super) fn apply_on(&self, disk: &Disk, blobs: &dyn Blobs) -> Result<(), Failed> {
        let lock = self.lock();
        let unopened = |error| Failed::new(Error::io("open", error), Aftermath::RolledBack);
        let root = disk.root(&self.workspace).map_err(unopened)?;
        apply(before_apply(&lock, || Ok(())).unwrap(), &root, &self.txn, blobs, &self.keep_in)
    }

    /// Leaves an apply that has changed everything and lacks only its commit.
    pub(super) fn die_before_commit(&self) {
        let dead = AtomicBool::new(false);
        self.sim.before_each(move |op| {
            dead.fetch_or(renames_journal(op, "receipt"), Ordering::Relaxed);
            if dead.load(Ordering::Relaxed) { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
        });
        assert_eq!(self.apply().unwrap_err().effect, Aftermath::Interrupted);
        self.sim.before_each(|_| Ok(()));
    }

    pub(super) fn recover(&self) -> Result<Option<Recovered>> {
        let root = self.sim.disk().root(&self.workspace).doing("open", &self.workspace)?;
        Ok(recover(&self.lock(), &root, &|_| false)?.pop())
    }

    pub(super) fn is_committed(&self) -> bool {
        committed(Some(&self.root()), &self.txn.id, &self.keep_in)
    }

    /// All that is in the workspace, with Git's files reduced to their meaning.
    pub(super) fn state(&self) -> Tree {
        let mut tree = read_tree(&self.workspace);
        if let Some((mode, packed)) = tree.remove(Path::new(".git/packed-refs")) {
            for (id, name) in packed.to_string().lines().skip(1).filter_map(|line| line.split_once(' ')) {
                tree.entry(Path::new(".git").join(name)).or_insert((mode, format!("{id}\n").into()));
            }
        }
        for (path, (_, content)) in &mut tree {
            if path.ends_with(".git/index") {
                let index = Index::parse(content.to_vec(), Default::default());
                *content = format!("{:?}", index.as_ref().map(|index| Vec::from_iter(index.iter()))).into();
            } else if path.iter().any(|name| name == "logs") {
                let is_no_time = |word: &&str| word.len() != 10 || word.parse::<u64>().is_err();
                *content = content.to_string().split(' ').filter(is_no_time).collect::<Vec<_>>().join(" ").into();
            }
        }
        tree
    }
}

/// The paths at which two states differ, for a readable failure.
pub(super) fn differences(found: &Tree, wanted: &Tree) -> Vec<String> {
    let paths = found.keys().chain(wanted.keys().filter(|path| !found.contains_key(*path)));
    let describe = |path: &PathBuf| format!("{}: {:?}, not {:?}", path.display(), found.get(path), wanted.get(path));
    paths.filter(|path| found.get(*path) != wanted.get(*path)).map(describe).collect()
}

#[track_caller]
pub(super) fn assert_state(scene: &Scene, wanted: &Tree) {
    assert_eq!(differences(&scene.state(), wanted), [""; 0]);
}

#[track_caller]
pub(super) fn assert_rolled_back(result: Result<(), Failed>, reason: Reason, naming: &str) {
    let Failed { error, effect, .. } = result.unwrap_err();
    assert_eq!((error.reason(), effect), (reason, Aftermath::RolledBack), "{error}");
    assert!(error.to_string().contains(naming), "{error}");
}

/// Whether `op` is the rename that gives the journal the name `to`.
pub(super) fn renames_journal(op: &Op, to: &str) -> bool {
    let is_journal =
        |path: &Path| [".copyback-txn", "copyback-txn"].iter().any(|it| path.ends_with(Path::new(it).join(to)));
    op.to.as_deref().is_some_and(is_journal)
}
