use std::io::Write;
use std::process::Command;

use bstr::ByteSlice;
use fastrand::Rng;
use imara_diff::Token;

use super::budget::Budget;
use super::diff::Differ;
use super::{Merged, Overlap, is_binary, merge};

/// Base, host and sandbox.
type Case = [Vec<u8>; 3];

/// `COPYBACK_SEEDS` multiplies the number of cases.
pub(in crate::merge) fn seed_factor() -> usize {
    std::env::var("COPYBACK_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}

/// A scratch repository that no configuration of the user's reaches.
pub(in crate::merge) struct Git(tempfile::TempDir);

impl Git {
    /// Makes the branch `base`, and `host` and `sandbox` on top of it, each with exactly the given files.
    pub(in crate::merge) fn with_trees(trees: [Vec<(String, &[u8])>; 3]) -> Self {
        let git = Self(tempfile::tempdir().unwrap());
        let mut stream = Vec::new();
        for (branch, files) in ["base", "host", "sandbox"].into_iter().zip(trees) {
            let parent = if branch == "base" { "" } else { "from refs/heads/base\n" };
            write!(stream, "commit refs/heads/{branch}\ncommitter T <t@example.com> 0 +0000\ndata 0\n").unwrap();
            writeln!(stream, "{parent}deleteall").unwrap();
            for (path, bytes) in files {
                writeln!(stream, "M 100644 inline {path}\ndata {}", bytes.len()).unwrap();
                stream.extend_from_slice(bytes);
                stream.push(b'\n');
            }
        }
        git.run("init --quiet --template=", b"");
        git.run("-c core.compression=0 -c fastimport.unpackLimit=0 fast-import --quiet --depth=0", &stream);
        git
    }

    pub(in crate::merge) fn run(&self, arguments: &str, input: &[u8]) -> Vec<u8> {
        self.try_run(arguments, input).unwrap_or_else(|| panic!("git {arguments} crashed"))
    }

    /// `None` if Git dies of a signal, as it does when one of its own assertions fails.
    pub(in crate::merge) fn try_run(&self, arguments: &str, input: &[u8]) -> Option<Vec<u8>> {
        let input_path = self.0.path().join("input");
        std::fs::write(&input_path, input).unwrap();
        let output = Command::new("git")
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1")])
            .stdin(std::fs::File::open(input_path).unwrap())
            .output()
            .unwrap();
        // A merge with conflicts exits with 1.
        assert!(matches!(output.status.code()?, 0 | 1), "git {arguments}: {}", output.stderr.as_bstr());
        Some(output.stdout)
    }

    /// The merged bytes of the files named `0..count`, and whether each is in conflict.
    fn merge(&self, count: usize, overlap: Overlap) -> Vec<(Vec<u8>, bool)> {
        let (option, attributes) = match overlap {
            Overlap::Mark => ("", ""),
            Overlap::Host => ("-Xours ", ""),
            Overlap::Sandbox => ("-Xtheirs ", ""),
            Overlap::Union => ("", "* merge=union\n"),
        };
        std::fs::write(self.0.path().join(".gitattributes"), attributes).unwrap();
        let report = self.run(&format!("merge-tree --write-tree --name-only --no-messages {option}host sandbox"), b"");
        let report: Vec<&str> = report.to_str().unwrap().lines().collect();
        let requests: String = (0..count).map(|file| format!("{}:{file}\n", report[0])).collect();
        let blobs = self.run("cat-file --batch=%(objectsize)", requests.as_bytes());
        let mut rest = blobs.as_slice();
        let next = |file: usize| {
            let (size, tail) = rest.split_once_str("\n").unwrap();
            let (bytes, tail) = tail.split_at(size.to_str().unwrap().parse().unwrap());
            rest = &tail[1..];
            (bytes.to_vec(), report.contains(&file.to_string().as_str()))
        };
        (0..count).map(next).collect()
    }
}

fn assert_agrees_with_git(cases: &[Case], overlaps: &[Overlap]) {
    let tree = |side: usize| cases.iter().enumerate().map(|(at, case)| (at.to_string(), &case[side][..])).collect();
    let git = Git::with_trees([0, 1, 2].map(tree));
    for &overlap in overlaps {
        for (at, (bytes, conflicted)) in git.merge(cases.len(), overlap).into_iter().enumerate() {
            let [base, host, sandbox] = &cases[at];
            let merged = merge(base, host, sandbox, overlap);
            assert_eq!(merged.bytes.as_bstr(), bytes.as_bstr(), "case {at} with {overlap:?}");
            if overlap == Overlap::Mark {
                assert_eq!(merged.overlaps > 0, conflicted, "case {at}");
                assert_eq!(merged.overlaps, bytes.find_iter("<<<<<<< host").count(), "case {at}");
            }
        }
    }
}

/// Makes up to `edits` edits: new lines, lines from elsewhere in the text, deletions and moves.
fn edited(rng: &mut Rng, base: &[Vec<u8>], edits: usize) -> Vec<Vec<u8>> {
    let mut lines = base.to_vec();
    for _ in 0..rng.usize(..=edits) {
        let start = rng.usize(..=lines.len());
        let span = if rng.u8(..8) == 0 { 16 } else { 3 };
        let cut: Vec<_> = lines.drain(start..lines.len().min(start + rng.usize(..span))).collect();
        let from = rng.usize(..=base.len());
        let copied = &base[from..base.len().min(from + rng.usize(..span))];
        let mut reworded = |line: &Vec<u8>| match rng.u8(..8) {
            0 => line.clone(),
            _ => [format!("{} ", rng.u8(..)).as_bytes(), line].concat(),
        };
        let reworded = copied.iter().map(&mut reworded).collect();
        let (at, inserted) = match rng.u8(..5) {
            0 => (rng.usize(..=lines.len()), cut),
            1 | 2 => (start, copied.to_vec()),
            _ => (start, reworded),
        };
        lines.splice(at..at, inserted);
    }
    lines
}

fn diverged(rng: &mut Rng, base: &[Vec<u8>], edits: usize) -> Case {
    let shared = if rng.u8(..3) == 0 { edited(rng, base, edits) } else { base.to_vec() };
    [base.to_vec(), edited(rng, &shared, edits), edited(rng, &shared, edits)].map(|lines| {
        let mut bytes = lines.concat();
        if rng.u8(..8) == 0 {
            bytes.pop();
        }
        bytes
    })
}

fn repetitive(rng: &mut Rng, lines: usize, edits: usize) -> Case {
    let kinds = rng.choice([1, 2, 3, 5, 12, 60]).unwrap();
    let crlf_share = rng.choice([0, 0, 7, 10]).unwrap();
    let length = rng.usize(..=lines);
    let line = |_| format!("{}{}", rng.u8(..kinds), if rng.u8(..10) < crlf_share { "\r\n" } else { "\n" }).into_bytes();
    let base: Vec<_> = (0..length).map(line).collect();
    diverged(rng, &base, edits)
}

const EVERY_OVERLAP: [Overlap; 4] = [Overlap::Mark, Overlap::Host, Overlap::Sandbox, Overlap::Union];

#[test]
fn agrees_with_git_on_repetitive_text() {
    let mut rng = Rng::with_seed(1);
    let cases: Vec<_> =
        (0..500 * seed_factor()).map(|at| repetitive(&mut rng, [4, 30, 400][at % 3], 2 + at % 7)).collect();
    assert_agrees_with_git(&cases, &EVERY_OVERLAP);
}

#[test]
fn agrees_with_git_on_source_code() {
    let mut rng = Rng::with_seed(2);
    let source: Vec<_> = include_bytes!("myers/bisect.rs").lines_with_terminator().map(<[u8]>::to_vec).collect();
    let cases: Vec<_> = (0..100 * seed_factor()).map(|_| diverged(&mut rng, &source, 8)).collect();
    assert_agrees_with_git(&cases, &EVERY_OVERLAP);
}

#[test]
fn agrees_with_git_where_the_shortest_diff_is_too_costly() {
    let mut rng = Rng::with_seed(3);
    let mut case = |(lines, edits)| {
        let base: Vec<_> = (0..lines).map(|_| vec![rng.u8(b'a'..b'e'), b'\n']).collect();
        diverged(&mut rng, &base, edits)
    };
    let cases = [(3000, 1500), (3000, 1500), (40_000, 900)].map(&mut case);
    assert_agrees_with_git(&cases, &[Overlap::Mark]);
}

#[test]
fn counts_overlaps_however_they_are_decided() {
    let expected = ["<<<<<<< host\r\nh\r\n=======\r\ns\r\n>>>>>>> sandbox\r\n", "h", "s", "h\r\ns"];
    for (overlap, tail) in EVERY_OVERLAP.into_iter().zip(expected) {
        let merged = merge(b"\xff\r\nb", b"\xff\r\nh", b"\xff\r\ns", overlap);
        assert_eq!(merged, Merged { bytes: [b"\xff\r\n", tail.as_bytes()].concat(), overlaps: 1 });
    }
}

#[test]
fn a_diff_is_correct_wherever_its_budget_ends() {
    let mut rng = Rng::with_seed(4);
    for steps in 0..1500 {
        let kinds = rng.u32(1..20);
        let [old, new] = [(); 2].map(|()| (0..rng.usize(..150)).map(|_| Token(rng.u32(..kinds))).collect::<Vec<_>>());
        let mut patched = old.clone();
        for hunk in Differ::new(kinds as usize, || Budget::of_steps(steps)).diff(&old, &new).into_iter().rev() {
            patched.splice(hunk.old, new[hunk.new].iter().copied());
        }
        assert_eq!(patched, new, "{steps} steps");
    }
}

#[test]
fn only_an_early_nul_makes_a_file_binary() {
    let with_nul_at = |at| [vec![b'x'; at], vec![0]].concat();
    assert!(is_binary(&with_nul_at(7999)));
    assert!(!is_binary(&with_nul_at(8000)));
    assert!(!is_binary(b""));
}
