//! The commands. Help, completions and the man page all come from these definitions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand};
use copyback::{Limit, Side, State, WorkSource};

use crate::flags::{
    Config, Contact, Destination, Download, Restoring, Retrying, Staging, Variables, duration, limit, named, take,
};
use crate::schema::Document;

/// Run a program on a copy of a folder, then merge its files and commits back.
#[derive(Debug, Parser)]
#[command(
    name = "copyback",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  copyback run -- my-agent 'fix the build'     work on a copy of this folder, then merge it back
  copyback run --ssh build-box -- make fmt     the same, on another machine
  copyback status                              list the runs
  copyback diff k3x                            see what the run k3x9q2 would bring back
  copyback repair k3x --on-conflict markers    clear its hold

RUN is a run's id or a unique prefix of it. Leave it out where only one run of this workspace fits.
State lives in $COPYBACK_HOME, by default ~/.local/state/copyback."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The workspace [default: .]
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "General")]
    pub(crate) workspace: Option<PathBuf>,
    /// Print exactly one JSON object on standard output, on failure too
    #[arg(long, global = true, help_heading = "General")]
    pub(crate) json: bool,
    /// Print only errors, warnings and what was asked for
    #[arg(short, long, global = true, help_heading = "General")]
    pub(crate) quiet: bool,
    /// List every path, and log more; repeat for still more. RUST_LOG overrides the logging
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "General")]
    pub(crate) verbose: u8,
}

/// One run, and maybe a new way to its sandbox.
#[derive(Debug, Args)]
pub(crate) struct Target {
    /// The run's id, or a unique prefix of it
    pub(crate) run: Option<String>,
    #[command(flatten)]
    pub(crate) contact: Contact,
}

