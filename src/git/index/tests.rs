use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::*;
use crate::tree::Mode;
use crate::tree::ObjectFormat::Sha1;

const FILES: [&str; 7] = ["a.c", "a/b/deep", "a/one", "a0", "keep/x", "keep/y", "top"];
/// When every file of a fixture was written.
const LONG_AGO: u64 = 1_600_000_000;

struct Repo(TempDir);

impl Repo {
    /// One commit, with an index that Git wrote in `version`.
    fn new(version: u32) -> Self {
        let repo = Self(TempDir::new().unwrap());
        repo.git("init -q -b main");
        FILES.iter().for_each(|name| repo.write(name, name));
        repo.git("add .");
        repo.git("commit -qm first");
        if version > 2 {
            repo.git("update-index --skip-worktree keep/y");
        }
        repo.git(&format!("update-index --index-version {version}"));
        repo.git("write-tree");
        assert_eq!(repo.index_bytes()[7], version as u8);
        repo
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), text).unwrap();
        self.backdate(name);
    }

    fn backdate(&self, name: &str) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(LONG_AGO);
        File::open(self.at(name)).unwrap().set_modified(time).unwrap();
    }

    fn command(&self, args: &str) -> Command {
        let mut git = Command::new("git");
        git.current_dir(self.0.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_OPTIONAL_LOCKS", "0");
        git.args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(args.split(' '));
        git
    }

    fn git(&self, args: &str) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "git {args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn id(&self, args: &str) -> Digest {
        Digest::from_hex(self.git(args).trim().as_bytes()).unwrap()
    }

    fn stat(&self, name: &str) -> Stat {
        Stat::from(&rustix::fs::lstat(self.at(name)).unwrap())
    }

    fn index_bytes(&self) -> Vec<u8> {
        fs::read(self.at(".git/index")).unwrap()
    }

    fn index(&self) -> Index {
        Index::parse(self.index_bytes(), Sha1).unwrap()
    }

    /// Installs an index, and has Git check its checksum, order and cached trees.
    fn install(&self, bytes: &[u8]) {
        fs::write(self.at(".git/index"), bytes).unwrap();
        self.git("fsck --no-dangling");
    }

    fn splice(&self, edits: &[IndexEdit]) {
        let index = self.index();
        let suspects = index.suspects(self.stat(".git/index").mtime);
        self.install(&index.splice(edits, &suspects.iter().map(|item| item.path).collect()));
    }

    /// Writes a file and its blob, and gives the edit that stages it.
    fn edit(&self, name: &str, text: &str) -> IndexEdit {
        self.write(name, text);
        let entry = Entry::File(self.id(&format!("hash-object -w {name}")), Mode::Plain);
        IndexEdit {
            path: path(name),
            entry: Some(entry),
            stat: Some(self.stat(name)),
            is_left_out: false,
            conflict: None,
        }
    }

    fn make_conflict(&self) {
        for (checkout, text) in [("checkout -qb other", "theirs"), ("checkout -q main", "ours")] {
            self.git(checkout);
            self.write("top", text);
            self.git("commit -qam change");
        }
        assert!(!self.command("merge other").output().unwrap().status.success());
    }
}

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

fn file(text: &str) -> Entry {
    Entry::File(Digest::of(text.as_bytes()), Mode::Plain)
}

fn removal(name: &str) -> IndexEdit {
    IndexEdit { path: path(name), entry: None, stat: None, is_left_out: false, conflict: None }
}

fn as_ls_files(index: &Index) -> String {
    let line = |item: IndexEntry<'_>| {
        let (mode, id) = item.entry.to_git();
        format!("{mode:o} {id} 0\t{}\n", String::from_utf8_lossy(item.path))
    };
    index.iter().map(line).collect()
}

#[test]
fn every_version_reads_as_git_lists_it_and_is_rewritten_unchanged() {
    for version in 2..=4 {
        let repo = Repo::new(version);
        let id = Digest::of(b"top");
        let long = format!("{}end", "long/".repeat(900));
        for (mode, name) in [("100755", "run"), ("120000", "link"), ("160000", "sub"), ("100644", long.as_str())] {
            repo.git(&format!("update-index --add --cacheinfo {mode},{id},{name}"));
        }
        let index = repo.index();
        assert_eq!(as_ls_files(&index), repo.git("ls-files --stage"));
        assert_eq!(index.get(&path(&long)), Some(file("top")));
        assert_eq!(index.get(&path("a")), None);
        assert_eq!(
            ["", "a", "a/b", "a0", "kee"].map(|name| index.has_below(&path(name))),
            [true, true, true, false, false]
        );
        assert_eq!(index.splice(&[], &Default::default()), repo.index_bytes());
    }
}

