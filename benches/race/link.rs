//! A sandbox behind a slow link, as a hosted one is: time, calls and bytes, beside `rsync -z`.

use std::fs;
use std::path::PathBuf;

use crate::race::{COMMIT, COPYBACK, Race};
use crate::slow_pipe;
use crate::tree::{self, Edits, sh};

/// The name that rsync passes to its remote shell, which ignores it.
const HOST: &str = "box";
/// The sandbox's work in a turn: one more line in 30 files.
const WORK: &str = "git ls-files -s | grep ^100 | cut -f2 | tail -n 30 | while read -r f; do echo turn >>\"$f\"; done";

impl Race {
    pub fn slow_link(&mut self) {
        self.copyback_over_link();
        self.tree.reset();
        self.rsync_over_link();
    }

    fn copyback_over_link(&mut self) {
        let via = format!("{} {HOST}", self.remote_shell());
        let sandbox = self.sandbox.to_str().unwrap().to_owned();
        let stage = [COPYBACK, "stage", "--via", &via, "--sandbox", &sandbox, "--id"];
        self.cross("link: stage", &[&[&stage[..], &["link"]].concat()]);

        let edits = self.commit_on_host();
        let work = format!("{WORK}; {COMMIT}");
        let exec = [COPYBACK, "exec", "link", "--", "sh", "-c", &work];
        self.cross("link: turn", &[&[COPYBACK, "refresh", "link"], &exec, &[COPYBACK, "restore", "link"]]);
        self.check_turn(&edits);
        self.time(&[COPYBACK, "discard", "link", "--force"]);

        self.clone_into_sandbox();
        let edits = self.commit_on_host();
        self.cross("link: a clone one commit behind", &[&[&stage[..], &["image", "--existing", "reuse"]].concat()]);
        tree::check(&self.sandbox, &edits);
        self.time(&[COPYBACK, "discard", "image", "--force"]);
        fs::remove_dir_all(&self.sandbox).unwrap();
    }

    /// rsync copies `.git` too, since that is its only way to move commits.
    fn rsync_over_link(&mut self) {
        let shell = self.remote_shell();
        let (here, there) = (format!("{}/", self.tree.path.display()), format!("{HOST}:{}/", self.sandbox.display()));
        let send = ["rsync", "-az", "--delete", "-e", &shell, &here, &there];
        self.cross("rsync -z: stage", &[&send]);

        let edits = self.commit_on_host();
        let work = format!("cd '{}'; {WORK}; {COMMIT}", self.sandbox.display());
        let exec = ["sh", "-c", &format!("exec {shell} {HOST} sh -c \"$0\""), &work];
        self.cross("rsync -z: turn", &[&send, &exec, &["rsync", "-az", "--delete", "-e", &shell, &there, &here]]);
        self.check_turn(&edits);
        fs::remove_dir_all(&self.sandbox).unwrap();

        self.clone_into_sandbox();
        let edits = self.commit_on_host();
        self.cross("rsync -z: a clone one commit behind", &[&send]);
        tree::check(&self.sandbox, &edits);
        fs::remove_dir_all(&self.sandbox).unwrap();
    }

    fn link_log(&self) -> PathBuf {
        self.state.with_file_name("link-log")
    }

    fn remote_shell(&self) -> String {
        format!("'{}' {} '{}'", std::env::current_exe().unwrap().display(), slow_pipe::WORD, self.link_log().display())
    }

    /// Runs the commands, and notes what they cost together.
    fn cross(&mut self, row: &str, commands: &[&[&str]]) {
        fs::write(self.link_log(), "").unwrap();
        let seconds = commands.iter().map(|command| self.time(command).seconds).sum();
        let log = fs::read_to_string(self.link_log()).unwrap();
        let bytes: f64 = log.lines().map(|line| line.parse::<f64>().unwrap()).sum();
        self.note(format!("{row}, s"), seconds);
        self.note(format!("{row}, calls"), log.lines().count() as f64);
        self.note(format!("{row}, KB"), bytes / 1000.0);
    }

    fn commit_on_host(&mut self) -> Edits {
        let edits = self.edit_host();
        sh(&self.tree.path, COMMIT);
        edits
    }

    fn clone_into_sandbox(&self) {
        sh(&self.tree.path, &format!("git clone -q --no-hardlinks . '{}'", self.sandbox.display()));
    }

    fn check_turn(&self, host_edits: &Edits) {
        let head = "git rev-parse HEAD; git status --porcelain";
        assert_eq!(sh(&self.tree.path, head), sh(&self.sandbox, head));
        let changed = sh(&self.tree.path, "git diff --name-only --no-renames HEAD~2 HEAD");
        assert!(host_edits.keys().all(|path| changed.lines().any(|line| line == path)), "the host's commit is lost");
    }
}