#[derive(Debug, Args)]
#[command(next_help_heading = None::<&str>)]
pub(crate) struct Program {
    /// Stop the command after this long, such as 90s or 30m
    #[arg(long, value_name = "T", value_parser = duration)]
    pub(crate) timeout: Option<Duration>,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub(crate) words: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct Replay {
    #[command(flatten)]
    pub(crate) target: Target,
    #[command(flatten)]
    pub(crate) destination: Destination,
    #[command(flatten)]
    pub(crate) restoring: Restoring,
    #[command(flatten)]
    pub(crate) download: Download,
    #[command(flatten)]
    pub(crate) config: Config,
}

#[derive(Debug, Args)]
pub(crate) struct WholeRun {
    /// Keep the sandbox for another turn
    #[arg(long)]
    pub(crate) keep: bool,
    #[command(flatten)]
    pub(crate) program: Program,
    #[command(flatten)]
    pub(crate) staging: Staging,
    #[command(flatten)]
    pub(crate) destination: Destination,
    #[command(flatten)]
    pub(crate) restoring: Restoring,
    #[command(flatten)]
    pub(crate) download: Download,
    #[command(flatten)]
    pub(crate) config: Config,
}

#[derive(Debug, Args)]
pub(crate) struct Refresh {
    /// Start a new generation from a clean copy
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Go ahead even if that drops unrestored work
    #[arg(long)]
    pub(crate) force: bool,
    /// How long the whole refresh may take
    #[arg(long, value_name = "T", value_parser = duration)]
    pub(crate) deadline: Option<Duration>,
    /// Append events to FILE, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub(crate) events: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) variables: Variables,
    #[command(flatten)]
    pub(crate) retrying: Retrying,
    #[command(flatten)]
    pub(crate) target: Target,
}

/// A choice of a result's paths.
#[derive(Debug, Args)]
#[command(next_help_heading = None::<&str>)]
pub(crate) struct Part {
    /// Leave a path out; its change stays unrestored
    #[arg(long, value_name = "PATH")]
    pub(crate) skip: Vec<PathBuf>,
    /// Only these files and folders
    #[arg(last = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

const STATES: &[&str] = &[
    "staging",
    "staged",
    "running",
    "restoring",
    "restored",
    "review",
    "held",
    "waiting",
    "escalated",
    "undone",
    "resolved",
];

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Stage, run a command in the sandbox, and restore its work
    #[command(after_help = "\
Examples:
  copyback run -- sh -c 'cargo fmt && git commit -am Format'
  copyback run --isolate --copy-in node_modules --copy-in .env -- npm test
  copyback run --via 'docker exec -i box' --exec-via 'docker exec -it box' -- my-agent

It exits with the command's status, or with 125 if staging or restoring failed.
Without --isolate, --via or --ssh the sandbox is only a copy on this machine, and no security boundary.")]
    Run(WholeRun),
    /// Record the baseline, fill the sandbox, and print the run's id
    #[command(
        after_help = "Example:\n  run=$(copyback stage -C project --via 'kubectl exec -i pod --' --sandbox /work)\n\nThe restoring flags become the run's defaults for every later restore.",
        mut_arg("dry_run", |flag| flag.hide(true))
    )]
    Stage {
        #[command(flatten)]
        staging: Staging,
        #[command(flatten)]
        destination: Destination,
        #[command(flatten)]
        restoring: Restoring,
        #[command(flatten)]
        config: Config,
    },
    /// Run a command in the sandbox, and record how it stopped
    #[command(after_help = "Example:\n  copyback exec k3x --timeout 30m -- my-agent 'add tests'")]
    Exec {
        #[command(flatten)]
        variables: Variables,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        program: Program,
    },
    /// End the last command's process group, and record its verified stop
    Stop(Target),
    /// Start a turn whose process you run yourself, and print its token
    #[command(
        after_help = "Example:\n  token=$(copyback begin k3x); docker exec box my-agent; copyback stopped k3x $token --exit $?"
    )]
    Begin(Target),
    /// Report that the process of `begin` has ended
    Stopped {
        /// The run's id, or a unique prefix of it
        run: String,
        /// What `begin` printed
        token: String,
        /// The process's exit status
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        exit: i32,
    },
    /// Merge the sandbox's work into the workspace; a later call takes only newer work
    #[command(
        after_help = "Examples:\n  copyback restore k3x --on-conflict markers\n  copyback restore k3x --archive work.tar.gz --archive-complete --bundle work.bundle"
    )]
    Restore {
        #[command(flatten)]
        replay: Replay,
        #[command(flatten)]
        part: Part,
    },
    /// Show what a restore would do, as a patch that `git apply` takes
    Diff {
        /// Show only how many lines change in each file
        #[arg(long)]
        stat: bool,
        #[command(flatten)]
        replay: Replay,
        /// Another run of the same workspace: show how its result differs from that of RUN
        #[arg(help_heading = None::<&str>)]
        other: Option<String>,
        #[command(flatten)]
        part: Part,
    },
    /// List the sandbox's new commits
    Log {
        /// Show what each commit changes
        #[arg(short, long)]
        patch: bool,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        download: Download,
    },
    /// List the runs, or explain one with its history
    #[command(after_help = "Example:\n  copyback status --here --state held --state review --limit 10")]
    Status {
        /// The run's id, or a unique prefix of it
        #[arg(conflicts_with_all = ["here", "state", "limit"])]
        run: Option<String>,
        /// Only the runs of this workspace
        #[arg(long)]
        here: bool,
        /// Only the runs in this state; repeat it for several
        #[arg(long, value_name = "STATE", value_parser = named::<State>(STATES), value_delimiter = ',')]
        state: Vec<State>,
        /// Only the newest N
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Apply exactly the result that waits for review
    #[command(after_help = "Examples:\n  copyback accept k3x -- src doc\n  copyback accept k3x --skip Cargo.lock")]
    Accept {
        #[command(flatten)]
        replay: Replay,
        #[command(flatten)]
        part: Part,
    },
    /// Replay a held run from its saved result, or else from its sandbox
    #[command(after_help = "\
Examples:
  copyback repair k3x --on-conflict markers
  copyback repair k3x --take host:Cargo.lock --take sandbox:src --skip big.log
  copyback repair k3x --resolved 'merged by hand'")]
    Repair {
        /// Let one side win the conflicts at or below a path
        #[arg(long, value_name = "host:PATH|sandbox:PATH", value_parser = take)]
        take: Vec<(Side, PathBuf)>,
        /// Leave a path out; its change stays unrestored
        #[arg(long, value_name = "PATH")]
        skip: Vec<PathBuf>,
        /// Where to take the work from
        #[arg(long, value_parser = named::<WorkSource>(&["saved", "sandbox"]))]
        from: Option<WorkSource>,
        /// Write nothing, and record that the work was merged by hand
        #[arg(long, value_name = "NOTE", conflicts_with_all = ["take", "skip", "from", "dry_run", "on_conflict", "branch", "message", "history", "review", "archive", "bundle"])]
        resolved: Option<String>,
        #[command(flatten)]
        replay: Replay,
    },
    /// Reverse the last restore, as a merge: later edits stay
    Undo {
        /// The run's id, or a unique prefix of it
        run: Option<String>,
    },
    /// Reopen a run that is in review, or hand its conflict back to the sandbox
    Revise {
        #[command(flatten)]
        retrying: Retrying,
        #[command(flatten)]
        target: Target,
    },
    /// Bring the sandbox up to date with the workspace, for another turn
    Refresh(Refresh),
    /// Vouch for this workspace's copyback.toml as it is now, so that `run` and `stage` take its settings
    #[command(after_help = "\
Example of a copyback.toml, whose keys are the flags of `copyback stage`:
  copy-in = [\".env\", \"node_modules\"]
  on-conflict = \"markers\"
  [profile.careful]
  review = true

It can run commands on this machine, so read it first. If it is gone, this command forgets it.")]
    Trust,
    /// Roll back interrupted restores, and retry stranded runs once
    Recover {
        /// Only the runs of this workspace
        #[arg(long)]
        here: bool,
        #[command(flatten)]
        restoring: Restoring,
    },
    /// Drop runs, with their sandboxes and their saved data
    Discard {
        /// Drop only this copy of a run that FILE holds, and leave its sandbox to whoever imported it
        #[arg(long, value_name = "FILE", conflicts_with = "force")]
        exported: Option<PathBuf>,
        /// Go ahead even if that drops unrestored work
        #[arg(long)]
        force: bool,
        /// Each run's id, or a unique prefix of it
        #[arg(value_name = "RUN")]
        runs: Vec<String>,
        #[command(flatten)]
        contact: Contact,
    },
    /// Write a run to one file, for another state folder or machine to import
    #[command(
        after_help = "Example:\n  copyback export k3x9q2 run.copyback\n\nThe file holds source code and commands, and not the sandbox."
    )]
    Export {
        /// The run's id, or a unique prefix of it
        run: String,
        /// The file to write; only an earlier export is replaced
        file: PathBuf,
    },
    /// Add an exported run, and print the commands that it holds
    #[command(
        after_help = "Example:\n  copyback import run.copyback -C clone\n\nWithout -C, the workspace is this folder if it is the run's project, and else the one that it was staged from."
    )]
    Import {
        /// What `export` wrote
        file: PathBuf,
        /// Change a limit on the file, such as entries=2000000 or total_bytes=100G
        #[arg(long, value_name = "NAME=N", value_parser = limit)]
        limit: Vec<(Limit, u64)>,
    },
    /// Drop finished runs and undo data that are past their retention, and spare sandboxes; with -C, only that workspace's
    Gc {
        /// The retention [default: 14d]
        #[arg(long, value_name = "T", value_parser = duration)]
        older_than: Option<Duration>,
        /// Also drop runs of that age that have unrestored work
        #[arg(long)]
        force: bool,
        /// Only the runs of this workspace
        #[arg(long)]
        here: bool,
        /// List the runs that would go, and drop nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// List your work that restores removed and kept, or write one run's files to a folder
    #[command(after_help = "Example:\n  copyback rescued k3x9q2 --to ../rescued")]
    Rescued {
        /// The id of the run that removed it
        id: Option<String>,
        /// The folder to write to; no file in it is overwritten
        #[arg(long, value_name = "DIR", requires = "id")]
        to: Option<PathBuf>,
    },
    /// Offer the library as JSON-RPC 2.0, one message a line on standard input and output
    Serve,
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  copyback completions bash > ~/.local/share/bash-completion/completions/copyback"
    )]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command into a folder
    Man {
        /// The folder, such as ~/.local/share/man/man1
        folder: Option<PathBuf>,
    },
    /// Print the JSON Schema of a report or of an event
    Schema {
        /// Which one
        of: Document,
    },
}
