//! Comparing a sandbox that may be recycled with a new one.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::World;

/// What Git sees in each repository. It stands for the packs and the indexes, whose bytes may differ.
const GIT_VIEW: &str = r#"find . -name .git -type d | sort | while read -r git; do (
    cd "$git/.."; git cat-file --batch-all-objects --batch-check; git ls-files -sv
    git --no-optional-locks status --porcelain --ignored
) | sed "s|^|$git |"; done"#;

impl World {
    /// Stages a run in a default sandbox, checks that this equals one that is not recycled, and gives its path.
    #[track_caller]
    pub fn stage_as_new(&self, id: &str, flags: &[&str]) -> PathBuf {
        let stage = |own: &[&str]| {
            PathBuf::from(self.json(0, &[&["stage", "--id"], own, flags].concat())["sandbox"].as_str().unwrap())
        };
        let sandbox = stage(&[id]);
        let found = self.all_about(&sandbox);
        let expected = self.all_about(&stage(&["not-recycled", "--no-recycle"]));
        self.json(0, &["discard", "not-recycled"]);
        let (extra, missing) =
            (Vec::from_iter(found.difference(&expected)), Vec::from_iter(expected.difference(&found)));
        assert!(found == expected, "with {flags:?}, the sandbox has {extra:#?} and lacks {missing:#?}");
        sandbox
    }

    fn all_about(&self, sandbox: &Path) -> BTreeSet<String> {
        let mut lines: BTreeSet<_> = self.sh(sandbox, GIT_VIEW).lines().map(String::from).collect();
        let mut waiting = vec![sandbox.to_path_buf()];
        while let Some(path) = waiting.pop() {
            if path.symlink_metadata().unwrap().is_dir() {
                waiting.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            lines.extend(describe(&path, path.strip_prefix(sandbox).unwrap().to_str().unwrap()));
        }
        lines
    }
}

/// `None` for a file whose very name differs between any two sandboxes.
fn describe(path: &Path, name: &str) -> Option<String> {
    let is_pack = name.contains(".git/objects/pack/pack-") && (name.ends_with(".pack") || name.ends_with(".idx"));
    if is_pack || name.starts_with(".copyback-sandbox/canary-") {
        return None;
    }
    let meta = path.symlink_metadata().unwrap();
    let is_unique = [".git/index", ".git/copyback-index", ".copyback-sandbox/id"].iter().any(|end| name.ends_with(end));
    let content = if meta.is_file() && !is_unique { fs::read(path).unwrap() } else { Vec::new() };
    let content = BuildHasherDefault::<DefaultHasher>::default().hash_one(content);
    let mut attributes = [0; 1024];
    let length = rustix::fs::llistxattr(path, &mut attributes[..]).unwrap_or(0);
    let (mode, owner, links, target) = (meta.mode(), (meta.uid(), meta.gid()), meta.nlink(), fs::read_link(path).ok());
    Some(format!("{name} {mode:o} {owner:?} {links} {target:?} {content:x} {}", attributes[..length].escape_ascii()))
}
