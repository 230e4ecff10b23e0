//! Times the release binary beside rsync, Unison and `git status`. `doc/performance.md` explains the rows.

mod tree;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use clap::Parser;

use tree::{Tree, sh};

const COPYBACK: &str = env!("CARGO_BIN_EXE_copyback");
const FEW: usize = 30;
const MANY: usize = 5000;
const IGNORED: usize = 150_000;

/// Needs git, rsync, unison and GNU time.
#[derive(Parser)]
struct Options {
    /// A Git repository to measure on a clone of [default: a generated tree]
    #[arg(long)]
    tree: Option<PathBuf>,
    /// The size of the generated tree
    #[arg(long, default_value_t = 10_000)]
    files: usize,
    /// Each figure is the median of this many
    #[arg(long, default_value_t = 3)]
    rounds: u64,
    /// Where to work; it needs room for three copies of the tree
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    scratch: PathBuf,
    /// Which of local, pipe, rsync, unison and large to run [default: all]
    only: Vec<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Race {
    tree: Tree,
    sandbox: PathBuf,
    state: PathBuf,
    /// Samples by row, in the order first measured.
    rows: Vec<(String, Vec<f64>)>,
    edits: u64,
}

struct Timed {
    seconds: f64,
    mebibytes: f64,
    output: Output,
}

impl Race {
    fn note(&mut self, row: String, sample: f64) {
        match self.rows.iter_mut().find(|(name, _)| *name == row) {
            Some((_, samples)) => samples.push(sample),
            None => self.rows.push((row, vec![sample])),
        }
    }

    /// Runs a command on a quiet disk, after file times have aged past any racy window.
    fn time(&self, words: &[&str]) -> Timed {
        sh(&self.tree.path, "sync");
        std::thread::sleep(Duration::from_millis(1100));
        let memory = self.state.with_file_name("memory");
        let mut command = Command::new("/usr/bin/time");
        command.args(["-f", "%M", "-o"]).arg(&memory).args(words).current_dir(&self.tree.path);
        command.env("COPYBACK_HOME", &self.state).env("UNISON", &self.state);
        let start = Instant::now();
        let output = command.output().expect("GNU time is needed");
        let seconds = start.elapsed().as_secs_f64();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        let kibibytes: f64 = fs::read_to_string(memory).unwrap().trim().parse().unwrap();
        Timed { seconds, mebibytes: kibibytes / 1024.0, output }
    }

    /// Changes files in the sandbox, times `restore`, and checks the workspace. Gives the changed files' size too.
    fn bring_back(&mut self, changes: usize, meanwhile: impl FnOnce(&Self), restore: &[&str]) -> (Timed, usize) {
        self.edits += 1;
        let expected = self.tree.edit(&self.sandbox, changes, self.edits);
        meanwhile(self);
        let timed = self.time(restore);
        for (path, content) in &expected {
            assert!(fs::read(self.tree.path.join(path)).ok() == *content, "{restore:?} did not restore {path}");
        }
        (timed, expected.values().flatten().map(Vec::len).sum())
    }

    fn copyback(&mut self, way: &str, round: u64) {
        let (id, sandbox) = (format!("{way}{round}"), self.sandbox.to_str().unwrap().to_owned());
        let via: &[&str] = if way == "pipe" { &["--via", "env"] } else { &[] };
        let before = disk_use(&self.state);
        let staged = self.time(&[&[COPYBACK, "stage", "--id", &id, "--sandbox", &sandbox], via].concat());
        self.note(format!("{way}: {}, s", if round == 0 { "first stage" } else { "stage" }), staged.seconds);
        self.note(format!("{way}: stage, peak MiB"), staged.mebibytes);
        self.note(format!("{way}: state folder for one run, MiB"), disk_use(&self.state) - before);

        let restore = [COPYBACK, "restore", &id, "--json", "-vv"];
        let (plain, size) = self.bring_back(FEW, |_| (), &restore);
        let report: serde_json::Value = serde_json::from_slice(&plain.output.stdout).unwrap();
        self.note(format!("{way}: restore {FEW} changes, s"), plain.seconds);
        self.note(format!("{way}: restore, peak MiB"), plain.mebibytes);
        self.note(format!("{way}: restore, ms under the lock"), lock_time(&plain.output));
        let excess = report["bytes_received"].as_f64().unwrap() - size as f64;
        self.note(format!("{way}: restore, KiB received beyond the files"), excess / 1024.0);

        self.edits += 1;
        self.tree.edit(&self.tree.path, FEW, self.edits);
        let refreshed = self.time(&[COPYBACK, "refresh", &id]);
        self.note(format!("{way}: refresh after {FEW} changes, s"), refreshed.seconds);

        let commit = "git add -A && git -c user.name=Bench -c user.email=bench@example.com commit -qm work";
        sh(
            &self.tree.path,
            &format!("{commit} && COPYBACK_HOME='{}' '{COPYBACK}' refresh -q {id}", self.state.display()),
        );
        let commit_both = |race: &Self| {
            sh(&race.sandbox, commit);
            sh(&race.tree.path, &format!("echo host >host-file && {commit}"));
        };
        let (merged, _) = self.bring_back(FEW, commit_both, &restore);
        self.note(format!("{way}: restore with a commit on each side, s"), merged.seconds);

        let litter = |race: &Self| tree::litter(&race.sandbox.join("node_modules"), IGNORED);
        let (littered, _) = self.bring_back(FEW, litter, &restore);
        self.note(format!("{way}: restore beside {IGNORED} ignored files, s"), littered.seconds);

        let (many, _) = self.bring_back(MANY, |_| (), &restore);
        self.note(format!("{way}: restore {MANY} changes, s"), many.seconds);
        self.note(format!("{way}: restore {MANY} changes, ms under the lock"), lock_time(&many.output));
        self.time(&[COPYBACK, "discard", &id, "--force"]);
    }