#[test]
fn a_splice_stages_its_edits_and_invalidates_only_their_folders() {
    for version in 2..=4 {
        let repo = Repo::new(version);
        assert_eq!(repo.index().tree(&RelPath::ROOT), Some(repo.id("rev-parse HEAD^{tree}")));
        let untouched = repo.git("ls-files --debug keep a0");
        fs::remove_file(repo.at("a.c")).unwrap();
        repo.splice(&[
            repo.edit("z/new", "z"),
            removal("a/one"),
            removal("a.c"),
            repo.edit("a/one", "1"),
            removal("no"),
        ]);

        assert_eq!(repo.index_bytes()[7], version as u8);
        assert_eq!(repo.git("status --porcelain"), "D  a.c\nM  a/one\nA  z/new\n");
        assert_eq!(repo.git("diff-files --name-only"), "");
        assert_eq!(repo.git("ls-files --debug keep a0"), untouched);
        let trees = ["", "a", "a/b", "keep"].map(|name| repo.index().tree(&path(name)));
        assert_eq!(trees, [None, None, Some(repo.id("rev-parse HEAD:a/b")), Some(repo.id("rev-parse HEAD:keep"))]);
        let spliced = repo.id("write-tree");
        repo.git("read-tree --empty");
        repo.git("add .");
        assert_eq!(spliced, repo.id("write-tree"));
    }
}

#[test]
fn an_edit_keeps_skip_worktree_and_ends_intent_to_add() {
    let repo = Repo::new(3);
    repo.write("soon", "soon");
    repo.git("add -N soon");
    let states = || ["keep/y", "soon"].map(|name| repo.index().find(&path(name)).unwrap().state);
    assert_eq!(states(), [State::SkipWorktree, State::IntentToAdd]);
    assert_eq!(repo.index().get(&path("soon")), Some(file("")));
    repo.splice(&[repo.edit("keep/y", "new"), repo.edit("soon", "now")]);
    assert_eq!(states(), [State::SkipWorktree, State::Normal]);
    assert_eq!(repo.git("ls-files -t keep/y soon"), "S keep/y\nH soon\n");
}

#[test]
fn a_conflict_is_one_unmerged_path_until_an_edit_replaces_its_stages() {
    let repo = Repo::new(2);
    repo.make_conflict();
    repo.splice(&[removal("a0")]);
    assert_eq!(repo.git("ls-files --unmerged").lines().count(), 3);
    let index = repo.index();
    assert_eq!(index.get(&path("top")), None);
    let listed: Vec<_> = index.iter().filter(|item| item.path == b"top").collect();
    assert_eq!(listed, [IndexEntry { path: b"top", entry: file("ours"), state: State::Unmerged }]);
    repo.splice(&[repo.edit("top", "both")]);
    assert_eq!(repo.git("ls-files --stage top"), format!("100644 {} 0\ttop\n", Digest::of(b"both")));
}

#[test]
fn resolve_undo_survives_and_caches_are_dropped() {
    let repo = Repo::new(4);
    repo.make_conflict();
    repo.git("add top");
    repo.git("-c index.threads=3 update-index --force-untracked-cache --force-write-index");
    let has = |name: &[u8; 4]| memchr::memmem::find(&repo.index_bytes(), name).is_some();
    assert_eq!([b"REUC", b"UNTR", b"EOIE", b"IEOT"].map(has), [true; 4]);
    assert_eq!(as_ls_files(&repo.index()), repo.git("ls-files --stage"));
    repo.splice(&[removal("a0")]);
    assert_eq!([b"REUC", b"UNTR", b"EOIE", b"IEOT"].map(has), [true, false, false, false]);
    assert_eq!(repo.git("ls-files --resolve-undo").lines().count(), 3);
}

