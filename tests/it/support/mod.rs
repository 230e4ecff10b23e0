//! A workspace, a sandbox and a state folder in a temp folder, and the real binary, shell and Git to work on them.

pub mod git;
#[cfg(feature = "system-tests")]
pub mod podman;
pub mod recycling;
pub mod runs;
#[cfg(feature = "system-tests")]
pub mod sshd;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use copyback::{CommandTransport, Engine, Reach, StageOptions};
use serde_json::Value;

const HELPERS: &str = include_str!("../../../testdata/helpers.sh");
/// The id that [`World::stage`] gives its run.
pub const RUN: &str = "r1";

/// How the sandbox is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Local,
    /// Through the scripts, behind a pipe.
    Shell,
}

/// Runs a test once for each way, each in a new world.
pub fn both_ways(test: impl Fn(&World)) {
    for way in [Way::Local, Way::Shell] {
        eprintln!("--- {way:?}");
        test(&World::new(way));
    }
}

/// Runs a test once, for behaviour that begins after the sandbox's work has arrived.
pub fn locally(test: impl Fn(&World)) {
    test(&World::new(Way::Local));
}

pub struct World {
    temp: tempfile::TempDir,
    pub way: Way,
    pub host: PathBuf,
    pub sandbox: PathBuf,
    pub state: PathBuf,
}

impl World {
    pub fn new(way: Way) -> Self {
        Self::within(&std::env::temp_dir(), way)
    }

    /// A world in which sandboxes are recycled. That is not so on tmpfs, where many systems keep `/tmp`.
    pub fn on_disk() -> Self {
        Self::within(Path::new("/var/tmp"), Way::Local)
    }

    fn within(folder: &Path, way: Way) -> Self {
        // The space catches a path that is not quoted.
        let temp = tempfile::Builder::new().prefix("copyback test ").tempdir_in(folder).unwrap();
        let top = temp.path().canonicalize().unwrap();
        let world = Self { way, host: top.join("host"), sandbox: top.join("box"), state: top.join("state"), temp };
        fs::create_dir(&world.host).unwrap();
        fs::create_dir(world.path("home")).unwrap();
        world
    }

    /// A path beside the workspace. Snippets know this folder as `$TOP`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.temp.path().canonicalize().unwrap().join(name)
    }

    /// A program in a cleared environment: no Git identity, and the binary under test first on the `PATH`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_copyback")).parent().unwrap();
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.host).stdin(Stdio::null());
        command.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.path("home")).env("COPYBACK_HOME", &self.state).env("TOP", self.path(""));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("LC_ALL", "C");
        command
    }

    /// Runs a snippet, with `testdata/helpers.sh`, and gives its output. It must succeed.
    #[track_caller]
    pub fn sh(&self, folder: &Path, snippet: &str) -> String {
        let output =
            self.command("sh").arg("-c").arg(format!("{HELPERS}\n{snippet}")).current_dir(folder).output().unwrap();
        let ran = Ran::from(output);
        assert_eq!(ran.status, 0, "`{snippet}` failed\n{}\n{}", ran.stdout, ran.stderr);
        ran.stdout.trim_end().into()
    }

    #[track_caller]
    pub fn on_host(&self, snippet: &str) -> String {
        self.sh(&self.host, snippet)
    }

    #[track_caller]
    pub fn in_sandbox(&self, snippet: &str) -> String {
        self.sh(&self.sandbox, snippet)
    }

    /// The binary, started in the workspace.
    pub fn copyback(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_copyback"));
        command.args(args);
        command
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        self.copyback(args).output().unwrap().into()
    }

    /// Runs the binary with `--json`, checks its exit status, and gives the one object that it printed.
    #[track_caller]
    pub fn json(&self, status: i32, args: &[&str]) -> Value {
        let ran = self.cli(&[&["--json"], args].concat());
        assert_eq!(ran.status, status, "copyback {args:?}\n{}\n{}", ran.stdout, ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Stages the workspace as [`RUN`], this world's way.
    #[track_caller]
    pub fn stage(&self, flags: &[&str]) -> Value {
        let via: &[&str] = if self.way == Way::Shell { &["--via", "env"] } else { &[] };
        self.json(0, &[&["stage", "--id", RUN, "--sandbox", self.sandbox.to_str().unwrap()], via, flags].concat())
    }

    /// Restores [`RUN`] in one attempt.
    #[track_caller]
    pub fn restore(&self, status: i32, flags: &[&str]) -> Value {
        self.json(status, &[&["restore", RUN, "--retry-delays", "none"], flags].concat())
    }

    pub fn engine(&self) -> Engine {
        Engine::at(&self.state).unwrap()
    }

    /// The library's form of [`Self::stage`].
    pub fn stage_options(&self) -> StageOptions {
        let reach = Reach::new().path(&self.sandbox);
        let reach = if self.way == Way::Shell { reach.command(CommandTransport::new(["env"])) } else { reach };
        StageOptions::new(&self.host).id(RUN).reach(reach)
    }
}

pub struct Ran {
    /// -1 after a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

/// A report's list of `changes`, `conflicts` or `skipped` as `"path value"`, with the value of `field`.
pub fn rows(list: &Value, field: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {}", row["path"].as_str().unwrap(), row[field].as_str().unwrap()))
        .collect()
}

/// Every path below `top` but `.git` and the sandbox's marker, with its kind, exec bit and content.
pub fn contents(top: &Path) -> BTreeMap<PathBuf, String> {
    let (mut all, mut folders) = (BTreeMap::new(), vec![top.to_path_buf()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, meta) = (entry.path(), entry.metadata().unwrap());
            let description = match () {
                () if entry.file_name() == ".git" || entry.file_name() == ".copyback-sandbox" => continue,
                () if meta.is_symlink() => format!("link {:?}", fs::read_link(&path).unwrap()),
                () if meta.is_file() => {
                    let kind = if meta.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
                    format!("{kind} {}", fs::read(&path).unwrap().escape_ascii())
                }
                () if meta.is_dir() => {
                    folders.push(path.clone());
                    "folder".into()
                }
                () => "special".into(),
            };
            all.insert(path.strip_prefix(top).unwrap().into(), description);
        }
    }
    all
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