    fn peer(&mut self, name: &str, round: u64) {
        let (host, sandbox) = (format!("{}/", self.tree.path.display()), format!("{}/", self.sandbox.display()));
        let unison = vec!["unison", &host, &sandbox, "-batch", "-silent", "-ignore", "Path .git"];
        let rsync = |from, to| vec!["rsync", "-a", "--delete", "--exclude=/.git", from, to];
        let [stage, restore, refresh] = match name {
            "rsync" => [vec!["rsync", "-a", &host, &sandbox], rsync(&sandbox, &host), rsync(&host, &sandbox)],
            _ => [unison.clone(), unison.clone(), unison],
        };
        fs::create_dir(&self.sandbox).unwrap();
        let staged = self.time(&stage);
        self.note(format!("{name}: {}, s", if round == 0 { "first stage" } else { "stage" }), staged.seconds);
        let (few, _) = self.bring_back(FEW, |_| (), &restore);
        self.note(format!("{name}: restore {FEW} changes, s"), few.seconds);
        self.edits += 1;
        self.tree.edit(&self.tree.path, FEW, self.edits);
        let refreshed = self.time(&refresh);
        self.note(format!("{name}: refresh after {FEW} changes, s"), refreshed.seconds);
        let (many, _) = self.bring_back(MANY, |_| (), &restore);
        self.note(format!("{name}: restore {MANY} changes, s"), many.seconds);
        fs::remove_dir_all(&self.sandbox).unwrap();
        let _ = fs::remove_dir_all(&self.state);
    }

    /// Moves one 2 GiB file back through a pipe.
    fn large(&mut self) {
        let (empty, sandbox) = (self.state.with_file_name("empty"), self.sandbox.to_str().unwrap().to_owned());
        fs::create_dir_all(&empty).unwrap();
        self.time(&[
            COPYBACK,
            "stage",
            "-C",
            empty.to_str().unwrap(),
            "--id",
            "large",
            "--via",
            "env",
            "--sandbox",
            &sandbox,
        ]);
        sh(&self.sandbox, "head -c 2147483648 /dev/zero >large");
        let restored = self.time(&[COPYBACK, "restore", "large"]);
        assert_eq!(empty.join("large").metadata().unwrap().len(), 2 << 30);
        self.note("pipe: restore one 2 GiB file, s".into(), restored.seconds);
        self.note("pipe: restore one 2 GiB file, peak MiB".into(), restored.mebibytes);
        self.time(&[COPYBACK, "discard", "large"]);
        fs::remove_dir_all(empty).unwrap();
    }
}

fn disk_use(folder: &Path) -> f64 {
    let kibibytes = if folder.exists() { sh(folder, "du -sk . | cut -f1") } else { "0".into() };
    kibibytes.trim().parse::<f64>().unwrap() / 1024.0
}

/// The duration of the span `locked`, from the log.
fn lock_time(output: &Output) -> f64 {
    let log = String::from_utf8_lossy(&output.stderr);
    let time = log.split(":locked: close time.busy=").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    let units = BTreeMap::from([("s", 1000.0), ("ms", 1.0), ("µs", 0.001)]);
    let (number, unit) = time.split_at(time.find(|c: char| c.is_alphabetic()).unwrap());
    number.parse::<f64>().unwrap() * units[unit]
}

fn main() {
    let options = Options::parse();
    let top = tempfile::tempdir_in(&options.scratch).unwrap();
    let tree = Tree::make(top.path().join("host"), options.tree.as_deref(), options.files);
    let (sandbox, state) = (top.path().join("box"), top.path().join("state"));
    let mut race = Race { tree, sandbox, state, rows: Vec::new(), edits: 0 };
    let is_wanted = |name: &&str| options.only.is_empty() || options.only.iter().any(|only| only == name);
    // The first large copy pays for cold caches, whoever makes it.
    sh(top.path(), "cp -R host box; sync; rm -rf box");
    // Contenders take turns, so that a slow minute of the machine falls on all of them.
    for round in 0..options.rounds {
        for name in ["local", "pipe", "rsync", "unison"].into_iter().filter(is_wanted) {
            eprintln!("round {}: {name}", round + 1);
            race.tree.reset();
            let status = race.time(&["git", "status", "--porcelain"]);
            race.note("git status, s".into(), status.seconds);
            if matches!(name, "local" | "pipe") { race.copyback(name, round) } else { race.peer(name, round) }
        }
    }
    if is_wanted(&"large") {
        race.large();
    }
    println!("{} files; median (least to most)", race.tree.files);
    for (name, mut samples) in race.rows {
        samples.sort_by(f64::total_cmp);
        let (last, median) = (samples.len() - 1, samples[samples.len() / 2].midpoint(samples[(samples.len() - 1) / 2]));
        println!("{name:56} {median:9.3}  ({:.3} to {:.3})", samples[0], samples[last]);
    }
}
