//! Looks for the ledger's lines.

use std::fs;
use std::path::Path;

use super::scene::{JOURNAL, JOURNAL_IN_GIT, Scene};
use super::steps::Run;

/// The content of many files, end to end.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn has(&self, line: &str) -> bool {
        // A file's name has the line too, but without the newline.
        self.0.contains(&format!("{line}\n"))
    }

    fn add_files(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name() == ".git" || entry.file_name() == JOURNAL {
                continue;
            }
            match fs::read(entry.path()) {
                Ok(bytes) => self.0 += &String::from_utf8_lossy(&bytes),
                Err(_) => self.add_files(&entry.path()),
            }
        }
    }
}

pub fn files(folder: &Path) -> Text {
    let mut text = Text::default();
    text.add_files(folder);
    text
}

/// The workspace's files, and what the host itself has stashed.
pub fn at_home(scene: &Scene) -> Text {
    let mut text = files(&scene.world.host);
    text.0 += &scene.output_of(&scene.world.host, "stashed");
    text
}

/// What the host's commits and stashes hold.
pub fn history(scene: &Scene) -> Text {
    Text(scene.output_of(&scene.world.host, "git log --all -m -p --format=; stashed"))
}

/// What the packs of the saved results hold. After an `undo`, a commit that was set aside is only there.
fn saved_commits(scene: &Scene) -> Text {
    let read = r#"GIT_OBJECT_DIRECTORY=$objects git cat-file --batch-all-objects --batch"#;
    let script =
        format!(r#"for objects in "$COPYBACK_HOME"/runs/*/result-*/git-*; do [ ! -d "$objects" ] || {read}; done"#);
    Text(scene.output_of(&scene.world.host, &script))
}

/// Checks that each line is still somewhere. This names the step that lost it; only [`assert_at_home`] shows that a
/// person can get it back.
pub fn assert_findable(scene: &Scene) {
    let world = &scene.world;
    let mut missing = scene.ledger.findable();
    let folders = [world.host.clone(), world.host.join(JOURNAL), world.host.join(JOURNAL_IN_GIT), world.state.clone()];
    for folder in folders.into_iter().chain(Run::ALL.map(|run| scene.sandbox(run))) {
        let text = files(&folder);
        missing.retain(|line| !text.has(line));
    }
    if !missing.is_empty() {
        let history = history(scene);
        missing.retain(|line| !history.has(line));
    }
    if !missing.is_empty() {
        let saved = saved_commits(scene);
        missing.retain(|line| !saved.has(line));
    }
    for sandbox in Run::ALL.map(|run| scene.sandbox(run)) {
        if !missing.is_empty() && sandbox.join(".git").exists() {
            let stashes = Text(scene.output_of(&sandbox, "stashed"));
            missing.retain(|line| !stashes.has(line));
        }
    }
    assert!(missing.is_empty(), "these lines are nowhere: {missing:?}");
}

/// Checks, once every run is over, that the lines are where a person looks for them.
pub fn assert_at_home(scene: &Scene) {
    let text = at_home(scene);
    let mut missing = scene.ledger.coming_home();
    missing.retain(|line| !text.has(line));
    assert!(missing.is_empty(), "these lines never reached the workspace: {missing:?}");
}
