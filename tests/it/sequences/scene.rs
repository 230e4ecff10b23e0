//! The world of one sequence: a repository, its runs, and the transcript of what was done to them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use copyback::{Reason, Report};
use serde_json::Value;

use super::ledger::Ledger;
use super::steps::Run;
use crate::support::{Ran, World};

/// The workspace's folder for an apply that has not ended.
pub const JOURNAL: &str = ".copyback-txn";
pub const JOURNAL_IN_GIT: &str = ".git/copyback-txn";
/// The file in the shared sandbox's folder that is not ours. Not even `--force` may touch it.
const BYSTANDER: &str = "shared/notes.private";
const SIGKILL: i32 = 9;

pub struct Scene {
    pub world: World,
    pub ledger: Ledger,
    /// The token of each run's last `begin`.
    pub tokens: BTreeMap<Run, String>,
    /// What `status` said after the last step.
    reports: Vec<Report>,
    transcript: Vec<String>,
}

pub struct Outcome {
    pub is_success: bool,
    /// What the command printed; `null` if it was killed.
    pub json: Value,
}

impl Outcome {
    pub fn text(&self, field: &str) -> &str {
        self.json[field].as_str().unwrap_or_default()
    }
}

impl Scene {
    pub fn new() -> Self {
        let world = World::on_disk();
        fs::write(world.path("work.sh"), include_str!("work.sh")).unwrap();
        fs::write(world.path("link.sh"), include_str!("link.sh")).unwrap();
        fs::create_dir(world.path("shared")).unwrap();
        world.touch(BYSTANDER);
        world.on_host(
            "fill file1 file2; echo '*.private' >.gitignore; repo; commit second
            git config --global user.name Test; git config --global user.email test@example.com
            git config --global core.editor true; git config --global maintenance.auto false",
        );
        Self { world, ledger: Ledger::default(), tokens: BTreeMap::new(), reports: Vec::new(), transcript: Vec::new() }
    }

    pub fn note(&mut self, line: String) {
        self.transcript.push(line);
    }

    pub fn transcript(&self) -> String {
        self.transcript.join("\n")
    }

    /// Runs a snippet of `work.sh` in the workspace. It must succeed.
    pub fn host(&mut self, snippet: &str) {
        self.work_in(&self.world.host.clone(), snippet);
    }

    pub fn work_in(&mut self, folder: &Path, snippet: &str) {
        self.note(format!("    $ {snippet}"));
        self.output_of(folder, snippet);
    }

    pub fn output_of(&self, folder: &Path, snippet: &str) -> String {
        let mut shell = self.world.command("sh");
        let ran = Ran::from(shell.arg(self.world.path("work.sh")).arg(snippet).current_dir(folder).output().unwrap());
        assert_eq!(ran.status, 0, "`{snippet}` failed\n{}\n{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// Runs `copyback` with these shell words.
    pub fn call(&mut self, arguments: &str) -> Outcome {
        let child = self.start(arguments);
        self.finish(child)
    }

    /// Starts it. Its output goes to files, and the child's pipe stays open for as long as any descendant lives.
    pub fn start(&mut self, arguments: &str) -> Child {
        self.note(format!("    $ copyback {arguments}"));
        let line = format!(r#"exec copyback --json {arguments} 5>&1 >"$TOP/stdout" 2>"$TOP/stderr""#);
        self.world.command("sh").args(["-c", &line]).stdout(Stdio::piped()).spawn().unwrap()
    }

    pub fn finish(&mut self, mut child: Child) -> Outcome {
        let status = child.wait().unwrap();
        if status.signal() == Some(SIGKILL) {
            self.note(format!("      killed{}", if self.has_journal() { " in an apply" } else { "" }));
            return Outcome { is_success: false, json: Value::Null };
        }
        let errors = self.world.lines("stderr").join("\n");
        let printed = serde_json::from_str(&self.world.lines("stdout").concat());
        let json = printed.unwrap_or_else(|_| panic!("no JSON, {status}\n{errors}"));
        let outcome = Outcome { is_success: status.success(), json };
        let [state, reason, message] = ["state", "reason", "message"].map(|field| outcome.text(field));
        self.note(format!("      {status} {state} {reason} {message}"));
        assert!(!errors.contains("panicked"), "{errors}");
        let names_unchanged_path = message.contains("matches none of the changes");
        assert!(names_unchanged_path || !matches!(outcome.text("code"), "usage" | "bad_record"), "{message}");
        self.finish_merge(&outcome);
        outcome
    }

    /// Types the command that a restore prints after `markers`.
    fn finish_merge(&mut self, outcome: &Outcome) {
        if outcome.text("state") != "restored" || !outcome.is_success || outcome.json["dry_run"] == true {
            return;
        }
        for warning in outcome.json["warnings"].as_array().unwrap() {
            if let Some((_, command)) = warning["message"].as_str().unwrap().split_once("finish the merge with: ") {
                self.host(&format!("{command} || true"));
            }
        }
    }

    /// Reads what was written since the last time, and where the runs stand.
    pub fn catch_up(&mut self) {
        self.ledger.read(&self.world.lines("written"));
        let listed = self.world.json(0, &["status"]);
        assert_eq!(listed["errors"], serde_json::json!([]));
        self.reports = serde_json::from_value(listed["runs"].clone()).unwrap();
        assert!(self.world.path(BYSTANDER).exists(), "{BYSTANDER}, which is not ours, is gone");
    }

    pub fn report(&self, run: Run) -> Option<&Report> {
        self.reports.iter().find(|report| report.run == run.to_string())
    }

    pub fn is_in_conflict(&self, run: Run) -> bool {
        self.report(run).is_some_and(|report| report.reason == Some(Reason::Conflict))
    }

    pub fn sandbox(&self, run: Run) -> PathBuf {
        match run {
            Run::Local => self.world.state.join(format!("sandboxes/{run}")),
            Run::Remote | Run::Shared => self.world.path(&run.to_string()),
        }
    }

    pub fn has_journal(&self) -> bool {
        [JOURNAL, JOURNAL_IN_GIT].iter().any(|name| self.world.host.join(name).exists())
    }

    pub fn has_git_locks(&self) -> bool {
        ["index", "HEAD", "refs/heads/main"]
            .iter()
            .any(|name| self.world.host.join(format!(".git/{name}.lock")).symlink_metadata().is_ok())
    }
}