#[test]
fn a_racily_clean_edit_still_shows_after_a_splice() {
    let repo = Repo::new(2);
    repo.git("config core.trustctime false");
    repo.write("top", "TOP");
    repo.backdate(".git/index");
    repo.splice(&[]);
    assert_eq!(repo.git("status --porcelain"), " M top\n");
}

#[test]
fn a_built_index_is_clean_by_stat_alone_and_caches_its_trees() {
    let repo = Repo::new(2);
    symlink("top", repo.at("link")).unwrap();
    repo.git("add link");
    repo.git("commit -qm link");
    let old = repo.index();
    let stat = |item: &IndexEntry<'_>| Some(repo.stat(str::from_utf8(item.path).unwrap()));
    let mut entries: Vec<_> = old.iter().map(|item| (item, stat(&item))).collect();
    entries.reverse();
    let trees = ["", "a", "a/b", "keep"].map(|name| (path(name), repo.id(&format!("rev-parse HEAD:{name}"))));
    let trees = BTreeMap::from(trees);
    let tree_extension = |bytes: &[u8]| bytes[memchr::memmem::find(bytes, b"TREE").unwrap()..bytes.len() - 20].to_vec();
    let built = Index::build(entries.clone(), &trees, Sha1);
    assert_eq!(tree_extension(&built), tree_extension(&repo.index_bytes()));
    repo.install(&built);
    // Unlike `status`, this does not fall back on the content when a stat differs.
    assert_eq!(repo.git("diff-files --name-only"), "");

    repo.write("a/soon", "soon");
    repo.git("hash-object -w --stdin");
    entries[0].0.state = State::SkipWorktree;
    entries.push((IndexEntry { path: b"a/soon", entry: file("soon"), state: State::IntentToAdd }, None));
    repo.install(&Index::build(entries, &trees, Sha1));
    assert_eq!(repo.git("status --porcelain"), " A a/soon\n");
    assert_eq!(repo.git("ls-files -t top"), "S top\n");
    assert_eq!(["", "a", "a/b"].map(|name| repo.index().tree(&path(name)).is_some()), [false, false, true]);
}

#[test]
fn the_empty_index_takes_edits() {
    let repo = Repo::new(2);
    repo.install(&Index::empty(Sha1).splice(&[repo.edit("top", "top")], &Default::default()));
    assert_eq!(repo.git("ls-files"), "top\n");
}

#[test]
fn split_sparse_and_newer_indexes_are_told_from_damage() {
    for (args, error) in [
        ("update-index --split-index", IndexError::Split),
        ("sparse-checkout set --cone --sparse-index a", IndexError::Sparse),
    ] {
        let repo = Repo::new(2);
        repo.git(args);
        assert_eq!(Index::parse(repo.index_bytes(), Sha1).unwrap_err(), error);
    }
    let mut bytes = Repo::new(2).index_bytes();
    assert_eq!(Index::parse(bytes[..200].to_vec(), Sha1).unwrap_err(), IndexError::Damaged);
    bytes[7] = 5;
    assert_eq!(Index::parse(bytes, Sha1).unwrap_err(), IndexError::Unsupported);
}

#[test]
fn a_mutated_index_is_refused_or_splices_to_a_readable_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    for version in 2..=4 {
        let original = Repo::new(version).index_bytes();
        let mut accepted = 0;
        for _ in 0..2000 {
            let mut bytes = original.clone();
            let at = rng.usize(..bytes.len());
            match rng.u8(..8) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, rng.u8(..)),
                _ => bytes[at] = rng.u8(..),
            }
            let Ok(index) = Index::parse(bytes, Sha1) else { continue };
            let edit = IndexEdit {
                path: path("a/b/new"),
                entry: Some(file("new")),
                stat: None,
                is_left_out: false,
                conflict: None,
            };
            let spliced = Index::parse(index.splice(&[edit], &Default::default()), Sha1).unwrap();
            assert_eq!(spliced.get(&path("a/b/new")), Some(file("new")));
            assert_eq!(spliced.tree(&path("a/b")), None);
            assert!(spliced.iter().filter(|item| item.path != b"a/b/new").eq(index.iter()));
            accepted += 1;
        }
        assert!((200..1800).contains(&accepted), "{accepted}");
    }
}
