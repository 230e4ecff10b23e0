//! What a user waits for: a whole run in a default sandbox, from staging to clean-up.

use std::fs;
use std::path::Path;

use crate::race::{COPYBACK, Race};
use crate::tree;

impl Race {
    pub fn whole_run(&mut self) {
        let first = self.time(&[COPYBACK, "run", "--", "true"]);
        self.note("whole run: the first, s".into(), first.seconds);

        self.edit_host();
        let later = self.time(&[COPYBACK, "run", "--", "true"]);
        self.note("whole run: a later one, s".into(), later.seconds);
        self.note("whole run: a later one, peak MiB".into(), later.mebibytes);

        let edits = self.edit_host();
        let staged = self.time(&[COPYBACK, "stage", "--id", "whole", "--json"]);
        let report: serde_json::Value = serde_json::from_slice(&staged.output.stdout).unwrap();
        tree::check(Path::new(report["sandbox"].as_str().unwrap()), &edits);
        self.note("whole run: a later stage alone, s".into(), staged.seconds);
        // This leaves no spare, so the next round's first run starts from nothing.
        self.time(&[COPYBACK, "discard", "whole", "--force"]);
        fs::remove_dir_all(&self.state).unwrap();

        let add_and_remove = r#"git worktree add -q --detach "$0" && git worktree remove "$0""#;
        let worktree = self.time(&["sh", "-c", add_and_remove, self.sandbox.to_str().unwrap()]);
        self.note("git worktree: add and remove, s".into(), worktree.seconds);
    }
}
