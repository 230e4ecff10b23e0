//! Timing commands, and keeping the samples.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use crate::tree::{Edits, Tree, sh};

pub const COPYBACK: &str = env!("CARGO_BIN_EXE_copyback");
/// How many files a usual turn changes.
pub const FEW: usize = 30;
pub const COMMIT: &str = "git add -A && git -c user.name=Bench -c user.email=bench@example.com commit -qm work";

pub struct Race {
    pub tree: Tree,
    pub sandbox: PathBuf,
    pub state: PathBuf,
    /// Samples by row, in the order first measured.
    rows: Vec<(String, Vec<f64>)>,
    edits: u64,
}

pub struct Timed {
    pub seconds: f64,
    pub mebibytes: f64,
    pub output: Output,
}

impl Race {
    pub fn new(tree: Tree, sandbox: PathBuf, state: PathBuf) -> Self {
        Self { tree, sandbox, state, rows: Vec::new(), edits: 0 }
    }

    /// A seed that no earlier edit had.
    pub fn next_seed(&mut self) -> u64 {
        self.edits += 1;
        self.edits
    }

    /// Changes a few of the workspace's files, and gives what they now hold.
    pub fn edit_host(&mut self) -> Edits {
        let seed = self.next_seed();
        self.tree.edit(&self.tree.path, FEW, seed)
    }

    pub fn note(&mut self, row: String, sample: f64) {
        match self.rows.iter_mut().find(|(name, _)| *name == row) {
            Some((_, samples)) => samples.push(sample),
            None => self.rows.push((row, vec![sample])),
        }
    }

    /// Runs a command on a quiet disk, after file times have aged past any racy window.
    pub fn time(&self, words: &[&str]) -> Timed {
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

    pub fn print(self) {
        println!("{} files; median (least to most)", self.tree.files);
        for (name, mut samples) in self.rows {
            samples.sort_by(f64::total_cmp);
            let last = samples.len() - 1;
            let median = samples[samples.len() / 2].midpoint(samples[last / 2]);
            println!("{name:56} {median:9.3}  ({:.3} to {:.3})", samples[0], samples[last]);
        }
    }
}
