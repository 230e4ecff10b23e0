//! The groups of flags that commands share, and the library options that they stand for.

#[path = "../engine/options/values.rs"]
mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use copyback::{
    CommandTransport, Existing, HistoryStyle, HookKind, Limit, OnFailure, OutsideLinks, Policy, Reach, RestoreOptions,
    Side, StageOptions,
};

pub(crate) use values::{delays_in, duration, settings, text};

/// The words of a command prefix.
#[derive(Clone, Debug)]
struct Words(Vec<String>);

#[derive(Clone, Debug)]
struct Delays(Vec<Duration>);

#[derive(Debug, Args)]
#[command(next_help_heading = "Sandbox")]
pub(crate) struct Contact {
    /// The folder in the sandbox [default: a scratch folder]
    #[arg(long, value_name = "PATH")]
    pub(crate) sandbox: Option<PathBuf>,
    /// A command that leads into the sandbox, such as 'docker exec -i box'; `sh -c SCRIPT` is appended
    #[arg(long, value_name = "PREFIX", value_parser = words, conflicts_with = "ssh")]
    via: Option<Words>,
    /// The same for the command alone, such as 'docker exec -it box'
    #[arg(long, value_name = "PREFIX", value_parser = words)]
    exec_via: Option<Words>,
    /// Reach the sandbox over ssh
    #[arg(long, value_name = "HOST")]
    ssh: Option<String>,
    /// An ssh option, such as Port=2222 or '-i key'
    #[arg(long, value_name = "OPT", requires = "ssh", allow_hyphen_values = true)]
    ssh_option: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Staging")]
pub(crate) struct Staging {
    /// Your own name for the run; repeating the call resumes or returns it
    #[arg(long)]
    id: Option<String>,
    /// Stage this commit in place of the working files
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// What to do if the sandbox's folder holds files [default: refuse]
    #[arg(long, value_name = "CHOICE", value_parser = named::<Existing>(&["refuse", "keep", "replace", "reuse"]))]
    existing: Option<Existing>,
    /// Leave out untracked paths that match a .gitignore pattern
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Take paths that match a pattern, whatever ignores them
    #[arg(long, value_name = "PATTERN")]
    include: Vec<String>,
    /// Lift the ignore rule on a folder; the rules inside it and --exclude still hold
    #[arg(long, value_name = "PATTERN")]
    unignore: Vec<String>,
    /// From a subfolder, stage the whole repository, and start commands in that subfolder
    #[arg(long)]
    whole_repo: bool,
    /// How many commits of history the sandbox gets; 0 for all. Left out, it reaches the merge bases too [default: 20]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Copy files only; ignore rules still hold
    #[arg(long)]
    no_git: bool,
    /// Neither take a spare sandbox nor leave one
    #[arg(long)]
    no_recycle: bool,
    /// Send the ignored paths that match a pattern, such as .env or node_modules; they never come back
    #[arg(long, value_name = "PATTERN")]
    copy_in: Vec<String>,
    /// The same for each line of a file in the workspace, such as .worktreeinclude
    #[arg(long, value_name = "FILE")]
    copy_in_from: Vec<PathBuf>,
    /// Run CMD once in the new sandbox, before the first command; its failure fails the staging
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    #[command(flatten)]
    variables: Variables,
    #[command(flatten)]
    isolation: Isolation,
    #[command(flatten)]
    pub(crate) contact: Contact,
}

#[derive(Debug, Args)]
pub(crate) struct Variables {
    /// Set a variable for --setup and the command, by default to its value here; no value is stored
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<OsString>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Sandbox")]
struct Isolation {
    /// Confine programs with bubblewrap: they see the copy at the workspace's path, and the rest read-only
    #[arg(long)]
    isolate: bool,
    /// Under --isolate, let them write to this path of the host, such as a package cache
    #[arg(long, value_name = "PATH")]
    writable: Vec<PathBuf>,
    /// Under --isolate, give them no network
    #[arg(long)]
    no_network: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Config {
    /// Take the settings of copyback.toml with those of one of its profiles; flags win over both
    #[arg(long, value_name = "NAME", conflicts_with = "no_config")]
    pub(crate) profile: Option<String>,
    /// Do not read copyback.toml
    #[arg(long)]
    no_config: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Restoring")]
pub(crate) struct Restoring {
    /// What to do where both sides changed the same thing [default: hold]
    #[arg(long, value_name = "POLICY", value_parser = named::<Policy>(&["hold", "markers", "git", "host", "sandbox"]))]
    on_conflict: Option<Policy>,
    /// How the sandbox's commits join a branch [default: merge]
    #[arg(long, value_name = "STYLE", value_parser = named::<HistoryStyle>(&["merge", "rebase", "squash"]))]
    history: Option<HistoryStyle>,
    /// What becomes of the work of a command that failed or was stopped [default: restore]
    #[arg(long, value_name = "CHOICE", value_parser = named::<OnFailure>(&["restore", "review"]))]
    on_failure: Option<OnFailure>,
    #[command(flatten)]
    pub(crate) retrying: Retrying,
    /// Run CMD once, after the verified stop and before the restore
    #[arg(long, value_name = "CMD")]
    collect: Option<String>,
    /// Run CMD under the lock, before the first write; its failure stops the restore
    #[arg(long, value_name = "CMD")]
    before_apply: Option<String>,
    /// Run CMD after the restore has committed
    #[arg(long, value_name = "CMD")]
    after_apply: Option<String>,
    /// Save the result, and wait for `copyback accept`
    #[arg(long)]
    review: bool,
    /// Report what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// What to do with new links that lead out of the workspace [default: skip]
    #[arg(long, value_name = "CHOICE", value_parser = named::<OutsideLinks>(&["skip", "keep", "refuse"]))]
    outside_links: Option<OutsideLinks>,
    /// Change a limit, such as entries=2000000 or total_bytes=100G
    #[arg(long, value_name = "NAME=N", value_parser = limit)]
    limit: Vec<(Limit, u64)>,
    /// Append events to FILE, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub(crate) events: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) waits: Waits,
}

#[derive(Debug, Args)]
pub(crate) struct Retrying {
    /// The waits between attempts, or `none` for one attempt [default: 2s,5s]
    #[arg(long, value_name = "T,T", value_parser = delays)]
    retry_delays: Option<Delays>,
}

/// Where one run's work lands.
#[derive(Debug, Args)]
#[command(next_help_heading = "Restoring")]
pub(crate) struct Destination {
    /// Land on this branch, and leave the checkout alone; at staging it implies --base
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,
    /// The message of a commit that Copyback makes
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Waits {
    /// How long to wait for the workspace's lock [default: 30s]
    #[arg(long, value_name = "T", value_parser = duration)]
    lock_timeout: Option<Duration>,
    /// How long a transfer may move nothing [default: 60s]
    #[arg(long, value_name = "T", value_parser = duration)]
    idle_timeout: Option<Duration>,
    /// How long a whole staging or restore may take, up to its first write to the workspace; never inherited
    #[arg(long, value_name = "T", value_parser = duration)]
    deadline: Option<Duration>,
}

/// The restoring flags that are about one run, and so not for `recover`.
#[derive(Debug, Args)]
#[command(next_help_heading = "Restoring")]
pub(crate) struct Download {
    /// Vouch that the last command has stopped, though it left no receipt
    #[arg(long)]
    assume_stopped: bool,
    /// Take the files from a tar of the whole sandbox folder, plain or gzipped
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// Vouch that the archive lacks nothing, so that what is missing from it is deleted
    #[arg(long)]
    archive_complete: bool,
    /// The archive's folder that is the sandbox's root, where that is ambiguous
    #[arg(long, value_name = "DIR")]
    archive_root: Option<PathBuf>,
    /// Take the commits from a Git bundle
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
}

/// Calls a builder's method for each value that a flag has.
pub(crate) trait With: Sized {
    fn with<T>(self, values: impl IntoIterator<Item = T>, set: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }

    fn when(self, is_set: bool, set: impl FnOnce(Self) -> Self) -> Self {
        if is_set { set(self) } else { self }
    }
}

impl<T> With for T {}

impl Contact {
    pub(crate) fn reach(self) -> Reach {
        Reach::new()
            .with(self.sandbox, Reach::path)
            .with(self.via, |reach, prefix| reach.command(CommandTransport::new(prefix.0)))
            .with(self.ssh, |reach, host| reach.command(CommandTransport::ssh(host, &self.ssh_option)))
            .with(self.exec_via, |reach, prefix| reach.exec_via(prefix.0))
    }
}

impl Staging {
    pub(crate) fn options(self, workspace: &Path, waits: Waits, config: Config) -> StageOptions {
        StageOptions::new(workspace)
            .reach(self.contact.reach())
            .with(waits.lock_timeout, StageOptions::lock_timeout)
            .with(waits.idle_timeout, StageOptions::idle_timeout)
            .with(waits.deadline, StageOptions::deadline)
            .with(self.id, StageOptions::id)
            .with(self.base, StageOptions::base)
            .with(self.existing, StageOptions::existing)
            .with(self.exclude, StageOptions::exclude)
            .with(self.include, StageOptions::include)
            .with(self.unignore, StageOptions::unignore)
            .when(self.whole_repo, StageOptions::whole_repo)
            .with(self.depth, StageOptions::depth)
            .when(self.no_git, StageOptions::no_git)
            .when(self.no_recycle, StageOptions::no_recycle)
            .with(self.copy_in, StageOptions::copy_in)
            .with(self.copy_in_from, StageOptions::copy_in_from)
            .with(self.setup, StageOptions::setup)
            .with(self.variables.env, StageOptions::env)
            .when(self.isolation.isolate, StageOptions::isolate)
            .with(self.isolation.writable, StageOptions::writable)
            .when(self.isolation.no_network, StageOptions::no_network)
            .when(!config.no_config, StageOptions::config)
            .with(config.profile, StageOptions::profile)
    }
}

impl Restoring {
    pub(crate) fn options(self) -> RestoreOptions {
        let hooks = [
            (HookKind::Collect, self.collect),
            (HookKind::BeforeApply, self.before_apply),
            (HookKind::AfterApply, self.after_apply),
        ];
        RestoreOptions::new()
            .with(self.on_conflict, RestoreOptions::on_conflict)
            .with(self.history, RestoreOptions::history)
            .with(self.on_failure, RestoreOptions::on_failure)
            .with(self.retrying.delays(), RestoreOptions::retry_delays)
            .with(self.waits.lock_timeout, RestoreOptions::lock_timeout)
            .with(self.waits.idle_timeout, RestoreOptions::idle_timeout)
            .with(self.waits.deadline, RestoreOptions::deadline)
            .with(hooks, |options, (kind, command)| {
                options.with(command, |options, command| options.shell_hook(kind, command))
            })
            .when(self.review, RestoreOptions::review)
            .when(self.dry_run, RestoreOptions::dry_run)
            .with(self.outside_links, RestoreOptions::outside_links)
            .with(self.limit, |options, (limit, value)| options.limit(limit, value))
            .with(self.events, RestoreOptions::events_file)
    }
}

impl Retrying {
    pub(crate) fn delays(&self) -> Option<Vec<Duration>> {
        self.retry_delays.clone().map(|delays| delays.0)
    }
}

impl Destination {
    pub(crate) fn add_to(self, options: RestoreOptions) -> RestoreOptions {
        options.with(self.branch, RestoreOptions::branch).with(self.message, RestoreOptions::message)
    }
}

impl Download {
    pub(crate) fn add_to(self, options: RestoreOptions) -> RestoreOptions {
        options
            .when(self.assume_stopped, RestoreOptions::assume_stopped)
            .with(self.archive, |options, file| {
                options.archive(if file == Path::new("-") { "/dev/stdin".into() } else { file })
            })
            .when(self.archive_complete, RestoreOptions::archive_complete)
            .with(self.archive_root, RestoreOptions::archive_root)
            .with(self.bundle, RestoreOptions::bundle)
    }
}

/// One of the library's names.
pub(crate) fn named<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

fn words(text: &str) -> Result<Words, String> {
    values::words(text).map(Words)
}

fn delays(text: &str) -> Result<Delays, String> {
    values::delays(text).map(Delays)
}

pub(crate) fn limit(text: &str) -> Result<(Limit, u64), String> {
    values::limit(text, Limit::all())
}

pub(crate) fn take(text: &str) -> Result<(Side, PathBuf), String> {
    values::take(text)
}
