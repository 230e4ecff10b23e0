//! Each step by itself, with the sandbox on this machine: in a folder, or behind a pipe.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Output;

use crate::race::{COMMIT, COPYBACK, FEW, Race, Timed};
use crate::tree::{self, sh};

const MANY: usize = 5000;
const IGNORED: usize = 150_000;

impl Race {
    /// Changes files in the sandbox, times `restore`, and checks the workspace. Gives the changed files' size too.
    fn bring_back(&mut self, changes: usize, meanwhile: impl FnOnce(&Self), restore: &[&str]) -> (Timed, usize) {
        let seed = self.next_seed();
        let expected = self.tree.edit(&self.sandbox, changes, seed);
        meanwhile(self);
        let timed = self.time(restore);
        tree::check(&self.tree.path, &expected);
        (timed, expected.values().flatten().map(Vec::len).sum())
    }

    pub fn copyback(&mut self, way: &str, round: u64) {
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
        let received = report["bytes_received"].as_f64().unwrap();
        self.note(format!("{way}: restore, bytes received per byte changed"), received / size as f64);

        self.edit_host();
        let refreshed = self.time(&[COPYBACK, "refresh", &id]);
        self.note(format!("{way}: refresh after {FEW} changes, s"), refreshed.seconds);

        sh(
            &self.tree.path,
            &format!("{COMMIT} && COPYBACK_HOME='{}' '{COPYBACK}' refresh -q {id}", self.state.display()),
        );
        let commit_both = |race: &Self| {
            sh(&race.sandbox, COMMIT);
            sh(&race.tree.path, &format!("echo host >host-file && {COMMIT}"));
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

    pub fn peer(&mut self, name: &str, round: u64) {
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
        self.edit_host();
        let refreshed = self.time(&refresh);
        self.note(format!("{name}: refresh after {FEW} changes, s"), refreshed.seconds);
        let (many, _) = self.bring_back(MANY, |_| (), &restore);
        self.note(format!("{name}: restore {MANY} changes, s"), many.seconds);
        fs::remove_dir_all(&self.sandbox).unwrap();
        let _ = fs::remove_dir_all(&self.state);
    }

    /// Moves one 2 GiB file back through a pipe.
    pub fn large(&mut self) {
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
