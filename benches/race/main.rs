//! Times the release binary beside rsync, Unison and Git. `doc/performance.md` explains the rows.

mod link;
mod race;
mod slow_pipe;
mod steps;
mod tree;
mod whole;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use race::Race;
use tree::{Tree, sh};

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
    /// Which parts to run [default: all]
    only: Vec<Part>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// A whole run in a default sandbox, beside `git worktree`
    Whole,
    /// Each step, with a local folder
    Local,
    /// Each step, behind a pipe
    Pipe,
    /// The same steps by rsync
    Rsync,
    /// The same steps by Unison
    Unison,
    /// A link of 150 ms a call and 10 MB/s, beside `rsync -z`
    Link,
    /// One 2 GiB file
    Large,
}

fn main() {
    if let Some(log) = slow_pipe::log_if_asked() {
        slow_pipe::serve(&log);
    }
    let options = Options::parse();
    let top = tempfile::tempdir_in(&options.scratch).unwrap();
    let tree = Tree::make(top.path().join("host"), options.tree.as_deref(), options.files);
    let mut race = Race::new(tree, top.path().join("box"), top.path().join("state"));
    let parts = if options.only.is_empty() { Part::value_variants() } else { &options.only };
    // The first large copy pays for cold caches, whoever makes it.
    sh(top.path(), "cp -R host box; sync; rm -rf box");
    // Contenders take turns, so that a slow minute of the machine falls on all of them.
    for round in 0..options.rounds {
        for part in parts {
            eprintln!("round {}: {part:?}", round + 1);
            race.tree.reset();
            let status = race.time(&["git", "status", "--porcelain"]);
            race.note("git status, s".into(), status.seconds);
            match part {
                Part::Whole => race.whole_run(),
                Part::Local => race.copyback("local", round),
                Part::Pipe => race.copyback("pipe", round),
                Part::Rsync => race.peer("rsync", round),
                Part::Unison => race.peer("unison", round),
                Part::Link => race.slow_link(),
                Part::Large if round == 0 => race.large(),
                Part::Large => {}
            }
        }
    }
    race.print();
}
