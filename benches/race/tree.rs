//! The tree that is measured on, and the edits made to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES_PER_FOLDER: usize = 15;

/// What changed files hold, by path. `None` is a deleted one.
pub type Edits = BTreeMap<String, Option<Vec<u8>>>;

/// Panics unless the copy at `top` has these edits.
pub fn check(top: &Path, edits: &Edits) {
    for (path, content) in edits {
        assert!(fs::read(top.join(path)).ok() == *content, "{path} did not reach {}", top.display());
    }
}

pub fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

pub struct Tree {
    pub path: PathBuf,
    pub files: usize,
    start: String,
    /// Regular files that no rule ignores, so that a copy of one travels too.
    editable: Vec<String>,
}

impl Tree {
    /// Clones `source`, which is never changed, or else generates `files` files.
    pub fn make(path: PathBuf, source: Option<&Path>, files: usize) -> Self {
        fs::create_dir(&path).unwrap();
        if let Some(source) = source {
            assert!(Command::new("git").args(["clone", "-q"]).arg(source).arg(&path).status().unwrap().success());
        } else {
            generate(&path, files);
            sh(
                &path,
                "git init -q; git add -A; git -c gc.auto=0 -c user.name=Bench -c user.email=bench@example.com commit -qm start; git gc -q",
            );
        }
        let listed = sh(&path, "git config gc.auto 0; git ls-files -z");
        let ignored = sh(&path, "git ls-files -z | sed -z 's/$/.new.c/' | git check-ignore -z --stdin || true");
        let ignored: std::collections::HashSet<_> =
            ignored.split('\0').filter_map(|name| name.strip_suffix(".new.c")).collect();
        let is_editable = |name: &&str| {
            !name.contains("/.")
                && !name.starts_with('.')
                && !ignored.contains(name)
                && path.join(name).symlink_metadata().is_ok_and(|meta| meta.is_file())
        };
        let editable = listed.split('\0').filter(is_editable).map(String::from).collect();
        Self { files: listed.matches('\0').count(), start: sh(&path, "git rev-parse HEAD"), editable, path }
    }

    pub fn reset(&self) {
        sh(&self.path, &format!("git reset -q --hard {}\ngit clean -qfd; sleep 1.1; git status", self.start.trim()));
    }

    /// Changes files of the copy at `top`: two thirds edited, the rest added or deleted. Gives what they now hold.
    pub fn edit(&self, top: &Path, count: usize, seed: u64) -> Edits {
        let mut names = self.editable.clone();
        fastrand::Rng::with_seed(seed).shuffle(&mut names);
        let present = names.into_iter().filter_map(|name| Some((fs::read(top.join(&name)).ok()?, name)));
        let change = |(number, (mut content, name)): (usize, (Vec<u8>, String))| {
            if number % 6 == 5 {
                fs::remove_file(top.join(&name)).unwrap();
                return (name, None);
            }
            let name = if number % 6 == 4 { name + ".new.c" } else { name };
            content.extend(format!("/* edit {seed} */\n").bytes());
            fs::write(top.join(&name), &content).unwrap();
            (name, Some(content))
        };
        present.take(count).enumerate().map(change).collect()
    }
}

/// Text files of mixed sizes, a few kilobytes on average.
fn generate(top: &Path, files: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let folder = number / FILES_PER_FOLDER;
        let folder = top.join(format!("part{}/module{folder}", folder / FILES_PER_FOLDER));
        let lines = 10 << random.usize(..7);
        let text: String = (0..lines).map(|line| format!("int value_{line} = {};\n", random.u16(..))).collect();
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(format!("file{number}.c")), text)).unwrap();
    }
}

/// Fills `top` with empty files, as an installed package tree would.
pub fn litter(top: &Path, files: usize) {
    for number in 0..files {
        let folder = top.join(format!("package{}", number / 100));
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(format!("{number}.js")), "")).unwrap();
    }
}
