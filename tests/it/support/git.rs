//! Shorthand for tests in which both sides use Git.

use serde_json::Value;

use super::{World, rows};

/// Makes a repository of `a`, `b` and `d/c` with two commits, so that the last one can be amended.
pub const PROJECT: &str = "fill a b d/c; repo; commit second";

impl World {
    /// Sets the host up, stages it, and lets both sides work.
    #[track_caller]
    pub fn diverge(&self, setup: &str, host: &str, sandbox: &str) {
        self.on_host(setup);
        self.stage(&[]);
        self.on_host(host);
        self.in_sandbox(sandbox);
    }

    /// Checks that a restore is held for exactly these conflicts, and that it changed nothing.
    #[track_caller]
    pub fn assert_held(&self, conflicts: &[&str]) {
        let refs = "test ! -e .git || git for-each-ref refs/heads refs/tags";
        let state = || (super::contents(&self.host), self.on_host(refs));
        let before = state();
        assert_eq!(rows(&self.restore(14, &[])["conflicts"], "kind"), conflicts);
        assert_eq!(state(), before);
    }

    /// Replays a held run under a conflict policy.
    #[track_caller]
    pub fn repair_with(&self, policy: &str) -> Value {
        self.json(0, &["repair", super::RUN, "--on-conflict", policy])
    }

    /// Checks that the host has the sandbox's files, commit, branch and status.
    #[track_caller]
    pub fn assert_followed(&self) {
        let state = "git rev-parse HEAD --symbolic-full-name HEAD; git status --porcelain";
        assert_eq!(self.on_host(state), self.in_sandbox(state));
        assert_eq!(super::contents(&self.host), super::contents(&self.sandbox));
        self.on_host("git fsck --no-dangling");
    }
}

/// The kinds of a report's warnings.
pub fn warnings(report: &Value) -> Vec<&str> {
    report["warnings"].as_array().unwrap().iter().map(|warning| warning["kind"].as_str().unwrap()).collect()
}

/// A report's refs as `"name action"`.
pub fn ref_rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| format!("{} {}", row["name"].as_str().unwrap(), row["action"].as_str().unwrap());
    report["refs"].as_array().unwrap().iter().map(row).collect()
}

/// Whether the Git on the `PATH` takes this flag of `git init`. If not, the test's output says so.
pub fn git_supports(flag: &str) -> bool {
    let w = World::new(super::Way::Local);
    let is_supported = w.command("git").args(["init", "-q", flag]).output().unwrap().status.success();
    if !is_supported {
        // Written past the test harness, which shows nothing of a test that passes.
        let note = format!("note: this Git lacks `{flag}`, so that format is not tested\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    is_supported
}

pub const REFTABLE: &str = "--ref-format=reftable";

/// The flags of `git init` for each way in which the Git on the `PATH` can store refs.
pub fn ref_formats() -> Vec<&'static str> {
    ["", REFTABLE].into_iter().filter(|flag| flag.is_empty() || git_supports(flag)).collect()
}
