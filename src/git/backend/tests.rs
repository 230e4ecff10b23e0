//! The same tests over both back ends, and over each format that only one of them reads.

use std::process::Command;

use super::*;
use crate::git::history::pack_files;

/// Two branches that fork at `first`, a tag, a symbolic ref and two stashes.
const HISTORY: &str = "seq 900 >a; git add a; git commit -qm first; git tag -am tag v1; git branch side
    echo main >>a; git commit -qam main; git checkout -q side; echo side >>a; git commit -qam side
    for n in 1 2; do echo $n >>a; git stash -q; done; git symbolic-ref refs/heads/alias refs/heads/main";

struct Sample {
    top: tempfile::TempDir,
    backend: Box<dyn Backend>,
}

fn shell(folder: &Path, script: &str) -> std::process::Output {
    let mut sh = Command::new("sh");
    sh.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder).env("EMAIL", "a@example.com");
    sh.envs([("GIT_AUTHOR_NAME", "A"), ("GIT_COMMITTER_NAME", "A")]);
    sh.current_dir(folder).args(["-ec", script]).output().unwrap()
}

impl Sample {
    fn run(&self, script: &str) -> Vec<u8> {
        let output = shell(self.top.path(), script);
        assert!(output.status.success(), "{script}: {output:?}");
        output.stdout
    }

    fn id(&self, name: &str) -> Digest {
        Digest::from_hex(self.run(&format!("git rev-parse {name}")).trim_ascii()).unwrap()
    }

    fn write_merge(&self, parents: [Digest; 2]) -> Digest {
        let [one, other] = parents;
        let people = "author A <a@example.com> 1 +0000\ncommitter A <a@example.com> 1 +0000";
        let text = format!("tree {}\nparent {one}\nparent {other}\n{people}\n\nmerge\n", self.id("main:"));
        self.backend.write(ObjectType::Commit, text.as_bytes()).unwrap()
    }
}

fn each_backend(test: impl Fn(&Sample)) {
    let libgit2: fn(&Path) -> Box<dyn Backend> = |git_dir| Box::new(Libgit2::open(git_dir).unwrap());
    let host_git: fn(&Path) -> Box<dyn Backend> = |git_dir| Box::new(HostGit::open(git_dir).unwrap());
    let mut kinds = vec![("", libgit2), ("", host_git), ("--object-format=sha256", host_git)];
    if cfg!(feature = "system-tests") {
        // This takes Git 2.45.
        kinds.push(("--ref-format=reftable", host_git));
    }
    for (options, open) in kinds {
        let top = tempfile::tempdir().unwrap();
        let made = shell(top.path(), &format!("git init -qb main {options}; {HISTORY}"));
        assert!(made.status.success(), "{made:?}");
        test(&Sample { backend: open(&top.path().join(".git")), top });
    }
}

#[test]
fn refs_objects_and_history_read_as_git_shows_them() {
    each_backend(|sample| {
        let backend = &sample.backend;
        let [first, main, side, blob] = ["main~", "main", "side", "main:a"].map(|name| sample.id(name));
        assert_eq!(backend.head().unwrap(), Target::Symbolic(b"refs/heads/side".into()));
        assert_eq!(backend.resolve("refs/heads/alias").unwrap(), Some(main));
        for absent in ["refs/heads/mai", "refs/heads", "CHERRY_PICK_HEAD"] {
            assert_eq!(backend.resolve(absent).unwrap(), None, "{absent}");
        }
        let alias = (b"refs/heads/alias".to_vec(), Target::Symbolic(b"refs/heads/main".into()));
        assert_eq!(backend.refs("refs/heads/a").unwrap(), [alias]);
        assert_eq!(backend.refs("refs/").unwrap().len(), 5);
        assert_eq!(backend.stashes().unwrap(), [sample.id("stash@{0}"), sample.id("stash@{1}")]);

        let content = sample.run("git show main:a");
        assert_eq!(backend.header(blob), Some((content.len() as u64, ObjectType::Blob)));
        assert_eq!(backend.read(blob).unwrap(), (ObjectType::Blob, content));
        assert_eq!(backend.expand(&main.to_string()[..9]), Some(main));
        for absent in ObjectFormat::ALL.map(|format| format.blob_id(b"absent")) {
            assert!(!backend.has(absent) && backend.read(absent).is_err());
        }

        let merge = sample.write_merge([main, side]);
        sample.run(&format!("! git cat-file -e {merge}"));
        assert_eq!(backend.merge_base(main, side), Some(first));
        assert_eq!(backend.merge_base(merge, side), Some(side));
        assert!(backend.descends_from(merge, first) && !backend.descends_from(main, side));
        assert!(!backend.descends_from(main, merge));
        let mut beyond = backend.commits_beyond(&[merge], &[main]).unwrap();
        beyond.sort_by_key(|id| *id != merge);
        assert_eq!(beyond, [merge, side]);

        sample.run("git checkout -q --detach main");
        assert_eq!(backend.head().unwrap(), Target::Direct(main));
    });
}

#[test]
fn packs_are_written_and_a_thin_one_is_completed_outside_the_repository() {
    each_backend(|sample| {
        let (backend, top) = (&sample.backend, sample.top.path());
        let thin = sample.run(
            "mkdir other quarantine quarantine/pack out; cp -R .git a other; cd other; echo new >>a
            git commit -qam new; printf 'HEAD\n^HEAD~\n' | git pack-objects -q --revs --thin --stdout",
        );
        let new = sample.id("$(git -C other rev-parse HEAD:a)");
        backend.index_pack(&mut &thin[..], &top.join("quarantine")).unwrap();
        assert!(!backend.has(new));
        backend.borrow_objects(&top.join("quarantine")).unwrap();
        assert!(backend.read(new).unwrap().1.ends_with(b"side\nnew\n"));
        assert!(backend.index_pack(&mut &thin[..thin.len() - 30], &top.join("quarantine")).is_err());

        let merge = sample.write_merge([sample.id("main"), sample.id("side")]);
        backend.write_pack(&[merge, new], &top.join("out")).unwrap();
        assert_eq!(pack_files(&top.join("out")).unwrap().len(), 2);
        sample.run(&format!(
            "if git cat-file -e {new}; then exit 1; fi; cp out/pack-* .git/objects/pack; git show {merge} {new}"
        ));
    });
}
