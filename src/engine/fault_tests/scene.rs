//! A staged run with work on both sides, which can be put back as it was any number of times.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::disk::sim::Simulator;
use crate::{Engine, Reach, Report, RestoreOptions, Result, Run, StageOptions};

const HELPERS: &str = include_str!("../../../testdata/helpers.sh");

/// Prints the workspace's paths with their modes and contents.
const FILES: &str = "
    find . -name .git -prune -o -type d -print -o -type l -print -o -perm -100 -print | sort
    find . -name .git -prune -o -type f -exec cksum {} + -o -type l -exec readlink {} + | sort";

/// Prints each repository's refs, index and litter. A merge commit's id depends on the time, so it is left out.
const REPOSITORIES: &str = "
    for git in $(find . -name .git -prune | sort); do
        cat $git/HEAD
        git --git-dir=$git for-each-ref --format='%(refname) %(tree) %(parent)' refs/heads refs/tags refs/copyback/imported
        git --git-dir=$git ls-files --stage
        find $git -name '*.lock' -o -name '*.tmp' -o -name 'copyback*' -type f -o -name 'copyback-txn*'
        find $git/refs -type f -empty
        git --git-dir=$git rev-list --all --objects --quiet
    done";

pub(super) struct Scene {
    top: TempDir,
    pub(super) runtime: Runtime,
}

impl Scene {
    /// Runs `before` on the host, stages it, and then runs `sandbox` and `host`.
    pub(super) fn new(before: &str, sandbox: &str, host: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let scene = Self { top: crate::disk::sim::folder(), runtime };
        scene.sh("", &format!("mkdir -p live/host; cd live/host; {before}"));
        let options = StageOptions::new(scene.path("host")).id("r1").reach(Reach::new().path(scene.path("box")));
        scene.runtime.block_on(scene.engine(None).stage(options)).unwrap();
        scene.sh("live/box", sandbox);
        scene.sh("live/host", host);
        scene.sh("", "cp -Rp live template");
        scene
    }

    pub(super) fn reset(&self) {
        self.sh("", "rm -rf live; cp -Rp template live");
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.top.path().canonicalize().unwrap().join("live").join(name)
    }

    #[track_caller]
    pub(super) fn sh(&self, folder: &str, snippet: &str) -> String {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{HELPERS}\n{snippet}")).current_dir(self.top.path().join(folder));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.top.path());
        let output = command.env("GIT_CONFIG_NOSYSTEM", "1").env("LC_ALL", "C").output().unwrap();
        assert!(output.status.success(), "{snippet}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(super) fn files(&self) -> String {
        self.sh("live/host", FILES)
    }

    /// The files, refs and indexes.
    pub(super) fn workspace(&self) -> String {
        self.sh("live/host", &[FILES, REPOSITORIES].concat())
    }

    /// An engine on the simulator, or on the real disk.
    pub(super) fn engine(&self, simulator: Option<&Simulator>) -> Engine {
        let mut engine = Engine::at(self.path("state")).unwrap();
        engine.store.disk = simulator.map(Simulator::disk).unwrap_or_default();
        engine
    }

    pub(super) fn run(&self, simulator: Option<&Simulator>) -> Run {
        self.engine(simulator).run("r1").unwrap()
    }

    pub(super) fn restore(&self, simulator: Option<&Simulator>) -> Result<Report> {
        self.runtime.block_on(self.run(simulator).restore(one_attempt()))
    }
}

pub(super) fn one_attempt() -> RestoreOptions {
    RestoreOptions::new().retry_delays([])
}
